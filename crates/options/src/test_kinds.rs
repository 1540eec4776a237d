//! Each kind of test: its subcommand of `railcheck test`, and its form in the console.

use railcheck_model::TestKind;

use crate::flag::{Flag, Group};
use crate::flags::*;

pub(crate) struct Test {
    pub about: &'static str,
    /// It also takes the site file and the nodes, as every test does.
    pub groups: &'static [&'static Group],
    /// Flags of those groups that do nothing for this test. They are accepted, but left out of its help.
    pub hidden: &'static [&'static Flag],
    pub form: TestForm,
}

pub(crate) struct TestForm {
    pub title: &'static str,
    /// All that the web may set.
    pub flags: &'static [&'static Flag],
    pub suggested: Option<(&'static Flag, &'static str)>,
}

pub(crate) fn test(kind: TestKind) -> &'static Test {
    match kind {
        TestKind::Reach => &REACH_TEST,
        TestKind::Latency => &LATENCY_TEST,
        TestKind::Bandwidth => &BANDWIDTH_TEST,
        TestKind::Mpi => &MPI_TEST,
        TestKind::Collective => &COLLECTIVE_TEST,
        TestKind::Gpu => &GPU_TEST,
        TestKind::Memory => &MEMORY_TEST,
        TestKind::Storage => &STORAGE_TEST,
    }
}

static REACH_TEST: Test = Test {
    about: "Connectivity between every pair: TCP connect, path MTU, packet loss and an RDMA round trip",
    groups: &[&HARDWARE_GROUP, &TRAFFIC_GROUP, &TCP_GROUP, &RDMA_GROUP],
    hidden: &[&BIDIRECTIONAL, &DURATION, &SIZE, &SWEEP, &QP, &RDMA_OP],
    form: TestForm {
        title: "Connectivity",
        flags: &[
            &CLUSTER,
            &PROTOCOL,
            &NODES,
            &PORT,
            &RAILS,
            &INTERFACE,
            &DEVICE,
            &GID_INDEX,
            &PKEY,
            &SERVICE_LEVEL,
            &TRAFFIC_CLASS,
            &BUDGET,
            &FORCE,
        ],
        suggested: None,
    },
};

static LATENCY_TEST: Test = Test {
    about: "Median, p99 and maximum latency between every pair",
    groups: &[&HARDWARE_GROUP, &TRAFFIC_GROUP, &TCP_GROUP, &RDMA_GROUP],
    hidden: &[&BIDIRECTIONAL, &QP],
    form: TestForm {
        title: "Latency",
        flags: &[
            &CLUSTER,
            &PROTOCOL,
            &NODES,
            &SWEEP,
            &PORT,
            &DURATION,
            &SIZE,
            &RDMA_OP,
            &RAILS,
            &INTERFACE,
            &DEVICE,
            &GID_INDEX,
            &PKEY,
            &SERVICE_LEVEL,
            &TRAFFIC_CLASS,
            &BUDGET,
            &GDR,
            &FORCE,
        ],
        suggested: Some((&SWEEP, "8..1MiB")),
    },
};

static BANDWIDTH_TEST: Test = Test {
    about: "Bandwidth per node, per pair, or from clients to servers; it saturates the links while it runs",
    groups: &[&SOAK_GROUP, &HARDWARE_GROUP, &TRAFFIC_GROUP, &TCP_GROUP, &RDMA_GROUP],
    hidden: &[],
    form: TestForm {
        title: "Bandwidth",
        flags: &[
            &CLUSTER,
            &PROTOCOL,
            &MODEL,
            &NODES,
            &CLIENTS,
            &SERVERS,
            &DURATION,
            &QP,
            &PORT,
            &LINK,
            &SWEEP,
            &SOAK,
            &SIZE,
            &RDMA_OP,
            &RAILS,
            &INTERFACE,
            &DEVICE,
            &GID_INDEX,
            &PKEY,
            &SERVICE_LEVEL,
            &TRAFFIC_CLASS,
            &BUDGET,
            &BIDIRECTIONAL,
            &GDR,
            &FORCE,
        ],
        suggested: None,
    },
};

static MPI_TEST: Test = Test {
    about: "The site's MPI compared with the raw link: latency, bandwidth, all-to-all, and the transport it uses",
    groups: &[&HARDWARE_GROUP, &MPI_GROUP, &TRAFFIC_GROUP, &TCP_GROUP, &RDMA_GROUP],
    hidden: &[&BIDIRECTIONAL],
    form: TestForm { title: "MPI", flags: &[&CLUSTER, &NODES, &LINK, &RANKS_PER_NODE, &FORCE], suggested: None },
};

static COLLECTIVE_TEST: Test = Test {
    about: "Verified collectives over NCCL, RCCL, ACCL or MPI; a slow, wrong or hung group is bisected to find the node",
    groups: &[&SOAK_GROUP, &COLLECTIVE_GROUP, &WORK_GROUP, &HARDWARE_GROUP, &MPI_GROUP],
    hidden: &[],
    form: TestForm {
        title: "Collectives",
        flags: &[
            &CLUSTER,
            &LIBRARY,
            &COLLECTIVE_OP,
            &NODES,
            &GPUS,
            &MAX_SIZE,
            &PORT,
            &LINK,
            &SOAK,
            &TYPE,
            &RANKS_PER_NODE,
            &TIMEOUT,
            &FORCE,
        ],
        suggested: None,
    },
};

static GPU_TEST: Test = Test {
    about: "Copies to, from and between GPUs against their links' rates; each GPU's memory and arithmetic against its peers",
    groups: &[&SOAK_GROUP, &GPU_GROUP, &WORK_GROUP, &HARDWARE_GROUP],
    hidden: HARDWARE_GROUP.flags,
    form: TestForm { title: "GPUs", flags: &[&CLUSTER, &NODES, &SOAK, &COPY_SIZE, &TIMEOUT, &FORCE], suggested: None },
};

static MEMORY_TEST: Test = Test {
    about: "Memory bandwidth per NUMA node",
    groups: &[&WORK_GROUP, &HARDWARE_GROUP],
    hidden: HARDWARE_GROUP.flags,
    form: TestForm { title: "Memory", flags: &[&CLUSTER, &NODES, &FORCE], suggested: None },
};

static STORAGE_TEST: Test = Test {
    about: "GPUDirect Storage reads and writes compared with staging through host memory, and whether they were direct",
    groups: &[&STORAGE_GROUP, &WORK_GROUP, &HARDWARE_GROUP],
    hidden: HARDWARE_GROUP.flags,
    form: TestForm { title: "Storage", flags: &[&CLUSTER, &NODES, &FILE_SIZE, &TIMEOUT, &FORCE], suggested: None },
};
