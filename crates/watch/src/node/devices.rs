//! A node's devices and their channels, which are known again after a renaming or a reboot.

use std::collections::BTreeMap;
use std::sync::Arc;

use railcheck_model::*;
use railcheck_rules::watch::is_fault_count;

use super::link::Link;
use super::{Meaning, Node};
use crate::clock::Millis;

/// A part's identity and kind, and the channel's own name.
pub(super) type ChannelName = (String, PartKind, String);

fn name_of(identities: &[String], layout: &SampleLayout, channel: &Channel) -> ChannelName {
    (identities[channel.part].clone(), layout.parts[channel.part].kind, channel.name.clone())
}

impl Node {
    /// The last that were read.
    pub(super) fn named_values(&self, is_wanted: fn(Meaning) -> bool) -> Vec<(ChannelName, i64)> {
        let all = self.layout.channels.iter().zip(&self.last_read).zip(&self.meanings);
        all.filter(|((channel, _), meaning)| channel.part < self.identities.len() && is_wanted(**meaning))
            .filter_map(|((channel, value), _)| Some((name_of(&self.identities, &self.layout, channel), (*value)?)))
            .collect()
    }

    pub(crate) fn take_inventory(&mut self, inventory: Inventory, site: Option<&Site>, at: Millis) {
        let Inventory { mut host, mut layout, identities } = inventory;
        let mut known: BTreeMap<ChannelName, i64> = std::mem::take(&mut self.earlier_counts).into_iter().collect();
        known.extend(self.named_values(|_| true));
        self.last_read =
            layout.channels.iter().map(|channel| known.get(&name_of(&identities, &layout, channel)).copied()).collect();
        host.node = Some(self.name.clone());
        for gpu in &mut host.gpus {
            if let Some(old) = self.host.gpus.iter().find(|old| old.id == gpu.id && !self.is_coming_up()) {
                gpu.clone_from(old);
            }
        }
        let gone = self.host.gpus.iter().filter(|old| host.gpus.iter().all(|gpu| gpu.id != old.id));
        let lost = Some("it is no longer on the PCI bus".to_owned());
        let gone: Vec<Gpu> = gone.map(|old| Gpu { id: old.id.clone(), lost: lost.clone(), ..Gpu::default() }).collect();
        // After a reboot the same GPUs may have other addresses.
        let missing = self.host.gpus.len().saturating_sub(host.gpus.len());
        host.gpus.extend(gone.into_iter().take(missing));
        self.host = host;
        self.find_links(&layout, &identities, site);
        self.meanings = layout.channels.iter().map(|channel| self.meaning_of(&layout, channel)).collect();
        let probes = self.layout.channels.iter().filter(|channel| channel.part >= self.identities.len());
        for channel in probes {
            layout.add(&self.layout.parts[channel.part], &channel.name, channel.is_counter);
        }
        self.identities = identities;
        self.values.clear();
        self.set_layout(layout, at);
        self.needs_peers = true;
    }

    fn set_layout(&mut self, layout: SampleLayout, at: Millis) {
        self.values.resize(layout.channels.len(), None);
        self.last_read.resize(layout.channels.len(), None);
        self.meanings.resize(layout.channels.len(), Meaning::None);
        self.layout = Arc::new(layout);
        self.recorder.use_layout(self.layout.clone(), at);
    }

    /// A link is known again by its identity, or else by its name.
    fn find_links(&mut self, layout: &SampleLayout, identities: &[String], site: Option<&Site>) {
        let mut old = std::mem::take(&mut self.links);
        let groups = || site.into_iter().flat_map(|site| site.groups_of(Some(&self.name)));
        let is_left_out = |part: &Part| {
            let port = Port { device: part.device.clone(), number: part.port.unwrap_or(1), ..Port::default() };
            groups().any(|group| port.is_named_in(&group.uncabled))
                || site.is_some_and(|site| site.role_of(Some(&self.name), &port) == Some(Role::Internal))
        };
        let left_out: Vec<&String> =
            layout.parts.iter().zip(identities).filter(|(part, _)| is_left_out(part)).map(|(_, own)| own).collect();
        old.retain(|link| !is_left_out(&link.part) && !left_out.contains(&&link.identity));
        for (index, (part, identity)) in layout.parts.iter().zip(identities).enumerate() {
            if !part.is_link() || left_out.contains(&identity) {
                continue;
            }
            let known = old.iter().position(|link| link.identity == *identity && link.part.kind == part.kind);
            let known = known
                .or_else(|| old.iter().position(|link| link.part == *part && !identities.contains(&link.identity)));
            let mut link = known.map_or_else(|| Link::new(part.clone(), identity.clone()), |known| old.remove(known));
            (link.part, link.identity, link.now.index) = (part.clone(), identity.clone(), Some(index));
            self.links.push(link);
        }
        for mut gone in old.into_iter().filter(|link| link.was_up) {
            gone.now.index = None;
            self.links.push(gone);
        }
    }

    fn meaning_of(&self, layout: &SampleLayout, channel: &Channel) -> Meaning {
        let part = &layout.parts[channel.part];
        let link = self.links.iter().position(|link| link.now.index == Some(channel.part));
        let gpu = self.host.gpus.iter().position(|gpu| part.kind == PartKind::Gpu && gpu.id == part.device);
        match (link, gpu, channel.name.as_str()) {
            (Some(link), _, Channel::STATE) => Meaning::State(link),
            (Some(link), _, Channel::MEGABITS) => Meaning::Rate(link),
            (Some(link), _, Channel::LINK_DOWNS) => Meaning::Drops(link),
            (Some(link), _, Channel::SENT_BYTES) => Meaning::Bytes(link, 0),
            (Some(link), _, Channel::RECEIVED_BYTES) => Meaning::Bytes(link, 1),
            (Some(link), _, Channel::CORRECTED_BITS) => Meaning::Corrections(link),
            (Some(link), _, name) if is_fault_count(name) => Meaning::Damage(link),
            (_, Some(gpu), Channel::NVLINK_RECOVERIES) => Meaning::NvlinkRecoveries(gpu),
            (_, Some(gpu), _) => Meaning::Gpu(gpu),
            _ if part.kind == PartKind::Pci && channel.is_counter => Meaning::Pcie,
            _ => Meaning::None,
        }
    }

    /// The place of the first of a probed adapter's four channels.
    pub(crate) fn probe_channels(&self, device: &Part) -> Option<usize> {
        self.layout.find(self.layout.parts.iter().rposition(|part| part == device)?, Channel::PROBES_RECEIVED)
    }

    /// Call it between two blocks.
    pub(crate) fn add_probe_channels(&mut self, device: &Part, at: Millis) -> usize {
        let first = self.layout.channels.len();
        let mut layout = SampleLayout::clone(&self.layout);
        for (name, is_counter) in [
            (Channel::PROBES_RECEIVED, true),
            (Channel::PROBES_LOST, true),
            (Channel::NETWORK_MICROS, false),
            (Channel::HOST_MICROS, false),
        ] {
            layout.add(device, name, is_counter);
        }
        self.set_layout(layout, at);
        first
    }
}
