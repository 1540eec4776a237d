//! Nothing from outside makes railcheck panic: texts, host lists, and the evidence that bundles and agents supply.
//!
//! These runs are seeded and short. `cargo xtask fuzz` is guided by coverage, and starts from the same evidence, which
//! it has written to the folder FUZZ_SEEDS.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use fastrand::Rng;
use railcheck_lab::mutate;
use railcheck_model::*;

use crate::examples::{fat_tree, pasted};

/// `damage` makes an input from a seed. The test fails with the first input that `work` panics on.
fn fuzz<S>(seeds: &[S], damage: impl Fn(&mut Rng, &S) -> String, work: impl Fn(&str)) {
    for round in 0..1500 {
        let input = damage(&mut Rng::with_seed(round), &seeds[round as usize % seeds.len()]);
        assert!(catch_unwind(AssertUnwindSafe(|| work(&input))).is_ok(), "round {round}: {input}");
    }
}

/// A report must also come back whole from the history.
fn judge_and_show(evidence: &Evidence) {
    let report = Report::from(crate::judge(evidence, Grading::default()));
    serde_json::from_str::<Report>(&serde_json::to_string(&report).unwrap()).unwrap();
    railcheck_render::report(&report, railcheck_render::Layout { width: Some(80), verbose: true });
    railcheck_render::html::document(&report);
}

#[test]
fn texts() {
    let own = ["../railcheck/tests/outputs", "../parse/tests/inputs"]
        .map(|folder| PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(folder));
    let files = own
        .into_iter()
        .filter_map(|folder| folder.read_dir().ok())
        .flatten()
        .filter_map(|file| std::fs::read_to_string(file.ok()?.path()).ok());
    let seeds: Vec<String> = files.map(|text| text.chars().take(6000).collect()).chain([fat_tree(|_| ())]).collect();
    fuzz(&seeds, |random, seed| mutate::text(random, seed), |text| judge_and_show(&pasted(text)));
}

#[test]
fn texts_that_libfuzzer_found() {
    assert!(pasted("Śvice: 0, NVIDIA CCL version 2").nccl.is_empty());
}

#[test]
fn evidence_from_bundles_and_agents() {
    const FROM_OUTSIDE: [&str; 7] = ["hosts", "events", "lost", "site", "stated", "observations", "counter_growth"];
    let examples = crate::RULES
        .iter()
        .flat_map(|rule| (rule.examples)().fires)
        .filter(|(_, evidence)| evidence.purpose.has_stages());
    let seeds: Vec<serde_json::Value> = examples.map(|(_, evidence)| serde_json::to_value(evidence).unwrap()).collect();
    if let Ok(folder) = std::env::var("FUZZ_SEEDS") {
        for (number, seed) in seeds.iter().enumerate() {
            std::fs::write(format!("{folder}/example-{number}"), seed.to_string()).unwrap();
        }
    }
    let damage = |random: &mut Rng, seed: &serde_json::Value| {
        let mut value = seed.clone();
        for part in FROM_OUTSIDE.into_iter().chain(["hosts"]) {
            if random.bool() && value[part].as_array().is_none_or(|all| !all.is_empty()) {
                mutate::json(random, &mut value[part]);
            }
        }
        value.to_string()
    };
    fuzz(&seeds, damage, |text| serde_json::from_str(text).iter().for_each(judge_and_show));
}

#[test]
fn host_lists() {
    let seeds = ["gpu[01-16,20],login1", "r[1-2]n[08-11].site, me@fd00::1", "10.0.[0-1].[1-9]"];
    let folds_back = |list: &str| {
        let set = |names: Vec<String>| names.into_iter().collect::<std::collections::BTreeSet<String>>();
        if let Some(names) = hostlist::expand(list).ok().filter(|names| names.len() < 1000) {
            assert_eq!(set(hostlist::expand(&hostlist::fold(&names)).unwrap()), set(names));
        }
    };
    fuzz(&seeds, |random, seed| mutate::text(random, seed), folds_back);
}
