//! `cargo xtask TASK`.

mod bench;
mod chaos;
mod dist;
mod fuzz;
mod gpu;
mod packages;
mod test;

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail, ensure};
use railcheck_lab::Lab;

const USAGE: &str = "usage: cargo xtask TASK
  test                 install what the labs need, then lint and test everything
  test --quick         lint, and run the tests that need no lab
  bench [NAME]         measure railcheck beside its peers
  gpu BINARY FOLDER    on a machine with a GPU, validate what one GPU can show, and keep the reports
  chaos                kill the coordinator or an agent at random points, and garble an agent's replies
  fuzz [NAME]          feed each kind of input to libFuzzer for ten minutes; needs a C++ compiler, zip and zstd
  dist                 build the release's programs and packages, into target/packages
  docs                 write the generated pages under docs/
  lab KIND N           open a shell beside nodes n1 to nN; KIND is hosts, guests, slurm or k8s";

/// Builds railcheck with one of Cargo.toml's profiles, and returns its path.
fn build(profile: &str) -> Result<std::path::PathBuf> {
    run(&format!("cargo build --profile {profile} --locked"))?;
    Ok(workspace().join("target").join(profile).join("railcheck").canonicalize()?)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    // The GPU's machine may have only the two binaries.
    if arguments.first().is_none_or(|task| task != "gpu") {
        env::set_current_dir(workspace())?;
    }
    match arguments.iter().map(String::as_str).collect::<Vec<&str>>()[..] {
        ["test"] => test::all(),
        ["test", "--quick"] => test::quick(),
        ["bench"] => bench::run(None),
        ["bench", name] => bench::run(Some(name)),
        ["gpu", binary, folder] => gpu::validate(Path::new(binary), Path::new(folder)),
        ["chaos"] => chaos::run(&build("release")?),
        ["garble", seed] => chaos::garble(seed.parse()?),
        ["fuzz"] => fuzz::run(None),
        ["fuzz", name] => fuzz::run(Some(name)),
        ["dist"] => dist::build(),
        ["docs"] => run("WRITE_DOCS=1 cargo test --quiet --workspace --test generated_docs"),
        ["lab", "hosts", count] => shell(&Lab::with_hosts(count.parse()?)?),
        ["lab", "guests", count] => shell(&Lab::with_guests(count.parse()?)?),
        ["lab", "slurm", count] => shell(&Lab::with_slurm(count.parse()?)?),
        ["lab", "k8s", count] => shell(&Lab::with_kubernetes(count.parse()?)?),
        _ => bail!(USAGE),
    }
}

fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

fn run(line: &str) -> Result<()> {
    eprintln!("+ {line}");
    ensure!(Command::new("sh").args(["-c", line]).status()?.success(), "`{line}` failed");
    Ok(())
}

fn shell(lab: &Lab) -> Result<()> {
    let release = workspace().canonicalize()?.join("target/release");
    let path = format!("{}:{}/bin:{}", release.display(), lab.folder().display(), env::var("PATH")?);
    lab.command("bash").arg("--norc").env("PATH", path).env("PS1", "lab$ ").stdin(Stdio::inherit()).status()?;
    Ok(())
}
