//! The file `gpu_metrics`: a binary record that starts with its size and its version. The layouts are those of
//! kgd_pp_interface.h in Linux. A field that the firmware does not fill has all its bits set.

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Metrics {
    pub residencies: Option<Residencies>,
    pub xgmi_lanes: Option<u32>,
    pub xgmi_lane_gbit: Option<u32>,
    /// Up, and down.
    pub xgmi_links: Option<[u32; 2]>,
    pub pcie_replays: Option<u64>,
}

/// The firmware counts its cycles, and those in which each limit held the clocks down.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Residencies {
    pub cycles: u64,
    /// The PROCHOT signal, by which the board slows the GPU.
    pub external: u64,
    pub power: u64,
    /// Of the socket, its voltage regulators and its memory.
    pub heat: [u64; 3],
}

/// Values of enum amdgpu_metrics_attr_id. The residencies follow their count of cycles.
const CYCLES: u64 = 9;
const XGMI_WIDTH: u64 = 18;
const XGMI_SPEED: u64 = 19;
const PCIE_REPLAYS: u64 = 25;
const XGMI_STATUS: u64 = 31;

/// Where a field's values lie in the record.
struct Field {
    id: u64,
    offset: usize,
    width: usize,
    count: usize,
}

fn integer(record: &[u8], offset: usize, width: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    bytes.get_mut(..width)?.copy_from_slice(record.get(offset..offset + width)?);
    Some(u64::from_le_bytes(bytes))
}

/// Versions 1.4 to 1.8. Those before them, of MI200 and Radeon, have none of these fields.
fn fixed_fields(revision: u8) -> Vec<Field> {
    let (cycles, xgmi, replays, status) = match revision {
        4 => (None, 52, 88, None),
        5 => (None, 116, 152, None),
        6 => (Some(32), 64, 104, None),
        7 | 8 => (Some(40), 72, 112, Some(264)),
        _ => return Vec::new(),
    };
    let one = |id: u64, offset: usize, width: usize| Field { id, offset, width, count: 1 };
    let mut fields = vec![one(XGMI_WIDTH, xgmi, 2), one(XGMI_SPEED, xgmi + 2, 2), one(PCIE_REPLAYS, replays, 8)];
    fields.extend(status.map(|offset| Field { id: XGMI_STATUS, offset, width: 2, count: 8 }));
    if let Some(first) = cycles {
        fields.extend((0..6).map(|place| one(CYCLES + place as u64, first + 4 * place, 4)));
    }
    fields
}

/// Version 1.9 is packed, and each field follows a word with its type, its id and its number of values.
fn described_fields(record: &[u8]) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut offset = 8;
    for _ in 0..integer(record, 4, 4).unwrap_or(0) {
        let Some(word) = integer(record, offset, 8) else { break };
        // The types are the unsigned and the signed integer of each width.
        let width = 1 << (word >> 21 & 7);
        let count = (word & 0x3ff) as usize;
        fields.push(Field { id: word >> 10 & 0x3ff, offset: offset + 8, width, count });
        offset += 8 + width * count;
    }
    fields
}

impl Metrics {
    /// An unknown version gives no values.
    pub(super) fn parse(record: &[u8]) -> Self {
        let fields = match record {
            [_, _, 1, 9, ..] => described_fields(record),
            [_, _, 1, revision, ..] => fixed_fields(*revision),
            _ => Vec::new(),
        };
        let values = |id: u64| -> Vec<u64> {
            let Some(field) = fields.iter().find(|field| field.id == id) else { return Vec::new() };
            let all = (0..field.count).filter_map(|at| integer(record, field.offset + at * field.width, field.width));
            all.filter(|value| value.count_ones() as usize != 8 * field.width).collect()
        };
        let value = |id: u64| values(id).first().copied();
        let positive = |id: u64| value(id).filter(|value| *value > 0).and_then(|value| value.try_into().ok());
        // A virtual function reads 2, for "not available".
        let links = [1, 0].map(|state| values(XGMI_STATUS).into_iter().filter(|own| *own == state).count() as u32);
        let residencies = || {
            Some(Residencies {
                cycles: value(CYCLES)?,
                external: value(CYCLES + 1)?,
                power: value(CYCLES + 2)?,
                heat: [value(CYCLES + 3)?, value(CYCLES + 4)?, value(CYCLES + 5)?],
            })
        };
        Self {
            residencies: residencies(),
            xgmi_lanes: positive(XGMI_WIDTH),
            xgmi_lane_gbit: positive(XGMI_SPEED),
            xgmi_links: (links != [0, 0]).then_some(links),
            pcie_replays: value(PCIE_REPLAYS),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(fields: &[(u64, u64, &[u64])]) -> Vec<u8> {
        let mut record = vec![0, 0, 1, 9, fields.len() as u8, 0, 0, 0];
        for (id, kind, values) in fields {
            record.extend((6 << 24 | kind << 20 | id << 10 | values.len() as u64).to_le_bytes());
            values.iter().for_each(|value| record.extend(&value.to_le_bytes()[..1 << (kind / 2)]));
        }
        record
    }

    #[test]
    fn a_record_that_describes_itself_is_read_past_unknown_fields_and_up_to_where_it_is_cut() {
        let record = described(&[
            (900, 1, &[7, 7, 7]),
            (XGMI_WIDTH, 2, &[16]),
            (PCIE_REPLAYS, 6, &[u64::MAX]),
            (XGMI_STATUS, 2, &[0xffff, 1, 1, 0, 1, 1, 1, 1]),
        ]);
        let wanted = Metrics { xgmi_lanes: Some(16), xgmi_links: Some([6, 1]), ..Metrics::default() };
        assert_eq!(Metrics::parse(&record), wanted);
        assert!((0..record.len() - 1).all(|end| Metrics::parse(&record[..end]) != wanted));
        assert_eq!(Metrics::parse(&described(&[(XGMI_STATUS, 2, &[2; 8])])).xgmi_links, None);
    }

    #[test]
    fn an_unknown_version_gives_nothing() {
        for version in [[1, 3], [1, 10], [2, 7]] {
            assert_eq!(Metrics::parse(&[&[0, 0], &version[..], &[1; 600]].concat()), Metrics::default());
        }
    }
}
