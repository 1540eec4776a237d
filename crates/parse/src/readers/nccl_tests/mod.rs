//! nccl-tests and rccl-tests, in every layout. Their GB is 10^9 bytes. A row's rate is the bus bandwidth, out of place.

pub(super) mod json;

use crate::table::Table;
use railcheck_model::{BitRate, Bytes, EventKind, Memory, Metric, UnreadKind};

use super::tables::{Tables, point};
use super::{Format, Line, Reader, Role};
use crate::sink::{MAX_NODES, Sink};
use crate::text::{decimals, excerpt, figure, integer, is_integer, is_not_a_number, pattern, with_points, words};

const TOOL: &str = "nccl-tests";

pub(super) const FORMAT: Format = Format {
    ends_by_itself: true,
    starts: Some(|text| text.starts_with(|c: char| c.is_ascii_digit() || c == '|') && starts_row(text)),
    ..Format::new::<NcclTests>(
        TOOL,
        Role::Block,
        &[
            "nThread",
            "busbw",
            "Using devices",
            " Pid ",
            "bus bandwidth",
            "Out of bounds",
            "out-of-place",
            "Collective test",
            "ccl-tests",
        ],
    )
};

pattern!(RANK = r"^#\s*Rank +(\d+) +(?:Group +(\d+) +)?(?:Pid +\d+ +)?on +(\S+)(?: +device +\d+(?: +\[\S+\] *(.*))?)?");
pattern!(
    PROGRAM = r"\b(all_reduce|all_gather|alltoallv?|reduce_scatter|broadcast|reduce|sendrecv|gather|scatter|hypercube)_(?:perf|test)"
);
pattern!(
    HEADING = r"^#? ?(?:nThread|Using devices|size +count|bytes +N|\(B\)|\(elements\)|out-of-place|in-place|Collective test|[nr]ccl-tests:? [vV]ersion|Avg bus bandwidth|Out of bounds)"
);
pattern!(OUT_OF_BOUNDS = r"Out of bounds values *: *[1-9]");

/// Bytes of an element.
fn type_size(name: &str) -> Option<u64> {
    match name {
        "int8" | "uint8" | "char" | "f8e4m3" | "f8e5m2" | "fp8_e4m3" | "fp8_e5m2" => Some(1),
        "half" | "bfloat16" => Some(2),
        "int" | "int32" | "uint32" | "float" => Some(4),
        "int64" | "uint64" | "double" => Some(8),
        _ => None,
    }
}

fn starts_row(text: &str) -> bool {
    let mut words = words(text);
    words.next().is_some_and(is_integer)
        && words.next().is_some_and(is_integer)
        && words.next().and_then(type_size).is_some()
}

fn is_cell(word: &str) -> bool {
    word == "N/A"
        || word.parse::<f64>().is_ok()
        || ["sum", "prod", "max", "min", "avg", "mulsum", "none"].contains(&word)
}

#[derive(Default)]
struct NcclTests {
    tables: Tables,
    /// The row so far. The tool prints it in three parts, and log lines land between them.
    cells: Vec<String>,
    row_line: usize,
    program: Option<String>,
    has_redop_column: Option<bool>,
    /// How many columns the header has, if those after the first bus bandwidth were cut off.
    cut_columns: Option<usize>,
    first_ranks: u32,
}

impl Reader for NcclTests {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        // NCCL's own lines are read before this, and may have begun in the middle of a row.
        let text = &*with_points(super::nccl_log::before_message(line.text));
        if starts_row(text) {
            self.end_row(sink);
            self.table(line, sink);
            (self.cells, self.row_line) = (words(text).take(24).map(str::to_owned).collect(), line.number);
        } else if !self.cells.is_empty() && self.cells.len() < 24 && !text.is_empty() && words(text).all(is_cell) {
            self.cells.extend(words(text).take(24).map(str::to_owned));
        } else if let Some(rank) = RANK.captures(text) {
            self.rank(&rank, line, sink);
        } else if HEADING.is_match(&excerpt(text)) {
            self.heading(&excerpt(text), line, sink);
        } else {
            return line.wrapped
                && self.cells.is_empty()
                && !self.tables.current.tool.is_empty()
                && self.wrapped_heading(text);
        }
        true
    }

    fn finish(&mut self, sink: &mut Sink) -> bool {
        self.end_row(sink);
        self.tables.finish(sink);
        true
    }
}

