use super::*;

#[test]
fn a_reboot_is_one_incident_and_no_fault_of_its_links() {
    let mut cluster = Cluster::running(3);
    cluster.set(1, "mlx5_0", Channel::STATE, 1).run(1).agents[1].is_running = false;
    cluster.run(60).agents[1] = Agent::new(1, cluster.now + 30 * SECOND - 60 * SECOND, ["mlx5_1", "mlx5_0"]);
    cluster
        .set(1, "mlx5_0", Channel::STATE, 1)
        .set(1, "mlx5_1", Channel::STATE, 2)
        .set(1, GPU, Channel::LOST, 1)
        .run(45);
    cluster
        .set(1, "mlx5_0", Channel::STATE, 4)
        .set(1, "mlx5_1", Channel::STATE, 4)
        .set(1, GPU, Channel::LOST, 0)
        .run(2);
    cluster.drop_link(&[1], 2).add(1, "mlx5_0", "symbol_error", 500).run(300);
    assert_eq!(cluster.events(), ["opened port-down n1", "closed node-unreachable n1"]);
    assert_eq!(cluster.findings(), ["unknown node-unreachable n1 11-72 x1"]);
    assert_eq!(cluster.judgement().findings[0].observed, "it rebooted, and was away for 61 s");
}

#[test]
fn a_port_that_stays_down_after_a_reboot_is_a_fault() {
    let mut cluster = Cluster::running(2);
    cluster.agents[1] = Agent::new(1, cluster.now - 20 * SECOND, ["mlx5_0", "mlx5_1"]);
    cluster.set(1, "mlx5_1", Channel::STATE, 1).run(200);
    assert_eq!(cluster.events(), ["opened node-unreachable n1", "closed node-unreachable n1", "opened port-down n1"]);
}

#[test]
fn a_watch_on_the_node_itself_sees_its_reboot() {
    let mut cluster = Cluster::running(1);
    cluster.judgement();
    cluster.restart(200 * SECOND).agents[0] = Agent::new(1, START + 150 * SECOND, ["mlx5_0", "mlx5_1"]);
    assert_eq!(cluster.run(60).findings(), ["unknown node-unreachable n0 10-211 x1"]);
}

#[test]
fn a_silent_node_is_told_within_ten_seconds_and_its_kept_samples_name_the_cause() {
    let mut cluster = Cluster::running(3);
    cluster.agents[2].is_reachable = false;
    cluster.drop_link(&[2], 20).agents[2].is_reachable = true;
    assert_eq!(cluster.run(60).events(), ["opened node-unreachable n2", "closed link-flapping n2"]);
    assert!(cluster.notices[0].0 <= 19);
    assert_eq!(cluster.findings(), ["bad link-flapping n2 mlx5_0 11-31 x1"]);
    assert_eq!(cluster.judgement().gaps, []);
}

#[test]
fn a_gap_is_never_good() {
    let mut cluster = Cluster::running(2);
    cluster.agents[1].is_running = false;
    cluster.run(30).agents[1].is_running = true;
    assert_eq!(cluster.run(60).findings(), ["unknown node-unreachable n1 10-41 x1"]);

    // The coordinator itself was paused for longer than the agents keep samples.
    let mut cluster = Cluster::running(1);
    cluster.now += 900 * SECOND;
    assert_eq!(cluster.run(10).findings(), ["unknown not-watched n0 10-911 x1"]);
    assert!(cluster.events().is_empty());
}

#[test]
fn when_most_nodes_fall_silent_none_is_blamed() {
    let mut cluster = Cluster::running(4);
    cluster.agents.iter_mut().for_each(|agent| agent.is_reachable = false);
    assert_eq!(cluster.run(20).events(), ["opened node-unreachable n[0-3]"]);
    assert_eq!(cluster.judgement().verdict, Verdict::Unknown);
}

#[test]
fn a_node_that_never_answers_is_named_once() {
    let mut cluster = Cluster::new(3);
    cluster.agents[2].is_running = false;
    (0..2).for_each(|_| cluster.watch.lose(2, Loss::new(LossCause::KeyRefused, "Permission denied"), false));
    assert_eq!(cluster.run(20).findings(), ["unknown agent-not-started n2 0-20 x1"]);
}

#[test]
fn a_gpu_counts_as_throttled_or_hot_only_if_that_lasts() {
    let thermal = 1 << Throttle::HardwareThermal as i64;
    let mut cluster = Cluster::running(2);
    cluster.set(0, GPU, Channel::THROTTLES, 1 << Throttle::PowerCap as i64).run(30);
    cluster.set(0, GPU, Channel::THROTTLES, thermal).run(1).set(0, GPU, Channel::THROTTLES, 0).run(60);
    assert!(cluster.events().is_empty());
    cluster.set(0, GPU, Channel::CELSIUS, 88).run(20).set(0, GPU, Channel::THROTTLES, thermal).run(20);
    cluster.set(0, GPU, Channel::CELSIUS, 70).set(0, GPU, Channel::THROTTLES, 0).run(40);
    assert_eq!(cluster.events(), ["opened gpu-hot n0", "worsened gpu-throttled n0", "closed gpu-throttled n0"]);
}

#[test]
fn each_xid_counts_and_a_lost_gpu_keeps_its_incident_open() {
    let xid = "4,9,77,-;NVRM: Xid (PCI:0000:18:00): 79, pid=1, name=python, GPU has fallen off the bus.\n";
    let mut cluster = Cluster::running(2);
    cluster.agents[1].next.kernel_log =
        "6,8,70,-;eth0: renamed from veth1\n3,9,71,-;Out of memory: Killed process 5 (python)\n".into();
    for _ in 0..2 {
        cluster.run(5).agents[1].next.kernel_log = xid.into();
    }
    cluster.set(1, GPU, Channel::LOST, 1).run(1000);
    assert_eq!(cluster.events(), ["opened gpu-xid n1"]);
    assert_eq!(cluster.findings(), ["bad gpu-xid n1 0000:18:00 16-21 x2", "bad gpu-lost n1 0000:18:00.0 21-1020 x1"]);
}

#[test]
fn one_corrected_pcie_error_is_no_incident() {
    let mut cluster = Cluster::running(1);
    assert!(cluster.add(0, GPU, Channel::PCIE_CORRECTED, 1).run(600).events().is_empty());
    (0..3).for_each(|_| _ = cluster.add(0, GPU, Channel::PCIE_CORRECTED, 1).run(20));
    assert_eq!(cluster.findings(), ["fair pcie-errors n0 0000:18:00.0 611-651 x3"]);
}

#[test]
fn a_gpu_that_leaves_the_bus_is_lost_until_it_is_back() {
    let mut cluster = Cluster::running(1);
    let gpus = std::mem::take(&mut cluster.agents[0].inventory.host.gpus);
    cluster.agents[0].sent = None;
    *cluster.agents[0].value(GPU, Channel::LOST) = None;
    assert_eq!(cluster.run(60).events(), ["opened gpu-lost n0"]);
    cluster.set(0, GPU, Channel::LOST, 0);
    (cluster.agents[0].inventory.host.gpus, cluster.agents[0].sent) = (gpus, None);
    assert_eq!(cluster.run(60).events()[1], "closed gpu-lost n0");
}
