//! PCIe links that run under their best, and what that costs.

use std::collections::HashSet;

use railcheck_model::{
    BitRate, Grading, Host, LinkRate, PciDevice, PciKind, PcieLink, Subject, Table, Verdict, percent,
};

use super::Context;
use super::ceiling::{Framing, Limit};
use super::setting::Setting;
use crate::rule::{Output, Remedy, host_subject};

/// A card, and what its live ports can carry.
pub(crate) struct Card<'a> {
    pub host: &'a Host,
    pub device: &'a PciDevice,
    /// As its owner knows it: mlx5_3 or eth0, or failing that its address.
    pub name: &'a str,
    pub port_rates: Vec<BitRate>,
    kind: PciKind,
}

impl<'a> Card<'a> {
    pub(crate) fn all(host: &'a Host) -> Vec<Self> {
        let mut slots = HashSet::new();
        // Lines cut from lspci have no address, and no kind.
        let moves_data = |device: &&PciDevice| {
            device.address.is_empty() || matches!(device.kind, PciKind::Network | PciKind::Gpu | PciKind::Storage)
        };
        let physical = host.pci.iter().filter(moves_data).filter(|device| !device.virtual_function);
        physical
            .filter(|device| device.address.is_empty() || slots.insert(device.slot()))
            .map(|device| Self::new(host, device))
            .collect()
    }

    fn new(host: &'a Host, device: &'a PciDevice) -> Self {
        let is_own = |address: &Option<String>| {
            let function = address.as_deref().and_then(|address| host.pci_device(address));
            function.is_some_and(|function| function.slot() == device.slot() && !function.virtual_function)
        };
        let ports = || host.ports.iter().filter(|port| is_own(&port.pci_address));
        let interfaces = || host.interfaces.iter().filter(|interface| is_own(&interface.pci_address));
        let mut port_rates: Vec<BitRate> = ports().filter_map(Limit::of_port).map(|limit| limit.rate).collect();
        if ports().next().is_none() {
            // A VLAN has its port's address, and is no second port.
            let mut functions = HashSet::new();
            let live = interfaces().filter(|interface| interface.up && functions.insert(&interface.pci_address));
            let payload = |speed: BitRate| Limit::link(LinkRate::Label(speed), None, Framing::Tcp(9000)).rate;
            port_rates.extend(live.filter_map(|interface| interface.speed).map(payload));
        }
        let names = ports().map(|port| &port.device).chain(interfaces().map(|interface| &interface.name));
        Self {
            host,
            device,
            name: names.chain([&device.address]).next().map_or("", String::as_str),
            port_rates,
            kind: device.kind,
        }
    }

    /// A paste does not say which port is on which card, nor what a nameless device is.
    fn with_guesses(mut self, setting: &Setting) -> Self {
        if !self.host.pasted {
            return self;
        }
        if self.device.address.is_empty() {
            let idles = self.device.link.is_some_and(|link| link.generation == 1);
            let is_gpu = idles || (setting.gpu.is_some() && setting.card.is_none() && setting.link.is_none());
            self.kind = if is_gpu { PciKind::Gpu } else { PciKind::Network };
        }
        let link = setting
            .link
            .as_ref()
            .map(|link| Limit::link(link.value, setting.layer, Framing::rdma(setting.layer, None)).rate);
        // A card that could never carry the link is some other card.
        let fits = |rate: &BitRate| self.device.capable.is_some_and(|best| self.limit(best).rate / *rate > 0.8);
        self.port_rates = link.filter(|rate| self.kind == PciKind::Network && fits(rate)).into_iter().collect();
        self
    }

    pub(crate) fn subject(&self) -> Subject {
        Subject { device: Some(self.name.to_owned()).filter(|name| !name.is_empty()), ..host_subject(self.host) }
    }

    pub(crate) fn demand(&self) -> BitRate {
        self.port_rates.iter().copied().sum()
    }

    pub(crate) fn limit(&self, link: PcieLink) -> Limit {
        Limit::pcie(link, self.device.max_payload)
    }

