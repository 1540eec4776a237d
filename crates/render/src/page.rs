//! Lines of terminal text: wrapping, colour, and making outside text harmless.

use anstyle::{AnsiColor, Style};
use railcheck_model::Verdict;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();

#[derive(Debug, Clone, Copy, Default)]
pub struct Layout {
    /// None for a pipe, where lines stay whole.
    pub width: Option<usize>,
    /// Show everything, unfolded.
    pub verbose: bool,
}

pub(crate) fn verdict_style(verdict: Verdict) -> Style {
    let colour = match verdict {
        Verdict::Good => AnsiColor::Green,
        Verdict::Fair => AnsiColor::Yellow,
        Verdict::Unknown => AnsiColor::Cyan,
        Verdict::Bad => AnsiColor::Red,
    };
    colour.on_default().bold()
}

/// Text from nodes and pastes must not move the cursor, or turn the line around.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| {
            if c.is_whitespace() {
                ' '
            } else if is_unsafe(c) {
                '\u{fffd}'
            } else {
                c
            }
        })
        .collect()
}

pub(crate) struct Page {
    text: String,
    pub layout: Layout,
}

impl Page {
    pub(crate) fn new(layout: Layout) -> Self {
        Self { text: String::new(), layout }
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }

    pub(crate) fn blank(&mut self) {
        self.text.push('\n');
    }

    pub(crate) fn line(&mut self, style: Style, text: &str) {
        self.row(&[], style, text);
    }

    /// The labels, already padded, and then text that wraps under its own start.
    pub(crate) fn row(&mut self, labels: &[(Style, &str)], style: Style, text: &str) {
        let indent: usize = labels.iter().map(|(_, label)| label.chars().count()).sum();
        for (style, label) in labels {
            self.text += &format!("{style}{}{style:#}", printable(label));
        }
        let room = self.layout.width.map_or(usize::MAX, |width| width.saturating_sub(indent).max(30));
        for (number, line) in wrap(&printable(text), room).iter().enumerate() {
            self.text += &format!("{}{style}{line}{style:#}\n", " ".repeat(if number == 0 { 0 } else { indent }));
        }
    }
}

/// A command in backticks is never broken, so that it can be copied.
fn wrap(text: &str, width: usize) -> Vec<String> {
    const GLUE: &str = "\u{a0}";
    let parts = text
        .split('`')
        .enumerate()
        .map(|(index, part)| if index % 2 == 1 { part.replace(' ', GLUE) } else { part.to_owned() });
    let glued = if text.matches('`').count().is_multiple_of(2) {
        parts.collect::<Vec<String>>().join("`")
    } else {
        text.to_owned()
    };
    let options = textwrap::Options::new(width).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&glued, options).iter().map(|line| line.replace(GLUE, " ")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_cannot_drive_the_terminal() {
        assert_eq!(printable("a\u{1b}[2J\r\nb\u{9b}\u{202e}"), "a\u{fffd}[2J  b\u{fffd}\u{fffd}");
    }

    #[test]
    fn commands_stay_on_one_line() {
        assert_eq!(wrap("Run `ip link set eth0 up` now", 12), ["Run", "`ip link set eth0 up`", "now"]);
    }
}
