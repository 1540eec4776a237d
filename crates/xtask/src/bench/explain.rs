//! How fast `explain` reads large logs, beside a grep for the same kinds of line.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::Result;

use super::{peak_memory, side_by_side};

const LOG_BYTES: usize = 400_000_000;

type MakeLine = fn(usize) -> String;

const LOGS: [(&str, MakeLine); 3] = [
    ("NCCL debug log, 64 nodes", |n| {
        let body = match n % 4 {
            0 => format!("Channel {:02}/0 : {}[1] -> 9[1] [send] via NET/IB/3/GDRDMA", n % 32, n % 512),
            1 => format!("Channel {:02}/0 : 3[3] -> 4[4] via P2P/CUMEM", n % 32),
            _ => format!(
                "AllReduce: opCount {n:x} sendbuff 0x7f3a5c000000 recvbuff 0x7f3a5c000000 count 6553600 datatype 7 op 0"
            ),
        };
        format!("gpu{:03}:41022:41188 [{}] NCCL INFO {body}", n % 64, n % 8)
    }),
    ("training log, with srun's labels", |n| {
        format!(
            "{:3}: 2026-03-04 05:06:07 INFO [train.py:103] iteration {n} | loss 2.{:05} | lr 0.000100 | 4.88 samples/sec",
            n % 512,
            n % 99_991
        )
    }),
    ("kernel log, a tenth of it Xids", |n| match n % 10 {
        0 => format!(
            "[{:7}.000001] NVRM: Xid (PCI:0000:38:00): 13, pid={n}, Graphics SM Warp Exception on (GPC 8, TPC 5, SM 0)",
            n / 10
        ),
        _ => format!(
            "[{:7}.000001] audit: type=1400 audit(1700000000.123:{n}): apparmor=\"STATUS\" operation=\"profile_load\"",
            n / 10
        ),
    }),
];

pub(super) fn logs(binary: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let log = folder.path().join("log");
    for (name, make_line) in LOGS {
        let (mut file, mut written) = (BufWriter::new(File::create(&log)?), 0);
        for line in (0..).map(make_line) {
            writeln!(file, "{line}")?;
            written += line.len() + 1;
            if written >= LOG_BYTES {
                break;
            }
        }
        file.flush()?;
        let speed = |command: &mut Command| {
            let started = Instant::now();
            command.arg(&log).stdout(Stdio::piped()).output()?;
            Ok(written as f64 / 1e6 / started.elapsed().as_secs_f64())
        };
        let explain = ["explain", "--no-store", "--fail-on", "never"];
        side_by_side(
            &format!("{name}; peak memory {}", peak_memory(Command::new(binary).args(explain).arg(&log))?),
            |rate| format!("{rate:.0} MB/s"),
            || speed(Command::new(binary).args(explain)),
            ("grep -cE", || speed(Command::new("grep").args(["-cE", "NCCL WARN|via NET|Xid|AER:|EDAC"]))),
        )?;
    }
    Ok(())
}
