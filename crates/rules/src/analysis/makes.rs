//! Whose GPUs and adapters a finding is about, so that its advice names that vendor's tools.

use std::cell::OnceCell;
use std::collections::HashMap;

use railcheck_model::*;

/// Where nothing tells, it is the most common: NVIDIA's GPUs and adapters.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Make {
    pub gpu: GpuVendor,
    pub adapter: AdapterFamily,
}

impl Default for Make {
    fn default() -> Self {
        Self { gpu: GpuVendor::Nvidia, adapter: AdapterFamily::Mellanox }
    }
}

impl Make {
    /// `name` is a vendor or a family in lower case, or `cabled` for any adapter but EFA.
    pub(crate) fn is(self, name: &str) -> bool {
        name == self.gpu.name()
            || self.adapter.name().eq_ignore_ascii_case(name)
            || (name == "cabled" && self.adapter != AdapterFamily::Efa)
    }
}

/// It looks through the evidence only once a finding needs it.
pub(crate) struct Makes<'a> {
    evidence: &'a Evidence,
    hosts: OnceCell<HashMap<&'a str, &'a Host>>,
    of_run: OnceCell<Make>,
}

impl<'a> Makes<'a> {
    pub(crate) fn new(evidence: &'a Evidence) -> Self {
        Self { evidence, hosts: OnceCell::new(), of_run: OnceCell::new() }
    }

    /// By its device, or else its node, or else the run.
    pub(crate) fn of(&self, subject: &Subject) -> Make {
        let of_run = *self.of_run.get_or_init(|| of_run(self.evidence));
        let host = match &subject.node {
            Some(node) => self.hosts.get_or_init(|| self.evidence.hosts_by_node()).get(node.as_str()).copied(),
            None => self.evidence.hosts.first(),
        };
        let device = subject.device.as_deref();
        let gpus = || host.into_iter().flat_map(|host| &host.gpus);
        let gpu = gpus().find(|gpu| Some(gpu.id.as_str()) == device).or(gpus().next());
        let adapter = device.and_then(|device| family_of(host, device));
        Make {
            gpu: gpu.map_or(of_run.gpu, |gpu| gpu.vendor),
            adapter: adapter.or_else(|| commonest_family(host?)).unwrap_or(of_run.adapter),
        }
    }
}

/// Of an RDMA device or an interface.
fn family_of(host: Option<&Host>, device: &str) -> Option<AdapterFamily> {
    let of_port = || host?.ports.iter().find(|port| port.device == device)?.family();
    let of_interface = || {
        let card = host?.pci_device(host?.interface(device)?.pci_address.as_deref()?)?;
        card.driver.as_deref().map(AdapterFamily::of_driver)
    };
    of_port().or_else(of_interface).or(AdapterFamily::of_device_name(device))
}

fn commonest_family(host: &Host) -> Option<AdapterFamily> {
    let families = || host.ports.iter().filter_map(Port::family);
    families().max_by_key(|family| families().filter(|other| other == family).count())
}

fn of_run(evidence: &Evidence) -> Make {
    let said = || evidence.statements.iter().map(|statement| &statement.claim);
    let of_prose = said().filter_map(|claim| if let Claim::Gpu(model) = claim { Some(model) } else { None });
    let of_tests = evidence.observations.iter().filter_map(|test| test.conditions.job.gpu.as_ref());
    let mut entries = evidence.events.iter().filter_map(|event| event.entry.as_deref());
    let has_amds_messages = evidence.read.iter().any(|read| read.tool == "TransferBench")
        || evidence.nccl.iter().any(|log| log.is_rccl)
        || entries.any(|id| ["hip-", "rccl-", "kernel-amdgpu-"].iter().any(|start| id.starts_with(start)));
    let gpu = (evidence.hosts.iter().flat_map(|host| &host.gpus).map(|gpu| gpu.vendor).next())
        .or(has_amds_messages.then_some(GpuVendor::Amd))
        .or_else(|| of_tests.chain(of_prose).next().map(|model| GpuVendor::of_model(model)));
    let is_efa = evidence.nccl.iter().any(|log| log.efa_devices.is_some())
        || said().any(|claim| *claim == Claim::Topic(Topic::Efa));
    let of_logs = || evidence.nccl.iter().flat_map(|log| &log.adapters).find_map(|name| family_of(None, name));
    let adapter = evidence.hosts.iter().find_map(commonest_family).or_else(of_logs);
    let usual = Make::default();
    Make {
        gpu: gpu.unwrap_or(usual.gpu),
        adapter: adapter.or(is_efa.then_some(AdapterFamily::Efa)).unwrap_or(usual.adapter),
    }
}
