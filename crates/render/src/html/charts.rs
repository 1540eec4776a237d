//! Line charts in SVG: a table against message size, and a figure against time.

use jiff::Timestamp;
use maud::{Markup, html};
use railcheck_model::*;

use super::{more, show};
use crate::chart::{describe, rate_text};
use crate::page::printable;

const MOST_CHARTS: usize = 16;
/// The plot's edges, in a picture of 520 by 230.
pub(super) const LEFT: f64 = 84.0;
pub(super) const RIGHT: f64 = 486.0;
pub(super) const TOP: f64 = 22.0;
pub(super) const BOTTOM: f64 = 200.0;

/// Places are shares of the width and of the height.
struct Plot {
    /// Each with its caption, and where it leads.
    points: Vec<([f64; 2], String, Option<String>)>,
    across: Vec<(f64, String)>,
    up: Vec<(f64, String)>,
    ceiling: Option<(f64, String)>,
}

fn draw(title: &str, plot: &Plot, caption: &str) -> Markup {
    let (x, y) =
        (|share: f64| (LEFT + share * (RIGHT - LEFT)).round(), |share: f64| (BOTTOM - share * (BOTTOM - TOP)).round());
    let line: Vec<String> = plot.points.iter().map(|([across, up], ..)| format!("{},{}", x(*across), y(*up))).collect();
    html! {
        figure {
            h3 { (printable(title)) }
            svg viewBox="0 0 520 230" role="img" aria-label=(printable(&format!("{title}: {caption}"))) {
                @for (share, label) in &plot.up {
                    line.rule x1=(LEFT) x2=(RIGHT) y1=(y(*share)) y2=(y(*share)) {}
                    text x=(LEFT - 8.0) y=(y(*share) + 4.0) text-anchor="end" { (label) }
                }
                @for (share, label) in &plot.across { text x=(x(*share)) y=(BOTTOM + 20.0) text-anchor="middle" { (label) } }
                @if let Some((share, label)) = &plot.ceiling {
                    line.ceiling x1=(LEFT) x2=(RIGHT) y1=(y(*share)) y2=(y(*share)) {}
                    text x=(LEFT + 4.0) y=(y(*share) - 6.0) { "hardware limit " (label) }
                }
                polyline.curve points=(line.join(" ")) {}
                @for ([across, up], caption, link) in &plot.points {
                    @let dot = html! { circle.dot cx=(x(*across)) cy=(y(*up)) r="3.5" { title { (caption) } } };
                    @if let Some(link) = link { a href=(link) { (dot) } } @else { (dot) }
                }
            }
            figcaption { (caption) }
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

/// A run's time, its figure, and the address of its report.
pub type Dot = (Timestamp, f64, String);

/// The oldest run comes first.
pub fn trend(name: &str, unit: PairUnit, runs: &[Dot]) -> Markup {
    let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return html! {} };
    let span = last.0.duration_since(first.0).as_secs_f64();
    let across = |time: Timestamp| if span > 0.0 { time.duration_since(first.0).as_secs_f64() / span } else { 0.5 };
    let clock = |time: Timestamp| {
        time.to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime(if span > 172_800.0 { "%F" } else { "%b %-d %R" })
            .to_string()
    };
    let (top, up) = linear_axis(runs.iter().map(|run| run.1).fold(0.0, f64::max), 1.0, |value| show(unit, value));
    let plot = Plot {
        points: runs
            .iter()
            .map(|(time, value, link)| {
                ([across(*time), value / top], format!("{}: {}", clock(*time), show(unit, *value)), Some(link.clone()))
            })
            .collect(),
        across: [first.0, last.0].map(|time| (across(time).min(0.98), clock(time))).into(),
        up,
        ceiling: None,
    };
    let usual = show(unit, stats::median(runs.iter().map(|run| run.1)).unwrap_or(last.1));
    draw(name, &plot, &format!("latest {}; median {usual} over {}", show(unit, last.1), counted(runs.len(), "run")))
}
