//! Which devices a node has to watch, and how each of their values is read.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use railcheck_model::{Channel, Host, Inventory, Part, PartKind, Scope};
use rustix::fs::{Mode, OFlags};

use super::pool::{Importance, Pool, Read, Reading, Source};
use super::{gpus, links, optics};
use crate::Root;
use crate::interfaces::INTERFACES;
use crate::pci::DEVICES as PCI_DEVICES;
use crate::rdma::DEVICES;

/// A file of sysfs takes 0.2% of the time at most. Most of that is spent waiting for the firmware.
const REST_OF_A_FILE: u32 = 500;
/// A call of a driver keeps a core busy.
const REST_OF_A_CALL: u32 = 2000;

/// A link that retrains does not say so, and reading it goes to the device.
const LINK_PERIOD: Duration = Duration::from_secs(15);

pub(super) struct Devices {
    pub inventory: Inventory,
    pub pool: Pool,
    interval: Duration,
    /// Each RDMA device, GPU and watched interface, with its folder's inode, which is new if the driver made it anew.
    folders: Vec<(String, Option<u64>)>,
    rdma_names: Vec<String>,
}

/// A folder that is kept open, which saves walking its path and follows a renaming.
#[derive(Clone)]
pub(super) struct Folder(Arc<OwnedFd>);

impl Folder {
    pub(super) fn open(root: &Root, path: &str) -> Option<Self> {
        Some(Self(Arc::new(root.open(path, OFlags::PATH | OFlags::DIRECTORY).ok()?.into())))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        rustix::fs::accessat(&*self.0, name, rustix::fs::Access::EXISTS, rustix::fs::AtFlags::empty()).is_ok()
    }

    /// A read of this file.
    pub(super) fn reader(&self, name: &str, parse: fn(&str) -> Option<i64>) -> Read {
        let (folder, name) = (self.clone(), name.to_owned());
        Box::new(move || folder.read(&name, parse).map(Reading::One))
    }

    fn read(&self, name: &str, parse: fn(&str) -> Option<i64>) -> Result<i64, String> {
        let mut buffer = [0; 1024];
        let file = rustix::fs::openat(&*self.0, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
        let length = file.and_then(|file| rustix::io::read(file, &mut buffer)).map_err(|error| error.to_string())?;
        let text = String::from_utf8_lossy(&buffer[..length]);
        parse(text.trim()).ok_or_else(|| format!("it holds {:?}", text.trim().chars().take(40).collect::<String>()))
    }
}

fn inode(root: &Root, path: &str) -> Option<u64> {
    Some(rustix::fs::stat(root.locate(path)?).ok()?.st_ino)
}

impl Devices {
    pub(super) fn find(root: &Root, interval: Duration) -> Self {
        let rdma_names = root.list(DEVICES);
        let folders = rdma_names.iter().map(|name| format!("{DEVICES}/{name}"));
        let folders = folders.map(|path| (path.clone(), inode(root, &path))).collect();
        let host = crate::host(root, &Scope::default());
        let mut devices =
            Self { inventory: Inventory::default(), pool: Pool::default(), interval, folders, rdma_names };
        links::add_all(&mut devices, root, &host);
        if root.is_live() {
            gpus::add_all(&mut devices, root, &host);
            optics::add_all(&mut devices, &host);
        }
        devices.add_pcie(root, &host);
        for part in devices.inventory.layout.parts.iter().filter(|part| part.kind == PartKind::Interface) {
            let path = format!("{INTERFACES}/{}", part.device);
            devices.folders.push((path.clone(), inode(root, &path)));
        }
        for path in host.gpus.iter().map(|gpu| format!("{PCI_DEVICES}/{}", gpu.id)) {
            devices.folders.push((path.clone(), inode(root, &path)));
        }
        devices.inventory.host = host;
        devices
    }

    /// Whether a device has come, gone or been renamed.
    pub(super) fn have_changed(&self, root: &Root) -> bool {
        root.list(DEVICES) != self.rdma_names || self.folders.iter().any(|(path, known)| inode(root, path) != *known)
    }

    /// True if the coordinator has to be told. Reads of the same devices keep their state, so that one that hangs
    /// costs one thread and no more.
    pub(super) fn update(&mut self, found: Self) -> bool {
        if found.folders != self.folders || found.inventory.layout != self.inventory.layout {
            *self = found;
            return true;
        }
        self.pool.retry();
        std::mem::replace(&mut self.inventory.host, found.inventory.host) != self.inventory.host
    }

