//! Excel's workbooks. The table is on the visible sheet whose header names the most fields.

use std::cmp::Reverse;
use std::io::{self, Cursor, Read};
use std::path::Path;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use zip::ZipArchive;

use super::Sink;
use super::cell::Cell;
use super::table::{MAX_TITLE_ROWS, known, no_header};
use crate::error::{Error, Result};
use crate::number::Mark;
use crate::text::{read_bytes, too_large};
use crate::unwind;

/// The most that an Office file may hold, unpacked.
const MAX_BYTES: u64 = 256 << 20;

type Bytes = Cursor<Vec<u8>>;
/// A row's number from 1, and its cells that are not empty, each with its column.
type Row = (usize, Vec<(u32, Cell)>);

/// Opens an Office file. Its parts are first unpacked into nothing, since they may lie about their sizes.
pub fn open_archive(path: &Path) -> Result<ZipArchive<Bytes>> {
    let unreadable = |error: &dyn std::fmt::Display| {
        let causes =
            "it is damaged, has a password, or is in another format than its extension says";
        Error::at(path, None, format!("cannot read it ({error}): {causes}; save it again"))
    };
    let bytes = Cursor::new(read_bytes(path, MAX_BYTES)?);
    let (mut archive, mut left) =
        (ZipArchive::new(bytes).map_err(|e| unreadable(&e))?, MAX_BYTES + 1);
    for number in 0..archive.len() {
        let part = archive.by_index(number).map_err(|error| unreadable(&error))?;
        left -= io::copy(&mut part.take(left), &mut io::sink()).map_err(|e| unreadable(&e))?;
        if left == 0 {
            return Err(too_large(path, MAX_BYTES));
        }
    }
    Ok(archive)
}

pub(super) fn read(path: &Path, fields: &[&str], each: Sink<Cell>) -> Result<()> {
    let bytes = open_archive(path)?.into_inner();
    unwind::catch(|| decode(path, bytes, fields, each))
        .unwrap_or_else(|| Err(unreadable(path, "it is damaged")))
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::at(
        path,
        None,
        format!("cannot read it as a workbook ({cause}); save it again, or as CSV"),
    )
}

fn decode(path: &Path, bytes: Bytes, fields: &[&str], each: Sink<Cell>) -> Result<()> {
    let mut book = Xlsx::new(bytes).map_err(|error| unreadable(path, error))?;
    let mut sheets = book.sheets_metadata().to_vec();
    sheets.retain(|own| own.visible == SheetVisible::Visible && own.typ == SheetType::WorkSheet);
    let mut headers = Vec::new();
    for sheet in &sheets {
        let top = rows(path, &mut book, &sheet.name)?.take(if fields.is_empty() {
            1
        } else {
            MAX_TITLE_ROWS + 1
        });
        for row in top {
            let (line, cells) = row?;
            let name = |(column, cell)| {
                if let Cell::Text(text, _) = cell { Some((column, text)) } else { None }
            };
            let names = Vec::from_iter(cells.into_iter().filter_map(name));
            let known = known(names.iter().map(|own| &*own.1), fields);
            headers.push((if fields.is_empty() { 1 } else { known }, &sheet.name, line, names));
        }
    }
    headers.sort_by_key(|header| Reverse(header.0));
    let Some((known, sheet, header, names)) = headers.first() else { return Ok(()) };
    if *known == 0 {
        return Err(no_header(path, *header, names.first().map_or("", |own| &own.1), fields));
    } else if let Some((_, other, ..)) =
        headers.iter().find(|own| 2 * own.0 >= *known && own.1 != *sheet)
    {
        let message =
            format!("the sheets {sheet:?} and {other:?} could both be meant; hide or delete one");
        return Err(Error::at(path, None, message));
    }

    // A text is stored once, however many cells repeat it.
    let mut size = 0;
    for row in
        rows(path, &mut book, sheet)?.filter(|row| !row.as_ref().is_ok_and(|row| row.0 <= *header))
    {
        let ((line, cells), mut named) = (row?, Vec::new());
        for (column, cell) in cells {
            if let Ok(place) = names.binary_search_by_key(&column, |own| own.0) {
                size += names[place].1.len()
                    + if let Cell::Text(text, _) = &cell { text.len() } else { 0 };
                named.push((names[place].1.clone(), cell));
            }
            if size as u64 > MAX_BYTES {
                return Err(too_large(path, MAX_BYTES));
            }
        }
        if !named.is_empty() {
            each(line, Cell::Row(named))?;
        }
    }
    Ok(())
}

/// The rows that are not empty. Cells are read one by one, since a sheet may be vast and nearly blank.
fn rows<'a>(
    path: &'a Path,
    book: &'a mut Xlsx<Bytes>,
    sheet: &str,
) -> Result<impl Iterator<Item = Result<Row>> + use<'a>> {
    let failed = move |error: XlsxError| unreadable(path, error);
    let (mut reader, mut open) = (book.worksheet_cells_reader(sheet).map_err(failed)?, None::<Row>);
    let (mut size, mut is_over) = (0, false);
    let mut next = move || {
        while !is_over && let Some(found) = reader.next_cell_with_formula().map_err(failed)? {
            let line = found.pos.0 as usize + 1;
            let done = open.take_if(|row| row.0 != line).inspect(|_| size = 0);
            if let Some(cell) = cell(found.value, found.formula.is_some()) {
                size += 32 + if let Cell::Text(text, _) = &cell { text.len() } else { 0 };
                open.get_or_insert((line, Vec::new())).1.push((found.pos.1, cell));
            }
            if size > super::MAX_RECORD_BYTES {
                return Err(super::too_long(path, line));
            } else if done.is_some() {
                return Ok(done);
            }
        }
        is_over = true;
        Ok(open.take())
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

fn cell(value: DataRef, has_formula: bool) -> Option<Cell> {
    let typed = |text: &str| Cell::Text(text.trim().replace("\r\n", "\n"), Mark::PointByCustom);
    let cell = match value {
        DataRef::Empty if has_formula => Cell::Broken(
            "its formula has no saved result; open the file in a spreadsheet program and save it"
                .into(),
        ),
        DataRef::Empty => return None,
        DataRef::Error(error) => Cell::Broken(format!("the cell shows {error}; mend its formula")),
        DataRef::SharedString(text) => typed(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            typed(&text)
        }
        DataRef::Bool(is) => typed(&is.to_string()),
        DataRef::Int(number) => Cell::Text(number.to_string(), Mark::Point),
        // To the 15 digits that a spreadsheet shows, so that 0.1 + 0.2 is 0.3.
        DataRef::Float(number) if number.fract() != 0.0 => {
            Cell::Text(format!("{number:.14e}").parse().unwrap_or(number).to_string(), Mark::Point)
        }
        DataRef::Float(number) => Cell::Text(number.to_string(), Mark::Point),
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => typed(&format!("{year}-{month:02}-{day:02}")),
            (year, month, day, hour, minute, second, _) => {
                typed(&format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"))
            }
        },
    };
    (!matches!(&cell, Cell::Text(text, _) if text.is_empty())).then_some(cell)
}
