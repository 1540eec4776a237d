//! rocm-smi: its summary, the lines of its `--show` options, and its tables of errors, bad pages and link types.

use railcheck_model::{Gpu, UnreadKind};

use super::super::{Format, Line, Reader, Role};
use super::{Gpus, add_bad_page, add_uncorrected, keep_worse, leading_number, set_model, set_partitions};
use crate::sink::Sink;
use crate::text::{excerpt, integer, pattern, words};

pub(in crate::readers) const FORMAT: Format = Format {
    starts: Some(|text| text.starts_with("GPU[")),
    ..Format::new::<RocmSmi>(
        "rocm-smi",
        Role::Block,
        &["ROCm System Management Interface", "= Concise Info =", "between two GPUs =", "End of ROCm SMI Log"],
    )
};

pattern!(TITLE = r"^=+ *([A-Za-z%][^=]*?) *=+$");
pattern!(FIELD = r"^GPU\[(\d+)\]\s*:\s*(?:([^:]+):)?\s*(.*)");
pattern!(SUMMARY_ROW = r"^(\d+) .*(?:\d[Mm][Hh]z|N/A|None).*%");
pattern!(CELSIUS = r" (\d+)\.\d+ ?\S{0,2}[cC] ");
pattern!(MEGAHERTZ = r" (\d+)[Mm][Hh]z ");
pattern!(ERRORS_ROW = r"^([A-Z][A-Z0-9_]+) +[A-Z][A-Z ]*?(?: +\d+ +(\d+))?$");
pattern!(PAGE_ROW = r"^0x[0-9a-f]+ +0x[0-9a-f]+ +(\w+)$");
pattern!(MATRIX_ROW = r"^GPU\d+\s+(.*)");
pattern!(
    HEADER = r"^(?:(?:Device|GPU) +[A-Z]|\(DID|Block +Status|Page address|Driver version:|ID +|PID +|No KFD PIDs)"
);

#[derive(Default)]
struct RocmSmi {
    gpus: Gpus,
    title: String,
    /// The GPU whose table follows.
    number: Option<usize>,
    last_index: usize,
}

impl Reader for RocmSmi {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let is_own = if let Some(title) = TITLE.captures(line.text).filter(|_| line.triggered || !self.title.is_empty())
        {
            self.title = if title[1].starts_with("End of") { String::new() } else { excerpt(&title[1]) };
            true
        } else if let Some(found) = FIELD.captures(line.text) {
            self.number = integer(&found[1]);
            self.field(found.get(2).map_or("", |name| name.as_str()), &found[3], line, sink);
            true
        } else {
            line.index <= self.last_index + 2 && self.row(line, sink).is_some()
        };
        if is_own {
            self.last_index = line.index;
        }
        is_own
    }

    fn finish(&mut self, sink: &mut Sink) -> bool {
        self.gpus.finish(sink)
    }
}

impl RocmSmi {
    fn field(&mut self, name: &str, value: &str, line: &Line, sink: &mut Sink) {
        let Some(gpu) = self.number.and_then(|number| self.gpus.get(number, line, sink)) else { return };
        match name.to_lowercase().as_str() {
            "card series" | "card model" | "device name" | "device id" | "gpu id" => set_model(gpu, value),
            "vbios version" => gpu.vbios = Some(excerpt(value)),
            "compute partition" | "memory partition" => set_partitions(gpu, value),
            "temperature (sensor junction) (c)" | "temperature (sensor memory) (c)" => {
                gpu.celsius = gpu.celsius.max(leading_number(value))
            }
            "pcie replay count" | "pcie_replay_count_acc (count)" => {
                gpu.pcie_replays = gpu.pcie_replays.max(leading_number(value))
            }
            "xgmi error count" => {
                leading_number(value).into_iter().for_each(|count| add_uncorrected(gpu, "xgmi_wafl", count))
            }
            // --showmetrics lists each port's state, as 1 or 0 or in words.
            name if name.starts_with("xgmi_link_status") => {
                let states = || value.split(|c: char| !c.is_ascii_alphanumeric() && c != '/');
                let count = |names: [&str; 2]| states().filter(|state| names.contains(state)).count() as u32;
                gpu.xgmi.links = Some([count(["1", "Up"]), count(["0", "Down"])]).filter(|links| *links != [0, 0]);
            }
            _ => {}
        }
    }

    fn row(&mut self, line: &Line, sink: &mut Sink) -> Option<()> {
        let text = line.text;
        if HEADER.is_match(text) {
            return Some(());
        }
        if let Some(row) = MATRIX_ROW.captures(text) {
            if self.title.starts_with("Link Type") {
                self.gpus.link_types(&row[1], line, sink);
            }
            return Some(());
        }
        if self.title.starts_with("Concise Info") {
            return self.summary_row(line, sink);
        }
        let gpu = self.gpus.get(self.number?, line, sink)?;
        if let Some(page) = PAGE_ROW.captures(text) {
            add_bad_page(gpu, &page[1]);
        } else {
            let row = ERRORS_ROW.captures(text)?;
            row.get(2).and_then(|count| integer(count.as_str())).inspect(|count| add_uncorrected(gpu, &row[1], *count));
        }
        Some(())
    }

    /// Its columns differ between releases, so each value is known by its unit.
    fn summary_row(&mut self, line: &Line, sink: &mut Sink) -> Option<()> {
        let text = line.text;
        let number = integer(words(text).next()?)?;
        if !SUMMARY_ROW.is_match(text) {
            sink.unread(UnreadKind::Output, "this row of rocm-smi is damaged or cut short", line.number, text);
            return Some(());
        }
        let first = |pattern: &regex::Regex| integer(&pattern.captures(text)?[1]);
        let mut seen = Gpu { celsius: first(&CELSIUS), ..Gpu::default() };
        words(text).find(|word| word.starts_with("0x")).inspect(|id| set_model(&mut seen, id.trim_end_matches(',')));
        set_partitions(&mut seen, text);
        self.gpus.add_clock(number, first(&MEGAHERTZ), words(text).last().and_then(leading_number), line);
        // The further partitions of a GPU have no readings either, but they are not on a node in SPX mode.
        let is_whole = |gpu: &Gpu| gpu.celsius.is_some() && gpu.partitions[0].as_deref() == Some("SPX");
        if seen.celsius.is_none() && self.gpus.by_number.values().any(is_whole) {
            sink.unread(UnreadKind::Reading, "one GPU gives no readings, while others do", line.number, text);
        }
        keep_worse(self.gpus.get(number, line, sink)?, seen);
        Some(())
    }
}
