//! What both programs read and write: settings with overrides, record files and atomic writes.
//!
//! Every reader takes a file as people and spreadsheets save it, and gives either the clean
//! file's result or an [`Error`] that names the file, the line and the remedy.
//!
//! ```
//! #[derive(serde::Deserialize)]
//! struct Offer {
//!     client: String,
//!     cost: f64,
//! }
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("offers.csv");
//! files::write_atomic(&path, "Spring offers\r\n\r\nClient;Cost\r\nAda;1.234,5\r\n")?;
//!
//! let offers = files::read_records::<Offer>(&path)?;
//! assert_eq!(offers[0].line, 4);
//! assert_eq!((offers[0].value.client.as_str(), offers[0].value.cost), ("Ada", 1234.5));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "cli")]
pub mod cli;
mod error;
mod number;
mod records;
mod settings;
mod text;
mod unwind;
mod write;

pub use error::{Error, Result};
pub use number::Decimal;
pub use records::{Record, Row, field, is_record_file, read_records, read_rows};
pub use settings::Settings;
pub use text::{MAX_FILE_BYTES, read_text};
pub use write::{csv_text, write_atomic};
