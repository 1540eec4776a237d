//! /sys/class/kfd: the compute driver's topology, and its processes. A GPU outside the reader's control group can't be
//! read there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{number, text};

const XGMI: u64 = 11;
/// Of a link without a GPU in between: 15, and 13 more at each end if the GPUs are partitioned.
const DIRECT_WEIGHTS: [u64; 2] = [15, 41];

pub(super) struct Kfd(PathBuf);

fn children(folder: &Path) -> Option<Vec<PathBuf>> {
    Some(folder.read_dir().ok()?.flatten().map(|entry| entry.path()).collect())
}

fn property(properties: &str, name: &str) -> Option<u64> {
    properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

/// None for a CPU. The lowest bits of the location count a GPU's partitions.
fn gpu_address(properties: &str) -> Option<String> {
    let location = property(properties, "location_id").filter(|_| property(properties, "simd_count") > Some(0))?;
    let domain = property(properties, "domain").unwrap_or(0);
    Some(format!("{domain:04x}:{:02x}:{:02x}.0", location >> 8 & 0xff, location >> 3 & 0x1f))
}

impl Kfd {
    pub(super) fn under(sys: &Path) -> Self {
        Self(sys.join("class/kfd/kfd"))
    }

    /// One for each of the GPU's partitions.
    fn nodes_of(&self, address: &str) -> Option<Vec<PathBuf>> {
        let is_its = |node: &PathBuf| {
            text(&node.join("properties")).and_then(|text| gpu_address(&text)).as_deref() == Some(address)
        };
        Some(children(&self.0.join("topology/nodes"))?.into_iter().filter(is_its).collect())
    }

    /// The GPUs in sight that it has a link to, and whether there can be no others.
    pub(super) fn neighbours(&self, address: &str) -> Option<(BTreeSet<String>, bool)> {
        let node = self.nodes_of(address)?.pop()?;
        let mut neighbours = BTreeSet::new();
        let mut saw_all = true;
        for link in children(&node.join("io_links"))? {
            let Some(link) = text(&link.join("properties")) else {
                saw_all = false;
                continue;
            };
            let is_direct = property(&link, "weight").is_some_and(|weight| DIRECT_WEIGHTS.contains(&weight));
            if is_direct && property(&link, "type") == Some(XGMI) {
                let peer = text(&self.0.join(format!("topology/nodes/{}/properties", property(&link, "node_to")?)));
                saw_all &= peer.is_some();
                neighbours.extend(peer.and_then(|peer| gpu_address(&peer)));
            }
        }
        Some((neighbours, saw_all))
    }

    /// Whether any process has a queue on the GPU. Monitors open the driver too, but make none.
    pub(super) fn has_queues_on(&self, address: &str) -> Option<bool> {
        let ids: Vec<u64> = self.nodes_of(address)?.iter().filter_map(|node| number(&node.join("gpu_id"))).collect();
        let mut queues = children(&self.0.join("proc"))?
            .into_iter()
            .flat_map(|process| children(&process.join("queues")).unwrap_or_default());
        Some(queues.any(|queue| number(&queue.join("gpuid")).is_some_and(|id| ids.contains(&id))))
    }
}
