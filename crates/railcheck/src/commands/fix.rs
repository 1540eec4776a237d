//! `fix`: printing, applying, undoing and keeping the fixes for this machine or for nodes.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use railcheck_engine::{Engine, Repair, Repairs, Run};
use railcheck_fleet::repair::Change;
use railcheck_model::{ClusterRequest, Finding, Request, Verdict, counted, hostlist};
use railcheck_options::Command;
use railcheck_render::{LastingFiles, Layout, fix_plan, fix_script, fold_fixes};
use railcheck_rules::{Edit, Fix, LastingFile};
use serde_json::{Value, json};

use super::check::{audit_request, names_nodes};
use crate::exit;
use crate::options::Options;
use crate::output::{FailOn, OutputFlags};
use crate::run::{execute, runtime, store_and_print};
use crate::terminal::{confirm, tell};

#[derive(Clone, Copy, ValueEnum)]
enum Persist {
    /// A script that writes them
    Script,
    Ansible,
}

#[derive(Args)]
pub(crate) struct FixFlags {
    /// Apply the safe fixes, after asking, and check again
    #[arg(long)]
    pub(super) apply: bool,
    /// Do not ask
    #[arg(long, requires = "apply")]
    yes: bool,
    /// Restore what --apply changed
    #[arg(long, conflicts_with = "apply")]
    undo: bool,
    /// Print the sysctl.d, udev and systemd files that make the fixes outlast a reboot
    #[arg(long, value_name = "AS", num_args = 0..=1, default_missing_value = "script", conflicts_with_all = ["apply", "undo"])]
    persist: Option<Persist>,
    #[command(flatten)]
    options: Options,
}

/// By node.
type Fixes = BTreeMap<String, Vec<Fix>>;

pub(super) fn run(flags: FixFlags, output: &OutputFlags) -> Result<u8> {
    let engine = Engine::from_environment()?;
    let request = audit_request(&flags.options, Command::Fix)?;
    let is_fleet = names_nodes(&request);
    if flags.undo {
        let all = runtime()?.block_on(engine.repair(&request, Repair::Undo))?;
        let done: usize = all.iter().map(|repairs| repairs.done).sum();
        output.print(&json!({ "restored": done, "nodes": all }), |_| String::new())?;
        return report_repairs("restored", &all, is_fleet).map(|()| exit::SUCCESS);
    }
    let check = || execute(&engine, Request::Cluster(Box::new(request.clone())), output);
    let run = check()?;
    ensure!(!run.report.interrupted, "the check was interrupted, and nothing was changed");
    ensure!(!run.evidence.hosts.is_empty(), "no node could be read: {}", run.report.judgement.summary);
    let fixes = fixes_of(&engine, &run, is_fleet);
    for lost in &run.evidence.lost {
        tell("warning", &format!("{} is left out: {}", lost.node, lost.loss.detail));
    }
    if flags.apply {
        // The new state is reported even if some of the changes failed.
        let all = apply(&engine, &request, fixes, flags.yes)?;
        let repaired = report_repairs("changed", &all, is_fleet);
        let status = store_and_print(&engine, &check()?, output);
        return repaired.and(status);
    }
    match flags.persist {
        Some(form) => print_lasting(&engine, &fixes, form, is_fleet, output)?,
        None => {
            let described: Vec<Value> = fold_fixes(&fixes).into_iter().map(describe).collect();
            output.print(&json!({ "fixes": described }), |layout| show(&fixes, is_fleet, layout))?;
        }
    }
    let is_unread = run.report.judgement.verdict == Verdict::Unknown || !run.evidence.lost.is_empty();
    Ok(if is_unread && output.fail_on != FailOn::Never { exit::UNKNOWN } else { exit::SUCCESS })
}

fn fixes_of(engine: &Engine, run: &Run, is_fleet: bool) -> Fixes {
    let advice = railcheck_rules::advice(&run.evidence, engine.config.grading);
    let mut by_node: BTreeMap<Option<&String>, Vec<Finding>> = BTreeMap::new();
    for finding in run.report.judgement.findings.iter().chain(&advice) {
        by_node.entry(finding.subject.node.as_ref().filter(|_| is_fleet)).or_default().push(finding.clone());
    }
    let of_host = |host: &railcheck_model::Host| {
        let node = host.node.as_ref().filter(|_| is_fleet);
        let fixes = railcheck_rules::fixes(host, by_node.get(&node).map_or(&[], Vec::as_slice));
        (node.cloned().unwrap_or_else(railcheck_fleet::local_name), fixes)
    };
    run.evidence.hosts.iter().map(of_host).collect()
}

