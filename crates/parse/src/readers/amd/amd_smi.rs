//! amd-smi: its summary; `list`, `static`, `metric` and `bad-pages` as text or JSON; `xgmi`, `topology` and `monitor`.

use railcheck_model::{Gpu, Throttle, UnreadKind};

use super::super::{Format, Line, Reader, Role};
use super::{Gpus, add_bad_page, add_uncorrected, leading_number, set_model, set_partitions};
use crate::sink::Sink;
use crate::text::{excerpt, integer, json_fields, pattern, words};

pub(in crate::readers) const FORMAT: Format = Format {
    starts: Some(|text| text.starts_with("GPU") && (BLOCK.is_match(text) || MONITOR.is_match(text))),
    ..Format::new::<AmdSmi>(
        "amd-smi",
        Role::Block,
        &[
            "AMD-SMI ",
            "LINK METRIC TABLE",
            "XGMI LINK STATUS",
            "GPU LINK PORT STATUS",
            "ACCESS TABLE",
            "LINK TYPE TABLE",
            "\"gpu\": ",
        ],
    )
};

pattern!(BLOCK = r"^GPU: (\d+)$");
pattern!(FIELD = r"^([A-Z][A-Z0-9_ ]{0,60}):(?: +(.*))?$");
pattern!(JSON = r#"^[\[\]{},\s]*(?:"\w+":|$)|^(?:"[^"]*"|\d+),?$"#);
pattern!(TITLE = r"^(?:[A-Z][A-Z -]+ (?:TABLE|STATUS):|Legend:)$");
pattern!(ADDRESS = r"^(?:GPU(\d+)\s+)?[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d\s*(.*)");
pattern!(LINK_RATE = r"^(\d{1,3}) Gb/s\s+(\d{1,4}) Gb/s");
pattern!(TABLE_CHATTER = r"^(?:bdf\s|Read\s|Write\s|\* U:Up|[A-Z/ <>a-z-]{1,24} = )");
pattern!(SUMMARY_FIRST = r"[0-9a-f]{4}:[0-9a-f:.]{7} +(.*?) *\| +(?:\d+ %|N/A) +(\d+ \S*C|N/A) +(\d+|N/A) ");
pattern!(SUMMARY_SECOND = r"^\|? *(\d+) +(?:\d+|N/A) +(?:\d+|N/A) +(\S+) *\|");
pattern!(MONITOR = r"^GPU +(?:XCP +)?(?:POWER|GPU_T|GFX|MEM_|SINGLE_ECC|VRAM_)");

const UNITS: [&str; 9] = ["W", "°C", "C", "%", "MHz", "MB", "GB", "Mb/s", "mV"];

#[derive(Default)]
struct AmdSmi {
    gpus: Gpus,
    /// The GPU whose fields follow.
    number: Option<usize>,
    is_json: bool,
    /// The last name without a value.
    heading: String,
    table: String,
    in_summary: bool,
    /// The first line of a GPU's two in the summary, which lacks its number.
    summary: Option<Gpu>,
    columns: Vec<String>,
    has_facts: bool,
    last_index: usize,
}

impl Reader for AmdSmi {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let is_own =
            self.begin(line, sink) || (line.index <= self.last_index + 2 && self.carry_on(line, sink).is_some());
        if is_own {
            self.last_index = line.index;
        }
        is_own
    }

    fn finish(&mut self, sink: &mut Sink) -> bool {
        // Other programs print "GPU: 0" too.
        self.has_facts && self.gpus.finish(sink)
    }
}

