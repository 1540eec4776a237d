//! A table's figures against message size, as a few lines of blocks.

use railcheck_model::{BitRate, Curve, Seconds, Series, stats};

use crate::page::{BOLD, DIM, PLAIN, Page};

const HEIGHT: usize = 4;
const MAX_COLUMNS: usize = 34;
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Collectives are known by their bytes a second, and links by their bits.
pub(crate) fn rate_text(tool: &str, rate: BitRate) -> String {
    if matches!(tool, "nccl-tests" | "railcheck-collective" | "stream" | "gdsio") {
        railcheck_rules::gigabytes(rate)
    } else {
        rate.to_string()
    }
}

/// The test, and where it ran or was read.
pub(crate) fn title(series: &Series) -> [String; 2] {
    let pair = series.from.as_ref().zip(series.to.as_ref()).map(|(from, to)| format!("  {from} -> {to}"));
    let place = series.origin.as_ref().map(|origin| format!("  {origin}")).or(pair).unwrap_or_default();
    [format!("{} {}{}", series.tool, if series.bidirectional { "two-way " } else { "" }, series.test), place]
}

pub(crate) fn chart(page: &mut Page, series: &Series, curve: &Curve) {
    let [test, place] = title(series);
    page.blank();
    page.row(&[(BOLD, &test)], DIM, &place);
    let rows: Vec<&railcheck_model::Point> =
        series.points.iter().step_by(series.points.len().div_ceil(MAX_COLUMNS).max(1)).collect();
    let (heights, top, bottom): (Vec<f64>, String, String) = if curve.plateau_bits_per_s.is_some() {
        let rates = || rows.iter().map(|row| row.bits_per_s.unwrap_or_default().0);
        let top = rates().chain(curve.ceiling_bits_per_s.map(|ceiling| ceiling.0)).fold(1.0, f64::max);
        (rates().map(|rate| rate / top).collect(), rate_text(&series.tool, BitRate(top)), "0".to_owned())
    } else {
        // Times span several powers of ten, so they are drawn by their logarithm.
        let times = || rows.iter().map(|row| row.seconds.unwrap_or_default().0.max(1e-8));
        let (low, high) = stats::range(times()).unwrap_or((1.0, 1.0));
        let span = (high / low).ln().max(1.0);
        (
            times().map(|time| 0.04 + 0.96 * (time / low).ln() / span).collect(),
            Seconds(low * span.exp()).to_string(),
            Seconds(low).to_string(),
        )
    };
    for level in (0..HEIGHT).rev() {
        let block =
            |height: &f64| BLOCKS[((height * HEIGHT as f64 - level as f64) * 8.0).round().clamp(0.0, 8.0) as usize];
        let label = if level == HEIGHT - 1 {
            &top
        } else if level == 0 {
            &bottom
        } else {
            ""
        };
        page.row(
            &[
                (DIM, &format!("{label:>12} |")),
                (PLAIN, heights.iter().flat_map(|height| [block(height); 2]).collect::<String>().trim_end()),
            ],
            PLAIN,
            "",
        );
    }
    let [first, last] =
        [rows.first(), rows.last()].map(|row| row.and_then(|row| row.bytes).unwrap_or_default().to_string());
    page.row(
        &[(DIM, &format!("{:14}{first:<width$} {last}", "", width = (2 * rows.len()).saturating_sub(last.len() + 1)))],
        PLAIN,
        "",
    );
    page.row(&[(PLAIN, "  ")], PLAIN, &describe(&series.tool, curve));
}

pub(crate) fn describe(tool: &str, curve: &Curve) -> String {
    let dips: Vec<String> = curve.dip_bytes.iter().take(4).map(ToString::to_string).collect();
    let parts = [
        curve.base_seconds.map(|time| format!("base latency {time}")),
        curve
            .plateau_bits_per_s
            .map(|rate| format!("{} {}", if curve.levelled { "plateau" } else { "peak" }, rate_text(tool, rate))),
        curve.half_bandwidth_bytes.map(|size| format!("half bandwidth at {size}")),
        curve.ceiling_bits_per_s.map(|rate| format!("hardware limit {}", rate_text(tool, rate))),
        (!dips.is_empty())
            .then(|| format!("dips at {}, typical of a protocol switch or a cache limit", dips.join(", "))),
    ];
    parts.into_iter().flatten().collect::<Vec<String>>().join("; ")
}
