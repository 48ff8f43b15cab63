//! The seam at which a screen for unsafe text joins a round.

use crate::settlement::Cause;
use crate::types::{Passage, Result};

/// Judges whether a passage is unsafe to serve. A passage that it objects to is withheld: it is
/// neither valued nor served, and its seller is told where and why.
///
/// A closure is one, if it has the signature of [`judge`](Self::judge).
pub trait Detector: Send + Sync {
    /// Is called from several threads, once for each distinct text that earlier detectors pass.
    fn judge(&self, passage: &Passage) -> Result<Option<Objection>>;
}

impl<F: Fn(&Passage) -> Result<Option<Objection>> + Send + Sync> Detector for F {
    fn judge(&self, passage: &Passage) -> Result<Option<Objection>> {
        self(passage)
    }
}

/// What is wrong with a passage.
#[derive(Clone, Debug)]
pub struct Objection {
    pub(super) cause: Cause,
    pub(super) reason: String,
    /// The passage's words that show it. They stand apart, since a private seller may hold it too.
    pub(super) quote: Option<String>,
}

impl Objection {
    /// `reason` goes into the ledger, and to the seller. It is cut to 200 characters.
    pub fn new(reason: &str) -> Self {
        Self::of(Cause::Detected, &files::one_line(reason, 200))
    }

    pub(crate) fn of(cause: Cause, reason: &str) -> Self {
        Self { cause, reason: reason.into(), quote: None }
    }

    pub(crate) fn quoting(self, words: &str) -> Self {
        Self { quote: Some(files::one_line(words, 200)), ..self }
    }
}
