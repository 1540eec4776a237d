//! Reading files under a root folder. The `read` functions say why they failed. The others are for attributes that a
//! machine may well lack, and leave the cause to the log.

use std::io::{Read, Seek};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::{fs, io};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::error::ReadError;

#[derive(Debug, Clone)]
pub struct Root {
    /// None for the live machine.
    folder: Option<PathBuf>,
    opened_folder: Option<Arc<OwnedFd>>,
}

impl Root {
    pub fn live() -> Self {
        Self { folder: None, opened_folder: None }
    }

    pub fn saved(folder: &Path) -> io::Result<Self> {
        let folder = folder.canonicalize()?;
        fs::read_dir(&folder)?;
        Ok(Self { opened_folder: Some(Arc::new(fs::File::open(&folder)?.into())), folder: Some(folder) })
    }

    pub fn is_live(&self) -> bool {
        self.folder.is_none()
    }

    /// None if a link in a saved copy leads out of it, to the live machine.
    pub fn locate(&self, path: &str) -> Option<PathBuf> {
        self.resolve(path).ok()
    }

    fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        let Some(folder) = &self.folder else { return Ok(PathBuf::from(path)) };
        let real = folder.join(path.trim_start_matches('/')).canonicalize()?;
        if real.starts_with(folder) { Ok(real) } else { Err(io::Error::other("it leads out of the saved copy")) }
    }

    /// From Linux 5.6 the kernel can keep a path inside a folder, in one call. `resolve` needs one for each part.
    pub(crate) fn open(&self, path: &str, flags: OFlags) -> io::Result<fs::File> {
        let flags = flags | OFlags::CLOEXEC;
        let inside = self.opened_folder.as_ref().map(|folder| {
            rustix::fs::openat2(folder, path.trim_start_matches('/'), flags, Mode::empty(), ResolveFlags::BENEATH)
        });
        match inside {
            Some(Ok(file)) => Ok(file.into()),
            Some(Err(Errno::NOENT)) => Err(Errno::NOENT.into()),
            _ => Ok(rustix::fs::open(self.resolve(path)?, flags, Mode::empty())?.into()),
        }
    }

    pub(crate) fn exists(&self, path: &str) -> bool {
        self.open(path, OFlags::PATH).is_ok()
    }

    pub(crate) fn read_bytes(&self, path: &str, most: u64) -> Result<Vec<u8>, ReadError> {
        // A page holds any sysfs attribute, which then takes one read.
        let mut bytes = Vec::with_capacity(4096);
        let read = self.open(path, OFlags::RDONLY).and_then(|file| file.take(most).read_to_end(&mut bytes));
        read.map_err(|cause| ReadError::new(path, cause))?;
        Ok(bytes)
    }

    /// The file's text without surrounding space.
    pub(crate) fn read_text(&self, path: &str) -> Result<String, ReadError> {
        let bytes = self.read_bytes(path, u64::MAX)?;
        Ok(String::from_utf8_lossy(&bytes).trim_matches(|c: char| c.is_whitespace() || c == '\0').to_owned())
    }

    pub(crate) fn read_number<T: FromStr>(&self, path: &str) -> Result<T, ReadError> {
        let text = self.read_text(path)?;
        text.parse().map_err(|_| ReadError::NotANumber { path: path.to_owned(), text: text.chars().take(40).collect() })
    }

    /// The last part of a log.
    pub(crate) fn read_tail(&self, path: &str) -> Result<String, ReadError> {
        let tail = self.open(path, OFlags::RDONLY | OFlags::NONBLOCK).and_then(tail_of);
        tail.map_err(|cause| ReadError::new(path, cause))
    }

    /// The names in a folder, shorter ones first so that mlx5_2 comes before mlx5_10.
    pub(crate) fn read_folder(&self, path: &str) -> Result<Vec<String>, ReadError> {
        let names = self.open(path, OFlags::DIRECTORY).and_then(names_in);
        let mut names = names.map_err(|cause| ReadError::new(path, cause))?;
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        Ok(names)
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

    /// None if it is unreadable or empty.
    pub(crate) fn text(&self, path: &str) -> Option<String> {
        self.read_text(path).ok().filter(|text| !text.is_empty())
    }

    pub(crate) fn parse<T: FromStr>(&self, path: &str) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    pub(crate) fn hex<T: TryFrom<u64>>(&self, path: &str) -> Option<T> {
        u64::from_str_radix(self.text(path)?.trim_start_matches("0x"), 16).ok()?.try_into().ok()
    }

    /// Empty if it is unreadable.
    pub(crate) fn list(&self, path: &str) -> Vec<String> {
        self.read_folder(path).unwrap_or_default()
    }

    /// The first line of each file that a pattern matches, by its path. A `*` stands for one whole name.
    pub fn snapshot(&self, patterns: &[String]) -> std::collections::BTreeMap<String, String> {
        let descend = |paths: Vec<String>, part: &str| {
            let names = |path: &String| if part == "*" { self.list(path) } else { vec![part.to_owned()] };
            paths.iter().flat_map(|path| names(path).into_iter().map(move |name| format!("{path}/{name}"))).collect()
        };
        let paths = patterns.iter().flat_map(|pattern| pattern.split('/').skip(1).fold(vec![String::new()], descend));
        paths.filter_map(|path| Some((path.clone(), self.text(&path)?.lines().next()?.to_owned()))).collect()
    }

    /// The components of the path once its links are followed, last first.
    pub(crate) fn ancestry(&self, path: &str) -> Vec<String> {
        let real = if self.is_live() { Path::new(path).canonicalize().ok() } else { self.locate(path) };
        let real = real.unwrap_or_default();
        let inside = self.folder.as_deref().and_then(|folder| real.strip_prefix(folder).ok()).unwrap_or(&real);
        inside.iter().rev().map(|part| part.to_string_lossy().into_owned()).collect()
    }
}

fn names_in(folder: fs::File) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in rustix::fs::Dir::new(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name != "." && name != ".." {
            names.push(name);
        }
    }
    Ok(names)
}

/// /dev/kmsg never ends, so it is read until it would block.
fn tail_of(mut file: fs::File) -> io::Result<String> {
    const MOST_BYTES: u64 = 2 << 20;
    const MOST_READS: usize = 1_000_000;
    if let Some(start) = file.metadata()?.len().checked_sub(MOST_BYTES) {
        file.seek(io::SeekFrom::Start(start))?;
    }
    let mut bytes = Vec::new();
    // /dev/kmsg gives one record a read, and needs room for all of it.
    let mut record = [0; 8192];
    for _ in 0..MOST_READS {
        match file.read(&mut record) {
            Ok(0) => break,
            Ok(count) => bytes.extend_from_slice(&record[..count]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
            // A broken pipe says that some records were overwritten.
            Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::Interrupted) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MOST_BYTES as usize)..]).into_owned())
}
