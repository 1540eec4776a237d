//! The terminal while `watch` runs: its screen and its keys. `render` draws what is on it.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::JoinHandle;
use std::time::Duration;

use railcheck_engine::LiveWatch;
use railcheck_render::live::Screen;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use tokio::sync::Notify;

use crate::terminal::tell;

const REDRAW: Duration = Duration::from_millis(500);
const PAGE: usize = 10;

/// It has a thread, so that a terminal that is slow or paused can't hold up the watch. Dropping it gives the terminal back.
pub(crate) struct LiveView {
    messages: Option<Sender<String>>,
    thread: Option<JoinHandle<()>>,
}

impl LiveView {
    /// None unless the input and the output are a terminal that this job has in the foreground.
    pub(crate) fn open(live: LiveWatch, quit: Arc<Notify>) -> Option<Self> {
        let is_in_front =
            rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group == rustix::process::getpgrp());
        if !is_in_front || !io::stdout().is_terminal() || std::env::var("TERM").is_ok_and(|name| name == "dumb") {
            return None;
        }
        let mut terminal = ratatui::try_init().ok()?;
        let (sender, messages) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let mut screen = Screen::default();
            // An error means that the terminal has gone, and its hang-up signal decides what follows.
            let _ = show(&mut terminal, &mut screen, &live, &messages, &quit);
            let _ = ratatui::try_restore();
            screen.message.inspect(|text| tell("warning", text));
        });
        Some(Self { messages: Some(sender), thread: Some(thread) })
    }

    pub(crate) fn show_message(&self, text: &str) {
        tracing::warn!("{text}");
        let _ = self.messages.as_ref().map(|messages| messages.send(text.to_owned()));
    }
}

impl Drop for LiveView {
    fn drop(&mut self) {
        self.messages = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn show(
    terminal: &mut DefaultTerminal,
    screen: &mut Screen,
    live: &LiveWatch,
    messages: &Receiver<String>,
    quit: &Notify,
) -> io::Result<()> {
    loop {
        match messages.try_recv() {
            Ok(text) => screen.message = Some(text),
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return Ok(()),
        }
        let view = live.view();
        terminal.draw(|frame| screen.draw(frame, &view))?;
        if event::poll(REDRAW)?
            && let Event::Key(key) = event::read()?
        {
            match key.code {
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => quit.notify_one(),
                KeyCode::Char('q') => quit.notify_one(),
                KeyCode::Up | KeyCode::Char('k') => screen.first_row = screen.first_row.saturating_sub(1),
                KeyCode::Down | KeyCode::Char('j') => screen.first_row += 1,
                KeyCode::PageUp => screen.first_row = screen.first_row.saturating_sub(PAGE),
                KeyCode::PageDown => screen.first_row += PAGE,
                KeyCode::Home => screen.first_row = 0,
                _ => {}
            }
        }
    }
}
