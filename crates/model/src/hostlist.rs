//! Host lists in Slurm's syntax: `gpu[01-16,20],login1`.

use std::collections::{BTreeMap, HashSet};

pub const MAX_HOSTS: usize = 65_536;
const MAX_NAME_LENGTH: usize = 253;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum HostListError {
    #[error("the host list is empty")]
    Empty,
    #[error("the host list names more than {MAX_HOSTS} hosts")]
    TooMany,
    #[error("the brackets in '{0}' do not match")]
    Brackets(String),
    #[error("'{0}' is not a number or a rising range such as 01-16")]
    Range(String),
    #[error("'{0}' is not a host name")]
    Name(String),
}

/// The names in their order, each once. Commas and white space both separate.
pub fn expand(list: &str) -> Result<Vec<String>, HostListError> {
    let mut names = Vec::new();
    let mut seen = HashSet::new();
    for pattern in patterns(list) {
        for name in expand_pattern(pattern)? {
            check_name(&name)?;
            if seen.insert(name.clone()) {
                names.push(name);
            }
        }
        if names.len() > MAX_HOSTS {
            return Err(HostListError::TooMany);
        }
    }
    if names.is_empty() { Err(HostListError::Empty) } else { Ok(names) }
}

pub(crate) fn patterns(list: &str) -> impl Iterator<Item = &str> {
    let mut inside_brackets = false;
    let separates = move |c: char| {
        inside_brackets = c == '[' || (inside_brackets && c != ']');
        !inside_brackets && (c == ',' || c.is_whitespace())
    };
    list.split(separates).filter(|pattern| !pattern.is_empty())
}

/// Without the user and the domain.
pub fn short_name(node: &str) -> &str {
    let name = node.rsplit('@').next().unwrap_or(node);
    if name.parse::<std::net::IpAddr>().is_ok() { name } else { name.split('.').next().unwrap_or(name) }
}

/// Names go on ssh's command line and into suggested commands, so none may look like an option or hold shell syntax.
pub fn is_name(name: &str) -> bool {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@:%".contains(c));
    plain && !name.starts_with('-') && name.len() <= MAX_NAME_LENGTH
}

fn check_name(name: &str) -> Result<(), HostListError> {
    if is_name(name) { Ok(()) } else { Err(HostListError::Name(name.to_owned())) }
}

fn expand_pattern(pattern: &str) -> Result<Vec<String>, HostListError> {
    let unmatched = || HostListError::Brackets(pattern.to_owned());
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((text, bracketed)) = rest.split_once('[') {
        let (ranges, after) = bracketed.split_once(']').ok_or_else(unmatched)?;
        let numbers = expand_ranges(ranges)?;
        if names.len().saturating_mul(numbers.len()) > MAX_HOSTS {
            return Err(HostListError::TooMany);
        }
        check_name(&format!("{}{text}", names[0]))?;
        names = names.iter().flat_map(|name| numbers.iter().map(move |n| format!("{name}{text}{n}"))).collect();
        rest = after;
    }
    if rest.contains(']') {
        return Err(unmatched());
    }
    check_name(&format!("{}{rest}", names[0]))?;
    Ok(names.into_iter().map(|name| name + rest).collect())
}

fn expand_ranges(ranges: &str) -> Result<Vec<String>, HostListError> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let bounds = whole_number(first).zip(whole_number(last)).filter(|(low, high)| low <= high);
        let (low, high) = bounds.ok_or_else(|| HostListError::Range(range.to_owned()))?;
        if high - low >= (MAX_HOSTS - numbers.len()) as u64 {
            return Err(HostListError::TooMany);
        }
        numbers.extend((low..=high).map(|number| format!("{number:0width$}", width = first.len())));
    }
    Ok(numbers)
}

pub(crate) fn whole_number(digits: &str) -> Option<u64> {
    (digits.len() <= 18 && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| digits.parse().ok())?
}

/// The stem of a name that ends in a number, that number's count of digits, and its value.
pub(crate) fn split_number(name: &str) -> Option<(&str, usize, u64)> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((stem, name.len() - stem.len(), whole_number(&name[stem.len()..])?))
}

/// A short list that expands to the same names.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    // Sorting by digit count, then value, keeps 9 before 10 and 09 apart from 9.
    let mut groups: BTreeMap<String, Vec<(usize, u64)>> = BTreeMap::new();
    let mut parts = Vec::new();
    for name in names {
        let name = name.as_ref();
        match split_number(name) {
            Some((stem, digits, number)) => groups.entry(stem.to_owned()).or_default().push((digits, number)),
            None => parts.push(name.to_owned()),
        }
    }
    for (stem, mut numbers) in groups {
        numbers.sort_unstable();
        numbers.dedup();
        let ranges = fold_numbers(&numbers);
        parts.push(if numbers.len() == 1 { format!("{stem}{ranges}") } else { format!("{stem}[{ranges}]") });
    }
    parts.sort();
    parts.dedup();
    parts.join(",")
}

fn fold_numbers(numbers: &[(usize, u64)]) -> String {
    let text = |&(width, number): &(usize, u64)| format!("{number:0width$}");
    let follows = |a: &(usize, u64), b: &(usize, u64)| text(&(a.0, a.1 + 1)) == text(b);
    let ranges = numbers.chunk_by(follows).map(|run| match run {
        [first, .., last] => format!("{}-{}", text(first), text(last)),
        _ => text(&run[0]),
    });
    ranges.collect::<Vec<String>>().join(",")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn lists_expand_in_order() {
        assert_eq!(expand("gpu[08-10],login1 gpu09").unwrap(), ["gpu08", "gpu09", "gpu10", "login1"]);
        assert_eq!(expand("r[1-2]n[1,3].ib").unwrap(), ["r1n1.ib", "r1n3.ib", "r2n1.ib", "r2n3.ib"]);
    }

    #[test]
    fn wrong_lists_are_refused_with_the_cause() {
        assert_eq!(expand("gpu[1-4"), Err(HostListError::Brackets("gpu[1-4".into())));
        assert_eq!(expand("gpu[4-1]"), Err(HostListError::Range("4-1".into())));
        assert_eq!(expand("n[0-99999999999]"), Err(HostListError::TooMany));
        assert_eq!(expand("a[1-999]b[1-999]"), Err(HostListError::TooMany));
        assert_eq!(expand("-oProxyCommand"), Err(HostListError::Name("-oProxyCommand".into())));
        assert_eq!(expand("a;b"), Err(HostListError::Name("a;b".into())));
        assert_eq!(expand(" , "), Err(HostListError::Empty));
    }

    #[test]
    fn names_fold_to_ranges() {
        assert_eq!(fold(["gpu03", "gpu01", "gpu02", "gpu07", "login", "n9", "n10"]), "gpu[01-03,07],login,n[9-10]");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn folding_loses_nothing(names in prop::collection::btree_set("[ab][0-9]{0,3}", 1..40)) {
            let mut again = expand(&fold(&names)).unwrap();
            again.sort();
            prop_assert_eq!(again, names.into_iter().collect::<Vec<_>>());
        }

        #[test]
        fn no_list_panics(list in "[-a0-9\\[\\], é]{0,14}") {
            let _ = expand(&list);
        }
    }
}
