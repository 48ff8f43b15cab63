//! Parquet, row by row.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType};
use parquet::column::page::Page;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader, SerializedPageReader};
use parquet::record::Field;
use parquet::schema::types::TypePtr;
use serde_json::Value;

use super::Sink;
use crate::error::{Error, Result};
use crate::text::{MAX_FILE_BYTES, MAX_RECORDS, too_large, too_many};
use crate::unwind;

/// `is_kept` says that the rows stay in memory, so that the limits on a file's size apply.
pub(super) fn read(path: &Path, is_kept: bool, each: Sink<Value>) -> Result<()> {
    // The decoder panics on some kinds of damage.
    unwind::catch(|| decode(path, is_kept, each)).unwrap_or_else(|| {
        let message = "cannot read it as Parquet: it is damaged, or has a type that is not \
                       supported; write it again, or as JSON Lines";
        Err(Error::at(path, None, message))
    })
}

fn decode(path: &Path, is_kept: bool, each: Sink<Value>) -> Result<()> {
    let unreadable = |error: ParquetError| {
        let message =
            format!("cannot read it as Parquet ({error}); write it again, or as JSON Lines");
        Error::at(path, None, message)
    };
    let file = File::open(path).map_err(|error| Error::io(path, "read", &error))?;
    let copy = file.try_clone().map_err(|error| Error::io(path, "read", &error))?;
    let reader = SerializedFileReader::new(file).map_err(unreadable)?;
    let sizes = reader.metadata().row_groups().iter().map(|group| group.total_byte_size());
    if is_kept
        && (sizes.map(i64::unsigned_abs).fold(0, u64::saturating_add) > MAX_FILE_BYTES
            || unpacks_too_far(copy, reader.metadata()).map_err(unreadable)?)
    {
        return Err(too_large(path, MAX_FILE_BYTES));
    }
    let counts = reader.metadata().row_groups().iter().map(|group| group.num_rows());
    if is_kept && counts.map(i64::unsigned_abs).fold(0, u64::saturating_add) > MAX_RECORDS as u64 {
        return Err(too_many(path));
    }
    // The sizes above count a value once, however many rows repeat it.
    let columns = reader.metadata().file_metadata().schema().get_fields().iter();
    let is_zoneless = |own: &&TypePtr| matches!(own.get_basic_info().logical_type_ref(), Some(LogicalType::Timestamp(time)) if !time.is_adjusted_to_u_t_c);
    let (zoneless, mut bytes) =
        (Vec::from_iter(columns.filter(is_zoneless).map(|own| own.name())), 0);
    for (row, number) in reader.get_row_iter(None).map_err(unreadable)?.zip(1..) {
        let mut row = row.map_err(unreadable)?.to_json_value();
        for name in &zoneless {
            row[name] = without_zone(row[name].take());
        }
        bytes += if is_kept { row.to_string().len() as u64 } else { 0 };
        if bytes > MAX_FILE_BYTES {
            return Err(too_large(path, MAX_FILE_BYTES));
        }
        each(number, row)?;
    }
    Ok(())
}

/// The decoder gives every time as one in UTC, and one in nanoseconds as their count.
fn without_zone(time: Value) -> Value {
    let time =
        time.as_i64().map_or(time, |count| Field::TimestampMicros(count / 1000).to_json_value());
    time.as_str().map_or(Value::Null, |text| text.trim_end_matches(" +00:00").into())
}

/// A file may lie about its sizes, and the decoder believes it. So the codecs that can grow a
/// thousandfold are first unpacked into nothing, and counted.
fn unpacks_too_far(file: File, metadata: &ParquetMetaData) -> Result<bool, ParquetError> {
    let (file, mut left) = (Arc::new(file), MAX_FILE_BYTES + 1);
    for column in metadata.row_groups().iter().flat_map(|group| group.columns()) {
        let raw =
            column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
        for page in SerializedPageReader::new(Arc::clone(&file), &raw, 0, None)? {
            let page = page?;
            let levels = match page {
                Page::DataPageV2 { is_compressed: false, .. } => continue,
                Page::DataPageV2 { def_levels_byte_len: a, rep_levels_byte_len: b, .. } => {
                    a as usize + b as usize
                }
                _ => 0,
            };
            let packed = page.buffer().get(levels..).unwrap_or_default();
            let unpacked: Box<dyn Read> = match column.compression() {
                _ if packed.is_empty() => continue,
                Compression::GZIP(_) => Box::new(flate2::read::MultiGzDecoder::new(packed)),
                Compression::BROTLI(_) => Box::new(brotli::Decompressor::new(packed, 4096)),
                Compression::ZSTD(_) => Box::new(zstd::Decoder::with_buffer(packed)?),
                _ => break,
            };
            left -= io::copy(&mut unpacked.take(left), &mut io::sink())?;
            if left == 0 {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
