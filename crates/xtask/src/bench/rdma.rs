//! The RDMA engine against perftest, on one queue pair from n1 to n2; and the cost of its own loop.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use railcheck_lab::Lab;
use railcheck_model::three_digits;

use super::{alone, first_point, rate, side_by_side, time};

/// The figure in this column of its row.
fn perftest(lab: &Lab, tool: &str, size: u32, column: usize) -> Result<f64> {
    let (tool, wait) =
        (format!("{tool} -x 1 -F -s {size}"), "until ssh n2 ss -Hltn | grep -q 18515; do sleep 0.1; done");
    let output = lab.sh(&format!("ssh n2 {tool} > /dev/null & {wait}; ssh n1 {tool} n2; wait"))?;
    let row = output.lines().find(|line| line.trim_start().starts_with(&format!("{size} ")));
    row.and_then(|row| row.split_whitespace().nth(column)?.parse().ok())
        .with_context(|| format!("no figure in {output}"))
}

pub(super) fn beside_perftest(binary: &Path) -> Result<()> {
    // perftest leaves out a second at each end, and its MB is 2^20 bytes.
    const BITS_IN_MB: f64 = 8.0 * 1_048_576.0;
    let lab = Lab::with_guests(2)?;
    for operation in ["write", "read", "send"] {
        let ours = |test: &str, field: &str| {
            first_point(&lab, binary, &format!("{test} --protocol rdma --op {operation} --qp 1 --duration 1s"), field)
        };
        let (streaming, ping) = (format!("ib_{operation}_bw"), format!("ib_{operation}_lat"));
        let theirs = |size: u32, column: usize| perftest(&lab, &format!("{streaming} -D 3 -f 1"), size, column);
        side_by_side(
            &format!("RDMA {operation}, 64 KiB"),
            rate,
            || ours("bandwidth", "bits_per_s"),
            (&streaming, || Ok(theirs(65_536, 3)? * BITS_IN_MB)),
        )?;
        let each_second = |count: f64| format!("{count:.0}/s");
        side_by_side(
            &format!("RDMA {operation}, messages of 8 B"),
            each_second,
            || Ok(ours("bandwidth --size 8", "bits_per_s")? / 64.0),
            (&streaming, || Ok(theirs(8, 4)? * 1e6)),
        )?;
        side_by_side(
            &format!("RDMA {operation} latency"),
            time,
            || ours("latency", "seconds"),
            (&ping, || Ok(perftest(&lab, &format!("{ping} -n 500"), 8, 4)? * 1e-6)),
        )?;
    }
    (1..=2).try_for_each(|node| lab.shape_guest(node, "20mbit"))?;
    // At its default depth, one of perftest's completions would stand for seconds of this link's traffic.
    let theirs = || Ok(perftest(&lab, "ib_write_bw -D 6 -f 1 -t 8", 65_536, 3)? * BITS_IN_MB);
    side_by_side(
        "RDMA write, 20 Mbit/s link",
        rate,
        || first_point(&lab, binary, "bandwidth --protocol rdma --qp 1", "bits_per_s"),
        ("ib_write_bw -t 8", theirs),
    )
}

const PRELOAD: &str = "LD_LIBRARY_PATH=$PWD LD_PRELOAD=$PWD/libibverbs.so.1";

/// With a stand-in adapter that completes each request at once.
fn instant_adapter() -> Result<Lab> {
    let (lab, source) = (Lab::with_hosts(0)?, crate::workspace().join("crates/railcheck/tests/stand_ins/verbs.c"));
    lab.sh(&format!(
        "cc -O2 -DINSTANT -shared -fPIC {} -o libibverbs.so.1; port=class/infiniband/standin0/ports/1; mkdir -p $port/gids $port/pkeys
         (cd $port; echo '4: ACTIVE' > state; echo InfiniBand > link_layer; echo fe80::1 > gids/0; echo 0xffff > pkeys/0)
         mount --bind class /sys/class",
        source.display()
    ))?;
    Ok(lab)
}

pub(super) fn instructions(binary: &Path) -> Result<()> {
    const COUNT: &str = "valgrind --fair-sched=yes --tool=cachegrind --cache-sim=no --trace-children=yes --cachegrind-out-file=counts.%p";
    let lab = instant_adapter()?;
    let total = |script: &str| -> Result<[f64; 2]> {
        let sum = "awk '/^summary:/ { sum += $2 } END { printf \"%.0f \", sum }' counts.*";
        let output =
            lab.sh(&format!("rm -f counts.* allocations; ({script}) > /dev/null; {sum}; cut -d ' ' -f 2 allocations"))?;
        let (instructions, messages) = output.trim().split_once(' ').context("no counts")?;
        Ok([instructions.parse()?, messages.parse()?])
    };
    // Starting and ending cost a short and a long run alike.
    let for_each_message = |short: String, long: String| {
        let (short, long) = (total(&short)?, total(&long)?);
        Ok((long[0] - short[0]) / (long[1] - short[1]))
    };
    let ours = |seconds: u32| {
        let test = format!("test bandwidth --size 8 --qp 1 --duration {seconds}s --fail-on never --no-store");
        format!("{PRELOAD} {COUNT} {} {test}", binary.display())
    };
    for options in ["", "--post_list 32 --cq-mod 32"] {
        let theirs = |millions: u32| {
            let tool =
                format!("ib_write_bw -F -s 8 -m 2048 -n {millions}000000 --noPeak --use_old_post_send {options}");
            let preload = "LD_PRELOAD=$PWD/libibverbs.so.1";
            format!("{preload} {tool} & sleep 1; {preload} {COUNT} {tool} 127.0.0.1; wait")
        };
        side_by_side(
            "Instructions for a write of 8 B",
            three_digits,
            || for_each_message(ours(1), ours(5)),
            (&format!("ib_write_bw {options}"), || for_each_message(theirs(1), theirs(5))),
        )?;
    }
    Ok(())
}

pub(super) fn post_and_poll(binary: &Path) -> Result<()> {
    let lab = instant_adapter()?;
    let flags = "test bandwidth --size 8 --qp 1 --duration 1s --fail-on never --format json";
    let millions = || {
        let output = lab.sh(&format!("{PRELOAD} {} {flags}", binary.display()))?;
        let messages = serde_json::from_str::<serde_json::Value>(&output)?["series"][0]["points"][0]["bits_per_s"]
            .as_f64()
            .context(output)?
            / 64.0;
        let longest: f64 = lab.sh("cut -d ' ' -f 1 allocations")?.trim().parse()?;
        ensure!(longest >= messages, "the timed second allocated memory");
        Ok(messages / 1e6)
    };
    alone("Messages a second, with no allocation", |count| format!("{} million", three_digits(count)), millions)
}
