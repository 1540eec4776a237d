//! Which requests the web may run. This looks at the request itself, so it holds for a stored run from the command
//! line, and it is a second guard behind the forms' lists of flags.

use railcheck_engine::Engine;
use railcheck_model::{ClusterCommand, ClusterRequest, MpiOptions, Request, WorkOptions};
use railcheck_options::Form;

use crate::nodes;

const REFUSAL: &str = "it names its own program, file or launcher";

/// For a request that has not yet been completed from the configuration.
pub(crate) fn new_request(request: &ClusterRequest) -> Result<(), String> {
    if allowed_part(request) == *request { Ok(()) } else { Err(REFUSAL.to_owned()) }
}

/// A stored request is permitted if all that the web can't set is as the configuration has it.
pub(crate) fn stored_request(request: &Request, engine: &Engine) -> Result<(), String> {
    let is_permitted = match request {
        Request::Cluster(stored) => {
            if !stored.nodes.is_empty() {
                nodes::within(&stored.nodes.join(","), stored.cluster.as_deref(), &engine.config)?;
            }
            let has_form = match stored.command {
                ClusterCommand::Test(kind) => Form::of_test(kind).is_some(),
                ClusterCommand::Check | ClusterCommand::Diagnose | ClusterCommand::Job => true,
                ClusterCommand::Watch => false,
            };
            has_form && engine.complete(allowed_part(stored)).is_ok_and(|completed| completed == **stored)
        }
        Request::Fabric(fabric) => fabric.name_map.is_none(),
        Request::Explain(explain) => explain.files.is_empty() && explain.expect.is_none(),
        Request::Compare(compare) => compare.only_runs,
        Request::Profile(_) | Request::Trial(_) => false,
    };
    if is_permitted { Ok(()) } else { Err(REFUSAL.to_owned()) }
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
