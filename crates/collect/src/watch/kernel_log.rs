//! The kernel's messages, as they come.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};

use railcheck_model::FailedRead;
use rustix::fs::OFlags;

use crate::Root;
use crate::error::ReadError;
use crate::kernel_log::KMSG;

/// For one sample. The rest waits in the kernel's buffer for the next.
const MOST_BYTES: usize = 16 << 10;

pub(super) struct KernelLog {
    file: Option<File>,
    pub failure: Option<FailedRead>,
}

fn failure(why: String, hides_faults: bool) -> Option<FailedRead> {
    Some(FailedRead { part: None, what: "the kernel's log".to_owned(), why, hides_faults })
}

impl KernelLog {
    pub(super) fn open(root: &Root) -> Self {
        let file = root.open(KMSG, OFlags::RDONLY | OFlags::NONBLOCK);
        match file.and_then(|mut file| file.seek(SeekFrom::End(0)).map(|_| file)) {
            Ok(file) => Self { file: Some(file), failure: None },
            Err(cause) => Self { file: None, failure: failure(ReadError::new(KMSG, cause).to_string(), false) },
        }
    }

    pub(super) fn new_records(&mut self) -> String {
        let Some(file) = &mut self.file else { return String::new() };
        self.failure = None;
        let mut bytes = Vec::new();
        // A read gives one record, and needs room for all of it.
        let mut record = [0; 8192];
        while bytes.len() < MOST_BYTES {
            match file.read(&mut record) {
                Ok(count @ 1..) => bytes.extend_from_slice(&record[..count]),
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                    self.failure = failure("messages came so fast that some were overwritten".to_owned(), true);
                }
                _ => break,
            }
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