impl AmdSmi {
    fn begin(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let text = line.text;
        if let Some(found) = BLOCK.captures(text) {
            (self.number, self.is_json) = (integer(&found[1]), false);
        } else if text.contains("\"gpu\": ") && JSON.is_match(text) {
            self.is_json = true;
            self.json(line, sink);
        } else if TITLE.is_match(text) {
            (self.table, self.number) = (excerpt(text), None);
            return true;
        } else if MONITOR.is_match(text) {
            (self.columns, self.number) = (words(text).take(32).map(excerpt).collect(), None);
            return true;
        } else if text.contains("AMD-SMI ") && text.contains("version") {
            (self.in_summary, self.number) = (true, None);
        } else {
            return false;
        }
        self.table.clear();
        self.columns.clear();
        true
    }

    fn carry_on(&mut self, line: &Line, sink: &mut Sink) -> Option<()> {
        if self.number.is_some() && self.is_json {
            return JSON.is_match(line.text).then(|| self.json(line, sink));
        }
        if self.number.is_some() {
            // Lists of values have lines of their own.
            let Some(found) = FIELD.captures(line.text) else { return line.text.starts_with(['[', '-']).then_some(()) };
            self.field(&found[1], found.get(2).map_or("", |value| value.as_str()), line, sink);
            return Some(());
        }
        if !self.columns.is_empty() {
            return self.monitor_row(line, sink);
        }
        if self.table.is_empty() { self.summary_row(line, sink) } else { self.table_row(line, sink) }
    }

    fn json(&mut self, line: &Line, sink: &mut Sink) {
        for (name, value) in json_fields(line.text) {
            match name {
                "gpu" => self.number = integer(value),
                // A quantity is an object of a value and a unit.
                "value" => self.field(&self.heading.clone(), value, line, sink),
                _ => self.field(name, value, line, sink),
            }
        }
    }

    fn field(&mut self, name: &str, value: &str, line: &Line, sink: &mut Sink) {
        let name = excerpt(name).to_lowercase();
        if value.is_empty() {
            self.heading = name;
            return;
        }
        let Some(gpu) = self.number.and_then(|number| self.gpus.get(number, line, sink)) else { return };
        let count = leading_number::<u64>(value);
        match name.as_str() {
            "market_name" | "device_id" => set_model(gpu, value),
            "part_number" if ["vbios", "ifwi"].contains(&self.heading.as_str()) => gpu.vbios = Some(excerpt(value)),
            "compute_partition" | "accelerator_partition" | "memory_partition" => set_partitions(gpu, value),
            "hotspot" | "mem" => gpu.celsius = gpu.celsius.max(leading_number(value)),
            "slowdown_hotspot_temperature" => gpu.slowdown_celsius = leading_number(value),
            "replay_count" => gpu.pcie_replays = gpu.pcie_replays.max(count),
            "total_uncorrectable_count" | "total_deferred_count" | "cache_uncorrectable_count" => {
                count.into_iter().for_each(|count| add_uncorrected(gpu, "", count))
            }
            "uncorrectable_count" | "deferred_count" => {
                count.into_iter().for_each(|count| add_uncorrected(gpu, &self.heading, count))
            }
            "xgmi_err" if value.contains("ERROR") => {
                add_uncorrected(gpu, "xgmi_wafl", u64::from(!value.ends_with("NO_ERRORS")))
            }
            "pending" | "un_res" if value.starts_with("No bad pages") => add_bad_page(gpu, ""),
            "status" if ["PENDING", "UNRESERVABLE"].contains(&value) => add_bad_page(gpu, value),
            "bad_page_threshold_exceeded" if value.eq_ignore_ascii_case("true") => gpu.remap_failed = Some(true),
            "width" if self.heading == "pcie" && count.is_some_and(|lanes| lanes < 16) => {
                let cause = "a GPU's PCIe link has under 16 lanes, and only `lspci -vv` shows whether it should";
                sink.unread(UnreadKind::Reading, cause, line.number, line.text);
            }
            "bdf" | "uuid" | "kfd_id" | "edge" | "socket_power" | "gfx_activity" => {}
            _ => match name.strip_suffix("_violation_status").and_then(throttle) {
                Some(reason) => {
                    gpu.throttles_read |= value.ends_with("ACTIVE");
                    gpu.throttles.extend((value == "ACTIVE").then_some(reason));
                }
                None => return,
            },
        }
        self.has_facts = true;
    }

