//! A made-up cluster, played through the real watch and rules one second at a time.

mod links;
mod nodes;
mod probes;

use railcheck_model::*;

use super::*;

const START: Millis = 1_800_000_000_000;
const COUNTERS: [&str; 3] = ["symbol_error", Channel::LINK_DOWNS, Channel::SENT_BYTES];
const GPU: &str = "0000:18:00.0";

/// Two InfiniBand ports, a GPU and its PCIe counters.
fn inventory(names: [&str; 2]) -> Inventory {
    let mut inventory = Inventory::default();
    for (card, name) in names.into_iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        let (part, address) = (Part::new(PartKind::Port, name, Some(1)), format!("0000:0{card}:00.0"));
        for name in [Channel::STATE, Channel::MEGABITS, Channel::LIGHT] {
            inventory.layout.add(&part, name, false);
        }
        COUNTERS.iter().for_each(|name| _ = inventory.layout.add(&part, name, true));
        inventory.identities.push(format!("{address}/1"));
        let (device, layer) = (name.to_owned(), Some(LinkLayer::InfiniBand));
        inventory.host.ports.push(Port { device, number: 1, layer, pci_address: Some(address), ..Port::default() });
    }
    for name in [Channel::LOST, Channel::THROTTLES, Channel::CELSIUS] {
        inventory.layout.add(&Part::new(PartKind::Gpu, GPU, None), name, false);
    }
    inventory.layout.add(&Part::new(PartKind::Pci, GPU, None), Channel::PCIE_CORRECTED, true);
    inventory.identities.extend([GPU.to_owned(), GPU.to_owned()]);
    inventory.host.gpus.push(Gpu { id: GPU.to_owned(), ..Gpu::default() });
    inventory
}

struct Agent {
    boot: u32,
    booted: Millis,
    inventory: Inventory,
    values: Vec<Option<i64>>,
    sent: Option<Vec<Option<i64>>>,
    next: Sample,
    backlog: Vec<Sample>,
    is_running: bool,
    is_reachable: bool,
}

impl Agent {
    fn new(boot: u32, booted: Millis, names: [&str; 2]) -> Self {
        let inventory = inventory(names);
        let healthy = |channel: &Channel| match channel.name.as_str() {
            Channel::STATE => Some(Channel::ACTIVE),
            Channel::MEGABITS => Some(400_000),
            Channel::CELSIUS => Some(60),
            Channel::LIGHT => None,
            _ => Some(0),
        };
        let values = inventory.layout.channels.iter().map(healthy).collect();
        let next = Sample { jobs: Some(vec!["Slurm job 7".to_owned()]), ..Sample::default() };
        Self {
            boot,
            booted,
            inventory,
            values,
            sent: None,
            next,
            backlog: Vec::new(),
            is_running: true,
            is_reachable: true,
        }
    }

    fn value(&mut self, device: &str, name: &str) -> &mut Option<i64> {
        let layout = &self.inventory.layout;
        let is_it = |channel: &Channel| channel.name == name && layout.parts[channel.part].device == device;
        &mut self.values[layout.channels.iter().position(is_it).unwrap()]
    }

    fn sample(&mut self, now: Millis) {
        let mut sample = Sample { uptime: now - self.booted, ..std::mem::take(&mut self.next) };
        sample.inventory = self.sent.is_none().then(|| self.inventory.clone().into());
        let sent = self.sent.replace(self.values.clone());
        let has_changed = |(channel, value): &NewValue| sent.as_ref().is_none_or(|sent| sent[*channel] != *value);
        sample.values = self.values.iter().copied().enumerate().filter(has_changed).collect();
        self.backlog.push(sample);
    }
}

struct Cluster {
    watch: Watch,
    agents: Vec<Agent>,
    now: Millis,
    clock_error: Millis,
    /// Each with its second.
    notices: Vec<(i64, Notice)>,
    entries: Vec<WatchEntry>,
}

fn watch(id: &str, count: usize, site: Option<Site>, now: Millis) -> Watch {
    let names: Vec<String> = (0..count).map(|node| format!("n{node}")).collect();
    let base = Evidence { site, ..Evidence::new(Purpose::Watch) };
    let settings =
        Settings { id: id.to_owned(), interval: SECOND, clear_after: 30 * SECOND, probes: false, sweeps: false, base };
    Watch::new(&names, settings, now)
}

