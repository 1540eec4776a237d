//! Whose the dips of a soak are. A node that is at fault is in its dips whoever its partners are.

use std::collections::BTreeMap;

use jiff::Timestamp;
use railcheck_model::*;

use super::starvation;

/// A dip under this share is deep.
pub(crate) const DEEP_SHARE: f64 = 0.65;
/// Seconds. Less than this is a stall that any machine has now and then.
const LASTING: u32 = 3;
/// Of all seconds. Short stalls that add up to this much are reported too.
const FREQUENT_SHARE: f64 = 0.01;
const FREQUENT_COUNT: usize = 5;
/// A busy core does not slow a test by more than this from one second to the next.
const LEAST_SHARE_OF_A_BUSY_CORE: f64 = 0.4;
/// That some healthy member of a rail has as many dips by chance.
const MOST_CHANCE: f64 = 0.01;
const MOST_NAMED: usize = 64;
/// With more, they are one finding.
const MOST_GROUPS: usize = 3;

pub(crate) struct SoakCase<'a> {
    pub soak: &'a Soak,
    pub unsteady: Vec<Unsteady<'a>>,
    /// Deep ones in which the test itself had no core, if they are too many to pass over.
    pub starved: Vec<&'a Dip>,
    /// Turns of paths that were slow throughout, with no node in common.
    pub slow_turns: usize,
}

pub(crate) struct Unsteady<'a> {
    pub extent: Extent,
    pub dips: Vec<&'a Dip>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Track(usize),
    /// All its dips are of the same partners, which can't be told apart.
    Partners,
    Rail,
}

impl Unsteady<'_> {
    /// Dips that overlap, or that only a change of partners parts, are one.
    pub(crate) fn episodes(&self) -> Vec<[Timestamp; 2]> {
        const PAUSE: f64 = 2.5;
        let mut spans: Vec<[Timestamp; 2]> = self.dips.iter().map(|dip| [dip.start, dip.end()]).collect();
        spans.sort();
        spans.dedup_by(|next, last| {
            let is_same = seconds_between(last[1], next[0]).0 < PAUSE;
            if is_same {
                last[1] = last[1].max(next[1]);
            }
            is_same
        });
        spans
    }

    /// Under load, so without the pauses between turns.
    pub(crate) fn duration(&self) -> Seconds {
        let mut spans: Vec<[Timestamp; 2]> = self.dips.iter().map(|dip| [dip.start, dip.end()]).collect();
        spans.sort();
        let mut counted_until = Timestamp::MIN;
        let new_part = |[start, end]: [Timestamp; 2]| {
            let from = start.max(counted_until);
            counted_until = counted_until.max(end);
            seconds_between(from, end).0.max(0.0)
        };
        Seconds(spans.into_iter().map(new_part).sum::<f64>().floor())
    }

    /// The dip that is in the middle by its depth, with each second counted.
    pub(crate) fn typical(&self) -> &Dip {
        let mut dips = self.dips.clone();
        dips.sort_by(|a, b| a.share().total_cmp(&b.share()));
        let (half, mut counted) = (seconds_of(&dips) / 2.0, 0.0);
        let is_past_half = |dip: &&Dip| {
            counted += f64::from(dip.seconds);
            counted >= half
        };
        dips.iter().copied().find(is_past_half).unwrap_or(dips[0])
    }

    pub(crate) fn tracks(&self) -> Vec<usize> {
        match self.extent {
            Extent::Track(track) => vec![track],
            Extent::Partners | Extent::Rail => {
                let all: std::collections::BTreeSet<usize> =
                    self.dips.iter().flat_map(|dip| dip.ends.clone()).collect();
                all.into_iter().collect()
            }
        }
    }
}

fn seconds_of(dips: &[&Dip]) -> f64 {
    dips.iter().map(|dip| f64::from(dip.seconds)).sum()
}

fn is_starved(dip: &Dip) -> bool {
    starvation::explains(dip.cpu_wait.into(), dip.share())
        || (dip.is_cpu_bound && dip.share() >= LEAST_SHARE_OF_A_BUSY_CORE)
}

pub(crate) fn is_corrupt(dip: &Dip) -> bool {
    dip.failure.as_ref().is_some_and(|failure| failure.cause == Cause::Corrupt)
}

impl<'a> SoakCase<'a> {
    pub(crate) fn of(evidence: &'a Evidence) -> Option<Self> {
        let soak = evidence.soak.as_deref().filter(|soak| soak.is_consistent())?;
        let mut case = Self { soak, unsteady: Vec::new(), starved: Vec::new(), slow_turns: 0 };
        let mut by_rail: BTreeMap<&str, Vec<&Dip>> = BTreeMap::new();
        for dip in soak.dips.iter().filter(|dip| !is_corrupt(dip)) {
            if is_starved(dip) {
                case.starved.extend((dip.share() < DEEP_SHARE).then_some(dip));
            } else if dip.share() < DEEP_SHARE || dip.seconds >= LASTING || (dip.is_whole_turn && dip.seconds > 1) {
                by_rail.entry(&soak.tracks[dip.ends[0]].rail).or_default().push(dip);
            }
        }
        for (rail, dips) in by_rail {
            case.judge_rail(soak.tracks.iter().filter(|track| track.rail == rail).count(), dips);
        }
        if !case.are_frequent(&case.starved, soak.tracks.len()) {
            case.starved.clear();
        }
        Some(case)
    }

    fn are_frequent(&self, dips: &[&Dip], members: usize) -> bool {
        dips.len() >= FREQUENT_COUNT
            && seconds_of(dips) >= FREQUENT_SHARE * f64::from(self.soak.seconds) * members as f64
    }

