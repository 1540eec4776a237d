//! A line to a program on a node: text goes down it, and marked lines come back.

use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use railcheck_model::{Loss, LossCause};
use tokio::io::{AsyncBufRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::Instrument;

use crate::bootstrap::{NoGreeting, greet, next_marked};
use crate::launcher::last_line;
use crate::{AgentImage, log};

pub(crate) const EXITED: &str = "the agent exited immediately";
/// How far a program's output may run ahead of its reader.
pub(crate) const LINES_AHEAD: usize = 8;
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const KEPT_ERROR_BYTES: usize = 4096;

/// Dropping it kills the process that carries it.
pub(crate) struct Line {
    /// Dropping only this closes the program's input.
    pub input: UnboundedSender<String>,
    pub output: Receiver<String>,
    /// The end of standard error, once the program has ended.
    pub errors: oneshot::Receiver<String>,
    /// What it passes through, unless it is a login of its own.
    pub through: Option<String>,
}

/// What the carrier of a line holds.
pub(crate) struct FarEnd {
    pub input: UnboundedReceiver<String>,
    pub output: Sender<String>,
    pub errors: oneshot::Sender<String>,
}

impl Line {
    pub(crate) fn new(through: Option<String>) -> (Self, FarEnd) {
        let (input, output, errors) = (mpsc::unbounded_channel(), mpsc::channel(LINES_AHEAD), oneshot::channel());
        (
            Self { input: input.0, output: output.1, errors: errors.1, through },
            FarEnd { input: input.1, output: output.0, errors: errors.0 },
        )
    }

    /// Runs the command until the program greets. `explain` reads why a login failed from its standard error.
    pub(crate) async fn spawn(
        mut command: Command,
        image: Option<&AgentImage>,
        login_timeout: Duration,
        explain: impl Fn(&str) -> Loss,
    ) -> Result<Self, Loss> {
        // In a group of its own, Ctrl-C does not reach it, so it can't be taken for a node that died.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
        let program = command.as_std().get_program().display().to_string();
        let not_run =
            |reason: String| Loss::new(LossCause::DidNotStart, format!("{program} could not be run here: {reason}"));
        log::command(command.as_std());
        let mut child = command.spawn().map_err(|error| not_run(error.to_string()))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut input, output), errors) = pipes.ok_or_else(|| not_run("it has no pipes".to_owned()))?;
        let (mut output, process) = (BufReader::new(output), Process::new(child, errors));
        match greet(&mut input, &mut output, image, login_timeout).await {
            Ok(()) => Ok(Self::over(input, output, Some(process), None)),
            Err(NoGreeting::Known(loss)) => Err(loss),
            Err(NoGreeting::Closed { logged_in: false }) => Err(explain(&process.errors().await)),
            Err(NoGreeting::Closed { logged_in: true }) => {
                Err(Loss::new(LossCause::DidNotStart, with_last_line(EXITED, &process.errors().await)))
            }
            Err(NoGreeting::TimedOut { logged_in }) => {
                let login = format!("the login did not finish in {} s", login_timeout.as_secs());
                let copy = "copying or starting the agent stalled; a file system may be hung".to_owned();
                Err(Loss::new(LossCause::DidNotStart, if logged_in { copy } else { login }))
            }
        }
    }

    /// To a program that has greeted.
    pub(crate) fn over(
        input: impl AsyncWrite + Unpin + Send + 'static,
        output: impl AsyncBufRead + Unpin + Send + 'static,
        process: Option<Process>,
        through: Option<String>,
    ) -> Self {
        let (line, far) = Self::new(through);
        tokio::spawn(carry(input, output, process, far).in_current_span());
        line
    }

    /// Closes the program's input, and gives the end of its standard error if it ends in time.
    pub(crate) async fn end(self) -> String {
        let Self { input, mut output, errors, .. } = self;
        drop(input);
        let ended = async {
            while output.recv().await.is_some() {}
            errors.await.unwrap_or_default()
        };
        timeout(EXIT_TIMEOUT + DRAIN_TIMEOUT, ended).await.unwrap_or_else(|_| {
            tracing::debug!("it did not end in time, and is killed");
            String::new()
        })
    }
}

async fn carry(
    mut input: impl AsyncWrite + Unpin,
    mut output: impl AsyncBufRead + Unpin,
    process: Option<Process>,
    mut far: FarEnd,
) {
    let write = async {
        // A closed pipe is left to the reader, which may yet learn why it closed.
        let mut texts = Vec::new();
        while far.input.recv_many(&mut texts, usize::MAX).await > 0
            && input.write_all(String::from_iter(texts.drain(..)).as_bytes()).await.is_ok()
        {}
        drop(input);
        std::future::pending::<()>().await;
    };
    let read = async {
        while let Some(text) = next_marked(&mut output).await {
            // A stuck child of the program may keep the pipe open after this.
            let is_last = text.starts_with("exited ");
            if far.output.send(text).await.is_err() || is_last {
                break;
            }
        }
    };
    tokio::select! {
        () = write => {}
        () = read => {}
        () = far.output.closed() => return,
    }
    drop(far.output);
    if let Some(mut process) = process {
        if let Ok(Ok(status)) = timeout(EXIT_TIMEOUT - DRAIN_TIMEOUT, process.child.wait()).await {
            tracing::debug!("ended: {status}");
        }
        let _ = far.errors.send(process.errors().await);
    }
}

/// Its standard error is drained all the time, since a full pipe would block it.
pub(crate) struct Process {
    child: Child,
    tail: Arc<Mutex<Vec<u8>>>,
    drain: JoinHandle<()>,
}

impl Process {
    fn new(child: Child, errors: ChildStderr) -> Self {
        let tail = Arc::<Mutex<Vec<u8>>>::default();
        Self { child, drain: tokio::spawn(keep_tail(errors, tail.clone()).in_current_span()), tail }
    }

    /// The end of standard error, once the process has had a moment to finish it.
    async fn errors(self) -> String {
        let _ = timeout(DRAIN_TIMEOUT, self.drain).await;
        String::from_utf8_lossy(&self.tail.lock().unwrap_or_else(PoisonError::into_inner)).into_owned()
    }
}

async fn keep_tail(mut errors: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = [0; 1024];
    let mut lines = log::Lines::new("stderr");
    while let Ok(count @ 1..) = errors.read(&mut chunk).await {
        lines.add(&chunk[..count]);
        let kept = &mut *tail.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend_from_slice(&chunk[..count]);
        kept.drain(..kept.len().saturating_sub(KEPT_ERROR_BYTES));
    }
}

pub(crate) fn with_last_line(text: &str, errors: &str) -> String {
    match last_line(errors) {
        Some(line) => format!("{text}; last message: {line}"),
        None => text.to_owned(),
    }
}
