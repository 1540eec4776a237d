//! From the fields of a form, or of a JSON body, to a request and its equivalent command line.
//!
//! A form's flags, in `railcheck-options`, are all that the web can set.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use railcheck_engine::{Config, Engine, EngineError};
use railcheck_model::{Request, hostlist};
use railcheck_options::flags::CLUSTER;
use railcheck_options::{Command, Draft, Flag, Form, Kind};
use railcheck_rules::shell_word;

use crate::problem::Problem;
use crate::values::Values;
use crate::{nodes, permit};

pub(crate) struct Order {
    /// It leaves out the fields that are wrong.
    pub command_line: String,
    pub request: Result<Request, Problem>,
}

/// The name of the checkboxes beside a field of nodes.
pub(crate) fn list_name(flag: &Flag) -> String {
    format!("{}-list", flag.name)
}

/// Why a field does not count beside the others, or None if it does.
pub(crate) fn why_hidden(flag: &Flag, values: &Values) -> Option<String> {
    flag.why_hidden(|other| values.get(other.name))
}

/// The address of a form with these values. It names the empty fields too, which a new form would fill in.
pub(crate) fn form_address(form: &Form, values: &Values) -> String {
    let suggested = form.suggested.map(|(flag, _)| flag).into_iter().chain(form.has(&CLUSTER).then_some(&CLUSTER));
    let all = suggested.fold(values.clone(), |all, flag| all.with(flag.name, values.get(flag.name)));
    all.address(&format!("/start/{}", form.id))
}

pub(crate) fn read(form: &Form, values: &Values, engine: &Engine) -> Order {
    let mut command_line = format!("railcheck {}", form.command);
    let request = read_fields(form, values, &engine.config, &mut command_line)
        .and_then(|draft| complete(form, draft, values, engine));
    Order { command_line, request }
}

fn read_fields(form: &Form, values: &Values, config: &Config, command_line: &mut String) -> Result<Draft, Problem> {
    let mut draft = form.command.draft().map_err(EngineError::from)?;
    let mut set = |flag: &Flag, value: &str| -> Result<(), String> {
        flag.apply(&mut draft, value).map_err(|reason| reason.to_string())?;
        *command_line += &match flag.kind {
            Kind::Switch => format!(" {flag}"),
            _ => format!(" {flag} {}", shell_word(value)),
        };
        Ok(())
    };
    if let Some((flag, value)) = form.preset {
        set(flag, value).map_err(Problem::invalid)?;
    }
    let mut wrong = BTreeMap::new();
    for name in values.0.keys() {
        if !form.fields().any(|(flag, _)| flag.name == name || list_name(flag) == *name) {
            wrong.insert(name.clone(), format!("{} has no such field", form.id));
        }
    }
    for (flag, _) in form.fields() {
        let outcome = match value_of(flag, values, config) {
            Ok(Some(value)) => set(flag, &value),
            Ok(None) => Ok(()),
            Err(reason) => Err(reason),
        };
        let is_given = |flag: &Flag| matches!(value_of(flag, values, config), Ok(Some(_)));
        let rival = flag.conflicts.iter().find(|other| form.has(other) && is_given(other) && is_given(flag));
        let outcome = rival.map_or(outcome, |other| Err(format!("it can't be used with {other}")));
        if let Err(reason) = outcome {
            wrong.insert(flag.name.to_owned(), reason);
        }
    }
    if wrong.is_empty() { Ok(draft) } else { Err(Problem::in_fields(wrong)) }
}

/// A field's value as the command line would give it. None if it leaves its flag out.
fn value_of(flag: &Flag, values: &Values, config: &Config) -> Result<Option<String>, String> {
    let typed_and_selected = [values.get(flag.name), values.get(&list_name(flag))];
    let text = typed_and_selected.into_iter().filter(|part| !part.is_empty()).collect::<Vec<&str>>().join(",");
    if text.is_empty() || why_hidden(flag, values).is_some() {
        return Ok(None);
    }
    match flag.kind {
        Kind::Nodes => {
            let cluster = value_of(&CLUSTER, values, config).unwrap_or_default();
            Ok(Some(hostlist::fold(nodes::within(&text, cluster.as_deref(), config)?)))
        }
        Kind::Cluster if !config.clusters.contains_key(&text) => Err(format!("no cluster '{text}' is configured")),
        Kind::Switch if text == "false" => Ok(None),
        Kind::Switch if text != "true" => Err("it must be true or false".to_owned()),
        _ => Ok(Some(text)),
    }
}

