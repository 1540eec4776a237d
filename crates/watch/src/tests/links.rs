use super::*;

const NONE: [&str; 0] = [];

#[test]
fn two_drops_are_one_incident_which_clears_on_evidence() {
    let mut cluster = Cluster::running(3);
    cluster.drop_link(&[1], 2).run(6).drop_link(&[1], 2).run(29);
    assert_eq!(cluster.events(), ["opened link-flapping n1"]);
    assert_eq!(cluster.run(3).events(), ["opened link-flapping n1", "closed link-flapping n1"]);
    let (closed, opened_at) = (&cluster.notices[1].1.incident, cluster.notices[0].0);
    assert_eq!(closed.summary, "n1 mlx5_0: the link is flapping (down 2 times, for 4 s in all)");
    assert_eq!((opened_at, closed.timeline.len(), &closed.jobs[..]), (13, 4, &["Slurm job 7".to_owned()][..]));
    assert_eq!(cluster.findings(), ["bad link-flapping n1 mlx5_0 11-21 x2"]);
}

#[test]
fn a_drop_between_two_samples_shows_in_the_counter() {
    assert_eq!(
        Cluster::running(2).add(0, "mlx5_1", Channel::LINK_DOWNS, 1).run(5).findings(),
        ["bad link-flapping n0 mlx5_1 11-11 x1"]
    );
}

#[test]
fn a_link_that_keeps_flapping_is_no_stream_of_alarms() {
    let mut cluster = Cluster::running(2);
    (0..100).for_each(|_| _ = cluster.drop_link(&[1], 2).run(150));
    assert_eq!(cluster.events().len(), 5);
    assert!(cluster.findings()[0].ends_with("x100"));
}

#[test]
fn links_that_drop_together_are_one_incident_unless_their_switches_differ() {
    let mut cluster = Cluster::running(6);
    assert_eq!(
        cluster.drop_link(&[0, 1, 2, 3], 20).run(5).drop_link(&[5], 20).events(),
        ["opened port-down n[0-3]", "opened port-down n5"]
    );
    assert!(cluster.notices[0].1.incident.findings[3].next.contains("the switch that they share"));

    let mut cluster = Cluster::new(4);
    for (node, agent) in cluster.agents.iter_mut().enumerate() {
        let address = std::net::Ipv6Addr::from_bits(node as u128 + 1);
        agent.inventory.host.ports[0].gids = vec![Gid { index: 0, address, roce_version: None, interface: None }];
    }
    let leaf = |name: &str| FabricDevice { is_switch: true, name: name.into(), ..FabricDevice::default() };
    let host = |node: u64| FabricDevice {
        ports: [(1, FabricPort { guid: Some(node + 1), peer: Some((node as usize / 2, 1)), ..FabricPort::default() })]
            .into(),
        ..FabricDevice::default()
    };
    let devices = [leaf("leaf1"), leaf("leaf2")].into_iter().chain((0..4).map(host)).collect();
    cluster.run(10).watch.learn_fabric(&Fabric { devices, ..Fabric::default() });
    assert_eq!(cluster.drop_link(&[0, 1, 2], 20).events(), ["opened port-down n[0-1]", "opened port-down n2"]);
    assert!(cluster.notices[0].1.incident.findings[0].next.contains("the switch leaf1"));
}

#[test]
fn errors_count_when_they_persist_and_a_reset_is_none() {
    let mut cluster = Cluster::new(2);
    cluster.set(0, "mlx5_0", "symbol_error", 5000).run(5).set(0, "mlx5_0", "symbol_error", 0).run(5);
    (0..5).for_each(|_| _ = cluster.add(0, "mlx5_0", "symbol_error", 1).run(400));
    assert_eq!(cluster.events(), NONE);
    (0..20).for_each(|_| _ = cluster.add(0, "mlx5_0", "symbol_error", 2).run(1));
    assert_eq!(cluster.run(40).events(), ["opened link-errors n0", "closed link-errors n0"]);
    assert_eq!(cluster.judgement().findings[0].observed, "symbol_error +40 in 20 s (2 a second)");
}

#[test]
fn a_saturated_or_unreadable_counter_is_not_good() {
    let mut cluster = Cluster::new(2);
    assert_eq!(
        cluster.set(0, "mlx5_0", "symbol_error", 65_535).run(20).findings(),
        ["unknown not-watched n0 mlx5_0 1-20 x1"]
    );
    let mut cluster = Cluster::running(2);
    let failed = FailedRead { part: Some(1), what: "state".into(), why: "the read hangs".into(), hides_faults: true };
    cluster.agents[1].next.failed_reads = Some(vec![failed]);
    assert_eq!(cluster.run(20).findings(), ["unknown not-watched n1 mlx5_1 11-30 x1"]);
}

#[test]
fn an_uncabled_port_is_no_fault_but_one_that_its_peers_have_up_is() {
    let mut cluster = Cluster::new(4);
    (0..4).for_each(|node| {
        _ = cluster.set(node, "mlx5_1", Channel::STATE, 1).set(node, "mlx5_1", Channel::MEGABITS, 10_000)
    });
    cluster.set(2, "mlx5_0", Channel::STATE, 1).set(3, "mlx5_0", Channel::MEGABITS, 200_000).run(20);
    assert_eq!(cluster.events(), ["opened port-down n2", "opened link-degraded n3"]);
    cluster.set(2, "mlx5_0", Channel::STATE, 4).set(3, "mlx5_0", Channel::MEGABITS, 400_000).run(40);
    assert_eq!(cluster.events()[2..], ["closed port-down n2", "closed link-degraded n3"]);
}

