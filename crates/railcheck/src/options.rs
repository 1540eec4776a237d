//! The flags of `railcheck-options` on the command line: from their definitions to clap, and from clap to a draft.

use std::ffi::OsString;

use anyhow::{Context, Result, anyhow};
use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches, ValueHint};
use railcheck_model::TestKind;
use railcheck_options::{Command, Draft, Flag, Kind};

use crate::hostfile;

/// Gives one of clap's commands the description and the flags of one of ours.
pub(crate) trait WithOptions {
    fn options_of(self, command: Command) -> Self;
}

impl WithOptions for clap::Command {
    fn options_of(mut self, command: Command) -> Self {
        for group in command.groups() {
            for &flag in group.flags {
                self = self.arg(argument(flag).help_heading(group.heading).hide(command.hides(flag)));
            }
        }
        self.about(command.about())
    }
}

/// The subcommands of `test`.
pub(crate) fn tests() -> impl Iterator<Item = clap::Command> {
    TestKind::ALL.iter().map(|kind| clap::Command::new(kind.name()).options_of(Command::Test(*kind)))
}

fn argument(flag: &'static Flag) -> Arg {
    let conflicts = flag.conflicts.iter().map(|other| other.name);
    let mut argument = Arg::new(flag.name).long(flag.name).help(flag.description()).conflicts_with_all(conflicts);
    let Some(value_name) = flag.kind.value_name() else {
        return argument.action(ArgAction::SetTrue);
    };
    argument = argument.value_name(value_name).allow_hyphen_values(flag.takes_dashes);
    if flag.is_list {
        argument = argument.action(ArgAction::Append).value_delimiter(',');
    }
    if let Some(implied) = flag.implied {
        argument = argument.num_args(0..=1).default_missing_value(implied);
    }
    // The value is tried on a scratch draft, so that clap reports a wrong one as it does every other usage error.
    let checked = OsStringValueParser::new().try_map(|value: OsString| flag.apply(&mut Draft::default(), value));
    match flag.kind {
        Kind::Choice(_, names) => argument.value_parser(PossibleValuesParser::new(names)).ignore_case(true),
        Kind::Path(_) => argument.value_parser(checked).value_hint(ValueHint::AnyPath),
        _ => argument.value_parser(checked),
    }
}

/// What was given for the flags that `options_of` added.
pub(crate) struct Options(ArgMatches);

impl Options {
    pub(crate) fn draft(&self, command: Command) -> Result<Draft> {
        read(command, &self.0)
    }

    /// For `test`, whose flags are those of its subcommand.
    pub(crate) fn draft_of_test(&self) -> Result<Draft> {
        let (kind, matches) = self.0.subcommand().context("no test was named")?;
        read(Command::Test(kind.parse()?), matches)
    }
}

fn read(command: Command, matches: &ArgMatches) -> Result<Draft> {
    let mut draft = command.draft()?;
    for flag in command.flags() {
        if flag.kind == Kind::Switch && !matches.get_flag(flag.name) {
            continue;
        }
        for value in matches.get_raw(flag.name).unwrap_or_default() {
            flag.apply(&mut draft, value).map_err(|reason| anyhow!("{flag}: {reason}"))?;
        }
    }
    if let Some(file) = &draft.hostfile {
        draft.cluster.nodes = hostfile::read(file).with_context(|| file.display().to_string())?;
    }
    Ok(draft)
}

impl FromArgMatches for Options {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

/// It adds no flags itself, since only `options_of` knows the command.
impl Args for Options {
    fn augment_args(command: clap::Command) -> clap::Command {
        command
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        command
    }
}

#[cfg(test)]
mod tests {
    use railcheck_model::{Area, Bytes, ClusterRequest, Collective, Protocol};

    use super::*;

    fn request(command: Command, line: &str) -> ClusterRequest {
        let parser = clap::Command::new("railcheck").no_binary_name(true).options_of(command);
        read(command, &parser.try_get_matches_from(shlex::split(line).unwrap()).unwrap()).unwrap().cluster
    }

    #[test]
    fn a_list_takes_commas_and_repeats() {
        let areas = request(Command::Check, "--area gpu,pcie --area network").scope.areas;
        assert_eq!(areas, [Area::Gpu, Area::Pcie, Area::Network].into());
        assert_eq!(request(Command::Diagnose, "--device a,b --device c").test.devices, ["a", "b", "c"]);
    }

    #[test]
    fn a_switch_is_off_unless_it_is_given() {
        let test = request(Command::Diagnose, "--gdr").test;
        assert!(test.gdr && !test.force && !test.bidirectional);
    }

    #[test]
    fn defaults_and_implied_values_are_set() {
        assert_eq!(request(Command::Test(TestKind::Collective), "").work.operations, [Collective::AllReduce]);
        let test = request(Command::Diagnose, "--sweep --protocol TCP").test;
        assert_eq!(test.sweep_from, Some(Bytes(64)));
        assert_eq!(test.size, Some(Bytes::mib(1)));
        assert_eq!(test.protocol, Some(Protocol::Tcp));
    }

    #[test]
    fn a_launchers_arguments_may_start_with_a_dash() {
        assert_eq!(request(Command::Diagnose, "--mpi-args '--bind-to core'").mpi.arguments, ["--bind-to", "core"]);
    }

    #[test]
    fn a_flag_that_does_nothing_is_accepted_but_not_in_the_help() {
        let reach = Command::Test(TestKind::Reach);
        assert_eq!(request(reach, "--qp 2 --ranks 8 --sweep").test.parallel, Some(2));
        let help = clap::Command::new("reach").options_of(reach).render_help().to_string();
        assert!(help.contains("--protocol"));
        for hidden in ["--qp", "--ranks", "--sweep"] {
            assert!(!help.contains(hidden), "{help}");
        }
    }
}
