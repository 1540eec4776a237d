//! Prints what an agent would report of a node that `lab` wrote. A process of its own can be given that node's NVML.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use railcheck_collect::Root;
use railcheck_model::{Area, Scope, Subnet};

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args().nth(1).context("usage: read_node FOLDER")?);
    let scope = Scope { areas: Area::ALL.iter().copied().collect(), ..Scope::default() };
    let root = Root::saved(&folder)?;
    let mut host = railcheck_collect::host(&root, &scope);
    railcheck_collect::read_gpu_states(&root, &mut host.gpus, Duration::from_secs(60));
    host.skipped.retain(|skipped| skipped.what != "the GPUs' state");
    for line in std::fs::read_to_string(folder.join("addresses"))?.lines() {
        let [name, address, prefix] = line.split(' ').collect::<Vec<&str>>()[..] else { continue };
        if let Some(interface) = host.interfaces.iter_mut().find(|interface| interface.name == name) {
            interface.addresses.push(Subnet { address: address.parse()?, prefix: prefix.parse()? });
        }
    }
    Ok(serde_json::to_writer(std::io::stdout().lock(), &host)?)
}
