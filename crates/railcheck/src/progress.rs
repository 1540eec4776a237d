//! Progress on standard error: one live line on a terminal, and a line now and then in a log.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use railcheck_engine::Progress;
use railcheck_render::printable;

/// A command that ends sooner leaves nothing in a log but its report.
const LOG_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) enum Display {
    Silent,
    Terminal(ProgressBar),
    Log { last_line: Mutex<Instant>, interval: Duration },
}

impl Display {
    /// Each stage of a wrapped command gets a line, since its output follows.
    pub(crate) fn new(quiet: bool, wraps_command: bool) -> Self {
        if quiet {
            return Self::Silent;
        }
        if wraps_command || !io::stderr().is_terminal() {
            let interval = if wraps_command { Duration::ZERO } else { LOG_INTERVAL };
            return Self::Log { last_line: Mutex::new(Instant::now()), interval };
        }
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = ProgressBar::new_spinner().with_style(style.tick_chars("|/-\\ "));
        bar.enable_steady_tick(Duration::from_millis(150));
        Self::Terminal(bar)
    }

    pub(crate) fn show(&self, progress: Progress) {
        let line = match progress {
            Progress::Stage(text) => printable(text),
            Progress::Gathered(..) | Progress::Watching(_) | Progress::Incident(_) | Progress::Warning(_) => return,
            Progress::Output(bytes) => {
                let _ = io::stderr().write_all(bytes);
                return;
            }
        };
        match self {
            Self::Silent => {}
            Self::Terminal(bar) => bar.set_message(line),
            Self::Log { last_line, interval } => {
                let mut last = last_line.lock().unwrap_or_else(PoisonError::into_inner);
                if last.elapsed() >= *interval {
                    *last = Instant::now();
                    let _ = writeln!(io::stderr(), "{line}");
                }
            }
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Self::Terminal(bar) = self {
            bar.finish_and_clear();
        }
    }
}
