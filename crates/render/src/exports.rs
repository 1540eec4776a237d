//! A report as Markdown, CSV and JUnit XML.

use railcheck_model::*;

use crate::entry::{Entry, Room};
use crate::page::printable;
use crate::{acceptance, comparison, fold};

fn markdown_text(text: &str) -> String {
    let escape = |c: char| if "\\`*_[]<>|&#~!@".contains(c) { format!("\\{c}") } else { c.to_string() };
    printable(text).chars().map(escape).collect()
}

/// Commands stay in their backticks, where nothing is markup.
fn with_commands(text: &str) -> String {
    let part =
        |(is_code, part): (bool, &str)| if is_code { format!("`{}`", printable(part)) } else { markdown_text(part) };
    fold::code_spans(text).map(part).collect()
}

fn profile_of(judgement: &Judgement) -> Option<&Profile> {
    judgement.mpi.as_ref()?.profile.as_ref()
}

const ROOM: Room = Room { most_values: 50, rest: "the JSON has each" };

pub fn markdown(report: &Report) -> String {
    let judgement = &report.judgement;
    let state = if report.interrupted { ", interrupted" } else { "" };
    let mut lines = vec![
        format!("# {}: {}\n", judgement.verdict.name().to_uppercase(), markdown_text(&judgement.summary)),
        format!(
            "railcheck {} on {}, {} ({}{state}), run {}\n",
            report.command,
            markdown_text(&report.target),
            report.started.strftime("%F %R UTC"),
            report.elapsed,
            report.id
        ),
    ];
    lines.extend(report.settings.iter().map(|settings| format!("Settings: {}\n", markdown_text(settings))));
    lines.extend(judgement.exclude.iter().map(|nodes| format!("Exclude from jobs: {}\n", markdown_text(nodes))));
    for entry in Entry::fold(&judgement.findings) {
        lines.push(format!(
            "## {}: {}\n",
            entry.worst().verdict.name().to_uppercase(),
            markdown_text(&entry.heading())
        ));
        for row in entry.rows(ROOM) {
            let escape = if row.has_commands { with_commands } else { markdown_text };
            if let [line] = &row.lines[..] {
                lines.push(format!("- **{}:** {}", row.label, escape(line)));
            } else {
                lines.push(format!("- **{}:**", row.label));
                lines.extend(row.lines.iter().map(|line| format!("  - {}", escape(line))));
            }
        }
        lines.push(String::new());
    }
    if !judgement.stages.is_empty() {
        lines.push("## Stages\n\n| Stage | Verdict | Figures |\n|---|---|---|".to_owned());
        lines.extend(judgement.stages.iter().map(|stage| {
            format!(
                "| {} | {} | {} |",
                stage.category,
                stage.verdict.map_or("-", Verdict::name),
                markdown_text(&stage.summary)
            )
        }));
        lines.push(String::new());
    }
    lines.extend(markdown_comparisons(&judgement.comparisons));
    let contrasts = judgement.contrasts.iter().map(|one| format!("{}: {}", one.subject, one.outcome()));
    let facts = judgement.mpi.iter().flat_map(|job| crate::mpi::facts(job, false));
    let calls = profile_of(judgement).into_iter().flat_map(|profile| {
        let share = |seconds: Seconds| percent(seconds.0 / profile.wall_seconds.0);
        let calls = crate::mpi::abridged(profile).calls.into_iter().map(|call| (call.name, call.seconds));
        let all = [("All calls".to_owned(), profile.mpi_seconds)].into_iter().chain(calls);
        all.map(move |(name, seconds)| format!("{name}: {} of the wall time", share(seconds)))
    });
    let contract = judgement.contract.iter().flat_map(|contract| &contract.lines);
    let lists = [
        (
            acceptance::CONTRACT,
            contract.map(|line| format!("{}: {}", line.outcome, acceptance::describe(line))).collect(),
        ),
        (crate::incidents::INCIDENTS, crate::incidents::lines(judgement)),
        ("MPI", facts.map(|(label, text)| format!("{label}: {text}")).collect()),
        ("Time in MPI", calls.collect()),
        ("Compared", contrasts.collect()),
        (fold::DIFFERENCES, fold::differences(judgement)),
    ];
    let lists = lists.into_iter().chain(fold::remarks(judgement));
    for (heading, entries) in lists.filter(|(_, entries)| !entries.is_empty()) {
        lines.push(format!("## {heading}\n"));
        lines.extend(entries.iter().map(|entry| format!("- {}", markdown_text(entry))));
        lines.push(String::new());
    }
    lines.join("\n")
}

