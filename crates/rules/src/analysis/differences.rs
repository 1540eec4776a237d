//! The versions and settings in which two runs differ.

use std::collections::{BTreeMap, BTreeSet};

use railcheck_model::{Difference, Evidence, Metric, MpiJob, MpiSummary};

use super::collective::launch::Launch;
use super::mpi;
use super::table::Table;

const TRANSPORT_BETWEEN: &str = "transport between nodes";
const TRANSPORT_WITHIN: &str = "transport within a node";

pub(crate) fn is_of_transport(difference: &Difference) -> bool {
    [TRANSPORT_BETWEEN, TRANSPORT_WITHIN].contains(&difference.what.as_str())
}

/// Names and values.
type Details = BTreeSet<(String, String)>;

pub(super) fn table_details(table: &Table) -> Details {
    let named =
        [("GPU", table.job.gpu.clone()), ("streams or queue pairs", table.parallel.map(|count| count.to_string()))];
    let named = named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    let hosts =
        (!table.job.hosts.is_empty()).then(|| ("hosts".to_owned(), railcheck_model::hostlist::fold(&table.job.hosts)));
    let own = table.heading.settings.iter().filter(|(name, _)| *name != "number of qps");
    own.map(|(name, value)| (format!("{} {name}", table.tool()), value.clone())).chain(named).chain(hosts).collect()
}

/// Everything but the figures, as names and values.
pub(super) fn details(runs: &[Evidence]) -> Details {
    let mut details = Details::new();
    for run in runs {
        details.extend(run.settings.clone());
        details.extend(run.mpi.iter().flat_map(|job| mpi_details(job)));
        details.extend(Table::pasted(run).flat_map(|table| table_details(&table)));
        details.extend(
            Launch::all(run)
                .first()
                .and_then(|whole| Some(("collective library".to_owned(), whole.job.library.as_ref()?.to_string()))),
        );
        details.extend(
            run.observations
                .links_of(Metric::Bandwidth)
                .filter_map(|test| test.conditions.parallel)
                .collect::<BTreeSet<u32>>()
                .into_iter()
                .map(|count| ("streams or queue pairs".to_owned(), count.to_string())),
        );
        let mut add = |node: &Option<String>, name: String, value: Option<String>| {
            details.extend(
                value.map(|value| (node.as_ref().map_or(name.clone(), |node| format!("{node} {name}")), value)),
            );
        };
        for log in run.nccl.iter().filter(|log| log.direct_channels + log.staged_channels > 0) {
            add(
                &None,
                "GPUDirect RDMA".to_owned(),
                Some(if log.direct_channels > 0 { "used" } else { "not used" }.to_owned()),
            );
        }
        for host in &run.hosts {
            // Two single nodes are held against each other, whatever their names.
            let node = &host.node.clone().filter(|_| run.hosts.len() > 1);
            for (name, values) in host.facts() {
                values.into_iter().for_each(|value| add(node, name.clone(), Some(value)));
            }
            add(
                node,
                "memlock".to_owned(),
                host.memlock.as_ref().map(|lock| lock.limit.map_or("unlimited".to_owned(), |limit| limit.to_string())),
            );
            for port in &host.ports {
                add(node, format!("{} state", port.device), port.state.map(|state| state.to_string()));
                add(node, format!("{} rate", port.device), port.wire_rate().map(|rate| rate.to_string()));
            }
            for interface in host
                .interfaces
                .iter()
                .filter(|interface| interface.pci_address.is_some() || interface.best_address().is_some())
            {
                add(node, format!("{} MTU", interface.name), interface.mtu.map(|mtu| mtu.to_string()));
            }
            for card in host.pci.iter().filter(|device| device.kind == railcheck_model::PciKind::Network) {
                add(node, format!("{} PCIe link", card.address), card.link.map(|link| link.to_string()));
            }
        }
    }
    details
}

fn mpi_details(job: &MpiJob) -> impl Iterator<Item = (String, String)> {
    let MpiSummary { library, placement, between_nodes, within_node, .. } = mpi::summary(job);
    let transports = [(TRANSPORT_BETWEEN, between_nodes), (TRANSPORT_WITHIN, within_node)];
    let transports = transports
        .into_iter()
        .flat_map(|(name, all)| all.into_iter().map(move |transport| (name.to_owned(), transport.to_string())));
    let named = [
        ("MPI library", library.version),
        ("MPI library file", library.path),
        ("placement", placement.map(|placement| placement.to_string())),
    ];
    let named = named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    // Option by option, so that only those that differ are shown.
    let options = library.build.into_iter().flat_map(|(name, value)| match name.as_str() {
        "configure" => value
            .split(" --")
            .map(|option| {
                option.trim_start_matches('-').split_once('=').unwrap_or((option.trim_start_matches('-'), "yes"))
            })
            .map(|(option, value)| (format!("MPI built with --{option}"), value.to_owned()))
            .collect(),
        _ => vec![(format!("MPI's {name}"), value)],
    });
    named.chain(transports).chain(options).chain(job.variables.clone())
}

pub(super) fn differences(sides: [Details; 2]) -> Vec<Difference> {
    let mut values: BTreeMap<&String, [Vec<&str>; 2]> = BTreeMap::new();
    for (side, details) in sides.iter().enumerate() {
        details.iter().for_each(|(name, value)| values.entry(name).or_default()[side].push(value));
    }
    let joined = |values: &Vec<&str>| (!values.is_empty()).then(|| values.join(", "));
    let differing = values.into_iter().filter(|(_, [before, after])| before != after);
    let mut all: Vec<Difference> = differing
        .map(|(what, [before, after])| Difference {
            what: what.clone(),
            reference: joined(&before),
            subject: joined(&after),
        })
        .collect();
    // What both sides state tells more than what one leaves out.
    all.sort_by_key(|difference| {
        (!is_of_transport(difference), difference.reference.is_none() || difference.subject.is_none())
    });
    all
}
