//! Stand-ins for IP addresses, and the removal of hardware addresses.
//!
//! Addresses that shared a /16, a /24 or a /64 still do, and a link-local one stays so: findings depend on that.

use std::collections::HashMap;
use std::hash::Hash;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use railcheck_collect::{REMOVED, pattern};
use regex::{Captures, Regex};

const NO_MAC: &str = "xx:xx:xx:xx:xx:xx";
/// 240.0.0.0/4 is reserved (RFC 1112), so a stand-in is not taken for a real address.
const IPV4_BASE: u32 = 240 << 24;
const IPV6_BASE: u64 = 0xfd00 << 48;
const LINK_LOCAL: u64 = 0xfe80 << 48;

/// None of these asks for a word's edge, since an underscore or a letter may come right before an address.
static DOTTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\d+)\.(\d+)\.(\d+)\.(\d+)((?:\.\d+)*)"));
static DASHED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d+(?:[-_]\d+){3,}"));
static WITH_COLONS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"([G-Zg-z][A-Za-z]*:)?([\dA-Fa-f]*:[\dA-Fa-f]*:[\dA-Fa-f:]*(?:\.\d+)*)"));
static PCI_OR_TIME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:[\da-fA-F]{4,8}:[\da-fA-F]{2}:[\da-fA-F]{2}(?:\.\d)?|(?:\d{4}:)?\d\d?:\d\d:\d\d(?:[:.]\d+)?)$")
});
/// With dashes; as Cisco writes it; or bare, as are a GUID and a UUID. A kernel's pointer starts with ffff or 0000.
static HARDWARE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{2}(?:[-_][\da-f]{2}){5,}|[\da-f]{4}(?:\.[\da-f]{4}){2,}
        |(?P<bare>[\da-f]{12,})",
    )
});

#[derive(Default)]
pub(super) struct Addresses {
    networks_16: HashMap<[u8; 2], u64>,
    networks_24: HashMap<[u8; 2], HashMap<u8, u64>>,
    prefixes: HashMap<u64, u64>,
    interface_ids: HashMap<u64, u64>,
    bare_ids: HashMap<String, u64>,
    /// The real address of each stand-in.
    pub key: HashMap<String, String>,
}

/// From 1, in the order of first sight.
fn number<K: Eq + Hash>(numbers: &mut HashMap<K, u64>, key: K) -> u64 {
    let next = numbers.len() as u64 + 1;
    *numbers.entry(key).or_insert(next)
}

impl Addresses {
    pub(super) fn replace(&mut self, text: &str) -> String {
        let text = WITH_COLONS.replace_all(text, |found: &Captures| {
            let label = found.get(1).map_or("", |label| label.as_str());
            format!("{label}{}", self.with_colons(&found[2]))
        });
        let text = DOTTED.replace_all(&text, |found: &Captures| {
            // A version may have more parts, or zeros in front. With both it is no address with a port.
            let is_version = !found[5].is_empty() && (1..=4).any(|part| is_padded(&found[part]));
            match ipv4([&found[1], &found[2], &found[3], &found[4]]) {
                Some(address) if !is_version => format!("{}{}", self.ipv4(address), &found[5]),
                _ => found[0].to_owned(),
            }
        });
        let text = HARDWARE.replace_all(&text, |found: &Captures| match found.name("bare").map(|bare| bare.as_str()) {
            Some(bare) if is_number_or_pointer(bare) => bare.to_owned(),
            // An interface may be named after one, and two must keep different names.
            Some(bare) => format!("id{}", number(&mut self.bare_ids, bare.to_lowercase())),
            None => REMOVED.to_owned(),
        });
        text.into_owned()
    }

    fn with_colons(&mut self, run: &str) -> String {
        // A lone colon at either end is punctuation.
        let start = usize::from(run.starts_with(':') && !run.starts_with("::"));
        let end = run.len() - usize::from(run.ends_with(':') && !run.ends_with("::"));
        let core = &run[start..end];
        let groups: Vec<&str> = core.split(':').collect();
        let wide_groups = groups.iter().filter(|group| matches!(group.len(), 3 | 4)).count();
        // Such as C++'s `std::bad_alloc`.
        let is_words = !core.contains(|c: char| c.is_ascii_digit()) && wide_groups < 2 && groups.len() < 6;
        let replaced = match core.parse::<Ipv6Addr>() {
            _ if is_words || PCI_OR_TIME.is_match(core) => core.to_owned(),
            Ok(address) => self.ipv6(address).to_string(),
            Err(_) if groups.len() == 6 && groups.iter().all(|group| group.len() == 2) => NO_MAC.to_owned(),
            // A GUID, an IPoIB address, a GID in bytes, or a piece of an IPv6 address.
            Err(_) if groups.len() >= 6 || (groups.len() >= 3 && wide_groups >= 2) => REMOVED.to_owned(),
            Err(_) => core.to_owned(),
        };
        format!("{}{replaced}{}", &run[..start], &run[end..])
    }

    fn ipv4(&mut self, address: Ipv4Addr) -> Ipv4Addr {
        let [first, second, third, last] = address.octets();
        let is_mask = first == 255;
        if address.is_loopback() || address.is_link_local() || address.is_unspecified() || is_mask {
            return address;
        }
        let network = (number(&mut self.networks_16, [first, second]) - 1) as u32;
        let subnet = (number(self.networks_24.entry([first, second]).or_default(), third) - 1) as u32;
        let stand_in = Ipv4Addr::from_bits(IPV4_BASE | (network & 0xfff) << 16 | subnet << 8 | u32::from(last));
        self.key.insert(stand_in.to_string(), address.to_string());
        stand_in
    }

    /// One that holds an IPv4 address is printed with dots, and is then replaced as that.
    fn ipv6(&mut self, address: Ipv6Addr) -> Ipv6Addr {
        if address.is_loopback() || address.is_unspecified() || address.to_ipv4_mapped().is_some() {
            return address;
        }
        let prefix = if address.is_unicast_link_local() {
            LINK_LOCAL
        } else {
            IPV6_BASE | number(&mut self.prefixes, (address.to_bits() >> 64) as u64)
        };
        let interface_id = match address.to_bits() as u64 {
            0 => 0,
            id => number(&mut self.interface_ids, id),
        };
        let stand_in = Ipv6Addr::from_bits(u128::from(prefix) << 64 | u128::from(interface_id));
        self.key.insert(stand_in.to_string(), address.to_string());
        stand_in
    }
}

/// An IPv4 address as a cloud puts it into a host's name, such as ip-172-20-3-43.
pub(super) fn without_dashed_addresses(text: &str) -> String {
    let replaced = DASHED.replace_all(text, |found: &Captures| {
        let parts: Vec<&str> = found[0].split(['-', '_']).collect();
        let has_address = parts.array_windows().any(|parts| ipv4(*parts).is_some());
        if has_address { REMOVED } else { &found[0] }.to_owned()
    });
    replaced.into_owned()
}

fn ipv4(parts: [&str; 4]) -> Option<Ipv4Addr> {
    let [a, b, c, d] = parts.map(|part| part.parse().ok());
    Some(Ipv4Addr::new(a?, b?, c?, d?))
}

fn is_padded(number: &str) -> bool {
    number.len() > 1 && number.starts_with('0')
}

fn is_number_or_pointer(digits: &str) -> bool {
    let is_pointer = digits.len() == 16 && (digits.starts_with("ffff") || digits.starts_with("0000"));
    is_pointer || digits.bytes().all(|digit| digit.is_ascii_digit())
}
