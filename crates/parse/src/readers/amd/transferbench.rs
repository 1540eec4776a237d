//! TransferBench: the matrices of its presets p2p and a2a. Its GB is 10^9 bytes. Transfers that a user has set up depend
//! on the executors chosen, so they are not graded.

use std::sync::Arc;

use railcheck_model::*;

use super::super::{Format, Line, Reader, Role};
use crate::sink::Sink;
use crate::text::{decimals, excerpt, figure, integer, pattern, words};

pub(in crate::readers) const FORMAT: Format = Format::new::<TransferBench>(
    TOOL,
    Role::Block,
    &[
        "TransferBench v",
        "directional copy peak bandwidth",
        "All-To-All benchmark",
        "bytes per Transfer",
        "Executor: ",
        "STotal",
    ],
);

const TOOL: &str = "TransferBench";
const MAX_COLUMNS: usize = 80;
/// Smaller copies are bound by their start-up.
const SMALLEST: Bytes = Bytes::mib(32);

pattern!(SETTING = r"^([A-Z][A-Z0-9_]+) += +(\S+) +: ");
pattern!(SIZE = r"^Bytes Per Direction[ ,](\d+)|(?:\[|^- Copying )(\d+) bytes (?:per Transfer|between)");
pattern!(TITLE = r"^(Uni|Bi)directional copy peak bandwidth|^(?:Summary: *)?\[\d+ bytes per Transfer");
pattern!(LABEL = r"\b([CG])PU (\d\d)\b");
pattern!(ROW = r"^(?:Rank \d+ +)?([CG])PU (\d\d) +(->|<->|<-|min|max|sd)? *(N/A.*|\d+\.\d.*)");
pattern!(TRANSFER = r"^Transfer \d+ +[\d.]+ GB/s");
pattern!(
    CHATTER = r"^(?:TransferBench v|\[[\w ]+\](?: +\(Suppress|$)|GPU-\w+ All-To-All|- Copying|Summary:$|Test \d+:|Executor: |Aggregate |Averages? |RTotal|[CG]PU->[CG]PU|SRC.*DST|[-=┌┬┐├┼┤└┴┘ ]*$)"
);

/// Whether it is a GPU, and its number.
type Device = (bool, usize);

struct Matrix {
    conditions: Conditions,
    columns: Vec<Device>,
    rows: Vec<(usize, Vec<Option<f64>>)>,
    /// For each column, the best copy from a CPU.
    from_cpus: Vec<f64>,
    title: String,
    lines: [usize; 2],
}

#[derive(Default)]
struct TransferBench {
    node: Option<String>,
    size: Option<Bytes>,
    matrix: Option<Matrix>,
    /// An all-to-all takes only direct links unless told otherwise.
    has_indirect_links: bool,
    /// Its other modes only read or only write, or read remotely, which changes whose link a cell is.
    has_other_mode: bool,
    /// The first that no matrix has summed up yet.
    transfer: Option<(usize, String)>,
    has_result: bool,
}

impl Reader for TransferBench {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        // Recent releases draw their tables.
        let text = without_borders(line.text);
        if self.node.is_none() {
            self.node = line.node.map(str::to_owned);
        }
        if let Some(size) = SIZE.captures(&text) {
            self.end_matrix(sink);
            self.size = size.get(1).or(size.get(2)).and_then(|bytes| integer(bytes.as_str())).map(Bytes);
        }
        // Older releases give the summary of an all-to-all no title of its own.
        if text.contains("STotal")
            && LABEL.is_match(&text)
            && self.matrix.as_ref().is_none_or(|open| !open.rows.is_empty())
        {
            self.begin_matrix(None, line, sink);
        }
        if let Some(title) = TITLE.captures(&text) {
            self.begin_matrix(title.get(1).map(|ways| ways.as_str()), line, sink);
        } else if let Some(setting) = SETTING.captures(&text) {
            match &setting[1] {
                "A2A_DIRECT" => self.has_indirect_links = &setting[2] == "0",
                "A2A_MODE" => self.has_other_mode = &setting[2] != "0",
                _ => {}
            }
        } else if TRANSFER.is_match(&text) {
            self.has_result = true;
            self.transfer.get_or_insert((line.number, excerpt(line.text)));
        } else if let Some(matrix) = self.matrix.as_mut().filter(|_| LABEL.is_match(&text) && !text.contains(':')) {
            matrix.add(&text);
            matrix.lines[1] = line.number;
        } else {
            return CHATTER.is_match(&text) || SIZE.is_match(&text);
        }
        true
    }

    fn finish(&mut self, sink: &mut Sink) -> bool {
        self.end_matrix(sink);
        if let Some((number, text)) = self.transfer.take() {
            sink.unread(UnreadKind::Figures, "only the presets a2a and p2p of TransferBench are graded", number, &text);
        }
        self.has_result
    }
}

fn without_borders(text: &str) -> String {
    let cells = text.split(|c: char| c.is_whitespace() || ['│', '|'].contains(&c)).filter(|cell| !cell.is_empty());
    cells.take(3 * MAX_COLUMNS).collect::<Vec<&str>>().join(" ")
}

