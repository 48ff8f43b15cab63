//! Bytes to text.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::error::{Error, Result, line_at};

/// The most that one file may hold after decompression: 1 GiB.
pub const MAX_FILE_BYTES: u64 = 1 << 30;
/// The most lines or records in one file. Each costs memory, however short it is.
pub(crate) const MAX_RECORDS: usize = 20_000_000;

/// Reads a text file: UTF-8, or UTF-16 with a byte-order mark, gzipped if its name ends in `.gz`.
///
/// Every line end comes back as `\n`. A file past [`MAX_FILE_BYTES`] or 20 million lines is refused.
pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
    read_at_most(path.as_ref(), MAX_FILE_BYTES)
}

/// Like [`read_text`], with a `limit` in bytes.
pub fn read_at_most(path: &Path, limit: u64) -> Result<String> {
    let bytes = read_all(path, limit, decoded)?;
    let text = String::from_utf8(bytes).map_err(|error| {
        not_text(path, line_at(error.as_bytes(), error.utf8_error().valid_up_to()))
    })?;
    if let Some(offset) = text.find('\0') {
        return Err(has_nul(path, line_at(&text, offset)));
    }
    let text =
        if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text };
    if text.len() > MAX_RECORDS && line_at(&text, text.len() - 1) > MAX_RECORDS {
        return Err(too_many(path));
    }
    Ok(text)
}

/// A file of at most `limit` bytes, gunzipped if its name ends in `.gz`.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_all(path, limit, unpacked)
}

fn read_all(path: &Path, limit: u64, open: fn(&Path, File) -> Box<dyn Read>) -> Result<Vec<u8>> {
    let unreadable = |error| Error::io(path, "read", &error);
    let mut file = File::open(path).map_err(unreadable)?;
    // Measured first, so that a refusal takes no memory.
    if size(&mut file, is_gzipped(path), limit + 1).map_err(unreadable)? > limit {
        return Err(too_large(path, limit));
    }
    let mut bytes = Vec::new();
    open(path, file).take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > limit { Err(too_large(path, limit)) } else { Ok(bytes) }
}

fn unpacked(path: &Path, file: File) -> Box<dyn Read> {
    if is_gzipped(path) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) }
}

/// UTF-16 becomes UTF-8, and other bytes pass unchecked.
pub(crate) fn decoded(path: &Path, file: File) -> Box<dyn Read> {
    let source = unpacked(path, file);
    Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source))
}

pub(crate) fn has_nul(path: &Path, line: usize) -> Error {
    Error::at(
        path,
        Some(line),
        "a NUL byte cannot be part of text; remove it, or save the file as UTF-8",
    )
}

pub(crate) fn not_text(path: &Path, line: usize) -> Error {
    Error::at(path, Some(line), "this is not UTF-8 text; save the file as UTF-8")
}

/// The bytes that `file` holds after decompression, counted up to `most`. A pipe shows none.
fn size(file: &mut File, is_gzipped: bool, most: u64) -> io::Result<u64> {
    if !is_gzipped {
        return Ok(file.metadata()?.len());
    }
    let size = io::copy(&mut MultiGzDecoder::new(&*file).take(most), &mut io::sink())?;
    file.rewind().map(|()| size)
}

pub(crate) fn too_large(path: &Path, limit: u64) -> Error {
    let message =
        format!("the content passes the limit of {} MiB; use a smaller file", limit >> 20);
    Error::at(path, None, message)
}

pub(crate) fn too_many(path: &Path) -> Error {
    Error::at(path, None, "it passes the limit of 20 million lines or records; use a smaller file")
}

pub(crate) fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// The lower-case extension that tells the format: `csv` for `a.CSV.gz`.
pub fn format_extension(path: &Path) -> Option<String> {
    let name = if is_gzipped(path) { Path::new(path.file_stem()?) } else { path };
    name.extension().and_then(OsStr::to_str).map(str::to_ascii_lowercase)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_limit_counts_bytes_after_decompression() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("large.txt.gz");
        let mut packed =
            flate2::write::GzEncoder::new(File::create(&path).unwrap(), Default::default());
        packed.write_all(&vec![b'a'; (1 << 20) + 1]).unwrap();
        packed.finish().unwrap();

        assert_eq!(read_at_most(&path, 2 << 20).unwrap().len(), (1 << 20) + 1);
        assert!(read_at_most(&path, 1 << 20).unwrap_err().to_string().contains("limit of 1 MiB"));
    }
}
