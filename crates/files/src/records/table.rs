//! CSV and TSV as spreadsheets save them.
//!
//! The caller's field names find both the header and the separator: the header is the early row
//! that holds the most of them, under whichever separator shows the most.

use std::cmp::Reverse;
use std::path::Path;

use csv::StringRecord;

use super::cell::Cell;
use super::{MAX_RECORD_BYTES, Sink, Window, same_name, too_long};
use crate::error::{Error, Result, excerpt, line_at};
use crate::number::Mark;
use crate::text::not_text;

/// How many rows of titles and notes may stand above the header.
pub(super) const MAX_TITLE_ROWS: usize = 20;

struct Row {
    line: usize,
    /// Its first byte.
    start: usize,
    cells: StringRecord,
    has_stray_quote: bool,
}

/// Reads blocks of at least `block` bytes. In each, a column's own numbers show its decimal mark.
pub(super) fn read(
    mut window: Window,
    block: usize,
    usual: u8,
    fields: &[&str],
    each: Sink<Cell>,
) -> Result<()> {
    let (path, mut head) = (window.path, None);
    while !window.is_last {
        window.widen()?;
        if window.bytes().len() < block && !window.is_last {
            continue;
        }
        let (bytes, above) = (window.bytes(), window.line - 1);
        let text = match str::from_utf8(bytes) {
            Ok(text) => text,
            Err(error) if error.error_len().is_none() && !window.is_last => {
                bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
            }
            Err(error) => return Err(not_text(path, above + line_at(bytes, error.valid_up_to()))),
        };
        if let Some(before) = text.lines().position(|line| line.len() > MAX_RECORD_BYTES) {
            return Err(too_long(path, above + before + 1));
        }
        let (separator, header) = match &head {
            Some(head) => head,
            None => match rows(text, usual).next() {
                None => continue,
                Some(first) => head.insert(find_header(text, usual, fields).ok_or_else(|| {
                    no_header(path, first.line, first.cells.get(0).unwrap_or_default(), fields)
                })?),
            },
        };
        let placed = rows(text, *separator).map(|row| Row { line: above + row.line, ..row });
        let mut body = Vec::from_iter(placed.filter(|row| row.line > header.line));
        // The last row may go on in the next block.
        let end = body.pop_if(|_| !window.is_last).map_or(0, |row| row.start);
        if !window.is_last && text.len() - end > MAX_RECORD_BYTES {
            return Err(too_long(path, above + line_at(text, end)));
        }
        let custom = if *separator == b';' { Mark::Unknown } else { Mark::PointByCustom };
        let mark =
            |column| Mark::shown_by(body.iter().filter_map(|row| row.cells.get(column)), custom);
        let marks = Vec::from_iter((0..header.cells.len()).map(mark));
        for row in body {
            check_shape(&row, header, *separator)
                .map_err(|m| Error::at(path, Some(row.line), m))?;
            let cells = (header.cells.iter().zip(&row.cells).zip(&marks))
                .filter(|((_, cell), _)| !cell.is_empty())
                .map(|((name, cell), &mark)| (name.to_owned(), Cell::Text(cell.to_owned(), mark)));
            each(row.line, Cell::Row(cells.collect()))?;
        }
        window.advance(end);
    }
    Ok(())
}

pub(super) fn no_header(path: &Path, line: usize, start: &str, fields: &[&str]) -> Error {
    let message = format!(
        "no header found: the first row starts with {}; add a row that names the columns (known here: {})",
        excerpt(start),
        fields.join(", ")
    );
    Error::at(path, Some(line), message)
}

/// How many of `fields` a row names, or how many cells it has if there are none.
pub(super) fn known<'a>(cells: impl Iterator<Item = &'a str> + Clone, fields: &[&str]) -> usize {
    match fields {
        [] => cells.count(),
        _ => fields.iter().filter(|field| cells.clone().any(|cell| same_name(cell, field))).count(),
    }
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
        Some(Row {
            line: start.line() as usize + blank_lines,
            start: start.byte() as usize,
            cells,
            has_stray_quote,
        })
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
    let known = |row: &Row| known(row.cells.iter(), fields);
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
