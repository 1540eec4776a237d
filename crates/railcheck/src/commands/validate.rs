//! `validate`: a site file, before a prolog depends on it.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::output::{Format, OutputFlags};
use crate::terminal::tell;

pub(super) fn run(file: &Path, output: &OutputFlags) -> Result<()> {
    let warnings = railcheck_engine::validate_site(file).inspect_err(|error| output.print_site_error(error))?;
    warnings.iter().for_each(|warning| tell("warning", warning));
    output.print(&json!({ "valid": true, "warnings": warnings }), |_| match output.format {
        Format::Prometheus => railcheck_render::site_file_metric(true),
        _ => railcheck_render::printable(&format!("{} is valid.", file.display())) + "\n",
    })
}
