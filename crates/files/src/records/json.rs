//! JSON Lines, or one JSON array. A record may span lines.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{MAX_RECORD_BYTES, Record, record, too_long};
use crate::error::{Error, Result, line_at};
use crate::text::{MAX_RECORDS, too_many};

pub(super) fn read<T: DeserializeOwned>(path: &Path, text: &str) -> Result<Vec<Record<T>>> {
    let items = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let is_gap = |c: char| c.is_whitespace() || (c == ',' && items.is_some());
    let mut line = line_at(text, text.len() - text.trim_start().len());
    let mut rest = items.unwrap_or(text.trim());
    let mut records = Vec::new();
    loop {
        let start = rest.trim_start_matches(is_gap);
        line += line_at(rest, rest.len() - start.len()) - 1;
        let allowed = &start[..start.floor_char_boundary(MAX_RECORD_BYTES)];
        let mut values = serde_json::Deserializer::from_str(allowed).into_iter::<Value>();
        match values.next() {
            None => return Ok(records),
            Some(_) if records.len() == MAX_RECORDS => return Err(too_many(path)),
            Some(Err(error)) if error.is_eof() && allowed.len() < start.len() => {
                return Err(too_long(path, line));
            }
            Some(Ok(value)) => records.push(record(path, line, value.into())?),
            Some(Err(error)) => {
                // The parser counts lines from the start of this record, so its position is cut off.
                let error = error.to_string();
                let cause = error.split(" at line ").next().unwrap_or_default();
                let remedy = "write one JSON object on each line";
                let message = match cause {
                    "recursion limit exceeded" => {
                        "this record is nested 128 deep or more; flatten it".to_owned()
                    }
                    _ => format!("this record is not valid JSON ({cause}); {remedy}"),
                };
                return Err(Error::at(path, Some(line), message));
            }
        }
        line += line_at(start, values.byte_offset()) - 1;
        rest = &start[values.byte_offset()..];
    }
}
