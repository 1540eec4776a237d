//! ethtool: its plain output, and -g, -l, -k, -a and -S.

use railcheck_model::{BitRate, Interface, LinkRate, Port, PortState, UnreadKind};

use super::{Format, Line, Reader, Role};
use crate::sink::Sink;
use crate::text::{excerpt, field, integer, pattern};

pub(super) const FORMAT: Format = Format {
    starts: Some(|text| text.starts_with("rx_") || text.starts_with("tx_")),
    ..Format::new::<Ethtool>(
        "ethtool",
        Role::Block,
        &[
            " parameters for ",
            "Features for ",
            "Settings for ",
            "NIC statistics:",
            "rx_crc_errors",
            "rx_fcs_err_frames",
            "frames_rx_bad_fcs",
            "rx_symbol_err",
            "link_down_events",
            "rx_corrected_bits",
            "rx_err_lane",
            "rx_discards_phy",
        ],
    )
};

pattern!(
    HEADING =
        r"^(?:(Ring|Channel|Pause|Coalesce|Offload) parameters|(Features|Settings)) for (\S+):$|^NIC statistics:$"
);
pattern!(OTHER = r"^(?:[\w .\[\]/-]{2,48}:(?:\s|$)|\d+base\S+)");

pattern!(COUNTER = r"^\w+: \d+$");
pattern!(COMMAND = r"ethtool +(?:-S|--statistics) +([\w.-]+)");
pattern!(LOSS = r"err|drop|discard|out_of_buffer|timeout|miss");
pattern!(
    /// Bits that forward error correction repaired are normal on fast links, and nothing was lost.
    CORRECTED = r"(?:^|_)corrected|_err_lane_"
);

/// A counter of lost packets that no rule knows is unread if it has more than this share of all packets.
const LOSS_SHARE: f64 = 1e-5;

/// Those that the rules know, and their names for them.
const COUNTERS: [(&str, &str); 15] = [
    ("rx_packets", "rx_packets"),
    ("rx_packets_phy", "rx_packets"),
    ("rx_discards_phy", "rx_discards_phy"),
    ("rx_out_of_buffer", "rx_out_of_buffer"),
    ("rx_missed_errors", "rx_missed_errors"),
    ("rx_crc_errors", "rx_crc_errors"),
    ("rx_crc_errors_phy", "rx_crc_errors"),
    ("rx_symbol_err_phy", "symbol_error"),
    ("link_down_events_phy", "link_downed"),
    // Broadcom's bnxt_en.
    ("rx_total_frames", "rx_packets"),
    ("rx_stat_discard", "rx_discards_phy"),
    ("rx_fcs_err_frames", "rx_crc_errors"),
    ("link_down_events", "link_downed"),
    // Pollara's ionic.
    ("frames_rx_all", "rx_packets"),
    ("frames_rx_bad_fcs", "rx_crc_errors"),
];

#[derive(Default)]
struct Ethtool {
    section: String,
    name: String,
    /// Within rings and channels: 0 under the current settings, and 1 under the maximums.
    column: usize,
    last_index: usize,
    /// The most packets that a counter has so far. The totals come first.
    packets: u64,
    /// The sum over the priorities was read, and stands for them.
    has_all_discards: bool,
}

impl Reader for Ethtool {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        if let Some(heading) = HEADING.captures(line.text) {
            match (heading.get(1).or(heading.get(2)), heading.get(3)) {
                (Some(section), Some(name)) => {
                    section.as_str().clone_into(&mut self.section);
                    self.name = excerpt(name.as_str());
                }
                _ => self.begin_statistics(line),
            }
        } else if line.triggered && COUNTER.is_match(line.text) {
            // grep leaves no heading.
            if self.section != "Statistics" || line.index > self.last_index + 2 || self.is_of_another(line) {
                if !line.known && !line.caption.is_some_and(|caption| COMMAND.is_match(caption)) {
                    return false;
                }
                self.begin_statistics(line);
            }
            if let Some((name, value)) = field(line.text) {
                self.field(name, value, line, sink);
            }
        } else if self.section.is_empty()
            || line.index > self.last_index + 2
            || (line.known && !line.triggered)
            || !OTHER.is_match(line.text)
        {
            return false;
        } else if let Some((name, value)) = field(line.text) {
            self.field(name, value, line, sink);
        }
        self.last_index = line.index;
        true
    }
}

