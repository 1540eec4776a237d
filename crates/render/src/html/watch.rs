//! A watch's timeline, and an incident with the values around it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use maud::{Markup, html};
use railcheck_model::*;

use super::charts::{BOTTOM, LEFT, RIGHT, TOP, linear_axis};
use super::{Setting, badge, entry, more};
use crate::entry::Entry;
use crate::incidents::{clock, times};
use crate::page::printable;

const MOST_ROWS: usize = 40;
const MOST_LISTED: usize = 200;
const MOST_CHARTS: usize = 12;
/// In a picture that is 1,100 wide.
const LANE: [f64; 2] = [190.0, 1070.0];
const ROW: f64 = 22.0;
/// Seconds. A line is not drawn across a longer time without samples.
const LONGEST_STEP: f64 = 5.0;

/// Where a time lies, from 0 to 1.
fn share(time: Timestamp, [start, end]: [Timestamp; 2]) -> f64 {
    (seconds_between(start, time).0 / seconds_between(start, end).0.max(1e-3)).clamp(0.0, 1.0)
}

fn time_marks(span: [Timestamp; 2], count: i32) -> impl Iterator<Item = (f64, String)> {
    let length = span[1].duration_since(span[0]);
    let format = match length.as_mins() {
        ..30 => "%T",
        30..1500 => "%R",
        _ => "%b %-d %R",
    };
    (0..=count).map(move |mark| (f64::from(mark) / f64::from(count), clock(span[0] + length * mark / count, format)))
}

/// A row for each set of nodes that had an incident or a gap. With `has_links`, each incident leads to its page.
pub fn timeline(incidents: &[Incident], gaps: &[Gap], span: [Timestamp; 2], has_links: bool) -> Markup {
    let mut rows: BTreeMap<String, (Vec<&Incident>, Vec<&Gap>)> = BTreeMap::new();
    for incident in incidents {
        let name = if incident.nodes.is_empty() { "switches" } else { &incident.nodes };
        rows.entry(name.to_owned()).or_default().0.push(incident);
    }
    // Nodes whose gaps are drawn alike share a row.
    let mut of_node: BTreeMap<&String, Vec<&Gap>> = BTreeMap::new();
    gaps.iter().for_each(|gap| of_node.entry(&gap.node).or_default().push(gap));
    let outline = |gaps: &[&Gap]| -> Vec<[u32; 2]> {
        gaps.iter().map(|gap| [gap.start, gap.end].map(|time| (share(time, span) * 100.0) as u32)).collect()
    };
    let of_node: Vec<(&String, Vec<&Gap>)> = of_node.into_iter().collect();
    for alike in crate::fold::group(&of_node, |(_, gaps)| outline(gaps)) {
        rows.entry(hostlist::fold(alike.iter().map(|(node, _)| *node))).or_default().1.extend(&alike[0].1);
    }
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort_by_key(|(_, (incidents, _))| std::cmp::Reverse(incidents.iter().map(|incident| incident.verdict).max()));
    let x = |time: Timestamp| LANE[0] + share(time, span) * (LANE[1] - LANE[0]);
    let width = |start: Timestamp, end: Timestamp| (x(end) - x(start)).max(4.0);
    let bottom = ROW * rows.len().min(MOST_ROWS) as f64;
    html! {
        @if !rows.is_empty() {
            figure.scroll tabindex="0" {
                svg.lanes viewBox={ "0 0 1100 " (bottom + 26.0) } role="group" aria-label="Incidents and gaps over time" {
                    @for (at, label) in time_marks(span, 6) {
                        @let at = LANE[0] + at * (LANE[1] - LANE[0]);
                        line.rule x1=(at) x2=(at) y1="0" y2=(bottom) {}
                        text x=(at) y=(bottom + 18.0) text-anchor="middle" { (label) }
                    }
                    @for (place, (name, (incidents, gaps))) in rows.iter().take(MOST_ROWS).enumerate() {
                        @let y = ROW * place as f64;
                        text.name x=(LANE[0] - 10.0) y=(y + 16.0) text-anchor="end" { (format!("{:.24}", printable(name))) }
                        @for gap in gaps { rect.gap x=(x(gap.start)) y=(y + 3.0) width=(width(gap.start, gap.end)) height="16" { title { "no samples" } } }
                        @for incident in incidents {
                            @let bar = html! {
                                rect.bar.(incident.verdict.name()) x=(x(incident.start)) y=(y + 5.0) width=(width(incident.start, incident.last_seen)) height="12" rx="2" {
                                    title { (incident.verdict) ": " (printable(&incident.summary)) }
                                }
                            };
                            @if has_links { a href={ "/incidents/" (incident.id) } { (bar) } } @else { (bar) }
                        }
                    }
                }
                figcaption { "Times are in " (clock(span[1], "%Z")) ". A dashed box is a time without samples." }
            }
            (more(rows.len().saturating_sub(MOST_ROWS), "more row"))
        }
        @if !incidents.is_empty() { (incident_table(incidents, has_links)) }
    }
}

