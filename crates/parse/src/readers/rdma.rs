//! iproute2's `rdma link` and `rdma statistic`: a port, then names and values.

use railcheck_model::{LinkLayer, Port, UnreadKind, usual_counter_name};

use super::ports::{shared_port, state};
use super::{Format, Line, Reader, Role};
use crate::sink::Sink;
use crate::text::{excerpt, integer, is_integer, pattern, words};

pub(super) const FORMAT: Format = Format {
    starts: Some(|text| text.starts_with("link ")),
    ..Format::new::<Rdma>("rdma", Role::Block, &["physical_state "])
};

/// Broadcom's driver has some 200 counters.
const MAX_WORDS: usize = 2048;

pattern!(
    /// The second form is from before iproute2 5.3.
    PORT = r"^(?:link ([\w.-]+)/(\d+)|\d+/\d+: ([\w.-]+)/(\d+):)(?:$|\s+(?:state|\w+_\w+)\s)"
);
pattern!(
    /// The counters of mlx5 and EFA that the rules judge or know to be harmless.
    KNOWN = r"^(?:re(?:q|sp)_\w+|rx_\w+_requests|out_of_(?:buffer|sequence)|(?:rnr_nak_retry|packet_seq|implied_nak_seq|local_ack_timeout)_err|rx_icrc_encapsulated|rx_drops|[rt]x_pkts|retrans_\w+|unresponsive_remote_events|impaired_remote_conn_events)$"
);
pattern!(LOSS = r"(?i)err|drop|discard|timeout|fail|exceeded");

#[derive(Default)]
struct Rdma {
    /// The device, its port, and the line.
    port: Option<(String, u8, usize)>,
    node: Option<String>,
    words: Vec<String>,
    last_index: usize,
    has_result: bool,
}

impl Reader for Rdma {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let mut rest = line.text;
        if let Some(found) = PORT.captures(line.text) {
            self.finish(sink);
            let Some((device, number)) = found.get(1).or(found.get(3)).zip(found.get(2).or(found.get(4))) else {
                return false;
            };
            self.port = integer(number.as_str()).map(|number| (excerpt(device.as_str()), number, line.number));
            (self.node, rest) = (line.node.map(str::to_owned), line.text[number.end()..].trim_start_matches(':'));
        } else if self.port.is_none() || line.index > self.last_index + 2 || !self.is_continued_by(line.text) {
            return false;
        }
        self.last_index = line.index;
        self.words.extend(words(rest).take(MAX_WORDS - self.words.len()).map(excerpt));
        true
    }

    fn finish(&mut self, sink: &mut Sink) -> bool {
        let (Some((device, number, line)), words) = (self.port.take(), std::mem::take(&mut self.words)) else {
            return self.has_result;
        };
        let fields = words.as_chunks().0.iter().map(|[name, value]| (name.as_str(), value.as_str()));
        let value = |wanted: &str| fields.clone().find(|(name, _)| *name == wanted).map(|(_, value)| value);
        let counts =
            fields.clone().filter_map(|(name, value)| Some((usual_counter_name(name), integer::<u64>(value)?)));
        let (known, others): (Vec<_>, Vec<_>) = counts.partition(|(name, _)| KNOWN.is_match(name));
        for (name, count) in others.into_iter().filter(|(name, count)| *count > 0 && LOSS.is_match(name)) {
            sink.unread(
                UnreadKind::Figures,
                "railcheck has no rule for these counters",
                line,
                &format!("{device} {name} {count}"),
            );
        }
        self.has_result |= !words.is_empty();
        let new_state = value("state").and_then(state);
        let is_repeat =
            |port: &Port| new_state.is_some() && port.state.is_some() && port.rate.is_none() && port.mtu.is_none();
        let line = Line { number: line, node: self.node.as_deref(), ..Line::default() };
        let Some(port) = shared_port((&device, number), &line, sink, is_repeat) else { return true };
        for (name, count) in known {
            let most = port.counters.entry(name.to_owned()).or_default();
            *most = count.max(*most);
        }
        // Of two readings of one port, a healthy one hides no fault.
        if new_state.is_some() && (port.state.is_none() || port.is_active()) {
            (port.state, port.physical_state) = (new_state, value("physical_state").map(camel_case));
            port.layer = port
                .layer
                .or(value("lid").map(|_| LinkLayer::InfiniBand))
                .or(value("netdev").map(|_| LinkLayer::Ethernet));
            (port.lid, port.manager_lid) = (value("lid").and_then(integer), value("sm_lid").and_then(integer));
            port.interface = value("netdev").map(str::to_owned);
        }
        self.has_result
    }
}

impl Rdma {
    /// With `-p` each counter has a line, and mail programs wrap the others.
    fn is_continued_by(&self, text: &str) -> bool {
        let mut name = self.words.last().filter(|_| self.words.len() % 2 == 1).map(String::as_str);
        let is_name = |word: &str| {
            let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            is_plain
                && (word.contains('_')
                    || word.contains("ip")
                    || ["state", "lid", "lmc", "netdev", "lifespan"].contains(&word))
        };
        words(text).all(|word| match name.take() {
            Some(name) => is_integer(word) || name.ends_with("state") || name == "netdev",
            None => is_name(name.insert(word)),
        })
    }
}

/// LINK_UP as the driver words it.
fn camel_case(name: &str) -> String {
    let capitalised = |part: &str| part.chars().take(1).chain(part.to_lowercase().chars().skip(1)).collect::<String>();
    name.split('_').map(capitalised).collect()
}
