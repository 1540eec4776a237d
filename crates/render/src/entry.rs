//! One fault on any number of subjects, as text, Markdown and HTML all show it.

use std::collections::HashSet;

use jiff::Timestamp;
use railcheck_model::{
    BitRate, Bytes, Certainty, Figures, Finding, Seconds, Subject, Unit, counted, stats, three_digits,
};

use crate::fold::group;
use crate::subjects;

/// Findings of one kind. There is at least one, and the one that is farthest from what was expected is first.
pub(crate) struct Entry<'a> {
    findings: Vec<&'a Finding>,
}

/// A labelled part of an entry.
pub(crate) struct Row {
    pub label: &'static str,
    pub lines: Vec<String>,
    /// Whether backticks in it mark commands. Elsewhere they are from outside text.
    pub has_commands: bool,
}

impl Row {
    fn new(label: &'static str, lines: Vec<String>) -> Self {
        Self { label, lines, has_commands: false }
    }
}

/// How much a format has room for.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    /// Of the different things that were observed, or expected.
    pub most_values: usize,
    /// Where the reader finds the others.
    pub rest: &'static str,
}

impl<'a> Entry<'a> {
    pub(crate) fn single(finding: &'a Finding) -> Self {
        Self { findings: vec![finding] }
    }

    /// In the order of their first findings. A finding's text plays no part in where it goes.
    pub(crate) fn fold(findings: &'a [Finding]) -> Vec<Self> {
        let kind = |finding: &'a Finding| {
            let unit = finding.figures.map(|figures| figures.unit);
            (&finding.rule, finding.verdict, finding.certainty, &finding.remedy, &finding.cause, unit)
        };
        let mut entries = Vec::new();
        for mut findings in group(findings, kind) {
            findings.sort_by(|a, b| deviation(b).total_cmp(&deviation(a)));
            entries.push(Self { findings });
        }
        entries
    }

    pub(crate) fn worst(&self) -> &'a Finding {
        self.findings[0]
    }

    /// Such as "gpu07 mlx5_3: port is down [port-down, suspected]".
    pub(crate) fn heading(&self) -> String {
        let worst = self.worst();
        let subjects = subjects::short(&subjects_of(&self.findings));
        let title = railcheck_rules::find(&worst.rule).map_or("", |rule| rule.title);
        let doubt = if worst.certainty == Certainty::Suspected { ", suspected" } else { "" };
        format!("{subjects}{}{title} [{}{doubt}]", if subjects.is_empty() { "" } else { ": " }, worst.rule)
    }

    pub(crate) fn rows(&self, room: Room) -> Vec<Row> {
        let mut rows = vec![
            Row::new("Affected", self.unnamed_subjects().into_iter().collect()),
            Row::new("Observed", self.values(|finding| &finding.observed, room)),
            Row::new("Expected", self.values(|finding| &finding.expected, room)),
            Row::new("Range", self.range(room).into_iter().collect()),
            Row::new("When", self.when().into_iter().collect()),
            Row::new("Why", vec![self.example(|finding| &finding.why)]),
            Row { has_commands: true, ..Row::new("Next", vec![self.example(|finding| &finding.next)]) },
        ];
        rows.retain(|row| !row.lines.is_empty());
        rows
    }

    /// All of the subjects, if the heading has no room for them.
    pub(crate) fn unnamed_subjects(&self) -> Option<String> {
        let all = subjects_of(&self.findings);
        Some(subjects::whole(&all)).filter(|whole| *whole != subjects::short(&all))
    }

    /// The text that all share, or else each text after the subjects that have it.
    fn values(&self, text: fn(&Finding) -> &str, room: Room) -> Vec<String> {
        let values = group(self.findings.iter().copied(), text);
        if values.len() == 1 {
            return vec![text(self.worst()).to_owned()];
        }
        let mut lines: Vec<String> =
            values.iter().take(room.most_values).map(|same| labelled(same, text(same[0]))).collect();
        let left_out: usize = values.iter().skip(room.most_values).map(Vec::len).sum();
        if left_out > 0 {
            lines.push(format!("and {left_out} more; {}", room.rest));
        }
        lines
    }

    /// The worst one's text, after the subjects that have it if others have their own.
    fn example(&self, text: fn(&Finding) -> &str) -> String {
        let example = text(self.worst());
        let same: Vec<&Finding> = self.findings.iter().copied().filter(|finding| text(finding) == example).collect();
        if same.len() == self.findings.len() { example.to_owned() } else { labelled(&same, example) }
    }

    /// The least and the greatest figures, if the lines that are shown are too few to hold all that differ.
    fn range(&self, room: Room) -> Option<String> {
        let figures: Vec<Figures> = self.findings.iter().filter_map(|finding| finding.figures).collect();
        let unit = figures.first()?.unit;
        let side = |name: &str, number: fn(&Figures) -> f64, text: fn(&Finding) -> &str| {
            let distinct: HashSet<String> = figures.iter().map(|figures| quantity(number(figures), unit)).collect();
            let shown = group(self.findings.iter().copied(), text).len().min(room.most_values);
            let (least, greatest) = stats::range(figures.iter().map(number))?;
            (distinct.len() > shown)
                .then(|| format!("{name} {} to {}", quantity(least, unit), quantity(greatest, unit)))
        };
        let sides = [
            side("observed", |figures| figures.observed, |finding| &finding.observed),
            side("expected", |figures| figures.expected, |finding| &finding.expected),
        ];
        sides.into_iter().flatten().reduce(|observed, expected| format!("{observed}; {expected}"))
    }

    fn when(&self) -> Option<String> {
        let all = || self.findings.iter().filter_map(|finding| finding.when);
        let clock = |time: Timestamp| time.strftime("%F %T").to_string();
        let first = clock(all().map(|when| when.first).min()?);
        let last = clock(all().map(|when| when.last).max()?);
        let times = if first == last { format!("{first} UTC") } else { format!("{first} to {last} UTC") };
        let count = all().fold(0, |sum: u64, when| sum.saturating_add(when.count));
        let in_all = if self.findings.len() > 1 { " in total" } else { "" };
        Some(if count > 1 { format!("{times}, {}{in_all}", counted(count as usize, "time")) } else { times })
    }
}

