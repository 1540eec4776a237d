//! `watch --notify`: the user's command, run once for each event, in their order.

use std::io::{self, Seek, Write};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;

use railcheck_model::Notice;
use tokio::process::Command;

use crate::terminal::tell;

/// One that hangs must not keep later alarms from being sent.
const LIMIT: Duration = Duration::from_secs(30);
const MOST_WAITING: usize = 10_000;

pub(crate) struct Notifier {
    notices: SyncSender<Notice>,
    failures: Mutex<Receiver<String>>,
    failed: mpsc::Sender<String>,
    thread: JoinHandle<io::Result<()>>,
}

impl Notifier {
    pub(crate) fn start(command: String) -> Self {
        let (notices, queue) = mpsc::sync_channel::<Notice>(MOST_WAITING);
        let (failed, failures) = mpsc::channel();
        let report = failed.clone();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            for notice in queue {
                if let Err(why) = runtime.block_on(run(&command, &notice)) {
                    let _ = report.send(failure(&notice, &why.to_string()));
                }
            }
            Ok(())
        });
        Self { notices, failures: Mutex::new(failures), failed, thread }
    }

    pub(crate) fn send(&self, notice: &Notice) {
        if self.notices.try_send(notice.clone()).is_err() {
            let _ = self.failed.send(failure(notice, "too many earlier events are still waiting for it"));
        }
    }

    /// Those since the last call.
    pub(crate) fn failures(&self) -> Vec<String> {
        self.failures.lock().map(|failures| failures.try_iter().collect()).unwrap_or_default()
    }

    /// Waits for the events that are left.
    pub(crate) fn finish(self) {
        drop(self.notices);
        let _ = self.thread.join();
        self.failures.lock().iter().flat_map(|failures| failures.try_iter()).for_each(|text| tell("warning", &text));
    }
}

fn failure(notice: &Notice, why: &str) -> String {
    format!("the --notify command failed for incident {} ({}): {why}", notice.incident.id, notice.event)
}

async fn run(command: &str, notice: &Notice) -> io::Result<()> {
    // A file in memory takes any length, works on a full disk, and does not mind a command that reads none of it.
    let mut input = std::fs::File::from(rustix::fs::memfd_create("incident", rustix::fs::MemfdFlags::CLOEXEC)?);
    writeln!(input, "{}", serde_json::to_string(notice)?)?;
    input.rewind()?;
    let last_line = Mutex::new(String::new());
    let keep =
        |line: &[u8]| _ = last_line.lock().map(|mut last| *last = String::from_utf8_lossy(line).trim().to_owned());
    let ended =
        railcheck_fleet::job::run(Command::new("sh").args(["-c", command]).stdin(input), Some(LIMIT), &keep).await?;
    match ended.exit {
        Some(0) => Ok(()),
        Some(status) => {
            Err(io::Error::other(format!("exit status {status}; {}", last_line.into_inner().unwrap_or_default())))
        }
        None => Err(io::Error::other(format!("it was stopped after {} s", LIMIT.as_secs()))),
    }
}
