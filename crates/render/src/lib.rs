//! Reports, rules and history in every format. Terminal text always has colour codes; the caller strips them where they don't belong.

mod chart;
mod comparison;
mod entry;
mod exports;
mod fold;
pub mod html;
mod incidents;
pub mod live;
mod matrix;
mod mpi;
mod page;
mod plan;
mod prometheus;
mod ranks;
mod report;
mod rules;
mod runs;
mod script;
mod slurm;
mod subjects;

pub use exports::{csv, junit, markdown};
pub use incidents::incident_line;
pub use page::{Layout, printable};
pub use plan::plan;
pub use prometheus::{prometheus, watch_metrics};
pub use report::report;
pub use rules::{rule, rule_list, rule_manual};
pub use runs::run_list;
pub use script::fix_script;
pub use slurm::slurm_line;
