//! Binding a vendor library's functions at run time, in a form that a test can hold against its header.

use std::error::Error;
use std::ffi::{CStr, c_char, c_void};

use libloading::Library;

/// Why GPU work could not be done, in words for the user.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum GpuError {
    /// Something that the test needs is not there. It says nothing of the hardware's health.
    #[error("{0}")]
    Lacking(String),
    #[error("{0}")]
    Failed(String),
}

/// It is never unloaded: these libraries start threads and register exit handlers.
pub(crate) fn load(file: &str) -> Result<&'static Library, GpuError> {
    // SAFETY: the vendor's library, or the one that the user named, is trusted.
    let library = unsafe { Library::new(file) }.map_err(lacking);
    match &library {
        Ok(_) => tracing::debug!("loaded {file}"),
        Err(error) => tracing::debug!("loading {file} failed: {error}"),
    }
    Ok(Box::leak(Box::new(library?)))
}

/// The loader's own message, which names the missing file or symbol, is in the source.
pub(crate) fn lacking(error: libloading::Error) -> GpuError {
    GpuError::Lacking(error.source().map_or(error.to_string(), ToString::to_string))
}

/// # Safety
/// The pointer is null, or a string that ends in a zero.
pub(crate) unsafe fn text_at(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if pointer.is_null() { String::new() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned() }
}

/// The real path of the loaded file that holds this address.
pub(crate) fn file_of(address: *const c_void) -> Option<String> {
    // SAFETY: Dl_info is plain pointers, which dladdr fills with strings that live as long as the library.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then(|| text_at(info.dli_fname))?
    };
    Some(std::fs::canonicalize(&name).map_or(name, |real| real.display().to_string()))
}

/// Fails unless the C compiler finds each condition true after these headers.
#[cfg(test)]
pub(crate) fn assert_in_c(headers: &str, conditions: &[String]) {
    let headers = ["stddef.h", "sys/ioctl.h"].into_iter().chain(headers.split(' '));
    let mut source: String = headers.map(|header| format!("#include <{header}>\n")).collect();
    for condition in conditions {
        source += &format!("_Static_assert({condition}, \"{condition}\");\n");
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("check.c");
    std::fs::write(&file, source).unwrap();
    let output = std::process::Command::new("cc").arg("-fsyntax-only").arg(file).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Declares a table of functions. Each type is given in Rust and as the header spells it.
macro_rules! c_functions {
    ($table:ident { $($name:ident($($argument:ty = $c_argument:literal),*) -> $result:ty = $c_result:literal;)+ }) => {
        #[allow(non_snake_case)]
        pub(crate) struct $table {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)+
        }

        impl $table {
            pub(crate) fn bind(library: &'static libloading::Library) -> Result<Self, $crate::GpuError> {
                // SAFETY: a test holds each signature against the vendor's header, and the library stays loaded.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name)).map_err($crate::binding::lacking)?,)+ }) }
            }

            /// Conditions in C that hold if the header agrees.
            #[cfg(test)]
            pub(crate) fn conditions() -> Vec<String> {
                let mut all = Vec::new();
                $(
                    let arguments: &[&str] = &[$($c_argument),*];
                    let arguments = if arguments.is_empty() { "void".to_owned() } else { arguments.join(", ") };
                    all.push(format!("__builtin_types_compatible_p(__typeof__({}), {} ({arguments}))", stringify!($name), $c_result));
                    all.extend([(size_of::<$result>(), $c_result) $(, (size_of::<$argument>(), $c_argument))*]
                        .iter().filter(|(size, _)| *size > 0).map(|(size, name)| format!("sizeof({name}) == {size}")));
                )+
                all
            }
        }
    };
}
pub(crate) use c_functions;

/// Declares constants under their names in the header.
macro_rules! c_constants {
    ($($name:ident = $value:literal,)+) => {
        $(#[allow(non_upper_case_globals)] const $name: u32 = $value;)+

        #[cfg(test)]
        pub(crate) fn constant_conditions() -> Vec<String> {
            vec![$(format!("{} == {}", stringify!($name), $value)),+]
        }
    };
}
pub(crate) use c_constants;
