//! The rounds of each test and their time, fitted to a budget.

use railcheck_fleet::schedule::{
    MESH_RETESTS, SAMPLED_ROUNDS, SCREEN_ROUNDS, is_one_rail_at_a_time, mesh_rounds, screen_rounds,
};
use railcheck_model::*;

use super::settings::chosen_for;

/// Opening, connecting and closing the tests of one launch.
const LAUNCH_OVERHEAD: f64 = 0.1;
const BANDWIDTH_DURATION: Seconds = Seconds(2.0);
/// A full mesh of more nodes than this measures each of them hundreds of times, and so each pair more briefly.
const LARGE_MESH_NODES: usize = 128;
const LARGE_MESH_DURATION: Seconds = Seconds(1.0);
const LATENCY_DURATION: Seconds = Seconds(0.2);
/// Of the smaller sizes of a sweep, and the least that a budget cuts a bandwidth test to.
const SHORT_DURATION: Seconds = Seconds(0.5);
const MPI_LAUNCH_AND_SWEEPS: f64 = 6.0;
/// Starting CUDA and NCCL, and one operation's sizes. Splitting a faulty group takes more.
const WORK_LAUNCH: f64 = 20.0;
const WORK_SWEEP: f64 = 4.0;
/// Two rounds of neighbours and one across.
const FEWEST_SAMPLED_ROUNDS: usize = 3;

/// A sweep's smaller sizes are not graded, so they are kept short unless the user chose a duration.
pub(super) fn sweep_duration(request: &ClusterRequest, step: &Step) -> Seconds {
    request.test.duration.unwrap_or(Seconds(step.duration.0.min(SHORT_DURATION.0)))
}

/// Rails that must take turns at a latency test share its time, unless the user chose that.
pub(super) fn shared_between(request: &ClusterRequest, step: &Step, turns: usize) -> Step {
    let is_default = chosen_for(request, step.test).is_none_or(|options| options.duration.is_none());
    let turns = if step.test == TestKind::Latency && is_default { turns.max(1) } else { 1 };
    Step { duration: Seconds(step.duration.0 / turns as f64), ..step.clone() }
}

/// The latency of a write is timed by watching its last byte, which the CPU can't do in a GPU.
pub(super) fn repeats_in_gpus(request: &ClusterRequest, step: &Step) -> bool {
    request.test.gdr && (step.test != TestKind::Latency || request.test.operation != Operation::Write)
}

/// The launches of a round, for each size.
fn directions(request: &ClusterRequest, step: &Step) -> usize {
    let is_one_launch = step.model == Model::ManyToMany || request.test.bidirectional;
    let ways = if step.test == TestKind::Bandwidth && !is_one_launch { 2 } else { 1 };
    if repeats_in_gpus(request, step) { 2 * ways } else { ways }
}

pub(super) fn round_time(request: &ClusterRequest, step: &Step, is_retest: bool) -> f64 {
    let launch =
        |duration: Seconds| duration.0 + railcheck_bench::warm_up(duration.duration()).as_secs_f64() + LAUNCH_OVERHEAD;
    let smaller_sizes = if is_retest { 0 } else { step.sweep_bytes.len() };
    directions(request, step) as f64
        * (launch(step.duration) + smaller_sizes as f64 * launch(sweep_duration(request, step)))
}

fn time(request: &ClusterRequest, step: &Step) -> f64 {
    match step.test.method() {
        Method::Pairs(_) => {
            step.rounds as f64 * round_time(request, step, false)
                + step.retests as f64 * round_time(request, step, true)
        }
        // Three phases of a ring, each with its warm-up.
        Method::MpiJob => MPI_LAUNCH_AND_SWEEPS + 4.0 * step.duration.0,
        Method::CollectiveJob | Method::InsideNode(_) => {
            WORK_LAUNCH + WORK_SWEEP * request.work.operations.len().max(1) as f64
        }
    }
}

