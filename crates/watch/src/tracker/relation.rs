//! Which signs are of one fault, and which of those only follow from another.

use railcheck_model::Verdict;

use super::sign::{FLAPPING, LINK_ERRORS, MISSING, NO_MANAGER, NOT_WATCHED, PORT_DOWN, Sign, Source};
use crate::clock::{MINUTE, Millis, SECOND};

/// Samples are a second apart, and nodes take them at different moments.
const TOGETHER: Millis = 2500;
/// The ports of a switch that restarts, or the paths through a bad link, do not all show it in the same second.
const NEARLY_TOGETHER: Millis = 10 * SECOND;
/// A node that shuts down may take its links down this long before it falls silent.
const SHUTDOWN: Millis = 30 * SECOND;

/// How closely a new sign belongs with one that has an incident; None if not at all.
pub(super) fn closeness(new: &Sign, known: &Sign) -> Option<u8> {
    let apart = (new.onset() - known.onset()).abs().min((new.first - known.first).abs());
    if new.seen.place == known.seen.place {
        // A warning may stand for days, and must not swallow the failure that it warned of.
        return (known.seen.finding.verdict == Verdict::Bad || apart < MINUTE).then_some(3);
    }
    let is_on_one_node = new.seen.nodes.iter().any(|node| known.seen.nodes.contains(node));
    if is_on_one_node && (is_cut_by(new, known) || is_cut_by(known, new)) {
        return Some(2);
    }
    let is_alike = match (new.seen.source, known.seen.source) {
        (Source::Contact, Source::Contact) => true,
        (own, other) => own == other && (new.rule() == known.rule() || (new.is_drop() && known.is_drop())),
    };
    (is_alike && have_one_cause(new, known, apart, is_on_one_node)).then_some(1)
}

fn have_one_cause(new: &Sign, known: &Sign, apart: Millis, is_on_one_node: bool) -> bool {
    match (&new.seen.switch, &known.seen.switch) {
        (Some(own), Some(other)) if own == other => apart <= NEARLY_TOGETHER,
        (Some(_), Some(_)) if !is_on_one_node && new.rule() != NO_MANAGER => false,
        _ if new.seen.source == Source::Fabric => false,
        _ if new.seen.source == Source::Probes => apart <= if is_on_one_node { NEARLY_TOGETHER } else { TOGETHER },
        // The same adapter of many nodes leads to one switch.
        _ if new.seen.was_there || known.seen.was_there => {
            let is_of_one_rail = new.is_drop() && new.seen.finding.subject.device == known.seen.finding.subject.device;
            let is_general = new.seen.source == Source::Contact || [NO_MANAGER, NOT_WATCHED].contains(&new.rule());
            new.seen.was_there == known.seen.was_there
                && apart <= NEARLY_TOGETHER
                && (is_on_one_node || is_of_one_rail || is_general)
        }
        _ => apart <= TOGETHER,
    }
}

/// Whether a link of the node went down as the node fell silent.
fn is_cut_by(contact: &Sign, link: &Sign) -> bool {
    let lead = if contact.seen.is_reboot { SHUTDOWN } else { NEARLY_TOGETHER };
    let began_then = |start: &Millis| (contact.onset() - lead..=contact.onset() + NEARLY_TOGETHER).contains(start);
    contact.seen.source == Source::Contact && link.is_drop() && [link.first, link.onset()].iter().any(began_then)
}

/// Whether `sign` adds nothing to `other`, which is of the same incident.
pub(super) fn follows_from(sign: &Sign, other: &Sign) -> bool {
    if sign.seen.source == Source::Probes {
        return other.seen.source == Source::Probes && sign.rule() == other.rule() && is_wider(other, sign);
    }
    if sign.seen.place.node != other.seen.place.node {
        return false;
    }
    if sign.seen.source == Source::Contact {
        return !sign.holds() && !sign.seen.is_reboot && other.is_drop();
    }
    if other.seen.is_reboot {
        return sign.is_drop()
            && !sign.holds()
            && sign.first >= other.first - SHUTDOWN
            && sign.last <= other.last + SECOND;
    }
    if sign.seen.place != other.seen.place {
        return false;
    }
    // A link that is down, or was for long, is down. One that came back soon is flapping.
    let is_outage = |sign: &Sign| sign.holds() || sign.periods.iter().any(|[start, end]| end - start >= MINUTE);
    match (sign.rule(), other.rule()) {
        (FLAPPING, PORT_DOWN) => is_outage(other),
        (PORT_DOWN, FLAPPING) => !is_outage(sign),
        (PORT_DOWN | FLAPPING, MISSING) => other.holds(),
        (NOT_WATCHED, MISSING | "gpu-lost") => true,
        // A link that goes down or trains counts errors.
        (LINK_ERRORS | NO_MANAGER, PORT_DOWN | FLAPPING) => {
            !sign.holds() && sign.first >= other.first - TOGETHER && sign.last <= other.last + NEARLY_TOGETHER
        }
        _ => false,
    }
}

/// The first pair to lose probes is named as a pair, until others show that it is a node or a group.
fn is_wider(wide: &Sign, narrow: &Sign) -> bool {
    let breadth = |sign: &Sign| {
        let subject = &sign.seen.finding.subject;
        match (&subject.node, &subject.peer) {
            (None, _) => 3,
            _ if !subject.groups.is_empty() => 2,
            (_, None) => 1,
            _ => 0,
        }
    };
    breadth(wide) > breadth(narrow) && narrow.seen.nodes.iter().any(|node| wide.seen.nodes.contains(node))
}
