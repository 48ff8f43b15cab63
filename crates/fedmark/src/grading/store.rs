//! Every reply that was paid for, and every request that was sent, in one SQLite file.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};

use super::Usage;
use crate::error::Result;
use crate::ledger::canonical::Digest;
use crate::ledger::store::failure;

const FORMAT: i64 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"FMAN");

const TABLES: &str = "
    CREATE TABLE replies (request TEXT PRIMARY KEY, reply TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE requests (round TEXT NOT NULL, tokens INTEGER NOT NULL);";

pub(super) struct Store {
    connection: Connection,
    path: PathBuf,
}

impl Store {
    /// For one job at a time, since two would pay for the same replies. Each write survives a kill;
    /// a power cut may lose the last ones, and damages nothing.
    pub(super) fn for_writing(path: &Path) -> Result<Self> {
        let folder = path.with_file_name("");
        std::fs::create_dir_all(&folder).map_err(|e| files::Error::io(folder, "create", &e))?;
        let store = Self::open(path, OpenFlags::default())?;
        store.run(|sql| sql.execute_batch("PRAGMA locking_mode = EXCLUSIVE"))?;
        let is_blank = store.is_blank()?;
        let create = format!(
            "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {TABLES}"
        );
        let create = if is_blank { &create } else { "" };
        let script = format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE; {create} COMMIT"
        );
        store.run(|sql| sql.execute_batch(&script))?;
        Ok(store)
    }

    /// `None` if nothing is stored yet.
    pub(super) fn for_reading(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        // With leave to write, SQLite can take in what a killed job left in its log.
        let store = Self::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        Ok((!store.is_blank()?).then_some(store))
    }

    fn open(path: &Path, flags: OpenFlags) -> Result<Self> {
        let connection = Connection::open_with_flags(path, flags).map_err(|e| failure(path, &e))?;
        let store = Self { connection, path: path.to_owned() };
        store.run(|sql| sql.execute_batch("PRAGMA trusted_schema = OFF")).map(|()| store)
    }

    /// Any file but an empty one or a store of this format is an error.
    fn is_blank(&self) -> Result<bool> {
        let header = "SELECT *, (SELECT count(*) FROM sqlite_schema)
                      FROM pragma_application_id, pragma_user_version";
        let message = match self.run(|sql| sql.query_row(header, [], |row| row.try_into()))? {
            (0_i32, 0_i64, 0_i64) => return Ok(true),
            (APPLICATION_ID, FORMAT, _) => return Ok(false),
            (APPLICATION_ID, format, _) => {
                format!("its format is {format}, and this version reads {FORMAT}; upgrade fedmark")
            }
            _ => "it is a database, but not a store of answers; name another file".to_owned(),
        };
        Err(files::Error::at(&self.path, None, message).into())
    }

    pub(super) fn reply(&self, request: Digest) -> Result<Option<String>> {
        let query = "SELECT reply FROM replies WHERE request = ?";
        let key = [request.to_string()];
        self.run(|sql| sql.prepare_cached(query)?.query_row(key, |row| row.get(0)).optional())
    }

    pub(super) fn keep(&self, request: Digest, reply: &str) -> Result<()> {
        let (insert, row) =
            ("INSERT INTO replies VALUES (?, ?)", params![request.to_string(), reply]);
        self.run(|sql| sql.prepare_cached(insert)?.execute(row).map(drop))
    }

    pub(super) fn usage(&self, round: Digest) -> Result<Usage> {
        let query = "SELECT count(*), total(tokens) FROM requests WHERE round = ?";
        let (requests, tokens): (i64, f64) =
            self.run(|sql| sql.query_row(query, [round.to_string()], |row| row.try_into()))?;
        Ok(Usage { requests: requests as u64, tokens: tokens as u64 })
    }

    /// Records a request before it is sent, with the most that it can take. Gives its number.
    pub(super) fn charge(&self, round: Digest, tokens: u32) -> Result<i64> {
        let (insert, row) =
            ("INSERT INTO requests VALUES (?, ?)", params![round.to_string(), tokens]);
        self.run(|sql| sql.prepare_cached(insert)?.insert(row))
    }

    /// Records what it really took.
    pub(super) fn correct(&self, number: i64, tokens: u32) -> Result<()> {
        let update = "UPDATE requests SET tokens = ? WHERE rowid = ?";
        self.run(|sql| sql.prepare_cached(update)?.execute(params![tokens, number]).map(drop))
    }

    fn run<T>(&self, body: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        body(&self.connection).map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => {
                let message = "another job is using this store; wait for it to end";
                files::Error::at(&self.path, None, message).into()
            }
            _ => failure(&self.path, &error),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Format 1, which every later version must read.
    const STORED: &str = "PRAGMA application_id = 1179468110; PRAGMA user_version = 1;
        CREATE TABLE replies (request TEXT PRIMARY KEY, reply TEXT NOT NULL) WITHOUT ROWID;
        CREATE TABLE requests (round TEXT NOT NULL, tokens INTEGER NOT NULL);
        INSERT INTO replies VALUES (printf('%064d', 0), 'Paris');
        INSERT INTO requests VALUES (printf('%064d', 0), 12), ('another round', 5);";

    #[test]
    fn format_1_opens_and_newer_or_foreign_files_are_refused_untouched() {
        let (folder, zero) = (tempfile::tempdir().unwrap(), Digest([0; 32]));
        let path = folder.path().join("store");
        let edit = |script: &str| Connection::open(&path).unwrap().execute_batch(script).unwrap();
        edit(STORED);
        let store = Store::for_writing(&path).unwrap();
        assert_eq!(store.reply(zero).unwrap().as_deref(), Some("Paris"));
        assert_eq!(store.usage(zero).unwrap(), Usage { requests: 1, tokens: 12 });
        drop(store);

        for (pragma, cause) in [("user_version", "format is 2"), ("application_id", "not a store")]
        {
            edit(&format!("PRAGMA {pragma} = 2"));
            let before = std::fs::read(&path).unwrap();
            assert!(Store::for_writing(&path).err().unwrap().to_string().contains(cause));
            assert_eq!(std::fs::read(&path).unwrap(), before);
        }
    }
}
