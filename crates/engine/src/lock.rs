//! Telling a run that is under way from one that crashed.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;

use crate::Home;

/// Without locks, as on some network file systems, every run looks as if it had ended.
pub(crate) struct RunLock {
    path: PathBuf,
    _file: File,
}

impl Home {
    fn lock_folder(&self) -> PathBuf {
        self.history_file.with_file_name("running")
    }

    pub fn is_running(&self, id: &str) -> bool {
        let file = File::options().write(true).open(self.lock_folder().join(id));
        file.is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn lock(&self, id: &str) -> io::Result<RunLock> {
        use std::os::unix::fs::DirBuilderExt;
        let folder = self.lock_folder();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // A file that was made this moment may not be locked yet.
        let is_old = |entry: &fs::DirEntry| {
            let age = entry.metadata().and_then(|data| data.modified()).ok().and_then(|time| time.elapsed().ok());
            age.is_some_and(|age| age.as_secs() > 60)
        };
        for entry in fs::read_dir(&folder)?.flatten().filter(is_old) {
            if !self.is_running(&entry.file_name().to_string_lossy()) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let path = folder.join(id);
        let file = File::create(&path)?;
        let _ = file.try_lock();
        Ok(RunLock { path, _file: file })
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
