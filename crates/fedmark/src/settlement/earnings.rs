//! Where one seller's value came from. Its statement in the ledger holds the hash of this.

use serde::{Deserialize, Serialize};

use crate::types::{Digest, is_default};

pub(crate) const EARNINGS_FILE: &str = "earnings.jsonl";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Earnings {
    pub(crate) format: u32,
    pub(crate) client: String,
    /// Those with any value, the highest first.
    pub(crate) documents: Vec<Document>,
    /// The value from each named slice.
    pub(crate) slices: Vec<(String, f64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Document {
    pub(crate) name: String,
    pub(crate) value: f64,
    /// Whether other sellers carry any of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) shared: bool,
    /// If it was cut into passages, its places that have any value, the highest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) places: Vec<(String, f64)>,
}

impl Earnings {
    pub(crate) const FORMAT: u32 = 1;

    /// Of a line as it was written.
    pub(crate) fn digest(line: &str) -> Digest {
        Digest::of_bytes(&[b"fedmark/v1/earnings\n", line.as_bytes()])
    }
}
