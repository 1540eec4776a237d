//! The evidence with its analyses, as the rules get it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use railcheck_model::*;

use super::bandwidth::RailBandwidth;
use super::changes::Changes;
use super::collective::CollectiveCase;
use super::contrast;
use super::copies::{self, CopyStanding};
use super::counters::is_saturated;
use super::dips::SoakCase;
use super::fabric::FabricView;
use super::fabric::changes::FabricChanges;
use super::hardware::{HardwareFinder, TestHardware};
use super::job::JobCase;
use super::makes::Makes;
use super::messages::{self, Meaning};
use super::rails::PairTable;
use super::reach::RailReach;
use super::relief::Relieved;
use super::roles::Roles;
use super::subjects::{device_subject, port_subject};
use super::table::Table;
use super::tables::{self, GradedTable};
use super::twins::Comparing;

pub(crate) const WORKSTATION: &str = "that matters on a cluster's node, and this machine has no RDMA adapter";

pub(crate) struct Counters<'a> {
    pub host: &'a Host,
    pub subject: Subject,
    /// With `--since-last`, what they have gained.
    pub values: Cow<'a, BTreeMap<String, u64>>,
    pub origin: &'a Option<Origin>,
}

impl Counters<'_> {
    /// Such as " in the 2 h since the last check"; empty for counts without a time.
    pub(crate) fn span(&self) -> String {
        let ago = self.host.last_check.as_ref().and_then(|last| last.ago);
        ago.map(|ago| format!(" in the {} since the last check", span_text(ago))).unwrap_or_default()
    }

    pub(crate) fn is_growth(&self) -> bool {
        self.host.last_check.is_some()
    }
}

/// A counter that fell was reset, so all of its count is new. One that was saturated shows no gain.
fn judged_counts<'a>(host: &Host, name: &str, now: &'a BTreeMap<String, u64>) -> Cow<'a, BTreeMap<String, u64>> {
    let Some(last) = &host.last_check else { return Cow::Borrowed(now) };
    let gain = |(counter, count): (&String, &u64)| {
        let before = *last.counters.get(name)?.get(counter).filter(|before| !is_saturated(counter, **before))?;
        Some((counter.clone(), count.checked_sub(before).unwrap_or(*count)))
    };
    Cow::Owned(now.iter().filter_map(gain).collect())
}

