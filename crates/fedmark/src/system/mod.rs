//! What lies outside the process: files, databases, the operator's commands and served models.

mod database;
mod dialogue;
mod disk;
mod served;

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use database::{Database, Schema};
pub(crate) use dialogue::{Dialogue, Shell};
pub(crate) use disk::{Care, absolute, create_folder, csv_table, write_new};
pub(crate) use served::{CAPS, Said, ServedModel};

use crate::types::{Error, Result};

/// A request to end a round early. Clones share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stop(Arc<AtomicBool>);

impl Stop {
    pub(crate) fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// Tells of a download, or of other slow work.
pub(crate) fn say(line: &str) {
    eprintln!("{line}");
}

/// The value of each key. `find` is told the places of those that are not `known`, each once.
pub(crate) fn memoised<K: Clone + Eq + Hash, V: Clone>(
    known: &mut HashMap<K, V>,
    keys: &[K],
    find: impl FnOnce(&[usize]) -> Result<Vec<V>>,
) -> Result<Vec<V>> {
    let mut seen = HashSet::new();
    let is_new = |&place: &usize| !known.contains_key(&keys[place]) && seen.insert(&keys[place]);
    let new = Vec::from_iter((0..keys.len()).filter(is_new));
    if !new.is_empty() {
        known.extend(new.iter().map(|&place| keys[place].clone()).zip(find(&new)?));
    }
    Ok(keys.iter().map(|key| known[key].clone()).collect())
}

/// A cache holds only finished entries, so one that a panic left locked is still sound.
pub(crate) fn locked<T>(cache: &Mutex<T>) -> MutexGuard<'_, T> {
    cache.lock().unwrap_or_else(PoisonError::into_inner)
}