pub fn plan(request: &ClusterRequest, nodes: usize, rails: usize, budget: Option<Seconds>) -> Plan {
    let whole: Vec<Step> = request.tests().into_iter().map(|test| step(request, test, nodes)).collect();
    let mut steps = whole.clone();
    // MPI runs once, on whatever rails it picks. Under a budget it gets the time that the links leave.
    let links = steps.partition_point(|step| step.test.link_test().is_some());
    let turns = |step: &Step| if is_one_rail_at_a_time(step, nodes) { rails as f64 } else { rails.min(1) as f64 };
    if let Some(budget) = budget {
        let most_turns = steps[..links].iter().map(turns).fold(1.0, f64::max);
        fit(request, &mut steps[..links], budget.0 / most_turns);
    }
    steps.iter_mut().for_each(|step| step.seconds = Seconds(time(request, step)));
    let on_links: f64 = steps[..links].iter().map(|step| step.seconds.0 * turns(step)).sum();
    let on_mpi: f64 = steps[links..].iter().map(|step| step.seconds.0).sum();
    let soak = super::soak::planned_time(request);
    let whole_request = Request::Cluster(Box::new(request.clone()));
    Plan {
        command: whole_request.command(),
        target: whole_request.target(),
        via: request.via.or((!request.nodes.is_empty()).then_some(Via::Ssh)),
        nodes,
        rails,
        soak,
        seconds: Seconds(
            soak.unwrap_or_default().0
                + on_links
                + budget.map_or(on_mpi, |budget| on_mpi.min((budget.0 - on_links).max(0.0))),
        ),
        budget,
        skipped: steps.iter().zip(&whole).flat_map(|(step, whole)| left_out(step, whole, nodes)).collect(),
        cut_by_budget: steps
            .iter()
            .zip(&whole)
            .any(|(step, whole)| step.rounds < whole.rounds || step.retests < whole.retests),
        steps,
    }
}

fn step(request: &ClusterRequest, test: TestKind, nodes: usize) -> Step {
    let (options, chosen) = (&request.test, chosen_for(request, test));
    let is_whole_test =
        request.command == ClusterCommand::Test(test) && matches!(test, TestKind::Reach | TestKind::Latency);
    let model = options.model.unwrap_or(if is_whole_test { Model::FullMesh } else { Model::Screen });
    let (clients, servers) = (options.clients.len(), options.servers.len());
    let shared = options.clients.iter().filter(|client| options.servers.contains(client)).count();
    let (rounds, retests, pairs) = match (model, test) {
        _ if nodes < 2 => (1, 0, 1),
        _ if test.link_test().is_none() => (1, 0, nodes / 2),
        (Model::ManyToMany, TestKind::Bandwidth) => (1, 0, clients * servers - shared),
        // Filling each round greedily may take up to this many.
        (Model::ManyToMany, _) => {
            ((clients + servers + 2 * shared - 1).min(clients * servers), 0, clients.min(servers))
        }
        (Model::Screen, TestKind::Bandwidth) => (1, screen_rounds(nodes) - 1, nodes / 2),
        (Model::Screen, _) => (mesh_rounds(nodes, test).min(SAMPLED_ROUNDS), 0, nodes / 2),
        (Model::FullMesh, TestKind::Bandwidth) => (mesh_rounds(nodes, test), MESH_RETESTS.min(nodes), nodes / 2),
        (Model::FullMesh, _) => (mesh_rounds(nodes, test), 0, nodes / 2),
    };
    let duration = match test {
        TestKind::Bandwidth if model == Model::FullMesh && nodes > LARGE_MESH_NODES => {
            options.duration.unwrap_or(LARGE_MESH_DURATION)
        }
        TestKind::Bandwidth => options.duration.unwrap_or(BANDWIDTH_DURATION),
        TestKind::Latency => chosen.and_then(|options| options.duration).unwrap_or(LATENCY_DURATION),
        TestKind::Mpi => options.duration.unwrap_or(super::mpi::DURATION),
        _ => Seconds(0.0),
    };
    let doublings =
        std::iter::successors(chosen.and_then(|options| options.sweep_from), |size| size.0.checked_mul(2).map(Bytes));
    let sweep_bytes = doublings.take_while(|size| Some(*size) < options.size).collect();
    Step { test, model, rounds, retests, pairs, duration, sweep_bytes, seconds: Seconds(0.0) }
}

