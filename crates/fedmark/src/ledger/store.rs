//! The SQLite file: entries and checkpoints as text, and nothing that their hashes do not cover.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};

use super::canonical::Digest;
use crate::error::{Error, Result};

/// The ledger's name in its folder.
pub(crate) const LEDGER_FILE: &str = "ledger.sqlite";
/// The version of the tables and of the entries in them.
pub(crate) const FORMAT: u32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"FMRK");
/// How long one process waits for another's write.
const PATIENCE: Duration = Duration::from_secs(60);

const TABLES: &str = "
    CREATE TABLE entries (position INTEGER PRIMARY KEY, body TEXT NOT NULL, hash TEXT NOT NULL);
    CREATE TABLE checkpoints (size INTEGER PRIMARY KEY, note TEXT NOT NULL);";

/// An entry as it is stored, not yet checked.
pub(crate) struct Row {
    pub(crate) position: i64,
    pub(crate) body: String,
    /// Its leaf hash when it was written, which tells which entry was changed.
    pub(crate) hash: String,
}

pub(crate) struct Store {
    connection: Connection,
    path: PathBuf,
}

impl Store {
    /// Opens the ledger in `folder`, which must have one unless `create` is set.
    pub(crate) fn open(folder: &Path, create: bool) -> Result<Self> {
        let path = folder.join(LEDGER_FILE);
        if create {
            std::fs::create_dir_all(folder).map_err(|e| files::Error::io(folder, "create", &e))?;
        } else if !path.is_file() {
            let message = format!("it has no {LEDGER_FILE}; name the folder of a round");
            return Err(files::Error::at(folder, None, message).into());
        }
        // Readers too open for writing, to roll back what a killed writer left. SQLite falls
        // back to reading if the file is protected.
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, create);
        // An absolute path, since SQLite reads one that starts with `file:` as a URI.
        let absolute =
            std::path::absolute(&path).map_err(|e| files::Error::io(&path, "read", &e))?;
        let connection =
            Connection::open_with_flags(absolute, flags).map_err(|e| failure(&path, &e))?;
        let store = Self { connection, path };
        store.run(|sql| {
            sql.busy_timeout(PATIENCE)?;
            sql.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA trusted_schema = OFF")
        })?;
        Ok(store)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Starts a transaction. One for writing waits for any other writer to finish.
    pub(crate) fn begin(&self, write: bool) -> Result<()> {
        self.run(|sql| sql.execute_batch(if write { "BEGIN IMMEDIATE" } else { "BEGIN" }))
    }

    pub(crate) fn commit(&self) -> Result<()> {
        self.run(|sql| sql.execute_batch("COMMIT"))
    }

    pub(crate) fn roll_back(&self) {
        // It fails only if SQLite has rolled back already.
        let _ = self.connection.execute_batch("ROLLBACK");
    }

    /// Whether the file is still empty. Any but a ledger of this format is an error.
    pub(crate) fn is_blank(&self) -> Result<bool> {
        let header = "SELECT *, (SELECT count(*) FROM sqlite_schema)
                      FROM pragma_application_id, pragma_user_version";
        let header: (i32, i64, i64) =
            self.run(|sql| sql.query_row(header, [], |row| row.try_into()))?;
        let message = match header {
            (0, 0, 0) => return Ok(true),
            (APPLICATION_ID, format, _) if format == i64::from(FORMAT) => return Ok(false),
            (APPLICATION_ID, format, _) => {
                format!("its format is {format}, and this version reads {FORMAT}; upgrade fedmark")
            }
            _ => "it is a database, but not a ledger; choose another folder".to_owned(),
        };
        Err(files::Error::at(&self.path, None, message).into())
    }

    pub(crate) fn create_tables(&self) -> Result<()> {
        self.run(|sql| {
            sql.pragma_update(None, "application_id", APPLICATION_ID)?;
            sql.pragma_update(None, "user_version", FORMAT)?;
            sql.execute_batch(TABLES)
        })
    }

    /// At most `limit` entries, in order, from `position` on.
    pub(crate) fn entries(&self, position: i64, limit: u32) -> Result<Vec<Row>> {
        let query = "SELECT position, body, hash FROM entries WHERE position >= ?
                     ORDER BY position LIMIT ?";
        self.run(|sql| {
            let read = |row: &rusqlite::Row| {
                let (body, hash) = (text(row.get_ref(1)?), text(row.get_ref(2)?));
                Ok(Row { position: row.get(0)?, body, hash })
            };
            sql.prepare_cached(query)?.query_map(params![position, limit], read)?.collect()
        })
    }

    /// Each checkpoint's size and note, the oldest first.
    pub(crate) fn checkpoints(&self) -> Result<Vec<(i64, String)>> {
        self.run(|sql| {
            let mut query = sql.prepare("SELECT size, note FROM checkpoints ORDER BY size")?;
            query.query_map([], |row| Ok((row.get(0)?, text(row.get_ref(1)?))))?.collect()
        })
    }

    pub(crate) fn last_checkpoint(&self) -> Result<Option<String>> {
        let query = "SELECT note FROM checkpoints ORDER BY size DESC LIMIT 1";
        self.run(|sql| sql.query_row(query, [], |row| row.get_ref(0).map(text)).optional())
    }

    pub(crate) fn add_entry(&self, position: usize, body: &str, hash: Digest) -> Result<()> {
        let row = params![position as i64, body, hash.to_string()];
        let insert = "INSERT INTO entries VALUES (?, ?, ?)";
        self.run(|sql| sql.prepare_cached(insert)?.execute(row).map(drop))
    }

    pub(crate) fn add_checkpoint(&self, size: usize, note: &str) -> Result<()> {
        let insert = "INSERT INTO checkpoints VALUES (?, ?)";
        self.run(|sql| sql.execute(insert, params![size as i64, note]).map(drop))
    }

    fn run<T>(&self, body: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        body(&self.connection).map_err(|error| failure(&self.path, &error))
    }
}

/// A cell that is not text fails the check of its hash like any other change.
fn text(cell: ValueRef) -> String {
    String::from_utf8_lossy(cell.as_bytes().unwrap_or_default()).into_owned()
}

pub(crate) fn failure(path: &Path, error: &rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            files::Error::at(path, None, format!("{error}; restore it from a copy")).into()
        }
        _ => files::Error::io(path, "use", &std::io::Error::other(error.to_string())).into(),
    }
}
