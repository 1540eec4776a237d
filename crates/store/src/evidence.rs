//! A run's evidence as it is stored: JSON, compressed by Zstandard. A node with 8 rails takes 60 kB of text.

use std::io::{self, BufWriter, Write};

use railcheck_model::Evidence;
use rusqlite::types::ValueRef;

use crate::StoreError;

/// A fast one, since a run is stored many times while it goes on.
const LEVEL: i32 = 1;

pub(crate) fn pack(evidence: &Evidence) -> Result<Vec<u8>, StoreError> {
    let mut encoder = zstd::Encoder::new(Vec::new(), LEVEL).map_err(StoreError::Packing)?;
    encoder.include_checksum(true).map_err(StoreError::Packing)?;
    let mut output = BufWriter::new(&mut encoder as &mut dyn Write);
    evidence.write_json(&mut output)?;
    output.flush().map_err(StoreError::Packing)?;
    drop(output);
    encoder.finish().map_err(StoreError::Packing)
}

/// Histories up to version 4 hold the text itself.
pub(crate) fn unpack(stored: ValueRef) -> Result<Evidence, StoreError> {
    let text = match stored {
        ValueRef::Blob(packed) => zstd::Decoder::new(packed).and_then(io::read_to_string),
        text => io::read_to_string(text.as_bytes().unwrap_or_default()),
    };
    Ok(Evidence::from_json(&text.map_err(StoreError::Packing)?)?)
}
