//! Figures and advice that railcheck ships as data, and that a site file can add to.

use serde::{Deserialize, Serialize};

use crate::{Bytes, Text, named_enum};

/// The bus bandwidth that collectives reach on healthy GPUs of one kind.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Platform {
    /// Each begins some word of the GPU's model.
    pub gpu: Vec<String>,
    /// None of these does.
    #[serde(default)]
    pub without: Vec<String>,
    /// In one node. None is any number of nodes in one NVLink domain.
    pub gpus: Option<u32>,
    /// Each GPU has its own link to each other. The figures are then those of one link, and `gpus` is the most.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mesh: bool,
    /// In GB/s, as are the others.
    pub all_reduce: f64,
    pub others: Option<f64>,
    /// The message size from which the figures hold.
    pub size: Option<Text<Bytes>>,
    pub source: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct XidAdvice {
    pub codes: Vec<u32>,
    /// To follow "Xid 79 is".
    pub meaning: String,
    pub action: XidAction,
}

named_enum! {
    XidAction {
        Ignore = "ignore",
        Watch = "watch",
        DebugApplication = "debug-application",
        RestartApplication = "restart-application",
        Reset = "reset",
        Reboot = "reboot",
        Nvlink = "nvlink",
        Repair = "repair",
        AskVendor = "ask-vendor",
    }
}
