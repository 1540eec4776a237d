//! What each value of a sample changes.

use railcheck_model::*;
use railcheck_rules::watch::is_saturated;

use super::{BRING_UP, Court, Meaning, Node, gpu, judge};
use crate::clock::Millis;

/// What a sample showed that the rules have to see.
#[derive(Default)]
pub(super) struct News {
    pub has_new_inventory: bool,
    pub has_new_state: bool,
    pub dropped: Vec<usize>,
    pub damaged: Vec<usize>,
    /// Each is a channel or a GPU, and its growth.
    pub pcie_errors: Vec<(usize, u64)>,
    pub recoveries: Vec<(usize, u64)>,
}

impl Node {
    /// `first` is from `probe_channels`.
    pub(crate) fn record_probes(&mut self, first: usize, counts: &ProbeCounts, at: Millis) {
        let received: i64 = counts.paths.iter().map(|(_, received, ..)| i64::from(*received)).sum();
        let lost: i64 = counts.paths.iter().filter(|_| counts.was_steady).map(|(_, _, lost, _)| i64::from(*lost)).sum();
        let slowest = counts.paths.iter().filter_map(|(.., micros)| *micros).max().map(i64::from);
        let total = |channel: usize, more: i64| Some(self.last_read[channel].unwrap_or(0) + more);
        let values = [total(first, received), total(first + 1, lost), slowest, Some(counts.host_micros)];
        (first..).zip(values).for_each(|(channel, value)| self.record(channel, value, at));
    }

    fn record(&mut self, channel: usize, value: Option<i64>, at: Millis) {
        let old = std::mem::replace(&mut self.values[channel], value);
        if old != value {
            self.recorder.note(channel, old, value, at);
        }
        self.last_read[channel] = value.or(self.last_read[channel]);
    }

    pub(crate) fn take_sample(&mut self, sample: &Sample, at: Millis, court: &mut Court) {
        let before = self.contact.last_sample.or(self.contact.last_heard_before).map_or(at, |last| last.min(at));
        let has_new_inventory = sample.inventory.is_some();
        let mut news = News { has_new_inventory, has_new_state: has_new_inventory, ..News::default() };
        let channels = self.values.len();
        for &(channel, value) in sample.values.iter().filter(|(channel, _)| *channel < channels) {
            let old = self.last_read[channel];
            self.record(channel, value, at);
            if let Some(value) = value {
                self.follow(channel, old, value, [before, at], court.base.site.as_ref(), &mut news);
            }
        }
        for (part, text) in &sample.optics {
            news.has_new_state |= self.take_optics(*part, text, at).is_some();
        }
        if let Some(failed) = &sample.failed_reads {
            self.failed_reads.clone_from(failed);
            self.failed_reads.retain(|read| read.part.is_none_or(|part| part < self.identities.len()));
            news.has_new_state = true;
        }
        if self.bring_up_ends.take_if(|end| at >= *end).is_some() {
            (news.has_new_state, self.needs_peers) = (true, true);
        }
        if let Some(jobs) = &sample.jobs {
            self.take_jobs(jobs, at);
        }
        self.recorder.end_sample(at, &self.values);
        self.samples += 1;
        self.judge(&news, &sample.kernel_log, [before, at], court);
        self.contact.last_sample = Some(at);
    }

