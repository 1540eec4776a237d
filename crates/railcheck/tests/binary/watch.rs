//! `watch` against faults that come and go, and with the programs that sites put around it.

use std::process::{Child, Stdio};
use std::time::Duration;

use railcheck_lab::design::{Design, build_nvml};
use railcheck_lab::passing_faults::now;
use railcheck_lab::{IMAGE, Lab, or_skip, wait_until};
use serde_json::Value;

use crate::support::*;

const CONTRIB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../contrib");
const LONG: Duration = Duration::from_secs(90);
const METRICS: &str = "curl -sf --noproxy '*' 127.0.0.1:9642/metrics";

/// A watch on a lab's head node, whose events go to a file.
pub(crate) struct Watch<'a>(&'a Lab, Child);

impl<'a> Watch<'a> {
    pub(crate) fn start(lab: &'a Lab, arguments: &str) -> Self {
        Self(lab, start_under(lab, "", arguments))
    }

    pub(crate) fn events(&self) -> Vec<Value> {
        events(self.0)
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, event: &str, nodes: &str) -> Value {
        wait_for(self.0, event, nodes)
    }

    pub(crate) fn stop(self) -> Report {
        stop(self.0, self.1)
    }
}

/// Returns once every node has been sampled. `setup` runs first, in a mount namespace of its own.
fn start_under(lab: &Lab, setup: &str, arguments: &str) -> Child {
    let line = format!(
        "{setup}\necho $$ > railcheck.pid; exec {BINARY} watch --format json --metrics 127.0.0.1:9642 --notify 'cat >> events' {arguments}"
    );
    let mut command = lab.command("unshare");
    let child =
        command.args(["-m", "sh", "-efc", &line]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let is_up = |line: &str| !line.starts_with("railcheck_node_up") || line.ends_with(" 1");
    assert!(wait_until(LONG, || lab.sh(METRICS).is_ok_and(|text| text.lines().all(is_up))), "the watch did not start");
    child
}

fn stop(lab: &Lab, child: Child) -> Report {
    lab.sh("kill -INT $(cat railcheck.pid)").unwrap();
    finish(child)
}

fn events(lab: &Lab) -> Vec<Value> {
    let text = std::fs::read_to_string(lab.folder().join("events")).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[track_caller]
fn wait_for(lab: &Lab, event: &str, nodes: &str) -> Value {
    let find = || events(lab).into_iter().find(|one| one["event"] == event && one["nodes"] == nodes);
    assert!(wait_until(LONG, || find().is_some()), "no {event} for {nodes} in {:#?}", events(lab));
    find().unwrap()
}

fn outlines(lab: &Lab) -> Vec<String> {
    events(lab)
        .iter()
        .map(|one| ["event", "rule", "nodes"].map(|field| one[field].as_str().unwrap()).join(" "))
        .collect()
}

fn time(value: &Value) -> f64 {
    value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond() as f64 / 1e3
}

fn clock(seconds: f64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond((seconds * 1e3) as i64).unwrap()
}

fn wait_for_probes(lab: &Lab, adapters: usize) {
    let has_had_enough = |line: &&str| {
        line.starts_with("railcheck_probe_received") && line.rsplit(' ').next().unwrap().parse::<u32>().unwrap() > 400
    };
    assert!(
        wait_until(LONG, || lab.sh(METRICS).unwrap().lines().filter(has_had_enough).count() == adapters),
        "{}",
        lab.sh(METRICS).unwrap()
    );
}

/// The benchmark `watch-faults` measures how closely they are timed; this only holds that the times are theirs.
#[test]
fn passing_faults_under_a_job_in_a_lab() {
    let Some(mut lab) = or_skip(Lab::with_slurm(5)) else { return };
    (1..=5).for_each(|node| lab.shape(node, "100mbit").unwrap());
    write_files(lab.folder(), &[("state/config.toml", "[watch]\nclear_after = '10s'\n")]);
    let child = start_under(&lab, "", "--nodes n[1-5] --probe");
    lab.load_ring(5, true).unwrap();
    wait_for_probes(&lab, 5);
    let seconds = Duration::from_secs;
    let [first_drop, _] = lab.drop_links(&[2], seconds(2)).unwrap();
    std::thread::sleep(seconds(4));
    let [_, last_drop] = lab.drop_links(&[2], seconds(2)).unwrap();
    let loss = lab.lose_packets("ip saddr 10.77.0.3 ip daddr 10.77.0.1", 5, seconds(15)).unwrap();
    // This outlasts its ssh, so the samples of that time come from the agent that was cut off.
    let outage = lab.drop_links(&[5], seconds(22)).unwrap();
    let reboot = lab.reboot(4, seconds(9)).unwrap();
    let planted = [("n2", [first_drop, last_drop]), ("n[1,3]", loss), ("n5", outage), ("n4", reboot)];
    for (nodes, [start, end]) in planted {
        let closed = wait_for(&lab, "closed", nodes);
        assert!(
            (time(&closed["start"]) - start).abs() < 6.0 && time(&closed["end"]) > end - 6.0,
            "{start} {end} {closed:#}"
        );
        assert_eq!(closed["jobs"], serde_json::json!(["Slurm job 1"]), "{closed:#}");
    }
    let report = stop(&lab, child);
    report.expect("bad", &["link-flapping n2", "link-flapping n5", "packet-loss n3 n1", "node-unreachable n4"]);
    assert_eq!((events(&lab).len(), &report.0["findings"][0]["when"]["count"]), (8, &2.into()), "{:?}", outlines(&lab));
    assert!(report.text(3, "observed").contains("rebooted"));
    assert!(report.list("gaps").iter().all(|gap| gap["node"] == "n4"), "{:#}", report.0);
    assert!(wait_until(seconds(10), || lab.sh(AGENTS).is_err()), "an agent is left");

    let past = |[since, until]: [f64; 2], nodes: &str| {
        run(&lab, &format!("watch --since {} --until {} --nodes {nodes}", clock(since), clock(until)))
    };
    past([first_drop - 3.0, last_drop], "n2").expect("bad", &["link-flapping n2"]);
    past([first_drop - 3.0, last_drop], "n4").expect("good", &[]);
    past([first_drop - 3600.0, last_drop], "n4").expect("unknown", &["not-watched n4"]);
    a_failed_job_is_joined_to_its_incident(&lab, last_drop);
    the_hook_drains_up_to_its_cap(&lab);
}

fn a_failed_job_is_joined_to_its_incident(lab: &Lab, fault: f64) {
    let log = |node: &str, at: f64| {
        let time = clock(at).to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%m%d %T").to_string();
        let line = format!(
            "{node}: [rank1]:[E{time}.123456789 ProcessGroupNCCL.cpp:632] [Rank 1] Watchdog caught collective operation timeout: \
             WorkNCCL(SeqNum=7, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600012 milliseconds before timing out.\n"
        );
        write_files(lab.folder(), &[("train.log", &line)]);
        run(lab, "explain train.log").findings().contains(&"link-flapping n2".to_owned())
    };
    assert_eq!([log("n2", fault + 600.0), log("n4", fault + 600.0), log("n2", fault - 3600.0)], [true, false, false]);
}

fn the_hook_drains_up_to_its_cap(lab: &Lab) {
    let hook = |nodes: &str| {
        let event = Value::Object(wait_for(lab, "closed", nodes).as_object().unwrap().clone())
            .to_string()
            .replace("\"closed\"", "\"opened\"");
        write_files(lab.folder(), &[("event", &event)]);
        lab.sh(&format!("MOST=1 {CONTRIB}/drain-hook.sh < event")).is_ok()
    };
    assert_eq!(["n[1,3]", "n4", "n2", "n5"].map(hook), [true, true, true, false]);
    assert_eq!(lab.sh("sinfo -h -N -t drain -o %N").unwrap(), "n2\n");
}

/// A reference design as this machine's /sys, and the setup that puts it there.
fn design() -> Option<(Lab, String)> {
    let lab = or_skip(Lab::with_slow_hosts(0))?;
    build_nvml(lab.folder()).unwrap();
    Design::named("h100-infiniband").unwrap().write_node(&lab.folder().join("node"), 1, None).unwrap();
    write_files(lab.folder(), &[("state/config.toml", "[watch]\nclear_after = '3s'\n")]);
    Some((lab, "mount --bind node/sys /sys; export LD_LIBRARY_PATH=$PWD DESIGN_NVML=$PWD/node/nvml".to_owned()))
}

fn set_port(lab: &Lab, state: &str) {
    lab.sh(&format!("echo '{state}' > node/sys/class/infiniband/mlx5_3/ports/1/state")).unwrap();
}

#[test]
fn a_link_that_retrains_a_sick_nvlink_fabric_and_a_missing_gpu_are_incidents() {
    let Some((lab, setup)) = design() else { return };
    write_files(lab.folder(), &[("site.toml", "[[group]]\ngpus = 9\n")]);
    lab.sh("cd node/nvml/0000:43:00.0; echo 2 > health_summary; echo 422 > health_mask").unwrap();
    let child = start_under(&lab, &setup, "--expect site.toml");
    lab.sh("echo 4 > node/sys/class/infiniband/mlx5_3/device/current_link_width").unwrap();
    assert!(wait_until(LONG, || outlines(&lab).concat().contains("pcie-link-narrow")), "{:?}", outlines(&lab));
    let rules = stop(&lab, child).findings().join(" ");
    assert!(rules.contains("nvlink-fabric-unhealthy") && rules.contains("expectation-unmet"), "{rules}");
}

#[test]
fn a_restart_after_a_kill_keeps_the_incidents_that_prometheus_alerts_on() {
    let Some((mut lab, setup)) = design() else { return };
    let scrape = "scrape_configs: [{job_name: railcheck, static_configs: [{targets: ['127.0.0.1:9642']}]}]";
    let config = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\nrule_files: [{CONTRIB}/alerts.yml]\n{scrape}"
    );
    write_files(lab.folder(), &[("prometheus.yml", &config)]);
    lab.spawn(
        "prometheus",
        "exec prometheus --config.file prometheus.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:9090",
    )
    .unwrap();
    let mut child = start_under(&lab, &setup, "");
    set_port(&lab, "1: DOWN");
    lab.sh("echo 64 > node/nvml/0000:43:00.0/reasons").unwrap();
    assert!(wait_until(LONG, || events(&lab).len() == 2), "{:?}", outlines(&lab));
    lab.sh("kill -KILL $(cat railcheck.pid)").unwrap();
    child.wait().unwrap();

    let child = start_under(&lab, &setup, "");
    let query = |expression: &str| {
        let mut curl = lab.command("curl");
        curl.args([
            "-s",
            "--noproxy",
            "*",
            "127.0.0.1:9090/api/v1/query",
            "--data-urlencode",
            &format!("query={expression}"),
        ]);
        serde_json::from_slice::<Value>(&curl.output().unwrap().stdout).unwrap_or_default()
    };
    let count = |expression: &str| query(expression)["data"]["result"].as_array().map_or(0, Vec::len);
    assert!(wait_until(LONG, || count("ALERTS{alertname='RailcheckFault',alertstate='firing'}") == 2
        && count("railcheck_port_up") == 12));
    assert_eq!(
        (count("railcheck_port_up{device='mlx5_3'} == 0"), count("railcheck_port_rate_bytes_per_second == 5e10")),
        (1, 8)
    );
    assert_eq!((count("railcheck_gpu_throttled == 1"), count("{__name__=~'railcheck_.*',node=''}")), (1, 0));
    let dashboard: Value = serde_json::from_str(include_str!("../../../../contrib/grafana-dashboard.json")).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let expression = target["expr"].as_str().unwrap().replace("$node", ".*").replace("$__rate_interval", "1m");
        assert_eq!(query(&expression)["status"], "success", "{expression}");
    }
    lab.sh(&format!("{METRICS} | promtool check metrics; promtool check rules {CONTRIB}/alerts.yml")).unwrap();
    let check = format!("unshare -m sh -c '{setup}; {BINARY} check --format prometheus --fail-on never' > check.prom");
    let checked = lab.sh(&format!("{check}; promtool check metrics < check.prom; cat check.prom")).unwrap();
    assert!(
        checked
            .lines()
            .any(|line| line.starts_with("railcheck_port_up{") && line.ends_with("\"mlx5_3\",port=\"1\"} 0")),
        "{checked}"
    );

    set_port(&lab, "4: ACTIVE");
    assert!(wait_until(LONG, || events(&lab).len() == 3));
    let (report, all) = (stop(&lab, child), events(&lab));
    let opened = all.iter().find(|event| event["rule"] == "port-down").unwrap();
    assert_eq!(
        (all.len(), &all[2]["event"], &all[2]["id"], &all[2]["start"]),
        (3, &"closed".into(), &opened["id"], &opened["start"])
    );
    assert_eq!((report.verdict(), report.list("incidents").len()), ("bad", 2), "{:#}", report.0);
}

