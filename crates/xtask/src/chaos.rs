//! Killing the coordinator or an agent at random points, and garbling an agent's replies.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use railcheck_lab::{Lab, mutate, wait_until};
use serde_json::Value;

/// For each kind of run.
const KILLS: u64 = 30;
const GARBLED_RUNS: u64 = 40;
const MARK: &str = "@railcheck@ ";
/// Relays too. The brackets keep it from matching itself.
const AGENTS: &str = "pgrep -f '^[^ ]*/railcheck-agen[t]-'";
const TEST: &str = "test bandwidth --duration 50ms --link 100G --force --quiet --fail-on never";
const RANKS: &str = "for rank in 0 1 2; do
    ssh n$((rank + 1)) \"RANK=$rank WORLD_SIZE=3 nohup python3 -c 'import time; time.sleep(9999)' > /dev/null 2>&1 &\"
done";

/// Kills the coordinator and an agent in turn. `check` runs after each kill.
fn kill_at_random(lab: &Lab, command: &str, check: impl Fn() -> Result<()>) -> Result<()> {
    let (mut random, started) = (Rng::with_seed(10), std::time::Instant::now());
    lab.sh(command)?;
    // A little past its end, so that some kills land while the run is being stored.
    let longest = started.elapsed().as_secs_f64() * 1.1;
    for round in 0..KILLS {
        let (victim, ending) =
            if round % 2 == 0 { ("$!".to_owned(), "|| true") } else { (format!("$({AGENTS} | shuf -n 1)"), "") };
        lab.sh(&format!(
            "{command} & sleep {:.3}; kill -KILL {victim} || true; wait $! {ending}",
            random.f64() * longest
        ))?;
        let is_clean = || lab.sh(&format!("{AGENTS} || pgrep -x ssh")).is_err();
        ensure!(wait_until(Duration::from_secs(10), is_clean), "kill {round} of `{command}` left a process");
        check().with_context(|| format!("after kill {round} of `{command}`"))?;
    }
    Ok(())
}

/// A run that was cut off has to be resumed to its end.
fn resume(lab: &Lab, binary: &str) -> Result<()> {
    let is_cut_off = || -> Result<bool> {
        let report: Value =
            serde_json::from_str(&lab.sh(&format!("{binary} runs show last --fail-on never --format json"))?)?;
        Ok(report["interrupted"] == true)
    };
    if is_cut_off()? {
        lab.sh(&format!("{binary} runs resume last --fail-on never"))?;
        ensure!(!is_cut_off()?, "the resumed run did not end");
    }
    Ok(())
}

pub(crate) fn run(binary: &Path) -> Result<()> {
    let (lab, binary) = (Lab::with_hosts(6)?, binary.display().to_string());
    let test = format!("{binary} {TEST} --nodes 'n[1-3]'");
    kill_at_random(&lab, &test, || Ok(()))?;
    kill_at_random(&lab, &format!("{binary} watch --nodes 'n[1-3]' --probe --for 3s --fail-on never"), || Ok(()))?;
    let soak = format!(
        "{binary} diagnose --nodes 'n[1-3]' --soak 10s --duration 200ms --link 100G --force --no-mpi --fail-on never"
    );
    kill_at_random(&lab, &soak, || resume(&lab, &binary))?;

    lab.sh(RANKS)?;
    let ranks_sleep_on = || lab.sh("test $(pgrep -c --runstates S -u lab python3) = 3").map(drop);
    kill_at_random(&lab, &format!("{binary} job --nodes 'n[1-3]' --for 2s --fail-on never"), ranks_sleep_on)?;

    lab.share_key()?;
    lab.sh("echo 'direct_nodes = 4' > state/config.toml")?;
    kill_at_random(&lab, &format!("{binary} {TEST} --nodes 'n[1-6]'"), || Ok(()))?;

    let ssh = format!(
        "#!/bin/sh\ncase \" $* \" in *' n3 '*) /usr/bin/ssh \"$@\" | {} garble $SEED;; *) exec /usr/bin/ssh \"$@\";; esac\n",
        std::env::current_exe()?.display()
    );
    lab.sh("mkdir -p bin")?;
    std::fs::write(lab.folder().join("bin/ssh"), ssh)?;
    for seed in 0..GARBLED_RUNS {
        lab.sh(&format!("chmod +x bin/ssh; SEED={seed} {test}"))?;
    }
    let list: Value = serde_json::from_str(&lab.sh(&format!("{binary} runs list --limit 999 --format json"))?)?;
    let runs = list["runs"].as_array().context("no runs")?;
    runs.iter().try_for_each(|run| lab.sh(&format!("{binary} runs show {} --fail-on never", run["id"])).map(drop))?;
    println!(
        "{KILLS} kills in each of five kinds of run left nothing running, {GARBLED_RUNS} garbled runs ended in a report, and all {} stored runs open",
        runs.len()
    );
    Ok(())
}

/// Passes an agent's lines on, and damages some of the replies that hold figures.
pub(crate) fn garble(seed: u64) -> Result<()> {
    let mut random = Rng::with_seed(seed);
    for line in std::io::stdin().lines() {
        let line = line?;
        let reply = line
            .strip_prefix(MARK)
            .and_then(|json| serde_json::from_str::<Value>(json).ok())
            .filter(|reply| reply["body"].is_object() && random.u8(..3) == 0);
        let damaged = reply.map(|mut reply| {
            mutate::json(&mut random, &mut reply["body"]);
            format!("{MARK}{reply}")
        });
        writeln!(std::io::stdout(), "{}", damaged.unwrap_or(line))?;
    }
    Ok(())
}
