//! The rows of a user's files, split into training and validation by content.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use files::Row;
use serde_json::Value;

use crate::split::{joined, unplayed};
use crate::{Error, Instance, Problems, Seed};

/// Without a validation file, one content in this many is held out.
const HELD_OUT: u64 = 8;

/// An item, and a hash of what makes it the same problem as another.
pub(crate) type Keyed<T> = (Seed, Arc<T>);

/// Neither side is empty.
pub(crate) struct Split<T> {
    train: Vec<Keyed<T>>,
    validation: Vec<Keyed<T>>,
    /// Whether validation has a file of its own.
    is_given: bool,
    note: Option<String>,
}

impl<T> Split<T> {
    /// `None` if there are no rows at all.
    pub(crate) fn new(train: Vec<Keyed<T>>, validation: Vec<Keyed<T>>) -> Option<Self> {
        match (train.is_empty(), validation.is_empty()) {
            (true, true) => None,
            (false, true) => Some(Self::holding_out(train)),
            (false, false) => Some(Self::apart(train, validation)),
            (true, false) => {
                let note = "there is no `data`, so any training would use the validation rows";
                let (train, note) = (validation.clone(), Some(note.into()));
                Some(Self { train, validation, is_given: true, note })
            }
        }
    }

    fn holding_out(all: Vec<Keyed<T>>) -> Self {
        let (validation, train): (Vec<_>, Vec<_>) =
            all.iter().cloned().partition(|(key, _)| key.bits().is_multiple_of(HELD_OUT));
        if validation.is_empty() || train.is_empty() {
            let note = "`data` is too small to split, so validation uses the same rows as \
                training; give `validation_data`";
            let (train, note) = (all.clone(), Some(note.into()));
            return Self { train, validation: all, is_given: false, note };
        }
        Self { train, validation, is_given: false, note: None }
    }

    fn apart(mut train: Vec<Keyed<T>>, validation: Vec<Keyed<T>>) -> Self {
        let held: HashSet<_> = validation.iter().map(|(key, _)| *key).collect();
        let (shared, all) = (train.iter().filter(|row| held.contains(&row.0)).count(), train.len());
        let fate = if shared < all {
            train.retain(|(key, _)| !held.contains(key));
            "a run with these settings does not train on them"
        } else {
            "validation uses the same rows as training"
        };
        let note = (shared > 0).then(|| {
            format!("{shared} of the {all} rows of `data` recur in `validation_data`; {fate}")
        });
        Self { train, validation, is_given: true, note }
    }

    /// A seed picks a training row; validation rows come in order, again and again.
    pub(crate) fn get(&self, instance: Instance) -> &Arc<T> {
        match instance {
            Instance::Train(seed) => {
                &self.train[(seed.bits() % self.train.len() as u64) as usize].1
            }
            Instance::Validation(index) => &self.validation[index % self.validation.len()].1,
        }
    }

    pub(crate) fn caveat(&self, episodes: usize) -> Option<String> {
        let rows = self.validation.len();
        let repeats = (rows < episodes)
            .then(|| format!("{episodes} validation episodes repeat {rows} held-out rows"));
        let unplayed = unplayed(episodes, rows, "row").filter(|_| self.is_given);
        joined([self.note.clone(), repeats, unplayed])
    }
}

impl<T> Problems for Split<T> {
    fn validation(&self, index: usize) -> Option<u64> {
        Some(self.validation[index % self.validation.len()].0.bits())
    }

    fn training(&self) -> HashSet<u64> {
        self.train.iter().map(|(key, _)| key.bits()).collect()
    }

    fn rows(&self) -> Option<usize> {
        Some(self.train.len())
    }
}

/// Reads a file's rows, if one is named. `item` gives a row's content and what to keep of it, or
/// says what is wrong with it.
pub(crate) fn read<T>(
    path: Option<&Path>,
    columns: &[&str],
    item: impl Fn(Row) -> Result<(String, T), String>,
) -> Result<Vec<Keyed<T>>, Error> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let records = files::read_rows(path, columns)?;
    if records.is_empty() {
        return Err(
            files::Error::at(path, None, "it has no rows; give a file that has some").into()
        );
    }
    let one = |record: files::Record<Row>| match item(record.value) {
        Ok((content, item)) => Ok(keyed(&content, item)),
        Err(problem) => Err(files::Error::at(path, Some(record.line), problem).into()),
    };
    records.into_iter().map(one).collect()
}

/// Contents are the same whatever their letter case and spacing.
pub(crate) fn keyed<T>(content: &str, item: T) -> Keyed<T> {
    let words: Vec<_> = content.split_whitespace().collect();
    (Seed::new(0).named(words.join(" ").to_lowercase()), Arc::new(item))
}

/// Text as it is, and anything else as JSON.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// A row's field names, for a message.
pub(crate) fn names(row: &Row) -> String {
    crate::error::excerpt(&Vec::from_iter(row.keys().map(String::as_str)).join(", "))
}
