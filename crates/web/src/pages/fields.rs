//! The fields of forms, from the flags' definitions.

use std::collections::HashSet;

use maud::{Markup, html};
use railcheck_options::flags::CLUSTER;
use railcheck_options::{Field, Flag, Kind};

use crate::console::Console;
use crate::problem::Problem;
use crate::values::Values;
use crate::{nodes, orders};

/// A larger cluster's nodes are typed as a host list.
const MOST_LISTED_NODES: usize = 1024;

pub(super) struct Fields<'a> {
    pub console: &'a Console,
    pub all: Vec<(&'static Flag, Field)>,
    pub values: &'a Values,
    pub problem: Option<&'a Problem>,
}

impl Fields<'_> {
    pub(super) fn draw(&self) -> Markup {
        let group = |is_advanced: bool| self.all.iter().filter(move |(_, field)| field.is_advanced == is_advanced);
        let is_open = group(true).any(|(flag, _)| self.values.given(flag.name).is_some() || self.wrong(flag).is_some());
        html! {
            div.fields { @for (flag, field) in group(false) { (self.field(flag, field)) } }
            @if group(true).next().is_some() {
                details #more open[is_open] {
                    summary { "More options" }
                    div.fields { @for (flag, field) in group(true) { (self.field(flag, field)) } }
                }
            }
        }
    }

    /// What is wrong, unless it stands beside a field.
    pub(super) fn general_problem(&self) -> Option<String> {
        let is_beside_a_field = self.all.iter().any(|(flag, _)| self.wrong(flag).is_some());
        self.problem.filter(|_| !is_beside_a_field).map(|problem| self.in_labels(&problem.message))
    }

    fn wrong(&self, flag: &Flag) -> Option<&String> {
        self.problem?.fields.get(flag.name)
    }

    /// The engine's messages name flags, and a form has labels in their place.
    fn in_labels(&self, message: &str) -> String {
        let relabel = |word: &str| {
            let name = word.trim_end_matches([',', ';', ':', '.']);
            match self.all.iter().find(|(flag, _)| name.strip_prefix("--") == Some(flag.name)) {
                Some((_, field)) => format!("“{}”{}", field.label, &word[name.len()..]),
                None => word.to_owned(),
            }
        };
        message.split(' ').map(relabel).collect::<Vec<String>>().join(" ")
    }

    fn field(&self, flag: &Flag, field: &Field) -> Markup {
        let name = flag.name;
        let value = self.values.get(name);
        let error = format!("{name}-error");
        let is_wide = matches!(flag.kind, Kind::Nodes | Kind::Switch);
        let is_hidden = orders::why_hidden(flag, self.values).is_some();
        let is_in_menu = value.is_empty() || field.menu.iter().any(|(choice, _)| *choice == value);
        html! {
            div.field.wide[is_wide] id={ (name) "-field" } hidden[is_hidden] title=(flag.description()) {
                @if flag.kind != Kind::Switch { label for=(name) { (field.label) } }
                @match flag.kind {
                    Kind::Switch => label.tick { input type="checkbox" id=(name) name=(name) value="true" checked[value == "true"]; (field.label) },
                    Kind::Cluster => select id=(name) name=(name) aria-describedby=(error) { (cluster_options(self.console, value)) },
                    _ if !field.menu.is_empty() => select id=(name) name=(name) aria-describedby=(error) {
                        @for (choice, title) in field.menu { option value=(choice) selected[*choice == value] { (title) } }
                        // The API and an address can give more than the menu has.
                        @if !is_in_menu { option selected { (value) } }
                    },
                    _ => input id=(name) name=(name) value=(value) placeholder=(field.placeholder) aria-describedby=(error);,
                }
                @if flag.kind == Kind::Nodes { (self.node_list(flag, field)) }
                p.error id=(error) data-live aria-live="polite" { @if let Some(wrong) = self.wrong(flag) { (self.in_labels(wrong)) } }
            }
        }
    }

    /// Its key keeps it as it is until the cluster changes.
    fn node_list(&self, flag: &Flag, field: &Field) -> Markup {
        let cluster = self.values.get(CLUSTER.name);
        let name = orders::list_name(flag);
        let nodes = nodes::members(cluster, &self.console.engine.config);
        let selected: HashSet<&str> = self.values.get(&name).split(',').collect();
        html! {
            div.ticks id=(name) data-live data-key=(cluster) role="group" aria-label=(field.label) {
                @if nodes.len() <= MOST_LISTED_NODES { @for node in nodes {
                    label.tick { input type="checkbox" name=(name) value=(node) checked[selected.contains(node.as_str())]; (node) }
                } }
            }
        }
    }
}

fn cluster_options(console: &Console, chosen: &str) -> Markup {
    let clusters = &console.engine.config.clusters;
    html! {
        @for cluster in clusters.keys() { option value=(cluster) selected[cluster == chosen] { (cluster) } }
        option value="" selected[chosen.is_empty()] { "This machine" }
        @if !chosen.is_empty() && !clusters.contains_key(chosen) { option selected { (chosen) } }
    }
}

pub(super) fn hidden(values: &Values) -> Markup {
    html! { @for (name, value) in &values.0 { input type="hidden" name=(name) value=(value); } }
}
