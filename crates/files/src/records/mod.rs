//! Files of records. Each format yields JSON values, and [`cell`] turns those into the caller's type.

mod cell;
mod json;
mod literal;
mod parquet;
mod table;
mod window;
mod workbook;

use std::fs::File;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use self::cell::Cell;
pub use self::literal::literal;
use self::window::Window;
pub use self::workbook::open_archive;
use crate::error::{Error, Result};
use crate::text::{MAX_RECORDS, decoded, format_extension, is_gzipped, read_text, too_many};

/// The most that one record may hold. Parsed, it can take thirty times as much.
const MAX_RECORD_BYTES: usize = 16 << 20;

/// Takes each record of a file, with its line.
type Sink<'a, T> = &'a mut dyn FnMut(usize, T) -> Result<()>;

/// A record with whatever fields it has.
pub type Row = serde_json::Map<String, Value>;

/// One record and where it was found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record<T> {
    /// The line on which it starts, counted from 1. In a Parquet file, its row.
    pub line: usize,
    /// The record.
    pub value: T,
}

/// Reads JSON Lines, a JSON array, CSV or TSV, each gzipped or not, Parquet or `.xlsx`, by extension.
///
/// Fields that `T` lacks are ignored, and names match whatever their letter case, spaces and
/// punctuation. An empty cell or a `null` counts as a missing field. Where `T` has a list, text
/// is read as a [`literal`], or else is the list's only item.
pub fn read_records<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<Vec<Record<T>>> {
    read(path.as_ref(), cell::field_names::<T>())
}

/// Like [`read_records`], for records whose fields the user chooses. In a table every cell is text,
/// and the header is the row that names the most of `expected`: the first row, if that is empty.
pub fn read_rows(path: impl AsRef<Path>, expected: &[&str]) -> Result<Vec<Record<Row>>> {
    read(path.as_ref(), expected)
}

/// The value at a path such as `reward_model.ground_truth` or `messages.0`, unless it is missing
/// or `null`. Names match as they do in [`read_records`].
pub fn field<'a>(row: &'a Row, path: &str) -> Option<&'a Value> {
    fn named<'a>(row: &'a Row, name: &str) -> Option<&'a Value> {
        row.get(name).or_else(|| Some(row.iter().find(|(key, _)| same_name(key, name))?.1))
    }
    let nested = || {
        let mut steps = path.split('.');
        let first = named(row, steps.next()?)?;
        steps.try_fold(first, |value, step| match value {
            Value::Array(items) => items.get(step.parse::<usize>().ok()?),
            _ => named(value.as_object()?, step),
        })
    };
    row.get(path).or_else(nested).filter(|value| !value.is_null())
}

/// Gives `each` row of a file of any size, and keeps none. Where [`read_rows`] gives a table's cell as
/// text, this gives a number in the columns that are `numeric`.
pub fn stream_rows(
    path: &Path,
    expected: &[&str],
    numeric: &dyn Fn(&str) -> bool,
    each: Sink<Row>,
) -> Result<()> {
    let open = || {
        let file = File::open(path).map_err(|error| Error::io(path, "read", &error))?;
        Ok(Window::new(path, decoded(path, file)))
    };
    let mut any = |line, cell: Cell| {
        let (cell, count) = cell.with_numbers(numeric);
        let row: Row = record(path, line, cell)?.value;
        if row.keys().filter(|name| numeric(name)).count() < count {
            return Err(Error::at(path, Some(line), "two columns have the same name; rename one"));
        }
        each(line, row)
    };
    match Format::known(path)? {
        Format::Table { separator } => {
            table::read(open()?, MAX_RECORD_BYTES, separator, expected, &mut any)
        }
        Format::Workbook => workbook::read(path, expected, &mut any),
        typed => {
            let mut typed_row = |line, value| match value {
                Value::Object(row) => each(line, row),
                _ => Err(Error::at(path, Some(line), "this is not a record; write a JSON object")),
            };
            match typed {
                Format::Parquet => parquet::read(path, false, &mut typed_row),
                _ => json::read(open()?, &mut typed_row),
            }
        }
    }
}

fn read<T: DeserializeOwned>(path: &Path, fields: &[&str]) -> Result<Vec<Record<T>>> {
    let mut records = Vec::new();
    let mut keep = |line, cell| {
        records.push(record(path, line, cell)?);
        if records.len() > MAX_RECORDS { Err(too_many(path)) } else { Ok(()) }
    };
    let open =
        || read_text(path).map(|text| Window::new(path, Box::new(std::io::Cursor::new(text))));
    match Format::known(path)? {
        Format::Json => json::read(open()?, &mut |line, value| keep(line, value.into())),
        Format::Table { separator } => {
            table::read(open()?, usize::MAX, separator, fields, &mut keep)
        }
        Format::Parquet => parquet::read(path, true, &mut |line, value| keep(line, value.into())),
        Format::Workbook => workbook::read(path, fields, &mut keep),
    }?;
    Ok(records)
}

/// Whether [`read_records`] knows the extension of `path`.
pub fn is_record_file(path: impl AsRef<Path>) -> bool {
    Format::of(path.as_ref()).is_some()
}

enum Format {
    Json,
    Table { separator: u8 },
    Parquet,
    Workbook,
}

impl Format {
    fn known(path: &Path) -> Result<Self> {
        let message = "the extension does not tell the format; use .jsonl, .json, .csv or .tsv \
                       (each may end in .gz), .parquet or .xlsx";
        Self::of(path).ok_or_else(|| Error::at(path, None, message))
    }

    fn of(path: &Path) -> Option<Self> {
        match format_extension(path)?.as_str() {
            "jsonl" | "ndjson" | "json" => Some(Self::Json),
            "csv" => Some(Self::Table { separator: b',' }),
            "tsv" => Some(Self::Table { separator: b'\t' }),
            "parquet" if !is_gzipped(path) => Some(Self::Parquet),
            "xlsx" | "xlsm" if !is_gzipped(path) => Some(Self::Workbook),
            _ => None,
        }
    }
}

fn too_long(path: &Path, line: usize) -> Error {
    Error::at(path, Some(line), "this record passes the limit of 16 MiB; split it into several")
}

/// Whether two field names differ only in letter case, spaces and punctuation.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

/// Builds a `T` from one row, naming the field at fault if that fails.
fn record<T: DeserializeOwned>(path: &Path, line: usize, row: Cell) -> Result<Record<T>> {
    match serde_path_to_error::deserialize(row) {
        Ok(value) => Ok(Record { line, value }),
        Err(error) => {
            let message = match error.path().iter().next() {
                Some(_) => format!("`{}`: {}", error.path(), error.inner()),
                None => error.inner().to_string(),
            };
            Err(Error::at(path, Some(line), message))
        }
    }
}
