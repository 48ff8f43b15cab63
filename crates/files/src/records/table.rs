//! CSV and TSV as spreadsheets save them.
//!
//! The caller's field names find both the header and the separator: the header is the early row
//! that holds the most of them, under whichever separator shows the most.

use std::cmp::Reverse;
use std::path::Path;

use csv::StringRecord;
use serde::de::DeserializeOwned;

use super::cell::Cell;
use super::{MAX_RECORD_BYTES, Record, record, same_name, too_long};
use crate::error::{Error, Result, excerpt};
use crate::number::Mark;

/// How many rows of titles and notes may stand above the header.
const MAX_TITLE_ROWS: usize = 20;

struct Row {
    line: usize,
    cells: StringRecord,
    has_stray_quote: bool,
}

pub(super) fn read<T: DeserializeOwned>(
    path: &Path,
    text: &str,
    usual_separator: u8,
    fields: &[&str],
) -> Result<Vec<Record<T>>> {
    if let Some(above) = text.lines().position(|line| line.len() > MAX_RECORD_BYTES) {
        return Err(too_long(path, above + 1));
    }
    let Some(first) = rows(text, usual_separator).next() else { return Ok(Vec::new()) };
    let Some((separator, header)) = find_header(text, usual_separator, fields) else {
        let message = format!(
            "no header found: the first row starts with {}; add a row that names the columns \
             (known here: {})",
            excerpt(first.cells.get(0).unwrap_or_default()),
            fields.join(", ")
        );
        return Err(Error::at(path, Some(first.line), message));
    };

    let body: Vec<Row> = rows(text, separator).filter(|row| row.line > header.line).collect();
    let custom = if separator == b';' { Mark::Unknown } else { Mark::PointByCustom };
    let marks: Vec<Mark> = (0..header.cells.len())
        .map(|column| Mark::shown_by(body.iter().filter_map(|row| row.cells.get(column)), custom))
        .collect();

    let mut records = Vec::with_capacity(body.len());
    for row in body {
        check_shape(&row, &header, separator).map_err(|m| Error::at(path, Some(row.line), m))?;
        let cells = (header.cells.iter().zip(&row.cells).zip(&marks))
            .filter(|((_, cell), _)| !cell.is_empty())
            .map(|((name, cell), &mark)| (name.to_owned(), Cell::Text(cell.to_owned(), mark)));
        records.push(record(path, row.line, Cell::Row(cells.collect()))?);
    }
    Ok(records)
}

/// The rows that are not empty, with their cells trimmed.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let every_row = std::iter::from_fn(move || {
        let start = reader.position().clone();
        let mut cells = StringRecord::new();
        // Valid UTF-8 in memory with rows of any length leaves the reader no way to fail.
        reader.read_record(&mut cells).ok().filter(|&more| more)?;
        let raw = &text[start.byte() as usize..reader.position().byte() as usize];
        let blank_lines = raw.len() - raw.trim_start_matches('\n').len();
        let has_stray_quote = has_stray_quote(raw, &cells);
        Some(Row { line: start.line() as usize + blank_lines, cells, has_stray_quote })
    });
    every_row.filter(|row| row.cells.iter().any(|cell| !cell.is_empty()))
}

/// The CSV reader does not object to a quote that stays open and swallows the rows below, nor to
/// one that closes in mid-cell and is dropped from the text.
fn has_stray_quote(raw: &str, cells: &StringRecord) -> bool {
    let quotes = raw.matches('"').count();
    let is_intact = |cell: &str| raw.contains(cell) || raw.contains(&cell.replace('"', "\"\""));
    quotes % 2 == 1 && raw.trim().contains('\n') || quotes > 0 && !cells.iter().all(is_intact)
}

/// Without field names, the header is the first row, under the separator that splits it most.
fn find_header(text: &str, usual_separator: u8, fields: &[&str]) -> Option<(u8, Row)> {
    let known = |row: &Row| match fields {
        [] => row.cells.len(),
        _ => fields.iter().filter(|field| row.cells.iter().any(|c| same_name(c, field))).count(),
    };
    let depth = if fields.is_empty() { 1 } else { MAX_TITLE_ROWS + 1 };
    [usual_separator, b',', b';', b'\t']
        .into_iter()
        .flat_map(|separator| rows(text, separator).take(depth).map(move |row| (separator, row)))
        .filter(|(_, row)| known(row) > 0)
        .min_by_key(|(_, row)| (Reverse(known(row)), row.line, Reverse(row.cells.len())))
}

fn check_shape(row: &Row, header: &Row, separator: u8) -> Result<(), String> {
    if row.has_stray_quote {
        return Err("a cell starts with a quote and does not end with one; put quotes around the \
                    whole cell, and write each quote inside it as \"\""
            .to_owned());
    }
    // Counted from the last named column, so that `12,5` cannot spill into an unnamed one.
    let named = header.cells.len() - header.cells.iter().rev().take_while(|c| c.is_empty()).count();
    match row.cells.iter().skip(named).find(|cell| !cell.is_empty()) {
        None => Ok(()),
        Some(extra) => Err(format!(
            "{} lies beyond the {named} columns of the header; put quotes around a cell that \
             holds {:?}, or name the column",
            excerpt(extra),
            char::from(separator)
        )),
    }
}
