//! One reader for each tool: one file, named in the list below.

mod amd;
mod clock;
mod command;
mod copies;
mod cufile;
mod dcgmi;
mod ethtool;
mod fabric;
mod gdsio;
mod headerless;
mod imb;
mod iperf;
mod ipm;
mod kernel;
mod lspci;
mod mlnx_qos;
mod mlxconfig;
mod mlxlink;
mod mpi_log;
mod mpip;
mod nccl_log;
mod nccl_tests;
mod nvidia_smi;
mod osu;
mod pairs;
mod perftest;
mod ports;
mod pytorch;
mod qperf;
mod ras;
mod rdma;
mod show_gids;
mod stream;
mod tables;
#[cfg(test)]
mod tests;
mod torchrun;
mod transceiver;
mod ucx_info;
mod ucx_perftest;
mod ulimit;

use crate::sink::Sink;
pub(crate) use pytorch::read_exception;

/// The log readers come first.
pub(crate) const FORMATS: &[&Format] = &[
    &nccl_log::FORMAT,
    &pytorch::FORMAT,
    &clock::FORMAT,
    &mpi_log::FORMAT,
    &kernel::FORMAT,
    &ulimit::FORMAT,
    &gdsio::FORMAT,
    &cufile::LOG,
    &cufile::GDSCHECK,
    &cufile::JSON,
    &dcgmi::FORMAT,
    &copies::NVBANDWIDTH,
    &copies::P2P_TEST,
    &amd::transferbench::FORMAT,
    &amd::amd_smi::FORMAT,
    &amd::rocm_smi::FORMAT,
    &nvidia_smi::FORMAT,
    &transceiver::FORMAT,
    &ethtool::FORMAT,
    &mlxconfig::FORMAT,
    &mlxlink::FORMAT,
    &mlnx_qos::FORMAT,
    &show_gids::FORMAT,
    &rdma::FORMAT,
    &fabric::counters::IBQUERYERRORS,
    &fabric::counters::IBCHECKERRORS,
    &fabric::counters::PERFQUERY,
    &fabric::iblinkinfo::FORMAT,
    &fabric::ibnetdiscover::FORMAT,
    &fabric::managers::SMINFO,
    &fabric::managers::SAQUERY,
    &fabric::routes::FORMAT,
    &fabric::ibdiagnet::FORMAT,
    &fabric::ibdiagnet_files::NET_DUMP,
    &fabric::ibdiagnet_files::LST,
    &fabric::ibdiagnet_files::PM,
    &fabric::db_csv::FORMAT,
    &torchrun::FORMAT,
    &ras::TEXT,
    &ras::JSON,
    &ucx_info::FORMAT,
    &ucx_perftest::FORMAT,
    &mpip::FORMAT,
    &ipm::FORMAT,
    &perftest::FORMAT,
    &nccl_tests::json::FORMAT,
    &nccl_tests::FORMAT,
    &osu::FORMAT,
    &imb::FORMAT,
    &stream::FORMAT,
    &iperf::VERSION_2,
    &iperf::VERSION_3,
    &qperf::FORMAT,
    &ports::IBSTAT,
    &ports::IBSTATUS,
    &ports::IBV_DEVINFO,
    &lspci::FORMAT,
    &headerless::FORMAT,
    &pairs::FORMAT,
];

pub(crate) struct Format {
    pub tool: &'static str,
    pub role: Role,
    /// A reader is started only for a line that has one of these in it, or that `starts` accepts. Both must be quick,
    /// since they see every line.
    pub triggers: &'static [&'static str],
    pub starts: Option<fn(&str) -> bool>,
    /// A user who interrupts it has found it hung.
    pub ends_by_itself: bool,
    /// Its reader gives its lines to the catalogue of messages.
    pub looks_messages_up: bool,
    pub new: fn() -> Box<dyn Reader>,
}

impl Format {
    const fn new<R: Reader + Default + 'static>(
        tool: &'static str,
        role: Role,
        triggers: &'static [&'static str],
    ) -> Self {
        Self {
            tool,
            role,
            triggers,
            starts: None,
            ends_by_itself: false,
            looks_messages_up: false,
            new: || Box::new(R::default()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Lines that stand alone, and may come between those of any other output.
    Log,
    /// An output of many lines, which ends where another block begins.
    Block,
    /// Tried last, on lines that have only a shape to go by.
    Guess,
}

#[derive(Default, Clone, Copy)]
pub(crate) struct Line<'a> {
    /// Without its prefix and surrounding space.
    pub text: &'a str,
    pub number: usize,
    /// Its place among the lines of its own node, where blank lines and rules that follow each other count as one.
    pub index: usize,
    pub node: Option<&'a str>,
    /// From PyTorch's own tag, which has the global rank.
    pub rank: Option<u32>,
    /// A launcher's label: a rank, or with torchrun under srun a node's number.
    pub task: Option<&'a str>,
    /// A line just above that no reader took.
    pub caption: Option<&'a str>,
    /// The caption and a few such lines before it, the nearest first.
    pub above: &'a [String],
    /// It has one of this reader's triggers.
    pub triggered: bool,
    /// It has some reader's trigger.
    pub known: bool,
    /// The line before was so long that this may be its end.
    pub wrapped: bool,
    /// A terminal broke the line before inside a word.
    pub mid_word: bool,
    /// It has a word that errors use.
    pub alarming: bool,
}

pub(crate) trait Reader {
    /// Whether the line is this tool's. A log reader sees only the lines that trigger it; any other, once it has taken
    /// one, sees all that no log reader takes.
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool;

    /// Offers a log reader what may be the wrapped end of its last message, after every other reader has declined.
    fn extend_message(&mut self, _: &Line) -> bool {
        false
    }

    /// Returns whether the lines that it took really were this tool's.
    fn finish(&mut self, _: &mut Sink) -> bool {
        true
    }
}
