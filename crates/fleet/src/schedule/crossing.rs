//! Pairs that cross the spine, for the rounds that a screen has left once every member has passed.

use std::collections::{BTreeMap, HashSet};

use railcheck_model::Socket;
use railcheck_rules::{RailBandwidth, Routes};

use super::pairing::OpenRound;

/// Without routes, more rounds would still cover only a few uplinks.
pub(super) const MOST_BLIND_ROUNDS: usize = 2;
/// For each member. A leaf has a few dozen uplinks, and each partner's route takes one.
const PARTNERS_TRIED: usize = 128;

/// Pairs whose routes cross links that no fast flow has crossed yet, and never a link of another pair.
pub(super) fn book_by_routes(round: &mut OpenRound, known: &RailBandwidth, routes: &Routes, turn: usize) {
    let proven: HashSet<Socket> = known.fast_paths().filter_map(|(from, to)| routes.hops(from, to)).flatten().collect();
    let mut free: Vec<usize> =
        round.order.iter().copied().filter(|member| known.blame.cleared[*member] && round.is_free(*member)).collect();
    // Seeded, since a resumed run has to book the same pairs.
    let mut random = fastrand::Rng::with_seed(turn as u64);
    random.shuffle(&mut free);
    while let Some(member) = free.pop() {
        let first = random.usize(..free.len().max(1));
        let places = (first..free.len()).chain(0..first).take(PARTNERS_TRIED);
        let choices = places.filter_map(|place| Some((place, round.hops(member, free[place])?)));
        let gain = |hops: &[Socket]| hops.iter().filter(|hop| !proven.contains(hop)).count();
        let best =
            choices.filter(|(_, hops)| gain(hops) > 0 && !round.collides(hops)).max_by_key(|(_, hops)| gain(hops));
        if let Some((place, _)) = best {
            round.book(member, free.swap_remove(place));
        }
    }
}

/// One member of each leaf, so that no two flows share an uplink. Each turn takes other members, and so other routes.
pub(super) fn book(round: &mut OpenRound, known: &RailBandwidth, turn: usize) {
    let mut leaves: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for &member in round.order.iter().filter(|member| known.blame.cleared[**member]) {
        known
            .leaves
            .get(member)
            .copied()
            .flatten()
            .into_iter()
            .for_each(|leaf| leaves.entry(leaf).or_default().push(member));
    }
    let mut chosen: Vec<usize> = leaves.values().map(|members| members[turn % members.len()]).collect();
    let shift = turn % chosen.len().max(1);
    chosen.rotate_left(shift);
    for pair in chosen.chunks_exact(2) {
        if !round.partners_of(pair[0]).contains(&pair[1]) {
            round.book(pair[0], pair[1]);
        }
    }
}

#[cfg(test)]
mod tests {
    use railcheck_model::*;

    use crate::schedule::Schedule;

    #[test]
    fn a_healthy_screen_goes_on_across_the_spine_with_one_flow_on_each_leaf() {
        let members: Vec<Endpoint> =
            (0..8).map(|node| Endpoint { node: format!("n{node}"), ..Endpoint::default() }).collect();
        let host = |node: usize| FabricDevice {
            name: format!("n{node}"),
            ports: [(1, FabricPort { peer: Some((8 + node / 2, 1)), ..FabricPort::default() })].into(),
            ..FabricDevice::default()
        };
        let devices =
            (0..8).map(host).chain(vec![FabricDevice { is_switch: true, ..FabricDevice::default() }; 4]).collect();
        let mut evidence =
            Evidence { fabric: Some(Box::new(Fabric { devices, ..Fabric::default() })), ..Evidence::default() };
        let rail = Rail {
            protocol: Protocol::Rdma,
            name: String::new(),
            members: members.clone(),
            guessed: false,
            fallback: false,
        };
        let (test, none) = (TestKind::Bandwidth, Seconds(0.0));
        let step = Step {
            test,
            model: Model::Screen,
            rounds: 1,
            retests: 3,
            pairs: 4,
            duration: none,
            sweep_bytes: Vec::new(),
            seconds: none,
        };
        let (mut schedule, mut rounds) =
            (Schedule::new(&step, &rail, &TestOptions::default(), &evidence, Grading::default()), Vec::new());
        while let Some(round) = schedule.next(&evidence) {
            let recorder = Recorder::new(
                Metric::Bandwidth,
                Conditions { round: 1, competing: 1, ..Conditions::of_link(LinkTest::Bandwidth, rail.protocol, None) },
                Source::Live,
                None,
            );
            for (from, to) in round.pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
                let outcome = Outcome::Measured(Reading { rate: Some(BitRate::gbit(97.0)), ..Reading::default() });
                evidence.observations.push(recorder.flow(
                    members[from].clone().into(),
                    members[to].clone().into(),
                    Bytes::mib(1),
                    outcome,
                ));
            }
            rounds.push(round.pairs);
        }
        assert_eq!(rounds[1..], [[(3, 5), (1, 7)], [(4, 6), (0, 2)]]);
    }
}