impl Matrix {
    fn add(&mut self, text: &str) {
        let Some(row) = ROW.captures(text) else {
            let labels = LABEL.captures_iter(text).filter_map(|label| Some((&label[1] == "G", integer(&label[2])?)));
            self.columns.extend(labels.take(MAX_COLUMNS.saturating_sub(self.columns.len())));
            return;
        };
        let wanted = if self.conditions.bidirectional { "<->" } else { "->" };
        if row.get(3).is_some_and(|kind| kind.as_str() != wanted) || self.rows.len() == MAX_COLUMNS {
            return;
        }
        // Fewer decimals are a figure that was cut.
        let cell = |word: &str| {
            if word == "N/A" { Some(None) } else { figure(word).filter(|_| decimals(word) > 1).map(Some) }
        };
        let cells = words(&row[4]).map_while(cell);
        if &row[1] == "G" {
            self.rows.push((integer(&row[2]).unwrap_or(0), cells.collect()));
        } else {
            self.from_cpus.resize(self.columns.len(), 0.0);
            self.from_cpus.iter_mut().zip(cells).for_each(|(best, rate)| *best = best.max(rate.unwrap_or(0.0)));
        }
    }

    /// The CPU is the limit of those copies, so they are only held against each other.
    fn has_slow_copies_from_cpus(&self) -> bool {
        let rates =
            || self.columns.iter().zip(&self.from_cpus).filter(|((is_gpu, _), _)| *is_gpu).map(|(_, rate)| *rate);
        stats::median(rates()).is_some_and(|usual| rates().any(|rate| rate < usual / 2.0))
    }

    fn gpus(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().filter(|(is_gpu, _)| *is_gpu).map(|(_, number)| *number)
    }

    /// One of several nodes or of adapters repeats its GPUs' numbers.
    fn is_whole(&self) -> bool {
        !self.rows.is_empty()
            && self.gpus().eq(0..self.rows.len())
            && self
                .rows
                .iter()
                .zip(0..)
                .all(|((number, cells), place)| *number == place && cells.len() >= self.columns.len())
    }
}

impl TransferBench {
    /// `ways` is "Uni" or "Bi" for pairs, and None for an all-to-all.
    fn begin_matrix(&mut self, ways: Option<&str>, line: &Line, sink: &mut Sink) {
        self.end_matrix(sink);
        self.has_result = true;
        let test = if ways.is_some() { "p2p" } else { "a2a" }.to_owned();
        if ways.is_none() {
            self.transfer = None;
        }
        let conditions =
            Conditions { test, bidirectional: ways == Some("Bi"), memory: Memory::Gpu, ..Conditions::default() };
        let (title, lines) = (excerpt(line.text), [line.number; 2]);
        self.matrix =
            Some(Matrix { conditions, columns: Vec::new(), rows: Vec::new(), from_cpus: Vec::new(), title, lines });
    }

    fn end_matrix(&mut self, sink: &mut Sink) {
        let Some(mut matrix) = self.matrix.take() else { return };
        let is_all_to_all = matrix.conditions.test == "a2a";
        let problem = match self.size {
            _ if !matrix.is_whole() => Some("this matrix is damaged, cut short, or of several nodes"),
            Some(size) if size < SMALLEST => Some("its buffers were too small to fill a link"),
            _ => (is_all_to_all && self.has_other_mode).then_some("only an all-to-all of copies is graded"),
        };
        if let Some(cause) = problem {
            return sink.unread(UnreadKind::Output, cause, matrix.lines[0], &matrix.title);
        }
        if matrix.has_slow_copies_from_cpus() {
            let cause = "the CPUs copy to one GPU at under half the rate of the others";
            sink.unread(UnreadKind::Reading, cause, matrix.lines[0], &matrix.title);
        }
        let count = matrix.rows.len();
        let end = |gpu: Option<usize>| {
            let device = gpu.map(|number| format!("GPU{number}"));
            Arc::new(Endpoint { node: self.node.clone().unwrap_or_default(), device, port: None })
        };
        let (mut to_peers, mut to_host) = (Vec::new(), Vec::new());
        for (from, cells) in &matrix.rows {
            let rates = || matrix.columns.iter().zip(cells).filter_map(|(to, rate)| Some((*to, (*rate)?)));
            let others = rates().filter(|((is_gpu, to), _)| *is_gpu && to != from);
            to_peers.extend(others.map(|((_, to), rate)| (Target::Path(end(Some(*from)), end(Some(to))), rate)));
            // Only the nearest CPU shows the slot. The other way, a CPU does the copying and is the limit.
            let nearest = rates().filter(|((is_gpu, _), _)| !is_gpu).map(|(_, rate)| rate).reduce(f64::max);
            let nearest =
                nearest.filter(|_| !matrix.conditions.bidirectional && !matrix.title.contains("[Remote read"));
            to_host.extend(nearest.map(|rate| (Target::Path(end(Some(*from)), end(None)), rate)));
        }
        matrix.conditions.job.ranks = Some(count as u32);
        if is_all_to_all {
            matrix.conditions.competing = to_peers.len().saturating_sub(1) as u32;
            matrix.conditions.route.over_xgmi =
                !self.has_indirect_links && count == Xgmi::BOARD_GPUS as usize && to_peers.len() > 6 * count;
        }
        let source =
            Source::Tool { tool: TOOL.to_owned(), origin: Origin { lines: Some(matrix.lines), ..sink.origin(0) } };
        for (metric, copies) in [(Metric::PeerCopy, to_peers), (Metric::DeviceToHost, to_host)] {
            let recorder = Recorder::new(metric, matrix.conditions.clone(), source.clone(), None);
            let record = |(path, rate): (Target, f64)| {
                recorder.record(path, self.size, Value::Rate(BitRate(rate * 8e9)), Details::default())
            };
            let rows: Vec<Observation> = copies.into_iter().filter(|_| sink.admit_row()).map(record).collect();
            if !rows.is_empty() {
                sink.test(rows);
            }
        }
    }
}
