//! Prometheus's text format, for a report and for a watch. A value has the same name in both.

mod hosts;

use std::collections::BTreeMap;
use std::fmt::Write;

use railcheck_model::*;

use crate::fold;
use crate::page::printable;

/// All samples of one name must stand together.
#[derive(Default)]
struct Families(BTreeMap<String, (&'static str, String)>);

fn labels(pairs: &[(&str, &str)]) -> String {
    let escape = |value: &str| printable(value).replace('\\', r"\\").replace('"', "\\\"");
    let pairs: Vec<String> = pairs.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}

impl Families {
    /// A name that ends in `_total` is a counter's.
    fn declare(&mut self, name: &str, help: &'static str) -> &mut String {
        &mut self.0.entry(name.to_owned()).or_insert((help, String::new())).1
    }

    fn add(&mut self, name: &str, help: &'static str, labels: &str, value: f64) {
        let _ = writeln!(self.declare(name, help), "railcheck_{name}{labels} {value}");
    }

    fn add_values(&mut self, node: &str, layout: &SampleLayout, values: &[Option<i64>]) {
        let of_part = |part: &Part| {
            let port = part.port.map(|port| port.to_string()).unwrap_or_default();
            labels(&[("node", node), ("device", &part.device), ("port", &port)])
        };
        let parts: Vec<String> = layout.parts.iter().map(of_part).collect();
        for (channel, value) in
            layout.channels.iter().zip(values).filter_map(|(channel, value)| Some((channel, (*value)?)))
        {
            let (name, help, value) = describe(channel, value);
            self.add(&format!("{}_{name}", layout.parts[channel.part].kind), help, &parts[channel.part], value);
        }
    }

    fn text(self) -> String {
        let mut text = String::new();
        for (name, (help, samples)) in self.0 {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let _ = write!(text, "# HELP railcheck_{name} {help}\n# TYPE railcheck_{name} {kind}\n{samples}");
        }
        text
    }
}

/// Its name, its help, and its value in a base unit.
fn describe(channel: &Channel, raw: i64) -> (String, &'static str, f64) {
    let value = raw as f64;
    let slowdowns =
        [Throttle::PowerBrake, Throttle::HardwareThermal, Throttle::HardwareSlowdown, Throttle::SoftwareThermal];
    let (name, help, value) = match channel.name.as_str() {
        Channel::STATE => ("up", "1 if it is active.", f64::from(raw == Channel::ACTIVE)),
        Channel::MEGABITS => ("rate_bytes_per_second", "The rate that the link trained to.", value * 125e3),
        Channel::LIGHT => ("receive_power_dbm", "The light on the weakest lane that is lit.", value / 100.0),
        Channel::RAW_ERROR_RATE => ("raw_error_ratio", "The bit error rate before correction.", value / 1e15),
        Channel::MEGAHERTZ => ("clock_hertz", "The clock of its cores.", value * 1e6),
        Channel::TOP_MEGAHERTZ => ("top_clock_hertz", "The highest clock of its cores.", value * 1e6),
        Channel::THROTTLES => {
            let is_slowed = slowdowns.into_iter().any(|throttle| raw >> throttle as i64 & 1 == 1);
            ("throttled", "1 if heat or the power supply slows it.", f64::from(is_slowed))
        }
        Channel::NETWORK_MICROS => {
            ("network_round_trip_seconds", "Of the slowest path, without the hosts' delay.", value / 1e6)
        }
        Channel::HOST_MICROS => ("host_delay_seconds", "How late the prober woke.", value / 1e6),
        name => {
            let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
            let name: String =
                name.trim_start_matches("port_").replace("_bits_phy", "_phy").chars().map(plain).collect();
            return match channel.is_counter {
                true => (name + "_total", "A counter of the device or of its probes.", value),
                false => (name, "As the driver tells it.", value),
            };
        }
    };
    (name.to_owned(), help, value)
}

fn finding_labels(finding: &Finding) -> String {
    let Finding { rule, verdict, subject, .. } = finding;
    let [node, device, peer] =
        [&subject.node, &subject.device, &subject.peer].map(|label| label.as_deref().unwrap_or_default());
    let port = subject.port.map(|port| port.to_string()).unwrap_or_default();
    let rank = subject.rank.map(|rank| rank.to_string());
    let mut pairs = vec![
        ("rule", rule.as_str()),
        ("verdict", verdict.name()),
        ("node", node),
        ("device", device),
        ("port", &port),
        ("peer", peer),
    ];
    pairs.extend(rank.as_deref().map(|rank| ("rank", rank)));
    labels(&pairs)
}

/// For the node exporter's textfile collector. The evidence gives the values that were read on the hosts.
pub fn prometheus(report: &Report, evidence: &Evidence) -> String {
    let judgement = &report.judgement;
    let mut families = Families::default();
    for verdict in Verdict::ALL {
        let is_it = f64::from(*verdict == judgement.verdict);
        families.add(
            "verdict",
            "1 for the overall verdict, and 0 for the others.",
            &labels(&[("verdict", verdict.name())]),
            is_it,
        );
    }
    const FINDING: &str = "1 for each finding.";
    families.declare("finding", FINDING);
    for labels in judgement.findings.iter().map(finding_labels).collect::<std::collections::BTreeSet<String>>() {
        families.add("finding", FINDING, &labels, 1.0);
    }
    families.add(
        "skipped_checks",
        "Kinds of check that could not be made.",
        "",
        fold::skipped(&judgement.skipped).len() as f64,
    );
    families.add("run_timestamp_seconds", "When the run started.", "", report.started.as_second() as f64);
    families.add("run_duration_seconds", "How long the run took.", "", report.elapsed.0);
    families.add("silenced_findings", "Those that the site file silences.", "", judgement.silenced.len() as f64);
    for host in evidence.hosts.iter().filter(|host| !host.pasted) {
        let (layout, values) = hosts::values_of(host);
        families.add_values(host.node.as_deref().unwrap_or_default(), &layout, &values);
    }
    add_series(&mut families, &judgement.series);
    families.text() + &evidence.site.as_ref().map(|_| site_file_metric(true)).unwrap_or_default()
}

pub fn site_file_metric(is_valid: bool) -> String {
    let mut families = Families::default();
    families.add(
        "site_file_valid",
        "0 if the site file has a mistake, and so nothing was checked.",
        "",
        f64::from(is_valid),
    );
    families.text()
}

/// Of a path that was measured again, the last figure stands.
fn add_series(families: &mut Families, all: &SeriesList) {
    let mut figures: BTreeMap<String, Point> = BTreeMap::new();
    for series in all.iter() {
        let [node, device, peer, peer_device, label] =
            [&series.from, &series.from_device, &series.to, &series.to_device, &series.label]
                .map(|text| text.as_deref().unwrap_or_default());
        let placement = series.placement.as_ref().map(ToString::to_string).unwrap_or_default();
        for point in &series.points {
            let size = point.bytes.map(|size| size.0.to_string()).unwrap_or_default();
            let pairs = [
                ("test", series.test.as_str()),
                ("tool", &series.tool),
                ("node", node),
                ("device", device),
                ("peer", peer),
                ("peer_device", peer_device),
                ("protocol", series.protocol.map_or("", Protocol::name)),
                ("memory", series.memory.name()),
                ("bidirectional", if series.bidirectional { "true" } else { "" }),
                ("placement", &placement),
                ("label", label),
                ("size", &size),
            ];
            let given: Vec<(&str, &str)> = pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect();
            figures.insert(labels(&given), point.clone());
        }
    }
    for (labels, point) in figures {
        point.bits_per_s.inspect(|rate| {
            families.add("bandwidth_bytes_per_second", "The payload that a test moved.", &labels, rate.0 / 8.0)
        });
        point
            .flops_per_s
            .inspect(|rate| families.add("flops_per_second", "Of a GPU's matrix multiplication.", &labels, *rate));
        point.seconds.inspect(|time| {
            families.add("latency_seconds", "The time that a message or a collective took.", &labels, time.0)
        });
    }
}

/// A node that has no current sample has no values, so that Prometheus shows a gap.
pub fn watch_metrics(view: &WatchView) -> String {
    let mut families = Families::default();
    for node in &view.nodes {
        let own = labels(&[("node", &node.name)]);
        families.add("node_up", "1 if there is a current sample of the node.", &own, f64::from(node.is_current));
        families.add(
            "node_store_failing",
            "1 if its samples and incidents can't be stored.",
            &own,
            f64::from(view.store_failure.is_some()),
        );
        if let Some(time) = node.last_sample {
            families.add(
                "node_last_sample_timestamp_seconds",
                "When it was last sampled.",
                &own,
                time.as_second() as f64,
            );
        }
        if node.is_current {
            families.add_values(&node.name, &node.layout, &node.values);
        }
    }
    const OPEN: &str = "1 for each finding of an open incident.";
    families.declare("incident_open", OPEN);
    let mut open = std::collections::BTreeSet::new();
    for incident in &view.open {
        for finding in &incident.findings {
            let node = finding.subject.node.clone().unwrap_or(incident.nodes.clone());
            let named = Finding { subject: Subject { node: Some(node), ..finding.subject.clone() }, ..finding.clone() };
            open.insert(finding_labels(&named).replacen(
                '{',
                &labels(&[("incident", &incident.id)]).replace('}', ","),
                1,
            ));
        }
    }
    open.iter().for_each(|labels| families.add("incident_open", OPEN, labels, 1.0));
    for ((node, rule), count) in &view.opened {
        families.add(
            "incidents_total",
            "Incidents that have opened.",
            &labels(&[("node", node), ("rule", rule)]),
            *count as f64,
        );
    }
    families.text()
}
