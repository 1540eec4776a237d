//! What watches have stored: a timeline, and each incident with the counters around it.

use axum::extract::{Path, RawQuery, State};
use maud::{Markup, html};
use railcheck_model::{counted, hostlist};
use railcheck_render::html::{incident, timeline};

use super::layout::page;
use super::links::NodeLinks;
use crate::console::Shared;
use crate::problem::{Problem, blocking};
use crate::values::Values;
use crate::watched::USUAL_SINCE;

const SECTION: &str = "Incidents";
const FIELDS: [(&str, &str, &str); 3] =
    [("since", "Since", USUAL_SINCE), ("until", "Until", "now"), ("nodes", "Nodes", "all")];

pub(super) async fn list(State(console): Shared, query: RawQuery) -> Result<Markup, Problem> {
    let query = Values::of_query(query);
    let draw = move || {
        let record = console.watched(&query);
        let content = html! {
            h1 { "Incidents" }
            form.filters {
                @for (name, label, usual) in FIELDS {
                    div.field { label for=(name) { (label) } input id=(name) name=(name) value=(query.get(name)) placeholder=(usual); }
                }
                button { "Show" }
            }
            @match &record {
                Err(problem) => p.error role="alert" { (problem.message) },
                Ok(record) if record.nodes.is_empty() && record.incidents.is_empty() => p {
                    "No node was watched in that time. Start " code { "railcheck watch --nodes LIST" } " on this machine, as the same user."
                },
                Ok(record) => {
                    p { (counted(record.incidents.len(), "incident")) " on " (hostlist::fold(&record.nodes)) "." }
                    (timeline(&record.incidents, &record.gaps, [record.since, record.until], true))
                }
            }
        };
        Ok(page(SECTION, "Incidents", content))
    };
    blocking(draw).await
}

pub(super) async fn show(State(console): Shared, Path(id): Path<String>) -> Result<Markup, Problem> {
    let draw = move || {
        let (one, traces) = console.incident(&id)?;
        let nodes = one.node_names();
        let links = NodeLinks { nodes: nodes.iter().map(|node| hostlist::short_name(node)).collect(), cluster: None };
        Ok(page(SECTION, &format!("Incident {}", one.id), links.add_to(incident(&one, &traces))))
    };
    blocking(draw).await
}
