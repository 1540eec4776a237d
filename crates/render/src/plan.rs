//! What `--dry-run` prints.

use railcheck_model::{Method, Model, Plan, Seconds, Step, TestKind, counted};

use crate::fold;
use crate::page::{BOLD, DIM, Layout, PLAIN, Page};

pub fn plan(plan: &Plan, layout: Layout) -> String {
    let mut page = Page::new(layout);
    let via = plan.via.map(|via| format!(" over {via}")).unwrap_or_default();
    let on_rails = plan.steps.iter().any(|step| step.test.link_test().is_some());
    let each = if on_rails { " on each rail" } else { "" };
    page.line(
        DIM,
        &format!("railcheck {} on {}{via} would do this{each}. No node was contacted.", plan.command, plan.target),
    );
    page.blank();
    for step in &plan.steps {
        page.row(&[(PLAIN, &format!("  {:<11}{:>11}  ", step.test, clock(step.seconds)))], PLAIN, &describe(step));
    }
    if let Some(time) = plan.soak {
        page.row(
            &[(PLAIN, &format!("  {:<11}{:>11}  ", "soak", clock(time)))],
            PLAIN,
            "all at once, with a figure each second",
        );
    }
    if !plan.skipped.is_empty() {
        page.blank();
        page.line(BOLD, "Not tested");
        fold::skipped(&plan.skipped).iter().for_each(|line| page.row(&[(DIM, "  - ")], PLAIN, line));
    }
    let fit = match plan.budget {
        Some(budget) if plan.seconds > budget => " That is over the budget, so the run would stop early.",
        Some(_) => " More rails would share the budget.",
        None => " Rails are tested at once.",
    };
    page.blank();
    let (time, rails) = (clock(plan.seconds), counted(plan.rails, "rail"));
    let total = if on_rails {
        format!("At most {time} for {rails}, once the agents have started.{fit}")
    } else {
        format!("About {time}, once the agents have started.")
    };
    page.line(BOLD, &total);
    page.finish()
}

fn describe(step: &Step) -> String {
    let once = match step.test.method() {
        Method::MpiJob => "once, if an MPI is found: latency, bandwidth and all-to-all over a range of sizes",
        Method::CollectiveJob => "once, if the library is found; a faulty group is then bisected, which takes longer",
        Method::InsideNode(_) => "once, inside each node",
        Method::Pairs(_) => return describe_rounds(step),
    };
    once.to_owned()
}

fn describe_rounds(step: &Step) -> String {
    let at_once = counted(step.pairs, if step.model == Model::ManyToMany { "flow" } else { "pair" });
    let parts = [
        Some(format!("{}: {} of {at_once}", step.model, counted(step.rounds, "round"))),
        (step.test != TestKind::Reach).then(|| format!("{} per measurement", step.duration)),
        step.sweep_bytes.first().map(|first| format!("{} from {first}", counted(step.sweep_bytes.len() + 1, "size"))),
        (step.retests > 0).then(|| format!("up to {} of retests", counted(step.retests, "round"))),
    ];
    parts.into_iter().flatten().collect::<Vec<String>>().join(", ")
}

fn clock(time: Seconds) -> String {
    match time.0.ceil() as u64 {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}
