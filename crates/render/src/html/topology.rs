//! A node's PCIe tree, and the fabric's switches.

use maud::{Markup, html};
use railcheck_model::*;

use super::badge;
use crate::page::printable;

/// A tier with more switches than this names only its faulty ones.
const MOST_NAMED: usize = 10;
/// With more, only the faulty ones are drawn.
const MOST_TRUNKS: usize = 1200;
const WIDTH: f64 = 1000.0;
const TIER_HEIGHT: f64 = 130.0;

pub fn tree(tree: &Tree) -> Markup {
    let mut roots: Vec<&Branch> = tree.devices.iter().filter(|device| device.parent.is_none()).collect();
    roots.sort_by_key(|root| root.numa_node);
    html! {
        h2 { "GPUs, adapters and PCIe " span.muted { (printable(&tree.node)) } }
        div.figures { @for under_cpu in roots.chunk_by(|a, b| a.numa_node == b.numa_node) {
            div.tree {
                strong { "CPU" @if let Some(node) = under_cpu[0].numa_node { ", NUMA node " (node) } }
                ul { @for root in under_cpu { (branch(tree, root, 0)) } }
            }
        } }
    }
}

fn branch(tree: &Tree, device: &Branch, depth: usize) -> Markup {
    let kind = match device.kind {
        PciKind::Gpu => "GPU",
        PciKind::Network => "Adapter",
        _ => "Switch",
    };
    let children: Vec<&Branch> =
        tree.devices.iter().filter(|child| depth < 8 && child.parent.as_ref() == Some(&device.address)).collect();
    html! {
        li class=[device.verdict.map(|verdict| format!("faulty {verdict}"))] {
            (kind) " " strong { (printable(device.name.as_deref().unwrap_or_default())) } " "
            span.muted { (printable(&device.address)) @if let Some(link) = &device.link { " · " (link) } }
            @if device.verdict.is_some() { " " (badge(device.verdict)) }
            " " (device.faults.join(", "))
            @if !children.is_empty() { ul { @for child in children { (branch(tree, child, depth + 1)) } } }
        }
    }
}

pub(super) fn fabric(fabric: &FabricSummary) -> Markup {
    let tiers: Vec<&[SwitchSummary]> = fabric.switches.chunk_by(|a, b| a.tier == b.tier).collect();
    let place = |(level, tier): (usize, &&[SwitchSummary])| {
        let (room, y) = (WIDTH / tier.len() as f64, 45.0 + TIER_HEIGHT * (tiers.len() - 1 - level) as f64);
        (0..tier.len()).map(move |index| (((index as f64 + 0.5) * room).round(), y, (room * 0.88).min(130.0)))
    };
    let places: Vec<(f64, f64, f64)> = tiers.iter().enumerate().flat_map(place).collect();
    let mut trunks: Vec<&Trunk> =
        fabric.trunks.iter().filter(|trunk| trunk.faulty || fabric.trunks.len() <= MOST_TRUNKS).collect();
    trunks.sort_by_key(|trunk| trunk.faulty);
    let name = |place: usize| printable(&fabric.switches[place].name);
    let managers: Vec<String> = fabric
        .managers
        .iter()
        .map(|manager| format!("{} on {}", manager.state, manager.node.as_ref().unwrap_or(&manager.guid)))
        .collect();
    html! {
        h2 { "Fabric" }
        figure.wide {
            svg viewBox={ "0 0 " (WIDTH) " " (TIER_HEIGHT * tiers.len().max(1) as f64 - 30.0) } role="img" aria-label="Switches and the cables between them" {
                @for trunk in trunks {
                    @let [(x1, y1, _), (x2, y2, _)] = trunk.ends.map(|end| places[end]);
                    path.trunk.faulty[trunk.faulty] d={ "M" (x1) " " (y1) "Q" ((x1 + x2) / 2.0) " " ((y1 + y2) / 2.0 - if y1 == y2 { 70.0 } else { 0.0 }) " " (x2) " " (y2) } {
                        title { (name(trunk.ends[0])) " to " (name(trunk.ends[1])) ": " (counted(trunk.cables, "cable")) ", " (trunk.bits_per_s) }
                    }
                }
                @for (index, (switch, (x, y, width))) in fabric.switches.iter().zip(&places).enumerate() {
                    @let is_roomy = *width >= 0.88 * WIDTH / MOST_NAMED as f64;
                    rect.switch.faulty[switch.faulty] x=(x - width / 2.0) y=(y - 14.0) width=(width) height="28" rx="4" {
                        title { (name(index)) ": " (counted(switch.adapters, "adapter")) ", " (counted(switch.uplinks, "uplink")) }
                    }
                    @if is_roomy || switch.faulty {
                        text.name x=(x.clamp(45.0, WIDTH - 45.0)) y=(y + if is_roomy { 5.0 } else if switch.tier > 1 { -22.0 } else { 32.0 }) text-anchor="middle" {
                            @if switch.faulty { "✕ " } (name(index).chars().take(14).collect::<String>())
                        }
                    }
                    @if is_roomy && switch.adapters > 0 { text x=(x) y=(y + 32.0) text-anchor="middle" { (counted(switch.adapters, "adapter")) } }
                }
            }
            figcaption {
                "Leaves are at the bottom. A finding's cable is thick and dashed, and its switches have a ✕."
                @if !managers.is_empty() { " Subnet managers: " (printable(&managers.join(", "))) "." }
            }
        }
    }
}
