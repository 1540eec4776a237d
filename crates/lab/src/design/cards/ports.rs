//! /sys/class/infiniband and its device files.

use std::net::Ipv6Addr;

use anyhow::Result;

use super::{Device, Driver, Fault, Network, Node};

/// Those of mlx5 that railcheck reads.
const COUNTERS: [(&str, &str); 2] = [
    (
        "counters",
        "symbol_error link_error_recovery link_downed port_rcv_errors port_rcv_remote_physical_errors \
         local_link_integrity_errors excessive_buffer_overrun_errors port_xmit_wait port_xmit_discards port_xmit_data \
         port_rcv_data",
    ),
    (
        "hw_counters",
        "rx_icrc_encapsulated req_cqe_error req_cqe_flush_error resp_cqe_error resp_cqe_flush_error \
         req_transport_retries_exceeded local_ack_timeout_err packet_seq_err out_of_sequence roce_adp_retrans \
         np_ecn_marked_roce_packets rp_cnp_handled rp_cnp_ignored",
    ),
];

/// Of Linux 6.8, which has none of mlx5's names.
const BROADCOM_COUNTERS: [(&str, &str); 1] = [(
    "hw_counters",
    "rx_pkts rx_bytes tx_pkts tx_bytes rx_roce_discards tx_roce_discards max_retry_exceeded to_retransmits \
     seq_err_naks_rcvd oos_drop_count rx_ecn_marked_pkts rx_cnp_pkts",
)];
const EFA_COUNTERS: [(&str, &str); 1] = [(
    "hw_counters",
    "rx_pkts rx_bytes tx_pkts tx_bytes rx_drops rdma_read_wr_err rdma_write_wr_err retrans_pkts retrans_timeout_events \
     unresponsive_remote_events impaired_remote_conn_events",
)];

fn groups(address: Ipv6Addr) -> String {
    address.segments().map(|group| format!("{group:04x}")).join(":")
}

