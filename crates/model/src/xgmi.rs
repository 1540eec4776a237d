//! The links between AMD's GPUs. They form a mesh, without a switch.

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
