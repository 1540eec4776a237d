//! AWS's Elastic Fabric Adapter.

use serde::{Deserialize, Serialize};

use crate::{BitRate, Bytes};

/// What a device does beside sends. It depends on the generation of its Nitro card, and on its firmware.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct EfaAbilities {
    pub reads: bool,
    pub writes: bool,
    /// A send is one packet.
    pub largest_send: Bytes,
    pub largest_rdma: Bytes,
}

/// An instance type with several EFA devices.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct EfaInstance {
    /// An instance may be launched with fewer.
    pub most_devices: u32,
    pub device_rate: BitRate,
}

impl EfaInstance {
    /// Of a name such as "p5.48xlarge". The counts are those of aws-samples/awsome-distributed-training.
    pub fn of(instance_type: &str) -> Option<Self> {
        let (most_devices, gbit) = match instance_type.to_lowercase().as_str() {
            "p4d.24xlarge" | "p4de.24xlarge" => (4, 100.0),
            "p5.48xlarge" | "p5e.48xlarge" => (32, 100.0),
            "p5en.48xlarge" => (16, 200.0),
            "p6-b200.48xlarge" => (8, 400.0),
            "p6-b300.48xlarge" => (16, 400.0),
            _ => return None,
        };
        Some(Self { most_devices, device_rate: BitRate::gbit(gbit) })
    }
}
