//! Reading one retrieval artifact.
//!
//! A file gives the same passages alone as in a folder. The later passages of a document's section
//! carry its heading as their title, so that the heading is searched with each.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use documents::{Document, Format};
use files::{Error, MAX_FILE_BYTES, Result};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Deserialize;
use walkdir::{DirEntry, WalkDir};

use crate::types::Passage;

/// How many of a folder's pictures, fonts and scripts are named.
const MAX_NAMED: usize = 5;

/// One file's passages, and a note on any of its records that were skipped.
type Found = (Vec<Passage>, Option<String>);

/// One artifact's passages, of at most `size` characters where they are cut from documents. `notes` is
/// told of each file of a folder that is left out, and of records that have no text.
pub(crate) fn read_passages(
    root: &Path,
    artifact: &Path,
    size: usize,
    notes: &mut Vec<String>,
) -> Result<Vec<Passage>> {
    let is_folder = artifact.is_dir();
    let paths = if is_folder { files_in(artifact)? } else { vec![artifact.to_owned()] };
    let is_asset = |path: &PathBuf| is_folder && Format::of(path) == Some(Format::Asset);
    let (assets, paths): (Vec<_>, Vec<_>) = paths.into_iter().partition(is_asset);

    let bytes = AtomicU64::new(0);
    let read = |path: &PathBuf| {
        if bytes.load(Ordering::Relaxed) > MAX_FILE_BYTES {
            return Ok(Found::default());
        } else if is_folder && !path.symlink_metadata().is_ok_and(|own| own.is_file()) {
            return Err(Error::at(
                path,
                None,
                "links and devices are not followed; replace it with a copy",
            ));
        }
        let found = read_file(path, &relative(root, path).into(), size, is_folder)?;
        let sizes = found
            .0
            .iter()
            .map(|own| own.normalised.len().max(own.written().map_or(0, |own| own.len())));
        bytes.fetch_add(sizes.sum::<usize>() as u64, Ordering::Relaxed);
        Ok(found)
    };
    let read: Vec<Result<Found>> = paths.par_iter().map(read).collect();
    if bytes.into_inner() > MAX_FILE_BYTES {
        return Err(Error::at(artifact, None, "it holds over 1 GiB of text; split it"));
    }

    let (found, faults): (Vec<Found>, Vec<Error>) = read.into_iter().partition_result();
    let is_lost = found.iter().all(|own| own.0.is_empty());
    if let Some(fault) =
        faults.iter().find(|fault| !fault.is_input()).or(faults.first().filter(|_| is_lost))
    {
        return Err(fault.clone());
    }
    let root_name = root.join("").to_string_lossy().into_owned();
    notes.extend(
        faults
            .iter()
            .map(|fault| format!("left out {}", fault.to_string().replace(&root_name, ""))),
    );
    if !assets.is_empty() {
        let named = assets.iter().take(MAX_NAMED).map(|path| relative(root, path)).join(", ");
        let more = if assets.len() > MAX_NAMED {
            format!(" and {} more", assets.len() - MAX_NAMED)
        } else {
            String::new()
        };
        notes.push(format!(
            "left out {named}{more}: pictures, fonts, styles and scripts are not read"
        ));
    }
    notes.extend(found.iter().filter_map(|own| own.1.clone()));
    Ok(found.into_iter().flat_map(|own| own.0).collect())
}

fn read_file(path: &Path, file: &Arc<str>, size: usize, is_in_folder: bool) -> Result<Found> {
    if files::is_record_file(path) {
        return records(path, file);
    } else if matches!(Format::of(path), None | Some(Format::Asset)) {
        let text = files::read_text(path)?;
        if is_in_folder && size == 0 {
            return Ok((Vec::from_iter(Passage::read(&text, file, 1)), None));
        } else if size == 0 || !documents::is_wrapped(&text) {
            let lines =
                text.lines().zip(1..).filter_map(|(text, line)| Passage::read(text, file, line));
            return Ok((lines.collect(), None));
        }
    }
    let passage = |documents::Passage { text, line, section, is_sequel, .. }| {
        let passage = Passage::titled(is_sequel.then_some(&*section), &text, file, line)?;
        Some(Passage { section: Some(section.into()), ..passage })
    };
    let passages =
        Vec::from_iter(Document::read(path)?.passages(size).into_iter().filter_map(passage));
    let note = passages.is_empty().then(|| format!("left out {file}: it holds no text"));
    Ok((passages, note))
}

fn records(path: &Path, file: &Arc<str>) -> Result<Found> {
    /// BEIR's records have a `title`, and Anserini's have `contents`.
    #[derive(Deserialize)]
    struct Row {
        title: Option<String>,
        text: Option<String>,
        contents: Option<String>,
    }

    let (rows, mut passages, mut skipped) =
        (files::read_records::<Row>(path)?, Vec::new(), Vec::new());
    for files::Record { line, value: Row { title, text, contents }, .. } in &rows {
        match text.as_ref().or(contents.as_ref()) {
            Some(text) => passages.extend(Passage::titled(title.as_deref(), text, file, *line)),
            None => skipped.push(*line),
        }
    }
    let count = skipped.len();
    if count > 0 && count == rows.len() {
        return Err(Error::at(
            path,
            Some(skipped[0]),
            "no record has a `text`; give each passage in that field",
        ));
    }
    let note = |first| {
        format!("{file}, line {first}: skipped for having no `text` (such records: {count})")
    };
    Ok((passages, skipped.first().map(note)))
}

/// All under `folder` but folders and what is hidden, in the order of their paths.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    // Office keeps a file that starts with `~$` beside each that is open.
    let is_shown = |entry: &DirEntry| {
        !matches!(entry.file_name().as_encoded_bytes(), [b'.', ..] | [b'~', b'$', ..])
    };
    let walk =
        WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter().filter_entry(is_shown);
    let found = walk.filter_ok(|entry| !entry.file_type().is_dir()).map_ok(DirEntry::into_path);
    found.try_collect().map_err(|error| Error::io(folder, "read", &error.into()))
}

/// With `/` between folders on every system, since it is hashed.
pub(crate) fn relative(root: &Path, path: &Path) -> String {
    let path = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
    path.replace(std::path::MAIN_SEPARATOR, "/")
}
