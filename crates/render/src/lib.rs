//! Reports, rules and history in every format. Terminal text always has colour codes; the caller strips them where they don't belong.

mod acceptance;
mod chart;
mod comparison;
mod entry;
mod exports;
mod fold;
pub mod html;
mod incidents;
mod lasting;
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

pub use exports::{csv, inventory_csv, junit, markdown};
pub use incidents::incident_line;
pub use lasting::{LastingFiles, lasting_script, playbook};
pub use page::{Layout, printable};
pub use plan::plan;
pub use prometheus::{prometheus, site_file_metric, watch_metrics};
pub use report::report;
pub use rules::{rule, rule_list, rule_manual};
pub use runs::{node_history, run_list};
pub use script::{fix_plan, fix_script, fold_fixes};
pub use slurm::slurm_line;
