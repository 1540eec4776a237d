//! The runs that the console and the API can start. A form's flags are the allow-list: the web can set no others.

use railcheck_model::TestKind;

use crate::command::Command;
use crate::field::Field;
use crate::flag::Flag;
use crate::flags::*;
use crate::test_kinds::{Test, TestForm, test};

#[derive(Debug, Clone, Copy)]
pub struct Form {
    /// In its page's address, and as `kind` in the API.
    pub id: &'static str,
    pub title: &'static str,
    /// Without its last full stop.
    pub about: &'static str,
    pub command: Command,
    /// A flag that it always gives, with its value.
    pub preset: Option<(&'static Flag, &'static str)>,
    /// A value that its page starts with. The API has only the command line's defaults.
    pub suggested: Option<(&'static Flag, &'static str)>,
    flags: &'static [&'static Flag],
}

static DIAGNOSTICS: [Form; 6] = [
    Form {
        id: "diagnose",
        title: "All stages",
        about: "Configuration, reach, latency, bandwidth, MPI and collectives, in that order. It names what is at fault",
        command: Command::Diagnose,
        preset: None,
        suggested: None,
        flags: &[
            &CLUSTER,
            &MODEL,
            &NODES,
            &CLIENTS,
            &SERVERS,
            &LINK,
            &SOAK,
            &DURATION,
            &RAILS,
            &BUDGET,
            &NO_MPI,
            &NO_COLLECTIVE,
            &GDR,
            &FORCE,
        ],
    },
    Form {
        id: "configuration",
        title: "Network: static configuration",
        about: "Ports, PCIe links, GPUs, drivers and settings. It sends no test traffic",
        command: Command::Check,
        preset: Some((&AREA, "network,pcie,gpu,system,storage")),
        suggested: None,
        flags: &[&CLUSTER, &NODES, &LINK],
    },
    Form {
        id: "runtime",
        title: "Network: dynamic runtime",
        about: "The configuration, then TCP and RDMA connectivity and latency. The traffic is light",
        command: Command::Diagnose,
        preset: Some((&UP_TO, "latency")),
        suggested: None,
        flags: &[&CLUSTER, &NODES],
    },
    Form {
        id: "hardware",
        title: "Server: hardware",
        about: "Memory errors, drives, sensors, GPUs, PCIe links and the kernel log. It sends no test traffic",
        command: Command::Check,
        preset: Some((&AREA, "hardware,gpu,pcie")),
        suggested: None,
        flags: &[&CLUSTER, &NODES],
    },
    Form {
        id: "job",
        title: "A running job",
        about: "Whether a job is hung, slow or healthy, and which rank is behind it. It sends no traffic and pauses nothing",
        command: Command::Job,
        preset: None,
        suggested: None,
        flags: &[&CLUSTER, &NODES, &MATCH, &FOR],
    },
    Form {
        id: "fabric",
        title: "Fabric",
        about: "InfiniBand switches, cables, counters and subnet managers, as this machine sees them. It is read-only",
        command: Command::Fabric,
        preset: None,
        suggested: None,
        flags: &[&INTERVAL],
    },
];

impl Form {
    /// The diagnostics, and then the tests.
    pub fn all() -> impl Iterator<Item = Self> {
        DIAGNOSTICS.into_iter().chain(TestKind::ALL.iter().map(|kind| Self::of_test(*kind)))
    }

    pub fn find(id: &str) -> Option<Self> {
        Self::all().find(|form| form.id == id)
    }

    fn of_test(kind: TestKind) -> Self {
        let Test { about, form, .. } = test(kind);
        let TestForm { title, flags, suggested } = *form;
        Self { id: kind.name(), title, about, command: Command::Test(kind), preset: None, suggested, flags }
    }

    pub fn is_test(&self) -> bool {
        matches!(self.command, Command::Test(_))
    }

    /// All that the web may set.
    pub fn fields(&self) -> impl Iterator<Item = (&'static Flag, Field)> + use<> {
        self.flags.iter().filter_map(|flag| Some((*flag, flag.field?)))
    }

    pub fn has(&self, flag: &Flag) -> bool {
        self.fields().any(|(own, _)| own == flag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forms_flags_have_fields_and_are_in_its_commands_help() {
        for form in Form::all() {
            for &flag in form.flags {
                assert!(flag.field.is_some(), "{}: {flag} has no field", form.id);
                let is_taken = form.command.flags().any(|taken| taken == flag);
                assert!(is_taken && !form.command.hides(flag), "{}: {flag}", form.id);
            }
        }
    }

    #[test]
    fn no_two_forms_share_an_id() {
        for form in Form::all() {
            assert_eq!(Form::all().filter(|other| other.id == form.id).count(), 1, "{}", form.id);
        }
    }
}
