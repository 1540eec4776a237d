//! AMD's GPUs on a board of eight: the files of the amdgpu driver and its KFD topology, as in Linux 6.14.

use anyhow::Result;

use super::pci::Function;
use super::{Fault, Gpus, Node, VICTIM};

const AMD: u16 = 0x1002;
/// The far end of the victim's XGMI link that is down.
const VICTIMS_PEER: usize = 4;
/// The first nodes of the topology are the CPUs.
const CPU_NODES: usize = 2;
const MEMORY_BYTES: &str = "206141652992";

/// Version 1.7 of struct gpu_metrics. Port 0 is the PCIe link, so its state is "not available", as are unset fields.
fn metrics(links_up: [bool; 7]) -> Vec<u8> {
    const SIZE: u16 = 2208;
    let mut record = vec![0xff; SIZE.into()];
    let mut put = |offset: usize, bytes: &[u8]| record[offset..offset + bytes.len()].copy_from_slice(bytes);
    put(0, &SIZE.to_le_bytes());
    put(2, &[1, 7]);
    // The width and the speed of its XGMI links, and its PCIe replays.
    put(72, &[16, 0, 32, 0]);
    put(112, &[0; 8]);
    for (port, is_up) in links_up.into_iter().enumerate() {
        put(266 + 2 * port, &u16::from(is_up).to_le_bytes());
    }
    record
}

impl Node<'_> {
    pub(super) fn write_amd_gpus(&mut self, gpus: &Gpus) -> Result<()> {
        let driver = (self.fault != Some(Fault::NoDriver)).then_some("amdgpu");
        let is_present = |place: &usize| self.fault != Some(Fault::GpuMissing) || *place != VICTIM;
        let present: Vec<usize> = (0..gpus.addresses.len()).filter(is_present).collect();
        for &place in &present {
            let (address, link) = (&gpus.addresses[place], gpus.pcie);
            let gpu = Function { address, class: 0x12_0000, ids: [AMD, gpus.device_id], driver, link, capable: link };
            let folder = self.bus.add(gpu, gpus.per_switch.map(|count| place / count), link)?;
            if driver.is_some() {
                self.write_driver_files(&folder, place, &present)?;
                self.write_topology(address, place, &present)?;
            }
        }
        self.tree.link("sys/class/kfd", "kfd", "sys/devices/virtual/kfd/kfd")?;
        self.tree.link("sys/devices/virtual/kfd/kfd", "proc", "sys/devices/virtual/kfd/no-processes")
    }

    fn write_driver_files(&self, folder: &str, place: usize, present: &[usize]) -> Result<()> {
        let is_cut = |peer: usize| {
            self.fault == Some(Fault::XgmiLinkDown) && [place.min(peer), place.max(peer)] == [VICTIM, VICTIMS_PEER]
        };
        let peers: Vec<usize> = (0..8).filter(|peer| *peer != place).collect();
        let links_up = std::array::from_fn(|port| present.contains(&peers[port]) && !is_cut(peers[port]));
        self.tree.write_bytes(&format!("{folder}/gpu_metrics"), &metrics(links_up))?;
        let links: Vec<&str> = present.iter().map(|peer| if *peer == place { "00" } else { "01" }).collect();
        let has_errors = self.fault == Some(Fault::GpuMemoryErrors) && place == VICTIM;
        let no_errors = "ue: 0\nce: 0\nde: 0";
        self.tree.write(
            folder,
            &[
                ("product_name", "AMD Instinct MI300X OAM"),
                ("serial_number", &format!("6923{:04}{place:04}", self.number)),
                ("vbios_version", "113-M3000100-102"),
                ("gpu_busy_percent", "0"),
                ("mem_info_vram_total", MEMORY_BYTES),
                ("mem_info_vis_vram_total", MEMORY_BYTES),
                ("pp_dpm_sclk", "S: 132Mhz *\n0: 500Mhz\n1: 2100Mhz"),
                ("power_dpm_force_performance_level", "auto"),
                ("current_compute_partition", "SPX"),
                ("current_memory_partition", "NPS1"),
                ("xgmi_num_links", &links.join(" ")),
                ("xgmi_error", "0"),
                ("hwmon/hwmon3/freq1_input", "132000000"),
                ("hwmon/hwmon3/temp2_input", "44000"),
                ("hwmon/hwmon3/temp2_crit", "100000"),
                ("ras/aca_umc", if has_errors { "ue: 2\nce: 31\nde: 0" } else { "ue: 0\nce: 4\nde: 0" }),
                ("ras/aca_gfx", no_errors),
                ("ras/aca_xgmi_wafl", no_errors),
                // A page that has been retired is no fault.
                ("ras/gpu_vram_bad_pages", "0x0000a1b2 : 0x00001000 : R"),
            ],
        )
    }

    /// It has the links that were found when the driver loaded.
    fn write_topology(&self, address: &str, place: usize, present: &[usize]) -> Result<()> {
        let node_of = |place: usize| CPU_NODES + present.iter().filter(|other| **other < place).count();
        let folder = format!("sys/devices/virtual/kfd/kfd/topology/nodes/{}", node_of(place));
        let location = usize::from_str_radix(&address[5..7], 16)? << 8;
        let properties = format!("cpu_cores_count 0\nsimd_count 1216\nlocation_id {location}\ndomain 0");
        self.tree.write(&folder, &[("properties", &properties), ("gpu_id", &(50_000 + place).to_string())])?;
        self.tree.write(&folder, &[("io_links/0/properties", "type 2\nnode_to 0\nweight 20")])?;
        for (peer, number) in present.iter().filter(|peer| **peer != place).zip(1..) {
            let link = format!("type 11\nnode_to {}\nweight 15\nmax_bandwidth 64000", node_of(*peer));
            self.tree.write(&folder, &[(&format!("io_links/{number}/properties"), &link)])?;
        }
        Ok(())
    }
}
