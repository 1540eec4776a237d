//! The words of a search, and the runs that they find.

use railcheck_model::{NodeIndex, hostlist};

/// Fewer characters turn up in random ids by chance.
const SHORTEST_ID: usize = 4;

pub(crate) struct Word {
    lower: String,
    /// The nodes that it names, if it is a host list.
    nodes: Vec<String>,
}

impl Word {
    pub(crate) fn all_of(search: &str) -> Vec<Self> {
        let word = |text: &str| {
            let nodes = hostlist::expand(&format!("{text},{}", text.to_lowercase())).unwrap_or_default();
            Self {
                lower: text.to_lowercase(),
                nodes: nodes.iter().map(|node| hostlist::short_name(node).to_owned()).collect(),
            }
        };
        search.split_whitespace().map(word).collect()
    }

    pub(crate) fn index(&self) -> NodeIndex<'_> {
        NodeIndex::new(self.nodes.iter().map(String::as_str))
    }

    /// `text` is in lower case. A word with a digit has to stand whole, so that h3 finds neither h30 nor eth3.
    pub(crate) fn is_in(&self, id: &str, text: &str) -> bool {
        let word = self.lower.as_str();
        let stands_whole = |(at, _): (usize, &str)| {
            !text[..at].ends_with(char::is_alphanumeric) && !text[at + word.len()..].starts_with(char::is_alphanumeric)
        };
        let is_in_text = match word.contains(|c: char| c.is_ascii_digit()) {
            true => text.match_indices(word).any(stands_whole),
            false => text.contains(word),
        };
        is_in_text || (word.len() >= SHORTEST_ID && id.contains(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_only_whole() {
        let finds = |word: &str, text: &str| Word::all_of(word)[0].is_in("7h3k2mh30x", text);
        assert!(finds("H3", "h3: slow") && finds("mlx5", "mlx5_3") && finds("narrow", "pcie-link-narrow"));
        assert!(finds("7h3k", "") && !finds("h3", "h30 eth3") && !finds("mlx5_1", "mlx5_10"));
    }
}
