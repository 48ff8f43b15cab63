//! TensorBoard event files: TFRecord frames around `Event` protocol buffers. The five fields that
//! scalars need are encoded here, in place of a protobuf compiler.

#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use crate::records::StepRecord;

/// An open event file.
#[derive(Debug)]
pub(crate) struct Writer(File);

/// Creates the event file, and its folder, anew from the records so far. TensorBoard reads only
/// files with `tfevents` in their name.
pub(crate) fn write(path: &Path, records: &[StepRecord]) -> io::Result<Writer> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    // Records hold durations, so past steps are dated back from now.
    let mut time = now() - records.iter().map(|record| record.seconds).sum::<f64>();
    let mut bytes = frame(&event(time, 0, &delimited(3, b"brain.Event:2")));
    for record in records {
        time += record.seconds;
        bytes.extend(step_frame(record, time)?);
    }
    let mut file = File::create(path)?;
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

/// `Event { double wall_time = 1; int64 step = 2; oneof { file_version = 3; summary = 5 } }`.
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
