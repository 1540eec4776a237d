//! Sampling a node again and again, at a cost that a job beside it does not feel.

mod devices;
mod gpus;
mod jobs;
mod kernel_log;
mod links;
mod optics;
mod pool;

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use railcheck_model::{Channel, FailedRead, NewValue, Sample};

use crate::Root;
use devices::Devices;
use jobs::Jobs;
use kernel_log::KernelLog;
use pool::Pool;

/// Addresses change with no sign that is cheap to see.
const SURVEY_AT_LEAST: Duration = Duration::from_secs(600);
/// A port that comes up has new addresses too, but a link that flaps must not cost a survey each time.
const SURVEY_AT_MOST: Duration = Duration::from_secs(20);

pub struct Sampler {
    root: Root,
    interval: Duration,
    devices: Option<Devices>,
    /// It reads the ports, and so can hang.
    survey: Option<Receiver<Devices>>,
    next_survey: Instant,
    last_survey: Instant,
    values: Vec<Option<i64>>,
    failed_reads: Vec<FailedRead>,
    kernel_log: KernelLog,
    jobs: Jobs,
}

/// Milliseconds since the node booted.
pub fn uptime() -> i64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    time.tv_sec * 1000 + time.tv_nsec / 1_000_000
}

pub fn boot_id() -> String {
    Root::live().text("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

impl Sampler {
    pub fn new(root: Root, interval: Duration) -> Self {
        Self {
            kernel_log: KernelLog::open(&root),
            jobs: Jobs::start(&root),
            root,
            interval,
            devices: None,
            survey: None,
            next_survey: Instant::now(),
            last_survey: Instant::now(),
            values: Vec::new(),
            failed_reads: Vec::new(),
        }
    }

    /// None until the node's devices have been found. It takes about half a second at most, whatever hangs.
    pub fn sample(&mut self) -> Option<Sample> {
        let is_new = self.keep_devices_current();
        let devices = self.devices.as_mut()?;
        let mut sample = Sample { uptime: uptime(), ..Sample::default() };
        if is_new {
            self.values = vec![None; devices.inventory.layout.channels.len()];
            sample.inventory = Some(Box::new(devices.inventory.clone()));
        }
        for (channel, value) in devices.pool.read_all(&mut sample.optics) {
            let old = std::mem::replace(&mut self.values[channel], value);
            if old != value {
                sample.values.push((channel, value));
            }
            if outdates_survey(devices, old, (channel, value)) {
                self.next_survey = self.next_survey.min(self.last_survey + SURVEY_AT_MOST);
            }
        }
        let mut failed = devices.pool.failed_reads();
        failed.extend(self.kernel_log.failure.clone());
        if failed != self.failed_reads || is_new {
            sample.failed_reads = Some(failed.clone());
            self.failed_reads = failed;
        }
        sample.kernel_log = self.kernel_log.new_records();
        sample.jobs = self.jobs.news();
        Some(sample)
    }

    /// True if they have just been replaced.
    fn keep_devices_current(&mut self) -> bool {
        let is_outdated = |devices: &Devices| devices.have_changed(&self.root);
        if self.survey.is_none()
            && (Instant::now() >= self.next_survey || self.devices.as_ref().is_some_and(is_outdated))
        {
            let (sender, survey) = mpsc::channel();
            let (root, interval) = (self.root.clone(), self.interval);
            std::thread::spawn(move || sender.send(Devices::find(&root, interval)).is_ok());
            self.survey = Some(survey);
            (self.last_survey, self.next_survey) = (Instant::now(), Instant::now() + SURVEY_AT_LEAST);
        }
        let patience = if self.devices.is_none() { Pool::DEADLINE } else { Pool::DEADLINE / 5 };
        let Some(found) = self.survey.as_ref().and_then(|survey| survey.recv_timeout(patience).ok()) else {
            return false;
        };
        self.survey = None;
        match &mut self.devices {
            Some(devices) => devices.update(found),
            None => self.devices.replace(found).is_none(),
        }
    }
}

/// A port has come up, or a PCIe link has retrained.
fn outdates_survey(devices: &Devices, old: Option<i64>, (channel, value): NewValue) -> bool {
    let is_telling = || match devices.inventory.layout.channels[channel].name.as_str() {
        Channel::STATE => value == Some(Channel::ACTIVE),
        name => [Channel::PCIE_LANES, Channel::PCIE_GENERATION].contains(&name),
    };
    old.is_some() && old != value && is_telling()
}

#[cfg(test)]
mod tests;
