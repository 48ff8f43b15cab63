//! What a run keeps on disk.

pub(crate) mod best;
pub(crate) mod checkpoint;
pub(crate) mod continuity;
pub(crate) mod folder;
pub(crate) mod log;
pub(crate) mod page;
pub(crate) mod records;
pub(crate) mod tensorboard;

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;

/// The version of run folders and of the checkpoints in them.
const FORMAT: u32 = 1;

/// A stored file's contents beside their version.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    contents: T,
}

#[derive(Deserialize)]
struct Nothing {}

fn write_versioned(path: &Path, contents: impl Serialize) -> Result<(), Error> {
    let json = serde_json::to_string_pretty(&Versioned { format: FORMAT, contents });
    Ok(files::write_atomic(path, json.map_err(|e| Error::Failed(e.to_string()))? + "\n")?)
}

/// The version is read first: a newer file need not parse as ours. `remedy` is for a damaged one.
fn read_versioned<T: DeserializeOwned>(path: &Path, remedy: &str) -> Result<T, Error> {
    let damaged = |error: &dyn std::fmt::Display| {
        files::Error::at(path, None, format!("damaged ({error}); {remedy}"))
    };
    let text = std::fs::read_to_string(path).map_err(|error| damaged(&error))?;
    let Versioned { format, contents: Nothing {} } =
        serde_json::from_str(&text).map_err(|e| damaged(&e))?;
    if format > FORMAT {
        let problem = format!(
            "format {format} is from a newer ragen, and this one reads up to {FORMAT}; upgrade it"
        );
        return Err(files::Error::at(path, None, problem).into());
    }
    Ok(serde_json::from_str(&text).map_err(|error| damaged(&error))?)
}
