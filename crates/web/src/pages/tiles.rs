//! Nodes as tiles, by their verdicts and the age of those.

use jiff::Timestamp;
use maud::{Markup, html};
use railcheck_model::{NodeState, Seconds, Verdict, seconds_between, span_text};
use railcheck_render::html::sign;

use super::links;

/// More are drawn as small squares, in rows.
pub(super) const MOST_NAMED: usize = 192;
const ROW: usize = 64;

pub(super) fn verdict_name(verdict: Option<Verdict>) -> &'static str {
    verdict.map_or("untested", Verdict::name)
}

/// Such as "3 h ago".
pub(super) fn age(time: Timestamp) -> String {
    match seconds_between(time, Timestamp::now()).0 as i64 {
        ..60 => "just now".to_owned(),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

fn class(node: &NodeState) -> String {
    format!("{}{}", verdict_name(node.verdict), if node.stale { " stale" } else { "" })
}

fn describe(node: &NodeState) -> String {
    let stale = node.stale.then(|| "stale".to_owned());
    let parts = [verdict_name(node.verdict).to_owned()].into_iter().chain(node.time.map(age)).chain(stale);
    format!("{}: {}", node.node, parts.chain(node.rules.iter().cloned()).collect::<Vec<String>>().join(", "))
}

pub(super) fn draw(nodes: &[NodeState], cluster: Option<&str>, stale_after: Seconds) -> Markup {
    html! {
        @if nodes.len() <= MOST_NAMED {
            div.tiles { @for node in nodes {
                a.tile.(class(node)) href=(links::address(&node.node, cluster)) title=(describe(node)) {
                    strong { (node.node) }
                    span { @if let Some(verdict) = node.verdict { (sign(verdict)) " " } (verdict_name(node.verdict)) }
                    small { @if node.stale { "stale, " } @if let Some(time) = node.time { (age(time)) } @else { "never" } }
                }
            } }
        } @else {
            (squares(nodes, cluster))
            p.key {
                @for verdict in Verdict::ALL { span { i.(verdict.name()) { (square_sign(Some(*verdict))) } (verdict) } }
                span { i.untested {} "untested" }
                span { i.good.stale {} "stale: older than " (span_text(stale_after)) }
            }
        }
    }
}

/// Thousands of ticks would hide the few that matter.
fn square_sign(verdict: Option<Verdict>) -> &'static str {
    verdict.filter(|verdict| *verdict != Verdict::Good).map_or("", sign)
}

/// The keyboard stops only at nodes with a fault. The field for a node's name reaches the others.
fn squares(nodes: &[NodeState], cluster: Option<&str>) -> Markup {
    html! {
        div.squares { @for row in nodes.chunks(ROW) {
            small { (row[0].node) }
            div { @for node in row {
                @let has_fault = matches!(node.verdict, Some(Verdict::Bad | Verdict::Fair));
                a.(class(node)) href=(links::address(&node.node, cluster)) title=(describe(node)) tabindex=[(!has_fault).then_some(-1)] {
                    (square_sign(node.verdict))
                }
            } }
        } }
    }
}
