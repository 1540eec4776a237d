//! One host to evidence. Every read goes through a [`Root`], so a saved copy of /sys and /proc reads like a live one.

mod interfaces;
mod pci;
mod rdma;
mod root;
mod system;
mod traffic;

use railcheck_model::Host;

pub use root::Root;
pub use traffic::traffic;

pub fn host(root: &Root) -> Host {
    let mut host = Host::default();
    system::collect(root, &mut host);
    pci::collect(root, &mut host);
    interfaces::collect(root, &mut host);
    rdma::collect(root, &mut host);
    host
}
