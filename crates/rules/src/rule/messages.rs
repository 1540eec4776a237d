//! The findings that the catalogue of messages gives a rule.

use railcheck_model::{Category, Subject, Verdict, counted};
use rustc_hash::FxHashMap;

use super::advice::fill_with_values;
use super::{Assessor, Draft, Kind, Rule};
use crate::analysis::Context;
use crate::analysis::makes::Make;
use crate::analysis::messages::Meaning;

/// Of the other kinds of message with the same rule and subject.
const MOST_QUOTED: usize = 3;
const KERNEL_LOG: &str = "/dev/kmsg";

pub(super) fn report_messages(context: &Context, rule: &Rule, out: &mut Assessor) {
    let mut places: FxHashMap<&Subject, usize> = FxHashMap::default();
    let mut by_subject: Vec<Vec<&Meaning>> = Vec::new();
    for meaning in context.messages.iter().filter(|meaning| meaning.rule == rule.id) {
        let place = *places.entry(&meaning.subject).or_insert(by_subject.len());
        by_subject.resize_with(by_subject.len().max(place + 1), Vec::new);
        by_subject[place].push(meaning);
    }
    for mut meanings in by_subject {
        meanings.sort_by_key(|meaning| std::cmp::Reverse((meaning.verdict, meaning.is_shown, !meaning.entry.generic)));
        let (first, others) = (meanings[0], &meanings[1..]);
        let mut observed = quote(first);
        for other in others.iter().take(MOST_QUOTED) {
            observed += &format!("; also, at {}: {}", other.event.origin, quote(other));
        }
        if others.len() > MOST_QUOTED {
            observed += &format!("; and {}", counted(others.len() - MOST_QUOTED, "other message"));
        }
        // A node's own log has the troubles of every job since it booted.
        let is_in_audit =
            first.event.origin.file == KERNEL_LOG && (rule.kind == Kind::Job || first.verdict == Verdict::Unknown);
        report_meaning(context, out, first)
            .observed(observed)
            .note_unless(!is_in_audit, "that shows no fault of the node");
    }
}

fn quote(meaning: &Meaning) -> String {
    let event = meaning.event;
    if event.count > 1 { format!("{} ({} such lines)", event.text, event.count) } else { event.text.clone() }
}

pub(crate) fn report_meaning<'a>(context: &Context, out: &'a mut Assessor, meaning: &Meaning) -> &'a mut Draft {
    let make = context.makes.of(&meaning.subject);
    let next = fill_with_values(&meaning.next, &meaning.subject, make, &meaning.event.values);
    out.report_with(meaning.verdict, meaning.subject.clone(), &meaning.entry.id, next)
        .category(Category::Configuration)
        .observed(quote(meaning))
        .expected("no such message")
        .why(explanation(meaning) + &meaning.detail)
        .shown_if(meaning.is_shown)
        .origin(&meaning.event.origin)
}

pub(crate) fn explanation(meaning: &Meaning) -> String {
    fill_with_values(&meaning.why, &meaning.subject, Make::default(), &meaning.event.values)
}