#[test]
fn a_link_that_comes_back_slower_stays_open() {
    let mut cluster = Cluster::running(1);
    cluster.drop_link(&[0], 2).set(0, "mlx5_0", Channel::MEGABITS, 100_000).run(100);
    assert_eq!(cluster.events().len(), 1);
    assert_eq!(cluster.findings(), ["bad link-degraded n0 mlx5_0 13-112 x1", "bad link-flapping n0 mlx5_0 11-13 x1"]);
}

#[test]
fn a_renamed_device_is_no_fault_but_a_missing_one_is() {
    let mut cluster = Cluster::running(3);
    cluster.agents[0] = Agent::new(0, cluster.agents[0].booted, ["mlx5_1", "ibp1s0"]);
    assert_eq!(cluster.run(60).events(), NONE);
    cluster.agents[0] = Agent::new(0, cluster.agents[0].booted, ["mlx5_1", ""]);
    assert_eq!(cluster.run(20).findings(), ["bad adapter-missing n0 ibp1s0 71-90 x1"]);
    assert_eq!(cluster.events().len(), 1);
}

#[test]
fn light_that_fades_is_a_warning_and_does_not_swallow_the_failure() {
    let mut cluster = Cluster::running(1);
    for light in [1.0, 1.1, -3.0, 1.0, 0.9, 0.0, -1.2, -1.3, -1.5] {
        assert_eq!(cluster.events(), NONE);
        let text =
            format!("Identifier : 0x11 (QSFP28)\nRcvr signal avg optical power(Channel 1) : 1.0 mW / {light:.2} dBm\n");
        cluster.agents[0].next.optics = vec![(0, text)];
        cluster.run(300);
    }
    assert_eq!(cluster.drop_link(&[0], 5).events(), ["opened link-deteriorating n0", "opened port-down n0"]);
}

#[test]
fn the_site_file_quiets_alarms() {
    let mut cluster = Cluster::new(2);
    let silence = |rule: &str| Silence {
        rule: rule.into(),
        nodes: "n1".parse().ok(),
        device: None,
        reason: "known".into(),
        until: "2099-01-01".parse().unwrap(),
    };
    let site = Site {
        groups: vec![Group { nodes: "n0".parse().ok(), uncabled: vec!["mlx5_0".into()], ..Group::default() }],
        silences: ["port-down", "link-flapping"].map(silence).into(),
        ..Site::default()
    };
    cluster.watch = watch("w", 2, Some(site), START);
    assert_eq!(cluster.run(10).drop_link(&[0, 1], 20).events(), NONE);
}

#[test]
fn a_restart_keeps_open_incidents_and_repeats_no_alarm() {
    let mut cluster = Cluster::running(1);
    cluster.set(0, "mlx5_0", Channel::STATE, 1).run(10).restart(5 * SECOND).run(100);
    assert_eq!(cluster.events(), ["opened port-down n0"]);
    cluster.set(0, "mlx5_0", Channel::STATE, 4).run(40);
    assert_eq!(
        (cluster.events()[1].as_str(), cluster.notices[1].1.incident.id.as_str()),
        ("closed port-down n0", "w-1")
    );
    assert_eq!(cluster.findings(), ["bad port-down n0 mlx5_0 11-126 x1"]);
}

#[test]
fn a_kill_soon_after_a_fault_does_not_close_it() {
    let mut cluster = Cluster::running(1);
    cluster.set(0, "mlx5_0", Channel::STATE, 1).run(5).restart(SECOND).run(90);
    assert_eq!(cluster.events(), ["opened port-down n0"]);
}

#[test]
fn what_changed_in_a_short_pause_is_seen() {
    let after = |away: Millis, name: &str, value: i64| {
        let mut cluster = Cluster::running(1);
        cluster.restart(away).set(0, "mlx5_0", name, value).set(0, "mlx5_1", name, value).run(20).events().join(", ")
    };
    for (name, value, rule) in [
        (Channel::STATE, 1, "port-down"),
        (Channel::MEGABITS, 200_000, "link-degraded"),
        (Channel::LINK_DOWNS, 4, "link-flapping"),
        ("symbol_error", 4000, "link-errors"),
    ] {
        assert!(after(5 * SECOND, name, value).starts_with(&format!("opened {rule} n0")), "{name}");
        // A node without any link is at fault whatever it had before.
        assert!(name == Channel::STATE || after(3600 * SECOND, name, value).is_empty(), "{name}");
    }
}

#[test]
fn a_fault_that_ended_under_no_watch_is_closed_and_not_reported_again() {
    let mut cluster = Cluster::running(1);
    cluster.drop_link(&[0], 10).restart(3600 * SECOND).run(5);
    assert_eq!(cluster.events(), ["opened port-down n0", "closed link-flapping n0"]);
    assert_eq!(cluster.judgement().verdict, Verdict::Good);
}
