//! Admit: read the registry, and each seller's passages from inside the market's folder.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use files::{Error, MAX_FILE_BYTES, Result, Settings};
use rayon::prelude::*;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::pricing::millionths;
use super::{Client, Passage};
use crate::card::{Kind, Listing, Listings, Registry};
use crate::money::Currency;
use crate::retrieval::normalise;

const MAX_CLIENT_NAME_CHARS: usize = 200;

/// Who sells what, in the order of commitment.
#[derive(Debug, Default)]
pub(crate) struct Admitted {
    pub(crate) clients: Vec<Client>,
    pub(crate) passages: Vec<Passage>,
    pub(crate) warnings: Vec<String>,
}

pub(crate) fn admit(
    registry: Registry,
    settings: &Settings,
    currency: &Currency,
) -> Result<Admitted> {
    let root = registry.root.canonicalize().map_err(|e| Error::io(&registry.root, "read", &e))?;
    let listings: Vec<(usize, Listing)> = match &registry.listings {
        Listings::Tables(tables) => tables.iter().cloned().enumerate().collect(),
        Listings::File(path) => read_registry(path)?,
    };
    let fault = |place: usize, key: &str, message: String| match &registry.listings {
        Listings::Tables(_) => settings.error(&format!("artifacts.{place}.{key}"), message),
        Listings::File(path) => Error::at(path, Some(place), format!("`{key}`: {message}")),
    };
    if listings.is_empty() {
        return Err(settings.error("artifacts", "no artifact is listed; add a row for each"));
    }

    let mut admitted = Admitted::default();
    let mut numbers = HashMap::new();
    let mut artifacts = Vec::new();
    for (place, listing) in &listings {
        let fault = |key, message| fault(*place, key, message);
        if listing.kind != Kind::Retrieval {
            let kind = format!("{:?}", listing.kind).to_lowercase();
            return Err(fault(
                "type",
                format!("this version values `retrieval` only, not `{kind}`"),
            ));
        }
        let client = enrol(&mut admitted.clients, &mut numbers, &listing.client)
            .map_err(|message| fault("client", message))?;
        let cost = listing.cost.map_or(Ok(0), |cost| currency.minor_units(cost));
        let total = &mut admitted.clients[client].cost;
        *total = total.saturating_add(cost.map_err(|message| fault("cost", message))?);
        declare(&mut admitted.clients[client], listing).map_err(|(key, m)| fault(key, m.into()))?;
        artifacts.push((client, inside(&root, &listing.path).map_err(|m| fault("path", m))?));
    }
    let mut unpriced = listings.iter().filter(|(_, listing)| listing.cost.is_none());
    if let Some((place, _)) = unpriced.next() {
        let message = format!(
            "none is given, so it counts as 0 (artifacts without one: {})",
            1 + unpriced.count()
        );
        admitted.warnings.push(fault(*place, "cost", message).to_string());
    }

    let read: Vec<_> =
        artifacts.par_iter().map(|(client, path)| passages(&root, *client, path)).collect();
    for (passages, (_, path)) in read.into_iter().zip(&artifacts) {
        let passages = passages?;
        if passages.is_empty() {
            admitted
                .warnings
                .push(format!("{} holds no passage, so it earns nothing", path.display()));
        }
        admitted.passages.extend(passages);
    }
    Ok(admitted)
}

/// Adds what one row says of its client, or gives the key at fault and the remedy.
fn declare(client: &mut Client, listing: &Listing) -> Result<(), (&'static str, &'static str)> {
    let privacy = listing.privacy.map_or(Some(0), millionths);
    let privacy = privacy.ok_or(("privacy", "write an ε of 0 or more, to six decimals"))?;
    client.privacy = client.privacy.saturating_add(privacy);
    client.public |= listing.public == Some(true);
    match listing.owner.as_deref().map(normalise).filter(|owner| !owner.is_empty()) {
        Some(owner) if *client.owner.get_or_insert(owner.clone()) != owner => {
            Err(("owner", "an earlier row gives this client another owner; name one"))
        }
        _ => Ok(()),
    }
}