/// Gives up what costs the least certainty first: time for each measurement, then pairs, and retests last.
fn fit(request: &ClusterRequest, steps: &mut [Step], seconds: f64) {
    let is_over = |steps: &[Step]| steps.iter().map(|step| time(request, step)).sum::<f64>() > seconds;
    let shorten = |step: &mut Step| {
        let can = step.test == TestKind::Bandwidth && request.test.duration.is_none() && step.duration > SHORT_DURATION;
        if can {
            step.duration.0 -= 0.25;
        }
        can
    };
    let lower = |count: &mut usize, fewest: usize| {
        let can = *count > fewest;
        if can {
            *count -= 1;
        }
        can
    };

    let savings: [&dyn Fn(&mut Step) -> bool; 5] = [
        &shorten,
        &|step| lower(&mut step.rounds, FEWEST_SAMPLED_ROUNDS),
        &|step| lower(&mut step.retests, SCREEN_ROUNDS - 1),
        &|step| lower(&mut step.rounds, 1),
        &|step| lower(&mut step.retests, 0),
    ];
    for saving in savings {
        while is_over(steps) && steps.iter_mut().map(saving).filter(|saved| *saved).count() > 0 {}
    }
}

/// `whole` is the step as it would be without a budget.
fn left_out(step: &Step, whole: &Step, nodes: usize) -> Vec<Skipped> {
    let (test, all) = (step.test, mesh_rounds(nodes, step.test));
    let why = match (step.model, test) {
        _ if test.link_test().is_none() => None,
        _ if step.rounds < whole.rounds => {
            Some(format!("the budget allows {} of {} rounds", step.rounds, whole.rounds))
        }
        (Model::Screen, TestKind::Bandwidth) if nodes > 2 => Some(
            "each node meets a few partners, so a fault of one pair can be missed; `--model fullmesh` tests them all"
                .to_owned(),
        ),
        (Model::Screen, _) if step.rounds < all => Some(format!(
            "pairs are sampled, up to {} partners for each node; `railcheck test {test}` covers them all",
            step.rounds
        )),
        _ => None,
    };
    let retests = (step.retests < whole.retests).then(|| {
        Skipped::new("retests", format!("the budget allows {} of {} rounds of them", step.retests, whole.retests))
    });
    why.map(|why| Skipped::new(format!("{test} of every pair"), why)).into_iter().chain(retests).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mesh(budget: Option<f64>) -> Plan {
        let test = TestOptions { model: Some(Model::FullMesh), ..TestOptions::default() };
        plan(
            &ClusterRequest { command: ClusterCommand::Test(TestKind::Bandwidth), test, ..ClusterRequest::default() },
            64,
            2,
            budget.map(Seconds),
        )
    }

    #[test]
    fn eight_rails_take_no_longer_than_one_and_a_mesh_of_512_with_gpus_under_90_minutes() {
        let diagnose = |rails| plan(&ClusterRequest::default(), 16, rails, None).seconds;
        assert_eq!(diagnose(8), diagnose(1));
        let test = TestOptions { model: Some(Model::FullMesh), gdr: true, ..TestOptions::default() };
        assert!(plan(&ClusterRequest { test, ..ClusterRequest::default() }, 512, 8, None).seconds.0 < 90.0 * 60.0);
    }

    #[test]
    fn a_budget_shortens_the_tests_before_it_drops_pairs() {
        let outline = |plan: Plan| (plan.steps[0].rounds, plan.steps[0].duration.0, plan.skipped.len());
        assert_eq!(outline(mesh(None)), (63, 2.0, 0));
        assert_eq!(outline(mesh(Some(210.0))), (63, 1.0, 0));
        assert_eq!(outline(mesh(Some(50.0))), (22, 0.5, 1));
        assert!([5.0, 50.0, 210.0].into_iter().all(|budget| mesh(Some(budget)).seconds.0 <= budget));
    }
}
