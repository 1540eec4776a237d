//! Changing a node's settings, and changing them back. The coordinator keeps the record.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use railcheck_collect::Root;
use railcheck_rules::Edit;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Way {
    Forward,
    Back,
}

/// It changes nothing.
pub fn prepare(edits: &[Edit], root: &Root) -> Vec<Result<Change, String>> {
    edits.iter().map(|edit| Change::of(edit, root).map_err(|error| format!("{}: {error}", edit.command()))).collect()
}

pub fn set(changes: &[Change], way: Way) -> Vec<Result<(), String>> {
    changes.iter().map(|change| change.set(way).map_err(|error| format!("{}: {error}", change.name()))).collect()
}

/// A setting, with its value before and after. The file of these is a stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Change {
    File { file: PathBuf, old: String, new: String },
    Line { file: PathBuf, old: String, new: String },
    Persistence { gpu: String },
}

impl Change {
    fn of(edit: &Edit, root: &Root) -> io::Result<Self> {
        let locate = |file: &str| root.locate(file).ok_or(io::ErrorKind::NotFound)?.canonicalize();
        match edit {
            Edit::Write { file, value } => {
                let file = locate(file)?;
                Ok(Self::File { old: fs::read_to_string(&file)?, new: format!("{value}\n"), file })
            }
            Edit::Replace { file, line, key, value } => {
                let file = locate(file)?;
                let old = fs::read_to_string(&file)?.lines().nth(line - 1).unwrap_or_default().to_owned();
                let setting =
                    regex::Regex::new(&format!(r#"("{key}"\s*:\s*)("[^"]*"|\w+)"#)).map_err(io::Error::other)?;
                Ok(Self::Line { new: setting.replace(&old, format!("${{1}}{value}")).into_owned(), old, file })
            }
            Edit::Persistence { gpu } => Ok(Self::Persistence { gpu: gpu.clone() }),
        }
    }

    fn set(&self, way: Way) -> io::Result<()> {
        let forward = way == Way::Forward;
        tracing::info!("{} {}", if forward { "changing" } else { "restoring" }, self.name());
        match self {
            Self::File { file, old, new } => fs::write(file, if forward { new } else { old }),
            Self::Line { file, old, new } => {
                if forward {
                    swap_line(file, old, new)
                } else {
                    swap_line(file, new, old)
                }
            }
            Self::Persistence { gpu } => {
                let mut command = Command::new("timeout");
                command.args(["30", "nvidia-smi", "-i", gpu, "-pm", if forward { "1" } else { "0" }]);
                crate::log::command(&command);
                let output = command.output()?;
                let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
                if output.status.success() { Ok(()) } else { Err(io::Error::other(said)) }
            }
        }
    }

    /// None for a change that outlasts a reboot by itself.
    pub fn as_edit(&self) -> Option<Edit> {
        match self {
            Self::File { file, new, .. } => {
                Some(Edit::Write { file: file.display().to_string(), value: new.trim().to_owned() })
            }
            Self::Line { .. } => None,
            Self::Persistence { gpu } => Some(Edit::Persistence { gpu: gpu.clone() }),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::File { file, .. } | Self::Line { file, .. } => file.display().to_string(),
            Self::Persistence { gpu } => format!("persistence mode of {gpu}"),
        }
    }
}

/// The rest of the file, which its owner may have edited since, stays as it is.
fn swap_line(file: &Path, from: &str, to: &str) -> io::Result<()> {
    let text = fs::read_to_string(file)?;
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    match lines.iter_mut().find(|line| line.trim_end() == from.trim_end()) {
        Some(line) => *line = line.replacen(from.trim_end(), to.trim_end(), 1),
        None if text.lines().any(|line| line == to) => return Ok(()),
        None => return Err(io::Error::other("the line has been changed since")),
    }
    replace_file(file, &lines.concat())
}

/// A reader sees the old file or the new one, never half of it.
pub fn replace_file(file: &Path, text: &str) -> io::Result<()> {
    let partial = file.with_added_extension("railcheck");
    let mut output = File::create(&partial)?;
    if let Ok(metadata) = file.metadata() {
        use std::os::unix::fs::MetadataExt;
        output.set_permissions(metadata.permissions())?;
        std::os::unix::fs::fchown(&output, Some(metadata.uid()), Some(metadata.gid()))?;
    }
    output.write_all(text.as_bytes())?;
    output.sync_all()?;
    fs::rename(partial, file)
}
