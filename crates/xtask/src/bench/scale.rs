//! Many nodes: real agents in the host lab, and simulated clusters beyond its size.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use railcheck_lab::{Lab, output_of};
use railcheck_model::Seconds;

use super::{alone, peak_memory, side_by_side, time};

pub(super) fn agents(binary: &Path) -> Result<()> {
    let lab = Lab::with_hosts(200)?;
    lab.share_key()?;
    let railcheck = |arguments: String| {
        let mut command = lab.command(binary);
        command.args(arguments.split(' ')).args(["--quiet", "--no-store"]);
        command
    };
    let seconds = |mut command: Command| {
        let started = Instant::now();
        output_of(&mut command).map(|_| started.elapsed().as_secs_f64())
    };
    seconds(railcheck("check --nodes n1".to_owned()))?;
    for (work, hosts) in [("check", 16), ("check", 200), ("test reach --model screen", 200)] {
        let clush = || {
            let mut command = lab.command("clush");
            command.args(["-S", "-w", &format!("n[1-{hosts}]"), "true"]);
            seconds(command)
        };
        let ours = || railcheck(format!("{work} --nodes n[1-{hosts}]"));
        let name = format!("`{work}` on {hosts} hosts; peak memory {}", peak_memory(&ours())?);
        side_by_side(&name, |time| Seconds(time).to_string(), || seconds(ours()), ("`clush true`", clush))?;
    }
    Ok(())
}

pub(super) fn simulator<const N: usize>(binary: &Path, arguments: [&str; N]) -> Result<Command> {
    crate::run("cargo build --quiet --profile dist --locked --package railcheck-sim")?;
    let mut command = Command::new(binary.with_file_name("railcheck-sim"));
    command.args(arguments);
    Ok(command)
}

pub(super) fn mesh(binary: &Path) -> Result<()> {
    let mut command = simulator(binary, ["mesh", "1024"])?;
    let (page, memory) = (tempfile::NamedTempFile::new()?, peak_memory(&command)?);
    command.arg(page.path());
    let seconds = || {
        let output = output_of(&mut command)?;
        ensure!(output.contains("--exclude='n[0001,0341,1022]'"), "the slow nodes were not named: {output}");
        Ok(output.lines().last().context("no output")?.parse()?)
    };
    alone(&format!("Full mesh of 1,024; peak memory {memory}"), time, seconds)?;
    println!("| Its report as HTML | {} kB | | |", page.path().metadata()?.len() / 1000);
    Ok(())
}

pub(super) fn diagnose(binary: &Path) -> Result<()> {
    let lab = Lab::with_hosts(16)?;
    let run = |arguments: &str| {
        let started = Instant::now();
        lab.sh(&format!("{} {arguments} --nodes 'n[1-16]' --link 100M", binary.display()))
            .map(|_| started.elapsed().as_secs_f64())
    };
    run("check")?;
    (1..=16).try_for_each(|node| lab.shape(node, "100mbit"))?;
    alone("`diagnose` on 16 hosts", time, || run("diagnose --fail-on never"))
}

pub(super) fn rails(binary: &Path) -> Result<()> {
    let lab = Lab::with_hosts(4)?;
    lab.add_rails(4, 8, "20mbit")?;
    let diagnose = |rails: usize| {
        let names: Vec<String> = (1..=rails).map(|rail| format!("rail{rail}")).collect();
        let started = Instant::now();
        lab.sh(&format!(
            "{} diagnose --nodes 'n[1-4]' --no-mpi --link 20M --rails {}",
            binary.display(),
            names.join(",")
        ))?;
        Ok(started.elapsed().as_secs_f64())
    };
    diagnose(1)?;
    side_by_side("`diagnose` on 4 hosts with 8 rails", time, || diagnose(8), ("with 1 rail", || diagnose(1)))
}

pub(super) fn blame(binary: &Path) -> Result<()> {
    println!("\n{}", output_of(&mut simulator(binary, ["blame", "700"])?)?);
    Ok(())
}

/// In place of ssh. A relay is the real program, and an agent is simulated.
const SSH: &str = r#"#!/bin/sh
for word; do node=$script script=$word; done
case $script in
*relay) exec ./railcheck relay ;;
*) exec ./simulator tested host.json "${node#n}" ;;
esac
"#;
/// Prints the process's CPU seconds, peak KiB, open files and children, each at its highest.
const MONITOR: &str = r#"while [ -d /proc/$pid/fd ] && ! grep -q zombie /proc/$pid/status; do
    echo $(awk '{ print ($14 + $15) / 100 }' /proc/$pid/stat) $(awk '/VmHWM/ { print $2 }' /proc/$pid/status) \
        $(ls /proc/$pid/fd | wc -l) $(cat /proc/$pid/task/*/children | wc -w)
    sleep 0.1
done 2> /dev/null | awk 'NF == 4 { for (i = 1; i <= 4; i++) if ($i > most[i]) most[i] = $i } END { print most[1], most[2], most[3], most[4] }'"#;

pub(super) fn relays(binary: &Path) -> Result<()> {
    let lab = Lab::with_hosts(0)?;
    let simulator = simulator(binary, [])?.get_program().display().to_string();
    lab.sh(&format!(
        "{}; {} node > host.json; ln -s {} railcheck; ln -s {simulator} simulator; mkdir -p bin",
        super::watch::write_design(&lab)?,
        binary.with_file_name("read_node").display(),
        binary.display()
    ))?;
    std::fs::write(lab.folder().join("bin/ssh"), SSH)?;
    for nodes in [256, 1024, 4096] {
        let used = lab.sh(&format!(
            "chmod +x bin/ssh; ./railcheck diagnose --nodes 'n[0001-{nodes:04}]' --no-fabric --no-mpi --no-collective \
             --fail-on never --format json > report.json & pid=$!; {MONITOR}; wait $pid"
        ))?;
        let report: serde_json::Value = serde_json::from_slice(&std::fs::read(lab.folder().join("report.json"))?)?;
        let slow = report["findings"].as_array().into_iter().flatten().filter(|finding| finding["rule"] == "slow-node");
        ensure!(slow.count() == nodes / 1000, "the slow nodes were not named: {}", report["summary"]);
        let figures: Vec<f64> = used.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
        let [seconds, kibibytes, files, children] = figures[..] else { anyhow::bail!("no figures in '{used}'") };
        let megabytes = kibibytes * 1024.0 / 1e6;
        println!(
            "| {nodes} simulated nodes | {seconds} s of CPU, {megabytes:.0} MB, {files} files, {children} processes | | |"
        );
    }
    Ok(())
}
