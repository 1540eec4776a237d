//! Line charts in SVG: a table against message size, and a figure against time.

use jiff::Timestamp;
use maud::{Markup, html};
use railcheck_model::*;

use super::{more, show_like};
use crate::chart::{describe, rate_text};
use crate::incidents::clock;
use crate::page::printable;

const MOST_CHARTS: usize = 16;
/// The plot's edges, in a picture of 520 by 230.
pub(super) const LEFT: f64 = 84.0;
pub(super) const RIGHT: f64 = 486.0;
pub(super) const TOP: f64 = 22.0;
pub(super) const BOTTOM: f64 = 200.0;

/// With its caption, and where it leads.
type Mark = ([f64; 2], String, Option<String>);

/// Places are shares of the width and of the height.
#[derive(Default)]
struct Plot {
    points: Vec<Mark>,
    /// A second line, that stands out from the first.
    marked: Vec<Mark>,
    /// The outline of a shaded area.
    band: Vec<[f64; 2]>,
    across: Vec<(f64, String)>,
    up: Vec<(f64, String)>,
    ceiling: Option<(f64, String)>,
}

fn draw(title: &str, plot: &Plot, caption: &str) -> Markup {
    let (x, y) =
        (|share: f64| (LEFT + share * (RIGHT - LEFT)).round(), |share: f64| (BOTTOM - share * (BOTTOM - TOP)).round());
    let line = |places: &mut dyn Iterator<Item = [f64; 2]>| {
        places.map(|[across, up]| format!("{},{}", x(across), y(up))).collect::<Vec<String>>().join(" ")
    };
    let has_links = plot.points.iter().any(|(.., link)| link.is_some());
    html! {
        figure {
            h3 { (printable(title)) }
            svg viewBox="0 0 520 230" role=(if has_links { "group" } else { "img" }) aria-label=(printable(&format!("{title}: {caption}"))) {
                @for (share, label) in &plot.up {
                    line.rule x1=(LEFT) x2=(RIGHT) y1=(y(*share)) y2=(y(*share)) {}
                    text x=(LEFT - 8.0) y=(y(*share) + 4.0) text-anchor="end" { (label) }
                }
                @for (share, label) in &plot.across { text x=(x(*share)) y=(BOTTOM + 20.0) text-anchor="middle" { (label) } }
                @if let Some((share, label)) = &plot.ceiling {
                    line.ceiling x1=(LEFT) x2=(RIGHT) y1=(y(*share)) y2=(y(*share)) {}
                    text x=(LEFT + 4.0) y=(y(*share) - 6.0) { "hardware limit " (label) }
                }
                @if !plot.band.is_empty() { polygon.band points=(line(&mut plot.band.iter().copied())) {} }
                @for (marks, is_marked) in [(&plot.points, false), (&plot.marked, true)].into_iter().filter(|(marks, _)| !marks.is_empty()) {
                    polyline.curve.marked[is_marked] points=(line(&mut marks.iter().map(|(place, ..)| *place))) {}
                    @for ([across, up], caption, link) in marks {
                        @let dot = html! { circle.dot.marked[is_marked] cx=(x(*across)) cy=(y(*up)) r="3.5" { title { (printable(caption)) } } };
                        // The history has the same links, and hundreds of dots would hold up the keyboard.
                        @if let Some(link) = link { a href=(link) tabindex="-1" { (dot) } } @else { (dot) }
                    }
                }
            }
            figcaption { (printable(caption)) }
        }
    }
}

/// The top of an axis that starts at zero, and its marks at round figures.
pub(super) fn linear_axis(most: f64, unit: f64, label: impl Fn(f64) -> String) -> (f64, Vec<(f64, String)>) {
    let rough = (most / unit / 4.0).max(1e-15);
    let power = 10f64.powf(rough.log10().floor());
    let step =
        unit * power * [1.0, 2.0, 2.5, 5.0, 10.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0);
    let steps = (most / step).ceil().max(1.0);
    (
        step * steps,
        (0..=steps as u32)
            .map(f64::from)
            .map(|mark| (mark / steps, if mark == 0.0 { "0".to_owned() } else { label(mark * step) }))
            .collect(),
    )
}

