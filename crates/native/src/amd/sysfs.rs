//! A GPU's state, from the files of the amdgpu driver. It needs no ROCm.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use railcheck_model::{BitRate, Bytes, Gpu, GpuVendor, PcieLink, Throttle, Xgmi};

use super::kfd::Kfd;
use super::metrics::{Metrics, Residencies};
use super::{number, ras, text, whole_gpu};
use crate::gpu::{Monitor, MonitorError, Vitals};

/// The firmware's cycle is a millisecond.
const THROTTLE_WINDOW: Duration = Duration::from_millis(20);
/// A limit counts if it held for more than this share of the time.
const THROTTLED_SHARE: f64 = 0.1;
const XGMI_LANES: f64 = 16.0;

pub(super) struct Device {
    address: String,
    folder: PathBuf,
    sensors: Option<PathBuf>,
    kfd: Kfd,
    last_residencies: Cell<Option<Residencies>>,
}

impl Device {
    pub(super) fn open(sys: &Path, pci_address: &str) -> Result<Self, MonitorError> {
        let address = whole_gpu(pci_address);
        let folder = sys.join("bus/pci/devices").join(&address).canonicalize();
        let folder = folder.map_err(|_| MonitorError::Lost("it has left the PCI bus".to_owned()))?;
        if !folder.join("driver").exists() {
            return Err(MonitorError::NoDriver);
        }
        let sensors = folder.join("hwmon").read_dir().ok().and_then(|mut all| Some(all.next()?.ok()?.path()));
        let device = Self { address, folder, sensors, kfd: Kfd::under(sys), last_residencies: Cell::new(None) };
        device.check_presence()?;
        Ok(device)
    }

    /// A device that has lost its link stays in sysfs, and its registers read as all ones: a width of 63.
    fn check_presence(&self) -> Result<(), MonitorError> {
        match self.number("current_link_width") {
            Some(63 | 255) => Err(MonitorError::Lost("it does not answer on the PCI bus".to_owned())),
            _ if !self.folder.exists() => Err(MonitorError::Lost("it has left the PCI bus".to_owned())),
            _ => Ok(()),
        }
    }

    fn text(&self, file: &str) -> Option<String> {
        text(&self.folder.join(file))
    }

    fn number(&self, file: &str) -> Option<u64> {
        number(&self.folder.join(file))
    }

    fn sensor(&self, file: &str, divisor: u64) -> Option<u32> {
        (number(&self.sensors.as_ref()?.join(file))? / divisor).try_into().ok()
    }

    fn metrics(&self) -> Metrics {
        Metrics::parse(&std::fs::read(self.folder.join("gpu_metrics")).unwrap_or_default())
    }

    /// Since the last call; or for the first, in a short wait.
    fn throttles(&self) -> Option<BTreeSet<Throttle>> {
        let before = self
            .last_residencies
            .get()
            .or_else(|| self.metrics().residencies.inspect(|_| std::thread::sleep(THROTTLE_WINDOW)))?;
        self.last_residencies.set(self.metrics().residencies);
        let now = self.last_residencies.get()?;
        let cycles = now.cycles.checked_sub(before.cycles).filter(|cycles| *cycles > 0)?;
        let held = |now: u64, before: u64| now.saturating_sub(before) as f64 > THROTTLED_SHARE * cycles as f64;
        let level = self.text("power_dpm_force_performance_level").unwrap_or_default();
        let reasons = [
            (Throttle::HardwareSlowdown, held(now.external, before.external)),
            (Throttle::SoftwareThermal, now.heat.into_iter().zip(before.heat).any(|(now, before)| held(now, before))),
            (Throttle::ClockSetting, ["low", "manual", "profile_min_sclk"].contains(&level.as_str())),
            (Throttle::PowerCap, held(now.power, before.power)),
            (Throttle::Idle, self.number("gpu_busy_percent") == Some(0)),
        ];
        Some(reasons.into_iter().filter(|(_, holds)| *holds).map(|(reason, _)| reason).collect())
    }

    /// The file has a line such as "1: 2100Mhz *" for each level.
    fn top_megahertz(&self) -> Option<u32> {
        let of_level = |line: &str| line.split(' ').nth(1)?.to_lowercase().strip_suffix("mhz")?.parse::<u32>().ok();
        self.text("pp_dpm_sclk")?.lines().filter_map(of_level).max()
    }

