//! Every reply that was paid for, and every request that was sent, in one SQLite file.
//!
//! Its `application_id` is `FMAN`, and its `user_version` is its format. It holds replies, each
//! with a checksum, and only the hashes of prompts.

use std::path::Path;

use rusqlite::OptionalExtension;

use crate::settlement::Usage;
use crate::system::{Database, Said, Schema};
use crate::types::{Digest, Result};

const SCHEMA: Schema = Schema {
    name: "a store of answers",
    application_id: *b"FMAN",
    format: 1,
    is_shared: false,
    tables: "
    CREATE TABLE replies (request TEXT PRIMARY KEY, reply TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE requests (round TEXT NOT NULL, tokens INTEGER NOT NULL);",
};

/// A store of format 1 may lack this table, and gets it when it is next written to.
const CHECKSUMS: &str =
    "CREATE TABLE checksums (request TEXT PRIMARY KEY, checksum INTEGER NOT NULL) WITHOUT ROWID";
/// These stand in the place of a reply.
const REFUSED: &str = "\u{1}refused";
const TOO_LONG: &str = "\u{1}too long";

pub(super) struct Store {
    database: Database,
    has_checksums: bool,
}

fn checksum(request: &[u8], reply: &[u8]) -> u32 {
    crc32fast::hash(&[request, reply].concat())
}

impl Store {
    /// For one job at a time, since two would pay for the same replies. Each write survives a kill;
    /// a power cut may lose the last ones, and damages nothing.
    pub(super) fn for_writing(path: &Path) -> Result<Self> {
        let database = Database::open(path, &SCHEMA, true)?;
        database.execute("PRAGMA locking_mode = EXCLUSIVE")?;
        let is_blank = database.is_blank()?;
        database.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
        database.execute("BEGIN EXCLUSIVE")?;
        if is_blank {
            database.create_tables()?;
        }
        let mut store = Self::of(database)?;
        if !store.has_checksums {
            store.add_checksums()?;
        }
        store.database.execute("COMMIT").map(|()| store)
    }

    fn of(database: Database) -> Result<Self> {
        let has_checksums = database.run(|sql| sql.table_exists(None, "checksums"))?;
        Ok(Self { database, has_checksums })
    }

    fn add_checksums(&mut self) -> Result<()> {
        self.database.execute(CHECKSUMS)?;
        self.has_checksums = true;
        self.database.run(|sql| {
            let mut replies =
                sql.prepare("SELECT CAST(request AS BLOB), CAST(reply AS BLOB) FROM replies")?;
            let mut rows = replies.query([])?;
            while let Some(row) = rows.next()? {
                let (request, reply): (Vec<u8>, Vec<u8>) = row.try_into()?;
                sql.prepare_cached("INSERT INTO checksums VALUES (CAST(? AS TEXT), ?)")?
                    .execute((&request, checksum(&request, &reply)))?;
            }
            Ok(())
        })
    }

    /// `None` if nothing is stored yet.
    pub(super) fn for_reading(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let database = Database::open(path, &SCHEMA, false)?;
        (!database.is_blank()?).then(|| Self::of(database)).transpose()
    }

    /// A reply that is damaged counts as missing.
    pub(super) fn reply(&self, request: Digest) -> Result<Option<Said>> {
        let query = match self.has_checksums {
            true => {
                "SELECT CAST(reply AS BLOB), CAST(checksum AS INTEGER) FROM replies LEFT JOIN checksums USING (request) WHERE request = ?"
            }
            false => "SELECT CAST(reply AS BLOB), NULL FROM replies WHERE request = ?",
        };
        let key = request.to_string();
        let row: Option<(Option<Vec<u8>>, Option<i64>)> = self.database.run(|sql| {
            sql.prepare_cached(query)?.query_row([&key], |row| row.try_into()).optional()
        })?;
        let Some((Some(reply), sum)) = row else { return Ok(None) };
        let is_whole = sum.is_none_or(|sum| sum == i64::from(checksum(key.as_bytes(), &reply)));
        Ok(String::from_utf8(reply).ok().filter(|_| is_whole).map(|text| match &*text {
            REFUSED => Said::Refused,
            TOO_LONG => Said::TooLong,
            _ => Said::Text(text),
        }))
    }

    /// The checksum comes first, so that no kill leaves a reply without one.
    pub(super) fn keep(&self, request: Digest, said: &Said) -> Result<()> {
        let reply = match said {
            Said::Text(text) => text.trim_start_matches('\u{1}'),
            Said::Refused => REFUSED,
            Said::TooLong => TOO_LONG,
        };
        let key = request.to_string();
        self.database.change(
            "REPLACE INTO checksums VALUES (?, ?)",
            (&key, checksum(key.as_bytes(), reply.as_bytes())),
        )?;
        self.database.change("REPLACE INTO replies VALUES (?, ?)", (key, reply)).map(drop)
    }

    /// So that a request which got no answer is sent again.
    pub(super) fn forget_failure(&self, request: Digest) -> Result<()> {
        let row = (request.to_string(), REFUSED, TOO_LONG);
        self.database
            .change("DELETE FROM replies WHERE request = ? AND reply IN (?, ?)", row)
            .map(drop)
    }

    pub(super) fn usage(&self, round: Digest) -> Result<Usage> {
        let query = "SELECT count(*), total(tokens) FROM requests WHERE round = ?";
        let (requests, tokens): (i64, f64) = self
            .database
            .run(|sql| sql.query_row(query, [round.to_string()], |row| row.try_into()))?;
        Ok(Usage { requests: requests as u64, tokens: tokens as u64 })
    }

    /// Records a request before it is sent, with the most that it can take. Gives its number.
    pub(super) fn charge(&self, round: Digest, tokens: u32) -> Result<i64> {
        self.database.change("INSERT INTO requests VALUES (?, ?)", (round.to_string(), tokens))
    }

    /// Records what it really took.
    pub(super) fn correct(&self, number: i64, tokens: u32) -> Result<()> {
        self.database
            .change("UPDATE requests SET tokens = ? WHERE rowid = ?", (tokens, number))
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;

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
        assert_eq!(store.reply(zero).unwrap(), Some(Said::Text("Paris".into())));
        assert_eq!(store.usage(zero).unwrap(), Usage { requests: 1, tokens: 12 });
        drop(store);
        edit("UPDATE replies SET reply = 'Parys'");
        assert_eq!(Store::for_reading(&path).unwrap().unwrap().reply(zero).unwrap(), None);

        let causes = [("user_version", "format is 2"), ("application_id", "not a store")];
        for (pragma, cause) in causes {
            edit(&format!("PRAGMA {pragma} = 2"));
            let before = std::fs::read(&path).unwrap();
            assert!(Store::for_writing(&path).err().unwrap().to_string().contains(cause));
            assert_eq!(std::fs::read(&path).unwrap(), before);
        }
    }
}
