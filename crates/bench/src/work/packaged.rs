//! Libraries in the places where ROCm and Python's and conda's packages put them, which the loader does not search.

use std::env;
use std::path::{Path, PathBuf};

/// From CUDA 13 on, its libraries share one folder.
const PACKAGES: [&str; 3] = ["nvidia/nccl/lib", "nvidia/cublas/lib", "nvidia/cu13/lib"];
const TOOLKIT: &str = "/usr/local/cuda";

/// The environment that is active comes first.
pub(super) fn copies_of(file: &str) -> Vec<PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).filter_map(|folder| Some(folder.parent()?.to_owned()));
    let of_user = env::home_dir().map(|home| home.join(".local"));
    active
        .chain(on_path)
        .chain(of_user)
        .chain([TOOLKIT.into(), railcheck_native::gpu::rocm_folder()])
        .flat_map(|prefix| under(&prefix, file))
        .filter(|path| path.is_file())
        .collect()
}

fn under(prefix: &Path, file: &str) -> Vec<PathBuf> {
    let mut paths = vec![prefix.join("lib").join(file), prefix.join("lib64").join(file)];
    for folder in ["lib", "lib64"] {
        let entries = prefix.join(folder).read_dir().into_iter().flatten().flatten();
        let mut pythons: Vec<PathBuf> = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with("python3"))
            .map(|entry| entry.path())
            .collect();
        pythons.sort();
        for python in pythons {
            for packages in ["site-packages", "dist-packages"] {
                paths.extend(PACKAGES.map(|package| python.join(packages).join(package).join(file)));
            }
        }
    }
    paths
}
