//! AMD's GPUs, and the links between them. Those form a mesh, without a switch.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Xgmi {
    /// Up, and down. A port that the board does not use is neither.
    pub links: Option<[u32; 2]>,
    /// The GPUs that it had a link of its own to when the driver started.
    pub neighbours: Option<u32>,
    pub lanes: Option<u32>,
    pub lane_gbit: Option<u32>,
    /// Since the driver was loaded.
    pub uncorrected_errors: Option<u64>,
}

impl Xgmi {
    /// On AMD's Universal Baseboard, where each has one link to each of the others.
    pub const BOARD_GPUS: u32 = 8;
}

/// By PCI device id, as libdrm's amdgpu.ids has them. A virtual function has an id of its own, and no name in sysfs.
pub fn instinct_model(device_id: u16) -> Option<String> {
    let model = match device_id {
        0x738c | 0x738e => "MI100",
        0x7408 => "MI250X",
        0x740c => "MI250X/MI250",
        0x740f | 0x7410 => "MI210",
        0x74a0 => "MI300A",
        0x74a1 | 0x74a9 | 0x74b5 | 0x74bd => "MI300X",
        0x74a2 | 0x74a8 | 0x74b6 => "MI308X",
        0x74a5 | 0x74b9 => "MI325X",
        0x75a0 | 0x75b0 => "MI350X",
        0x75a3 | 0x75b3 => "MI355X",
        _ => return None,
    };
    Some(format!("AMD Instinct {model}"))
}
