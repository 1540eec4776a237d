//! `watch`: how well it times faults, whether it keeps quiet without them, and what it costs.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use railcheck_lab::design::{Design, build_nvml};
use railcheck_lab::jobs::Job;
use railcheck_lab::{Lab, OPEN_MPI, output_of, wait_until};
use serde_json::Value;

use super::scale::simulator;
use super::{REPEATS, compare, describe, time};

const AGENT: &str = "^[^ ]*/railcheck(-agen[t]-[^ ]*)? agent";
const SETTLING: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_secs(120);

/// `setup` runs first, in a mount namespace of its own. Events go to a file, each with the time at which it came.
fn start(lab: &mut Lab, binary: &Path, setup: &str, arguments: &str) -> Result<()> {
    let notify = "jq -c \".told = now\" >> events";
    let watch = format!("{} watch --format json --notify '{notify}' {arguments}", binary.display());
    fs::write(lab.folder().join("watch.sh"), format!("{setup}\n: > events; exec {watch} > report.json"))?;
    lab.spawn("watch", "exec unshare -m sh -ef watch.sh")
}

fn stop(lab: &Lab) -> Result<Value> {
    lab.sh("kill -TERM $(cat watch.pid)")?;
    let report = || serde_json::from_slice::<Value>(&fs::read(lab.folder().join("report.json")).ok()?).ok();
    wait_until(PATIENCE, || report().is_some());
    report().context("the watch gave no report")
}

fn events(lab: &Lab) -> Vec<Value> {
    let text = fs::read_to_string(lab.folder().join("events")).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn since_1970(time: &Value) -> Result<f64> {
    Ok(time.as_str().context("no time")?.parse::<jiff::Timestamp>()?.as_millisecond() as f64 / 1e3)
}

fn loaded_lab(binary: &Path) -> Result<Lab> {
    let mut lab = Lab::with_slurm(5)?;
    (1..=5).try_for_each(|node| lab.shape(node, "100mbit"))?;
    lab.load_ring(5, true)?;
    start(&mut lab, binary, "", "--nodes n[1-5] --probe")?;
    sleep(SETTLING);
    Ok(lab)
}

pub(super) fn passing_faults(binary: &Path) -> Result<()> {
    const FAULTS: [(&str, &str, &str); 3] = [
        ("Two link drops of 2 s", "link-flapping", "n2"),
        ("5% loss on one pair for 15 s", "packet-loss", "n[1,3]"),
        ("A reboot", "node-unreachable", "n4"),
    ];
    let seconds = Duration::from_secs;
    let mut errors: [[Vec<f64>; 3]; 3] = Default::default();
    for _ in 0..REPEATS {
        let mut lab = loaded_lab(binary)?;
        let [first_drop, _] = lab.drop_links(&[2], seconds(2))?;
        sleep(seconds(5));
        let [_, last_drop] = lab.drop_links(&[2], seconds(2))?;
        sleep(seconds(5));
        let loss = lab.lose_packets("ip saddr 10.77.0.3 ip daddr 10.77.0.1", 5, seconds(15))?;
        let reboot = lab.reboot(4, seconds(20))?;
        wait_until(PATIENCE, || events(&lab).len() >= 6);
        let events = events(&lab);
        ensure!(events.len() == 6, "three incidents should open and close: {events:#?}");
        for (((_, rule, nodes), [began, ended]), errors) in
            FAULTS.into_iter().zip([[first_drop, last_drop], loss, reboot]).zip(&mut errors)
        {
            let find = |event: &str| {
                let is_it = |one: &&Value| one["event"] == event && one["rule"] == rule && one["nodes"] == nodes;
                events.iter().find(is_it).with_context(|| format!("no {rule} on {nodes} in {events:#?}"))
            };
            errors[0].push((since_1970(&find("closed")?["start"])? - began).abs());
            errors[1].push((since_1970(&find("closed")?["end"])? - ended).abs());
            errors[2].push(find("opened")?["told"].as_f64().context("no time")? - began);
        }
    }
    for ((fault, ..), errors) in FAULTS.into_iter().zip(errors) {
        for (what, values) in ["its start is off by", "its end is off by", "told after"].into_iter().zip(errors) {
            println!("| {fault}: {what} | {} | | |", describe(values, time)?.1);
        }
    }
    Ok(())
}

pub(super) fn healthy_under_load(binary: &Path) -> Result<()> {
    let lab = loaded_lab(binary)?;
    sleep(Duration::from_secs(1800));
    let report = stop(&lab)?;
    println!("| 5 hosts at their links' rate, with `--probe` | {} | | |", report["summary"]);
    ensure!(report["verdict"] == "good", "{report:#}");
    Ok(())
}

/// Of the processes that `pgrep` finds with these arguments: the mean percent of a core in a minute, and the most memory.
fn usage(lab: &Lab, which: &str) -> Result<String> {
    const TICKS_A_SECOND: f64 = 100.0;
    let total = |program: &str, file: &str| -> Result<f64> {
        let files = format!("$(pgrep {which} | sed 's|.*|/proc/&/{file}|')");
        Ok(lab.sh(&format!("awk '{program}' {files}"))?.trim().parse()?)
    };
    let ticks = || total("{ sum += $14 + $15 + $16 + $17 } END { print sum / NR }", "stat");
    let (before, started) = (ticks()?, Instant::now());
    sleep(Duration::from_secs(60));
    let percent = 100.0 * (ticks()? - before) / TICKS_A_SECOND / started.elapsed().as_secs_f64();
    let kibibytes = total("/VmHWM/ && $2 > most { most = $2 } END { print most }", "status")?;
    Ok(format!("{percent:.2}% of a core, {:.1} MB", kibibytes * 1024.0 / 1e6))
}

/// Writes the reference design, and returns what gives a program its GPUs.
pub(super) fn write_design(lab: &Lab) -> Result<&'static str> {
    build_nvml(lab.folder())?;
    Design::named("h100-infiniband").context("no such design")?.write_node(&lab.folder().join("node"), 1, None)?;
    Ok("export LD_LIBRARY_PATH=$PWD DESIGN_NVML=$PWD/node/nvml")
}

