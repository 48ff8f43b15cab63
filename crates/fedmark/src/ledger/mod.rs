//! The signed record of a market's rounds: an append-only Merkle log in one SQLite file.
//!
//! Whoever writes an entry and whoever checks it apply the same rules, so a ledger that was
//! written is one that verifies.

mod account;
mod amend;
mod changes;
mod extract;
mod local;
mod preview;
mod publish;
mod release;
mod rounds;
mod statement;
mod verify;

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

pub use account::*;
pub use amend::*;
use changes::*;
pub use extract::*;
pub use local::kept_key;
pub use preview::*;
pub use publish::*;
pub use release::*;
pub use verify::*;

pub use crate::log::{Checkpoint, Receipt};
use crate::log::{LEDGER_FORMAT, Store, Tree, leaf_hash};
pub use crate::privacy::{Function, Mechanism, Spend};
pub use crate::protocol::{
    Amendment, Attested, Change, Correction, Fact, History, Rejection, Release, Ruling,
};
use crate::protocol::{Entry, Event, State};
use crate::types::{Check, Digest, Error, Result, canonical, fault, require};
pub use crate::types::{Fault, FaultKind, PublicKey, SecretKey};

/// How many entries are held in memory while a ledger is read.
pub(crate) const PAGE: u32 = 1000;

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

/// A folder that holds `ledger.sqlite`. Several processes may have it open at once.
pub struct Ledger {
    pub(crate) folder: PathBuf,
    store: Store,
    tree: Tree,
    pub(crate) state: State,
    checkpoint: Option<Checkpoint>,
}

