//! Scrubbing the evidence. It is walked as JSON, so a field that is added later is scrubbed as free text until it is
//! listed here.

use std::collections::HashMap;

use railcheck_collect::REMOVED;
use railcheck_model::{Evidence, Mount, NodeList, covers};
use serde_json::Value;

use super::Scrubber;
use super::redactor::Redactor;

/// Those that describe a mount's speed and its way to the data. Others name users, domains and addresses.
const MOUNT_SETTINGS: [&str; 12] = [
    "vers",
    "minorversion",
    "proto",
    "port",
    "rsize",
    "wsize",
    "nconnect",
    "timeo",
    "retrans",
    "sec",
    "data",
    "errors",
];

/// What a field holds.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// Words of railcheck or of the hardware, which rules go by even where a host or a user has the same name; and
    /// what has been scrubbed by its type.
    Fixed,
    /// One node, or several with commas between them.
    Nodes,
    /// It can look like an address, but a site's own build may carry the site's name.
    Version,
    Path,
    Text,
}

fn content_of(parent: &str, field: &str) -> Content {
    match (parent, field) {
        (
            _,
            "purpose" | "rungs" | "rung" | "interrupted" | "areas" | "stated" | "today" | "until" | "rule" | "what",
        )
        | (_, "kind" | "cause" | "state" | "physical_state" | "layer" | "link" | "model" | "board_id" | "iommu")
        | (_, "throttles" | "nearest_adapter" | "modules" | "daemons" | "governors" | "statistics_on")
        | (_, "local_cpus" | "offline_cpus" | "pci_address" | "parent" | "mounts" | "vendor")
        | (_, "problems" | "recovery" | "driver" | "physical_function" | "bond_mode" | "entry" | "verdict")
        | (
            _,
            "metric" | "protocol" | "operation" | "collective" | "memory" | "test" | "data_type" | "gpu_mapping"
            | "finished",
        )
        | (
            _,
            "time" | "start" | "end" | "first" | "last" | "last_seen" | "since" | "certainty" | "direction" | "unit",
        )
        | (_, "severity" | "contract" | "part_number" | "serial" | "partitions")
        | ("tests", "source")
        | ("library", "name")
        | ("message", "id")
        | ("alarms", "source")
        | ("gpu_diagnostics", "outcome")
        | ("pci", "address")
        | ("gpus", "id")
        | ("log_level", "value") => Content::Fixed,
        (_, "node" | "nodes" | "hostname" | "peer" | "groups") | ("rows", "group") => Content::Nodes,
        (_, "settings" | "facts" | "kernel" | "firmware" | "firmware_settings" | "vbios") => Content::Version,
        (_, "agent_path" | "log_folder" | "file") => Content::Path,
        _ => Content::Text,
    }
}

impl Scrubber {
    pub(crate) fn evidence(&mut self, mut evidence: Evidence) -> serde_json::Result<Evidence> {
        if let Some(redactor) = &mut self.redactor {
            replace_ids(redactor, &mut evidence);
            drop_prose(&mut evidence);
            spell_out_site(&mut evidence);
        }
        for mount in evidence.hosts.iter_mut().flat_map(|host| &mut host.system.mounts) {
            self.mount(mount);
        }
        let mut value = serde_json::to_value(evidence)?;
        self.walk(&mut value, "", Content::Text);
        serde_json::from_value(value)
    }

