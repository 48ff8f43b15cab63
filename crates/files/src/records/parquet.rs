//! Parquet, row by row.

use std::fs::File;
use std::path::Path;

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde::de::DeserializeOwned;

use super::{Record, record};
use crate::error::{Error, Result};
use crate::text::{MAX_FILE_BYTES, MAX_RECORDS, too_large, too_many};
use crate::unwind;

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<Record<T>>> {
    // The decoder panics on some kinds of damage.
    unwind::catch(|| decode(path)).unwrap_or_else(|| {
        let message = "cannot read it as Parquet: it is damaged, or has a type that is not \
                       supported; write it again, or as JSON Lines";
        Err(Error::at(path, None, message))
    })
}

fn decode<T: DeserializeOwned>(path: &Path) -> Result<Vec<Record<T>>> {
    let unreadable = |error: ParquetError| {
        let message = format!(
            "cannot read it as Parquet ({error}); write it again with Snappy or no compression, \
             or as JSON Lines"
        );
        Error::at(path, None, message)
    };
    let file = File::open(path).map_err(|error| Error::io(path, "read", &error))?;
    let reader = SerializedFileReader::new(file).map_err(unreadable)?;
    let sizes = reader.metadata().row_groups().iter().map(|group| group.total_byte_size());
    if sizes.map(i64::unsigned_abs).fold(0, u64::saturating_add) > MAX_FILE_BYTES {
        return Err(too_large(path, MAX_FILE_BYTES));
    }
    let counts = reader.metadata().row_groups().iter().map(|group| group.num_rows());
    if counts.map(i64::unsigned_abs).fold(0, u64::saturating_add) > MAX_RECORDS as u64 {
        return Err(too_many(path));
    }
    // The sizes above count a value once, however many rows repeat it.
    let (mut records, mut bytes) = (Vec::new(), 0);
    for (row, number) in reader.get_row_iter(None).map_err(unreadable)?.zip(1..) {
        let row = row.map_err(unreadable)?.to_json_value();
        bytes += row.to_string().len() as u64;
        if bytes > MAX_FILE_BYTES {
            return Err(too_large(path, MAX_FILE_BYTES));
        }
        records.push(record(path, number, row.into())?);
    }
    Ok(records)
}