impl Cluster {
    fn new(count: usize) -> Self {
        let agents = (0..count).map(|_| Agent::new(0, START - 3600 * SECOND, ["mlx5_0", "mlx5_1"])).collect();
        Self {
            watch: watch("w", count, None, START),
            agents,
            now: START,
            clock_error: 0,
            notices: Vec::new(),
            entries: Vec::new(),
        }
    }

    /// It has been healthy for ten seconds.
    fn running(count: usize) -> Self {
        let mut cluster = Self::new(count);
        cluster.run(10);
        cluster
    }

    fn set(&mut self, node: usize, device: &str, name: &str, value: i64) -> &mut Self {
        *self.agents[node].value(device, name) = Some(value);
        self
    }

    fn add(&mut self, node: usize, device: &str, name: &str, more: i64) -> &mut Self {
        *self.agents[node].value(device, name).get_or_insert(0) += more;
        self
    }

    fn drop_link(&mut self, nodes: &[usize], seconds: u32) -> &mut Self {
        nodes.iter().for_each(|node| {
            _ = self.set(*node, "mlx5_0", Channel::STATE, 1).add(*node, "mlx5_0", Channel::LINK_DOWNS, 1)
        });
        self.run(seconds);
        nodes.iter().for_each(|node| _ = self.set(*node, "mlx5_0", Channel::STATE, 4));
        self
    }

    fn run(&mut self, seconds: u32) -> &mut Self {
        for _ in 0..seconds {
            self.now += SECOND;
            for (place, agent) in self.agents.iter_mut().enumerate().filter(|(_, agent)| agent.is_running) {
                agent.sample(self.now);
                if agent.is_reachable {
                    let samples = std::mem::take(&mut agent.backlog);
                    self.watch.receive(
                        place,
                        Batch { boot: agent.boot.to_string(), uptime: self.now - agent.booted, samples },
                        self.now,
                    );
                }
            }
            let output = self.watch.tick(self.now, Timestamp::from_millisecond(self.now + self.clock_error).unwrap());
            self.entries.extend(output.entries);
            self.notices.extend(output.notices.into_iter().map(|notice| ((self.now - START) / SECOND, notice)));
        }
        self
    }

    /// As after `kill -9`: only what was stored is left.
    fn restart(&mut self, away: Millis) -> &mut Self {
        self.now += away;
        self.watch = watch("next", self.agents.len(), self.watch.base.site.clone(), self.now);
        let mut open = BTreeMap::new();
        for entry in &self.entries {
            if let WatchEntry::Incident(incident, state) = entry {
                open.insert(&incident.id, incident.end.is_none().then_some(state));
            }
        }
        open.into_iter()
            .filter_map(|(id, state)| Some((id, state?)))
            .for_each(|(id, state)| assert!(self.watch.inherit(id, state)));
        for entry in &self.entries {
            if let WatchEntry::Memory { node, document } = entry {
                self.watch.remember(node, document);
            }
        }
        self.agents.iter_mut().for_each(|agent| agent.sent = None);
        self
    }

    /// Such as "opened port-down n1".
    fn events(&self) -> Vec<String> {
        self.notices
            .iter()
            .map(|(_, notice)| format!("{} {} {}", notice.event, notice.incident.rule, notice.incident.nodes))
            .collect()
    }

    fn judgement(&mut self) -> Judgement {
        let (output, evidence) = self.watch.finish(self.now);
        self.entries.extend(output.entries);
        railcheck_rules::judge(&Evidence::from_json(&evidence.to_json().unwrap()).unwrap(), Grading::default())
    }

    /// Each as "verdict rule node device first-last xCOUNT", in seconds from the start.
    fn findings(&mut self) -> Vec<String> {
        let start = START + self.clock_error;
        let second = |time: Timestamp| (time.as_millisecond() - start) / SECOND;
        let outline = |Finding { verdict, rule, subject, when, .. }: &Finding| {
            let names: Vec<&str> =
                [&subject.node, &subject.device, &subject.peer].into_iter().flatten().map(String::as_str).collect();
            let When { first, last, count } = when.unwrap();
            format!("{verdict} {rule} {} {}-{} x{count}", names.join(" "), second(first), second(last))
        };
        self.judgement().findings.iter().map(outline).collect()
    }
}