    fn judge_rail(&mut self, members: usize, mut dips: Vec<&'a Dip>) {
        // Short stalls and slow paths come everywhere, and would hide a node's long dips among them.
        let kinds: [fn(&Dip) -> bool; 3] = [|dip| dip.seconds > 1 && dip.has_changed, |dip| dip.has_changed, |_| true];
        let mut unnamed = members;
        for is_of_kind in kinds {
            let ends: Vec<&[usize]> = dips.iter().filter(|dip| is_of_kind(dip)).map(|dip| &dip.ends[..]).collect();
            for track in common_ends(unnamed, ends) {
                let own = Unsteady {
                    extent: Extent::Track(track),
                    dips: dips.extract_if(.., |dip| dip.ends.contains(&track)).collect(),
                };
                let has_failed = own.dips.iter().any(|dip| dip.failure.is_some());
                let is_lasting = own.duration().0 >= LASTING.into();
                if has_failed || (is_lasting && is_too_much_for_chance(&own.dips, unnamed)) {
                    self.unsteady.push(own);
                    unnamed -= 1;
                } else if is_lasting {
                    dips.extend(own.dips);
                }
            }
        }
        // With two members there is no other path that could be faster.
        let is_of_its_path = |dip: &mut &Dip| dip.is_whole_turn && !dip.has_changed && members > dip.ends.len();
        self.slow_turns += dips.extract_if(.., is_of_its_path).count();
        dips.retain(|dip| dip.share() < DEEP_SHARE || (dip.is_whole_turn && dip.has_changed));
        if !self.are_frequent(&dips, members) {
            dips.retain(|dip| dip.seconds >= LASTING || dip.failure.is_some());
        }
        let mut groups: BTreeMap<Vec<usize>, Vec<&Dip>> = BTreeMap::new();
        for dip in &dips {
            let mut ends = dip.ends.clone();
            ends.sort_unstable();
            groups.entry(ends).or_default().push(dip);
        }
        if groups.len() > MOST_GROUPS.min(members - 1).max(1) {
            self.unsteady.push(Unsteady { extent: Extent::Rail, dips });
        } else {
            self.unsteady.extend(groups.into_values().map(|dips| Unsteady { extent: Extent::Partners, dips }));
        }
    }
}

/// Among few members, a handful of short stalls often have one in common. So each second's worth of lost work counts as
/// one draw of a group.
fn is_too_much_for_chance(dips: &[&Dip], members: usize) -> bool {
    let size = dips.iter().map(|dip| dip.ends.len()).min().unwrap_or(0);
    let lost: f64 = dips.iter().map(|dip| f64::from(dip.seconds) * (1.0 - dip.share())).sum();
    size == 1 || (size as f64 / members as f64).powf(lost) * (members as f64) < MOST_CHANCE
}

/// The members that are in more of these groups than chance allows, given how often the others are. Those of one
/// member need no such proof.
pub(crate) fn common_ends(members: usize, mut groups: Vec<&[usize]>) -> Vec<usize> {
    let size = groups.iter().map(|group| group.len()).min().unwrap_or(0);
    let mut chosen = Vec::new();
    let mut named = 0;
    while size == 1 || (chosen.len() < MOST_NAMED && 2 * (chosen.len() + 1) < members) {
        let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
        groups.iter().flat_map(|group| *group).for_each(|end| *counts.entry(*end).or_default() += 1);
        let Some((member, _)) = counts.into_iter().max_by_key(|(_, count)| *count) else { break };
        let own: Vec<&[usize]> = groups.extract_if(.., |group| group.contains(&member)).collect();
        let is_always_there = |other: &usize| *other != member && own.iter().all(|group| group.contains(other));
        let Some(spare) = members.checked_sub(chosen.len() + size) else { break };
        if own[0].iter().any(is_always_there) || (spare == 0 && size > 1) {
            break;
        }
        chosen.push(member);
        // Among the members that are left, there are `size / spare` times as many groups with this one as without it.
        if size == 1
            || chance_of(own.len(), (groups.len() * size) as f64 / spare as f64) * (members as f64) < MOST_CHANCE
        {
            named = chosen.len();
        }
    }
    chosen.truncate(named);
    chosen
}

/// Of this many events or more, where `mean` are expected: Chernoff's bound on Poisson's tail, which errs on the high side.
fn chance_of(count: usize, mean: f64) -> f64 {
    let count = count as f64;
    if count <= mean { 1.0 } else { (count - mean + count * (mean / count).ln()).exp() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(members: usize, pairs: &[[usize; 2]]) -> Vec<usize> {
        common_ends(members, pairs.iter().map(|pair| &pair[..]).collect())
    }

    #[test]
    fn it_takes_two_partners_and_a_quiet_rest() {
        assert_eq!(named(4, &[[0, 2], [2, 3]]), [2]);
        assert_eq!(named(4, &[[0, 2], [2, 0]]), [0; 0]);
        assert_eq!(named(8, &[[0, 2], [2, 3], [2, 4], [5, 6], [7, 5]]), [2, 5]);
        // Two leaves with a slow link between them.
        assert_eq!(named(4, &[[0, 2], [0, 3], [1, 2], [1, 3]].repeat(50)), [0; 0]);
    }

    #[test]
    fn dips_that_fall_at_random_name_next_to_nobody() {
        let mut random = fastrand::Rng::with_seed(19);
        let mut has_blame = |members: usize, count: usize| {
            let mut pair = |_| {
                let from = random.usize(..members);
                [from, (from + random.usize(1..members)) % members]
            };
            !named(members, &(0..count).map(&mut pair).collect::<Vec<_>>()).is_empty()
        };
        let cases = [(8, 30), (16, 100), (64, 20), (64, 500), (512, 200)];
        assert!(cases.repeat(40).into_iter().filter(|(members, count)| has_blame(*members, *count)).count() <= 2);
    }
}
