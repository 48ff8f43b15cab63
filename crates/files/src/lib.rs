//! What both programs read and write: settings with overrides, record files and atomic writes.
//!
//! Every reader takes a file as people and spreadsheets save it, and gives either the clean
//! file's result or an [`Error`] that names the file, the line and the remedy.
//!
//! ```
//! let path = std::env::temp_dir().join(format!("offers-{}.csv", std::process::id()));
//! files::write_atomic(&path, "Spring offers\r\n\r\nClient;Cost\r\nAda;1.234,5\r\n")?;
//!
//! let offers = files::read_rows(&path, &["client", "cost"])?;
//! assert_eq!(offers[0].line, 4);
//! let cost = files::field(&offers[0].value, "cost").and_then(|cell| cell.as_str());
//! assert_eq!(cost.unwrap().parse::<files::Decimal>()?.to_string(), "1234.5");
//! # std::fs::remove_file(path)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod error;
mod number;
mod records;
mod settings;
mod text;
mod unwind;
mod write;

#[doc(hidden)]
pub use error::one_line;
pub use error::{Error, Result};
pub use number::Decimal;
pub use records::{Record, Row, field, is_record_file, literal, read_records, read_rows};
#[doc(hidden)]
pub use records::{open_archive, same_name, stream_rows};
pub use settings::Settings;
pub use text::{MAX_FILE_BYTES, read_text};
#[doc(hidden)]
pub use text::{format_extension, read_at_most, read_bytes};
pub use write::{csv_text, write_atomic};
