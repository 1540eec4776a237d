//! What a site says that it intends: the file of `--expect`.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Grading, LinkRate, Message, Platform, Port, Role, XidAdvice, hostlist};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grading: Option<Grading>,
    /// By a rule's id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub severity: BTreeMap<String, Severity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contract: Option<crate::Contract>,
    #[serde(rename = "group")]
    pub groups: Vec<Group>,
    #[serde(rename = "silence", skip_serializing_if = "Vec::is_empty")]
    pub silences: Vec<Silence>,
    /// These three come before railcheck's own rows.
    #[serde(rename = "platform", skip_serializing_if = "Vec::is_empty")]
    pub platforms: Vec<Platform>,
    #[serde(rename = "xid", skip_serializing_if = "Vec::is_empty")]
    pub xids: Vec<XidAdvice>,
    #[serde(rename = "message", skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Message>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    /// None is every node.
    pub nodes: Option<NodeList>,
    /// The least number of live RDMA ports, at `link` or above if that is given.
    pub ports: Option<u32>,
    pub link: Option<Text<LinkRate>>,
    pub gpus: Option<u32>,
    pub cpus: Option<u32>,
    pub memory_gib: Option<u32>,
    pub nvme_drives: Option<u32>,
    pub uncabled: Vec<String>,
    /// The ports that have each role, in place of what railcheck would infer.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub roles: BTreeMap<Role, Vec<String>>,
    /// By the names of `Host::facts`. A value that starts with ">=" is a least version.
    pub facts: BTreeMap<String, String>,
    /// By the name of an error counter.
    pub counter_limits: BTreeMap<String, u64>,
    /// A count over one of those limits is bad, and not only fair.
    pub drain_over_limits: Option<bool>,
    pub max_gpu_celsius: Option<u32>,
    /// For RoCE tests: the whole byte.
    pub traffic_class: Option<u8>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Silence {
    pub rule: String,
    pub nodes: Option<NodeList>,
    pub device: Option<String>,
    pub reason: String,
    /// The last day on which it holds.
    pub until: Text<Date>,
}

crate::named_enum! {
    Severity { Note = "note", Fair = "fair", Bad = "bad" }
}

/// A value that is written as users type it.
#[derive(Debug, Clone, PartialEq)]
pub struct Text<T> {
    pub value: T,
    text: String,
}

impl<T: std::str::FromStr> std::str::FromStr for Text<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        Ok(Self { value: text.parse()?, text: text.to_owned() })
    }
}

impl<T> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de, T: std::str::FromStr<Err: std::fmt::Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

pub type NodeList = Text<Names>;

#[derive(Debug, Clone, PartialEq)]
pub struct Names(pub Vec<String>);

impl std::str::FromStr for Names {
    type Err = hostlist::HostListError;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        hostlist::expand(list).map(Self)
    }
}

/// A node matches by its whole name or by the part before the first dot.
pub fn covers(list: &Option<NodeList>, node: Option<&str>) -> bool {
    let is_it = |name: &String| node.is_some_and(|node| node == name || node.split('.').next() == Some(name));
    list.as_ref().is_none_or(|list| list.value.0.iter().any(is_it))
}

impl Site {
    pub fn groups_of<'a>(&'a self, node: Option<&'a str>) -> impl Iterator<Item = &'a Group> {
        self.groups.iter().filter(move |group| covers(&group.nodes, node))
    }

    /// From the last group that covers the node and names the port.
    pub fn role_of(&self, node: Option<&str>, port: &Port) -> Option<Role> {
        let stated = self.groups_of(node).flat_map(|group| &group.roles);
        stated.filter(|(_, names)| port.is_named_in(names)).map(|(role, _)| *role).last()
    }
}