fn against_size(series: &Series, curve: &Curve) -> Option<Plot> {
    let is_rate = curve.plateau_bits_per_s.is_some();
    let row = |point: &Point| {
        Some((
            point.bytes.filter(|size| size.0 > 0)?,
            if is_rate { point.bits_per_s?.0 } else { point.seconds?.0.max(1e-8) },
        ))
    };
    let rows: Vec<(Bytes, f64)> =
        series.points.iter().step_by(series.points.len().div_ceil(200).max(1)).filter_map(row).collect();
    let ((first, last), (least, most)) = (
        stats::range(rows.iter().map(|(size, _)| (size.0 as f64).ln()))?,
        stats::range(rows.iter().map(|(_, value)| *value))?,
    );
    let across = |size: Bytes| ((size.0 as f64).ln() - first) / (last - first).max(1e-9);
    let text = |value: f64| if is_rate { rate_text(&series.tool, BitRate(value)) } else { Seconds(value).to_string() };
    let ceiling = curve.ceiling_bits_per_s.filter(|_| is_rate).map(|ceiling| ceiling.0);
    let (top, marks) =
        linear_axis(most.max(ceiling.unwrap_or(0.0)), if text(8e9).contains("GB") { 8.0 } else { 1.0 }, text);
    // Times span several powers of ten.
    let (low, decades) = (least.log10().floor(), (most.log10().ceil() - least.log10().floor()).max(1.0));
    let up = |value: f64| if is_rate { value / top } else { (value.log10() - low) / decades };
    let powers = (0..=decades as u32).map(f64::from).map(|power| (power / decades, text(10f64.powf(low + power))));
    Some(Plot {
        points: rows
            .iter()
            .map(|(size, value)| ([across(*size), up(*value)], format!("{size}: {}", text(*value)), None))
            .collect(),
        across: rows
            .iter()
            .rev()
            .step_by(rows.len().div_ceil(5))
            .map(|(size, _)| (across(*size), size.to_string()))
            .collect(),
        up: if is_rate { marks } else { powers.collect() },
        ceiling: ceiling.map(|rate| (up(rate), text(rate))),
        ..Plot::default()
    })
}

pub(super) fn curves(judgement: &Judgement) -> Markup {
    let all: Vec<(&Series, &Curve)> = judgement
        .series
        .read
        .iter()
        .chain(&judgement.sweeps)
        .filter_map(|series| Some((series, series.curve.as_ref()?)))
        .collect();
    html! {
        @if !all.is_empty() {
            h2 { "By message size" }
            div.figures { @for (series, curve) in all.iter().take(MOST_CHARTS) {
                @if let Some(plot) = against_size(series, curve) {
                    (draw(&crate::chart::title(series).join(" "), &plot, &describe(&series.tool, curve)))
                }
            } }
            (more(all.len().saturating_sub(MOST_CHARTS), "more chart"))
        }
    }
}

/// One run in a chart over time.
pub struct Dot<'a> {
    pub time: Timestamp,
    /// The address of its report.
    pub link: String,
    pub headline: &'a Headline,
    /// A node to draw beside the median, and its figure.
    pub marked: Option<(&'a str, f64)>,
}

/// The oldest run comes first.
pub fn trend(name: &str, runs: &[Dot]) -> Markup {
    let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return html! {} };
    let span = last.time.duration_since(first.time).as_secs_f64();
    let across = |time: Timestamp| if span > 0.0 { time.duration_since(first.time).as_secs_f64() / span } else { 0.5 };
    let show = |value: f64| show_like(last.headline, value);
    let spreads = || runs.iter().filter_map(|run| Some((across(run.time), run.headline.spread.as_ref()?)));
    let values = runs.iter().flat_map(|run| run.marked.map(|(_, value)| value).into_iter().chain([run.headline.value]));
    let most = values.chain(spreads().map(|(_, spread)| spread.p90)).fold(0.0, f64::max);
    let (top, up) = linear_axis(most, if last.headline.shown_in_bytes { 8.0 } else { 1.0 }, show);
    let mark = |run: &Dot, (name, value): (&str, f64)| {
        let caption = format!("{}: {name} {}", clock(run.time, "%F %R %Z"), show(value));
        ([across(run.time), value / top], caption, Some(run.link.clone()))
    };
    let upper = spreads().map(|(at, spread)| [at, spread.p90 / top]);
    let format = if span > 172_800.0 { "%F" } else { "%b %-d %R %Z" };
    let plot = Plot {
        points: runs.iter().map(|run| mark(run, ("median", run.headline.value))).collect(),
        marked: runs.iter().filter_map(|run| Some(mark(run, run.marked?))).collect(),
        band: upper.chain(spreads().rev().map(|(at, spread)| [at, spread.p10 / top])).collect(),
        across: [first.time, last.time].map(|time| (across(time).min(0.94), clock(time, format))).into(),
        up,
        ceiling: None,
    };
    let marked = last.marked.map(|(node, value)| format!(", {node} {}", show(value))).unwrap_or_default();
    draw(
        name,
        &plot,
        &format!("latest of {}: median {}{marked}", counted(runs.len(), "run"), show(last.headline.value)),
    )
}
