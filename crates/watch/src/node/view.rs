//! A node as the terminal and Prometheus show it.

use std::collections::HashMap;

use railcheck_model::*;

use super::Node;
use super::link::Link;
use crate::clock::{Clock, Millis};
use crate::tracker::Place;

impl Node {
    /// Values are those of now if there is a sample from `since` on.
    pub(crate) fn view(&self, since: Millis, clock: Clock, verdicts: &HashMap<&Place, Verdict>) -> NodeView {
        let verdict = |identity: &str| verdicts.get(&Place::new(&self.name, identity)).copied();
        let mut devices = Vec::new();
        for (index, (part, identity)) in self.layout.parts.iter().zip(&self.identities).enumerate() {
            let value = |name: &str| self.values[self.layout.find(index, name)?];
            let links = || self.links.iter().filter(|link| link.identity == *identity && link.now.index.is_some());
            let state = match (links().next().filter(|link| link.now.index == Some(index)), part.kind) {
                (Some(link), _) => link_state(link, value(Channel::STATE)),
                (None, PartKind::Gpu) => match value(Channel::LOST) {
                    Some(0) => DeviceState::Up,
                    Some(_) => DeviceState::Down,
                    None => DeviceState::Unread,
                },
                _ => continue,
            };
            let bits_per_s = links().map(|link| link.bits_per_s(since)).reduce(f64::max).filter(|_| part.is_link());
            devices.push(DeviceView { part: index, state, bits_per_s, verdict: verdict(identity) });
        }
        NodeView {
            name: self.name.clone(),
            last_sample: self.contact.last_sample.map(|time| clock.wall(time)),
            is_current: self.contact.last_sample >= Some(since),
            layout: self.layout.clone(),
            values: self.values.clone(),
            devices,
            jobs: self.jobs.iter().filter(|(_, (_, ended))| ended.is_none()).map(|(name, _)| name.clone()).collect(),
        }
    }
}

fn link_state(link: &Link, state: Option<i64>) -> DeviceState {
    match state {
        None => DeviceState::Unread,
        Some(Channel::ACTIVE) => DeviceState::Up,
        Some(Channel::DOWN) if !link.was_up => DeviceState::Unused,
        Some(_) => DeviceState::Down,
    }
}