/// Each row with its line, and its path made relative to the registry's own file.
fn read_registry(path: &Path) -> Result<Vec<(usize, Listing)>> {
    let folder = path.with_file_name("");
    let rows = files::read_records::<Listing>(path)?.into_iter();
    Ok(rows
        .map(|row| (row.line, Listing { path: folder.join(&row.value.path), ..row.value }))
        .collect())
}

/// The client's number, new or known. `numbers` is keyed by normalised name.
fn enrol(
    clients: &mut Vec<Client>,
    numbers: &mut HashMap<String, usize>,
    name: &str,
) -> Result<usize, String> {
    let id: String = name.trim().nfc().collect();
    if id.is_empty() || id.chars().count() > MAX_CLIENT_NAME_CHARS || id.contains(char::is_control)
    {
        return Err(format!("write a name of 1 to {MAX_CLIENT_NAME_CHARS} characters on one line"));
    }
    let number = *numbers.entry(normalise(&id)).or_insert(clients.len());
    match clients.get(number) {
        None => clients.push(Client { id, ..Client::default() }),
        Some(known) if known.id == id => {}
        Some(known) => {
            return Err(format!(
                "`{id}` and `{}` differ only in letter case or spaces; spell them alike if they \
                 are one client, or rename one",
                known.id
            ));
        }
    }
    Ok(number)
}

/// A direct path to `path`, if it leads to a file or a folder under `root`. A file keeps the name
/// by which it was listed, since that tells its format even when it is a link.
fn inside(root: &Path, path: &Path) -> Result<PathBuf, String> {
    let unreadable = |error| Error::io(path, "read", &error).to_string();
    let real = path.canonicalize().map_err(unreadable)?;
    if !real.starts_with(root) || real == root {
        return Err(format!(
            "{} is not inside the market's folder, {}; move it there, or set `root` to a folder \
             that holds every artifact",
            real.display(),
            root.display()
        ));
    }
    if !real.is_file() && !real.is_dir() {
        return Err(format!("{} is neither a file nor a folder", real.display()));
    }
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if real.is_file() => {
            Ok(folder.canonicalize().map_err(unreadable)?.join(name))
        }
        _ => Ok(real),
    }
}

/// One artifact's passages: records with a `text`, the lines of a text file, or a folder's documents.
fn passages(root: &Path, client: usize, artifact: &Path) -> Result<Vec<Passage>> {
    #[derive(Deserialize)]
    struct Row {
        text: String,
    }

    let is_folder = artifact.is_dir();
    let paths = if is_folder { documents(artifact)? } else { vec![artifact.to_owned()] };
    let mut passages = Vec::new();
    let mut bytes = 0;
    for path in paths {
        let file: Arc<str> = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().into();
        let mut add = |line: usize, text: &str| {
            let text = normalise(text);
            bytes += text.len() as u64;
            if !text.is_empty() {
                passages.push(Passage { client, text, file: Arc::clone(&file), line });
            }
        };
        if files::is_record_file(&path) {
            files::read_records::<Row>(&path)?
                .iter()
                .for_each(|row| add(row.line, &row.value.text));
        } else if is_folder {
            add(1, &files::read_text(&path)?);
        } else {
            (1..).zip(files::read_text(&path)?.lines()).for_each(|(line, text)| add(line, text));
        }
        if bytes > MAX_FILE_BYTES {
            return Err(Error::at(artifact, None, "it holds over 1 GiB of text; split it"));
        }
    }
    Ok(passages)
}

/// The files under `folder` in the order of their paths, hidden ones left out.
fn documents(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut found, mut unread) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = unread.pop() {
        let unreadable = |error| Error::io(&folder, "read", &error);
        for entry in fs::read_dir(&folder).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            match entry.file_type().map_err(unreadable)? {
                _ if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
                kind if kind.is_dir() => unread.push(entry.path()),
                kind if kind.is_file() => found.push(entry.path()),
                _ => {
                    let message = "a seller's folder may hold only plain files and folders; \
                                   replace this link or device with a copy";
                    return Err(Error::at(entry.path(), None, message));
                }
            }
        }
    }
    found.sort();
    Ok(found)
}