    fn walk(&mut self, value: &mut Value, name: &str, content: Content) {
        match value {
            _ if content == Content::Fixed => {}
            // The kind of a value that has no figure.
            Value::String(_) if name == "rows" => {}
            Value::String(text) => *text = self.string(text, content),
            Value::Array(items) => {
                for item in items {
                    self.walk(item, name, content);
                }
            }
            Value::Object(fields) => {
                for (field, value) in fields {
                    // Versions are in maps, whose keys are not the names of fields.
                    let inner = if content == Content::Version { content } else { content_of(name, field) };
                    self.walk(value, field, inner);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn string(&mut self, text: &str, content: Content) -> String {
        let clean = if content == Content::Nodes { text.to_owned() } else { self.secrets.remove(text) };
        let Some(redactor) = &mut self.redactor else { return clean };
        match content {
            Content::Fixed => clean,
            Content::Nodes if clean.is_empty() => clean,
            Content::Nodes if clean.contains('[') => redactor.names.host_list(&clean),
            Content::Nodes => clean.split(',').map(|node| redactor.names.host(node)).collect::<Vec<_>>().join(","),
            Content::Version => redactor.names.replace_known(&clean),
            Content::Path if clean.contains('/') => redactor.path(&clean),
            Content::Path | Content::Text => redactor.text(&clean),
        }
    }

    fn mount(&mut self, mount: &mut Mount) {
        // One by one, since a secret would otherwise take the options after it along.
        let mut options: Vec<String> = mount.options.split(',').map(|option| self.secrets.remove(option)).collect();
        mount.source = self.secrets.remove(&mount.source);
        if let Some(redactor) = &mut self.redactor {
            options.retain(|option| option.split_once('=').is_none_or(|(name, _)| MOUNT_SETTINGS.contains(&name)));
            mount.source = redacted_source(redactor, &mount.source);
            mount.path = redactor.path(&mount.path);
        }
        mount.options = options.join(",");
    }
}

fn redacted_source(redactor: &mut Redactor, source: &str) -> String {
    match source.rsplit_once(":/") {
        Some((servers, folder)) => {
            let server = servers.split('@').next().unwrap_or(servers);
            format!("{}:/{}", redactor.names.host(server), redactor.path(folder))
        }
        None => redactor.path(source),
    }
}

fn replace_ids(redactor: &mut Redactor, evidence: &mut Evidence) {
    // Its switches' names and GUIDs are the map of the site.
    evidence.fabric = None;
    let mut guids = HashMap::new();
    for host in &mut evidence.hosts {
        let serials = host
            .labels
            .iter_mut()
            .map(|label| &mut label.serial)
            .chain(host.gpus.iter_mut().map(|gpu| &mut gpu.serial));
        serials.flatten().for_each(|serial| *serial = redactor.names.serial(serial));
        for guid in host.ports.iter_mut().filter_map(|port| port.system_guid.as_mut()) {
            let next = guids.len() as u64 + 1;
            *guid = *guids.entry(*guid).or_insert(next);
        }
    }
}

/// What people and login banners wrote can say anything.
fn drop_prose(evidence: &mut Evidence) {
    for host in &mut evidence.hosts {
        host.identity = None;
    }
    for lost in &mut evidence.lost {
        lost.loss.detail = format!("{}: {REMOVED}", lost.loss.cause);
    }
    for silence in evidence.site.iter_mut().flat_map(|site| &mut site.silences) {
        silence.reason = REMOVED.to_owned();
    }
    evidence.watch.iter_mut().flat_map(|record| &mut record.incidents).for_each(|incident| incident.jobs.clear());
    // It quotes the scheduler, and is for the user alone.
    evidence.notes.retain(|note| note.rule != "left-behind");
}

/// A range such as gpu[01-16] would keep its names, so each list is cut down to the nodes in the bundle.
fn spell_out_site(evidence: &mut Evidence) {
    let Some(site) = &mut evidence.site else { return };
    let mut nodes: Vec<&str> = evidence.hosts.iter().filter_map(|host| host.node.as_deref()).collect();
    nodes.extend(evidence.lost.iter().map(|lost| lost.node.as_str()));
    // Says whether the list still applies to any node.
    let spell_out = |list: &mut Option<NodeList>| {
        if list.is_none() {
            return true;
        }
        let covered: Vec<&str> = nodes.iter().copied().filter(|node| covers(list, Some(node))).collect();
        *list = covered.join(",").parse().ok();
        list.is_some()
    };
    site.groups.retain_mut(|group| spell_out(&mut group.nodes));
    site.silences.retain_mut(|silence| spell_out(&mut silence.nodes));
}
