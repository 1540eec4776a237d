//! How clusters and nodes stand, for the pages and the API.

use railcheck_model::hostlist::short_name;
use railcheck_model::{ClusterState, NodeRecord, NodeState};

use crate::console::Console;
use crate::nodes;
use crate::problem::Problem;

/// With three, a retest can tell the node from any one of them.
const PARTNERS: usize = 3;

pub(crate) struct NodeView {
    pub cluster: Option<String>,
    pub state: NodeState,
    pub record: NodeRecord,
    /// The node and then its healthy partners, as the cluster names them. It is empty if there is none.
    pub retest: Vec<String>,
}

impl Console {
    /// With no name, of this machine.
    pub(crate) fn cluster_state(&self, name: Option<&str>) -> Result<ClusterState, Problem> {
        let config = &self.engine.config;
        match name {
            Some(name) if !config.clusters.contains_key(name) => {
                Err(Problem::not_found(format!("no cluster '{name}' is configured")))
            }
            Some(name) => Ok(self.engine.cluster_state(Some(name), nodes::members(name, config))?),
            None => Ok(self.engine.cluster_state(None, &[railcheck_fleet::local_name()])?),
        }
    }

    /// Several clusters may have a node of one name, and then the preferred one's is meant.
    pub(crate) fn cluster_of(&self, node: &str, preferred: Option<&str>) -> Option<String> {
        let config = &self.engine.config;
        let has_it =
            |name: &&str| nodes::members(name, config).iter().any(|member| short_name(member) == short_name(node));
        preferred.into_iter().chain(config.clusters.keys().map(String::as_str)).find(has_it).map(str::to_owned)
    }

    pub(crate) fn node(&self, name: &str, preferred_cluster: Option<&str>) -> Result<NodeView, Problem> {
        let (name, cluster) = (short_name(name), self.cluster_of(name, preferred_cluster));
        let alone = [name.to_owned()];
        let members = cluster.as_ref().map_or(&alone[..], |cluster| nodes::members(cluster, &self.engine.config));
        let mut all = self.engine.cluster_state(cluster.as_deref(), members)?;
        let unknown = || Problem::not_found(format!("no cluster and no stored run has a node '{name}'"));
        let place = all.nodes.iter().position(|state| state.node == name).ok_or_else(unknown)?;
        let partners = all.partners_of(place, PARTNERS);
        let whole_name = |node: &str| members.iter().find(|member| short_name(member) == node).cloned();
        let retest =
            (!partners.is_empty()).then_some(name).into_iter().chain(partners).filter_map(whole_name).collect();
        let state = all.nodes.swap_remove(place);
        let record = self.engine.node_record(cluster.as_deref(), &state)?;
        let is_known = cluster.is_some()
            || !(record.runs.is_empty() && record.incidents.is_empty())
            || name == short_name(&railcheck_fleet::local_name());
        if is_known { Ok(NodeView { cluster, state, record, retest }) } else { Err(unknown()) }
    }
}