/// Those that changed come first.
fn markdown_comparisons(all: &[Comparison]) -> Vec<String> {
    const MOST_TABLES: usize = 200;
    let mut ordered: Vec<&Comparison> = all.iter().collect();
    ordered.sort_by_key(|one| !one.rows.iter().any(|row| row.beyond_noise));
    let line = |cells: Vec<String>| {
        format!("| {} |", cells.iter().map(|cell| markdown_text(cell)).collect::<Vec<String>>().join(" | "))
    };
    let mut lines = Vec::from_iter((!all.is_empty()).then(|| "## Side by side\n".to_owned()));
    for one in ordered.into_iter().take(MOST_TABLES) {
        lines.push(format!("{}\n", markdown_text(&comparison::heading(one))));
        lines.push(line(comparison::columns(one).map(str::to_owned).into()) + "\n|---|---|---|---|");
        lines.extend(one.rows.iter().map(|row| line(comparison::cells(&one.tool, row))));
        lines.push(String::new());
    }
    if all.len() > MOST_TABLES {
        lines.push(format!("{} not shown; the CSV has all.\n", counted(all.len() - MOST_TABLES, "more comparison")));
    }
    lines
}

/// A spreadsheet would run a cell that starts like a formula.
fn csv_cell(text: &str) -> String {
    let text = printable(text);
    let text = if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text };
    if text.contains([',', '"', ';']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

pub fn inventory_csv(report: &Report) -> String {
    let row = |item: &Item| item.cells().iter().map(|cell| csv_cell(cell)).collect::<Vec<String>>().join(",") + "\r\n";
    Item::COLUMNS.join(",") + "\r\n" + &report.judgement.inventory.iter().map(row).collect::<String>()
}

/// One row for the run, and one for each finding, outcome of a contract's line, MPI call, variant and point. A
/// compared point has two.
pub fn csv(report: &Report) -> String {
    const COLUMNS: [&str; 19] = [
        "run",
        "kind",
        "name",
        "verdict",
        "certainty",
        "node",
        "device",
        "peer",
        "peer_device",
        "protocol",
        "memory",
        "bytes",
        "bits_per_s",
        "seconds",
        "observed",
        "expected",
        "why",
        "next",
        "rank",
    ];
    let mut text = COLUMNS.join(",") + "\r\n";
    let mut row = |kind: &str, cells: &[(&str, Option<String>)]| {
        let cell = |column: &&str| {
            cells
                .iter()
                .find(|(name, _)| name == column)
                .and_then(|(_, value)| value.as_deref())
                .map(csv_cell)
                .unwrap_or_default()
        };
        text +=
            &format!("{},{kind},{}\r\n", report.id, COLUMNS[2..].iter().map(cell).collect::<Vec<String>>().join(","));
    };
    let (judgement, some) = (&report.judgement, |value: &dyn ToString| Some(value.to_string()));
    row(
        "run",
        &[
            ("name", some(&report.command)),
            ("verdict", some(&judgement.verdict)),
            ("node", some(&report.target)),
            ("observed", some(&judgement.summary)),
        ],
    );
    for Finding { rule, verdict, certainty, subject, observed, expected, why, next, .. } in &judgement.findings {
        let Subject { node, device, peer, rank, .. } = subject.clone();
        row(
            "finding",
            &[
                ("name", some(rule)),
                ("verdict", some(verdict)),
                ("certainty", some(certainty)),
                ("node", node),
                ("device", device),
                ("peer", peer),
                ("observed", some(observed)),
                ("expected", some(expected)),
                ("why", some(why)),
                ("next", some(next)),
                ("rank", rank.map(|rank| rank.to_string())),
            ],
        );
    }
    for line in judgement.contract.iter().flat_map(|contract| &contract.lines) {
        let lists = [
            (Acceptance::Fail, &line.failed),
            (Acceptance::Untested, &line.untested),
            (Acceptance::Pass, &line.passed),
        ];
        for (outcome, nodes) in lists.into_iter().filter(|(_, nodes)| !nodes.is_empty()) {
            let cells = [
                ("name", some(&line.what)),
                ("verdict", some(&outcome)),
                ("node", some(nodes)),
                ("expected", some(&line.limit)),
            ];
            row("contract", &cells);
        }
    }
    for call in profile_of(judgement).iter().flat_map(|profile| &profile.calls) {
        let (bytes, count) =
            (call.bytes.map(|size| size.0.to_string()), call.count.map(|count| counted(count as usize, "call")));
        row(
            "call",
            &[("name", some(&call.name)), ("bytes", bytes), ("seconds", some(&call.seconds.0)), ("observed", count)],
        );
    }
    for contrast in &judgement.contrasts {
        row("variant", &[("name", some(&contrast.subject)), ("observed", some(&contrast.outcome()))]);
    }
    for one in &judgement.comparisons {
        for compared in &one.rows {
            let sides = [
                ("reference", &one.reference, &compared.reference, None),
                ("subject", &one.subject, &compared.subject, Some(comparison::speed(compared))),
            ];
            for (kind, source, point, speed) in sides {
                let cells = [
                    ("name", Some(format!("{} {}", one.tool, one.test))),
                    ("node", one.from.clone()),
                    ("peer", one.to.clone()),
                    ("observed", speed),
                    ("why", some(source)),
                ];
                row(kind, &[&cells[..], &point_cells(point)].concat());
            }
        }
    }
    for difference in &judgement.differences {
        let Difference { what, reference, subject } = difference.clone();
        row("difference", &[("name", Some(what)), ("observed", subject), ("expected", reference)]);
    }
    for series in judgement.series.iter() {
        for point in &series.points {
            let name = format!("{} {}{}", series.tool, if series.bidirectional { "two-way " } else { "" }, series.test);
            let path = [
                ("node", &series.from),
                ("device", &series.from_device),
                ("peer", &series.to),
                ("peer_device", &series.to_device),
            ]
            .map(|(column, name)| (column, name.clone()));
            row(
                "point",
                &[
                    &[
                        ("name", Some(name)),
                        ("protocol", series.protocol.and_then(|protocol| some(&protocol))),
                        ("memory", some(&series.memory)),
                    ][..],
                    &path,
                    &point_cells(point),
                    &[("observed", point.flops_per_s.map(flops_text))],
                ]
                .concat(),
            );
        }
    }
    text
}

fn point_cells(point: &Point) -> [(&'static str, Option<String>); 3] {
    [
        ("bytes", point.bytes.map(|size| size.0.to_string())),
        ("bits_per_s", point.bits_per_s.map(|rate| rate.0.to_string())),
        ("seconds", point.seconds.map(|time| time.0.to_string())),
    ]
}

fn xml_text(text: &str) -> String {
    maud::html! { (printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")) }.into_string()
}

/// Bad is a failure, and unknown an error. Fair passes, unless `fails_on_fair`.
pub fn junit(report: &Report, fails_on_fair: bool) -> String {
    let judgement = &report.judgement;
    let element = |finding: &Finding| match finding.verdict {
        Verdict::Unknown => "error",
        Verdict::Fair if !fails_on_fair => "system-out",
        _ => "failure",
    };
    let case = |class: &str, name: &str, body: &str| {
        format!("    <testcase classname=\"railcheck.{class}\" name=\"{}\">{body}</testcase>\n", xml_text(name))
    };
    let of_finding = |finding: &Finding| {
        let lines = [
            ("observed", &finding.observed),
            ("expected", &finding.expected),
            ("why", &finding.why),
            ("next", &finding.next),
        ]
        .map(|(label, text)| format!("{label}: {}", xml_text(text)));
        let element = element(finding);
        let attributes = if element == "system-out" {
            String::new()
        } else {
            format!(" type=\"{}\" message=\"{}\"", finding.rule, xml_text(&finding.observed))
        };
        case(
            &finding.rule,
            &Entry::single(finding).heading(),
            &format!("<{element}{attributes}>{}</{element}>", lines.join("\n")),
        )
    };
    let mut cases: Vec<String> = judgement.findings.iter().map(of_finding).collect();
    // CI systems know these cases by the class that they were released with.
    cases.extend(
        judgement
            .stages
            .iter()
            .filter(|stage| stage.verdict == Some(Verdict::Good))
            .map(|stage| case("rung", stage.category.name(), "")),
    );
    cases.extend(cases.is_empty().then(|| case("run", &report.command, "")));
    let skipped = fold::skipped(&judgement.skipped);
    cases.extend(skipped.iter().map(|line| case("skipped", line, "<skipped/>")));
    let [failures, errors] =
        ["failure", "error"].map(|kind| judgement.findings.iter().filter(|finding| element(finding) == kind).count());
    let counts =
        format!("tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{}\"", cases.len(), skipped.len());
    let (name, started) =
        (xml_text(&format!("railcheck {} on {}", report.command, report.target)), report.started.strftime("%FT%T"));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"{name}\" {counts} time=\"{:.3}\" timestamp=\"{started}\">\n{}  </testsuite>\n</testsuites>\n",
        report.elapsed.0,
        cases.concat()
    )
}