    /// The share of the ports' rate that this link carries; infinite if no port is live.
    pub(crate) fn share(&self, link: PcieLink) -> f64 {
        if self.port_rates.is_empty() { f64::INFINITY } else { self.limit(link).rate / self.demand() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shortfall {
    Width,
    Speed,
}

impl Shortfall {
    /// The link with only this shortfall mended.
    fn mended(self, link: PcieLink, best: PcieLink) -> PcieLink {
        match self {
            Self::Width => PcieLink { lanes: link.lanes.max(best.lanes), ..link },
            Self::Speed => PcieLink { generation: link.generation.max(best.generation), ..link },
        }
    }
}

/// Reports each link between a card and the root that falls short in this way.
pub(crate) fn report_shortfalls(
    context: &Context,
    out: &mut Output,
    shortfall: Shortfall,
    [reseat, move_card]: [&Remedy; 2],
) {
    let setting = Setting::of(context.evidence, &Table::default());
    for card in context.evidence.hosts.iter().flat_map(Card::all).map(|card| card.with_guesses(&setting)) {
        for hop in card.host.pcie_hops(card.device) {
            let (Some(link), Some(capable)) = (hop.link, hop.capable) else { continue };
            let wanted = shortfall.mended(link, capable);
            let slot =
                card.host.pci_parent(hop).filter(|_| !card.host.virtual_machine).and_then(|parent| parent.capable);
            let slot_allows = slot.map(|slot| shortfall.mended(link, slot) != link);
            let own = hop.address == card.device.address;
            if wanted == link || (!own && slot_allows != Some(true)) {
                continue;
            }
            let place = match (own, hop.address.as_str()) {
                (_, "") => String::new(),
                (true, address) => format!(" at {address}"),
                (false, address) => format!(" at switch {address} above it"),
            };
            let name = if card.name.is_empty() { "the device" } else { card.name };
            let cost = Cost { card: &card, link, capable, shortfall, grading: context.grading };
            match cost.verdict(slot_allows) {
                Err(harmless) => out.note(format!("{name} runs at PCIe {link} of {capable}: {harmless}")),
                Ok(verdict) => {
                    let remedy = if slot_allows == Some(false) { move_card } else { reseat };
                    let limited = slot.filter(|_| slot_allows == Some(false)).map(|slot| format!(", in a {slot} slot"));
                    out.report(verdict, card.subject(), remedy)
                        .observed(format!("PCIe {link}{place}{}", limited.unwrap_or_default()))
                        .expected(format!("{wanted}; it can do {capable}"))
                        .why(cost.sum(wanted))
                        .with("address", &hop.address)
                        .shown_if(card.kind != PciKind::Gpu)
                        .origin(&hop.origin);
                }
            }
        }
    }
}

struct Cost<'a> {
    card: &'a Card<'a>,
    link: PcieLink,
    capable: PcieLink,
    shortfall: Shortfall,
    grading: Grading,
}

impl Cost<'_> {
    /// The error says why the shortfall is harmless.
    fn verdict(&self, slot_allows: Option<bool>) -> Result<Verdict, &'static str> {
        let Self { card, link, capable, shortfall, grading } = *self;
        let suffices = |link: PcieLink| card.share(link) >= grading.good;
        if card.kind == PciKind::Gpu && shortfall == Shortfall::Speed {
            return Err("an idle GPU slows its link, so read it again under load");
        }
        if suffices(link) {
            // Losing lanes that both ends have is damage, even where enough are left. Speed also drops to save power.
            let damaged = shortfall == Shortfall::Width && slot_allows != Some(false);
            return match (damaged, card.port_rates.is_empty()) {
                (true, _) => Ok(Verdict::Fair),
                (false, false) => Err("that is enough for its ports"),
                // A paste may well leave out the port that needs more.
                (false, true) if card.host.pasted && card.kind == PciKind::Network => Ok(Verdict::Fair),
                (false, true) => Err("no live port is known to need more"),
            };
        }
        if shortfall == Shortfall::Speed && suffices(Shortfall::Width.mended(link, capable)) {
            return Err("at full width that speed would be enough");
        }
        let holds_back_one_port = card.port_rates.iter().any(|rate| card.limit(link).rate / *rate < grading.good);
        Ok(if holds_back_one_port { Verdict::Bad } else { Verdict::Fair })
    }

    fn sum(&self, wanted: PcieLink) -> String {
        let (now, mended) = (self.card.limit(self.link), self.card.limit(wanted).rate);
        match self.card.port_rates.is_empty() {
            true => format!("{}; {wanted} would carry {mended}", now.sum),
            false => {
                let (share, demand) = (percent(self.card.share(self.link)), self.card.demand());
                format!("{}, {share} of the {demand} of its ports; {wanted} would carry {mended}", now.sum)
            }
        }
    }
}
