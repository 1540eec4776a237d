//! Sweeping the fabric now and then, from this machine.

use std::time::Duration;

use railcheck_model::{ClusterRequest, Evidence, Fabric, FabricRequest, Port, Seconds, Skipped};

use super::LiveWatch;
use crate::cluster::fabric::find_fabric;
use crate::fabric::{Survey, as_baseline};

const PERIOD: Seconds = Seconds(300.0);

/// Not by default from one node, since a service on every node would sweep a thousand times over.
pub(super) fn is_wanted(request: &ClusterRequest, nodes: usize) -> bool {
    !request.skip_fabric && (request.watch.fabric_interval.is_some() || nodes > 1)
}

/// It never returns. `skipped` says why the last sweep failed.
pub(super) async fn sweep(request: &ClusterRequest, nodes: usize, live: &LiveWatch, skipped: &mut Vec<Skipped>) {
    if !is_wanted(request, nodes) {
        return std::future::pending().await;
    }
    while !live.lock().is_under_way() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let period = request.watch.fabric_interval.unwrap_or(PERIOD).duration();
    let mut first: Option<Fabric> = None;
    loop {
        let ports: Vec<Port> = live.lock().infiniband_ports();
        let survey = match (ports.is_empty(), request.watch.fabric_interval) {
            (true, None) => Err(None),
            (true, Some(_)) => Survey::start(&FabricRequest::default()).await.map_err(Some),
            (false, _) => find_fabric(&ports.iter().collect::<Vec<&Port>>()).await.map_err(Some),
        };
        let started = live.now();
        match &survey {
            Ok(survey) => live.lock().learn_fabric(&survey.fabric),
            Err(why) => *skipped = why.iter().map(|why| Skipped::new("the fabric", why)).collect(),
        }
        tokio::time::sleep(period).await;
        let Ok(mut survey) = survey else { continue };
        let baseline = first.get_or_insert_with(|| as_baseline(survey.fabric.devices.clone())).clone();
        survey.fabric.earlier = Some(Box::new(("the first sweep".to_owned(), baseline)));
        let mut evidence = Evidence::default();
        survey.finish(&mut evidence).await;
        *skipped = evidence.skipped;
        if let Some(fabric) = evidence.fabric {
            live.lock().take_sweep(fabric, [started, live.now()]);
        }
    }
}
