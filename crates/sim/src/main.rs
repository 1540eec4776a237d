//! Simulated clusters, for sizes that no lab reaches. Only the rates are made up: the schedules and rules are the real ones.

mod cluster;
mod history;
#[cfg(test)]
mod scenarios;
mod spines;
mod tested;
mod trials;
mod watched;

use anyhow::{Result, bail};
use railcheck_engine::{Config, Engine, Home, Ticket};
use railcheck_model::{ClusterCommand, ClusterRequest, Model, Request, TestKind};
use railcheck_render::Layout;

use cluster::Cluster;

fn main() -> Result<()> {
    match std::env::args().skip(1).collect::<Vec<String>>().iter().map(String::as_str).collect::<Vec<&str>>()[..] {
        ["blame", count] => trials::print_tables(count.parse()?),
        ["mesh", nodes] => mesh(nodes.parse()?, None)?,
        ["mesh", nodes, page] => mesh(nodes.parse()?, Some(page))?,
        ["history", nodes, days] => history::write(nodes.parse()?, days.parse()?)?,
        ["sample", root] => watched::print_first_sample(root.as_ref())?,
        ["batches", root] => watched::print_batches(root.as_ref())?,
        ["tested", host, number] => tested::serve(host.as_ref(), number.parse()?)?,
        ["agent", sample] => watched::serve(sample.as_ref())?,
        ["watch", sample, nodes, days] => watched::play(sample.as_ref(), nodes.parse()?, days.parse()?)?,
        _ => bail!(
            "usage: railcheck-sim blame TRIALS | mesh NODES [FILE.html] | history NODES DAYS | sample ROOT | batches ROOT | tested HOST NUMBER | agent SAMPLE | watch SAMPLE NODES DAYS"
        ),
    }
    Ok(())
}

/// Prints the report of a full mesh with three slow nodes, and then the seconds from its evidence to that.
fn mesh(nodes: usize, page: Option<&str>) -> Result<()> {
    let mut cluster = Cluster::new(nodes, 1);
    [1, nodes / 3, nodes - 2].into_iter().for_each(|node| cluster.speeds[node] = [0.6; 2]);
    let evidence = cluster.test(Model::FullMesh);
    let folder = tempfile::tempdir()?;
    let home = Home {
        cache_folder: folder.path().to_owned(),
        config_file: folder.path().join("config.toml"),
        history_file: folder.path().join("history.sqlite"),
    };
    let engine = Engine { home, config: Config::default() };
    let nodes = evidence.hosts.iter().filter_map(|host| host.node.clone()).collect();
    let request = Request::Cluster(Box::new(ClusterRequest {
        command: ClusterCommand::Test(TestKind::Bandwidth),
        nodes,
        ..ClusterRequest::default()
    }));
    let ticket = Ticket::new();
    let run = engine.conclude(request, evidence, &ticket);
    engine.save(&run)?;
    print!("{}", railcheck_render::report(&run.report, Layout { width: Some(120), verbose: false }));
    println!("{}", ticket.clock.elapsed().as_secs_f64());
    page.into_iter().try_for_each(|file| std::fs::write(file, railcheck_render::html::document(&run.report)))?;
    Ok(())
}
