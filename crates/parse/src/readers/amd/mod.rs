//! AMD's tools. Those that show the GPUs' state do so in many small outputs, which are joined by the GPUs' numbers.

pub(super) mod amd_smi;
pub(super) mod rocm_smi;
pub(super) mod transferbench;

use std::collections::BTreeMap;

use railcheck_model::{Gpu, GpuVendor, Host, UnreadKind, instinct_model, stats};

use super::Line;
use crate::sink::Sink;
use crate::text::{excerpt, words};

/// Eight GPUs of eight partitions each.
const MAX_GPUS: usize = 64;
/// Under this, a busy GPU is stuck: the lowest working clock of an MI300X is 500 MHz.
const STUCK_MEGAHERTZ: u32 = 400;
const BUSY_PERCENT: u32 = 90;
/// Busy GPUs at their power limit differ by less than this.
const SLOW_CLOCK_SHARE: f64 = 0.6;

#[derive(Default)]
struct Gpus {
    by_number: BTreeMap<usize, Gpu>,
    node: Option<String>,
    /// The clock of each busy GPU in MHz, with the number and the text of its line.
    busy_clocks: BTreeMap<usize, (u32, usize, String)>,
}

impl Gpus {
    fn get(&mut self, number: usize, line: &Line, sink: &Sink) -> Option<&mut Gpu> {
        if number >= MAX_GPUS {
            return None;
        }
        if self.node.is_none() {
            self.node = line.node.map(str::to_owned);
        }
        let origin = Some(sink.origin(line.number));
        let new = || Gpu { id: format!("GPU{number}"), vendor: GpuVendor::Amd, origin, ..Gpu::default() };
        Some(self.by_number.entry(number).or_insert_with(new))
    }

    /// A row of the matrix of link types, after its label. The GPU's own cell gives its number.
    fn link_types(&mut self, row: &str, line: &Line, sink: &Sink) -> Option<()> {
        let number = words(row).position(|cell| cell == "SELF" || cell == "0")?;
        let count = |kind: &str| words(row).filter(|cell| *cell == kind).count();
        if count("XGMI") + count("PCIE") > 0 {
            self.get(number, line, sink)?.xgmi.neighbours = Some(count("XGMI") as u32);
        }
        Some(())
    }

    fn add_clock(&mut self, number: usize, megahertz: Option<u32>, busy_percent: Option<u32>, line: &Line) {
        let clock = megahertz.filter(|clock| *clock > 0 && busy_percent >= Some(BUSY_PERCENT) && number < MAX_GPUS);
        if let Some(clock) = clock.filter(|clock| self.busy_clocks.get(&number).is_none_or(|known| *clock < known.0)) {
            self.busy_clocks.insert(number, (clock, line.number, excerpt(line.text)));
        }
    }

    fn check_clocks(&mut self, sink: &mut Sink) {
        let clocks = std::mem::take(&mut self.busy_clocks);
        let usual = stats::median(clocks.values().map(|(clock, ..)| f64::from(*clock))).unwrap_or(0.0);
        for (clock, number, text) in clocks.into_values() {
            if clock < STUCK_MEGAHERTZ || f64::from(clock) < SLOW_CLOCK_SHARE * usual {
                let cause = "a busy GPU runs at a low clock, and this output does not say why";
                sink.unread(UnreadKind::Reading, cause, number, &text);
            }
        }
    }

    /// Returns whether there were any.
    fn finish(&mut self, sink: &mut Sink) -> bool {
        self.check_clocks(sink);
        let gpus = std::mem::take(&mut self.by_number);
        // The same facts a second time are another machine's.
        let repeats = |host: &Host| {
            host.gpus.iter().any(|known| gpus.values().any(|gpu| gpu.id == known.id && is_repeat(known, gpu)))
        };
        let has_any = !gpus.is_empty();
        let Some(host) = has_any.then(|| sink.host(self.node.as_deref(), repeats)).flatten() else { return has_any };
        for gpu in gpus.into_values() {
            match host.gpus.iter_mut().find(|known| known.id == gpu.id && known.vendor == gpu.vendor) {
                Some(known) => keep_worse(known, gpu),
                None => host.gpus.push(gpu),
            }
        }
        true
    }
}

fn is_repeat(known: &Gpu, new: &Gpu) -> bool {
    (known.xgmi.links.is_some() && new.xgmi.links.is_some()) || (known.vbios.is_some() && new.vbios.is_some())
}

/// Of two readings of one GPU, a healthy one hides no fault.
fn keep_worse(known: &mut Gpu, new: Gpu) {
    fn least<T: Ord + Copy>(known: &mut Option<T>, new: Option<T>) {
        *known = known.iter().copied().chain(new).min();
    }
    known.model = known.model.take().or(new.model);
    known.vbios = known.vbios.take().or(new.vbios);
    known.celsius = known.celsius.max(new.celsius);
    known.slowdown_celsius = known.slowdown_celsius.or(new.slowdown_celsius);
    known.uncorrected_errors = known.uncorrected_errors.max(new.uncorrected_errors);
    known.remap_pending = known.remap_pending.max(new.remap_pending);
    known.remap_failed = known.remap_failed.max(new.remap_failed);
    known.pcie_replays = known.pcie_replays.max(new.pcie_replays);
    known.throttles_read |= new.throttles_read;
    known.throttles.extend(new.throttles);
    for (known, new) in known.partitions.iter_mut().zip(new.partitions) {
        *known = known.take().or(new);
    }
    known.xgmi.uncorrected_errors = known.xgmi.uncorrected_errors.max(new.xgmi.uncorrected_errors);
    least(&mut known.xgmi.links, new.xgmi.links);
    least(&mut known.xgmi.neighbours, new.xgmi.neighbours);
    least(&mut known.xgmi.lanes, new.xgmi.lanes);
    least(&mut known.xgmi.lane_gbit, new.xgmi.lane_gbit);
}

/// The number at the start of a value such as "44.0°C" or "132 MHz".
fn leading_number<T: std::str::FromStr>(value: &str) -> Option<T> {
    value.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// By a name, or by a PCI device id, which also names a virtual function.
fn set_model(gpu: &mut Gpu, value: &str) {
    let by_id = value.strip_prefix("0x").and_then(|id| instinct_model(u16::from_str_radix(id, 16).ok()?));
    let by_name = (GpuVendor::of_model(value) == GpuVendor::Amd).then(|| excerpt(value));
    gpu.model = by_id.or(gpu.model.take()).or(by_name);
}

/// Takes modes such as SPX and NPS1 from among other words.
fn set_partitions(gpu: &mut Gpu, text: &str) {
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()) {
        if ["SPX", "DPX", "TPX", "QPX", "CPX"].contains(&word) {
            gpu.partitions[0] = Some(word.to_owned());
        } else if word.len() == 4 && word.starts_with("NPS") {
            gpu.partitions[1] = Some(word.to_owned());
        }
    }
}

/// `block` is the part of the GPU as RAS names it, or empty for the whole.
fn add_uncorrected(gpu: &mut Gpu, block: &str, count: u64) {
    let is_xgmi = block.eq_ignore_ascii_case("xgmi_wafl");
    let known = if is_xgmi { &mut gpu.xgmi.uncorrected_errors } else { &mut gpu.uncorrected_errors };
    *known = Some(count).max(*known);
}

/// `state` is that of a bad page.
fn add_bad_page(gpu: &mut Gpu, state: &str) {
    gpu.remap_pending = Some(state.eq_ignore_ascii_case("pending")).max(gpu.remap_pending);
    gpu.remap_failed = Some(state.eq_ignore_ascii_case("unreservable")).max(gpu.remap_failed);
}
