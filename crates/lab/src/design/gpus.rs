//! The GPUs and NVSwitches on the bus, and what NVML says of each GPU. Numbers are those of nvml.h.

use anyhow::Result;

use super::pci::Function;
use super::{Fabric, Fault, Gpus, Node, VICTIM};

const NVIDIA: u16 = 0x10de;
/// Every field of the health mask says "false", and the configuration "none".
const HEALTHY_MASK: u32 = 0x1aa;
/// The field for an unhealthy route says "true".
const UNHEALTHY_MASK: u32 = 0x19a;

impl Node<'_> {
    pub(super) fn write_gpus(&mut self) -> Result<()> {
        let Some(gpus) = &self.design.gpus else { return Ok(()) };
        if gpus.is_amd() {
            return self.write_amd_gpus(gpus);
        }
        let driver = (self.fault != Some(Fault::NoDriver)).then_some("nvidia");
        for (place, address) in gpus.addresses.iter().enumerate() {
            if self.fault == Some(Fault::GpuMissing) && place == VICTIM {
                continue;
            }
            let link = gpus.idle_pcie.unwrap_or(gpus.pcie);
            let ids = [NVIDIA, gpus.device_id];
            let gpu = Function { address, class: 0x03_0200, ids, driver, link, capable: gpus.pcie };
            let folder = self.bus.add(gpu, gpus.per_switch.map(|count| place / count), [gpus.pcie[0], link[1]])?;
            let start: u64 = 1 << 44;
            let bars = format!("0x0 0x0 0x0\n{start:#x} {:#x} 0x14220c", start + (gpus.bar1_mib << 20) - 1);
            self.tree.write(&folder, &[("resource", &bars)])?;
            if driver.is_some() {
                self.write_answers(gpus, address, self.fault.filter(|_| place == VICTIM))?;
            }
        }
        for number in 0..gpus.nvswitches {
            let (address, link) = (format!("0000:e{}:00.0", number + 2), [3, 2]);
            let switch =
                Function { address: &address, class: 0x06_8000, ids: [NVIDIA, 0x22a3], driver, link, capable: link };
            self.bus.add(switch, None, link)?;
        }
        Ok(())
    }

    fn write_answers(&self, gpus: &Gpus, address: &str, fault: Option<Fault>) -> Result<()> {
        let has = |planted: Fault| fault == Some(planted);
        let (is_rack, is_unhealthy) = (gpus.fabric == Some(Fabric::Rack), has(Fault::FabricUnhealthy));
        let numbers = [
            ("bar1_mib", gpus.bar1_mib as u32),
            // Servers run nvidia-persistenced; a desktop's driver does not.
            ("persistence", u32::from(gpus.nvlinks > 0)),
            // It is idle.
            ("reasons", 1),
            ("links", gpus.nvlinks),
            ("links_up", u32::from(!has(Fault::NvlinksDown))),
            ("recovery_action", u32::from(has(Fault::GpuNeedsReset))),
            ("fabric_state", if gpus.fabric.is_some() { 3 } else { 0 }),
            ("cluster", u32::from(is_rack)),
            ("clique", if is_rack { 32766 } else { 0 }),
            ("health_mask", if is_unhealthy { UNHEALTHY_MASK } else { HEALTHY_MASK }),
            ("health_summary", if is_unhealthy { 2 } else { 1 }),
        ];
        let folder = format!("nvml/{address}");
        for (name, number) in numbers {
            self.tree.write(&folder, &[(name, &number.to_string())])?;
        }
        self.tree.write(&folder, &[("name", &gpus.model)])
    }
}
