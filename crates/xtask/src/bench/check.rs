//! The whole audit of a saved node, beside merely reading its files.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use railcheck_lab::{output_of, write_gpu_node};

use super::{peak_memory, side_by_side};

pub(super) fn saved_node(binary: &Path) -> Result<()> {
    let root = tempfile::tempdir()?;
    write_gpu_node(root.path())?;
    let mut check = Command::new(binary);
    check.args(["check", "--no-store", "--root"]).arg(root.path());
    let milliseconds = |command: &mut Command| {
        let started = Instant::now();
        output_of(command).map(|_| started.elapsed().as_secs_f64() * 1e3)
    };
    side_by_side(
        &format!("check of 8 GPUs and 8 adapters; peak memory {}", peak_memory(&check)?),
        |time| format!("{time:.0} ms"),
        || milliseconds(&mut check),
        ("grep -r", || milliseconds(Command::new("grep").args(["-r", "."]).arg(root.path()))),
    )
}