impl NcclTests {
    fn table(&mut self, line: &Line, sink: &mut Sink) -> &mut Table {
        if let Some(program) = [line.text].into_iter().chain(line.caption).find_map(|text| PROGRAM.captures(text)) {
            self.program = Some(program[1].to_owned());
        }
        let table = self.tables.open(TOOL, line, sink);
        (table.metric, table.memory) = (Metric::BusBandwidth, Memory::Gpu);
        table
    }

    /// A heading after rows starts another run.
    fn next_run(&mut self, line: &Line, sink: &mut Sink) -> &mut Table {
        self.end_row(sink);
        if !self.tables.current.rows.is_empty() {
            self.tables.begin(TOOL, line, sink);
            (self.program, self.first_ranks) = (None, 0);
        }
        self.table(line, sink)
    }

    fn heading(&mut self, text: &str, line: &Line, sink: &mut Sink) {
        if ["Avg bus", "Out of bounds", "concluded"].iter().any(|end| text.contains(end)) {
            self.end_row(sink);
            if OUT_OF_BOUNDS.is_match(text) {
                sink.event(EventKind::WrongResults, (line.node, None), line.number, text);
            }
            return;
        }
        self.next_run(line, sink);
        if text.contains("count") {
            self.has_redop_column = Some(text.contains("redop"));
            self.cut_columns = text.ends_with("busbw").then(|| words(text).filter(|word| *word != "#").count());
        }
    }

    fn wrapped_heading(&mut self, text: &str) -> bool {
        pattern!(HEADING_END = r"\b(?:iters|validation|graph|algbw|busbw|in-place|wrong|error)\b|\(GB/s\)|\(us\)");
        let table = &mut self.tables.current;
        let is_gpu = self.has_redop_column.is_none() && table.job.ranks.is_some() && text.len() < 48;
        if is_gpu && table.job.ranks == Some(1) {
            let model = text.rsplit(']').next().unwrap_or(text);
            table.job.gpu = Some(excerpt(&format!("{} {model}", table.job.gpu.take().unwrap_or_default())));
        }
        is_gpu || HEADING_END.is_match(text)
    }

    fn rank(&mut self, rank: &regex::Captures, line: &Line, sink: &mut Sink) {
        self.next_run(line, sink);
        let (table, number) = (&mut self.tables.current, integer::<u32>(&rank[1]).unwrap_or(0));
        // With NCCL_TESTS_SPLIT each group is a collective of its own, and the figures are those of one.
        if rank.get(2).is_some_and(|group| group.as_str() != "0") {
            return self.tables.set("groups", "several");
        }
        self.first_ranks += u32::from(number == 0);
        table.job.separate_jobs = self.first_ranks > 1;
        table.job.ranks = table.job.ranks.max(Some(number.saturating_add(1)));
        if sink.has_room(table.job.hosts.len(), MAX_NODES, "further nodes of a collective were not counted") {
            table.job.hosts.insert(excerpt(&rank[3]));
        }
        // HIP gives no name, or this one, to a model that its table of names lacks.
        let model =
            rank.get(4).map(|model| model.as_str()).filter(|model| !["", "AMD Radeon Graphics"].contains(model));
        table.job.gpu = table.job.gpu.take().or(model.map(excerpt));
    }

