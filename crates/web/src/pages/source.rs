//! A pasted text with its line numbers. What was read is dark, and what a finding rests on is marked.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use railcheck_model::{Judgement, Paste, Verdict};
use railcheck_render::html::line_anchor;

/// Of a longer text, only the lines near those of a finding are shown.
const MOST_LINES: usize = 2000;
const CONTEXT_LINES: usize = 3;
const LONGEST_LINE: usize = 400;

pub(super) fn draw(judgement: &Judgement, paste: &Paste) -> Markup {
    let spans: Vec<([usize; 2], Verdict)> = judgement
        .findings
        .iter()
        .filter_map(|finding| {
            Some((finding.origin.as_ref().filter(|origin| origin.file == paste.name)?.lines?, finding.verdict))
        })
        .collect();
    // Each finding gets a share of the room, so that a long one crowds out no other's first line.
    let room = (MOST_LINES / spans.len().max(1)).max(1);
    let is_short = paste.text.lines().nth(MOST_LINES).is_none();
    let lines_of = |[first, last]: [usize; 2]| (first..=last).take(if is_short { MOST_LINES } else { room });
    let cited: BTreeMap<usize, Verdict> =
        spans.iter().rev().flat_map(|(span, verdict)| lines_of(*span).map(|line| (line, *verdict))).collect();
    let context = if cited.len() > MOST_LINES { 0 } else { CONTEXT_LINES };
    let shown: BTreeSet<usize> = cited.keys().flat_map(|line| line.saturating_sub(context)..=line + context).collect();
    let was_read = |number: usize| {
        judgement.read.iter().any(|read| read.file == paste.name && (read.lines[0]..=read.lines[1]).contains(&number))
    };
    html! {
        h2 { (paste.name) }
        p.muted { "Findings are based on the lines marked ▶. Pale lines were not recognised as a tool's output." @if !is_short { " Only the marked parts are shown." } }
        pre.source tabindex="0" { @for (line, number) in paste.text.lines().zip(1..).filter(|(_, number)| is_short || shown.contains(number)) {
            @let verdict = cited.get(&number);
            span id=(line_anchor(&paste.name, number)) class=(verdict.map_or(if was_read(number) { "" } else { "unread" }, |verdict| verdict.name())) {
                small { @if verdict.is_some() { "▶ " } (number) }
                (line.chars().take(LONGEST_LINE).collect::<String>()) "\n"
            }
        } }
    }
}