pub(crate) struct Context<'a> {
    pub evidence: &'a Evidence,
    pub grading: Grading,
    /// What a paste says of its hardware, apart from any one table.
    pub hardware: TestHardware,
    pub roles: Roles<'a>,
    pub makes: Makes<'a>,
    pub reach: Vec<RailReach<'a>>,
    pub pair_tables: Vec<PairTable<'a>>,
    /// Of each rail that was measured, and of each table of pairs.
    pub bandwidth: Vec<RailBandwidth>,
    pub relieved: Vec<Relieved>,
    pub tables: Vec<GradedTable<'a>>,
    pub job: Option<JobCase<'a>>,
    pub messages: Vec<Meaning<'a>>,
    pub copies: Vec<CopyStanding<'a>>,
    pub collectives: Option<CollectiveCase<'a>>,
    pub soak: Option<SoakCase<'a>>,
    pub fabric: Option<FabricView<'a>>,
    pub fabric_changes: Option<FabricChanges<'a>>,
    /// Of `compare`.
    pub changes: Option<Changes<'a>>,
    pub comparing: Comparing,
    pub contrasts: Vec<Contrast>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(evidence: &'a Evidence, grading: Grading) -> Self {
        let mut finder = HardwareFinder::new(evidence);
        let hardware = finder.general();
        let pair_tables = PairTable::all(evidence);
        let measured = evidence.rails.iter().map(|rail| RailBandwidth::new(evidence, rail, grading));
        let pasted = pair_tables.iter().map(|table| RailBandwidth::pasted(evidence, table, &hardware, grading));
        let bandwidth: Vec<RailBandwidth> = measured.chain(pasted).filter(|rail| !rail.flows.is_empty()).collect();
        let mut relieved: Vec<Relieved> = bandwidth.iter().flat_map(|rail| rail.relieved.clone()).collect();
        if evidence.observations.links_in(Memory::Gpu).any(|test| test.conditions.other_rails_idle) {
            let in_gpus =
                evidence.rails.iter().map(|rail| RailBandwidth::in_memory(evidence, rail, Memory::Gpu, grading));
            relieved.extend(in_gpus.flat_map(|rail| rail.relieved));
        }
        let grade = |table: Table<'a>| {
            let hardware = finder.for_table(&table);
            GradedTable::new(table, hardware, evidence.site_platforms(), grading)
        };
        let job = JobCase::of(evidence);
        let mut tables: Vec<GradedTable> = Table::pasted(evidence).map(grade).collect();
        tables::excuse_single_threads(&mut tables, grading);
        Self {
            evidence,
            grading,
            hardware,
            roles: Roles::of(evidence),
            makes: Makes::new(evidence),
            reach: evidence.rails.iter().map(|rail| RailReach::new(evidence, rail)).collect(),
            pair_tables,
            bandwidth,
            relieved,
            messages: messages::meanings(evidence, &tables, job.as_ref()),
            job,
            tables,
            copies: copies::standings(evidence, grading),
            collectives: CollectiveCase::of(evidence, grading),
            soak: SoakCase::of(evidence),
            fabric: FabricView::of(evidence),
            fabric_changes: FabricChanges::of(evidence),
            changes: Changes::of(evidence),
            comparing: Comparing::new(evidence),
            contrasts: contrast::all(evidence),
        }
    }

    /// railcheck's own tests between adapters, in host memory.
    pub(crate) fn links(&self) -> impl Iterator<Item = OnPath<'a>> + Clone + use<'a> {
        self.evidence.observations.links()
    }

    /// What railcheck itself measured of these.
    pub(crate) fn measured(
        &self,
        metrics: &'static [Metric],
    ) -> impl Iterator<Item = &'a Observation> + Clone + use<'a> {
        self.evidence
            .observations
            .iter()
            .filter(|observation| metrics.contains(&observation.metric) && observation.is_live())
    }

    pub(crate) fn gpus(&self) -> impl Iterator<Item = (&'a Host, &'a Gpu)> + use<'a> {
        // Any other test knows only where they are.
        let is_read = !matches!(self.evidence.purpose, Purpose::Test(kind) if kind != TestKind::Gpu);
        let hosts = self.evidence.hosts.iter().filter(move |_| is_read);
        hosts.flat_map(|host| host.gpus.iter().map(move |gpu| (host, gpu)))
    }

    pub(crate) fn gds(&self) -> impl Iterator<Item = (&'a Host, &'a Gds)> + use<'a> {
        self.evidence.hosts.iter().filter_map(|host| Some((host, host.gds.as_ref()?)))
    }

    /// The only machine of a live run, with no RDMA adapter.
    pub(crate) fn is_workstation(&self, host: &Host) -> bool {
        !host.pasted && host.ports.is_empty() && self.evidence.hosts.len() == 1
    }

    pub(crate) fn tunings(&self) -> impl Iterator<Item = (&'a Host, &'a Interface, &'a Tuning)> + use<'a> {
        let all =
            self.evidence.hosts.iter().flat_map(|host| host.interfaces.iter().map(move |interface| (host, interface)));
        all.filter_map(|(host, interface)| Some((host, interface, interface.tuning.as_ref()?)))
    }

    /// Whether the kernel's own traffic over the host's RoCE cards matters: GPUDirect Storage uses it, or TCP was
    /// measured. A paste is about what it shows.
    pub(crate) fn uses_kernel_path(&self, host: &Host) -> bool {
        host.pasted
            || host.gds.as_ref().is_some_and(|gds| gds.module_loaded == Some(true))
            || self.bandwidth.iter().any(|rail| rail.rail.protocol.uses_interfaces())
    }

    /// The physical PCI functions of live RDMA ports, or in a paste those of Mellanox's cards; each with its name.
    pub(crate) fn adapters(&self) -> impl Iterator<Item = (&'a Host, &'a PciDevice, &'a str)> + use<'a> {
        let named = |(host, device): (&'a Host, &'a PciDevice)| {
            let port =
                host.ports.iter().find(|port| port.is_active() && port.pci_address.as_ref() == Some(&device.address));
            let pasted =
                device.name.as_ref().filter(|name| name.contains("Mellanox") && device.kind == PciKind::Network);
            Some((host, device, port.map(|port| port.device.as_str()).or(pasted.map(|_| device.address.as_str()))?))
        };
        let all = self.evidence.hosts.iter().flat_map(|host| host.pci.iter().map(move |device| (host, device)));
        all.filter(|(_, device)| !device.virtual_function).filter_map(named)
    }

    /// The error counters of every port that is not down, and of every interface.
    pub(crate) fn counters(&self) -> Vec<Counters<'a>> {
        let ports = self.evidence.ports().filter(|(_, port)| port.state != Some(PortState::Down));
        let ports = ports.map(|(host, port)| Counters {
            host,
            subject: port_subject(host, port),
            values: judged_counts(host, &port.full_name(), &port.counters),
            origin: &port.origin,
        });
        let interfaces = self.tunings().map(|(host, interface, tuning)| Counters {
            host,
            subject: device_subject(host, &interface.name),
            values: judged_counts(host, &interface.name, &interface.counters),
            origin: &tuning.origin,
        });
        ports.chain(interfaces).collect()
    }

    pub(crate) fn alarms(&self, source: AlarmSource) -> impl Iterator<Item = (Subject, &'a Alarm)> + use<'a> {
        let all =
            self.evidence.hosts.iter().flat_map(|host| {
                host.system.alarms.iter().map(move |alarm| (device_subject(host, &alarm.device), alarm))
            });
        all.filter(move |(_, alarm)| alarm.source == source)
    }

    /// A threshold from the last of the site's groups that covers the host and sets it.
    pub(crate) fn site_value<T>(&self, host: &Host, pick: impl Fn(&Group) -> Option<T>) -> Option<T> {
        self.evidence.site.as_ref()?.groups_of(host.node.as_deref()).filter_map(pick).last()
    }

    /// Whether the site has its own limit for this counter, and wants a node over it drained.
    pub(crate) fn drains_over(&self, host: &Host, counter: &str) -> bool {
        self.site_value(host, |group| group.counter_limits.get(counter).copied()).is_some()
            && self.site_value(host, |group| group.drain_over_limits) == Some(true)
    }

    pub(crate) fn events(&self, wanted: impl Fn(EventKind) -> bool) -> impl Iterator<Item = &'a Event> {
        self.evidence.events.iter().filter(move |event| wanted(event.kind))
    }

    pub(crate) fn failures(&self, cause: Cause) -> impl Iterator<Item = (OnPath<'a>, &'a Failure)> + use<'a> {
        self.links().filter_map(|test| Some((test, test.failure()?))).filter(move |(_, failure)| failure.cause == cause)
    }

    /// Whether the prose of a paste speaks of it.
    pub(crate) fn mentions(&self, topic: Topic) -> bool {
        self.evidence.statements.iter().any(|statement| statement.claim == Claim::Topic(topic))
    }
}