    fn end_row(&mut self, sink: &mut Sink) {
        let mut cells = std::mem::take(&mut self.cells);
        if cells.is_empty() {
            return;
        }
        if self.cut_columns == Some(cells.len()) {
            cells.push("N/A".to_owned());
        }
        // A result is a time, two bandwidths with two decimals, and a count of errors, which has none.
        let is_rate = |cell: &String| decimals(cell) == 2 || is_not_a_number(cell);
        let is_result =
            |four: &[String]| is_rate(&four[1]) && is_rate(&four[2]) && !is_rate(&four[3]) && is_cell(&four[0]);
        let mut results = cells.windows(4).enumerate().skip(3).filter(|(_, four)| is_result(four));
        let Some((at, [time, algorithm, bus, wrong])) =
            results.next().and_then(|(at, four)| Some((at, <&[String; 4]>::try_from(four).ok()?)))
        else {
            return sink.unread(
                UnreadKind::Output,
                "this row is damaged or has no result",
                self.row_line,
                &cells.join(" "),
            );
        };
        let in_place = results.next().map(|(_, four)| four);
        let in_place_wrong = in_place.map(|four| &four[3]);
        if [wrong].into_iter().chain(in_place_wrong).any(|wrong| is_integer(wrong) && wrong != "0") {
            sink.event(
                EventKind::WrongResults,
                (self.tables.current.node.as_deref(), None),
                self.row_line,
                &cells.join(" "),
            );
        }
        // The layout of 2017 gave milliseconds, with three decimals.
        let seconds = figure(time).map(|value| value * if decimals(time) == 3 { 1e-3 } else { 1e-6 });
        self.tables.add(point(Some(&cells[0]), figure(bus).map(|rate| rate * 8e9), seconds), self.row_line, sink);
        let checked_once = wrong != "N/A" && in_place_wrong.is_some_and(|wrong| wrong == "N/A");
        let table = &mut self.tables.current;
        if table.rows.len() == 1 {
            table.in_place.clear();
        }
        // What is checked only out of place does not work in place.
        if let Some(size) = integer(&cells[0]).map(Bytes).filter(|_| !checked_once)
            && table.rows.last().is_some_and(|row| row.bytes == Some(size))
        {
            table.in_place.extend(in_place.and_then(|four| Some((size, BitRate(figure(&four[2])? * 8e9)))));
        }
        self.identify(&cells[..at], figure(bus).zip(figure(algorithm)), checked_once);
    }

    /// Older outputs do not name their collective, but the columns before the time tell it.
    fn identify(&mut self, cells: &[String], rates: Option<(f64, f64)>, checked_once: bool) {
        let [size, count] = [&cells[0], &cells[1]].map(|cell| integer::<u64>(cell).unwrap_or(0));
        let shares = size.checked_div(count.saturating_mul(type_size(&cells[2]).unwrap_or(1)));
        let (reduces, rooted) = (
            cells[3..].iter().any(|cell| cell.starts_with(|c: char| c.is_ascii_alphabetic()) && cell != "none"),
            cells[3..].iter().any(|cell| is_integer(cell)),
        );
        let split = shares.is_some_and(|shares| shares > 1);
        let guess = match (reduces, rooted, split) {
            (true, true, _) => "reduce",
            (true, false, true) => "reduce_scatter",
            (true, false, false) if checked_once => "sendrecv",
            (true, false, false) => "all_reduce",
            (false, true, true) => "gather",
            (false, true, false) => "broadcast",
            (false, false, _) if checked_once || (cells.len() == 3 && self.has_redop_column == Some(true)) => {
                "alltoall"
            }
            (false, false, _) => "all_gather",
        };
        let table = &mut self.tables.current;
        table.heading.title = self.program.as_deref().unwrap_or(guess).to_owned();
        table.test = table
            .heading
            .title
            .replace("alltoallv", "all-to-all-v")
            .replace("alltoall", "all-to-all")
            .replace('_', "-");
        if table.job.hosts.is_empty() {
            // For all-reduce, busbw / algbw = 2(n-1)/n. Rounding to two decimals blurs that for large n.
            let by_ratio = rates
                .filter(|(bus, algorithm)| table.test == "all-reduce" && *algorithm >= 10.0 && bus / algorithm < 1.95);
            let by_ratio = by_ratio.map(|(bus, algorithm)| (2.0 / (2.0 - bus / algorithm)).round() as u32);
            table.job.ranks = shares.filter(|_| split).and_then(|shares| shares.try_into().ok()).or(by_ratio);
        }
    }
}