fn show(fixes: &Fixes, is_fleet: bool, layout: Layout) -> String {
    if is_fleet {
        fix_plan(&fold_fixes(fixes), layout)
    } else {
        fixes.values().map(|fixes| fix_script(fixes)).collect()
    }
}

fn describe((nodes, fix): (String, &Fix)) -> Value {
    json!({
        "nodes": nodes,
        "rule": fix.rule,
        "what": fix.what,
        "risk": fix.risk,
        "commands": fix.commands,
        "automatic": !fix.edits.is_empty(),
    })
}

fn apply(engine: &Engine, request: &ClusterRequest, mut fixes: Fixes, is_agreed: bool) -> Result<Vec<Repairs>> {
    fixes.values_mut().for_each(|fixes| fixes.retain(|fix| !fix.edits.is_empty()));
    fixes.retain(|_, fixes| !fixes.is_empty());
    if !fixes.is_empty() && !is_agreed {
        ensure!(std::io::stdin().is_terminal(), "--apply asks before it changes anything; in a script, add --yes");
        let plan = show(&fixes, names_nodes(request), Layout::default());
        let nodes = if names_nodes(request) { format!(" on {}", counted(fixes.len(), "node")) } else { String::new() };
        ensure!(
            confirm(&format!("{}\nMake these changes{nodes}?", anstream::adapter::strip_str(&plan)))?,
            "nothing was changed"
        );
    }
    let edits = |fixes: Vec<Fix>| fixes.into_iter().flat_map(|fix| fix.edits).collect::<Vec<Edit>>();
    let plan = fixes.into_iter().map(|(node, fixes)| (node, edits(fixes))).collect();
    Ok(runtime()?.block_on(engine.repair(request, Repair::Apply(&plan)))?)
}

/// What `--apply` has changed shows in no check any more, so its record counts too.
fn print_lasting(engine: &Engine, fixes: &Fixes, form: Persist, is_fleet: bool, output: &OutputFlags) -> Result<()> {
    let mut files = LastingFiles::new();
    for (node, fixes) in fixes {
        let applied: Vec<Edit> = engine.recorded(node)?.iter().filter_map(Change::as_edit).collect();
        let due = fixes.iter().flat_map(|fix| fix.lasting.clone());
        files.insert(node.clone(), applied.iter().filter_map(LastingFile::of_edit).chain(due).collect());
    }
    let described = files.iter().flat_map(|(node, files)| {
        files.iter().map(move |file| json!({ "node": node, "path": file.path, "text": file.text, "unit": file.unit }))
    });
    output.print(&json!({ "files": described.collect::<Vec<Value>>() }), |_| match form {
        Persist::Script => railcheck_render::lasting_script(&files, is_fleet),
        Persist::Ansible => railcheck_render::playbook(&files, is_fleet),
    })
}

/// Nodes that fared alike share a line.
fn report_repairs(verb: &str, all: &[Repairs], is_fleet: bool) -> Result<()> {
    let mut done: BTreeMap<usize, Vec<&String>> = BTreeMap::new();
    let mut failed: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
    for repairs in all {
        done.entry(repairs.done).or_default().push(&repairs.node);
        repairs.failed.iter().for_each(|why| failed.entry(why).or_default().push(&repairs.node));
    }
    let on = |nodes: Vec<&String>| if is_fleet { format!(" on {}", hostlist::fold(nodes)) } else { String::new() };
    if all.is_empty() {
        tell(verb, "nothing");
    }
    done.into_iter().for_each(|(count, nodes)| tell(verb, &format!("{}{}", counted(count, "setting"), on(nodes))));
    if !failed.is_empty() {
        let needs_root = is_fleet && failed.keys().any(|why| why.contains("Permission denied"));
        let advice = if needs_root {
            "\nThat needs root on the nodes: name them as root@NODE, or run this as root."
        } else {
            ""
        };
        let lines: Vec<String> = failed.into_iter().map(|(why, nodes)| format!("{why}{}", on(nodes))).collect();
        bail!("these could not be {verb}:\n{}{advice}", lines.join("\n"));
    }
    Ok(())
}
