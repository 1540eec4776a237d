//! Tables that no ceiling grades: MPI collectives, memory and storage. They can still be impossible.

use railcheck_model::{BitRate, Evidence, TableKind, Verdict, percent, three_digits};

use super::{Fault, Graded};
use crate::analysis::ceiling::{Framing, Limit};
use crate::analysis::curve;

/// The printed time is a mean over ranks, which can make the traffic look up to 16/9 faster than it was.
const IMPOSSIBLE_FOR_A_MEAN: f64 = 1.8;

pub(super) fn grade(graded: &mut Graded, evidence: &Evidence) {
    let table = graded.table;
    let Some(last) = table.rows.last() else { return };
    if table.test == "all-to-all" {
        all_to_all(graded, evidence);
    }
    let figure = match (curve::plateau(table), table.kind) {
        (Some(rate), TableKind::Memory | TableKind::Storage) => format!("{} GB/s", three_digits(rate.0 / 8e9)),
        (Some(rate), _) => rate.to_string(),
        (None, _) => {
            last.seconds.unwrap_or_default().to_string()
                + &last.bytes.map(|size| format!(" at {size}")).unwrap_or_default()
        }
    };
    if table.title == "GPUD" {
        direct_against_staged(graded, evidence);
    }
    let why = match table.kind {
        TableKind::Memory => "memory bandwidth depends on the number and speed of the channels, and on the threads",
        TableKind::Storage => "storage bandwidth depends on the drives, the file system and the threads",
        _ => "this test's figures depend on the library, the ranks and their places",
    };
    if graded.objections.is_empty() {
        graded.object(
            Fault::NoReference,
            Verdict::Unknown,
            [figure, "a figure from a like system".to_owned(), why.to_owned()],
        );
    }
}

fn direct_against_staged(graded: &mut Graded, evidence: &Evidence) {
    let table = graded.table;
    let is_twin = |other: &&railcheck_model::Table| {
        other.title == "CPU_GPU"
            && (&other.test, other.parallel, other.largest_size())
                == (&table.test, table.parallel, table.largest_size())
    };
    if let Some((direct, staged)) =
        curve::plateau(table).zip(evidence.tables.iter().find(is_twin).and_then(curve::plateau))
    {
        graded.remark(
            "gds-compat-mode",
            format!("the direct path gives {} of the rate of the staged one", percent(direct / staged)),
        );
    }
}

/// With r ranks on each of n nodes, r x r(n-1) messages leave a node, and none can leave faster than its links.
fn all_to_all(graded: &mut Graded, evidence: &Evidence) {
    let setting = graded.setting.clone();
    let (Some(ranks), Some(nodes @ 2..)) = (setting.rank_count(), setting.node_count()) else { return };
    let local = ranks / nodes;
    let messages = f64::from(local) * f64::from(ranks - local);
    let implied =
        graded.table.rows.iter().filter_map(|row| Some((row.bytes?, row.seconds.filter(|time| time.0 > 0.0)?)));
    let implied = implied.map(|(size, time)| (size, time, BitRate(messages * size.0 as f64 * 8.0 / time.0)));
    let Some((size, time, rate)) = implied.max_by(|a, b| a.2.0.total_cmp(&b.2.0)) else { return };
    let raw = evidence
        .tables
        .iter()
        .filter(|table| table.kind == TableKind::Bandwidth && table.protocol.is_some() && !table.bidirectional);
    let measured = raw
        .filter(|table| table.largest_size() >= Some(crate::analysis::bandwidth::SMALLEST_GRADED))
        .filter_map(curve::plateau)
        .map(|rate| rate.0)
        .reduce(f64::max);
    let stated = graded
        .assume("link", setting.link.clone())
        .map(|link| Limit::link(link, setting.layer, Framing::rdma(setting.layer, setting.mtu)));
    let measured =
        measured.map(|rate| Limit { rate: BitRate(rate), sum: format!("the link was measured at {}", BitRate(rate)) });
    let Some(link) = stated.or(measured) else { return };
    graded.assume("ranks", setting.ranks);
    graded.assume("nodes", setting.nodes);
    let link = link.times(graded.assume("adapters a node", setting.nics).unwrap_or(1));
    let sum = format!(
        "{local} x {} messages of {size} leave each node in {time}, which is {rate}; {}",
        ranks - local,
        link.sum
    );
    if rate / link.rate > IMPOSSIBLE_FOR_A_MEAN {
        let observed = format!("{time} at {size}, which can't be {ranks} ranks on {nodes} nodes over this link");
        let why = format!("{sum}. So it had fewer ranks, another placement or a faster link");
        graded.object(
            Fault::Implausible,
            Verdict::Unknown,
            [observed, format!("{} or more", railcheck_model::Seconds(time.0 * (rate / link.rate))), why],
        );
    } else {
        graded.remark(
            "result-implausible",
            format!("plausible, at up to {} of the link: {sum}", percent(rate / link.rate)),
        );
    }
}
