//! Which requests the web may run. This looks at the request itself, so it holds for a stored run from the command
//! line, and it is a second guard behind the forms' lists of flags.

use std::collections::HashSet;

use railcheck_engine::{Config, Engine};
use railcheck_model::{ClusterCommand, ClusterRequest, MpiOptions, Request, TestKind, WorkOptions};

use crate::nodes;

const REFUSAL: &str = "it names its own program, file or launcher";

/// For a request that has not yet been completed from the configuration.
pub(crate) fn new_request(request: &ClusterRequest) -> Result<(), String> {
    if allowed_part(request) == *request { Ok(()) } else { Err(REFUSAL.to_owned()) }
}

/// The test of storage writes a file, and only the configuration may say where.
pub(crate) fn storage(request: &ClusterRequest, config: &Config) -> Result<(), String> {
    let cluster = request.cluster.as_ref().and_then(|name| config.clusters.get(name));
    let has_folder = cluster.is_some_and(|cluster| cluster.storage_path.is_some());
    if has_folder || request.command != ClusterCommand::Test(TestKind::Storage) {
        Ok(())
    } else {
        Err("this test writes a file, so it needs a cluster with a `storage_path` in the configuration".to_owned())
    }
}

/// A stored request as the web would repeat it, or why it may not.
pub(crate) fn repeat(request: Request, engine: &Engine) -> Result<Request, String> {
    let is_permitted = match &request {
        Request::Cluster(stored) => return repeat_on_nodes(stored, engine).map(Box::new).map(Request::Cluster),
        Request::Fabric(fabric) => fabric.name_map.is_none(),
        Request::Explain(explain) => explain.files.is_empty() && explain.expect.is_none(),
        Request::Compare(compare) => compare.only_runs,
        Request::Profile(_) | Request::Trial(_) => false,
    };
    if is_permitted { Ok(request) } else { Err(REFUSAL.to_owned()) }
}

/// All that the web can't set has to be unset, or as the configuration has it. Where the agent is cached changes no
/// result, so that follows the configuration.
fn repeat_on_nodes(stored: &ClusterRequest, engine: &Engine) -> Result<ClusterRequest, String> {
    if stored.command == ClusterCommand::Watch {
        return Err("a watch starts from the command line".to_owned());
    }
    let cluster = cluster_of(stored, &engine.config)?;
    let stored = ClusterRequest { cluster, agent_dir: None, ..stored.clone() };
    storage(&stored, &engine.config)?;
    let allowed = engine.complete(allowed_part(&stored)).map_err(|error| error.to_string())?;
    if engine.complete(stored).is_ok_and(|whole| whole == allowed) { Ok(allowed) } else { Err(REFUSAL.to_owned()) }
}

/// The one that it names, or else the first that has all its nodes. None is this machine.
fn cluster_of(request: &ClusterRequest, config: &Config) -> Result<Option<String>, String> {
    if request.nodes.is_empty() {
        return Ok(request.cluster.clone());
    }
    let has_all = |name: &&String| {
        let members: HashSet<&String> = nodes::members(name, config).iter().collect();
        request.nodes.iter().all(|node| members.contains(node))
    };
    let mut candidates = config.clusters.keys().filter(|name| request.cluster.as_ref().is_none_or(|own| own == *name));
    candidates.find(has_all).cloned().map(Some).ok_or_else(|| "no configured cluster has all of its nodes".to_owned())
}

/// A field that is not named here is reset, so a new one is refused until it is added.
fn allowed_part(request: &ClusterRequest) -> ClusterRequest {
    let ClusterRequest { work, mpi, .. } = request;
    ClusterRequest {
        command: request.command,
        up_to: request.up_to,
        nodes: request.nodes.clone(),
        cluster: request.cluster.clone(),
        scope: request.scope.clone(),
        hardware: request.hardware.clone(),
        test: request.test.clone(),
        work: WorkOptions {
            skip: work.skip,
            library: work.library,
            operations: work.operations.clone(),
            gpus: work.gpus,
            max_size: work.max_size,
            data_type: work.data_type,
            timeout: work.timeout,
            ..WorkOptions::default()
        },
        mpi: MpiOptions { skip: mpi.skip, ranks_per_node: mpi.ranks_per_node, ..MpiOptions::default() },
        job: railcheck_model::JobQuery {
            command: request.job.command.clone(),
            window: request.job.window,
            ..Default::default()
        },
        skip_fabric: request.skip_fabric,
        connect_timeout: request.connect_timeout,
        ..ClusterRequest::default()
    }
}

#[cfg(test)]
mod tests {
    use railcheck_options::{Command, Kind};

    use super::*;

    #[test]
    fn no_flag_that_names_a_path_or_a_launcher_gets_through() {
        let launching = ["via", "selector", "image", "namespace", "mpi-launcher", "mpi-args"];
        let mut refused = 0;
        for command in Command::all() {
            for flag in
                command.flags().filter(|flag| matches!(flag.kind, Kind::Path(_)) || launching.contains(&flag.name))
            {
                let value = if let Kind::Choice(_, names) = flag.kind { names[0] } else { "/x" };
                let mut draft = railcheck_options::Draft::default();
                flag.apply(&mut draft, value).unwrap();
                // The host file and the fabric's map of names are outside this part of the draft.
                if draft.cluster != ClusterRequest::default() {
                    assert!(new_request(&draft.cluster).is_err(), "{command} {flag}");
                    refused += 1;
                }
                assert!(flag.field.is_none(), "{flag}");
            }
        }
        assert!(refused > 0);
    }
}
