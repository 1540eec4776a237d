//! A plain table of results between nodes: `from,to,value`, with the unit on the value, in the header or just above.

use railcheck_model::{PairRow, PairTable, PairUnit};

use super::{Format, Line, Reader, Role};
use crate::sink::Sink;
use crate::text::{figure, pattern, rate_unit, time_unit};

pub(super) const FORMAT: Format =
    Format { starts: Some(may_be_row), ..Format::new::<Pairs>("pair-results", Role::Guess, &[]) };

pattern!(
    ROW = r#"^[|" ]*([A-Za-z0-9][\w.:-]*)"?(\s*(?:[,;|\t]|<?->)\s*|\s+)"?([A-Za-z0-9][\w.:-]*)"?(?:\s*[,;|:=\t]\s*|\s+)"?(\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?) ?([\w/µμ]*)[\s",;|]*$"#
);

fn may_be_row(text: &str) -> bool {
    let has_brackets = || memchr::memchr2(b'[', b'(', text.as_bytes()).is_some();
    text.len() < 160 && !has_brackets() && text.split_ascii_whitespace().nth(8).is_none() && ROW.is_match(text)
}

#[derive(Default)]
struct Pairs {
    table: PairTable,
    /// What one of the values is worth, in bits a second or in seconds.
    factor: f64,
    any_table: bool,
    only_spaces: bool,
}

fn unit(name: &str) -> Option<(PairUnit, f64)> {
    rate_unit(name)
        .map(|bits| (PairUnit::BitsPerSecond, bits))
        .or(time_unit(name).map(|seconds| (PairUnit::Seconds, seconds)))
}

impl Reader for Pairs {
    fn read(&mut self, line: &Line, sink: &mut Sink) -> bool {
        let Some(row) = line.triggered.then(|| ROW.captures(line.text)).flatten() else { return false };
        // Three words and a number are prose as often as not, unless the words look like hosts.
        let only_spaces = row[2].trim_matches(' ').is_empty();
        let is_host =
            |name: &str| figure(name).is_none() && (!only_spaces || name.contains(|c: char| c.is_ascii_digit()));
        let (own_unit, value) = (unit(&row[5]), figure(&row[4].replace(',', ".")));
        // In a file with commas between the cells, "1,5" is two cells.
        let is_fourth_cell = row[2].contains(',') && row[4].contains(',') && !line.text.contains('"');
        let (Some(value), true) = (
            value,
            is_host(&row[1]) && is_host(&row[3]) && !is_fourth_cell && (row[5].is_empty() || own_unit.is_some()),
        ) else {
            return false;
        };
        if self.table.rows.is_empty() {
            let above = sink.last_unit().and_then(unit);
            (self.table.unit, self.factor) = own_unit.or(above).unwrap_or((PairUnit::Unstated, 1.0));
            (self.table.origin, self.only_spaces) = (sink.origin(line.number), only_spaces);
        }
        let factor = own_unit.filter(|(unit, _)| *unit == self.table.unit).map_or(self.factor, |(_, factor)| factor);
        self.table.origin.lines.iter_mut().for_each(|lines| lines[1] = line.number);
        if row[1] != row[3] && sink.admit_row() {
            self.table.rows.push(PairRow { from: row[1].to_owned(), to: row[3].to_owned(), value: value * factor });
        }
        true
    }

    fn finish(&mut self, sink: &mut Sink) -> bool {
        let table = std::mem::take(&mut self.table);
        let [first, last] = table.origin.lines.unwrap_or_default();
        // Rows that are scattered through a log only look like a table.
        if table.rows.len() >= if self.only_spaces { 3 } else { 2 } && last - first < 4 * table.rows.len() {
            sink.pair_table(table);
            self.any_table = true;
        }
        self.any_table
    }
}
