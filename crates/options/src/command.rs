//! The commands that are made of these flags, and which flags each takes.

use std::fmt;

use railcheck_model::{ClusterCommand, TestKind};

use crate::draft::Draft;
use crate::error::OptionError;
use crate::field::Field;
use crate::flag::{Flag, Group};
use crate::flags::*;
use crate::test_kinds::test;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Diagnose,
    Explain,
    Check,
    Fix,
    Bundle,
    Fabric,
    Job,
    Watch,
    Test(TestKind),
}

impl Command {
    pub fn all() -> impl Iterator<Item = Self> {
        let tests = TestKind::ALL.iter().copied().map(Self::Test);
        [Self::Diagnose, Self::Explain, Self::Check, Self::Fix, Self::Bundle, Self::Fabric, Self::Job, Self::Watch]
            .into_iter()
            .chain(tests)
    }

    /// One line, without a full stop.
    pub fn about(self) -> &'static str {
        match self {
            Self::Diagnose => {
                "Run all stages (configuration, reach, latency, bandwidth, MPI, collectives) and name what is at fault"
            }
            Self::Explain => "Judge pasted benchmark output, logs or mail",
            Self::Check => "Check the configuration of nodes, without sending test traffic",
            Self::Fix => "Print the fixes for this machine or for nodes, or apply the safe ones",
            Self::Bundle => "Write a support bundle for a vendor's ticket",
            Self::Fabric => "Check an InfiniBand fabric's switches, cables and subnet managers, from this machine",
            Self::Job => "Tell whether a running job is hung, slow or healthy, and name the rank behind it",
            Self::Watch => "Watch nodes while jobs run, and report their links' and GPUs' faults as incidents",
            Self::Test(kind) => test(kind).about,
        }
    }

    /// In the order of its help.
    pub fn groups(self) -> Vec<&'static Group> {
        let of_every_run = [&SITE_GROUP, &NODES_GROUP, &KUBERNETES_GROUP, &JOB_SIZE_GROUP];
        match self {
            Self::Diagnose => {
                let own =
                    [&SOAK_GROUP, &STAGES_GROUP, &HARDWARE_GROUP, &TRAFFIC_GROUP, &TCP_GROUP, &RDMA_GROUP, &MPI_GROUP];
                of_every_run.into_iter().chain(own).collect()
            }
            Self::Explain => vec![&SITE_GROUP, &HARDWARE_GROUP, &JOB_SIZE_GROUP],
            Self::Check => {
                vec![&AUDIT_GROUP, &GROWTH_GROUP, &NODES_GROUP, &KUBERNETES_GROUP, &HARDWARE_GROUP, &JOB_SIZE_GROUP]
            }
            Self::Fix | Self::Bundle => vec![&AUDIT_GROUP, &NODES_GROUP, &KUBERNETES_GROUP],
            Self::Job => vec![&JOB_GROUP, &NODES_GROUP, &KUBERNETES_GROUP],
            Self::Watch => vec![&WATCH_GROUP, &SITE_GROUP, &NODES_GROUP, &KUBERNETES_GROUP, &PROBE_GROUP],
            Self::Fabric => vec![&FABRIC_GROUP],
            Self::Test(kind) => [&of_every_run, test(kind).groups].concat(),
        }
    }

    pub fn flags(self) -> impl Iterator<Item = &'static Flag> {
        self.groups().into_iter().flat_map(|group| group.flags).copied()
    }

    /// Those of its flags that a form can have.
    pub fn fields(self) -> impl Iterator<Item = (&'static Flag, Field)> {
        self.flags().filter_map(|flag| Some((flag, flag.field?)))
    }

    /// Whether the flag is accepted only because scripts may give it, and so is left out of the help.
    pub fn hides(self, flag: &Flag) -> bool {
        match self {
            Self::Explain => false,
            Self::Test(kind) if test(kind).hidden.contains(&flag) => true,
            _ => JOB_SIZE_GROUP.flags.contains(&flag),
        }
    }

    /// Its request when no flag is given.
    pub fn draft(self) -> Result<Draft, OptionError> {
        let mut draft = Draft::default();
        match self {
            Self::Diagnose => draft.cluster.command = ClusterCommand::Diagnose,
            Self::Check | Self::Fix | Self::Bundle => draft.cluster.command = ClusterCommand::Check,
            Self::Test(kind) => draft.cluster.command = ClusterCommand::Test(kind),
            Self::Job => draft.cluster.command = ClusterCommand::Job,
            Self::Watch => draft.cluster.command = ClusterCommand::Watch,
            Self::Explain | Self::Fabric => {}
        }
        for flag in self.flags() {
            if let Some(default) = flag.default {
                flag.apply(&mut draft, default)
                    .map_err(|reason| OptionError::new(flag, format!("{flag}: {reason}")))?;
            }
        }
        Ok(draft)
    }
}

/// As it is typed after "railcheck".
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Diagnose => f.write_str("diagnose"),
            Self::Explain => f.write_str("explain"),
            Self::Check => f.write_str("check"),
            Self::Fix => f.write_str("fix"),
            Self::Bundle => f.write_str("bundle"),
            Self::Job => f.write_str("job"),
            Self::Watch => f.write_str("watch"),
            Self::Fabric => f.write_str("fabric"),
            Self::Test(kind) => write!(f, "test {kind}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Kind;

    /// The values that a flag's own definition promises to take.
    fn promised_values(flag: &Flag) -> Vec<String> {
        let mut values = match flag.kind {
            Kind::Choice(_, names) => names.iter().map(|name| name.to_string()).collect(),
            Kind::Number(least, most) => vec![least.to_string(), most.to_string()],
            Kind::Time(least, most) => vec![least.to_owned(), most.to_owned()],
            _ => Vec::new(),
        };
        let menu = flag.field.iter().flat_map(|field| field.menu).map(|(value, _)| *value);
        values
            .extend(menu.chain(flag.default).chain(flag.implied).filter(|value| !value.is_empty()).map(str::to_owned));
        values
    }

    #[test]
    fn each_flag_takes_its_choices_limits_and_defaults() {
        for flag in Command::all().flat_map(Command::flags) {
            for value in promised_values(flag) {
                let outcome = flag.apply(&mut Draft::default(), &value);
                assert!(outcome.is_ok(), "{flag} {value}: {outcome:?}");
            }
        }
    }

    #[test]
    fn each_flag_has_help() {
        for flag in Command::all().flat_map(Command::flags) {
            assert!(flag.description().starts_with(char::is_alphabetic), "{flag}");
        }
    }

    #[test]
    fn a_test_hides_only_flags_that_it_takes() {
        for &kind in TestKind::ALL {
            for hidden in test(kind).hidden {
                assert!(Command::Test(kind).flags().any(|flag| flag == *hidden), "test {kind} {hidden}");
            }
        }
    }
}
