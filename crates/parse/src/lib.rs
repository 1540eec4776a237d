//! Text to evidence. Input is streamed, and a reader keeps what it understood of a damaged output.
//!
//! Bytes become text (`input`), lose their markup (`html`) and prefixes (`prefix`), and go line by line to the
//! `readers`. What no reader takes is looked up in the catalogue of messages, and searched for statements about the hardware (`prose`), and for signs of a
//! fault (`unread`).

mod archive;
mod attempts;
mod dates;
mod envelope;
mod flight_recorder;
mod html;
mod input;
mod logger_prefix;
mod message_lines;
mod pickle;
mod prefix;
mod prompt;
mod prose;
mod rank_records;
mod readers;
mod scan;
mod sink;
mod snapshots;
mod table;
mod text;
mod triggers;
mod unread;

use std::io::Read;

use railcheck_model::{Evidence, Message};

pub use archive::MAX_UNPACKED_BYTES;
pub use input::{InputError, MAX_LINE_BYTES, MAX_MAIL_BYTES};
pub use rank_records::{Snapshot, WATCHED_FILES, add_rank_record, is_mpi_setting};
pub use snapshots::mpi_node;

/// The words by which the readers know their formats.
pub fn trigger_words() -> impl Iterator<Item = &'static str> {
    readers::FORMATS.iter().flat_map(|format| format.triggers).copied()
}

/// Collects the evidence of any number of files.
#[derive(Default)]
pub struct Parser {
    sink: sink::Sink,
}

impl Parser {
    /// For text that no person wrote. Compiling the patterns for prose would take longer than reading it.
    pub fn without_prose() -> Self {
        let mut parser = Self::default();
        parser.sink.ignores_prose = true;
        parser
    }

    /// With a site's own entries for the catalogue of messages.
    pub fn with_messages(messages: Vec<Message>) -> Self {
        Self { sink: sink::Sink::with_messages(messages) }
    }

    pub fn read(&mut self, name: &str, mut bytes: impl Read) -> Result<(), InputError> {
        input::read(name, &mut bytes, &mut self.sink, &input::Nesting::default())
    }

    pub fn finish(mut self) -> Evidence {
        self.sink.keep_last_attempt();
        self.sink.into_evidence()
    }
}
