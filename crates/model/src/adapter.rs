//! The families of RDMA adapters. They differ in their tools, their counters, and in whether railcheck can drive them.

use crate::named_enum;

named_enum! {
    AdapterFamily {
        Mellanox = "Mellanox",
        Broadcom = "Broadcom",
        Pollara = "Pollara",
        Efa = "EFA",
        OmniPath = "Omni-Path",
        Usnic = "usNIC",
        Other = "other",
    }
}

impl AdapterFamily {
    /// Of a PCI function's kernel driver.
    pub fn of_driver(driver: &str) -> Self {
        match driver {
            "mlx5_core" | "mlx4_core" => Self::Mellanox,
            "bnxt_en" | "bng_en" => Self::Broadcom,
            "ionic" => Self::Pollara,
            "efa" => Self::Efa,
            "hfi1" => Self::OmniPath,
            "enic" => Self::Usnic,
            _ => Self::Other,
        }
    }

    /// By the name that the kernel gives a device. rdma-core renames those of RoCE to `roce...`, which says nothing;
    /// Omni-Path's to `opa...`; and to `rdma...` those that are of no standard kind, which leaves EFA.
    pub fn of_device_name(name: &str) -> Option<Self> {
        const STARTS: [(&str, AdapterFamily); 9] = [
            ("mlx", AdapterFamily::Mellanox),
            ("bnxt_re", AdapterFamily::Broadcom),
            ("bng_re", AdapterFamily::Broadcom),
            ("ionic", AdapterFamily::Pollara),
            ("efa", AdapterFamily::Efa),
            ("rdmap", AdapterFamily::Efa),
            ("hfi1", AdapterFamily::OmniPath),
            ("opap", AdapterFamily::OmniPath),
            ("usnic", AdapterFamily::Usnic),
        ];
        STARTS.into_iter().find(|(start, _)| name.starts_with(start)).map(|(_, family)| family)
    }
}

/// Other drivers' counters, each with mlx5's name for the same thing, which is the name that rules and site files use.
/// From bnxt_re/hw_counters.c and efa_verbs.c in Linux, and for Pollara from AMD's device-metrics-exporter.
pub const COUNTER_SYNONYMS: [(&str, &str); 19] = [
    // Broadcom. Recent kernels have mlx5's names too.
    ("max_retry_exceeded", "req_transport_retries_exceeded"),
    ("to_retransmits", "local_ack_timeout_err"),
    ("seq_err_naks_rcvd", "packet_seq_err"),
    ("oos_drop_count", "out_of_sequence"),
    ("res_oos_drop_count", "out_of_sequence"),
    ("rx_ecn_marked_pkts", "np_ecn_marked_roce_packets"),
    ("rx_cnp_pkts", "rp_cnp_handled"),
    // Pollara. "outouf" is its firmware's spelling.
    ("req_tx_retry_excd_err", "req_transport_retries_exceeded"),
    ("req_rx_cqe_err", "req_cqe_error"),
    ("req_rx_cqe_flush", "req_cqe_flush_error"),
    ("resp_rx_cqe_err", "resp_cqe_error"),
    ("resp_rx_cqe_flush", "resp_cqe_flush_error"),
    ("tx_rdma_ack_timeout", "local_ack_timeout_err"),
    ("req_rx_pkt_seq_err", "packet_seq_err"),
    ("resp_rx_outouf_seq", "out_of_sequence"),
    ("rx_rdma_ecn_pkts", "np_ecn_marked_roce_packets"),
    ("rx_rdma_cnp_pkts", "rp_cnp_handled"),
    ("resp_rx_outof_buf", "out_of_buffer"),
    ("rx_out_of_buffer", "out_of_buffer"),
];

/// The name that rules know an RDMA counter by.
pub fn usual_counter_name(name: &str) -> &str {
    COUNTER_SYNONYMS.iter().find(|(own, _)| *own == name).map_or(name, |(_, usual)| usual)
}
