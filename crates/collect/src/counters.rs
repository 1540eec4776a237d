//! The counters of errors and congestion. Reading an mlx5 counter is a firmware command, so only those that are
//! judged are read.

use std::collections::BTreeMap;

use railcheck_model::COUNTER_SYNONYMS;

use crate::Root;
use crate::interfaces::INTERFACES;
use crate::rdma::DEVICES;

pub type Counters = BTreeMap<String, u64>;

/// EFA has it for the whole device.
pub(crate) const UNANSWERED_COMMANDS: &str = "../../hw_counters/no_completion_cmds";

pub(crate) const ERRORS: [&str; 16] = [
    "counters/symbol_error",
    "counters/link_error_recovery",
    "counters/link_downed",
    "counters/port_rcv_errors",
    "counters/port_rcv_remote_physical_errors",
    "counters/local_link_integrity_errors",
    "counters/excessive_buffer_overrun_errors",
    "hw_counters/rx_icrc_encapsulated",
    "hw_counters/req_cqe_error",
    "hw_counters/req_cqe_flush_error",
    "hw_counters/resp_cqe_error",
    "hw_counters/resp_cqe_flush_error",
    "hw_counters/req_transport_retries_exceeded",
    "hw_counters/local_ack_timeout_err",
    "hw_counters/packet_seq_err",
    UNANSWERED_COMMANDS,
];

/// Only their growth under load says anything.
pub(crate) const CONGESTION: [&str; 11] = [
    "counters/port_xmit_wait",
    "counters/port_xmit_discards",
    "hw_counters/out_of_sequence",
    "hw_counters/roce_adp_retrans",
    "hw_counters/np_ecn_marked_roce_packets",
    "hw_counters/rp_cnp_handled",
    "hw_counters/rp_cnp_ignored",
    // Broadcom's.
    "hw_counters/rx_roce_discards",
    "hw_counters/tx_roce_discards",
    // Soft-RoCE's.
    "hw_counters/out_of_seq_request",
    "hw_counters/rcvd_seq_err",
];

/// An EFA port has none of the above. The first four came with its driver 2.17.
pub(crate) const EFA_LOSSES: [&str; 5] = [
    "hw_counters/retrans_pkts",
    "hw_counters/unresponsive_remote_events",
    "hw_counters/impaired_remote_conn_events",
    "hw_counters/retrans_timeout_events",
    "hw_counters/rx_drops",
];
const EFA_TOTALS: [&str; 2] = ["hw_counters/tx_pkts", "hw_counters/rx_pkts"];

/// Of the bytes sent and received, with the bytes of one count: InfiniBand's, EFA's and Pollara's.
pub(crate) const TRAFFIC: [([&str; 2], u8); 3] = [
    (["counters/port_xmit_data", "counters/port_rcv_data"], 4),
    (["hw_counters/tx_bytes", "hw_counters/rx_bytes"], 1),
    (["hw_counters/tx_rdma_ucast_bytes", "hw_counters/rx_rdma_ucast_bytes"], 1),
];

pub(crate) fn name_of(file: &str) -> &str {
    file.rsplit('/').next().unwrap_or(file)
}

/// The file, and then those in which other drivers count the same.
pub(crate) fn with_synonyms(file: &str) -> impl Iterator<Item = String> {
    let synonyms = COUNTER_SYNONYMS.iter().filter(move |(_, usual)| *usual == name_of(file));
    std::iter::once(file.to_owned()).chain(synonyms.map(|(own, _)| format!("hw_counters/{own}")))
}

fn read(root: &Root, folder: &str, files: &[&str]) -> Counters {
    let read = |file: &&str| {
        let count = with_synonyms(file).find_map(|file| root.parse(&format!("{folder}/{file}")))?;
        Some((name_of(file).to_owned(), count))
    };
    files.iter().filter_map(read).collect()
}

pub(crate) fn of_port(root: &Root, device: &str, port: u8) -> Counters {
    let folder = format!("{DEVICES}/{device}/ports/{port}");
    let mut counters = read(root, &folder, &ERRORS);
    // Other drivers have some of these names too.
    if counters.contains_key(name_of(UNANSWERED_COMMANDS)) {
        counters.extend(read(root, &folder, &[&EFA_LOSSES[..], &EFA_TOTALS].concat()));
    }
    counters
}

pub(crate) fn of_interface(root: &Root, name: &str) -> Counters {
    let mut counters = read(root, &format!("{INTERFACES}/{name}"), &["statistics/rx_crc_errors"]);
    counters.extend(
        root.parse(&format!("{INTERFACES}/{name}/carrier_down_count")).map(|count| ("link_downed".to_owned(), count)),
    );
    counters
}

/// Those whose growth during a test matters, of an RDMA port and of the physical interfaces that it runs on.
pub fn watched_counters(root: &Root, port: Option<(&str, u8)>, interfaces: &[String]) -> Counters {
    let mut counters = Counters::new();
    for name in interfaces {
        let missed = read(root, &format!("{INTERFACES}/{name}"), &["statistics/rx_missed_errors"]);
        for (counter, count) in of_interface(root, name).into_iter().chain(missed) {
            let total = counters.entry(counter).or_default();
            *total = total.saturating_add(count);
        }
    }
    if let Some((device, port)) = port {
        counters.extend(of_port(root, device, port));
        counters.extend(read(root, &format!("{DEVICES}/{device}/ports/{port}"), &CONGESTION));
    }
    // Closing a test's queue pairs flushes their work, which these count.
    counters.retain(|name, _| !name.contains("_cqe_") && !EFA_TOTALS.map(name_of).contains(&name.as_str()));
    counters
}
