//! Looking nodes up in folded host lists without expanding them. The history holds thousands of long ones.

use std::ops::Range;

use crate::hostlist::{patterns, split_number, whole_number};

/// A name's stem, and the count of digits and the value of the number that it ends in.
type Key<'a> = (&'a str, usize, u64);

fn key(name: &str) -> Key<'_> {
    split_number(name).unwrap_or((name, 0, 0))
}

/// The first and the last name of each run in a list that `hostlist::fold` wrote. All names of a run have as many digits.
fn runs(folded: &str) -> Vec<[Key<'_>; 2]> {
    let mut runs = Vec::new();
    for pattern in patterns(folded) {
        let Some((stem, ranges)) = pattern.strip_suffix(']').and_then(|rest| rest.split_once('[')) else {
            runs.push([key(pattern); 2]);
            continue;
        };
        for (first, last) in ranges.split(',').map(|range| range.split_once('-').unwrap_or((range, range))) {
            let Some((mut low, high)) = whole_number(first).zip(whole_number(last)) else { continue };
            for digits in first.len()..=last.len() {
                let too_long = 10u64.pow(digits as u32);
                runs.push([(stem, digits, low), (stem, digits, high.min(too_long - 1))]);
                low = too_long;
            }
        }
    }
    runs
}

/// A name's place among those that a folded list expands to.
pub fn position_in(folded: &str, name: &str) -> Option<usize> {
    let (wanted, mut before) = (key(name), 0);
    for [first, last] in runs(folded) {
        if (first..=last).contains(&wanted) {
            return Some((before + wanted.2 - first.2) as usize);
        }
        before += last.2 - first.2 + 1;
    }
    None
}

/// Nodes in their natural order, each once.
pub struct NodeIndex<'a> {
    names: Vec<&'a str>,
    keys: Vec<Key<'a>>,
}

impl<'a> NodeIndex<'a> {
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut sorted: Vec<(Key, &str)> = names.into_iter().map(|name| (key(name), name)).collect();
        sorted.sort_unstable();
        sorted.dedup();
        let (keys, names) = sorted.into_iter().unzip();
        Self { names, keys }
    }

    pub fn names(&self) -> &[&'a str] {
        &self.names
    }

    /// The places of the nodes that a folded list has.
    pub fn places(&self, folded: &str) -> Vec<Range<usize>> {
        let place = |[first, last]: [Key; 2]| {
            self.keys.partition_point(|key| *key < first)..self.keys.partition_point(|key| *key <= last)
        };
        runs(folded).into_iter().map(place).filter(|places| !places.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::hostlist::{expand, fold};

    const NAME: &str = "[ab][0-9]{0,2}x?";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_the_expanded_list(listed in prop::collection::btree_set(NAME, 1..150), known in prop::collection::vec(NAME, 1..60)) {
            let folded = fold(&listed);
            let expanded = expand(&folded).unwrap();
            let index = NodeIndex::new(known.iter().map(String::as_str));
            let found: Vec<usize> = index.places(&folded).into_iter().flatten().collect();
            for (place, name) in index.names().iter().enumerate() {
                prop_assert_eq!(found.contains(&place), listed.contains(*name));
                prop_assert_eq!(position_in(&folded, name), expanded.iter().position(|other| other == name));
            }
        }
    }
}