pub(super) fn cost(binary: &Path) -> Result<()> {
    let agents = format!("-f '{AGENT}'");
    {
        let mut lab = Lab::with_hosts(0)?;
        let setup = format!("mount --bind node/sys /sys; {}", write_design(&lab)?);
        start(&mut lab, binary, &setup, "")?;
        sleep(SETTLING);
        println!("| The agent on `h100-infiniband` | {} | | |", usage(&lab, &agents)?);
        println!("| Its coordinator | {} | | |", usage(&lab, "-F watch.pid")?);
    }
    for (hosts, rails, flags) in [(9, 0, ""), (9, 0, "--probe"), (9, 8, "--probe")] {
        let mut lab = Lab::with_hosts(hosts)?;
        lab.add_rails(hosts, rails, "1gbit")?;
        let names: String = (1..=rails).map(|rail| format!(" --interface rail{rail}")).collect();
        start(&mut lab, binary, "", &format!("--nodes n[1-{hosts}] {flags}{names}"))?;
        sleep(SETTLING);
        println!("| An agent, of {hosts} with {} rails each {flags} | {} | | |", rails.max(1), usage(&lab, &agents)?);
        if flags.is_empty() {
            println!("| The `ssh` of one node | {} | | |", usage(&lab, "-x ssh")?);
        }
    }
    ["", "--probe"].into_iter().try_for_each(|flags| job_beside_it(binary, flags))
}

/// Two ranks keep both cores busy, so they also pay for the coordinator and for ssh.
fn job_beside_it(binary: &Path, flags: &str) -> Result<()> {
    const PAIRS: usize = 15;
    let mut lab = Lab::with_hosts(2)?.for_mpi()?;
    Job::prepare_mpi(&lab)?;
    lab.spawn("job", &format!("echo busy -1 > fault; exec {OPEN_MPI}/bin/mpirun --bind-to none -H n1,n2 ./stepper"))?;
    let steps_a_second = |lab: &Lab| {
        let steps = || fs::metadata(lab.folder().join("steps/0")).map(|file| file.len());
        sleep(Duration::from_secs(3));
        let (before, started) = (steps()?, Instant::now());
        sleep(Duration::from_secs(5));
        anyhow::Ok((steps()? - before) as f64 / started.elapsed().as_secs_f64())
    };
    let mut runs = Vec::new();
    for _ in 0..PAIRS {
        start(&mut lab, binary, "", &format!("--nodes n[1-2] {flags}"))?;
        let watched = steps_a_second(&lab)?;
        stop(&lab)?;
        runs.push((watched, steps_a_second(&lab)?));
    }
    let work = format!("Steps of an MPI job under `watch {flags}`");
    compare(&work, |rate| format!("{rate:.1}/s"), "left alone", runs.into_iter())
}

/// Writes `sample.json`, which simulated nodes start from.
fn sample_design(lab: &Lab, binary: &Path) -> Result<String> {
    let program = simulator(binary, [])?.get_program().display().to_string();
    lab.sh(&format!("{}; {program} sample node > sample.json", write_design(lab)?))?;
    Ok(program)
}

pub(super) fn many_nodes(binary: &Path) -> Result<()> {
    let mut lab = Lab::with_hosts(0)?;
    let program = sample_design(&lab, binary)?;
    lab.sh(&format!(
        "mkdir -p bin; printf '#!/bin/sh\\nexec {program} agent sample.json' > bin/ssh; chmod +x bin/ssh"
    ))?;
    start(&mut lab, binary, "", "--nodes n[0001-1024] --no-fabric --metrics 127.0.0.1:9642")?;
    sleep(SETTLING);
    println!("| The coordinator of 1,024 simulated nodes | {} | | |", usage(&lab, "-F watch.pid")?);
    lab.spawn("scraper", "while sleep 15; do curl -sf --noproxy '*' -o metrics 127.0.0.1:9642/metrics; done")?;
    let used = usage(&lab, "-F watch.pid")?;
    let size = lab.folder().join("metrics").metadata()?.len() / 1_000_000;
    println!("| With {size} MB of metrics scraped every 15 s | {used} | | |");
    let report = stop(&lab)?;
    ensure!(report["verdict"] == "good", "{}", report["summary"]);
    Ok(())
}

pub(super) fn week(binary: &Path) -> Result<()> {
    let lab = Lab::with_slow_hosts(0)?;
    let program = sample_design(&lab, binary)?;
    println!("\n{}", output_of(lab.command(program).args(["watch", "sample.json", "1024", "7"]))?);
    Ok(())
}
