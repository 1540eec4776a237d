//! Reading files under a root folder.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fs, io};

#[derive(Debug, Clone)]
pub struct Root {
    /// None for the live machine.
    folder: Option<PathBuf>,
}

impl Root {
    pub fn live() -> Self {
        Self { folder: None }
    }

    pub fn saved(folder: &Path) -> io::Result<Self> {
        let folder = folder.canonicalize()?;
        fs::read_dir(&folder)?;
        Ok(Self { folder: Some(folder) })
    }

    pub fn is_live(&self) -> bool {
        self.folder.is_none()
    }

    /// None if a link in a saved copy leads out of it, to the live machine.
    fn locate(&self, path: &str) -> Option<PathBuf> {
        match &self.folder {
            None => Some(PathBuf::from(path)),
            Some(folder) => {
                folder.join(path.trim_start_matches('/')).canonicalize().ok().filter(|real| real.starts_with(folder))
            }
        }
    }

    pub(crate) fn exists(&self, path: &str) -> bool {
        self.locate(path).is_some_and(|path| path.exists())
    }

    /// The file's text without surrounding space; None if it is unreadable or empty.
    pub(crate) fn text(&self, path: &str) -> Option<String> {
        let bytes = fs::read(self.locate(path)?).ok()?;
        let text = String::from_utf8_lossy(&bytes).trim_matches(|c: char| c.is_whitespace() || c == '\0').to_owned();
        (!text.is_empty()).then_some(text)
    }

    pub(crate) fn parse<T: FromStr>(&self, path: &str) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    pub(crate) fn hex<T: TryFrom<u64>>(&self, path: &str) -> Option<T> {
        u64::from_str_radix(self.text(path)?.trim_start_matches("0x"), 16).ok()?.try_into().ok()
    }

    /// The names in a folder, shorter ones first so that mlx5_2 comes before mlx5_10.
    pub(crate) fn list(&self, path: &str) -> Vec<String> {
        let entries = self.locate(path).and_then(|path| fs::read_dir(path).ok()).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        names
    }

    /// The components of the path once its links are followed, last first.
    pub(crate) fn ancestry(&self, path: &str) -> Vec<String> {
        let real = self.locate(path).and_then(|path| path.canonicalize().ok()).unwrap_or_default();
        let inside = self.folder.as_deref().and_then(|folder| real.strip_prefix(folder).ok()).unwrap_or(&real);
        inside.iter().rev().map(|part| part.to_string_lossy().into_owned()).collect()
    }
}
