//! The API's OpenAPI document: its paths from a file, and its schemas from the flags and types themselves.

use railcheck_engine::Config;
use railcheck_model::{Collective, Model};
use railcheck_options::flags::{CLIENTS, COLLECTIVE_OP, MODEL, SERVERS};
use railcheck_options::{Command, Flag, Form, Kind};
use serde_json::{Map, Value, json};

use crate::schedules::{AT, DAY_NAMES, DAYS};

pub(crate) fn document(config: &Config) -> Value {
    let mut document: Value = serde_json::from_str(include_str!("openapi.json")).unwrap_or_default();
    if let Value::Object(schemas) = &mut document["components"]["schemas"] {
        schemas.extend(report_schemas());
        schemas.insert("Order".to_owned(), json!({ "oneOf": orders(config) }));
        schemas.insert("ScheduledOrder".to_owned(), json!({ "oneOf": scheduled_orders(config) }));
    }
    document
}

/// The report and each of its parts, by name.
fn report_schemas() -> Map<String, Value> {
    let text = railcheck_model::report_schema().to_string().replace("#/$defs/", "#/components/schemas/");
    let mut report: Map<String, Value> = serde_json::from_str(&text).unwrap_or_default();
    report.remove("$schema");
    let mut schemas = match report.remove("$defs") {
        Some(Value::Object(parts)) => parts,
        _ => Map::new(),
    };
    schemas.insert("Report".to_owned(), report.into());
    schemas
}

fn text(name: &'static str, about: &str) -> (&'static str, Value) {
    (name, json!({ "type": "string", "description": about }))
}

fn orders(config: &Config) -> Vec<Value> {
    let hardware = Command::Explain.fields().map(|(flag, _)| (flag.name, property(flag, config)));
    let pasted = [text("text", "Benchmark output, a log or a mail")];
    let runs =
        [text("reference", "The id of the reference run"), text("subject", "The id of the run to compare with it")];
    let others = [
        order("explain", "Judge a text", pasted, hardware),
        order("compare", "Compare a stored run with a reference", runs, []),
        order("resume", "Go on with a run that was stopped", [text("run", "Its id")], []),
    ];
    Form::all().map(|form| form_order(&form, config, None)).chain(others).collect()
}

fn scheduled_orders(config: &Config) -> Vec<Value> {
    let at = text(AT, "The time of day in the server's zone, such as 02:30");
    let with_days = |form: Form| {
        let mut order = form_order(&form, config, Some(at.clone()));
        order["properties"][DAYS] = json!({
            "type": ["string", "array"],
            "items": { "enum": DAY_NAMES },
            "description": "Days of the week, such as sat,sun [default: every day]",
        });
        order
    };
    Form::all().map(with_days).collect()
}

fn form_order(form: &Form, config: &Config, required: Option<(&'static str, Value)>) -> Value {
    let mut order =
        order(form.id, form.about, required, form.fields().map(|(flag, _)| (flag.name, property(flag, config))));
    if form.has(&MODEL) {
        order["if"] = json!({ "properties": { MODEL.name: { "const": Model::ManyToMany } }, "required": [MODEL.name] });
        order["then"] = json!({ "required": [CLIENTS.name, SERVERS.name] });
    }
    order
}

fn order(
    kind: &str,
    about: &str,
    required: impl IntoIterator<Item = (&'static str, Value)>,
    optional: impl IntoIterator<Item = (&'static str, Value)>,
) -> Value {
    let required: Vec<(&str, Value)> = [("kind", json!({ "const": kind }))].into_iter().chain(required).collect();
    let names: Vec<&str> = required.iter().map(|(name, _)| *name).collect();
    let properties: Map<String, Value> =
        required.into_iter().chain(optional).map(|(name, schema)| (name.to_owned(), schema)).collect();
    json!({
        "type": "object",
        "description": about,
        "required": names,
        "properties": properties,
        "additionalProperties": false,
    })
}

fn property(flag: &Flag, config: &Config) -> Value {
    let mut schema = match flag.kind {
        _ if *flag == COLLECTIVE_OP => {
            let one = json!({ "enum": ([Collective::NAMES, &["all"]].concat()) });
            json!({ "anyOf": [one, { "type": "array", "items": one, "minItems": 1 }, { "type": "string", "pattern": "," }] })
        }
        Kind::Switch => json!({ "type": "boolean" }),
        Kind::Nodes => json!({ "type": ["string", "array"], "items": { "type": "string" }, "minItems": 1 }),
        Kind::Number(least, most) => json!({ "type": ["string", "integer"], "minimum": least, "maximum": most }),
        Kind::Choice(_, names) => json!({ "type": "string", "enum": names }),
        Kind::Text(_) | Kind::Time(..) => json!({ "type": ["string", "number"] }),
        Kind::Cluster if !config.clusters.is_empty() => {
            json!({ "type": "string", "enum": Vec::from_iter(config.clusters.keys()) })
        }
        Kind::Cluster | Kind::Path(_) => json!({ "type": "string" }),
    };
    schema["description"] = format!("{flag}: {}", flag.description()).into();
    if let Some(default) = flag.default {
        schema["default"] = default.into();
    }
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reference_resolves() {
        let document = document(&Config::default());
        for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
            assert!(document.pointer(reference.split('"').next().unwrap()).is_some(), "{reference:.40}");
        }
    }

    #[test]
    fn a_field_has_the_help_and_the_limits_of_its_flag() {
        let orders = orders(&Config::default());
        let bandwidth = orders.iter().find(|order| order["properties"]["kind"]["const"] == "bandwidth").unwrap();
        let qp = &bandwidth["properties"]["qp"];
        assert_eq!(qp["maximum"], 256);
        assert!(qp["description"].as_str().unwrap().starts_with("--qp: Queue pairs"), "{qp}");
        assert_eq!(bandwidth["properties"]["protocol"]["enum"], json!(railcheck_model::Protocol::NAMES));
        assert_eq!(bandwidth["then"]["required"], json!(["clients", "servers"]));
        let compare = orders.iter().find(|order| order["properties"]["kind"]["const"] == "compare").unwrap();
        assert_eq!(compare["required"], json!(["kind", "reference", "subject"]));
    }
}
