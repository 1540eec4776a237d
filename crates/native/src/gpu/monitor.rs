//! What a vendor's management interface has to tell of one GPU.

use std::collections::BTreeSet;

use railcheck_model::{BitRate, Gpu, PcieLink, Throttle};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum MonitorError {
    /// It says nothing of the GPU's health.
    #[error("{0}")]
    Unavailable(String),
    /// No program can start on the GPU.
    #[error("{0}")]
    Lost(String),
    #[error("the GPU driver is not loaded")]
    NoDriver,
    /// A job or a container is shown only its own GPUs.
    #[error("the GPU is not visible to this process")]
    Hidden,
}

/// What changes from second to second, and takes few calls.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Vitals {
    pub throttles: Option<BTreeSet<Throttle>>,
    pub megahertz: Option<u32>,
    pub celsius: Option<u32>,
    /// Since the driver was loaded.
    pub corrected_errors: Option<u64>,
    pub uncorrected_errors: Option<u64>,
}

pub trait Monitor: Send {
    /// An error only if the GPU is lost.
    fn vitals(&self) -> Result<Vitals, MonitorError>;

    /// How often its links to other GPUs had to recover.
    fn link_recoveries(&self) -> Option<u64>;

    /// Adds its state at this moment to what is known of it. What could not be read stays unread.
    fn state(&self, known: Gpu) -> Gpu;

    /// Now, and the best that the GPU and its slot allow.
    fn pcie_links(&self) -> Option<[PcieLink; 2]>;

    /// The PCI address at the far end of each of its links to other GPUs that is up. That may be a switch, and is
    /// empty for one without an address.
    fn link_ends(&self) -> Vec<String>;

    /// Of each of those links, one way.
    fn link_rate(&self) -> Option<BitRate>;

    /// Whether a program is computing on it.
    fn has_processes(&self) -> Result<bool, MonitorError>;
}