    fn follow(
        &mut self,
        channel: usize,
        old: Option<i64>,
        value: i64,
        span: [Millis; 2],
        site: Option<&Site>,
        news: &mut News,
    ) {
        let at = span[1];
        // A counter that fell was reset or has wrapped, which is no fault and shows no growth.
        let growth = old.map_or(0, |old| value.saturating_sub(old).max(0));
        let is_training = self.bring_up_ends.is_some() && self.last_uptime < BRING_UP;
        match self.meanings[channel] {
            Meaning::None => {}
            Meaning::Bytes(link, direction) => self.links[link].count_bytes(direction, growth, at),
            Meaning::State(link) => {
                if self.links[link].set_state(value, at) {
                    if is_training { self.links[link].forget_events() } else { news.dropped.push(link) }
                }
                self.forget_peers_word(link, old != Some(value), news);
            }
            Meaning::Rate(link) => {
                self.links[link].set_rate(value, at);
                self.forget_peers_word(link, old != Some(value), news);
            }
            Meaning::Drops(link) if growth > 0 && !is_training && self.links[link].now.was_up_in_this_boot => {
                self.links[link].count_drops(growth as u64);
                news.dropped.push(link);
            }
            Meaning::Drops(_) => {}
            Meaning::Damage(link) => {
                let (link_place, link, name) = (link, &mut self.links[link], &self.layout.channels[channel].name);
                if is_saturated(name, value as u64) != link.now.saturated.contains(name) {
                    link.now.saturated.retain(|known| known != name);
                    link.now.saturated.extend(is_saturated(name, value as u64).then(|| name.clone()));
                    news.has_new_state = true;
                }
                let groups = site.into_iter().flat_map(|site| site.groups_of(Some(&self.name)));
                let limit = groups.filter_map(|group| group.counter_limits.get(name).copied()).last();
                if growth > 0 && !is_training && link.is_up() && link.count_errors(name, growth as u64, span, limit) {
                    news.damaged.push(link_place);
                }
            }
            Meaning::Corrections(link) => news.has_new_state |= self.take_corrections(link, value, at).is_some(),
            Meaning::Pcie => news.pcie_errors.extend((growth > 0).then_some((channel, growth as u64))),
            Meaning::NvlinkRecoveries(gpu) => {
                news.recoveries.extend((growth > 0 && !is_training).then_some((gpu, growth as u64)))
            }
            Meaning::Gpu(gpu) => {
                let name = &self.layout.channels[channel].name;
                news.has_new_state |= gpu::update(&mut self.host.gpus[gpu], name, old, value, self.heat_limit);
            }
        }
    }

    /// What the peers showed was about the port as it was.
    fn forget_peers_word(&mut self, link: usize, has_changed: bool, news: &mut News) {
        let device = Some(self.links[link].part.device.clone());
        if has_changed && self.against_peers.extract_if(.., |finding| finding.subject.device == device).count() > 0 {
            self.needs_peers = true;
        }
        // A port that comes up for the first time may do so at too low a rate.
        self.needs_peers |= has_changed
            && self.links[link].is_up()
            && self.links[link].best_megabits.is_none()
            && self.links[link].now.megabits.is_some();
        news.has_new_state = true;
    }

    fn take_corrections(&mut self, link: usize, corrected: i64, at: Millis) -> Option<()> {
        let part = self.links[link].now.index?;
        let all = self.layout.find(part, Channel::RECEIVED_BITS).and_then(|channel| self.values[channel]);
        let rate = self.links[link].count_corrections(corrected, all, at)?;
        self.take_raw_error_rate(link, rate, at)
    }

    fn take_raw_error_rate(&mut self, link: usize, rate: f64, at: Millis) -> Option<()> {
        self.links[link].add_raw_error_rate(rate, at);
        if let Some(channel) = self.layout.find(self.links[link].now.index?, Channel::RAW_ERROR_RATE) {
            self.record(channel, Some((rate * 1e15) as i64), at);
        }
        Some(())
    }

    fn take_optics(&mut self, part: usize, text: &str, at: Millis) -> Option<()> {
        let link = self.links.iter().position(|link| link.now.index == Some(part) && link.is_up())?;
        let read = judge::parsed("its module", text, None).hosts.into_iter().next()?;
        if let Some(port) = read.ports.first() {
            self.links[link].now.bit_error_rates = [port.bit_error_rate, port.raw_bit_error_rate];
            port.raw_bit_error_rate.and_then(|rate| self.take_raw_error_rate(link, rate, at));
        }
        let light = read.transceivers.into_iter().next().and_then(|module| self.links[link].set_module(module, at));
        if let Some(channel) = self.layout.find(part, Channel::LIGHT) {
            self.record(channel, light.map(|light| (100.0 * light).round() as i64), at);
        }
        Some(())
    }
}
