//! The history of a large cluster, for the console.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use railcheck_engine::{Engine, Ticket};
use railcheck_model::*;

use crate::cluster::{Cluster, name};

/// Of the nodes, one in this many is never tested, and as many were last tested long ago.
const LEFT_OUT: usize = 64;
const SLOW_NODES: usize = 3;

/// Stores a nightly `diagnose` of the cluster "big" for each of these days, with other slow nodes each time.
pub(crate) fn write(nodes: usize, days: u32) -> Result<()> {
    let engine = Engine::from_environment()?;
    for day in 0..days {
        let count = nodes - nodes / LEFT_OUT * if day < days / 4 { 1 } else { 2 };
        let mut cluster = Cluster::new(count, day.into());
        for _ in 0..SLOW_NODES.min(count / 4) {
            let (node, speed) = (cluster.random.usize(..count), 0.3 + 0.5 * cluster.random.f64());
            cluster.speeds[node] = [speed; 2];
        }
        let evidence = Evidence {
            purpose: Purpose::Diagnose,
            areas: Area::ALL.iter().copied().collect(),
            categories: vec![Category::Configuration, Category::Bandwidth],
            ..cluster.test(Model::Screen)
        };
        let request =
            ClusterRequest { nodes: (0..count).map(name).collect(), cluster: Some("big".into()), ..Default::default() };
        let started = Timestamp::now() - SignedDuration::from_hours(24 * i64::from(days - day) - 20);
        engine.save(&engine.conclude(
            Request::Cluster(Box::new(request)),
            evidence,
            &Ticket { started, ..Ticket::new() },
        ))?;
    }
    Ok(())
}
