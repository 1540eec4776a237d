//! Evidence and reports as JSON. These functions are not generic, so serde's code for them is compiled once.

use std::io::{BufWriter, Write};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Evidence, Report, first_release};

/// The first release stored no purpose.
#[derive(Deserialize)]
struct Layout {
    purpose: Option<IgnoredAny>,
}

impl Evidence {
    pub fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(self)
    }

    pub fn write_json(&self, output: &mut BufWriter<&mut dyn Write>) -> serde_json::Result<()> {
        serde_json::to_writer(output, self)
    }

    /// Reads what any release wrote.
    pub fn from_json(text: &str) -> serde_json::Result<Self> {
        let mut evidence: Self = serde_json::from_str(text)?;
        if serde_json::from_str::<Layout>(text)?.purpose.is_none() {
            serde_json::from_str::<first_release::Results>(text)?.add_to(&mut evidence);
        }
        Ok(evidence)
    }
}

impl Report {
    pub fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(self)
    }

    pub fn from_json(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}
