//! Putting what a node shows before the rules of `check`, and their findings before the tracker.

use railcheck_model::*;
use railcheck_rules::watch::Look;

use super::Node;
use super::link::Link;
use super::sample::News;
use crate::clock::{Millis, seconds};
use crate::tracker::sign::{FLAPPING, PORT_DOWN};
use crate::tracker::{Count, Place, Sighting, Source, Tracker};

/// Rules word a kernel's message as a node's own if it is from this file.
const KERNEL_LOG: &str = "/dev/kmsg";

pub(crate) struct Court<'a> {
    /// The site file, and what else holds for all evidence.
    pub base: &'a Evidence,
    pub tracker: &'a mut Tracker,
}

pub(super) fn parsed(name: &str, text: &str, site: Option<&Site>) -> Evidence {
    let mut parser = match site.filter(|site| !site.messages.is_empty()) {
        Some(site) => railcheck_parse::Parser::with_messages(site.messages.clone()),
        None => railcheck_parse::Parser::without_prose(),
    };
    // Text in memory has no I/O error, and a line over the limit only ends the reading.
    let _ = parser.read(name, text.as_bytes());
    parser.finish()
}

/// The nodes' ports as they are now, as `check` would have read them.
pub(crate) fn peers_evidence(nodes: &[Node], base: &Evidence) -> Evidence {
    let mut evidence = Evidence { purpose: Purpose::Check, areas: [Area::Network].into(), ..base.clone() };
    for node in nodes.iter().filter(|node| node.samples > 0 && !node.is_coming_up()) {
        let mut host = node.host.clone();
        for link in node.links.iter().filter(|link| link.now.index.is_some()) {
            let now = link.port(&node.host, link.now.state, link.now.megabits);
            for port in
                host.ports.iter_mut().filter(|port| port.device == now.device && Some(port.number) == link.part.port)
            {
                port.state = now.state;
                port.rate =
                    port.rate.filter(|rate| now.rate.is_none_or(|now| now.label() == rate.label())).or(now.rate);
            }
            host.interfaces.iter_mut().filter(|own| own.name == now.device).for_each(|own| own.up = link.is_up());
        }
        evidence.add_host(Some(node.name.clone()), host);
    }
    evidence
}

impl Node {
    pub(super) fn judge(&mut self, news: &News, kernel_log: &str, [before, at]: [Millis; 2], court: &mut Court) {
        if news.has_new_inventory {
            self.of_cards = self.judge_cards(court.base);
        }
        if news.has_new_state {
            self.judge_states(at, court);
        }
        let mut events: Vec<(Sighting, [Millis; 2], Count)> = Vec::new();
        let mut add = |look: Look, source: Source, evidence: Evidence, span: [Millis; 2], count: Count| {
            let findings = look.findings(&evidence).into_iter();
            // The ports' state is read directly, and a driver also logs "down" for one that is uncabled.
            let findings = findings.filter(|finding| {
                source != Source::Messages || ![PORT_DOWN, FLAPPING].contains(&finding.rule.as_str())
            });
            events.extend(findings.map(|finding| (self.sighting(source, finding), span, count)));
        };
        let base = || court.base.clone();
        for link in news.dropped.iter().map(|link| &self.links[*link]) {
            let counters = [(Channel::LINK_DOWNS.to_owned(), link.drops())].into();
            let growth = CounterGrowth { adapter: link.endpoint(&self.name), counters, window: seconds(at - before) };
            add(
                Look::Readings,
                Source::Readings,
                Evidence { counter_growth: vec![growth], ..base() },
                [at; 2],
                Count::Total(link.drops()),
            );
        }
        for (growth, span, samples) in news.damaged.iter().filter_map(|link| self.links[*link].errors(&self.name)) {
            add(
                Look::Readings,
                Source::Readings,
                Evidence { counter_growth: vec![growth], ..base() },
                span,
                Count::Total(samples),
            );
        }
        for &(gpu, count) in &news.recoveries {
            let gpu = Gpu { id: self.host.gpus[gpu].id.clone(), nvlink_errors: Some(count), ..Gpu::default() };
            let host = Host { gpus: vec![gpu], ..self.bare_host() };
            add(
                Look::Readings,
                Source::Readings,
                Evidence { hosts: vec![host].into(), ..base() },
                [at; 2],
                Count::More(count),
            );
        }
        for &(channel, count) in &news.pcie_errors {
            let evidence = Evidence { events: vec![self.pcie_event(channel, count)], ..base() };
            add(Look::Messages, Source::Messages, evidence, [at; 2], Count::More(count));
        }
        if !kernel_log.is_empty() {
            let mut all = parsed(KERNEL_LOG, kernel_log, court.base.site.as_ref()).events;
            all.iter_mut().for_each(|event| (event.node, event.origin.lines) = (Some(self.name.clone()), None));
            if let Some(most) = all.iter().map(|event| event.count).max() {
                add(Look::Messages, Source::Messages, Evidence { events: all, ..base() }, [at; 2], Count::More(most));
            }
        }
        for (seen, span, count) in events {
            if !court.tracker.has_sign_at(&seen.place) || seen.finding.rule == FLAPPING {
                self.recorder.keep_detail_around(at);
            }
            court.tracker.add_event(seen, span, count);
        }
    }

