//! Which rails a run tests.

use std::collections::HashSet;

use railcheck_fleet::rails::Rails;
use railcheck_model::{Category, Cause, Endpoint, Host, Obstacle, OnPath, Protocol, Rail};
use railcheck_options::OptionError;
use railcheck_options::flags::RAILS;
use railcheck_rules::Roles;

use super::{Session, settings};
use crate::EngineError;

impl Session<'_> {
    pub(super) fn find_rails(&mut self) -> Result<(), EngineError> {
        let (evidence, options) = (&self.evidence, &self.request.test);
        let idle = |name: &String| self.nodes.contains_key(name) && !evidence.is_busy(name);
        let hosts: Vec<&Host> = evidence.hosts.iter().filter(|host| host.node.as_ref().is_some_and(idle)).collect();
        let loopback = evidence.hosts.len() == 1 && evidence.lost.is_empty();
        let names: Vec<&String> = options.rails.iter().filter(|name| *name != "all").collect();
        let tcp_was_chosen = options.protocol.is_some() || !options.interfaces.is_empty() || !names.is_empty();
        let mut found = Rails::default();
        for protocol in options.protocol.as_ref().map_or(Protocol::ALL, std::slice::from_ref) {
            let more = match protocol {
                Protocol::Rdma => Rails::rdma(&hosts, options, &Roles::of(evidence), loopback),
                // TCP within one machine never reaches an adapter.
                Protocol::Tcp if loopback => continue,
                Protocol::Tcp => {
                    let mut tcp = Rails::tcp(&hosts, options);
                    for rail in &mut tcp.rails {
                        rail.fallback =
                            !tcp_was_chosen && evidence.ports().any(|(_, port)| port.foreign_network().is_none());
                    }
                    tcp
                }
            };
            found.rails.extend(more.rails);
            found.skipped.extend(more.skipped);
        }
        let rails = keep_named(found.rails, &names)?;
        // A node whose interface is down is in no subnet, and must not go unnoticed.
        let is_general = |rail: &&Rail| {
            let is_named_alike = rail.members.iter().all(|member| member.device.as_ref() == Some(&rail.name));
            rail.protocol.uses_interfaces()
                && !options.rails.is_empty()
                && is_named_alike
                && 2 * rail.members.len() > hosts.len()
        };
        let general: Vec<String> = rails.iter().filter(is_general).map(|rail| rail.name.clone()).collect();
        self.evidence.named_devices.extend(general);
        self.evidence.skipped.extend(found.skipped);
        if options.gdr && !rails.iter().any(|rail| rail.protocol.reaches_gpu_memory()) {
            let detail = "--gdr needs an RDMA adapter, and none is usable".to_owned();
            self.evidence.obstacles.push(Obstacle {
                node: None,
                device: None,
                category: self.evidence.top_link_test().map_or(Category::Bandwidth, |test| test.category()),
                is_lack: true,
                lacks_gpu: false,
                detail,
            });
        }
        self.evidence.rails = rails;
        let notes = settings::traffic_class_notes(options, &self.evidence);
        self.evidence.notes.extend(notes);
        Ok(())
    }

    /// Whether this protocol's rails get the latency and bandwidth tests.
    pub(super) fn measures(&self, protocol: Protocol) -> bool {
        match protocol {
            Protocol::Rdma => true,
            Protocol::Tcp => self.needs_tcp(),
        }
    }

    /// Whether TCP was asked for, or some node has no RDMA to be measured over. RDMA that is broken is not absent.
    fn needs_tcp(&self) -> bool {
        let evidence = &self.evidence;
        let absent = |test: &OnPath| {
            test.failure()
                .is_some_and(|failure| matches!(failure.cause, Cause::VerbsUnusable | Cause::NoReliableConnection))
        };
        let unusable: HashSet<&Endpoint> =
            evidence.observations.links().filter(absent).map(|test| test.failing_ends().0).collect();
        let rdma = || evidence.rails.iter().filter(|rail| rail.protocol.uses_verbs()).flat_map(|rail| &rail.members);
        let served: HashSet<&str> =
            rdma().filter(|member| !unusable.contains(member)).map(|member| member.node.as_str()).collect();
        let lacks_rdma = |member: &Endpoint| {
            let all_down = |host: &Host| !host.ports.is_empty() && !host.ports.iter().any(|port| port.is_active());
            !served.contains(member.node.as_str()) && !evidence.host(&member.node).is_some_and(all_down)
        };
        let mut tcp = evidence.rails.iter().filter(|rail| rail.protocol.uses_interfaces());
        let options = &self.request.test;
        let only_rdma_was_named = !options.devices.is_empty() && options.interfaces.is_empty();
        !only_rdma_was_named
            && (served.is_empty() || tcp.any(|rail| !rail.fallback || rail.members.iter().any(lacks_rdma)))
    }
}

/// A rail goes by the name of any of its adapters.
fn keep_named(mut rails: Vec<Rail>, names: &[&String]) -> Result<Vec<Rail>, EngineError> {
    let has = |rail: &Rail, name: &String| rail.members.iter().any(|member| member.device.as_ref() == Some(name));
    if let Some(name) = names.iter().find(|name| !rails.is_empty() && !rails.iter().any(|rail| has(rail, name))) {
        let known: Vec<&str> = rails.iter().map(|rail| rail.name.as_str()).collect();
        let message = format!("{RAILS}: no rail is called '{name}'; the nodes have {}", known.join(", "));
        return Err(OptionError::new(&RAILS, message).into());
    }
    rails.retain(|rail| names.is_empty() || names.iter().any(|name| has(rail, name)));
    Ok(rails)
}