#[test]
fn a_healthy_cluster_is_good_and_stores_only_summaries() {
    let mut cluster = Cluster::running(3);
    for _ in 0..200 {
        cluster.add(1, "mlx5_1", Channel::SENT_BYTES, 125_000_000).run(1);
    }
    let judgement = cluster.judgement();
    assert_eq!(
        (judgement.verdict, judgement.summary.as_str()),
        (Verdict::Good, "No incident on 3 nodes in 3 min 30 s.")
    );
    assert_eq!(judgement.notes[0].text, "the busiest link, n1 mlx5_1, peaked at 1 Gb/s");
    let details = cluster
        .entries
        .iter()
        .filter_map(|entry| if let WatchEntry::Block(block) = entry { Some(block.is_detailed) } else { None });
    assert_eq!(details.collect::<Vec<bool>>(), [false; 12]);
}

#[test]
fn every_sample_around_an_incident_is_kept() {
    let mut cluster = Cluster::running(2);
    cluster.run(290).drop_link(&[1], 2).run(300).judgement();
    let blocks: Vec<Block> = cluster
        .entries
        .into_iter()
        .filter_map(|entry| if let WatchEntry::Block(block) = entry { Some(block) } else { None })
        .filter(|block| block.is_detailed)
        .collect();
    let traces = traces(&blocks);
    let state = traces.iter().find(|trace| trace.name == Channel::STATE).unwrap();
    let seconds: Vec<i64> = state.points.iter().map(|(time, _)| (time.as_millisecond() - START) / SECOND).collect();
    let (first, last) = (seconds[0], seconds[seconds.len() - 1]);
    assert!(state.node == "n1" && (180..=241).contains(&first) && (363..400).contains(&last), "{seconds:?}");
    assert!(seconds.iter().copied().eq(first..=last));
    let down: Vec<i64> = seconds
        .iter()
        .zip(&state.points)
        .filter(|(_, (_, value))| *value == Some(1.0))
        .map(|(second, _)| *second)
        .collect();
    assert_eq!(down, [301, 302]);
}

#[test]
fn a_clock_that_jumps_neither_closes_an_incident_nor_makes_a_gap() {
    for jump in [3600 * SECOND, -3600 * SECOND] {
        let mut cluster = Cluster::running(2);
        cluster.drop_link(&[1], 2).run(5);
        cluster.clock_error = jump;
        assert_eq!(cluster.run(10).events(), ["opened link-flapping n1"]);
        assert_eq!(cluster.run(30).findings(), ["bad link-flapping n1 mlx5_0 11-13 x1"]);
        assert!(cluster.judgement().notes[0].text.contains("clock was set"));
    }
}

#[test]
fn the_past_shows_a_gap_wherever_no_stretch_is() {
    let at = |second: i64| Timestamp::from_second(second).unwrap();
    let stretch = |node: &str, start, end| Stretch { node: node.into(), number: 1, start: at(start), end: at(end) };
    let stretches = [stretch("a", 0, 500), stretch("b", 90, 300), stretch("b", 301, 400), stretch("b", 450, 520)];
    let record = past::record(&["a", "b", "c"].map(String::from), [at(100), at(500)], at(9000), &stretches, Vec::new());
    let gaps: Vec<_> =
        record.gaps.iter().map(|gap| (gap.node.as_str(), gap.start.as_second(), gap.end.as_second())).collect();
    assert_eq!(gaps, [("b", 400, 450), ("c", 100, 500)]);
}

#[test]
fn a_garbled_agent_does_no_harm() {
    let mut random = fastrand::Rng::with_seed(18);
    let mut cluster = Cluster::running(2);
    for _ in 0..2000 {
        let mut number = || [0, 1, 4, -1, 5, 255, 65_535, i64::MAX, i64::MIN][random.usize(..9)];
        let sample = Sample {
            uptime: cluster.now - cluster.agents[0].booted + 1,
            values: (0..6).map(|_| (number().unsigned_abs() as usize % 19, Some(number()))).collect(),
            optics: vec![(number() as usize, "Identifier : 0x11".into())],
            failed_reads: Some(vec![FailedRead {
                part: Some(number() as usize),
                what: "x".into(),
                why: "y".into(),
                hides_faults: true,
            }]),
            ..Sample::default()
        };
        cluster.watch.receive(
            0,
            Batch { boot: "0".into(), uptime: sample.uptime, samples: vec![sample] },
            cluster.now + 1,
        );
        cluster.run(1);
    }
    assert!(cluster.findings().iter().all(|finding| finding.contains(" n0")));
}
