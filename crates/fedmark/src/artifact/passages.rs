//! Reading one retrieval artifact.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use files::{Error, MAX_FILE_BYTES, Result};
use serde::Deserialize;
use walkdir::{DirEntry, WalkDir};

use crate::types::Passage;

/// One artifact's passages: records with a `text`, the lines of a text file, or a folder's documents.
/// `notes` is told of records that have no text.
pub(crate) fn read_passages(
    root: &Path,
    artifact: &Path,
    notes: &mut Vec<String>,
) -> Result<Vec<Passage>> {
    /// BEIR's records have a `title`, and Anserini's have `contents`.
    #[derive(Deserialize)]
    struct Row {
        title: Option<String>,
        text: Option<String>,
        contents: Option<String>,
    }

    let is_folder = artifact.is_dir();
    let paths = if is_folder { documents(artifact)? } else { vec![artifact.to_owned()] };
    let (mut passages, mut bytes) = (Vec::new(), 0);
    for path in paths {
        let file: Arc<str> = relative(root, &path).into();
        let mut add = |line: usize, title: Option<&str>, text: &str| {
            if let Some(passage) = Passage::titled(title, text, &file, line) {
                bytes += (passage.normalised.len().max(text.len())) as u64;
                passages.push(passage);
            }
        };
        if files::is_record_file(&path) {
            let (rows, mut skipped) = (files::read_records::<Row>(&path)?, Vec::new());
            for files::Record { line, value: Row { title, text, contents }, .. } in &rows {
                match text.as_ref().or(contents.as_ref()) {
                    Some(text) => add(*line, title.as_deref(), text),
                    None => skipped.push(*line),
                }
            }
            if let [first, ..] = skipped[..] {
                if skipped.len() == rows.len() {
                    let message = "no record has a `text`; give each passage in that field";
                    return Err(Error::at(&path, Some(first), message));
                }
                let count = skipped.len();
                notes.push(format!(
                    "{file}, line {first}: skipped for having no `text` (such records: {count})"
                ));
            }
        } else if is_folder {
            add(1, None, &files::read_text(&path)?);
        } else {
            (1..)
                .zip(files::read_text(&path)?.lines())
                .for_each(|(line, text)| add(line, None, text));
        }
        if bytes > MAX_FILE_BYTES {
            return Err(Error::at(artifact, None, "it holds over 1 GiB of text; split it"));
        }
    }
    Ok(passages)
}

/// The files under `folder` in the order of their paths, hidden ones left out.
fn documents(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let (mut found, walk) = (Vec::new(), WalkDir::new(folder).min_depth(1).sort_by_file_name());
    for entry in walk.into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|error| Error::io(folder, "read", &error.into()))?;
        let message = "a seller's folder may hold only plain files and folders; replace this link or \
                       device with a copy";
        match entry.file_type() {
            kind if kind.is_file() => found.push(entry.into_path()),
            kind if kind.is_dir() => {}
            _ => return Err(Error::at(entry.path(), None, message)),
        }
    }
    Ok(found)
}

/// With `/` between folders on every system, since it is hashed.
pub(crate) fn relative(root: &Path, path: &Path) -> String {
    let path = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
    path.replace(std::path::MAIN_SEPARATOR, "/")
}
