//! The partners of a soak, which change with each turn.

use super::Pair;

/// Each member sends to one and receives from another. Every directed pair has its turn before any has a second, and
/// near and far partners come early alike.
pub fn ring(members: usize, turn: usize) -> impl Iterator<Item = Pair> {
    const GOLDEN_SECTION: f64 = 0.618;
    let shifts = members.saturating_sub(1).max(1);
    let is_coprime =
        |stride: &usize| (2..=*stride).all(|factor| !stride.is_multiple_of(factor) || !shifts.is_multiple_of(factor));
    let stride =
        ((shifts as f64 * GOLDEN_SECTION) as usize..).find(|stride| *stride > 0 && is_coprime(stride)).unwrap_or(1);
    let shift = 1 + turn * stride % shifts;
    (0..members).map(move |from| (from, (from + shift) % members)).filter(|(from, to)| from != to)
}

/// Of this size, or a little more where that does not divide the members.
pub fn shuffled_groups(members: usize, size: usize, turn: usize) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..members).collect();
    order.sort_by_key(|member| xxhash_rust::xxh3::xxh3_64_with_seed(&member.to_le_bytes(), turn as u64));
    let count = (members / size).max(1).min(members);
    (0..count).map(|group| order.iter().copied().skip(group).step_by(count).collect()).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_ring_loads_everyone_and_comes_to_every_pair() {
        assert_eq!(ring(1, 3).count() + ring(0, 0).count(), 0);
        for members in 2..30 {
            let pairs: BTreeSet<Pair> = (0..members - 1).flat_map(|turn| ring(members, turn)).collect();
            assert_eq!(pairs.len(), members * (members - 1));
        }
    }

    #[test]
    fn groups_have_everyone_once_and_change() {
        let groups = shuffled_groups(7, 2, 0);
        assert_eq!(groups.iter().map(Vec::len).collect::<Vec<_>>(), [3, 2, 2]);
        assert_eq!(groups.concat().into_iter().collect::<BTreeSet<_>>().len(), 7);
        assert_ne!(groups, shuffled_groups(7, 2, 1));
    }
}
