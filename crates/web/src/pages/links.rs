//! Links from the names of nodes to their pages.

use std::collections::HashSet;

use maud::{Markup, PreEscaped, html};
use railcheck_model::hostlist::{self, short_name};

use crate::values::Values;

/// A link would nest in these, break a picture, or spoil a command for copying.
const CLOSED: [&str; 7] = ["a", "svg", "code", "pre", "button", "select", "label"];

/// Of a node, or of a host list.
pub(super) fn address(nodes: &str, cluster: Option<&str>) -> String {
    let name: String = form_urlencoded::byte_serialize(nodes.as_bytes()).collect();
    let query = cluster.map(|cluster| Values::default().with("cluster", cluster));
    query.unwrap_or_default().address(&format!("/nodes/{name}"))
}

pub(super) struct NodeLinks<'a> {
    /// By their short names.
    pub nodes: HashSet<&'a str>,
    pub cluster: Option<&'a str>,
}

impl NodeLinks<'_> {
    /// maud escapes every `<` and `>` of a text or an attribute, so those that are left belong to tags.
    pub(super) fn add_to(&self, markup: Markup) -> Markup {
        let (source, mut linked, mut closed) = (markup.into_string(), String::new(), 0usize);
        for part in source.split_inclusive('>') {
            let (text, tag) = part.split_at(part.find('<').unwrap_or(part.len()));
            if closed > 0 {
                linked += text;
            } else {
                self.push_text(text, &mut linked);
            }
            linked += tag;
            let name = tag.trim_start_matches(['<', '/']).split([' ', '>']).next().unwrap_or_default();
            if CLOSED.contains(&name) {
                closed = if tag.starts_with("</") { closed.saturating_sub(1) } else { closed + 1 };
            }
        }
        PreEscaped(linked)
    }

    fn push_text(&self, mut text: &str, linked: &mut String) {
        while let Some(start) = text.find(|c: char| c.is_ascii_alphanumeric()) {
            let (before, rest) = text.split_at(start);
            let (word, after) = rest.split_at(word_length(rest));
            *linked += before;
            if !before.ends_with('&') && self.names_nodes(word) {
                *linked += &html! { a href=(address(word, self.cluster)) { (word) } }.into_string();
            } else {
                *linked += word;
            }
            text = after;
        }
        *linked += text;
    }

    fn names_nodes(&self, word: &str) -> bool {
        let is_known = |name: &str| name.parse::<f64>().is_err() && self.nodes.contains(short_name(name));
        match word.contains('[') {
            true => hostlist::expand(word).is_ok_and(|names| names.iter().any(|name| is_known(name))),
            false => is_known(word),
        }
    }
}

/// Of the name or the host list that a text starts with.
fn word_length(text: &str) -> usize {
    let mut in_brackets = false;
    let ends = |c: char| {
        let is_part = c.is_ascii_alphanumeric() || "-_.@[".contains(c) || (in_brackets && ",]".contains(c));
        in_brackets = c == '[' || (in_brackets && c != ']');
        !is_part
    };
    text[..text.find(ends).unwrap_or(text.len())].trim_end_matches(['.', '-']).len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_lists_become_links_and_all_else_stays() {
        let links = NodeLinks { nodes: ["n1", "n3", "lt", "7"].into(), cluster: None };
        let page = html! { p title="n1 > n3" { "n1, n10 and n[2,3],n1.ib. 7 <b>" code { "ssh n1" } a href="/" { "n3" } "n3" } };
        assert_eq!(
            links.add_to(page).into_string(),
            "<p title=\"n1 &gt; n3\"><a href=\"/nodes/n1\">n1</a>, n10 and <a href=\"/nodes/n%5B2%2C3%5D\">n[2,3]</a>,\
             <a href=\"/nodes/n1.ib\">n1.ib</a>. 7 &lt;b&gt;<code>ssh n1</code><a href=\"/\">n3</a><a href=\"/nodes/n3\">n3</a></p>"
        );
    }
}