    /// `xgmi_num_links` has a count for each GPU of the hive, and a container can read it all. Older drivers lack it.
    fn neighbours(&self) -> Option<u32> {
        let counted = self.text("xgmi_num_links").map(|text| text.split(' ').filter(|links| *links != "00").count());
        let in_topology = || self.kfd.neighbours(&self.address).filter(|(_, saw_all)| *saw_all);
        // A virtual function's counts are all zero.
        let count = counted.filter(|count| *count > 0).or_else(|| Some(in_topology()?.0.len()))?;
        Some(count as u32)
    }
}

fn pcie_link(folder: &Path, which: &str) -> Option<PcieLink> {
    let speed = text(&folder.join(format!("{which}_link_speed")))?;
    let lanes = number(&folder.join(format!("{which}_link_width")))?;
    PcieLink::from_transfers(speed.split(' ').next()?.parse().ok()?, lanes.try_into().ok()?)
}

impl Monitor for Device {
    /// Its counts of errors are left to `state`, since each costs a message to the firmware.
    fn vitals(&self) -> Result<Vitals, MonitorError> {
        self.check_presence()?;
        Ok(Vitals {
            throttles: self.throttles(),
            megahertz: self.sensor("freq1_input", 1_000_000),
            // The second sensor is the junction. MI300 has no first, which is the edge.
            celsius: self.sensor("temp2_input", 1000).or_else(|| self.sensor("temp1_input", 1000)),
            ..Vitals::default()
        })
    }

    fn link_recoveries(&self) -> Option<u64> {
        None
    }

    fn state(&self, known: Gpu) -> Gpu {
        let vitals = self.vitals().unwrap_or_default();
        let metrics = self.metrics();
        let pages = ras::pages_not_retired(&self.folder);
        Gpu {
            model: known.model.clone().or_else(|| self.text("product_name")),
            vbios: self.text("vbios_version"),
            serial: self.text("serial_number").or_else(|| self.text("unique_id")),
            throttles_read: vitals.throttles.is_some(),
            throttles: vitals.throttles.unwrap_or_default(),
            clock: [vitals.megahertz, self.top_megahertz()],
            celsius: vitals.celsius,
            slowdown_celsius: self.sensor("temp2_crit", 1000).filter(|celsius| *celsius > 0),
            memory: self.number("mem_info_vram_total").map(Bytes),
            bar1: self.number("mem_info_vis_vram_total").map(Bytes),
            partitions: ["current_compute_partition", "current_memory_partition"].map(|file| self.text(file)),
            uncorrected_errors: ras::uncorrected_errors(&self.folder),
            remap_pending: pages.map(|[pending, _]| pending),
            remap_failed: pages.map(|[_, failed]| failed),
            xgmi: Xgmi {
                links: metrics.xgmi_links,
                neighbours: self.neighbours(),
                lanes: metrics.xgmi_lanes,
                lane_gbit: metrics.xgmi_lane_gbit,
                uncorrected_errors: ras::uncorrected_xgmi_errors(&self.folder),
            },
            pcie_replays: metrics.pcie_replays,
            ..known
        }
    }

    /// The GPU sits behind a switch inside its own package, and always reads its best. The real link is that switch's.
    fn pcie_links(&self) -> Option<[PcieLink; 2]> {
        let vendor = format!("{:#06x}", GpuVendor::Amd.pci_id());
        let top =
            self.folder.ancestors().take_while(|own| text(&own.join("vendor")).as_ref() == Some(&vendor)).last()?;
        let own = pcie_link(top, "max")?;
        let slot = pcie_link(top.parent()?, "max").unwrap_or(own);
        let best = PcieLink { generation: own.generation.min(slot.generation), lanes: own.lanes.min(slot.lanes) };
        Some([pcie_link(top, "current")?, best])
    }

    /// Each neighbour is there once, since a copy engine fills only one link.
    fn link_ends(&self) -> Vec<String> {
        self.kfd.neighbours(&self.address).map(|(all, _)| all.into_iter().collect()).unwrap_or_default()
    }

    fn link_rate(&self) -> Option<BitRate> {
        self.metrics().xgmi_lane_gbit.map(|gbit| BitRate::gbit(XGMI_LANES * f64::from(gbit)))
    }

    fn has_processes(&self) -> Result<bool, MonitorError> {
        let unreadable = || MonitorError::Unavailable("/sys/class/kfd can't be read".to_owned());
        self.kfd.has_queues_on(&self.address).ok_or_else(unreadable)
    }
}