impl Ledger {
    /// Reads the ledger in `folder`. One whose entries break a rule is refused.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::read(folder.as_ref(), false)
    }

    /// Like [`open`](Self::open), but a folder without a ledger gets an empty one.
    #[doc(hidden)]
    pub fn open_or_create(folder: impl AsRef<Path>) -> Result<Self> {
        Self::read(folder.as_ref(), true)
    }

    fn read(folder: &Path, create: bool) -> Result<Self> {
        let (store, (tree, state, checkpoint)) = (Store::open(folder, create)?, Default::default());
        let mut ledger = Self { folder: folder.to_owned(), store, tree, state, checkpoint };
        ledger.refresh().map(|()| ledger)
    }

    pub(crate) fn checkpoint(&self) -> Check<&Checkpoint> {
        self.checkpoint.as_ref().ok_or_else(|| fault!(Unknown, "no round has opened"))
    }

    /// The text of entry `index`, which exists.
    pub(crate) fn entry(&self, index: usize) -> Result<String> {
        Ok(self.store.entries(index as i64, 1)?.pop().map(|row| row.body).unwrap_or_default())
    }

    /// Entry `index`, which exists, with its proof under the last checkpoint.
    pub(crate) fn receipt(&self, index: usize) -> Result<Receipt> {
        let (checkpoint, entry) = (self.checkpoint()?.clone(), self.entry(index)?);
        let proof = self.tree.inclusion_proof(index, checkpoint.size);
        Ok(Receipt { index, entry, proof, checkpoint })
    }

    /// Takes in what other processes have added.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        self.transaction(false, |_| Ok(()))
    }

    /// Adds all that `body` pushes and a checkpoint over it, or nothing.
    pub(crate) fn append<T>(
        &mut self,
        key: &SecretKey,
        body: impl FnOnce(&mut Batch) -> Result<T>,
    ) -> Result<T> {
        self.transaction(true, |ledger| {
            let before = ledger.tree.len();
            let mut batch = Batch { time: now().max(ledger.state.time), ledger, key: key.clone() };
            if before == 0 {
                batch.ledger.store.file.create_tables()?;
                let (origin, operator) =
                    (format!("fedmark/{:.32}", Digest::random()), key.public());
                batch.push(Event::Genesis { format: LEDGER_FORMAT, origin, operator })?;
            }
            batch.ledger.state.require_operator(key.public())?;
            let result = body(&mut batch)?;

            let Batch { ledger, key, .. } = batch;
            let size = ledger.tree.len();
            if size > before {
                ledger.state.require_complete()?;
                let root = ledger.tree.root(size);
                let checkpoint = Checkpoint::sign(&ledger.state.origin, size, root, &key);
                ledger.store.add_checkpoint(size, &String::from(checkpoint.clone()))?;
                ledger.checkpoint = Some(checkpoint);
            }
            Ok(result)
        })
    }

    fn transaction<T>(
        &mut self,
        write: bool,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        // A writer first waits for any other to finish.
        self.store.file.execute(if write { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        let mut sound = None;
        let result = self.catch_up().and_then(|()| {
            sound = Some(self.tree.len());
            let result = body(self)?;
            self.store.file.execute("COMMIT").map(|()| result)
        });
        if result.is_err() {
            // It fails only if SQLite has rolled back already.
            _ = self.store.file.execute("ROLLBACK");
            // Memory is ahead of the file. The next transaction reads it afresh.
            if sound != Some(self.tree.len()) {
                (self.tree, self.state, self.checkpoint) = Default::default();
            }
        }
        result
    }

    /// Nothing is added to, or served from, entries that the last checkpoint does not sign.
    fn catch_up(&mut self) -> Result<()> {
        if self.tree.len() == 0 && self.store.file.is_blank()? {
            return Ok(());
        }
        let path = self.store.file.path.clone();
        let damaged = |fault| Error::Damaged { ledger: path.clone(), fault };
        while let rows @ [_, ..] = &self.store.entries(self.tree.len() as i64, PAGE)?[..] {
            rows.iter().try_for_each(|row| self.take(&row.body).map(drop)).map_err(damaged)?;
        }
        let size = self.tree.len();
        let last = self.store.last_checkpoint()?.and_then(|note| Checkpoint::try_from(note).ok());
        self.checkpoint = last.filter(|last| {
            last.head() == (size, self.tree.root(size))
                && self.state.operator().is_some_and(|key| last.is_signed_by(key))
        });
        let unsigned = || fault!(Changed, "its last checkpoint does not sign it");
        self.checkpoint.as_ref().map(drop).ok_or_else(|| damaged(unsigned()))
    }

    fn take(&mut self, body: &str) -> Check<Digest> {
        self.state.apply(Entry::parse(body)?)?;
        let hash = leaf_hash(body.as_bytes());
        self.tree.push(hash);
        Ok(hash)
    }

    pub(crate) fn entries(&self, from: usize, limit: u32) -> Result<Vec<String>> {
        let rows = self.store.entries(from.try_into().unwrap_or(i64::MAX), limit)?;
        Ok(rows.into_iter().map(|row| row.body).collect())
    }

    pub(crate) fn consistency_proof(&self, old: usize, size: usize) -> Check<Vec<Digest>> {
        let len = self.tree.len();
        require!(0 < old && old <= size && size <= len, Unknown, "the ledger has {len} entries");
        Ok(self.tree.consistency_proof(old, size))
    }
}

/// Entries that are written together.
pub(crate) struct Batch<'a> {
    ledger: &'a mut Ledger,
    /// Signs the checkpoint.
    pub(crate) key: SecretKey,
    pub(crate) time: u64,
}

impl Batch<'_> {
    /// The ledger's state with the entries pushed so far.
    pub(crate) fn state(&self) -> &State {
        &self.ledger.state
    }

    /// Adds an entry if the rules allow it, and gives its index.
    pub(crate) fn push(&mut self, event: Event) -> Result<usize> {
        let index = self.ledger.tree.len();
        let body = canonical(&Entry { index, time: self.time, salt: Digest::random(), event });
        // The rules judge the text that is stored, as a verifier will.
        let hash = self.ledger.take(&body)?;
        self.ledger.store.add_entry(index, &body, hash)?;
        Ok(index)
    }
}