/// It shows the last one first.
pub fn incident_table(incidents: &[Incident], has_links: bool) -> Markup {
    html! {
        div.scroll tabindex="0" { table.incidents {
            thead { tr { @for column in ["Verdict", "Incident", "When", "Running"] { th scope="col" { (column) } } } }
            tbody { @for incident in incidents.iter().rev().take(MOST_LISTED) { tr {
                td { (badge(Some(incident.verdict))) }
                td { @if has_links { a href={ "/incidents/" (incident.id) } { (printable(&incident.summary)) } } @else { (printable(&incident.summary)) } }
                td { (times(incident)) }
                td { (printable(&incident.jobs.join(", "))) }
            } } }
        } }
        (more(incidents.len().saturating_sub(MOST_LISTED), "older incident"))
    }
}

/// Of a report, over the time that its incidents and gaps span.
pub(super) fn of_report(report: &Report, has_links: bool) -> Markup {
    let Judgement { incidents, gaps, .. } = &report.judgement;
    let times = || {
        let of_incidents = incidents.iter().flat_map(|incident| [incident.start, incident.last_seen]);
        of_incidents.chain(gaps.iter().flat_map(|gap| [gap.start, gap.end]))
    };
    html! {
        @if let Some((first, last)) = times().min().zip(times().max()) {
            @let margin = (last.duration_since(first) / 20).max(jiff::SignedDuration::from_secs(5));
            h2 { (crate::incidents::INCIDENTS) }
            (timeline(incidents, gaps, [first - margin, last + margin], has_links))
        }
    }
}

pub fn incident(incident: &Incident, traces: &[Trace]) -> Markup {
    let shown = telling(incident, traces);
    html! {
        article.report {
            header.verdict.(incident.verdict.name()) {
                h1 { (badge(Some(incident.verdict))) " " (printable(&incident.summary)) }
                p.muted { (times(incident)) (printable(&crate::incidents::during(incident))) " · incident " (incident.id) }
            }
            h2 { "Findings" }
            @for one in Entry::fold(&incident.findings) { (entry(Setting::Console, &one, true)) }
            h2 { "Counters" }
            @if shown.is_empty() { p.muted { "No samples of that time are stored." } }
            div.figures { @for trace in shown.iter().take(MOST_CHARTS) { (chart(trace, incident)) } }
            (more(shown.len().saturating_sub(MOST_CHARTS), "more chart"))
            h2 { "Timeline" }
            ul.remarks { @for step in &incident.timeline { li { (clock(step.time, "%T")) " " (printable(&step.text)) } } }
            @if !incident.related.is_empty() {
                h2 { "Other signs of it" }
                @for one in Entry::fold(&incident.related) { (entry(Setting::Console, &one, false)) }
            }
        }
    }
}

/// The values that changed, with those of the named devices first; and those devices' state, even if it did not.
fn telling<'a>(incident: &Incident, traces: &'a [Trace]) -> Vec<&'a Trace> {
    let is_named = |trace: &Trace| {
        let names = |finding: &Finding| {
            finding.subject.device.as_ref().is_some_and(|device| trace.part.device.starts_with(device))
        };
        incident.findings.iter().chain(&incident.related).any(names)
    };
    let has_changed = |trace: &Trace| {
        let (least, most) = stats::range(trace.points.iter().filter_map(|(_, value)| *value)).unwrap_or_default();
        least != most || (trace.is_counter && most > 0.0)
    };
    let is_always_moving = |trace: &Trace| {
        let names = [
            Channel::SENT_BYTES,
            Channel::RECEIVED_BYTES,
            Channel::PROBES_RECEIVED,
            Channel::HOST_MICROS,
            Channel::NETWORK_MICROS,
        ];
        names.contains(&trace.name.as_str())
    };
    let mut shown: Vec<&Trace> =
        traces.iter().filter(|trace| has_changed(trace) || (is_named(trace) && trace.name == Channel::STATE)).collect();
    shown.sort_by_key(|trace| (!is_named(trace), !has_changed(trace), is_always_moving(trace), trace.part.kind));
    shown
}