fn complete(form: &Form, draft: Draft, values: &Values, engine: &Engine) -> Result<Request, Problem> {
    if form.command == Command::Fabric {
        return Ok(Request::Fabric(draft.fabric));
    }
    permit::new_request(&draft.cluster).map_err(|reason| Problem::new(StatusCode::FORBIDDEN, reason))?;
    permit::storage(&draft.cluster, &engine.config).map_err(|reason| Problem::in_field(CLUSTER.name, reason))?;
    match engine.complete(draft.cluster) {
        Ok(request) => Ok(Request::Cluster(Box::new(request))),
        Err(EngineError::Option(error)) if form.has(error.flag) && why_hidden(error.flag, values).is_none() => {
            let fields = BTreeMap::from([(error.flag.name.to_owned(), error.message.clone())]);
            Err(Problem { fields, ..Problem::invalid(error.message) })
        }
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use railcheck_engine::Home;
    use railcheck_model::{Area, ClusterCommand, Seconds};

    use super::*;

    /// The query is that of a form. The cluster "lab" has the nodes n1 to n4.
    fn order(id: &str, query: &str) -> Order {
        let cluster =
            serde_json::json!({ "cluster": { "lab": { "nodes": "n[1-4]", "storage_path": "/scratch" }, "empty": {} } });
        let engine = Engine { home: Home::from_environment(), config: serde_json::from_value(cluster).unwrap() };
        read(&Form::find(id).unwrap(), &Values::of_form(query.as_bytes()), &engine)
    }

    fn wrong_fields(id: &str, query: &str) -> Vec<String> {
        order(id, query).request.unwrap_err().fields.into_keys().collect()
    }

    #[test]
    fn every_form_starts_as_it_is_first_shown() {
        for form in Form::all() {
            let query = if form.has(&CLUSTER) { "cluster=lab" } else { "" };
            let suggested = form.suggested.map(|(flag, value)| format!("&{}={value}", flag.name)).unwrap_or_default();
            assert!(order(form.id, &format!("{query}{suggested}")).request.is_ok(), "{}", form.id);
        }
    }

    #[test]
    fn every_released_field_is_still_accepted() {
        let released = [
            ("diagnose", "cluster=lab&nodes=n1&link=200G"),
            ("configuration", "cluster=lab&nodes=n1&link=200G"),
            ("runtime", "cluster=lab&nodes=n1"),
            ("hardware", "cluster=lab&nodes-list=n1"),
            ("fabric", "interval=2s"),
            ("bandwidth", "cluster=lab&protocol=rdma&nodes=n1&duration=1s&qp=2&port=7000&link=HDR&gdr=true&force=true"),
            ("bandwidth", "cluster=lab&model=mton&clients=n1&servers=n2&gdr=false"),
            ("latency", "cluster=lab&protocol=TCP&nodes=n1&port=7000"),
            (
                "collective",
                "cluster=lab&library=accl&op=ALLGatherA,broadcast&nodes=n1&gpus=8&max-size=1G&port=1&link=200G",
            ),
            ("mpi", "cluster=lab&nodes=n1&link=200G"),
            ("gpu", "cluster=lab&nodes=n1"),
        ];
        for (id, query) in released {
            let request = order(id, query).request;
            assert!(request.is_ok(), "{id} {query}: {request:?}");
        }
    }

    #[test]
    fn a_form_gives_its_request_and_its_command_line() {
        let hardware = order("hardware", "cluster=lab&nodes=n2&nodes-list=n1");
        assert_eq!(hardware.command_line, "railcheck check --area hardware,gpu,pcie --cluster lab --nodes 'n[1-2]'");
        let Ok(Request::Cluster(request)) = hardware.request else { panic!("{:?}", hardware.request) };
        assert_eq!(request.command, ClusterCommand::Check);
        assert_eq!(request.scope.areas, [Area::Hardware, Area::Gpu, Area::Pcie].into());
        assert_eq!(request.nodes, ["n1", "n2"]);

        let Ok(Request::Fabric(fabric)) = order("fabric", "interval=2s").request else { panic!() };
        assert_eq!(fabric.interval, Some(Seconds(2.0)));
    }

    #[test]
    fn a_hidden_field_is_left_out() {
        let order = order("bandwidth", "protocol=tcp&gdr=true&clients=elsewhere&force=true");
        assert_eq!(order.command_line, "railcheck test bandwidth --protocol tcp --force");
        assert!(order.request.is_ok());
    }

    #[test]
    fn each_wrong_value_is_shown_beside_its_field() {
        assert_eq!(wrong_fields("bandwidth", "qp=257&duration=soon&force=yes"), ["duration", "force", "qp"]);
        assert_eq!(wrong_fields("fabric", "interval=25h"), ["interval"]);
        assert_eq!(wrong_fields("latency", "size=8&sweep=8..64"), ["sweep"]);
    }

    #[test]
    fn a_refusal_by_the_engine_is_shown_beside_its_field() {
        assert_eq!(wrong_fields("collective", "max-size=1"), ["max-size"]);
        assert_eq!(wrong_fields("bandwidth", "cluster=lab&model=mton&clients=n1&servers=n1"), ["clients"]);
        assert_eq!(wrong_fields("latency", "cluster=empty"), ["cluster"]);
    }

    #[test]
    fn only_a_forms_own_flags_are_accepted() {
        for form in Form::all() {
            for flag in form.command.flags().filter(|flag| !form.has(flag)) {
                assert_eq!(wrong_fields(form.id, &format!("{}=1", flag.name)), [flag.name], "{}", form.id);
            }
        }
    }

    #[test]
    fn the_storage_test_writes_only_where_the_configuration_says() {
        let Ok(Request::Cluster(request)) = order("storage", "cluster=lab").request else { panic!() };
        assert_eq!(request.work.path, Some("/scratch".into()));
        assert_eq!(wrong_fields("storage", ""), ["cluster"]);
    }

    #[test]
    fn every_field_of_nodes_is_confined_to_the_cluster() {
        for form in Form::all() {
            for (flag, _) in form.fields().filter(|(flag, _)| flag.kind == Kind::Nodes) {
                let model = if why_hidden(flag, &Values::default()).is_some() { "&model=mton" } else { "" };
                for query in ["cluster=lab&FIELD=n5", "cluster=lab&FIELD-list=n5", "cluster=empty&FIELD=n1", "FIELD=n1"]
                {
                    let query = query.replace("FIELD", flag.name) + model;
                    assert_eq!(wrong_fields(form.id, &query), [flag.name], "{} {query}", form.id);
                }
            }
        }
    }
}
