//! TensorBoard event files: TFRecord frames around `Event` protocol buffers. The few fields that
//! scalars need are encoded here, in place of a protobuf compiler.

#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use crate::run::records::StepRecord;

/// An open event file.
#[derive(Debug)]
pub(crate) struct Writer(File);

/// Starts an event file that goes on from `records`. A running TensorBoard keeps its place in the
/// files that it has read, so each start of a run gets a new one, which sorts after them.
pub(crate) fn open(folder: &Path, records: &[StepRecord]) -> io::Result<Writer> {
    let path = |start: usize| match start {
        0 => folder.join("events.out.tfevents.ragen"),
        _ => folder.join(format!("events.out.tfevents.ragen.{start:06}")),
    };
    let start = (0..).find(|&start| !path(start).exists()).unwrap_or_default();
    // The last step is written again, since its validation may have been made up for.
    let records = &records[if start == 0 { 0 } else { records.len().saturating_sub(1) }..];
    // Records hold durations, so past steps are dated back from now.
    let mut time = now() - records.iter().map(|record| record.seconds).sum::<f64>();
    let mut bytes = frame(&event(time, 0, &delimited(3, b"brain.Event:2")));
    // `SessionLog { status = START }` makes readers drop what they hold from its step on.
    let first = records.first().map_or(0, |record| record.step);
    bytes.extend(frame(&event(time, first, &delimited(7, &[key(1, VARINT), 1]))));
    for record in records {
        time += record.seconds;
        bytes.extend(step_frame(record, time)?);
    }
    let mut file = File::create(path(start))?;
    file.write_all(&bytes)?;
    Ok(Writer(file))
}

impl Writer {
    /// Adds every number of the record as a scalar, tagged by its path: `update/entropy`.
    pub(crate) fn append(&mut self, record: &StepRecord) -> io::Result<()> {
        self.0.write_all(&step_frame(record, now())?)
    }
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

fn step_frame(record: &StepRecord, time: f64) -> io::Result<Vec<u8>> {
    let mut summary = Vec::new();
    add_scalars("", &serde_json::to_value(record)?, &mut summary);
    Ok(frame(&event(time, record.step, &delimited(5, &summary))))
}

/// `Summary { repeated Value value = 1 }`, with `Value { string tag = 1; float simple_value = 2 }`.
fn add_scalars(tag: &str, value: &Value, summary: &mut Vec<u8>) {
    if let Some(fields) = value.as_object() {
        let separator = if tag.is_empty() { "" } else { "/" };
        for (name, value) in fields {
            add_scalars(&format!("{tag}{separator}{name}"), value, summary);
        }
    } else if let Some(number) = value.as_f64().filter(|_| tag != "step") {
        let number = [&[key(2, FIXED_32)][..], &(number as f32).to_le_bytes()].concat();
        summary.extend(delimited(1, &[delimited(1, tag.as_bytes()), number].concat()));
    }
}

/// `Event { double wall_time = 1; int64 step = 2; oneof { file_version = 3; summary = 5; session_log = 7 } }`.
fn event(time: f64, step: u64, content: &[u8]) -> Vec<u8> {
    [&[key(1, FIXED_64)][..], &time.to_le_bytes(), &[key(2, VARINT)], &varint(step), content]
        .concat()
}

// Protobuf's wire types.
const VARINT: u8 = 0;
const FIXED_64: u8 = 1;
const DELIMITED: u8 = 2;
const FIXED_32: u8 = 5;

fn key(field: u8, wire_type: u8) -> u8 {
    field << 3 | wire_type
}

fn delimited(field: u8, bytes: &[u8]) -> Vec<u8> {
    [&[key(field, DELIMITED)][..], &varint(bytes.len() as u64), bytes].concat()
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// A TFRecord: the length and the data, each followed by its masked checksum.
fn frame(data: &[u8]) -> Vec<u8> {
    let checksum =
        |bytes| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let length = (data.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), data, &checksum(data)].concat()
}
