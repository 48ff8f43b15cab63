//! PDF. A page is a program that draws glyphs, so lines, paragraphs and headings are found from where they fall.
//!
//! A PDF does not record its reading order. Columns are read as they were drawn, and a sentence
//! that runs past a footnote to the next page is not joined. There is no OCR.

mod glyphs;
mod layout;

use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};

use crate::Reading;

pub(crate) fn read(bytes: Vec<u8>) -> Reading {
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(_) => "it needs a password; save a copy without one",
        LoadPdfError::Invalid => "it is damaged, or is not a PDF; save it again",
    })?;
    let (pages, unknown) = glyphs::lines(&pdf);
    match pages.iter().flatten().map(|line| line.text.chars().count()).sum::<usize>() {
        known if 10 * unknown > known => {
            Err("its fonts do not say which letters they draw; export it again, or run OCR on it"
                .into())
        }
        0 => Err("it holds no text, and may be a scan; run OCR on it".into()),
        _ => layout::blocks(pages),
    }
}
