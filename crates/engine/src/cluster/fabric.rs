//! The fabric's part in the ladder, where this machine can read the one that the nodes are on.

use std::collections::BTreeSet;

use railcheck_collect::Root;
use railcheck_model::{Category, ClusterCommand, Endpoint, FabricRequest, Port, Rail, Scope, Skipped, hostlist};
use railcheck_rules::RailBandwidth;

use super::Session;
use crate::fabric::Survey;

/// Each is a sweep of a whole fabric.
const MOST_DISCOVERIES: usize = 3;
/// Switches times tested ports. With more, the routes are read only to explain slow pairs.
const MOST_ROUTES_IN_ADVANCE: usize = 2_000_000;

impl Session<'_> {
    /// The InfiniBand ports under test.
    fn tested_ports(&self) -> Vec<&Port> {
        let hosts = self.evidence.hosts_by_node();
        let port = |member: &Endpoint| hosts.get(member.node.as_str())?.port_of(member);
        let members = self.evidence.rails.iter().flat_map(|rail| &rail.members);
        members.filter_map(port).filter(|port| port.guid().is_some()).collect()
    }

    fn port_guids(&self) -> BTreeSet<u64> {
        self.tested_ports().into_iter().filter_map(Port::guid).collect()
    }

    /// A run reads one subnet.
    fn list_other_subnets(&mut self, survey: &Survey) {
        let places = survey.fabric.places();
        let tested = self.tested_ports();
        let (found, elsewhere): (Vec<&Port>, Vec<&Port>) =
            tested.into_iter().partition(|port| port.guid().is_some_and(|guid| places.contains_key(&guid)));
        let found: BTreeSet<&String> = found.iter().map(|port| &port.device).collect();
        let devices: BTreeSet<&String> =
            elsewhere.iter().map(|port| &port.device).filter(|device| !found.contains(device)).collect();
        if let Some(first) = devices.first() {
            let why = format!("it is another subnet; on a node, run `railcheck fabric --device {first}`");
            let skipped = Skipped::new(format!("the fabric of {}", hostlist::fold(devices.iter().copied())), why);
            self.evidence.skipped.push(skipped);
        }
    }

    /// The two samples of its counters then lie before and after the tests.
    pub(super) async fn survey_fabric(&mut self) -> Option<Survey> {
        let guids = self.port_guids();
        if self.request.command != ClusterCommand::Diagnose || self.request.skip_fabric || guids.is_empty() {
            return None;
        }
        self.tell("reading the fabric".to_owned());
        let survey = find_fabric(&self.tested_ports()).await;
        let mut survey = survey
            .map_err(|why| {
                self.evidence.skipped.push(Skipped::new("fabric", format!("{why}; `railcheck fabric` says more")))
            })
            .ok()?;
        self.list_other_subnets(&survey);
        let switches = survey.fabric.devices.iter().filter(|device| device.is_switch).count();
        if switches > 1 && switches * guids.len() <= MOST_ROUTES_IN_ADVANCE {
            survey.read_routes(&guids).await;
        }
        self.evidence.categories.insert(1, Category::Fabric);
        self.evidence.fabric = Some(Box::new(survey.fabric.clone()));
        Some(survey)
    }

    pub(super) async fn finish_survey(&mut self, survey: Option<Survey>) {
        let Some(mut survey) = survey else { return };
        let has_slow_paths = |rail: &Rail| RailBandwidth::new(&self.evidence, rail, self.grading()).has_slow_paths();
        if !self.evidence.rails.iter().any(has_slow_paths) {
            // They are large, and would be stored with the run.
            survey.fabric.devices.iter_mut().for_each(|device| device.routes.clear());
        } else if !survey.fabric.has_routes() {
            survey.read_routes(&self.port_guids()).await;
        }
        survey.finish(&mut self.evidence).await;
    }
}

/// The ports of this machine that may be on the rails' subnet. Left to themselves, the tools take the first
/// active port, which may be on a storage fabric or lead to the NVSwitches.
fn lookouts(tested: &[&Port]) -> Vec<FabricRequest> {
    let mut own = railcheck_collect::host(&Root::live(), &Scope::default()).ports;
    if own.is_empty() {
        return vec![FabricRequest::default()];
    }
    own.retain(|port| port.is_active() && port.guid().is_some());
    own.retain(|port| tested.iter().any(|other| other.manager_lid == port.manager_lid));
    own.sort_by_key(|port| tested.iter().all(|other| other.guid() != port.guid()));
    let request =
        |port: Port| FabricRequest { device: Some(port.device), port: Some(port.number), ..FabricRequest::default() };
    own.into_iter().take(MOST_DISCOVERIES).map(request).collect()
}

pub(super) async fn find_fabric(tested: &[&Port]) -> Result<Survey, String> {
    let guids: BTreeSet<u64> = tested.iter().filter_map(|port| port.guid()).collect();
    let mut why = "this machine is on another fabric than the nodes".to_owned();
    for request in lookouts(tested) {
        match Survey::start(&request).await {
            Ok(survey) if survey.fabric.places().keys().any(|guid| guids.contains(guid)) => return Ok(survey),
            Ok(_) => {}
            Err(error) => why = error,
        }
    }
    Err(why)
}