    /// Of the site's counts, only that of GPUs: ports are judged as they are now, and the rest is not read.
    fn judge_cards(&self, base: &Evidence) -> Vec<Finding> {
        let (purpose, areas) = (Purpose::Check, [Area::Pcie].into());
        let mut evidence = Evidence { purpose, areas, hosts: vec![self.host.clone()].into(), ..base.clone() };
        for group in evidence.site.iter_mut().flat_map(|site| &mut site.groups) {
            (group.ports, group.link, group.cpus, group.memory_gib, group.nvme_drives) = Default::default();
            group.facts.clear();
        }
        Look::Cards.findings(&evidence).into_iter().filter(|finding| finding.verdict != Verdict::Unknown).collect()
    }

    fn pcie_event(&self, channel: usize, count: u64) -> Event {
        let Channel { part, name, .. } = &self.layout.channels[channel];
        let (corrected, address) = (name == Channel::PCIE_CORRECTED, &self.layout.parts[*part].device);
        let text =
            format!("its count of {} errors rose by {count}", if corrected { "corrected" } else { "uncorrected" });
        let event = Event::new(
            EventKind::PcieError { corrected },
            text,
            Origin::file(format!("/sys/bus/pci/devices/{address}")),
        );
        Event { node: Some(self.name.clone()), device: Some(address.clone()), ..event }
    }

    fn bare_host(&self) -> Host {
        Host { node: Some(self.name.clone()), virtual_machine: self.host.virtual_machine, ..Host::default() }
    }

    /// Takes what the peers showed of its ports. Those that it has changed itself are judged by their own past.
    pub(crate) fn hear_peers(&mut self, findings: Vec<Finding>, court: &mut Court) {
        self.needs_peers = false;
        let is_of_own_past = |finding: &Finding| match finding.rule.as_str() {
            "adapter-missing" => self.links.iter().any(|link| link.now.index.is_none()),
            "link-degraded" => {
                self.link_of(&finding.subject).is_some_and(|link| link.best_megabits > link.now.megabits)
            }
            _ => self.link_of(&finding.subject).is_some_and(|link| link.was_up),
        };
        let findings: Vec<Finding> = findings.into_iter().filter(|finding| !is_of_own_past(finding)).collect();
        if let Some(at) = self.contact.last_sample.filter(|_| findings != self.against_peers) {
            self.against_peers = findings;
            self.judge_states(at, court);
        }
    }

    fn judge_states(&mut self, at: Millis, court: &mut Court) {
        let is_excused =
            |link: &&Link| self.is_coming_up() && (!link.now.was_up_in_this_boot || self.last_uptime < super::BRING_UP);
        let links = || self.links.iter().filter(|link| !is_excused(link));
        let present = || links().filter(|link| link.now.index.is_some());
        let now = Host {
            ports: present().map(|link| link.port(&self.host, link.now.state, link.now.megabits)).collect(),
            ..self.bare_host()
        };
        let best = |link: &Link| {
            let state = if link.was_up { Some(Channel::ACTIVE) } else { link.now.state };
            link.port(&self.host, state, link.best_megabits)
        };
        let best = Host { ports: links().map(best).collect(), ..self.bare_host() };
        let side = |host| Compared {
            name: "its earlier readings".to_owned(),
            runs: vec![Evidence { hosts: vec![host].into(), ..Evidence::default() }],
        };
        let changes = Evidence { compared: Some(Box::new([side(best), side(now.clone())])), ..court.base.clone() };
        let host = Host {
            gpus: if self.is_coming_up() { Vec::new() } else { self.host.gpus.clone() },
            has_nvswitch: self.host.has_nvswitch,
            transceivers: present().filter_map(|link| link.now.module.clone()).collect(),
            ..now
        };
        let symptoms = present().flat_map(|link| link.trends(&self.name, at)).chain(self.blind_spots()).collect();
        let readings = Evidence { hosts: vec![host].into(), symptoms, ..court.base.clone() };
        let own = Look::Ports.findings(&changes).into_iter().chain(Look::Readings.findings(&readings));
        let own = own.chain(self.of_cards.iter().filter(|_| !self.is_coming_up()).cloned());
        // The first sample has no reading of a slow source yet.
        let own =
            own.map(|finding| Sighting { was_there: self.samples <= 2, ..self.sighting(Source::Readings, finding) });
        let of_peers = self.against_peers.iter().filter(|_| !self.is_coming_up());
        let of_peers =
            of_peers.map(|finding| Sighting { was_there: true, ..self.sighting(Source::Readings, finding.clone()) });
        let states: Vec<Sighting> = of_peers.chain(own).collect();
        if court.tracker.set_states(&self.name, Source::Readings, states, at) {
            self.recorder.keep_detail_around(at);
        }
    }