impl Node<'_> {
    /// `second` is the folder of a bond's other function.
    pub(super) fn write_device(&self, device: &Device, second: Option<&str>) -> Result<()> {
        let (tree, cards) = (self.tree, device.cards);
        let folder = self.write_card_files(device, &device.name)?;
        let port = format!("{folder}/ports/1");
        self.write_port(device, &port, &cards.rate)?;
        let counters: &[(&str, &str)] = match cards.driver {
            Driver::Mlx5 => &COUNTERS,
            Driver::BnxtRe => &BROADCOM_COUNTERS,
            Driver::Efa => &EFA_COUNTERS,
        };
        if cards.is_efa() {
            let unanswered = if device.fault == Some(Fault::EfaSilent) { "1" } else { "0" };
            tree.write(&folder, &[("hw_counters/no_completion_cmds", unanswered), ("hw_counters/cmds_err", "0")])?;
        }
        for (folder, names) in counters {
            tree.write(&format!("{port}/{folder}"), &names.split(' ').map(|name| (name, "0")).collect::<Vec<_>>())?;
        }
        let verbs = format!("uverbs-{}", device.name);
        tree.write(&format!("sys/class/infiniband_verbs/{verbs}"), &[("ibdev", &device.name)])?;
        if device.is_ours {
            tree.write("dev/infiniband", &[(&verbs, "")])?;
            if let Some((interface, address)) = self.write_interfaces(device, second)? {
                let gids = [self.link_local(device), self.link_local(device), address, address];
                for (index, gid) in gids.into_iter().enumerate().filter(|(_, gid)| !gid.is_unspecified()) {
                    let kind = ["IB/RoCE v1", "RoCE v2"][index % 2];
                    tree.write(&format!("{port}/gids"), &[(&index.to_string(), &groups(gid))])?;
                    tree.write(&format!("{port}/gid_attrs/types"), &[(&index.to_string(), kind)])?;
                    tree.write(&format!("{port}/gid_attrs/ndevs"), &[(&index.to_string(), &interface)])?;
                }
            }
        }
        if cards.network == Network::Nvswitches {
            tree.write(&device.folder, &[("vpd", "SMDL=SW_MNG")])?;
        }
        if let Some(planes) = cards.planes {
            let folder = self.write_card_files(device, &format!("smi{}", device.serial))?;
            for plane in 1..=planes {
                self.write_port(device, &format!("{folder}/ports/{plane}"), "200 Gb/sec (1X XDR)")?;
            }
        }
        Ok(())
    }

    fn guid(&self, card: usize) -> u64 {
        0xa088_c203_0000_0000 | (self.number as u64) << 16 | (card as u64) << 4
    }

    fn link_local(&self, device: &Device) -> Ipv6Addr {
        Ipv6Addr::from_bits(0xfe80 << 112 | u128::from(self.guid(device.serial)))
    }

    fn write_card_files(&self, device: &Device, name: &str) -> Result<String> {
        let (cards, folder) = (device.cards, format!("{}/infiniband/{name}", device.folder));
        // All functions of a card have one system image: those of one bus, or both halves of Socket Direct.
        let address =
            if cards.socket_direct { &cards.addresses[0] } else { device.folder.rsplit('/').next().unwrap_or("") };
        let card = usize::from_str_radix(&address[..7].replace(':', ""), 16)? % 0xfff;
        let system_guid = groups(Ipv6Addr::from_bits(self.guid(card).into()));
        let guid = ("sys_image_guid", &system_guid[20..]);
        let files: &[(&str, &str)] = match cards.driver {
            Driver::Mlx5 => &[
                ("hca_type", &cards.chip),
                ("board_id", &cards.board),
                ("fw_ver", "28.43.2026"),
                ("node_type", "1: CA"),
                guid,
            ],
            Driver::BnxtRe => &[
                ("hca_type", "Broadcom NetXtreme-C/E RoCE Driver HCA"),
                ("fw_ver", "230.2.49.0"),
                ("node_type", "1: CA"),
                guid,
            ],
            Driver::Efa => {
                &[("fw_ver", "0.0.0.0"), ("node_type", "7: unspecified"), ("sys_image_guid", "0000:0000:0000:0000")]
            }
        };
        self.tree.write(&folder, files)?;
        self.tree.link(&folder, "device", &device.folder)?;
        self.tree.link("sys/class/infiniband", name, &folder)?;
        Ok(folder)
    }

    fn write_port(&self, device: &Device, folder: &str, rate: &str) -> Result<()> {
        let is_ethernet = device.cards.is_ethernet();
        let [lid, manager] = match device.cards.network {
            _ if is_ethernet || device.cards.is_efa() => [0, 0],
            _ if !device.is_up => [0xffff, 0],
            Network::Infiniband(manager) => [100 * self.number + device.serial, manager.into()],
            _ => [1 + device.serial, 1],
        };
        // A port without a link shows the lowest rate that its driver can name.
        let [state, physical, rate] = match (device.is_up, is_ethernet) {
            (true, _) => ["4: ACTIVE", "5: LinkUp", rate],
            (false, true) => ["1: DOWN", "3: Disabled", "40 Gb/sec (4X QDR)"],
            (false, false) => ["1: DOWN", "2: Polling", "10 Gb/sec (4X SDR)"],
        };
        let layer = match device.cards.driver {
            Driver::Efa => "Unknown",
            _ if is_ethernet => "Ethernet",
            _ => "InfiniBand",
        };
        let gid = if is_ethernet { Ipv6Addr::UNSPECIFIED } else { self.link_local(device) };
        self.tree.write(
            folder,
            &[
                ("state", state),
                ("phys_state", physical),
                ("rate", rate),
                ("link_layer", layer),
                ("lid", &format!("{lid:#x}")),
                ("sm_lid", &format!("{manager:#x}")),
                ("pkeys/0", "0xffff"),
                ("gids/0", &groups(gid)),
            ],
        )
    }
}