/// Its title, and its values in words.
fn wording(trace: &Trace) -> (String, fn(f64) -> String) {
    let (title, show): (&str, fn(f64) -> String) = match trace.name.as_str() {
        Channel::STATE => {
            ("state", |value| PortState::NAMES.get((value as usize).wrapping_sub(1)).copied().unwrap_or("").to_owned())
        }
        Channel::SENT_BYTES => ("traffic sent", |value| BitRate(8.0 * value).to_string()),
        Channel::RECEIVED_BYTES => ("traffic received", |value| BitRate(8.0 * value).to_string()),
        Channel::MEGABITS => ("link rate", |value| BitRate::mbit(value).to_string()),
        Channel::NETWORK_MICROS => ("probes' round trip", |value| Seconds::micros(value).to_string()),
        Channel::HOST_MICROS => ("the host's delay", |value| Seconds::micros(value).to_string()),
        Channel::PROBES_LOST => ("probes lost, a second", three_digits),
        Channel::PROBES_RECEIVED => ("probes received, a second", three_digits),
        Channel::LIGHT => ("light received", |value| format!("{:.1} dBm", value / 100.0)),
        Channel::RAW_ERROR_RATE => ("bit error rate before correction", |value| format!("{:.1e}", value / 1e15)),
        name if trace.is_counter => return (format!("{name}, a second"), three_digits),
        name => (name, three_digits),
    };
    (title.to_owned(), show)
}

fn chart(trace: &Trace, incident: &Incident) -> Markup {
    let (Some(first), Some(last)) = (trace.points.first(), trace.points.last()) else { return html! {} };
    let span = [first.0.min(incident.start), last.0];
    let (name, show) = wording(trace);
    let (least, most) = stats::range(trace.points.iter().filter_map(|(_, value)| *value)).unwrap_or_default();
    let floor = if trace.name == Channel::STATE { 1.0 } else { least.min(0.0) };
    let (height, marks) = match trace.name.as_str() {
        Channel::STATE => (3.0, [(0.0, "down"), (1.0, "active")].map(|(at, word)| (at, word.to_owned())).into()),
        _ if floor < 0.0 => ((most - floor).max(1.0), vec![(0.0, show(floor)), (1.0, show(most.max(floor + 1.0)))]),
        Channel::SENT_BYTES | Channel::RECEIVED_BYTES => linear_axis(most.max(1.0), 0.125, show),
        _ => linear_axis(most.max(1.0), 1.0, show),
    };
    let x = |time: Timestamp| (LEFT + share(time, span) * (RIGHT - LEFT)).round();
    let y = |share: f64| (BOTTOM - share * (BOTTOM - TOP)).round();
    let usual_step =
        stats::median(trace.points.windows(2).map(|pair| seconds_between(pair[0].0, pair[1].0).0)).unwrap_or(1.0);
    let is_joined = |a: &(Timestamp, Option<f64>), b: &(Timestamp, Option<f64>)| {
        a.1.is_some() && b.1.is_some() && seconds_between(a.0, b.0).0 <= LONGEST_STEP.max(2.5 * usual_step)
    };
    let line = |run: &[(Timestamp, Option<f64>)]| -> String {
        run.iter()
            .filter_map(|(time, value)| Some(format!("{},{} ", x(*time), y(((*value)? - floor) / height))))
            .collect()
    };
    let title = printable(&format!("{} {}: {name}", trace.node, trace.part));
    let caption = format!("from {} to {}", show(least), show(most));
    html! {
        figure {
            h3 { (title) }
            svg viewBox="0 0 520 230" role="img" aria-label={ (title) ", " (caption) } {
                rect.during x=(x(incident.start)) y=(TOP) width=((x(incident.last_seen) - x(incident.start)).max(2.0)) height=(BOTTOM - TOP) {}
                @for (at, label) in &marks {
                    line.rule x1=(LEFT) x2=(RIGHT) y1=(y(*at)) y2=(y(*at)) {}
                    text x=(LEFT - 8.0) y=(y(*at) + 4.0) text-anchor="end" { (label) }
                }
                @for (at, label) in time_marks(span, 3) { text x=(LEFT + at * (RIGHT - LEFT)) y=(BOTTOM + 20.0) text-anchor="middle" { (label) } }
                @for run in trace.points.chunk_by(is_joined).filter(|run| run.len() > 1) { polyline.curve points=(line(run)) {} }
            }
            figcaption { (caption) "; the incident is shaded" }
        }
    }
}
