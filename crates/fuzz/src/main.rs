//! libFuzzer supplies `main`.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| railcheck_fuzz::run(input));
libfuzzer_sys::fuzz_mutator!(|input: &mut [u8], size: usize, most: usize, seed: u32| {
    railcheck_fuzz::mutate(input, size, most, seed).unwrap_or_else(|| libfuzzer_sys::fuzzer_mutate(input, size, most))
});
