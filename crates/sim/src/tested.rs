//! A node for `diagnose` to test. It answers a real coordinator at once, so that only the coordinator's work takes time.

use std::io::{BufRead, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

use anyhow::{Result, bail};
use railcheck_fleet::MARK;
use railcheck_model::{BitRate, Bytes, GpuUse, Host, Latency, Reading, Seconds};
use serde_json::{Value, json};

use crate::cluster::{name, normal};

/// What a healthy NDR link carries, and the standard deviation of that as a share.
const HEALTHY: BitRate = BitRate::gbit(390.0);
const NOISE: f64 = 0.01;
/// One node in so many has half that rate.
const SLOW_EVERY: u16 = 1000;

/// `file` holds what `read_node` printed. The copy gets addresses of its own.
fn host(file: &Path, number: u16) -> Result<Host> {
    let mut host: Host = serde_json::from_slice(&std::fs::read(file)?)?;
    host.node = Some(name(number.into()));
    for (port, place) in host.ports.iter_mut().zip(0..) {
        for gid in &mut port.gids {
            gid.address = Ipv6Addr::from_bits(0xfe80 << 112 | u128::from(number) << 8 | place);
        }
    }
    for subnet in host.interfaces.iter_mut().flat_map(|interface| &mut interface.addresses) {
        if let IpAddr::V4(address) = subnet.address {
            let [first, _, network, _] = address.octets();
            subnet.address = Ipv4Addr::from_bits(u32::from_be_bytes([first, network, 0, 0]) | u32::from(number)).into();
            subnet.prefix = 16;
        }
    }
    Ok(host)
}

pub(crate) fn serve(file: &Path, number: u16) -> Result<()> {
    let mut output = std::io::stdout().lock();
    writeln!(output, "{MARK}ready {}", env!("CARGO_PKG_VERSION"))?;
    let (mut random, mut kind) = (fastrand::Rng::with_seed(number.into()), Value::Null);
    let mut peers = std::collections::HashMap::new();
    for line in std::io::stdin().lock().lines() {
        let Value::Object(mut order) = serde_json::from_str(&line?)? else { bail!("an order is a table") };
        let (job, body) = (order["job"].take(), order["body"].take());
        let reply = match body.as_str().or(body.as_object().and_then(|table| Some(table.keys().next()?.as_str()))) {
            Some("Ping") => json!("Pong"),
            Some("Inventory") => json!({ "Host": host(file, number)? }),
            Some("Traffic") => json!({ "Traffic": [[], GpuUse::default()] }),
            Some("Counters") => json!({ "Counters": vec![json!({}); body["Counters"].as_array().map_or(0, Vec::len)] }),
            Some("Open") => {
                kind = body["Open"]["kind"].clone();
                // The coordinator only passes an address on, so it can carry the node's number.
                json!({ "Opened": { "Tcp": { "socket": "127.0.0.1:1", "probe_port": number, "mtu": null } } })
            }
            Some("Connect") => {
                peers.insert(job.as_u64(), body["Connect"]["Tcp"]["probe_port"].as_u64().unwrap_or(1) as u16);
                json!("Connected")
            }
            Some("Run") => {
                let is_slow =
                    [number, peers.remove(&job.as_u64()).unwrap_or(1)].iter().any(|end| end % SLOW_EVERY == 0);
                json!({ "Finished": reading(&kind, if is_slow { 0.5 } else { 1.0 } * (1.0 + NOISE * normal(&mut random))) })
            }
            Some("Close") => json!("Closed"),
            _ => continue,
        };
        output.write_all(format!("{MARK}{}\n", json!({ "job": job, "body": reply })).as_bytes())?;
    }
    Ok(())
}

fn reading(kind: &Value, share: f64) -> Reading {
    let time = Seconds::micros(2.0);
    Reading {
        rate: (kind == "bandwidth").then_some(HEALTHY * share),
        latency: (kind == "latency").then_some(Latency { median: time, p99: time, max: time, samples: 1000 }),
        mtu: Some(4096),
        verified: Some(Bytes::kib(256)),
        ..Reading::default()
    }
}
