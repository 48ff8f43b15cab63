//! The files that grow by a line a step: metrics, transcripts and TensorBoard's events.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::run::records::{StepRecord, TranscriptRecord};
use crate::run::tensorboard;

pub(super) const METRICS: &str = "metrics.jsonl";
pub(super) const TRANSCRIPTS: &str = "transcripts.jsonl";
pub(crate) const REPLIES: &str = "replies.jsonl";

pub(crate) struct Log {
    metrics: Lines,
    transcripts: Lines,
    events: tensorboard::Writer,
}

/// A log up to a checkpoint.
#[derive(Default)]
pub(crate) struct Past {
    pub records: Vec<StepRecord>,
    pub transcripts: Vec<TranscriptRecord>,
}

impl Past {
    /// Lines after `step` are dropped, since those steps will be taken again.
    pub(crate) fn read(folder: &Path, step: usize) -> Result<Self, Error> {
        let mut records: Vec<StepRecord> = read(&folder.join(METRICS))?;
        let mut transcripts: Vec<TranscriptRecord> = read(&folder.join(TRANSCRIPTS))?;
        records.retain(|record| record.step <= step as u64);
        transcripts.retain(|transcript| transcript.step <= step as u64);
        Ok(Self { records, transcripts })
    }
}

impl Log {
    /// Starts the log anew with what is to stand in it so far.
    pub(crate) fn open(folder: &Path, past: &Past) -> Result<Self, Error> {
        Ok(Self {
            events: tensorboard::open(folder, &past.records).map_err(Error::io(folder, "write"))?,
            metrics: Lines::rewrite(folder.join(METRICS), &past.records)?,
            transcripts: Lines::rewrite(folder.join(TRANSCRIPTS), &past.transcripts)?,
        })
    }

    pub(crate) fn append(
        &mut self,
        record: &StepRecord,
        transcripts: &[TranscriptRecord],
    ) -> Result<(), Error> {
        self.metrics.append(std::slice::from_ref(record))?;
        self.transcripts.append(transcripts)?;
        self.events.append(record).map_err(Error::io(&self.metrics.path, "write"))
    }

    /// Called before a checkpoint, so that the log never ends before it.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        [&self.metrics, &self.transcripts]
            .iter()
            .try_for_each(|lines| lines.file.sync_all().map_err(Error::io(&lines.path, "write")))
    }
}

struct Lines {
    path: PathBuf,
    file: File,
}

impl Lines {
    fn rewrite(path: PathBuf, records: &[impl Serialize]) -> Result<Self, Error> {
        write(&path, records)?;
        let file = File::options().append(true).open(&path).map_err(Error::io(&path, "write"))?;
        Ok(Self { path, file })
    }

    fn append(&mut self, records: &[impl Serialize]) -> Result<(), Error> {
        to_lines(records)
            .and_then(|lines| self.file.write_all(&lines))
            .map_err(Error::io(&self.path, "write"))
    }
}

pub(crate) fn write(path: &Path, records: &[impl Serialize]) -> Result<(), Error> {
    Ok(files::write_atomic(path, to_lines(records).map_err(Error::io(path, "write"))?)?)
}

fn to_lines(records: &[impl Serialize]) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for record in records {
        serde_json::to_writer(&mut lines, record)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

/// The whole lines of a log. A last line without its end was cut short by a kill, or is being
/// written.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, Error> {
    let bytes =
        if path.exists() { fs::read(path).map_err(Error::io(path, "read"))? } else { Vec::new() };
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let parse = |(line, number)| {
        serde_json::from_slice(line).map_err(|error| {
            files::Error::at(path, Some(number), format!("damaged ({error}); remove this line"))
                .into()
        })
    };
    lines.zip(1..).map(parse).collect()
}
