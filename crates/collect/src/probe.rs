//! Reads that can hang: vendor libraries, vendor programs and mounts. Each costs only its own checks.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use railcheck_model::{Scope, Seconds};

const TIMEOUT: Seconds = Seconds(5.0);
const MAX_OUTPUT_BYTES: u64 = 4 << 20;

pub(crate) fn timeout(scope: &Scope) -> Duration {
    scope.probe_timeout.unwrap_or(TIMEOUT).duration()
}

/// Work that is late is left behind on its thread, and ends with the process.
pub(crate) fn within<T: Send + 'static>(
    limit: Duration,
    what: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    let (sender, result) = mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    result.recv_timeout(limit).map_err(|_| format!("{what} did not answer in {}", Seconds::from(limit)))
}

/// The output of a program that needs root.
pub(crate) fn run(scope: &Scope, program: &str, arguments: &[&str]) -> Result<String, String> {
    if !rustix::process::geteuid().is_root() {
        return Err(format!("{program} needs root"));
    }
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(|_| format!("{program} is not installed"))?;
    let pipe = child.stdout.take();
    let output = within(timeout(scope), program, || {
        let mut bytes = Vec::new();
        pipe.map(|pipe| pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    });
    let _ = child.kill();
    // One that is stuck in the kernel can't be waited for.
    std::thread::spawn(move || child.wait());
    output.and_then(
        |output| if output.trim().is_empty() { Err(format!("{program} printed nothing")) } else { Ok(output) },
    )
}

/// What the readers of pasted text make of a file or of a program's output.
pub(crate) fn parsed(name: &str, text: &str) -> railcheck_model::Evidence {
    let mut parser = railcheck_parse::Parser::without_prose();
    // Text in memory has no I/O error, and a line over the limit only ends the reading.
    let _ = parser.read(name, text.as_bytes());
    parser.finish()
}
