//! One host to evidence. Every read goes through a [`Root`], so a saved copy of /sys and /proc reads like a live one.

mod attachments;
mod config_space;
mod counters;
mod error;
mod gds;
mod gpu_use;
mod gpus;
mod hardware;
mod interfaces;
pub mod job;
mod kernel_log;
mod labels;
mod pci;
mod probe;
mod rdma;
mod root;
mod secrets;
mod settings;
mod system;
mod traffic;
mod tuning;
mod variables;
pub mod watch;

use railcheck_model::{Area, Host, Scope, Skipped};

pub use counters::{Counters, watched_counters};
pub use gpu_use::gpu_use;
pub use gpus::read_gpu_states;
pub use root::Root;
pub use secrets::{REMOVED, Secrets, pattern};
pub use traffic::traffic;
pub use variables::{SafeValue, safe_value, without_unsafe_values};

use error::ReadError;

/// What the readers of one audit share.
struct Audit<'a> {
    root: &'a Root,
    scope: &'a Scope,
    host: Host,
}

impl Audit<'_> {
    fn skip(&mut self, what: &str, why: impl ToString) {
        self.host.skipped.push(Skipped::new(what, why.to_string()));
    }

    /// What a machine does not have is no gap. Any other failure is, and the check is listed as skipped.
    fn if_present<T>(&mut self, check: &str, read: Result<T, ReadError>) -> Option<T> {
        match read {
            Ok(value) => return Some(value),
            Err(ReadError::Absent { .. }) => {}
            Err(error) => self.skip(check, error),
        }
        None
    }

    fn fact(&mut self, name: &str, value: Option<String>) {
        self.host.settings.extend(value.map(|value| (name.to_owned(), value)));
    }
}

type Reader = fn(&mut Audit);

/// Each runs if one of its areas is asked for.
const READERS: &[(&[Area], Reader)] = &[
    (&[Area::System, Area::Hardware, Area::Network, Area::Gpu, Area::Storage, Area::Pcie], settings::collect),
    (&[Area::Pcie, Area::Network], config_space::collect),
    (&[Area::Network], tuning::collect),
    (&[Area::Gpu], gpus::collect),
    (&[Area::Storage], gds::collect),
    (&[Area::Hardware], hardware::collect),
    (&[Area::Hardware, Area::Gpu, Area::Pcie, Area::Network], kernel_log::collect),
];

pub fn host(root: &Root, scope: &Scope) -> Host {
    let mut host = Host::default();
    system::collect(root, &mut host);
    pci::collect(root, &mut host);
    interfaces::collect(root, &mut host);
    rdma::collect(root, &mut host);
    if root.is_live() {
        rdma::ask_efa_devices(&mut host);
    }
    gpus::find(root, &mut host);
    let mut audit = Audit { root, scope, host };
    let wanted = READERS.iter().filter(|(areas, _)| areas.iter().any(|area| scope.areas.contains(area)));
    wanted.for_each(|(_, read)| read(&mut audit));
    if scope.labels {
        labels::collect(&mut audit);
    }
    if scope.attachments {
        attachments::collect(&mut audit);
    }
    audit.host
}
