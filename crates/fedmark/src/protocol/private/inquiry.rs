//! What the operator asks of a private corpus, and the form of the answer.
//!
//! BM25 weighs a word by how rare it is in the whole market, so no seller can finish a score alone.
//! But a score depends on a passage only through its length and its counts of the query's words. The
//! inquiry therefore lists the words of all queries, with nothing to show which belong together,
//! and a clue to each piece of evidence by which a seller can know it only if it has it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::round::Task;
use crate::types::{Digest, tokens, words};

/// How many of a piece's first bytes its tag covers.
pub(super) const TAG_BYTES: usize = 16;
/// The most words in a private artifact. Every score depends on the mean length of a passage, which a
/// seller could otherwise move further than with any corpus that it could upload.
pub(super) const MAX_WORDS: u64 = 8_000_000;

/// All that a private corpus is asked in one round. The card has its hash, for the purpose `inquiry`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(crate) struct Inquiry {
    pub(super) salt: Digest,
    /// Sorted.
    pub(super) words: Vec<String>,
    /// In the order of their hashes.
    pub(super) clues: Vec<Clue>,
}

/// Stands for the tokens of a piece of evidence, or of a wrong answer to a probe.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(super) struct Clue {
    pub(super) bytes: usize,
    /// Twenty bits that follow from how it starts, so that few places in a corpus need hashing.
    pub(super) tag: u32,
    pub(super) hash: Digest,
}

/// One line of an answer: all that is told of one passage.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Line {
    pub(super) fingerprint: Digest,
    /// In words.
    pub(super) length: u32,
    /// Places in the inquiry's words, ascending, each with how often the passage has that word.
    pub(super) counts: Vec<(usize, u32)>,
    /// Places in the inquiry's clues, ascending, each with the proof that the seller has that text.
    pub(super) holds: Vec<(usize, Digest)>,
    pub(super) addresses_the_model: bool,
}

impl Inquiry {
    /// The inquiry for `task`, and the text behind each clue. `secret` is the round's salt.
    pub(crate) fn of<'a>(task: &'a Task, secret: Digest) -> (Self, Vec<&'a str>) {
        let queries = task.all_queries();
        let words: BTreeSet<&str> = queries.clone().flat_map(|q| words(&q.query)).collect();
        let pieces = queries.flat_map(|query| query.evidence.iter().chain(&query.wrong));
        let pieces = pieces.filter(|piece| tokens(piece) != " ");
        let salt = Digest::of("inquiry-salt", &secret);
        let clue = |piece: &'a String| (Clue::of(salt, &tokens(piece)), piece.as_str());
        let mut clues = Vec::from_iter(BTreeSet::from_iter(pieces).into_iter().map(clue));
        clues.sort_by_key(|(clue, _)| clue.hash.0);
        let (clues, pieces) = clues.into_iter().unzip();
        (Self { salt, words: words.into_iter().map(str::to_owned).collect(), clues }, pieces)
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of("inquiry", self)
    }
}

impl Clue {
    pub(super) fn of(salt: Digest, piece: &str) -> Self {
        let start = &piece.as_bytes()[..piece.len().min(TAG_BYTES)];
        Self { bytes: piece.len(), tag: tag(start), hash: clue_hash(salt, piece) }
    }
}

/// A multiply-shift hash of at most [`TAG_BYTES`] bytes.
pub(super) fn tag(start: &[u8]) -> u32 {
    let number = start.iter().fold(0_u128, |number, &byte| number << 8 | u128::from(byte));
    (number.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835) >> 108) as u32
}

pub(super) fn clue_hash(salt: Digest, piece: &str) -> Digest {
    Digest::of_bytes(&[b"fedmark/v1/clue\n", &salt.0, piece.as_bytes()])
}

/// Only who knows `piece` can make this, and it serves one seller in one round.
pub(super) fn proof(card: Digest, client: &str, piece: &str) -> Digest {
    Digest::of("proof", &(card, client, piece))
}

/// Equal for equal passages in one round, so that copies are found without their text.
pub(super) fn fingerprint(card: Digest, text: &str) -> Digest {
    Digest::of_bytes(&[b"fedmark/v1/passage\n", &card.0, text.as_bytes()])
}

/// What a manifest commits to: each passage's fingerprint and length, in order.
pub(super) fn outline(passages: impl Iterator<Item = (Digest, u32)>) -> Digest {
    Digest::of("outline", &passages.collect::<Vec<_>>())
}
