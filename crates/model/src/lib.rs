//! The types that every other crate shares. Nothing here does I/O.
//!
//! Requests, evidence and reports are stored as JSON, so a field may be added (with a default) but never renamed.

mod adapter;
mod audit;
mod claim;
mod collective;
mod conditions;
mod contract;
mod efa;
mod evidence;
mod fabric;
pub mod facts;
mod first_release;
mod host;
pub mod hostlist;
mod hosts;
mod incident;
mod inventory;
mod job;
mod link;
mod logs;
mod loss;
mod measurement;
mod message;
mod mpi;
mod mpi_report;
mod node_index;
mod node_verdict;
mod nvlink;
mod observation;
mod observations;
mod overview;
mod path_series;
mod pcie;
mod plan;
mod port;
mod purpose;
mod ranks;
mod recorder;
mod reference;
mod report;
mod request;
mod role;
mod run_summary;
mod sample;
mod schedule;
mod series;
mod site;
mod soak;
mod source;
mod standing;
pub mod stats;
mod stored;
mod test_kind;
mod trace;
mod transceiver;
mod units;
mod unread;
mod xgmi;

pub use adapter::*;
pub use audit::*;
pub use claim::*;
pub use collective::*;
pub use conditions::*;
pub use contract::*;
pub use efa::*;
pub use evidence::*;
pub use fabric::*;
pub use host::*;
pub use hosts::*;
pub use incident::*;
pub use inventory::*;
pub use job::*;
pub use link::*;
pub use logs::*;
pub use loss::*;
pub use measurement::*;
pub use message::{Emitter, Message};
pub use mpi::*;
pub use mpi_report::*;
pub use node_index::*;
pub use node_verdict::*;
pub use nvlink::*;
pub use observation::*;
pub use observations::*;
pub use overview::*;
pub use path_series::*;
pub use pcie::*;
pub use plan::*;
pub use port::*;
pub use purpose::*;
pub use ranks::*;
pub use recorder::*;
pub use reference::*;
pub use report::*;
pub use request::*;
pub use role::*;
pub use run_summary::*;
pub use sample::*;
pub use schedule::*;
pub use series::*;
pub use site::*;
pub use soak::*;
pub use source::*;
pub use standing::*;
pub use test_kind::*;
pub use trace::*;
pub use transceiver::*;
pub use units::*;
pub use unread::*;
pub use xgmi::*;

/// A value that a user typed and that could not be understood.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("'{text}' is not {wanted}")]
pub struct ValueError {
    text: String,
    wanted: &'static str,
}

impl ValueError {
    pub fn new(text: &str, wanted: &'static str) -> Self {
        Self { text: text.to_owned(), wanted }
    }
}

/// Declares an enum whose variants have one spelling for JSON, flags and text.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
            pub const NAMES: &[&str] = &[$($text),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::ValueError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $(if text.eq_ignore_ascii_case($text) { return Ok(Self::$variant); })+
                Err($crate::ValueError::new(text, concat!("one of:" $(, " ", $text)+)))
            }
        }
    };
}
pub(crate) use named_enum;

/// "1 node", "2 nodes".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// For leaving a field out of stored JSON.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
