//! The names and values of a form, a query or a JSON body.

use std::collections::BTreeMap;

use axum::extract::RawQuery;
use serde_json::{Map, Value};

/// A name that comes several times has its values joined by commas, as on the command line.
#[derive(Debug, Clone, Default, Hash)]
pub(crate) struct Values(pub BTreeMap<String, String>);

impl Values {
    pub(crate) fn of_form(encoded: &[u8]) -> Self {
        let mut values = Self::default();
        for (name, value) in form_urlencoded::parse(encoded) {
            if name == "token" || value.trim().is_empty() {
                continue;
            }
            let joined = values.0.entry(name.into_owned()).or_default();
            if !joined.is_empty() {
                joined.push(',');
            }
            joined.push_str(value.trim());
        }
        values
    }

    pub(crate) fn of_query(RawQuery(query): RawQuery) -> Self {
        Self::of_form(query.unwrap_or_default().as_bytes())
    }

    pub(crate) fn of_json(fields: &Map<String, Value>) -> Self {
        Self(fields.iter().map(|(name, value)| (name.clone(), as_text(value))).collect())
    }

    /// It is empty if the name was not given.
    pub(crate) fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// None if it is empty.
    pub(crate) fn given(&self, name: &str) -> Option<&str> {
        Some(self.get(name)).filter(|value| !value.is_empty())
    }

    pub(crate) fn take(&mut self, name: &str) -> String {
        self.0.remove(name).unwrap_or_default()
    }

    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.0.insert(name.to_owned(), value.to_owned());
        self
    }

    /// A page's address with these as its query.
    pub(crate) fn address(&self, path: &str) -> String {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish();
        if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }

    /// The first name that is none of these.
    pub(crate) fn other_than(&self, names: &[&str]) -> Option<&str> {
        self.0.keys().map(String::as_str).find(|name| !names.contains(name))
    }
}

fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(entries) => entries.iter().map(as_text).collect::<Vec<String>>().join(","),
        other => other.to_string(),
    }
}