    fn table_row(&mut self, line: &Line, sink: &mut Sink) -> Option<()> {
        let Some(row) = ADDRESS.captures(line.text) else { return TABLE_CHATTER.is_match(line.text).then_some(()) };
        self.has_facts = true;
        let Some(gpu) = row.get(1).and_then(|number| self.gpus.get(integer(number.as_str())?, line, sink)) else {
            if self.table.starts_with("LINK TYPE") {
                self.gpus.link_types(&row[2], line, sink);
            }
            return Some(());
        };
        if let Some(rates) = LINK_RATE.captures(&row[2]) {
            let (lane, link): (u32, u32) = (integer(&rates[1])?, integer(&rates[2])?);
            (gpu.xgmi.lane_gbit, gpu.xgmi.lanes) = (Some(lane), link.checked_div(lane));
        } else if self.table.contains("STATUS") {
            // A cell has several states where two GPUs share several links.
            let count = |state: &str| row[2].split([' ', '\t', ',', '/']).filter(|own| *own == state).count() as u32;
            let links = Some([count("U"), count("D")]).filter(|links| *links != [0, 0]);
            gpu.xgmi.links = gpu.xgmi.links.into_iter().chain(links).min();
        }
        Some(())
    }

    fn summary_row(&mut self, line: &Line, sink: &mut Sink) -> Option<()> {
        if !self.in_summary || !line.text.contains(['|', '+']) {
            return None;
        }
        if let Some(found) = SUMMARY_FIRST.captures(line.text) {
            let (celsius, uncorrected_errors) = (leading_number(&found[2]), leading_number(&found[3]));
            set_model(self.summary.insert(Gpu { celsius, uncorrected_errors, ..Gpu::default() }), &found[1]);
        } else if let Some((found, first)) = SUMMARY_SECOND.captures(line.text).zip(self.summary.take()) {
            let gpu = self.gpus.get(integer(&found[1])?, line, sink)?;
            set_partitions(gpu, &found[2]);
            super::keep_worse(gpu, first);
            self.has_facts = true;
        }
        Some(())
    }

    fn monitor_row(&mut self, line: &Line, sink: &mut Sink) -> Option<()> {
        // Memory is "used/ total", with a space to pad.
        let text = line.text.replace("/ ", "/");
        let cells: Vec<&str> = words(&text).filter(|word| !UNITS.contains(word)).collect();
        let number = integer(cells.first()?)?;
        if cells.len() != self.columns.len() {
            sink.unread(UnreadKind::Output, "this row of amd-smi does not fit its header", line.number, line.text);
            return Some(());
        }
        let cell = |names: &[&str]| Some(cells[self.columns.iter().position(|name| names.contains(&name.as_str()))?]);
        let seen = Gpu {
            celsius: cell(&["GPU_TEMP", "GPU_T"]).and_then(leading_number),
            uncorrected_errors: cell(&["DOUBLE_ECC"]).and_then(leading_number),
            pcie_replays: cell(&["PCIE_REPLAY"]).and_then(leading_number),
            ..Gpu::default()
        };
        let [clock, busy] = [["GFX_CLOCK", "GFX_CLK"], ["GFX_UTIL", "GFX%"]].map(|names| leading_number(cell(&names)?));
        self.gpus.add_clock(number, clock, busy, line);
        super::keep_worse(self.gpus.get(number, line, sink)?, seen);
        self.has_facts = true;
        Some(())
    }
}

fn throttle(limit: &str) -> Option<Throttle> {
    match limit {
        "prochot" => Some(Throttle::HardwareSlowdown),
        "socket_thermal" | "vr_thermal" | "hbm_thermal" => Some(Throttle::SoftwareThermal),
        "ppt" => Some(Throttle::PowerCap),
        _ => None,
    }
}