    /// Returns its place.
    pub(super) fn add_part(&mut self, part: Part, identity: String) -> usize {
        self.inventory.identities.push(identity);
        self.inventory.layout.parts.push(part);
        self.inventory.layout.parts.len() - 1
    }

    pub(super) fn add_channel(&mut self, part: usize, name: &str, is_counter: bool) -> usize {
        self.inventory.layout.channels.push(Channel { part, name: name.to_owned(), is_counter });
        self.inventory.layout.channels.len() - 1
    }

    /// A source of one value, which is read with each sample.
    pub(super) fn file(&mut self, part: usize, name: &str, is_counter: bool, importance: Importance) -> Source {
        Source { rest: REST_OF_A_FILE, ..self.call(part, name, &[(name, is_counter)], importance) }
    }

    /// A source of several values, each with its name and whether it is a counter.
    pub(super) fn call(&mut self, part: usize, what: &str, names: &[(&str, bool)], importance: Importance) -> Source {
        let channels = names.iter().map(|(name, is_counter)| self.add_channel(part, name, *is_counter)).collect();
        let (what, period) = (what.to_owned(), self.interval);
        Source { part, what, channels, importance, period, rest: REST_OF_A_CALL, delay: Duration::ZERO }
    }

    fn add_link_value(
        &mut self,
        part: usize,
        folder: &Folder,
        name: &str,
        file: &'static str,
        parse: fn(&str) -> Option<i64>,
    ) {
        if folder.read(file, parse).is_ok() {
            let source = self.file(part, name, false, Importance::Informative);
            self.pool.add(Source { period: source.period.max(LINK_PERIOD), ..source }, folder.reader(file, parse));
        }
    }

    /// Errors on a link are counted by the device that received the packet, which may be the bridge above a card.
    fn add_pcie(&mut self, root: &Root, host: &Host) {
        let adapters = host.ports.iter().filter_map(|port| port.pci_address.as_ref());
        let cards = adapters.chain(host.gpus.iter().map(|gpu| &gpu.id)).filter_map(|address| host.pci_device(address));
        let paths = cards.flat_map(|card| std::iter::once(card).chain(host.pci_ancestors(card)));
        for address in paths.map(|device| &device.address).collect::<BTreeSet<&String>>() {
            let Some(folder) = Folder::open(root, &format!("{PCI_DEVICES}/{address}")) else { continue };
            let is_gpu = host.gpus.iter().any(|gpu| gpu.id == *address);
            let part = Part::new(PartKind::Pci, address, None);
            let part = self.add_part(part, if is_gpu { address.clone() } else { format!("{address}/1") });
            let is_adapter = host.ports.iter().any(|port| port.pci_address.as_ref() == Some(address));
            if is_gpu || is_adapter {
                self.add_link_value(part, &folder, Channel::PCIE_LANES, "current_link_width", |text| text.parse().ok());
            }
            // An idle GPU lowers its link's speed.
            if is_adapter {
                let speed = |text: &str| Some(crate::pci::link_of(text, 1)?.generation.into());
                self.add_link_value(part, &folder, Channel::PCIE_GENERATION, "current_link_speed", speed);
            }
            if !folder.has("aer_dev_correctable") {
                continue;
            }
            let source = self.file(part, Channel::PCIE_CORRECTED, true, Importance::Judged);
            self.pool.add(source, folder.reader("aer_dev_correctable", aer_total));
            let source = self.file(part, Channel::PCIE_UNCORRECTED, true, Importance::Judged);
            let uncorrected = move || {
                Ok(Reading::One(folder.read("aer_dev_fatal", aer_total)? + folder.read("aer_dev_nonfatal", aer_total)?))
            };
            // The kernel logs each of these at once, so the count need not be as fresh.
            self.pool
                .add(Source { period: source.period.max(Duration::from_secs(5)), ..source }, Box::new(uncorrected));
        }
    }
}

/// The last line is such as `TOTAL_ERR_COR 2`.
fn aer_total(text: &str) -> Option<i64> {
    text.rsplit_once("TOTAL_ERR_")?.1.split_once(' ')?.1.parse::<u32>().ok().map(i64::from)
}