#[test]
fn a_full_disk_is_told_and_loses_no_incident() {
    let Some((lab, setup)) = design() else { return };
    lab.sh("mount -t tmpfs -o size=2m tmpfs state").unwrap();
    let child = start_under(&lab, &setup, "");
    let began = now();
    lab.sh("cat /dev/zero > state/filler || true").unwrap();
    set_port(&lab, "1: DOWN");
    assert!(wait_until(LONG, || events(&lab).len() == 1));
    let is_failing =
        |value: &str| lab.sh(&format!("{METRICS} | grep '^railcheck_node_store_failing.* {value}$'")).is_ok();
    assert!(wait_until(LONG, || is_failing("1")));
    lab.sh("rm state/filler").unwrap();
    assert!(wait_until(LONG, || is_failing("0")));
    let notes = stop(&lab, child).0["notes"].to_string();
    assert!(notes.contains("disk is full") && notes.contains("nothing was lost"), "{notes}");
    assert_eq!(run(&lab, &format!("watch --since {}", clock(began))).0["findings"][0]["rule"], "port-down");
}

#[test]
fn the_terminal_shows_ports_and_incidents_and_then_the_report() {
    let Some((lab, setup)) = design() else { return };
    write_files(lab.folder(), &[("run.sh", &format!("{setup}; {BINARY} watch; echo status $?; sleep 600"))]);
    let tmux = |command: &str| lab.sh(&format!("tmux -S tmux.socket {command}")).unwrap();
    tmux("new-session -d -x 150 -y 40 unshare -m sh run.sh");
    let shows = |words: &str| {
        assert!(wait_until(LONG, || tmux("capture-pane -p").contains(words)), "{}", tmux("capture-pane -p"))
    };
    shows("oooooooo");
    set_port(&lab, "1: DOWN");
    shows("DOWN!");
    shows("mlx5_3: port is down");
    tmux("send-keys C-c");
    shows("status 1");
    shows("[port-down]");
}

