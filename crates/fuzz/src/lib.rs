//! Each way in for outside input, followed through to the report. `FUZZ_TARGET` names the way.

use std::sync::LazyLock;

use jiff::Timestamp;
use railcheck_lab::mutate;
use railcheck_model::{Batch, Evidence, Grading, Purpose, Report};
use railcheck_watch::{Settings, Watch};
use serde_json::Value;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("xtask sets FUZZ_TARGET"));

pub fn run(input: &[u8]) {
    match TARGET.as_str() {
        "site-files" => read_site_file(input),
        "replies" => serde_json::from_slice(input).iter().for_each(judge_and_show),
        "samples" => serde_json::from_slice(input).into_iter().for_each(watch),
        _ => explain(input),
    }
}

/// Half of the time, damage that keeps the form of a text or of JSON. None leaves it to libFuzzer, which knows only bytes.
pub fn mutate(input: &mut [u8], size: usize, most: usize, seed: u32) -> Option<usize> {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let text = str::from_utf8(&input[..size]).ok().filter(|_| random.bool())?;
    let damaged = match serde_json::from_str::<Value>(text) {
        Ok(mut value) => {
            mutate::json(&mut random, &mut value);
            value.to_string()
        }
        Err(_) => mutate::text(&mut random, text),
    };
    input[..most].get_mut(..damaged.len())?.copy_from_slice(damaged.as_bytes());
    Some(damaged.len())
}

fn explain(input: &[u8]) {
    let mut parser = railcheck_parse::Parser::default();
    if parser.read("trace_0", input).is_ok() {
        judge_and_show(&parser.finish());
    }
}

fn read_site_file(input: &[u8]) {
    let file = tempfile::NamedTempFile::new().and_then(|file| std::fs::write(&file, input).map(|()| file));
    let file = file.expect("the temporary folder is writable");
    // An error is the right answer to most inputs.
    let _ = railcheck_engine::Config::load(file.path());
    let _ = railcheck_engine::validate_site(file.path());
}

/// A report must also come back whole from the history.
fn judge_and_show(evidence: &Evidence) {
    let report = Report::from(railcheck_rules::judge(evidence, Grading::default()));
    let stored = serde_json::to_string(&report).expect("a report can be stored");
    serde_json::from_str::<Report>(&stored).expect("a stored report opens");
    railcheck_render::report(&report, railcheck_render::Layout { width: Some(80), verbose: true });
    railcheck_render::html::document(&report);
}

fn watch(batches: Vec<Batch>) {
    const STEP_MILLIS: i64 = 5000;
    let base = Evidence::new(Purpose::Watch);
    let settings =
        Settings { id: String::new(), interval: 1000, clear_after: STEP_MILLIS, probes: true, sweeps: false, base };
    let mut watch = Watch::new(&["n1".to_owned()], settings, 0);
    for (batch, step) in batches.into_iter().zip(1..) {
        let now = step * STEP_MILLIS;
        watch.receive(0, batch, now);
        watch.tick(now, Timestamp::from_millisecond(now).expect("an input holds few batches"));
    }
}
