//! The hosts of a run.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Host;

/// Copies share them until one is changed, since those of a large cluster take hundreds of megabytes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Hosts(Arc<Vec<Host>>);

impl Deref for Hosts {
    type Target = Vec<Host>;

    fn deref(&self) -> &Vec<Host> {
        &self.0
    }
}

impl DerefMut for Hosts {
    fn deref_mut(&mut self) -> &mut Vec<Host> {
        Arc::make_mut(&mut self.0)
    }
}

impl From<Vec<Host>> for Hosts {
    fn from(hosts: Vec<Host>) -> Self {
        Self(Arc::new(hosts))
    }
}

impl FromIterator<Host> for Hosts {
    fn from_iter<I: IntoIterator<Item = Host>>(hosts: I) -> Self {
        Vec::from_iter(hosts).into()
    }
}

impl IntoIterator for Hosts {
    type Item = Host;
    type IntoIter = std::vec::IntoIter<Host>;

    fn into_iter(self) -> Self::IntoIter {
        Arc::unwrap_or_clone(self.0).into_iter()
    }
}

impl<'a> IntoIterator for &'a Hosts {
    type Item = &'a Host;
    type IntoIter = std::slice::Iter<'a, Host>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a mut Hosts {
    type Item = &'a mut Host;
    type IntoIter = std::slice::IterMut<'a, Host>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}
