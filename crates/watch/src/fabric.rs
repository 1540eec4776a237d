//! A sweep of the InfiniBand fabric: the switches' ends of the nodes' cables, and the cables between switches.

use std::collections::{HashMap, HashSet};

use railcheck_model::hostlist::short_name;
use railcheck_model::{Evidence, Fabric, Finding, Incident, Port};
use railcheck_rules::watch::{Look, harmless_count};

use crate::Watch;
use crate::clock::Millis;
use crate::tracker::sign::LINK_ERRORS;
use crate::tracker::{Count, Place, Sighting, Source};

impl Watch {
    pub fn infiniband_ports(&self) -> Vec<Port> {
        self.nodes.iter().flat_map(|node| &node.host.ports).filter(|port| port.guid().is_some()).cloned().collect()
    }

    /// With this, the nodes of one switch are known as such.
    pub fn learn_fabric(&mut self, fabric: &Fabric) {
        let switch = |(_, port): (_, &railcheck_model::FabricPort)| {
            let far = fabric.devices.get(port.peer?.0).filter(|device| device.is_switch)?;
            Some((port.guid?, far.host_and_adapter().0))
        };
        let switches: HashMap<u64, String> = fabric.ports().filter_map(switch).collect();
        self.nodes.iter_mut().for_each(|node| node.learn_switches(|guid| switches.get(&guid).cloned()));
    }

    /// Its two samples of the counters lie at the ends of `span`.
    pub fn take_sweep(&mut self, fabric: Box<Fabric>, span: [Millis; 2]) {
        self.learn_fabric(&fabric);
        let devices = fabric.devices.iter().chain(fabric.earlier.iter().flat_map(|earlier| &earlier.1.devices));
        let hosts: HashSet<String> =
            devices.filter(|device| !device.is_switch).map(|device| device.host_and_adapter().0).collect();
        let open = self.tracker.open_incidents(self.clock);
        for finding in Look::Fabric.findings(&Evidence { fabric: Some(fabric), ..self.base.clone() }) {
            let is_few =
                finding.figures.is_some_and(|figures| Some(figures.observed as u64) <= harmless_count("symbol_error"));
            if finding.rule == LINK_ERRORS && is_few {
                continue;
            }
            let subject = &finding.subject;
            let seen = match subject.node.iter().chain(&subject.peer).find(|name| hosts.contains(*name)).cloned() {
                Some(host) => self.of_hosts_cable(&host, finding, span, &open),
                None => Some(between_switches(finding)),
            };
            if let Some(seen) = seen {
                self.tracker.add_event(seen, span, Count::More(1));
            }
        }
        self.swept_until = Some(span[1]);
    }

    /// A node tells of its own drops and its rate, and a switch can't tell those from a reboot. But only the switch
    /// counts the damage that the node's packets suffer.
    fn of_hosts_cable(&self, host: &str, finding: Finding, span: [Millis; 2], open: &[Incident]) -> Option<Sighting> {
        let node = self.nodes.iter().find(|node| {
            [Some(&node.name), node.host.hostname.as_ref()]
                .into_iter()
                .flatten()
                .any(|name| short_name(name) == short_name(host))
        })?;
        let explains = |incident: &Incident| {
            incident.rule != LINK_ERRORS
                && incident.overlaps(self.clock.wall(span[0]), self.clock.wall(span[1]))
                && incident.node_names().contains(&node.name)
        };
        let is_explained = open.iter().chain(&self.record.incidents).any(explains);
        (finding.rule == LINK_ERRORS && !is_explained).then(|| node.sighting(Source::Fabric, finding))
    }
}

/// Either end may be the one that a finding names.
fn between_switches(finding: Finding) -> Sighting {
    let subject = &finding.subject;
    let far = subject.peer.clone().map(|peer| (peer, subject.cable.as_ref().and_then(|cable| cable.peer_port)));
    let own = (subject.node.clone().unwrap_or_default(), subject.port);
    let (switch, port) = far.into_iter().fold(own, Ord::min);
    let place = Place::new(&switch, &port.map(|port| port.to_string()).unwrap_or_default());
    Sighting { nodes: Vec::new(), switch: Some(switch), ..Sighting::on_node(place, Source::Fabric, finding) }
}
