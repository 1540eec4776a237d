use super::*;

/// The share that a path loses, and its round trip in microseconds.
type Network<'a> = &'a dyn Fn(usize, usize) -> (f64, u32);
const HEALTHY: Network = &|_, _| (0.0, 20);

struct Mesh(Cluster, fastrand::Rng);

impl Mesh {
    fn new(count: usize, seed: u64) -> Self {
        let mut cluster = Cluster::running(count);
        let member = |node: usize| Endpoint { node: format!("n{node}"), device: Some("mlx5_0".into()), port: Some(1) };
        let members = (0..count).map(member).collect();
        cluster.watch.set_rails(vec![Rail {
            protocol: Protocol::Rdma,
            name: "mlx5_0".into(),
            members,
            guessed: false,
            fallback: false,
        }]);
        Self(cluster, fastrand::Rng::with_seed(seed))
    }

    fn run(&mut self, seconds: u32, network: Network) -> &mut Self {
        for _ in 0..seconds {
            for to in 0..self.0.agents.len() {
                let path = |(from, _): (usize, _)| {
                    let (share, micros) = network(from, to);
                    let lost = (0..PROBE_RATE).filter(|_| self.1.f64() < share).count() as u32;
                    if lost == PROBE_RATE { (from, 0, 0, None) } else { (from, PROBE_RATE - lost, lost, Some(micros)) }
                };
                let paths = self.0.watch.rails[0].peers(to).map(path).collect();
                let address = Some(Ok(ProbeAddress::Udp(([10, 0, 0, 1], 1).into())));
                self.0.agents[to].next.probes =
                    vec![ProbeCounts { address, was_steady: true, paths, ..ProbeCounts::default() }];
            }
            self.0.run(1);
        }
        self
    }

    fn subjects(&mut self) -> Vec<String> {
        let subject = |finding: &String| finding.rsplitn(3, ' ').last().unwrap().to_owned();
        self.0.findings().iter().map(subject).collect()
    }
}

#[test]
fn loss_on_one_pair_is_timed_to_two_seconds_and_told_within_ten() {
    let mut misses = 0;
    for seed in 0..100 {
        let mut mesh = Mesh::new(4, seed);
        mesh.run(20, HEALTHY).run(15, &|from, to| (if (from, to) == (1, 2) { 0.05 } else { 0.0 }, 20)).run(40, HEALTHY);
        assert_eq!(mesh.0.events(), ["opened packet-loss n[1-2]", "closed packet-loss n[1-2]"]);
        assert_eq!(mesh.subjects(), ["bad packet-loss n1 mlx5_0 n2"]);
        let ((told, _), (_, closed)) = (&mesh.0.notices[0], &mesh.0.notices[1]);
        let [start, end] =
            [closed.incident.start, closed.incident.last_seen].map(|time| (time.as_millisecond() - START) / SECOND);
        misses += usize::from(*told > 40 || (start - 30).abs() > 2 || (end - 45).abs() > 2);
    }
    assert!(misses <= 2, "{misses}");
}

#[test]
fn loss_is_laid_at_a_node_or_between_groups() {
    for seed in 0..20 {
        let mut mesh = Mesh::new(32, seed);
        mesh.run(20, HEALTHY).run(20, &|_, to| (if to == 5 { 0.05 } else { 0.0 }, 20)).run(60, HEALTHY);
        assert_eq!(
            (mesh.0.events().len(), mesh.subjects()),
            (2, vec!["bad packet-loss n5 mlx5_0".to_owned()]),
            "{seed}"
        );

        let mut mesh = Mesh::new(8, seed);
        mesh.run(20, HEALTHY).run(20, &|from, to| (if (from < 4) != (to < 4) { 0.05 } else { 0.0 }, 20));
        let findings = mesh.0.judgement().findings;
        let mut groups = findings[0].subject.groups.clone();
        groups.sort();
        assert_eq!(
            (mesh.0.events().len(), findings.len(), groups),
            (1, 1, vec!["n[0-3]".to_owned(), "n[4-7]".to_owned()]),
            "{seed}"
        );
    }
}

#[test]
fn stray_losses_and_one_burst_are_no_incident() {
    let mut mesh = Mesh::new(8, 1);
    mesh.run(900, &|_, _| (0.0002, 20)).run(1, &|_, _| (0.5, 20)).run(30, HEALTHY);
    assert!(mesh.0.events().is_empty());
}

#[test]
fn a_link_that_is_down_or_a_node_that_is_away_is_not_blamed_again_on_its_paths() {
    let without_1: Network = &|from, to| (f64::from(from == 1 || to == 1), 20);
    let mut mesh = Mesh::new(4, 1);
    mesh.run(20, HEALTHY).0.set(1, "mlx5_0", Channel::STATE, 1);
    mesh.run(20, without_1).0.set(1, "mlx5_0", Channel::STATE, 4);
    mesh.run(2, without_1).run(60, HEALTHY).0.agents[1].is_running = false;
    assert_eq!(mesh.run(20, without_1).subjects(), ["bad link-flapping n1 mlx5_0", "bad node-unreachable n1"]);
}

#[test]
fn a_standing_queue_is_an_incident_unless_the_nodes_own_traffic_makes_it() {
    let queued: Network = &|from, to| (0.0, if from + to == 1 { 20_000 } else { 20 });
    let mut mesh = Mesh::new(4, 1);
    mesh.run(20, HEALTHY);
    for _ in 0..30 {
        mesh.0.add(0, "mlx5_0", Channel::SENT_BYTES, 48_000_000_000);
        mesh.run(1, queued);
    }
    assert!(mesh.0.events().is_empty());
    assert_eq!(mesh.run(30, queued).subjects(), ["fair latency-high n0 mlx5_0 n1"]);
}

#[test]
fn probes_that_never_arrive_are_unknown() {
    assert_eq!(Mesh::new(4, 1).run(30, &|_, _| (1.0, 0)).subjects(), ["unknown pair-unreachable mlx5_0"]);
}
