//! Findings of one kind are one entry in text, Markdown and HTML, and nothing that tells them apart is lost.
#![allow(clippy::unwrap_used)]

use railcheck_model::*;
use railcheck_render::Layout;

fn finding(subject: Subject, observed: &str) -> Finding {
    Finding {
        rule: "slow-node".to_owned(),
        verdict: Verdict::Bad,
        certainty: Certainty::Shown,
        observed: observed.to_owned(),
        expected: "200 Gb/s".to_owned(),
        why: "its peers are faster".to_owned(),
        next: format!("Run `retest {}`.", subject.node.as_deref().unwrap_or_default()),
        subject,
        remedy: None,
        category: None,
        cause: None,
        origin: None,
        figures: None,
        when: None,
    }
}

fn slow(node: &str, gigabits: f64) -> Finding {
    let figures = Figures { observed: gigabits * 1e9, expected: 200e9, unit: Unit::BitsPerSecond };
    Finding { figures: Some(figures), ..finding(Subject::node(node), &BitRate::gbit(gigabits).to_string()) }
}

/// As text, Markdown and HTML, without their escapes.
fn printed(findings: Vec<Finding>) -> [String; 3] {
    let judgement = Judgement { findings, ..railcheck_rules::judge(&Evidence::default(), Grading::default()) };
    let report = Report {
        id: "0123456789".to_owned(),
        command: "check".to_owned(),
        target: "lab".to_owned(),
        started: "2026-01-02T03:04:05Z".parse().unwrap(),
        elapsed: Seconds(1.0),
        ..Report::from(judgement)
    };
    [
        railcheck_render::report(&report, Layout::default()),
        railcheck_render::markdown(&report).replace('\\', ""),
        railcheck_render::html::document(&report).replace("&lt;", "<").replace("&gt;", ">"),
    ]
}

#[track_caller]
fn assert_shown(findings: Vec<Finding>, entries: usize, parts: &[&str]) {
    for text in printed(findings) {
        assert_eq!(text.matches("[slow-node").count(), entries, "{text}");
        for part in parts {
            assert!(text.contains(part), "no '{part}' in {text}");
        }
    }
}

#[test]
fn nine_ports_are_one_entry_whatever_their_words() {
    let on_port = |port: usize| {
        let subject = Subject { device: Some(format!("mlx5_{port}")), ..Subject::node("n1") };
        finding(subject, if port == 4 { "link_downed rose" } else { "symbol_error is saturated" })
    };
    let parts = ["n1 mlx5_[0-8]: ", "n1 mlx5_[0-3,5-8]: symbol_error is saturated", "n1 mlx5_4: link_downed rose"];
    assert_shown((0..9).map(on_port).collect(), 1, &parts);
}

#[test]
fn of_512_nodes_the_worst_is_shown_with_the_range_of_all() {
    let mut findings: Vec<Finding> =
        (0..512).map(|node| slow(&format!("n{node}"), f64::from(100 + node % 64))).collect();
    findings[400] = slow("n400", 12.0);
    assert_shown(findings, 1, &["n[0-511]: ", "n400: 12 Gb/s", "observed 12 Gb/s to 163 Gb/s", "retest n400"]);
}

#[test]
fn figures_that_differ_behind_equal_words_are_shown() {
    let vague = |node: &str, gigabits: f64| Finding { observed: "slow".to_owned(), ..slow(node, gigabits) };
    assert_shown(vec![vague("n1", 50.0), vague("n2", 90.0)], 1, &["observed 50 Gb/s to 90 Gb/s"]);
    let older = Finding { expected: "100 Gb/s".to_owned(), ..slow("n2", 50.0) };
    assert_shown(vec![slow("n1", 50.0), older], 1, &["n1: 200 Gb/s", "n2: 100 Gb/s"]);
}

#[test]
fn findings_that_differ_in_a_typed_field_stay_apart() {
    let other = || slow("n2", 50.0);
    for other in [
        Finding { verdict: Verdict::Fair, ..other() },
        Finding { certainty: Certainty::Suspected, ..other() },
        Finding { remedy: Some("A narrow slot".to_owned()), ..other() },
        Finding { cause: Some("pcie-link-narrow".to_owned()), ..other() },
        Finding { figures: Some(Figures { observed: 2.0, expected: 1.0, unit: Unit::Seconds }), ..other() },
    ] {
        assert_shown(vec![slow("n1", 50.0), other], 2, &["retest n1", "retest n2"]);
    }
}

#[test]
fn every_pair_is_named_though_the_heading_has_room_for_four() {
    let pair = |number: usize| {
        finding(Subject { peer: Some(format!("b{number}")), ..Subject::node(&format!("a{number}")) }, "50 Gb/s")
    };
    assert_shown((0..9).map(pair).collect(), 1, &["a3 <-> b3; and 5 more: ", "a7 <-> b7; a8 <-> b8"]);
}

#[test]
fn entries_past_the_first_screen_keep_their_subjects() {
    let apart = |number: usize| Finding { remedy: Some(number.to_string()), ..slow(&format!("n{number}"), 50.0) };
    assert_shown((0..15).map(apart).collect(), 15, &["n14: "]);
}

#[test]
fn ranks_and_times_are_shown() {
    let seen = |rank: u32, first: &str, last: &str, count: u64| {
        let time = |clock: &str| format!("2026-12-26T{clock}Z").parse().unwrap();
        let when = Some(When { first: time(first), last: time(last), count });
        Finding { when, ..finding(Subject { rank: Some(rank), ..Subject::node("n3") }, "late") }
    };
    let once = || seen(19, "03:04:05", "03:04:05", 1);
    assert_shown(vec![once()], 1, &["rank 19 on n3: ", "2026-12-26 03:04:05 UTC"]);
    assert_shown(
        vec![seen(20, "03:06:00", "03:09:00", 2), once()],
        1,
        &["ranks 19-20 on n3: ", "2026-12-26 03:04:05 to 2026-12-26 03:09:00 UTC, 3 times in total"],
    );
}
