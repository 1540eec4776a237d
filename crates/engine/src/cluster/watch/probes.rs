//! The rails of `--probe`, and each node's plan for them.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use railcheck_bench::Adapter;
use railcheck_bench::mesh::ProbePlan;
use railcheck_fleet::rails::Rails;
use railcheck_model::{Cause, ClusterRequest, Endpoint, Evidence, Failure, Host, Protocol, Rail, Site, Skipped};
use railcheck_rules::Roles;
use railcheck_watch::Watch;

use crate::cluster::settings;

/// Finding the rails of a large cluster takes a moment, and nodes that boot come one after another.
const RAILS_AT_MOST: Duration = Duration::from_secs(5);

pub(super) struct Probes<'a> {
    request: &'a ClusterRequest,
    site: Option<Site>,
    names: &'a [String],
    token: u64,
    hosts: Vec<Option<Host>>,
    has_new_host: bool,
    rails_found: Option<Instant>,
    /// For each node, its rails' places and its adapters on them.
    adapters: Vec<Vec<(usize, Adapter)>>,
    /// For each node, with a number that rises when they change.
    plans: Vec<(u32, Vec<ProbePlan>)>,
    pub skipped: Vec<Skipped>,
}

pub(super) fn lock<'m, 'a>(probes: &'m Mutex<Probes<'a>>) -> MutexGuard<'m, Probes<'a>> {
    probes.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Probes<'a> {
    pub(super) fn new(request: &'a ClusterRequest, site: Option<Site>, names: &'a [String]) -> Self {
        Self {
            request,
            site,
            names,
            token: u64::from_ne_bytes(railcheck_fleet::random_bytes()),
            hosts: vec![None; names.len()],
            has_new_host: false,
            rails_found: None,
            adapters: vec![Vec::new(); names.len()],
            plans: vec![(0, Vec::new()); names.len()],
            skipped: Vec::new(),
        }
    }

    /// A port that has gone down stays on its rail, or each drop would give all nodes other peers.
    pub(super) fn take_host(&mut self, place: usize, host: &Host) {
        if !self.request.watch.probe {
            return;
        }
        let mut host = Host { node: Some(self.names[place].clone()), ..host.clone() };
        if let Some(old) = &self.hosts[place] {
            for port in host.ports.iter_mut().filter(|port| !port.is_usable()) {
                old.port(&port.device, port.number).inspect(|old| *port = (*old).clone());
            }
            for interface in host.interfaces.iter_mut().filter(|interface| !interface.up) {
                old.interface(&interface.name).inspect(|old| *interface = (*old).clone());
            }
        }
        self.has_new_host |= self.hosts[place].as_ref() != Some(&host);
        self.hosts[place] = Some(host);
    }

    /// None if the node has this version already.
    pub(super) fn plans_after(&self, place: usize, version: &mut u32) -> Option<Vec<ProbePlan>> {
        let (current, plans) = &self.plans[place];
        (std::mem::replace(version, *current) != *current).then(|| plans.clone())
    }

    pub(super) fn update(&mut self, watch: &mut Watch) {
        if self.has_new_host && self.rails_found.is_none_or(|time| time.elapsed() >= RAILS_AT_MOST) {
            (self.has_new_host, self.rails_found) = (false, Some(Instant::now()));
            watch.set_rails(self.find_rails());
        }
        for node in watch.take_outdated_probers() {
            let plan = |(rail, adapter): &(usize, Adapter)| ProbePlan {
                rail: *rail,
                node,
                token: self.token,
                adapter: adapter.clone(),
                peers: watch.probe_peers(*rail, node),
            };
            self.plans[node] = (self.plans[node].0 + 1, self.adapters[node].iter().map(plan).collect());
        }
    }

    fn find_rails(&mut self) -> Vec<Rail> {
        let options = &self.request.test;
        let mut evidence = Evidence { site: self.site.clone(), ..Evidence::default() };
        self.hosts.iter().flatten().for_each(|host| evidence.add_host(host.node.clone(), host.clone()));
        let hosts: Vec<&Host> = evidence.hosts.iter().collect();
        let places: std::collections::HashMap<&String, usize> = self.names.iter().zip(0..).collect();
        self.skipped.clear();
        self.adapters.fill(Vec::new());
        let mut rails: Vec<Rail> = Vec::new();
        for protocol in options.protocol.as_ref().map_or(Protocol::ALL, std::slice::from_ref) {
            let found = match protocol {
                Protocol::Rdma => Rails::rdma(&hosts, options, &Roles::of(&evidence), false),
                Protocol::Tcp => Rails::tcp(&hosts, options),
            };
            let as_probes =
                |skipped: Skipped| Skipped { what: skipped.what.replace("tests on", "probes on"), ..skipped };
            self.skipped.extend(found.skipped.into_iter().map(as_probes));
            for mut rail in found.rails {
                rail.members.sort_by_key(|member| places[&member.node]);
                rail.members.retain(|member| self.add_adapter(places[&member.node], member, *protocol, rails.len()));
                rails.push(rail);
            }
        }
        rails
    }

    fn add_adapter(&mut self, place: usize, member: &Endpoint, protocol: Protocol, rail: usize) -> bool {
        let Some(host) = &self.hosts[place] else { return false };
        let adapter = match host.port_of(member).is_some_and(|port| port.is_efa()) {
            true => {
                Err(Failure::new(Cause::Setup, "EFA can't wake a receiver for single packets, which timing them needs"))
            }
            false => settings::adapter(host, member, protocol, &self.request.test, self.site.as_ref()),
        };
        match adapter {
            Ok(adapter) => self.adapters[place].push((rail, adapter)),
            Err(failure) => {
                let what = format!("probes on {}", member.device.as_deref().unwrap_or_default());
                self.skipped.push(Skipped::new(what, failure.detail).on(Some(&member.node)));
                return false;
            }
        }
        true
    }
}
