//! Through a real slurmctld and slurmd, and a real API server and kubelet.

use std::time::Duration;

use railcheck_lab::{IMAGE, Lab, or_skip, wait_until};
use serde_json::json;

use crate::console::Server;
use crate::support::*;

fn comes_to_nothing(lab: &Lab, listing: &str) -> bool {
    wait_until(Duration::from_secs(40), || lab.sh(listing).unwrap().is_empty())
}

#[test]
fn slurm_gives_the_nodes_and_gets_them_back() {
    let Some(lab) = or_skip(Lab::with_slurm(5)) else { return };
    lab.sh("scontrol update nodename=n5 state=drain reason=planted").unwrap();
    let report = run(&lab, "check --via slurm --nodes n[1-6]");
    report.expect("unknown", &["agent-not-started n5", "agent-not-started n6"]);
    assert!(report.text(0, "observed").contains("drained"));
    (1..=4).for_each(|node| lab.shape(node, if node == 3 { "40mbit" } else { "100mbit" }).unwrap());
    lab.sh("mkdir -p state; printf '[cluster.lab]\nnodes = \"n[1-4]\"\nvia = \"slurm\"\nlink = \"100M\"\n' > state/config.toml").unwrap();
    run(&lab, "diagnose --no-mpi --cluster lab --duration 1s").expect("bad", &["slow-node n3"]);
    assert!(comes_to_nothing(&lab, "squeue -h"));

    the_console_gets_nodes_and_schedules_only_idle_ones(&lab);

    // Inside a job: its nodes, and its limits.
    let job = format!("ulimit -Sl 64; salloc -Q -w 'n[1-2]' {BINARY} test reach --via slurm --format json");
    let report = shell(&lab, &job);
    assert_eq!(report.expect("good", &[]).0["target"], "n[1-2]");
    let history = railcheck_store::History::open(&lab.folder().join("state/history.sqlite")).unwrap();
    let stored = history.evidence(report.0["id"].as_str().unwrap()).unwrap().to_json().unwrap();
    assert_eq!(stored.matches(r#""memlock":{"limit":65536"#).count(), 2);

    agents_get_all_of_the_jobs_gpus(&lab);
    many_nodes_share_one_step(&lab);

    let cancelled = start(&lab, "test bandwidth --cluster lab --duration 10m");
    wait_for_traffic(&lab, 2, 4 << 20);
    lab.sh("scancel --name railcheck").unwrap();
    assert!(finish(cancelled).expect("unknown", &["run-interrupted"]).0["exclude"].is_null());

    let soaking = start(&lab, "test bandwidth --cluster lab --link 200M --duration 500ms --soak 8s");
    let soaking = crate::soak::wait_for_progress(soaking, "2 s of 8 s");
    lab.sh("scancel --name railcheck").unwrap();
    assert!(finish(soaking).findings().contains(&"run-interrupted".to_owned()));
    let resumed = run(&lab, "runs resume last");
    assert_eq!(resumed.0["soak"]["seconds"].as_f64(), Some(8.0), "{:#}", resumed.0);

    let child = start(&lab, "test bandwidth --cluster lab --duration 10m");
    wait_for_traffic(&lab, 2, 4 << 20);
    lab.sh("printf '[slurm]\nwait = \"1s\"\n' >> state/config.toml; cp railcheck.pid first.pid").unwrap();
    assert!(complaint(&lab, "check --cluster lab").contains("Slurm granted no allocation"));
    lab.sh("kill -KILL $(cat first.pid)").unwrap();
    assert!(child.wait_with_output().unwrap().stdout.is_empty());
    assert!(comes_to_nothing(&lab, "squeue -h") && lab.sh(AGENTS).is_err());

    a_failed_broadcast_is_noted_and_leaves_no_copy(&lab);
}

/// Slurm does not get n4 back soon, so this comes last.
fn a_failed_broadcast_is_noted_and_leaves_no_copy(lab: &Lab) {
    let copies = || lab.sh("ls /tmp | grep -c ^railcheck-agent- || true").unwrap();
    let copies_before = copies();
    lab.on("n4", "nft 'add table ip f; add chain ip f i { type filter hook input priority 0; }; add rule ip f i tcp dport 6818 reject with tcp reset'").unwrap();
    let without_step = run(lab, "check --cluster many");
    assert!(
        without_step.expect("unknown", &["agent-not-started n4"]).0["notes"].to_string().contains("started-directly")
    );
    assert_eq!(copies(), copies_before);
}

fn the_console_gets_nodes_and_schedules_only_idle_ones(lab: &Lab) {
    let server = Server::start(lab, &lab.sh("cat state/config.toml").unwrap());
    server.run(lab, json!({ "kind": "reach", "cluster": "lab" })).expect("good", &[]);
    assert_eq!(server.node(lab, "n3")["exclude"], true);
    assert!(comes_to_nothing(lab, "squeue -h"));
    lab.sh("salloc -Q --no-shell -J other -w n2").unwrap();
    let nightly = server.run_by_the_clock(lab, json!({ "kind": "hardware", "cluster": "lab" }));
    assert_eq!(nightly.0["target"], "n[1,3-4]");
    lab.sh("kill $(cat serve.pid); scancel --name other").unwrap();
    assert!(comes_to_nothing(lab, "squeue -h"));
}

fn many_nodes_share_one_step(lab: &Lab) {
    lab.sh("printf '[cluster.many]\nnodes = \"n[1-4]\"\nvia = \"slurm\"\nlink = \"100M\"\ndirect_nodes = 2\n' >> state/config.toml").unwrap();
    let steps = || lab.sh("squeue -h --steps").unwrap().lines().count();
    let is_clean = || comes_to_nothing(lab, "squeue -h") && lab.sh(AGENTS).is_err();
    lab.sh(": > steps.log").unwrap();
    let child = start(lab, "test bandwidth --cluster many --duration 1s");
    wait_for_agents(lab, 4);
    let copy = lab.sh("pgrep -af 'railcheck-agen[t]-[a-z0-9]* door' | grep -v srun | head -1 | cut -d' ' -f2").unwrap();
    assert_eq!((steps(), lab.sh("pgrep -fc 'agen[t]-.* relay$'").unwrap().trim()), (1, "2"));
    // The doors have closed.
    assert!(lab.on("n4", "ss -Hltnp | grep \"pid=$(pgrep -f 'doo[r] /tmp'),\"").is_err());
    finish(child).expect("bad", &["slow-node n3"]);
    assert_eq!(lab.sh("grep -c gpus=0,1 steps.log").unwrap().trim(), "4");
    assert!(is_clean() && copy.starts_with("/tmp/") && !std::path::Path::new(copy.trim()).exists(), "{copy}");

    let cancelled = start(lab, "test bandwidth --cluster many --duration 10m");
    wait_for_agents(lab, 4);
    lab.sh("scancel --name railcheck").unwrap();
    assert!(finish(cancelled).expect("unknown", &["run-interrupted"]).0["exclude"].is_null() && is_clean());

    // A firewall that lets only Slurm and ssh in.
    let others = "tcp flags syn / syn,ack tcp dport != { 22, 6818 }";
    lab.on("n2", &format!("nft 'add table ip f; add chain ip f i {{ type filter hook input priority 0; }}; add rule ip f i {others} reject'")).unwrap();
    run(lab, "check --cluster many").expect("good", &[]);
    lab.on("n2", "nft flush ruleset").unwrap();

    let killed = start(lab, "test bandwidth --cluster many --duration 10m");
    wait_for_agents(lab, 4);
    lab.sh("kill -KILL $(cat railcheck.pid)").unwrap();
    assert!(killed.wait_with_output().unwrap().stdout.is_empty() && is_clean());
}

fn agents_get_all_of_the_jobs_gpus(lab: &Lab) {
    let check = format!("{BINARY} check --via slurm --format json");
    for job in [
        format!("{check} --nodes n[1-2]"),
        format!("salloc -Q -w n[1-2] --gpus=4 {check}"),
        format!("salloc -Q -w n[1-2] --gres=gpu:2 {check}"),
        format!("salloc -Q -w n[1-2] --ntasks-per-node=2 --gpus-per-task=1 {check}"),
    ] {
        lab.sh(": > steps.log").unwrap();
        shell(lab, &job).expect("good", &[]);
        let steps = lab.sh("cat steps.log").unwrap();
        assert_eq!(steps.matches("gpus=0,1").count(), 2, "{job}: {steps}");
    }
}

#[test]
fn kubernetes_runs_agents_in_new_pods_and_in_running_ones() {
    let Some(lab) = or_skip(Lab::with_kubernetes(2)) else { return };
    let pods = "kubectl get pods -o name";
    for n in 1..=2 {
        let spec = format!(r#"{{"spec": {{"nodeName": "n{n}", "terminationGracePeriodSeconds": 1}}}}"#);
        lab.sh(&format!("kubectl run trainer-{n} --image {IMAGE} --labels app=trainer --overrides '{spec}'")).unwrap();
    }
    lab.sh("kubectl wait --for=condition=Ready pods --all --timeout=120s").unwrap();
    run(&lab, "test reach --via k8s --selector app=trainer").expect("good", &[]);
    assert!(lab.sh("kubectl get pods -o wide").unwrap().contains("10.88.2."), "the pods have the host's network");
    assert!(complaint(&lab, "check --via k8s --selector app=typo").contains("no pod"));
    for (pod, rank, signal) in [(1, 0, "CONT"), (2, 1, "STOP")] {
        let start = format!("RANK={rank} WORLD_SIZE=2 busybox tail -f /dev/null >/dev/null 2>&1 &");
        lab.sh(&format!("kubectl exec trainer-{pod} -- sh -c '{start} sleep 1; kill -{signal} $!'")).unwrap();
    }
    run(&lab, "job --via k8s --selector app=trainer --for 2s").expect("bad", &["rank-behind n2"]);
    crate::watch::the_daemon_set_names_the_pod_that_was_running(&lab);
    lab.sh("kubectl delete pods --all; kubectl cordon n2").unwrap();

    (1..=2).for_each(|node| lab.shape(node, "200mbit").unwrap());
    let report = run(&lab, &format!("diagnose --via k8s --image {IMAGE} --nodes n[1-3] --link 200M"));
    report.expect("unknown", &["agent-not-started n3"]);
    assert_eq!((report.0["rungs"][3]["verdict"].as_str(), lab.sh(pods).unwrap().as_str()), (Some("good"), ""));

    many_nodes_share_one_daemon_set(&lab);

    let server = Server::start(&lab, &format!("[cluster.lab]\nnodes = 'n[1-2]'\nvia = 'k8s'\nk8s.image = '{IMAGE}'\n"));
    server.run(&lab, json!({ "kind": "reach", "cluster": "lab" })).expect("good", &[]);
    lab.sh("kill $(cat serve.pid)").unwrap();

    lab.sh("printf '[k8s]\nwait = \"4s\"\n' > state/config.toml").unwrap();
    let report = run(&lab, "check --via k8s --image lab.invalid/missing:1 --nodes n1");
    assert!(report.expect("unknown", &["agent-not-started n1"]).text(0, "observed").starts_with("the pod is Pending"));
    lab.sh("rm state/config.toml").unwrap();

    let child = start(&lab, &format!("test bandwidth --via k8s --image {IMAGE} --nodes n[1-2] --duration 10m"));
    wait_for_traffic(&lab, 2, 100 << 20);
    lab.sh("kill -KILL $(cat railcheck.pid)").unwrap();
    assert!(child.wait_with_output().unwrap().stdout.is_empty() && comes_to_nothing(&lab, pods));
}

fn many_nodes_share_one_daemon_set(lab: &Lab) {
    let everything = "kubectl get pods,jobs,daemonsets,secrets -o name";
    lab.sh("echo 'direct_nodes = 1' > state/config.toml").unwrap();
    let test = format!("test bandwidth --via k8s --image {IMAGE} --nodes n[1-2] --link 200M --duration 1s");
    let child = start(lab, &test);
    wait_for_agents(lab, 2);
    assert!(lab.sh("pgrep -af 'railcheck-agen[t] agent$'").is_ok(), "no door started an agent");
    assert!(lab.sh("pgrep -f 'railcheck-agen[t].* source$'").is_err(), "the source still listens");
    finish(child).expect("good", &[]);
    assert!(comes_to_nothing(lab, everything));

    let child = start(lab, &test.replace("1s", "5s"));
    wait_for_agents(lab, 2);
    lab.sh("kubectl delete pods --wait=false --field-selector spec.nodeName=n2").unwrap();
    let deleted = finish(child);
    assert!(deleted.0["verdict"] == "unknown" && deleted.0["exclude"].is_null(), "{}", deleted.0);
    assert!(deleted.0["findings"].to_string().contains("was deleted during the run"), "{}", deleted.0);
    assert!(comes_to_nothing(lab, everything));

    // The pods of n2 can't reach the source.
    drop_packets(lab, "ip saddr 10.77.0.2 ip daddr 10.77.0.1");
    run(lab, &format!("check --via k8s --image {IMAGE} --nodes n[1-2]")).expect("good", &[]);
    lab.sh("nft flush ruleset; rm state/config.toml").unwrap();
    assert!(comes_to_nothing(lab, everything));
}

/// Traffic would not show it, since the program's copies take the same links.
fn wait_for_agents(lab: &Lab, count: usize) {
    let running = || lab.sh("pgrep -f '^/[^ ]*railcheck-agent[^ ]* agent$'").unwrap_or_default().lines().count();
    assert!(wait_until(Duration::from_secs(120), || running() == count));
}
