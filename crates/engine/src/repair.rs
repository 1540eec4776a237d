//! Making the safe fixes, and undoing them. The old values are on this machine's disk before anything changes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use futures_util::future::join_all;
use railcheck_collect::Root;
use railcheck_fleet::Node;
use railcheck_fleet::repair::{self, Change, Way, replace_file};
use railcheck_model::{ClusterRequest, hostlist};
use railcheck_rules::Edit;
use serde::Serialize;

use crate::{Engine, EngineError, cluster};

/// What came of it on one node.
#[derive(Debug, Default, Serialize)]
pub struct Repairs {
    pub node: String,
    pub done: usize,
    pub failed: Vec<String>,
}

pub enum Repair<'a> {
    /// By node.
    Apply(&'a BTreeMap<String, Vec<Edit>>),
    Undo,
}

enum Machine<'a> {
    Here(Root),
    There(&'a Node),
}

impl Machine<'_> {
    async fn prepare(&self, edits: &[Edit]) -> Result<Vec<Result<Change, String>>, String> {
        match self {
            Self::Here(root) => Ok(repair::prepare(edits, root)),
            Self::There(node) => node.prepare(edits).await.map_err(|loss| loss.detail),
        }
    }

    async fn set(&self, changes: &[Change], way: Way) -> Result<Vec<Result<(), String>>, String> {
        match self {
            Self::Here(_) => Ok(repair::set(changes, way)),
            Self::There(node) => node.set(changes, way).await.map_err(|loss| loss.detail),
        }
    }
}

impl Engine {
    /// One for each machine, since homes are shared.
    fn undo_file(&self, node: &str) -> PathBuf {
        let name = node.rsplit('@').next().unwrap_or(node);
        self.home.history_file.with_file_name(format!("undo-{name}.json"))
    }

    /// What `--apply` has changed on the node, and `--undo` has not restored.
    pub fn recorded(&self, node: &str) -> Result<Vec<Change>, EngineError> {
        let file = self.undo_file(node);
        match fs::read_to_string(&file) {
            Ok(text) => serde_json::from_str(&text).map_err(|error| EngineError::file(file, error)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(EngineError::file(file, error)),
        }
    }

    fn record(&self, node: &str, changes: &[Change]) -> Result<(), String> {
        let file = self.undo_file(node);
        let write = || {
            file.parent().map(fs::create_dir_all).transpose()?;
            replace_file(&file, &serde_json::to_string_pretty(changes)?)
        };
        write().map_err(|error: io::Error| format!("{}: {error}", file.display()))
    }

    /// One for each node, in the order of their names. A node that fails costs only itself.
    pub async fn repair(&self, request: &ClusterRequest, repair: Repair<'_>) -> Result<Vec<Repairs>, EngineError> {
        let mut request = self.complete(request.clone())?;
        if request.nodes.is_empty() && request.via.is_none() {
            let saved = |folder: &PathBuf| Root::saved(folder).map_err(|error| EngineError::file(folder, error));
            let machine = Machine::Here(request.root.as_ref().map_or(Ok(Root::live()), saved)?);
            let edits =
                if let Repair::Apply(plan) = repair { Some(plan.values().flatten().cloned().collect()) } else { None };
            return Ok(vec![self.repair_one(&railcheck_fleet::local_name(), &machine, edits).await]);
        }
        if let Repair::Apply(plan) = repair {
            request.nodes = plan.keys().cloned().collect();
            if plan.is_empty() {
                return Ok(Vec::new());
            }
        }
        let on_each = async |nodes: &cluster::Nodes| {
            let one = async |(name, node): (&String, &Node)| {
                let edits = if let Repair::Apply(plan) = repair {
                    Some(plan.get(name).cloned().unwrap_or_default())
                } else {
                    None
                };
                self.repair_one(name, &Machine::There(node), edits).await
            };
            join_all(nodes.iter().map(one)).await
        };
        let (mut all, lost) = cluster::with_agents(self, &request, on_each).await?;
        let unreached = lost.into_iter().filter(|lost| all.iter().all(|repairs: &Repairs| repairs.node != lost.node));
        let unreached: Vec<Repairs> =
            unreached.map(|lost| Repairs { node: lost.node, done: 0, failed: vec![lost.loss.detail] }).collect();
        all.extend(unreached);
        all.sort_by(|a, b| hostlist::short_name(&a.node).cmp(hostlist::short_name(&b.node)));
        Ok(all)
    }

    /// With no edits, it undoes.
    async fn repair_one(&self, node: &str, machine: &Machine<'_>, edits: Option<Vec<Edit>>) -> Repairs {
        let mut repairs = Repairs { node: node.to_owned(), ..Repairs::default() };
        let outcome = match (self.recorded(node), edits) {
            (Ok(recorded), Some(edits)) => self.apply(machine, &edits, recorded, &mut repairs).await,
            (Ok(recorded), None) => self.undo(machine, recorded, &mut repairs).await,
            (Err(error), _) => Err(error.to_string()),
        };
        repairs.failed.extend(outcome.err());
        repairs
    }

    /// If the node is lost midway, its changes stay on record: writing an old value back does no harm.
    async fn apply(
        &self,
        machine: &Machine<'_>,
        edits: &[Edit],
        mut recorded: Vec<Change>,
        repairs: &mut Repairs,
    ) -> Result<(), String> {
        // Two values of cufile.json may share a line, so those go one at a time.
        for edits in edits.chunk_by(|a, b| ![a, b].iter().any(|edit| matches!(edit, Edit::Replace { .. }))) {
            let mut changes = Vec::new();
            for prepared in machine.prepare(edits).await? {
                repairs.failed.extend(prepared.map(|change| changes.push(change)).err());
            }
            self.record(&repairs.node, &[&recorded[..], &changes].concat())?;
            for (change, outcome) in changes.iter().zip(machine.set(&changes, Way::Forward).await?) {
                repairs.done += usize::from(outcome.is_ok());
                repairs.failed.extend(outcome.map(|()| recorded.push(change.clone())).err());
            }
            self.record(&repairs.node, &recorded)?;
        }
        Ok(())
    }

    /// Newest first, so a setting that was changed twice ends at its first value. What fails stays on record.
    async fn undo(
        &self,
        machine: &Machine<'_>,
        mut recorded: Vec<Change>,
        repairs: &mut Repairs,
    ) -> Result<(), String> {
        recorded.reverse();
        let mut left = Vec::new();
        for (change, outcome) in recorded.iter().zip(machine.set(&recorded, Way::Back).await?) {
            match outcome {
                Ok(()) => repairs.done += 1,
                Err(why) => {
                    repairs.failed.push(why);
                    left.insert(0, change.clone());
                }
            }
        }
        if repairs.done > 0 { self.record(&repairs.node, &left) } else { Ok(()) }
    }
}
