//! The parts of a cluster, as a vendor knows them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::named_enum;

named_enum! {
    ItemKind { System = "system", Adapter = "adapter", Cable = "cable", Gpu = "gpu", Switch = "switch" }
}

/// What is printed on a part's label.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub kind: ItemKind,
    /// An RDMA device, an interface or a GPU's address. Empty for the system.
    pub device: String,
    pub model: Option<String>,
    pub part_number: Option<String>,
    pub serial: Option<String>,
}

/// A row of the inventory. What could not be read is null.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub node: String,
    pub kind: ItemKind,
    pub device: Option<String>,
    pub model: Option<String>,
    pub part_number: Option<String>,
    pub serial: Option<String>,
    pub guid: Option<String>,
    pub firmware: Option<String>,
    pub link: Option<String>,
    /// The switch and the port at the far end of a cable.
    pub peer: Option<String>,
}

impl Item {
    pub const COLUMNS: [&str; 10] =
        ["node", "kind", "device", "model", "part_number", "serial", "guid", "firmware", "link", "peer"];

    pub fn cells(&self) -> Vec<String> {
        let Self { node, kind, device, model, part_number, serial, guid, firmware, link, peer } = self.clone();
        let all = [Some(node), Some(kind.to_string()), device, model, part_number, serial, guid, firmware, link, peer];
        all.into_iter().map(Option::unwrap_or_default).collect()
    }
}
