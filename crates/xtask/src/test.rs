//! `cargo xtask test`: the linters, and the tests through cargo-nextest.

use std::process::Command;
use std::{env, fs, panic, thread};

use anyhow::{Result, ensure};
use railcheck_lab::{NOT_RUN_FILE, cache_folder, output_of};

use crate::{packages, run};

/// This release builds with the workspace's `rust-version`.
const NEXTEST: &str = "cargo-nextest@0.9.143";
/// A program that each needs, and its arguments.
const LINTERS: [(&str, &str); 5] = [
    ("npx", "--yes @biomejs/biome@2.6.11 lint --error-on-warnings crates/web/src crates/render/src"),
    (
        "npx",
        "--yes --package typescript@7.1.2 tsc --noEmit --strict --allowJs --checkJs --target es2022 crates/web/src/pages/console.js",
    ),
    ("shellcheck", ".ci/run contrib/*.sh crates/*/src/*.sh crates/fleet/src/launcher/*.sh"),
    (
        "cppcheck",
        "--quiet --error-exitcode=1 --enable=warning,portability crates/railcheck/tests crates/native/hook crates/lab/programs",
    ),
    ("flake8", "--max-line-length 120 crates/lab/programs"),
];

pub(crate) fn all() -> Result<()> {
    check_dependencies()?;
    lint_and_test(prepare_labs, "")
}

/// The tests that need no lab are those in no group of .config/nextest.toml.
pub(crate) fn quick() -> Result<()> {
    lint_and_test(packages::install_for_quick_tests, " --profile quick --filterset 'group(@global)'")
}

fn check_dependencies() -> Result<()> {
    let program = railcheck_lab::conda_packages("cargo-deny", "cargo-deny=0.19")?.join("bin/cargo-deny");
    run(&format!("'{}' --locked --workspace check licenses sources", program.display()))
}

fn prepare_labs() -> Result<()> {
    packages::install()?;
    // A test that lacks its download tries again, and reports the failure as its own.
    if let Err(error) = railcheck_lab::download_all() {
        eprintln!("warning: {error:#}");
    }
    Ok(())
}

fn lint_and_test(install: fn() -> Result<()>, selection: &str) -> Result<()> {
    let in_ci = env::var_os("CI").is_some();
    // Linting and building Rust need none of the packages, so they run while those are installed.
    let installing = thread::spawn(install);
    let built = lint_and_build_rust();
    if let Err(error) = installing.join().unwrap_or_else(|panic| panic::resume_unwind(panic)) {
        ensure!(!in_ci, error);
        eprintln!("warning: {error:#}");
    }
    built?;
    let mut missing = String::new();
    for (linter, arguments) in LINTERS {
        if in_ci || output_of(Command::new(linter).arg("--version")).is_ok() {
            run(&format!("{linter} {arguments}"))?;
        } else {
            missing += &format!("{linter} did not run: it is not installed\n");
        }
    }
    let not_run = cache_folder()?.join(NOT_RUN_FILE);
    fs::write(&not_run, missing)?;
    let tested = run(&format!("cargo nextest run --locked --workspace{selection}"));
    eprint!("{}", fs::read_to_string(not_run)?);
    tested
}

fn lint_and_build_rust() -> Result<()> {
    run("cargo fmt --all --check")?;
    run("cargo clippy --locked --workspace --all-targets -- -D warnings")?;
    // This also fails for a nextest that is older than its configuration asks for.
    if output_of(Command::new("cargo").args(["nextest", "show-config", "version"])).is_err() {
        run(&format!("cargo install --locked {NEXTEST}"))?;
    }
    run("cargo nextest run --locked --workspace --no-run")
}