pattern!(OF_ONE_PRIORITY = r"^rx_prio\d_(?:buf_|cong_)?discards?$");

impl Ethtool {
    fn is_of_another(&self, line: &Line) -> bool {
        line.index > self.last_index + 1
            && line.caption.and_then(|caption| COMMAND.captures(caption)).is_some_and(|command| command[1] != self.name)
    }

    fn begin_statistics(&mut self, line: &Line) {
        "Statistics".clone_into(&mut self.section);
        (self.packets, self.has_all_discards) = (0, false);
        if let Some(command) = line.caption.and_then(|caption| COMMAND.captures(caption)) {
            self.name = excerpt(&command[1]);
        }
    }

    fn other_counter(&mut self, name: &str, count: u64, line: &Line, sink: &mut Sink) {
        let is_known = CORRECTED.is_match(name) || (self.has_all_discards && OF_ONE_PRIORITY.is_match(name));
        if LOSS.is_match(name) && !is_known && count as f64 > LOSS_SHARE * self.packets as f64 {
            let cause = "railcheck has no rule for these counters of lost packets";
            sink.unread(UnreadKind::Figures, cause, line.number, line.text);
        }
    }

    fn field(&mut self, name: &str, value: &str, line: &Line, sink: &mut Sink) {
        let (origin, number, column) = (sink.origin(line.number), integer::<u32>(value), self.column);
        let counter = COUNTERS.iter().find(|(printed, _)| *printed == name).map(|(_, known)| (*known).to_owned());
        if name.contains("packets") && !LOSS.is_match(name) {
            self.packets = self.packets.max(integer(value).unwrap_or(0));
        }
        self.has_all_discards |= name == "rx_discards_phy";
        match (self.section.as_str(), name) {
            (_, "Pre-set maximums") => return self.column = 1,
            (_, "Current hardware settings") => return self.column = 0,
            ("Ring" | "Pause", "RX" | "TX")
            | ("Channel", "Combined")
            | ("Settings", "Speed")
            | (_, "large-receive-offload") => {}
            _ if counter.is_some() => {}
            ("Statistics", _) => return self.other_counter(name, integer(value).unwrap_or(0), line, sink),
            ("Settings", "Link detected") if value.starts_with("no") => {
                return sink.unread_message(line.number, line.text);
            }
            _ => return,
        }
        let Some(host) = sink.host(line.node, |_| false) else { return };
        let place = host.interfaces.iter().position(|known| known.name == self.name).unwrap_or(host.interfaces.len());
        if place == host.interfaces.len() {
            host.interfaces.push(Interface { name: self.name.clone(), ..Interface::default() });
        }
        let interface = &mut host.interfaces[place];
        let tuning = interface.tuning.get_or_insert_default();
        tuning.origin.get_or_insert(origin.clone());
        // The maximum comes first; until the current value follows, it stands for both.
        let set = |pair: &mut Option<[u32; 2]>| {
            number.into_iter().for_each(|number| pair.get_or_insert([number; 2])[column] = number)
        };
        match (self.section.as_str(), name) {
            ("Ring", "RX") => set(&mut tuning.receive_ring),
            ("Ring", _) => set(&mut tuning.transmit_ring),
            ("Channel", _) => set(&mut tuning.channels),
            ("Pause", _) => tuning.pause = Some(value == "on" && tuning.pause != Some(false)),
            (_, "large-receive-offload") => {
                tuning.large_receive_offload = (!value.contains("fixed")).then_some(value.starts_with("on"))
            }
            (_, "Speed") => {
                interface.speed =
                    value.strip_suffix("Mb/s").and_then(integer::<u32>).map(|mbit| BitRate::mbit(mbit.into()));
                let (rate, layer, device) = (
                    interface.speed.map(LinkRate::Label),
                    Some(railcheck_model::LinkLayer::Ethernet),
                    self.name.clone(),
                );
                let port = Port {
                    interface: Some(device.clone()),
                    device,
                    number: 1,
                    state: Some(PortState::Active),
                    layer,
                    rate,
                    origin: Some(origin),
                    ..Port::default()
                };
                host.ports.extend(rate.map(|_| port));
            }
            _ => {
                // Of two readings of one counter, the greater stands.
                if let Some((counter, count)) = counter.zip(integer::<u64>(value)) {
                    let known = interface.counters.entry(counter).or_default();
                    *known = count.max(*known);
                }
            }
        }
    }
}
