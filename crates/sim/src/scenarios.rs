//! Faults that are hard to tell apart, through the real schedules and rules.

use railcheck_model::{Grading, Judgement, Model};

use crate::cluster::{Cluster, name};

fn judged(cluster: &mut Cluster, model: Model) -> (Vec<String>, Judgement) {
    let judgement = railcheck_rules::judge(&cluster.test(model), Grading::default());
    let outline = judgement.findings.iter().map(|finding| {
        let subject = &finding.subject;
        let names = if subject.groups.is_empty() {
            subject.node.iter().chain(&subject.peer).cloned().collect()
        } else {
            subject.groups.clone()
        };
        format!("{} {} {}", finding.verdict, finding.rule, names.join(" ")).trim().to_owned()
    });
    (outline.collect(), judgement)
}

fn quiet(nodes: usize) -> Cluster {
    Cluster { noise: 0.0, ..Cluster::new(nodes, 1) }
}

fn with_leaves(nodes: usize, leaf: impl Fn(usize) -> usize, uplinks: &[f64]) -> Cluster {
    Cluster { leaves: (0..nodes).map(leaf).collect(), uplinks: uplinks.to_vec(), ..quiet(nodes) }
}

#[test]
fn every_choice_of_one_or_two_slow_nodes_is_named_exactly() {
    for nodes in 4..10 {
        for (a, b) in (0..nodes).flat_map(|a| (a..nodes).map(move |b| (a, b))) {
            let mut cluster = quiet(nodes);
            (cluster.speeds[a], cluster.speeds[b]) = ([0.3; 2], [0.3; 2]);
            let mut expected = [a, b].map(|node| format!("bad slow-node {}", name(node))).to_vec();
            expected.dedup();
            let mut findings = judged(&mut cluster, Model::Screen).0;
            findings.sort();
            assert_eq!(findings, expected, "of {nodes}");
        }
    }
}

#[test]
fn a_healthy_cluster_takes_one_round_or_two_if_odd() {
    assert_eq!([64, 5].map(|nodes| judged(&mut quiet(nodes), Model::Screen).1.rounds), [1, 2]);
    assert_eq!(judged(&mut quiet(16), Model::FullMesh).1.rounds, 15);
}

#[test]
fn a_noisy_mesh_gives_exactly_its_slow_node_and_slow_pair() {
    let mut cluster = Cluster { slow_pair: Some((3, 90)), ..Cluster::new(128, 7) };
    cluster.speeds[40] = [0.8, 1.0];
    let (findings, judgement) = judged(&mut cluster, Model::FullMesh);
    assert_eq!(findings, ["bad slow-pair n0003 n0090", "fair slow-node n0040"]);
    assert_eq!(judgement.exclude.as_deref(), Some("n0040"));
    let summary = &judgement.stages.last().unwrap().summary;
    let lowest = summary.split(", ").find_map(|part| part.strip_prefix("lowest ")).unwrap();
    assert!(judgement.findings[0].observed.contains(lowest), "{summary}: {}", judgement.findings[0].observed);
}

#[test]
fn a_slow_uplink_is_blamed_and_none_of_the_nodes_under_it() {
    let mut cluster = with_leaves(15, |node| node / 5, &[0.4, 9.0, 9.0]);
    assert_eq!(judged(&mut cluster, Model::FullMesh).0, ["bad slow-pair n[0000-0004] n[0005-0014]"]);
    assert_eq!(judged(&mut cluster, Model::Screen).0, ["bad slow-pair n0004 n0005"]);
}

#[test]
fn oversubscription_accuses_no_node() {
    for (leaves, model) in [(2, Model::Screen), (4, Model::Screen), (4, Model::FullMesh)] {
        for scattered in [true, false] {
            let mut cluster =
                with_leaves(32, |node| if scattered { node % leaves } else { node * leaves / 32 }, &[2.0; 4]);
            let (findings, judgement) = judged(&mut cluster, model);
            assert!(
                findings.iter().all(|finding| finding == "fair fabric-oversubscribed"),
                "{leaves} {model} {scattered}: {findings:?}"
            );
            assert_eq!((findings.is_empty(), judgement.exclude), (model == Model::Screen && !scattered, None));
        }
    }
}

#[test]
fn a_slow_node_is_found_on_an_oversubscribed_fabric() {
    let mut cluster = with_leaves(32, |node| node / 8, &[2.0; 4]);
    cluster.speeds[9] = [0.5; 2];
    assert_eq!(judged(&mut cluster, Model::Screen).0, ["bad slow-node n0009"]);
    assert_eq!(judged(&mut cluster, Model::FullMesh).0, ["bad slow-node n0009", "fair fabric-oversubscribed"]);
}

#[test]
fn a_cluster_that_is_slow_everywhere_is_one_finding() {
    let mut cluster = Cluster { speeds: vec![[0.5; 2]; 64], ..Cluster::new(64, 3) };
    assert_eq!(judged(&mut cluster, Model::Screen).0, ["bad bandwidth-low"]);
}

#[test]
fn slightly_slow_nodes_are_named_though_they_are_many() {
    for (slow, seed) in [(4, 1), (8, 2), (9, 3), (12, 4)] {
        let mut cluster = Cluster { noise: 0.003, ..Cluster::new(18, seed) };
        cluster.speeds[..slow].fill([0.92; 2]);
        let mut findings = judged(&mut cluster, Model::Screen).0;
        findings.sort();
        let planted: Vec<String> = (0..slow).map(|node| format!("fair slow-node {}", name(node))).collect();
        assert!(
            2 * findings.len() >= slow && findings.iter().all(|finding| planted.contains(finding)),
            "{slow}: {findings:?}"
        );
        assert!(slow > 8 || findings == planted, "{findings:?}");
    }
}
