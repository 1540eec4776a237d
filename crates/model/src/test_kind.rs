//! What can be tested and measured, the ladder's order, and how findings are filed.

use serde::{Deserialize, Serialize};

use crate::{Area, named_enum};

named_enum! {
    /// A step of the ladder that `diagnose` climbs, from the bottom.
    Stage {
        Configuration = "configuration", Reach = "reach", Latency = "latency", Bandwidth = "bandwidth", Mpi = "mpi",
        Collective = "collective",
    }
}

named_enum! {
    /// What `railcheck test` can run.
    TestKind {
        Reach = "reach", Latency = "latency", Bandwidth = "bandwidth", Mpi = "mpi", Collective = "collective",
        Gpu = "gpu", Memory = "memory", Storage = "storage",
    }
}

named_enum! {
    /// The part of a run that a finding or a result belongs to.
    Category {
        Configuration = "configuration", Reach = "reach", Latency = "latency", Bandwidth = "bandwidth", Mpi = "mpi",
        Collective = "collective", Gpu = "gpu", Memory = "memory", Storage = "storage", Fabric = "fabric",
    }
}

named_enum! {
    /// A test between two adapters.
    LinkTest { Reach = "reach", Latency = "latency", Bandwidth = "bandwidth" }
}

named_enum! {
    /// What a value tells, and so what it can be held against.
    #[derive(Default)]
    Metric {
        Reach = "reach",
        /// One message at a time between two ends.
        Latency = "latency",
        /// A stream of messages between two ends.
        Bandwidth = "bandwidth",
        /// Of a collective, as nccl-tests defines it.
        BusBandwidth = "bus-bandwidth",
        /// The time of a collective in an MPI benchmark.
        CollectiveTime = "collective-time",
        HostToDevice = "host-to-device",
        DeviceToHost = "device-to-host",
        PeerCopy = "peer-copy",
        /// Inside one GPU.
        DeviceMemory = "device-memory",
        /// Floating-point operations a second.
        Compute = "compute",
        Memory = "memory",
        Storage = "storage",
        /// A figure that no link rate bounds, such as that of atomics.
        #[default]
        Other = "other",
    }
}

/// A test that each node does by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeTest {
    Gpu,
    Memory,
    Storage,
}

/// How a kind of test is carried out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// In rounds of pairs, on each rail.
    Pairs(LinkTest),
    /// As one job of the site's MPI.
    MpiJob,
    /// As one job, which is split if it is faulty.
    CollectiveJob,
    InsideNode(NodeTest),
}

impl Stage {
    /// None for the audit, which sends no traffic.
    pub fn test(self) -> Option<TestKind> {
        match self {
            Self::Configuration => None,
            Self::Reach => Some(TestKind::Reach),
            Self::Latency => Some(TestKind::Latency),
            Self::Bandwidth => Some(TestKind::Bandwidth),
            Self::Mpi => Some(TestKind::Mpi),
            Self::Collective => Some(TestKind::Collective),
        }
    }
}

impl TestKind {
    pub fn method(self) -> Method {
        match self {
            Self::Reach => Method::Pairs(LinkTest::Reach),
            Self::Latency => Method::Pairs(LinkTest::Latency),
            Self::Bandwidth => Method::Pairs(LinkTest::Bandwidth),
            Self::Mpi => Method::MpiJob,
            Self::Collective => Method::CollectiveJob,
            Self::Gpu => Method::InsideNode(NodeTest::Gpu),
            Self::Memory => Method::InsideNode(NodeTest::Memory),
            Self::Storage => Method::InsideNode(NodeTest::Storage),
        }
    }

    /// The areas of the audit that can explain its result when it runs alone.
    pub fn areas(self) -> &'static [Area] {
        match self {
            Self::Gpu => &[Area::Gpu, Area::Pcie],
            Self::Memory => &[Area::System],
            Self::Reach | Self::Latency | Self::Bandwidth | Self::Mpi | Self::Collective | Self::Storage => &[],
        }
    }

    pub fn link_test(self) -> Option<LinkTest> {
        match self.method() {
            Method::Pairs(test) => Some(test),
            Method::MpiJob | Method::CollectiveJob | Method::InsideNode(_) => None,
        }
    }

    pub fn category(self) -> Category {
        match self {
            Self::Reach => Category::Reach,
            Self::Latency => Category::Latency,
            Self::Bandwidth => Category::Bandwidth,
            Self::Mpi => Category::Mpi,
            Self::Collective => Category::Collective,
            Self::Gpu => Category::Gpu,
            Self::Memory => Category::Memory,
            Self::Storage => Category::Storage,
        }
    }
}

impl Category {
    pub fn is_inside_node(self) -> bool {
        TestKind::ALL.iter().any(|kind| kind.category() == self && matches!(kind.method(), Method::InsideNode(_)))
    }

    /// As a sentence names what it measures.
    pub fn title(self) -> &'static str {
        match self {
            Self::Mpi => "MPI's speed",
            Self::Collective => "collective bandwidth",
            other => other.name(),
        }
    }
}

impl Metric {
    pub fn category(self) -> Category {
        match self {
            Self::Reach => Category::Reach,
            Self::Latency => Category::Latency,
            Self::Bandwidth | Self::Other => Category::Bandwidth,
            Self::CollectiveTime => Category::Mpi,
            Self::BusBandwidth => Category::Collective,
            Self::HostToDevice | Self::DeviceToHost | Self::PeerCopy | Self::DeviceMemory | Self::Compute => {
                Category::Gpu
            }
            Self::Memory => Category::Memory,
            Self::Storage => Category::Storage,
        }
    }
}

impl From<LinkTest> for Metric {
    fn from(test: LinkTest) -> Self {
        match test {
            LinkTest::Reach => Self::Reach,
            LinkTest::Latency => Self::Latency,
            LinkTest::Bandwidth => Self::Bandwidth,
        }
    }
}

impl LinkTest {
    pub fn category(self) -> Category {
        match self {
            Self::Reach => Category::Reach,
            Self::Latency => Category::Latency,
            Self::Bandwidth => Category::Bandwidth,
        }
    }
}

/// What a request does on its nodes. It is stored as null, "configuration" or the kind of test.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClusterCommand {
    #[serde(rename = "configuration")]
    Check,
    #[serde(rename = "job")]
    Job,
    #[serde(rename = "watch")]
    Watch,
    #[default]
    #[serde(untagged)]
    Diagnose,
    #[serde(untagged)]
    Test(TestKind),
}

impl std::fmt::Display for ClusterCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Check => f.write_str("check"),
            Self::Job => f.write_str("job"),
            Self::Watch => f.write_str("watch"),
            Self::Diagnose => f.write_str("diagnose"),
            Self::Test(kind) => write!(f, "test {kind}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_stored_as_it_was_released() {
        for (command, json) in [
            (ClusterCommand::Diagnose, "null"),
            (ClusterCommand::Check, "\"configuration\""),
            (ClusterCommand::Test(TestKind::Gpu), "\"gpu\""),
        ] {
            assert_eq!(serde_json::to_string(&command).unwrap(), json);
            assert_eq!(serde_json::from_str::<ClusterCommand>(json).unwrap(), command);
        }
    }
}
