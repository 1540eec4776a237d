//! The counters of errors and congestion. Reading an mlx5 counter is a firmware command, so only those that are
//! judged are read.

use std::collections::BTreeMap;

use crate::Root;
use crate::interfaces::INTERFACES;
use crate::rdma::DEVICES;

pub type Counters = BTreeMap<String, u64>;

pub(crate) const ERRORS: [&str; 15] = [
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
];

/// Only their growth under load says anything. The last two are Soft-RoCE's.
pub(crate) const CONGESTION: [&str; 9] = [
    "counters/port_xmit_wait",
    "counters/port_xmit_discards",
    "hw_counters/out_of_sequence",
    "hw_counters/roce_adp_retrans",
    "hw_counters/np_ecn_marked_roce_packets",
    "hw_counters/rp_cnp_handled",
    "hw_counters/rp_cnp_ignored",
    "hw_counters/out_of_seq_request",
    "hw_counters/rcvd_seq_err",
];

fn read(root: &Root, folder: &str, files: &[&str]) -> Counters {
    let read = |path: &&str| Some((path.rsplit('/').next()?.to_owned(), root.parse(&format!("{folder}/{path}"))?));
    files.iter().filter_map(read).collect()
}

pub(crate) fn of_port(root: &Root, device: &str, port: u8) -> Counters {
    read(root, &format!("{DEVICES}/{device}/ports/{port}"), &ERRORS)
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
    counters.retain(|name, _| !name.contains("_cqe_"));
    counters
}
