//! Fuzzing that is guided by coverage. Each target keeps its corpus, and what made it fail, under target/fuzz.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use railcheck_lab::design::Design;

use crate::run as sh;

/// Each with the script that puts its seeds into $corpus. `explain` reads the first three.
const TARGETS: [(&str, &str); 6] = [
    ("texts", "cp crates/parse/tests/inputs/* $corpus; cp crates/railcheck/tests/outputs/*.* $corpus"),
    ("pickles", "cp crates/railcheck/tests/outputs/dumps/* $corpus"),
    (
        "archives",
        "cp crates/railcheck/tests/released/*/bundle.tar.gz $corpus; cd crates/parse/tests/inputs
         tar -b 1 -cf $corpus/tar osu.txt ibstat.txt; zip -q $corpus/zip osu.txt; zip -q0 $corpus/stored osu.txt
         for packer in gzip bzip2 xz zstd; do $packer < $corpus/tar > $corpus/$packer; done",
    ),
    (
        "site-files",
        "cp crates/railcheck/tests/released/*/*.toml $corpus
         awk -v to=$corpus '/^```$/ { file = \"\" } file { print > file } /^```toml/ { file = to \"/doc-\" NR }' docs/*.md",
    ),
    ("replies", "FUZZ_SEEDS=$corpus cargo nextest run --workspace evidence_from_bundles_and_agents"),
    ("samples", "cargo run --quiet --package railcheck-sim -- batches target/fuzz/node > $corpus/design"),
];
/// What cargo-fuzz passes, without a sanitizer, which would need a nightly compiler.
const FLAGS: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares -Coverflow-checks";
const LIMITS: &str = "-max_total_time=600 -timeout=10 -rss_limit_mb=2048";

pub(crate) fn run(only: Option<&str>) -> Result<()> {
    let names = TARGETS.map(|(name, _)| name);
    ensure!(only.is_none_or(|name| names.contains(&name)), "the targets are: {}", names.join(", "));
    // With a target named, build scripts are built without the flags.
    let machine = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    sh(&format!(
        "RUSTFLAGS='{FLAGS}' cargo build --locked --release --target {machine} --package railcheck-fuzz --features libfuzzer"
    ))?;
    let folder = crate::workspace().canonicalize()?.join("target/fuzz");
    if !folder.join("node").exists() {
        Design::named("cpu-cluster").context("no such design")?.write_node(&folder.join("node"), 1, None)?;
    }
    write_dictionary(&folder.join("words"))?;
    let folder = folder.display();
    for (name, seed) in TARGETS.into_iter().filter(|(name, _)| only.is_none_or(|only| only == *name)) {
        sh(&format!("set -e; corpus='{folder}/{name}'; mkdir -p $corpus; {seed}"))?;
        let files = format!("-dict='{folder}/words' -artifact_prefix='{folder}/{name}-' '{folder}/{name}'");
        sh(&format!("FUZZ_TARGET={name} target/{machine}/release/railcheck-fuzz {LIMITS} {files}"))?;
    }
    Ok(())
}

/// In libFuzzer's format.
fn write_dictionary(file: &Path) -> Result<()> {
    let escaped = |word: &str| word.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    Ok(fs::write(
        file,
        railcheck_parse::trigger_words().map(|word| format!("\"{}\"\n", escaped(word))).collect::<String>(),
    )?)
}
