//! The text of Markdown, HTML, PDF and Word files, cut into passages along headings and sentences.
//!
//! Documents come from strangers. One that is too large, too deeply nested or not what its name says
//! gives an error that names the cause.
//!
//! ```
//! let path = std::env::temp_dir().join(format!("ferry-{}.md", std::process::id()));
//! std::fs::write(&path, "# Times\n\nThe **ferry** leaves\nat dawn.\n\n# Fares\n\nFour crowns.")?;
//!
//! let passages = documents::Document::read(&path)?.passages(1000);
//! assert_eq!(passages[0].text, "Times\nThe ferry leaves at dawn.");
//! assert_eq!((passages[1].line, &*passages[1].section), (6, "Fares"));
//! # std::fs::remove_file(path)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod blocks;
mod confine;
mod cut;
mod html;
mod markdown;
mod pdf;
mod plain;
#[cfg(test)]
mod tests;
mod word;

use std::path::Path;

use blocks::{Block, Blocks};
use confine::confined;
pub use cut::Passage;
use files::{Error, Result};
pub use plain::is_wrapped;

/// The most that a document may hold, and the most text that it may give.
pub const MAX_BYTES: u64 = 64 << 20;
/// Markup of up to so many bytes cannot take much memory or time, so it is not [`confined`].
const SMALL: usize = 1 << 20;
/// How deeply its elements may be nested.
const MAX_DEPTH: usize = 512;

/// A kind of file, as its extension tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// CommonMark, with GitHub's tables and footnotes.
    Markdown,
    /// HTML or XHTML.
    Html,
    /// A PDF that has text, and not only pictures of it.
    Pdf,
    /// Word's `.docx`.
    Word,
    /// Paragraphs between blank lines, as in reStructuredText and AsciiDoc.
    Prose,
    /// A document that is not read, such as `.doc` or `.rtf`.
    Foreign,
    /// What a page is shown with: a picture, a font, a style sheet or a script.
    Asset,
}

impl Format {
    /// The format of `path`, which may end in `.gz`.
    pub fn of(path: impl AsRef<Path>) -> Option<Self> {
        let extension = files::format_extension(path.as_ref())?;
        let formats = [
            (Self::Markdown, "md markdown mdown mkd mdx"),
            (Self::Html, "html htm xhtml shtml"),
            (Self::Pdf, "pdf"),
            (Self::Word, "docx docm"),
            (Self::Prose, "rst adoc asciidoc"),
            (Self::Foreign, "doc rtf odt fodt pages ppt pptx odp xls ods epub mht mhtml ps"),
            (
                Self::Asset,
                "css js mjs map svg png jpg jpeg gif webp ico bmp woff woff2 ttf otf eot",
            ),
        ];
        formats
            .into_iter()
            .find(|own| own.1.split(' ').any(|own| own == extension))
            .map(|own| own.0)
    }
}

/// What a [`Passage::line`] counts in the file of this name: "line", "page" or "paragraph".
pub fn unit(path: impl AsRef<Path>) -> &'static str {
    match Format::of(path) {
        Some(Format::Pdf) => "page",
        Some(Format::Word) => "paragraph",
        _ => "line",
    }
}

/// A document's headings and paragraphs, without their markup.
#[derive(Clone, Debug)]
pub struct Document(Vec<Block>);

impl Document {
    /// Reads a file in the [`Format`] that its name tells, or else as [prose](Format::Prose).
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (text, bytes) =
            (|| files::read_at_most(path, MAX_BYTES), || files::read_bytes(path, MAX_BYTES));
        let run = |size, small, decode: &dyn Fn() -> Reading| match size > small {
            true => confined(size, decode).map_err(|error| Error::io(path, "read", &error)),
            false => Ok(decode()),
        };
        let blocks = match Format::of(path) {
            Some(Format::Markdown) => {
                text().map(|text| run(text.len(), SMALL, &|| markdown::read(&text)))??
            }
            Some(Format::Html) => {
                bytes().map(|bytes| run(bytes.len(), SMALL, &|| html::read(&bytes)))??
            }
            Some(Format::Pdf) => {
                bytes().map(|bytes| run(bytes.len(), 0, &|| pdf::read(bytes.clone())))??
            }
            Some(Format::Word) => {
                let mut archive = files::open_archive(path)?;
                word::read(|name, text| {
                    use std::io::Read;
                    archive.by_name(name).ok()?.take(MAX_BYTES + 1).read_to_end(text).ok()
                })
            }
            Some(Format::Foreign) => {
                Err("this format is not read; save it as .docx, .pdf, .html or .xlsx".into())
            }
            _ => plain::read(&text()?),
        };
        blocks.map(Self).map_err(|message| Error::at(path, None, message))
    }

    /// Cuts it at each heading, and between paragraphs or sentences so that no passage has over `size`
    /// characters. A `size` of 0 keeps it whole.
    pub fn passages(&self, size: usize) -> Vec<Passage> {
        cut::passages(&self.0, size)
    }
}

/// A document's blocks, or why it has none.
type Reading = Result<Vec<Block>, String>;

fn too_deep() -> String {
    format!("it is nested more than {MAX_DEPTH} deep; flatten it")
}

fn too_large() -> String {
    format!(
        "its text passes the limit of {} MiB or a million paragraphs; split it",
        MAX_BYTES >> 20
    )
}
