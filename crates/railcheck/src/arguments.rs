//! The whole command line. Scripts depend on it: add to it, but change nothing that was released.

use clap::Parser;

use crate::commands::Command;
use crate::output::OutputFlags;

/// Is the interconnect as fast as the hardware allows, and if not, what is at fault?
#[derive(Parser)]
#[command(name = "railcheck", version, max_term_width = 110, after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub output: OutputFlags,
}

const EXAMPLES: &str = "\
Examples:
  railcheck diagnose                        this machine
  railcheck diagnose --nodes 'gpu[01-08]'   a cluster, over ssh
  railcheck explain ticket.eml              is this number good?
  railcheck compare before.txt after.txt    what did the upgrade change?

Exit status: 0 good or fair, 1 bad, 2 railcheck could not do the job, 3 unknown.";

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use railcheck_options::{Form, Kind};

    use super::*;

    fn parse(line: &str) -> Result<Arguments, clap::Error> {
        Arguments::try_parse_from(shlex::split(&format!("railcheck {line}")).unwrap())
    }

    #[test]
    fn the_definition_is_consistent() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn every_released_flag_is_still_accepted() {
        for line in include_str!("../tests/released/0.1/flags.txt").lines() {
            let (words, flags) = line.split_once(": ").unwrap();
            let mut command = Arguments::command();
            command.build();
            for word in words.split(' ') {
                command = command.find_subcommand(word).unwrap_or_else(|| panic!("{words}")).clone();
            }
            for flag in flags.split(' ') {
                assert!(
                    command.get_arguments().any(|known| known.get_long() == flag.strip_prefix("--")),
                    "{words} {flag}"
                );
            }
        }
    }

    #[test]
    fn all_fields_of_a_form_go_together_on_the_command_line() {
        for form in Form::all() {
            let mut line = form.command.to_string();
            if let Some((flag, value)) = form.preset {
                line += &format!(" {flag} {value}");
            }
            // The form refuses these conflicts itself.
            for (flag, field) in form.fields().filter(|(flag, _)| !flag.conflicts.iter().any(|other| form.has(other))) {
                let value = match (flag.kind, field.menu.last()) {
                    (_, Some((choice, _))) => choice,
                    (Kind::Switch, _) => "",
                    (Kind::Number(..), _) => "1",
                    (Kind::Time(least, _), _) => least,
                    (Kind::Nodes | Kind::Cluster | Kind::Text("NAMES" | "NAMES|all"), _) => "name",
                    _ => field.placeholder.rsplit(' ').next().unwrap(),
                };
                line += &format!(" {flag} {value}");
            }
            parse(&line).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }

    #[test]
    fn wrong_values_and_conflicts_are_refused() {
        let cases = [
            ("test bandwidth --qp 257", "from 1 to 256"),
            ("test bandwidth --protocol udp", "possible values"),
            ("test bandwidth --pkey 8001", "0x8001"),
            ("test bandwidth --size 8 --sweep", "cannot be used with"),
            ("test mpi --mpi-args \"'open\"", "a quote is not closed"),
            ("test memory --qp 2", "unexpected argument"),
            ("diagnose --no-mpi --ranks-per-node 2", "cannot be used with"),
            ("check --nodes a --hostfile b", "cannot be used with"),
            ("check --area gpu,none", "possible values"),
            ("fabric --interval 25h", "from 0s to 24h"),
        ];
        for (line, words) in cases {
            let error = parse(line).err().unwrap_or_else(|| panic!("{line} was accepted")).to_string();
            assert!(error.contains(words), "{line}: {error}");
        }
    }

    #[test]
    fn every_command_that_a_rule_suggests_exists_with_its_flags() {
        let remedies = railcheck_rules::RULES.iter().flat_map(|rule| rule.remedies);
        let advice: Vec<String> = remedies.map(|remedy| remedy.generic()).collect();
        let lines: Vec<&str> =
            advice.iter().flat_map(|text| text.split('`')).filter_map(|part| part.strip_prefix("railcheck ")).collect();
        assert!(lines.len() > 30);
        for line in lines {
            let mut command = Arguments::command();
            command.build();
            for word in line.split(' ').take_while(|word| *word != "--") {
                if let Some(flag) = word.strip_prefix("--") {
                    assert!(command.get_arguments().any(|known| known.get_long() == Some(flag)), "{line}: {word}");
                } else if command.has_subcommands() {
                    // Capitals stand for a value that the rule fills in.
                    let name = if word == word.to_uppercase() { "bandwidth" } else { word };
                    command = command.find_subcommand(name).unwrap_or_else(|| panic!("{line}: {word}")).clone();
                }
            }
        }
    }

    #[test]
    fn every_command_in_the_manual_is_valid() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let pages =
            root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path()).chain([root.join("README.md")]);
        let texts: Vec<String> = pages.filter_map(|page| std::fs::read_to_string(page).ok()).collect();
        let blocks =
            texts.iter().flat_map(|text| text.split("```sh\n").skip(1)).filter_map(|rest| rest.split("```").next());
        let commands: Vec<&str> = blocks
            .flat_map(str::lines)
            .flat_map(|line| line.split(" | "))
            .filter_map(|command| command.trim_start_matches("sudo ").strip_prefix("railcheck "))
            .collect();
        assert!(commands.len() > 40);
        for command in commands {
            parse(command.split(" > ").next().unwrap()).unwrap_or_else(|error| panic!("{command}: {error}"));
        }
    }
}
