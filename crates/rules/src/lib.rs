//! Evidence to findings. Every rule is a pure function, so the same evidence always gets the same verdict.
//!
//! Each module uses only those before it: `analysis`, `rule`, `catalogue`, `report`.

mod analysis;
mod catalogue;
#[cfg(test)]
mod examples;
mod fixes;
mod lasting;
mod report;
mod reproduce;
mod rule;
mod suspects;
#[cfg(test)]
mod tests;
pub mod watch;

pub use analysis::bandwidth::CPU_LIMITED_SHARE;
pub use analysis::collective::{CollectiveStanding, GroupOutcome, collective_outcomes, culprits_and_cleared};
pub use analysis::contrast::figure_of;
pub use analysis::counters::limited_counters;
pub use analysis::fabric::routes::Routes;
pub use analysis::platforms::{gigabytes, graded_size};
pub use analysis::roles::{Roles, is_spare_function};
pub use analysis::sharing::independent_sets;
pub use analysis::{bandwidth::RailBandwidth, blame, reach::RailReach};
pub use catalogue::{RULES, find};
pub use fixes::{Edit, Fix, fixes};
pub use lasting::LastingFile;
pub use report::{advice, condemns, judge, node_checks, node_facts, node_figures};
pub use reproduce::reproduction;
pub use rule::{Remedy, Rule, shell_word};
pub use suspects::suspects;