fn subjects_of<'a>(findings: &[&'a Finding]) -> Vec<&'a Subject> {
    findings.iter().map(|finding| &finding.subject).collect()
}

fn labelled(findings: &[&Finding], text: &str) -> String {
    // A backtick in a name would pair up with those around a command.
    let subjects = subjects::short(&subjects_of(findings)).replace('`', "'");
    if subjects.is_empty() { text.to_owned() } else { format!("{subjects}: {text}") }
}

/// How far the figure is from what was expected: as a share of it, or as it is where none was expected.
fn deviation(finding: &Finding) -> f64 {
    match finding.figures {
        Some(Figures { observed, expected: 0.0, .. }) => observed.abs(),
        Some(Figures { observed, expected, .. }) => (observed / expected - 1.0).abs(),
        None => 0.0,
    }
}

pub(crate) fn quantity(number: f64, unit: Unit) -> String {
    match unit {
        Unit::BitsPerSecond => BitRate(number).to_string(),
        Unit::Seconds => Seconds(number).to_string(),
        Unit::Bytes => Bytes(number as u64).to_string(),
        Unit::Count => format!("{number:.0}"),
        Unit::FlopsPerSecond => railcheck_model::flops_text(number),
        Unit::Celsius => format!("{number:.0} C"),
        // Such as a bit error rate.
        Unit::Ratio if number > 0.0 && number < 1e-4 => format!("{number:.1e}"),
        Unit::Ratio => format!("{}%", three_digits(100.0 * number)),
    }
}
