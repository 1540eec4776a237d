//! Reading files under a root folder.

use std::collections::HashMap;
use std::io::{Read, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::{fs, io};

#[derive(Debug, Clone)]
pub struct Root {
    /// None for the live machine.
    folder: Option<PathBuf>,
    /// Following a path's links takes a system call for each part of it, so each folder is followed once.
    real_folders: Arc<Mutex<HashMap<PathBuf, Option<PathBuf>>>>,
}

impl Root {
    pub fn live() -> Self {
        Self { folder: None, real_folders: Arc::default() }
    }

    pub fn saved(folder: &Path) -> io::Result<Self> {
        let folder = folder.canonicalize()?;
        fs::read_dir(&folder)?;
        Ok(Self { folder: Some(folder), real_folders: Arc::default() })
    }

    pub fn is_live(&self) -> bool {
        self.folder.is_none()
    }

    /// None if a link in a saved copy leads out of it, to the live machine.
    pub fn locate(&self, path: &str) -> Option<PathBuf> {
        match &self.folder {
            None => Some(PathBuf::from(path)),
            Some(folder) => {
                self.follow(&folder.join(path.trim_start_matches('/'))).filter(|real| real.starts_with(folder))
            }
        }
    }

    fn follow(&self, path: &Path) -> Option<PathBuf> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return path.canonicalize().ok() };
        let mut known = self.real_folders.lock().ok()?;
        let path = known.entry(parent.to_owned()).or_insert_with(|| parent.canonicalize().ok()).as_ref()?.join(name);
        if path.symlink_metadata().ok()?.is_symlink() { path.canonicalize().ok() } else { Some(path) }
    }

    pub(crate) fn exists(&self, path: &str) -> bool {
        self.locate(path).is_some_and(|path| path.exists())
    }

    pub(crate) fn bytes(&self, path: &str, most: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        fs::File::open(self.locate(path)?).ok()?.take(most).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// The last part of a log. /dev/kmsg never ends, so it is read until it would block.
    pub(crate) fn tail(&self, path: &str) -> Option<String> {
        const MOST_BYTES: u64 = 2 << 20;
        let non_blocking = rustix::fs::OFlags::NONBLOCK.bits() as i32;
        let mut file = fs::OpenOptions::new().read(true).custom_flags(non_blocking).open(self.locate(path)?).ok()?;
        if let Some(start) = file.metadata().ok()?.len().checked_sub(MOST_BYTES) {
            file.seek(io::SeekFrom::Start(start)).ok()?;
        }
        // /dev/kmsg gives one record a read, and needs room for all of it. A broken pipe says that some were overwritten.
        let (mut bytes, mut record) = (Vec::new(), [0; 8192]);
        for _ in 0..1_000_000 {
            match file.read(&mut record) {
                Ok(count @ 1..) => bytes.extend_from_slice(&record[..count]),
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                _ => break,
            }
        }
        Some(String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MOST_BYTES as usize)..]).into_owned())
    }

    /// This process's environment, or the one that was saved.
    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        let text = self.text("/proc/self/environ").unwrap_or_default();
        text.split('\0')
            .filter_map(|entry| entry.split_once('='))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect()
    }

    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        self.variables().into_iter().find(|(known, value)| known == name && !value.is_empty()).map(|(_, value)| value)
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