pub(crate) fn datagrams_find_loss_on_the_rdma_path(lab: &Lab) {
    let watch = Watch::start(lab, "--nodes n[1-2] --probe");
    wait_for_probes(lab, 4);
    // RoCE v2 has this port, so the UDP probes lose nothing.
    lab.lose_packets("ip saddr 10.77.0.1 udp dport 4791", 10, Duration::from_secs(15)).unwrap();
    watch.wait_for("opened", "n[1-2]");
    let report = watch.stop();
    assert_eq!(report.expect("bad", &["packet-loss n1 n2"]).0["findings"][0]["subject"]["device"], "rxe0");
}

pub(crate) fn the_daemon_set_names_the_pod_that_was_running(lab: &Lab) {
    let manifest = std::fs::read_to_string(format!("{CONTRIB}/daemonset.yaml")).unwrap();
    // The lab's image has no railcheck, so it is mounted.
    let manifest = manifest
        .replace("railcheck:0.1.0", IMAGE)
        .replace("volumeMounts:\n", "volumeMounts:\n            - {name: program, mountPath: /bin/railcheck}\n")
        .replace("volumes:\n", &format!("volumes:\n        - {{name: program, hostPath: {{path: {BINARY}}}}}\n"));
    write_files(lab.folder(), &[("daemonset.yaml", &manifest)]);
    lab.sh("kubectl apply -f daemonset.yaml").unwrap();
    let pod = "$(kubectl get pods -o name --field-selector spec.nodeName=n2 | grep -v trainer)";
    let serves = |words: &str| {
        let metrics = || lab.sh("curl -sf -m 2 --noproxy '*' n2:9642/metrics").unwrap_or_default();
        assert!(
            wait_until(LONG, || metrics().contains(words)),
            "{}",
            lab.sh(&format!("kubectl describe daemonsets,pods; kubectl logs {pod} || true")).unwrap()
        );
    };
    serves("railcheck_interface_up{node=\"n2\",device=\"eth0\",port=\"\"} 1");
    lab.drop_links(&[2], Duration::from_secs(2)).unwrap();
    serves("railcheck_incident_open{");
    let log = || lab.sh(&format!("kubectl logs {pod}")).unwrap_or_default();
    assert!(wait_until(LONG, || log().contains("during pod default/trainer-2")), "{}", log());
    lab.sh("kubectl delete -f daemonset.yaml").unwrap();
}
