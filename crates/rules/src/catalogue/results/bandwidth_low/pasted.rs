//! The plateau of a pasted table.

use super::{COLLECTIVE, IN_NODE, PASTED};
use crate::analysis::ceiling::Limit;
use crate::analysis::curve;
use crate::analysis::tables::{GradedTable, RateGrade, RateStanding};
use crate::catalogue::prelude::*;
use crate::catalogue::shared::tables::{rates, report_table};

/// Above this, an all-reduce inside a node owes its speed to NVLS.
const FASTER_THAN_WITHOUT_NVLS: BitRate = BitRate::gbit(8.0 * 400.0);

pub(super) fn check(context: &Context, out: &mut Assessor) {
    for (graded, grade) in rates(context) {
        let RateStanding::Against(limit) = &grade.standing else {
            // No hardware explains this of a GPU collective. In host memory, a cache can.
            if graded.is_collective() {
                report_collapse(context, out, graded, "smaller messages are fast");
            }
            continue;
        };
        let share = grade.rate / limit.rate;
        if share >= context.grading.good {
            pass_unless_it_collapses(context, out, graded, grade, limit);
            continue;
        }
        let is_its_rate =
            |(_, link): &&(String, LinkRate)| (context.grading.good..=1.0).contains(&(grade.rate / link.label()));
        if let Some((peer, link)) = graded.hardware.slower_peer.as_ref().filter(is_its_rate) {
            report_table(out, Verdict::Unknown, graded, &PASTED, graded.describe_rate(grade))
                .expected(format!("{} or more, with a peer as fast", graded.show(limit.rate * context.grading.good)))
                .why(format!(
                    "that is all that the {link} port of {peer} carries, so it is good if {peer} was the other end"
                ))
                .suspected();
            continue;
        }
        let (remedy, hint) = if graded.is_collective() {
            let is_in_node = graded.hardware.node_count() == Some(1);
            let has_nvls = is_in_node
                && graded.table.collective == Some(Collective::AllReduce)
                && limit.rate > FASTER_THAN_WITHOUT_NVLS;
            (
                if is_in_node { &IN_NODE } else { &COLLECTIVE },
                has_nvls.then(|| ". About 370 GB/s is what it reaches without NVLS".to_owned()),
            )
        } else {
            (
                &PASTED,
                lookalikes(grade.rate, limit.rate).map(|names| format!(". That is just what {names} would carry")),
            )
        };
        report_table(out, context.grading.verdict(share), graded, remedy, graded.describe_rate(grade))
            .expected(format!("{} or more", graded.show(limit.rate * context.grading.good)))
            .why(format!(
                "{}; {} is {} of that{}",
                limit.sum,
                graded.show(grade.rate),
                percent(share),
                hint.unwrap_or_default()
            ))
            .figures(grade.rate, limit.rate)
            .assuming(&grade.assumptions);
    }
}

fn pass_unless_it_collapses(
    context: &Context,
    out: &mut Assessor,
    graded: &GradedTable,
    grade: &RateGrade,
    limit: &Limit,
) {
    let table = &graded.table;
    let praise = format!(
        "{} is {} of what is expected: {}",
        graded.describe_rate(grade),
        percent(grade.rate / limit.rate),
        limit.sum
    );
    if report_collapse(context, out, graded, &praise) {
        return;
    }
    if let Some((first, last, rate, before)) = curve::trough(&table.rows) {
        report_table(
            out,
            Verdict::Fair,
            graded,
            &PASTED,
            format!("at most {} from {first} to {last}", graded.show(rate)),
        )
        .expected(format!("{}, as at smaller sizes", graded.show(before)))
        .why(format!("{praise}; but those sizes are far slower, as when the library switches to a poor protocol there"))
        .figures(rate, before)
        .suspected();
        return;
    }
    out.pass_with(table.subject(), format!("{}: {praise}", table.name_and_origin())).assuming(&grade.assumptions);
}

/// Returns whether the largest messages are far slower than smaller ones.
fn report_collapse(context: &Context, out: &mut Assessor, graded: &GradedTable, praise: &str) -> bool {
    let rows = &graded.table.rows;
    let Some(((size, rate), plateau)) = curve::collapse(rows).zip(curve::plateau(rows)) else { return false };
    let remedy = if graded.is_collective() { &COLLECTIVE } else { &PASTED };
    report_table(out, context.grading.verdict(rate / plateau), graded, remedy, format!("at most {} from {size} on", graded.show(rate)))
        .expected(format!("{}, as at smaller sizes", graded.show(plateau)))
        .why(format!(
            "{praise}; but large messages get {} of that, as when memory can't stay registered or packets are lost under load",
            percent(rate / plateau)
        ))
        .figures(rate, plateau)
        .suspected();
    true
}

/// The slower slots and links that would carry just this rate. A slot carries between what MaxPayload 128 and 256
/// allow, less a little.
fn lookalikes(rate: BitRate, ceiling: BitRate) -> Option<String> {
    let slots = (1..=5).flat_map(|generation| [16, 8, 4].map(|lanes| PcieLink { generation, lanes }));
    let fits_slot = |slot: &PcieLink| {
        let low = Limit::pcie(*slot, Some(128)).rate * 0.88;
        let high = Limit::pcie(*slot, None).rate * 1.02;
        low <= rate && rate <= high && high < ceiling
    };
    let slots: Vec<String> = slots.filter(fits_slot).map(|slot| slot.to_string()).collect();
    let fits_link = |link: &BitRate| (0.92..=1.0).contains(&(rate / *link)) && *link < ceiling;
    let link = [1.0, 10.0, 25.0, 40.0, 50.0, 100.0, 200.0, 400.0].map(BitRate::gbit).into_iter().find(fits_link);
    let slots = (!slots.is_empty()).then(|| format!("PCIe {}", slots.join(" or ")));
    let names: Vec<String> = slots.into_iter().chain(link.map(|link| format!("a {link} link"))).collect();
    (!names.is_empty()).then(|| names.join(", or "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plateau_names_the_ceiling_that_it_sits_at() {
        let named = |gbit| lookalikes(BitRate::gbit(gbit), BitRate::gbit(198.7));
        assert_eq!(named(110.0).unwrap(), "PCIe gen 3 x16 or gen 4 x8 or gen 5 x4");
        assert!(named(96.8).unwrap().ends_with("or a 100 Gb/s link"));
        assert_eq!(named(150.0), None);
    }
}