    fn blind_spots(&self) -> Vec<Symptom> {
        let unread = |part: Option<&Part>, what: &str, why: &str| BlindSpot {
            subject: Subject {
                device: part.map(|part| part.device.clone()),
                port: part.and_then(|part| part.port),
                ..Subject::node(&self.name)
            },
            what: what.to_owned(),
            why: why.to_owned(),
        };
        let is_wanted = |part: usize| {
            !self.layout.parts[part].is_link()
                || self.links.iter().any(|link| link.now.index == Some(part) && link.now.state != Some(Channel::DOWN))
        };
        let failed = self
            .failed_reads
            .iter()
            .filter(|read| read.hides_faults && !self.is_coming_up() && read.part.is_none_or(is_wanted));
        let failed = failed.map(|read| unread(read.part.map(|part| &self.layout.parts[part]), &read.what, &read.why));
        let saturated = self.links.iter().filter(|link| link.is_up()).flat_map(|link| {
            link.now
                .saturated
                .iter()
                .map(move |name| unread(Some(&link.part), name, "it is saturated, and counts no more"))
        });
        failed.chain(saturated).map(Symptom::Unread).collect()
    }

    /// A message may name a link by its interface or by its PCI address.
    fn link_of(&self, subject: &Subject) -> Option<&Link> {
        let device = subject.device.as_ref()?;
        let is_named = |link: &&Link| {
            link.part.device == *device
                && (link.part.port.is_none() || link.part.port == subject.port.or(link.part.port))
        };
        let named = self.links.iter().find(is_named);
        let identity = named.map_or_else(|| format!("{device}/1"), |link| link.identity.clone());
        // A RoCE port comes before its interface, and stands for both.
        self.links.iter().find(|link| link.identity == identity)
    }

    pub(crate) fn sighting(&self, source: Source, mut finding: Finding) -> Sighting {
        let link = self.link_of(&finding.subject);
        let device = finding.subject.device.clone().unwrap_or_default();
        // An Xid gives a GPU's address without the function.
        let gpu = self.host.gpus.iter().find(|gpu| !device.is_empty() && gpu.id.starts_with(&device.to_lowercase()));
        let part = link.map(|link| &link.identity).or(gpu.map(|gpu| &gpu.id)).unwrap_or(&device);
        if let Some(link) = link.filter(|_| source == Source::Readings) {
            (finding.subject.device, finding.subject.port) = (Some(link.part.device.clone()), link.part.port);
        }
        let switch = self.switches.get(part).cloned();
        Sighting { switch, ..Sighting::on_node(Place::new(&self.name, part), source, finding) }
    }

    /// `switch_of` gives the switch behind a port's GUID.
    pub(crate) fn learn_switches(&mut self, switch_of: impl Fn(u64) -> Option<String>) {
        for link in &self.links {
            let guid = link.part.port.and_then(|number| self.host.port(&link.part.device, number)?.guid());
            self.switches.extend(guid.and_then(&switch_of).map(|switch| (link.identity.clone(), switch)));
        }
    }

    /// Whether the adapter has a link, and whether the node's own traffic may be filling it.
    pub(crate) fn load_of(&self, adapter: &Endpoint, since: Millis) -> (bool, bool) {
        const BUSY_ON_AN_UNKNOWN_LINK: f64 = 1e6;
        let wires = self.host.wires_of(adapter);
        let is_under_it = |link: &&Link| {
            (Some(&link.part.device) == adapter.device.as_ref() && link.part.port == adapter.port)
                || wires.iter().any(|wire| wire.name == link.part.device)
        };
        let links = || self.links.iter().filter(is_under_it);
        let is_busy = |link: &Link| {
            link.bits_per_s(since)
                > link.now.megabits.map_or(BUSY_ON_AN_UNKNOWN_LINK, |megabits| 0.5e6 * megabits as f64)
        };
        (links().next().is_none() || links().any(Link::is_up), links().any(is_busy))
    }
}
