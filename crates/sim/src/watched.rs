//! Nodes under a job, for `watch` to follow. Each starts from the sample that the real sampler took of a reference design.

use std::io::{BufRead, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use railcheck_collect::Root;
use railcheck_collect::watch::{Sampler, uptime};
use railcheck_fleet::MARK;
use railcheck_model::{Batch, Bytes, Channel, Evidence, IncidentEvent, PartKind, Purpose, Sample};
use railcheck_store::WatchStore;
use railcheck_watch::{Settings, Watch};
use serde_json::{Value, json};

const SECOND: i64 = 1000;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

pub(crate) fn print_first_sample(root: &Path) -> Result<()> {
    Ok(serde_json::to_writer(std::io::stdout().lock(), &first_sample(root)?)?)
}

/// What an agent sends while one of its links drops, for a fuzzer to start from.
pub(crate) fn print_batches(root: &Path) -> Result<()> {
    let mut node = BusyNode::new(&first_sample(root)?, 1)?;
    let [state, downs] = node.link;
    let batch = |step: i64| {
        let mut sample = node.sample(5 * step * SECOND);
        sample
            .values
            .extend([(state, Some(if step == 3 { Channel::DOWN } else { Channel::ACTIVE })), (downs, Some(step / 3))]);
        Batch { boot: "0".to_owned(), uptime: sample.uptime, samples: vec![sample] }
    };
    Ok(serde_json::to_writer(std::io::stdout().lock(), &(1..9).map(batch).collect::<Vec<Batch>>())?)
}

/// Slow reads are spread over the first samples, so several are merged.
fn first_sample(root: &Path) -> Result<Sample> {
    let mut sampler = Sampler::new(Root::saved(root)?, Duration::from_secs(1));
    let mut first = std::iter::repeat_with(|| sampler.sample()).take(20).flatten().next().context("no sample")?;
    for _ in 0..5 {
        std::thread::sleep(Duration::from_secs(1));
        first.values.extend(sampler.sample().into_iter().flat_map(|sample| sample.values));
    }
    first.failed_reads = None;
    Ok(first)
}

/// A value that changes in every second.
struct Moving {
    channel: usize,
    value: i64,
    range: std::ops::Range<i64>,
    is_counter: bool,
}

struct BusyNode {
    first: Option<Sample>,
    moving: Vec<Moving>,
    /// The state and the count of drops of a port that is up.
    link: [usize; 2],
    random: fastrand::Rng,
}

impl BusyNode {
    fn new(first: &Sample, seed: u64) -> Result<Self> {
        let layout = &first.inventory.as_ref().context("the sample has no inventory")?.layout;
        let is_up = |part: usize| {
            layout
                .find(part, Channel::STATE)
                .is_some_and(|state| first.values.contains(&(state, Some(Channel::ACTIVE))))
        };
        let moving = |(channel, Channel { part, name, is_counter }): (usize, &Channel)| {
            let range = match name.as_str() {
                Channel::SENT_BYTES | Channel::RECEIVED_BYTES if is_up(*part) => 1_000_000_000..40_000_000_000,
                "port_xmit_wait" if is_up(*part) => 1..1_000_000,
                Channel::MEGAHERTZ => 1700..1980,
                Channel::CELSIUS => 60..70,
                _ => return None,
            };
            Some(Moving { channel, value: 0, range, is_counter: *is_counter })
        };
        let port = (0..layout.parts.len()).find(|part| layout.parts[*part].kind == PartKind::Port && is_up(*part));
        let link = port.and_then(|port| layout.find(port, Channel::STATE).zip(layout.find(port, Channel::LINK_DOWNS)));
        Ok(Self {
            first: Some(first.clone()),
            moving: layout.channels.iter().enumerate().filter_map(moving).collect(),
            link: link.context("the sample has no live port")?.into(),
            random: fastrand::Rng::with_seed(seed),
        })
    }

    fn sample(&mut self, uptime: i64) -> Sample {
        let mut sample = Sample { uptime, ..self.first.take().unwrap_or_default() };
        sample.values.extend(self.moving.iter_mut().map(|moving| {
            moving.value = self.random.i64(moving.range.clone()) + if moving.is_counter { moving.value } else { 0 };
            (moving.channel, Some(moving.value))
        }));
        sample
    }
}

fn read(sample: &Path) -> Result<Sample> {
    Ok(serde_json::from_slice(&std::fs::read(sample)?)?)
}

/// Answers a real coordinator as an agent would, on standard input and output.
pub(crate) fn serve(sample: &Path) -> Result<()> {
    let mut node = BusyNode::new(&read(sample)?, std::process::id().into())?;
    let mut output = std::io::stdout().lock();
    writeln!(output, "{MARK}ready {}", env!("CARGO_PKG_VERSION"))?;
    let mut due = Instant::now();
    for line in std::io::stdin().lock().lines() {
        let order: Value = serde_json::from_str(&line?)?;
        let body = if order["body"] == "Ping" {
            json!("Pong")
        } else if order["body"].get("Samples").is_some() {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            due += Duration::from_secs(1);
            let samples = vec![node.sample(uptime())];
            json!({"Samples": Batch { boot: "0".to_owned(), uptime: uptime(), samples }})
        } else {
            continue;
        };
        output.write_all(format!("{MARK}{}\n", json!({"job": order["job"], "body": body})).as_bytes())?;
    }
    Ok(())
}

/// Plays days through the real watch and store. In each hour, every node gets a new job, six links drop and one node
/// reboots. Prints a line after the first hour and after each day.
pub(crate) fn play(sample: &Path, count: usize, days: i64) -> Result<()> {
    let first = read(sample)?;
    let names: Vec<String> = (0..count).map(|node| format!("n{node:04}")).collect();
    let mut nodes: Vec<BusyNode> = (0..count).map(|node| BusyNode::new(&first, node as u64)).collect::<Result<_>>()?;
    let start = Timestamp::now().as_millisecond();
    let (id, base) = ("simulated".to_owned(), Evidence::new(Purpose::Watch));
    let settings =
        Settings { id: id.clone(), interval: SECOND, clear_after: 30 * SECOND, probes: false, sweeps: false, base };
    let mut watch = Watch::new(&names, settings, start);
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("watch.sqlite");
    let mut store = WatchStore::open(&file)?;
    let mut random = fastrand::Rng::with_seed(18);
    let (mut booted, mut drops) = (vec![-DAY; count], vec![0; count]);
    let (mut dropping, mut planted, mut opened) = (0, 0, 0);
    for second in 1..=days * DAY {
        let now = start + second * SECOND;
        if second % HOUR == 1500 {
            let node = random.usize(..count);
            (nodes[node], booted[node], drops[node]) = (BusyNode::new(&first, random.u64(..))?, second + 120, 0);
            planted += 1;
        }
        if second % 600 == 100 {
            dropping = random.usize(..count);
            drops[dropping] += 1;
            planted += 1;
        }
        for (place, node) in nodes.iter_mut().enumerate().filter(|(place, _)| second > booted[*place]) {
            let mut sample = node.sample((second - booted[place]) * SECOND);
            sample.jobs = (second % HOUR == 1).then(|| vec![format!("Slurm job {second}{}", place / 16)]);
            let [state, downs] = node.link;
            match second % 600 {
                100 if place == dropping => {
                    sample.values.extend([(state, Some(Channel::DOWN)), (downs, Some(drops[place]))]);
                }
                102 if place == dropping => sample.values.push((state, Some(Channel::ACTIVE))),
                _ => {}
            }
            let batch = Batch { boot: booted[place].to_string(), uptime: sample.uptime, samples: vec![sample] };
            watch.receive(place, batch, now);
        }
        let output = watch.tick(now, Timestamp::from_millisecond(now)?);
        opened += output.notices.iter().filter(|notice| notice.event == IncidentEvent::Opened).count();
        if !output.entries.is_empty() {
            store.write(&id, &output.entries, Bytes::gib(2))?;
        }
        if second == HOUR || second % DAY == 0 {
            let status = std::fs::read_to_string("/proc/self/status")?;
            let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap_or_default().trim();
            let (hours, stored) = (second / HOUR, file.metadata()?.len() / 1_000_000);
            println!(
                "after {hours} h: {resident} in memory, {stored} MB on disk, {opened} incidents of {planted} faults"
            );
        }
    }
    Ok(())
}
