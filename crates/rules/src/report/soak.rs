//! A soak's plots: that of all tracks together, and those of the unsteady ones beside their errors and heat.

use railcheck_model::*;

use crate::analysis::dips::{Extent, SoakCase};

const MOST_TRACKS: usize = 6;

pub(super) fn summary(case: &SoakCase) -> SoakSummary {
    let soak = case.soak;
    let plot = |place: Option<&Endpoint>, what: &str, unit: Unit, values: Strip| SoakPlot {
        node: place.map(|place| place.node.clone()),
        device: place.and_then(|place| place.device.clone()),
        what: what.to_owned(),
        unit,
        values,
    };
    let named = case.unsteady.iter().filter(|unsteady| unsteady.extent != Extent::Rail);
    let mut plots = Vec::new();
    for track in named.take(MOST_TRACKS).map(|unsteady| &soak.tracks[unsteady.tracks()[0]]) {
        plots.push(plot(Some(&track.place), "rate", soak.unit(), track.lowest.clone()));
        let node = Endpoint { node: track.place.node.clone(), ..Endpoint::default() };
        for vitals in soak.vitals.iter().filter(|vitals| vitals.node == node.node) {
            plots.push(plot(Some(&node), "link errors", Unit::Count, vitals.errors.clone()));
            plots.push(plot(Some(&node), "hottest GPU", Unit::Celsius, vitals.celsius.clone()));
        }
    }
    let rates: Vec<&Strip> = soak.tracks.iter().map(|track| &track.lowest).collect();
    let errors: Vec<&Strip> = soak.vitals.iter().map(|vitals| &vitals.errors).collect();
    let heat: Vec<&Strip> = soak.vitals.iter().map(|vitals| &vitals.celsius).collect();
    let highest = |values: Vec<f64>| values.into_iter().reduce(f64::max);
    let sum = |values: Vec<f64>| values.into_iter().reduce(|a, b| a + b);
    plots.extend([
        plot(None, "median rate", soak.unit(), across(&rates, |values| stats::quantile(values, 0.501))),
        plot(None, "link errors", Unit::Count, across(&errors, sum)),
        plot(None, "hottest GPU", Unit::Celsius, across(&heat, highest)),
    ]);
    plots.retain(|plot| plot.values.0.iter().any(Option::is_some));
    SoakSummary {
        category: soak.category,
        asked_seconds: soak.asked,
        seconds: Seconds(soak.seconds.into()),
        turns: soak.turns,
        step_seconds: soak.step,
        plots,
    }
}

fn across(strips: &[&Strip], combine: impl Fn(Vec<f64>) -> Option<f64>) -> Strip {
    let at = |step: usize| strips.iter().filter_map(|strip| Some(f64::from((*strip.0.get(step)?)?))).collect();
    let steps = strips.iter().map(|strip| strip.0.len()).max().unwrap_or(0);
    Strip((0..steps).map(|step| Some(combine(at(step))? as f32)).collect())
}
