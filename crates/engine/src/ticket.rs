//! `bundle --run`: a stored measurement, with the files and serial numbers of its faulty nodes and of a healthy twin.

use std::collections::BTreeSet;

use railcheck_model::*;

use crate::{Engine, EngineError, Run};

/// Those whose files are fetched. The measurement has every node.
const MOST_NODES: usize = 8;

impl Engine {
    /// Judged by today's rules.
    pub fn stored_run(&self, name: &str) -> Result<Run, EngineError> {
        let (request, evidence, mut report) = self.with_history(|history| {
            let id = history.resolve_measured(name)?;
            Ok((history.request(&id)?, history.evidence(&id)?, history.report(&id)?))
        })?;
        if !matches!(evidence.purpose, Purpose::Check | Purpose::Diagnose | Purpose::Test(_)) {
            let (id, command) = (&report.id, &report.command);
            return Err(EngineError::Request(format!(
                "run {id} is of `{command}`; a bundle takes one of `diagnose`, `test` or `check`"
            )));
        }
        report.judgement = railcheck_rules::judge(&evidence, self.config.grading);
        Ok(Run { request, evidence, report, attachments: Vec::new() })
    }
}

impl Run {
    /// The worst first.
    fn faulty_nodes(&self) -> Vec<String> {
        let judgement = &self.report.judgement;
        let mut seen = BTreeSet::new();
        let named = judgement.findings.iter().chain(&judgement.silenced).flat_map(Finding::nodes);
        named.filter(|node| self.evidence.host(node).is_some() && seen.insert(node.clone())).take(MOST_NODES).collect()
    }

    /// Built like the first faulty node, with no finding of its own, and if possible one that it was tested with.
    fn twin(&self) -> Option<&str> {
        let faulty = self.evidence.host(self.faulty_nodes().first()?)?;
        let judgement = &self.report.judgement;
        let is_grave = |finding: &&Finding| {
            finding.verdict >= Verdict::Unknown || finding.category != Some(Category::Configuration)
        };
        let blamed: BTreeSet<String> =
            judgement.findings.iter().chain(&judgement.silenced).filter(is_grave).flat_map(Finding::nodes).collect();
        let build = |host: &Host| {
            let cards: Vec<(Option<String>, Option<String>)> =
                host.ports.iter().map(|port| (port.model.clone(), port.board_id.clone())).collect();
            (host.settings.get(facts::PRODUCT).cloned(), host.gpus.len(), cards)
        };
        let paths = self
            .evidence
            .observations
            .paths()
            .filter(|path| [path.from, path.to].iter().any(|end| Some(&end.node) == faulty.node.as_ref()));
        let partners: BTreeSet<&str> = paths.flat_map(|path| [path.from.node.as_str(), &path.to.node]).collect();
        let others = self.evidence.hosts.iter().filter(|host| host.node != faulty.node);
        let healthy =
            others.filter_map(|host| Some((host, host.node.as_deref().filter(|node| !blamed.contains(*node))?)));
        healthy
            .min_by_key(|(host, node)| (build(host) != build(faulty), !partners.contains(node)))
            .map(|(_, node)| node)
    }

    /// The check that fetches their files, reaching them as this run did. Without a faulty node, it is of the first few.
    pub fn request_for_files(&self) -> Option<ClusterRequest> {
        let Request::Cluster(stored) = &self.request else { return None };
        let mut nodes = self.faulty_nodes();
        if nodes.is_empty() {
            nodes.extend(self.evidence.hosts.iter().filter_map(|host| host.node.clone()).take(MOST_NODES));
        }
        nodes.extend(self.twin().map(str::to_owned).filter(|twin| !nodes.contains(twin)));
        let ClusterRequest { cluster, via, pods, root, agent_dir, connect_timeout, .. } = (**stored).clone();
        Some(ClusterRequest {
            command: ClusterCommand::Check,
            nodes: if stored.nodes.is_empty() { Vec::new() } else { nodes },
            scope: Scope { attachments: true, labels: true, ..Scope::default() },
            cluster,
            via,
            pods,
            root,
            agent_dir,
            connect_timeout,
            ..ClusterRequest::default()
        })
    }

    /// Takes only what no rule judges, so the findings stay those of the measurement.
    pub fn add_files_of(&mut self, check: Run) {
        for read in check.evidence.hosts {
            let Some(host) = self.evidence.hosts.iter_mut().find(|host| host.node == read.node) else { continue };
            host.labels = read.labels;
            for (gpu, read) in host
                .gpus
                .iter_mut()
                .filter_map(|gpu| read.gpus.iter().find(|read| read.id == gpu.id).map(|read| (gpu, read)))
            {
                gpu.serial.clone_from(&read.serial);
                gpu.model = gpu.model.take().or(read.model.clone());
            }
        }
        let unread = check
            .evidence
            .lost
            .iter()
            .map(|lost| Skipped::new("its files and serial numbers", lost.loss.cause.name()).on(Some(&lost.node)));
        self.evidence.skipped.extend(unread);
        self.attachments = check.attachments;
        let faulty = self.faulty_nodes();
        let note = self.twin().zip(faulty.first()).map(|(twin, first)| {
            format!("{twin} is the healthy twin of {first}: both have their files in this bundle")
        });
        self.evidence.notes.extend(note.map(|text| Note::new("twin", text)));
    }
}
