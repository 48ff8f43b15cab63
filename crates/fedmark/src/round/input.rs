//! All that a settlement depends on.

use std::sync::Arc;

use super::Hooks;
use super::pricing::Pricing;
use crate::pipeline::{Exams, Lot, Stack};
use crate::retrieval::export::Rankings;
use crate::retrieval::{Queries, Tally, normalise};

/// A closed round, ready to be [settled](Self::settle).
#[derive(Clone, Debug)]
pub(crate) struct Round {
    pub(crate) pricing: Pricing,
    /// Chooses the hash functions that find near-copies.
    pub(crate) seed: u64,
    pub(crate) clients: Vec<Client>,
    /// In the order of commitment, copies included.
    pub(crate) passages: Vec<Passage>,
    /// The other artifacts, in the same order.
    pub(crate) lots: Vec<Lot>,
    pub(crate) stack: Option<Arc<Stack>>,
    /// The operator's own, in place of ours.
    pub(crate) rankings: Option<Arc<Rankings>>,
    pub(crate) hooks: Hooks,
    /// With neither these nor a hook, the utility is retrieval's alone, and has a closed form.
    pub(crate) exams: Option<Exams>,
    /// These set the prices.
    pub(crate) queries: Queries,
    /// These are only reported.
    pub(crate) test: Option<Queries>,
    /// These are hidden from sellers, and only raise flags. A settlement holds none of their text.
    pub(crate) probes: Option<Queries>,
}

/// A seller, and what is known of it beside its passages.
#[derive(Clone, Debug, Default)]
pub(crate) struct Client {
    pub(crate) id: String,
    /// Of all its artifacts, in minor units.
    pub(crate) cost: i64,
    /// The least that its contract gives it under royalties, in minor units.
    pub(crate) minimum: i64,
    /// Its privacy budget ε in millionths: the sum of what its artifacts declare.
    pub(crate) privacy: i64,
    /// Clients with the same owner are one player.
    pub(crate) owner: Option<String>,
    /// Its reputation: the risk that earlier rounds left it with, in millionths.
    pub(crate) prior_risk: i64,
    /// The operator's own corpus or a public one. It counts as earliest, and is served unpaid.
    pub(crate) public: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Passage {
    pub(crate) client: usize,
    /// Normalised, and not empty.
    pub(crate) text: String,
    /// With its letter case, where a reader is to see it.
    pub(crate) written: Option<Arc<str>>,
    /// Relative to the market's folder.
    pub(crate) file: Arc<str>,
    pub(crate) line: usize,
    /// Whether it stays with its seller. Nothing may quote it, even where its text is known.
    pub(crate) is_private: bool,
    /// What is told of a private passage whose text is not known. Its `text` is then a stand-in,
    /// which equals and contains what the real one does, as far as the round's queries can tell.
    pub(crate) tally: Option<Arc<Tally>>,
}

impl Passage {
    /// One whose text was handed over. It belongs to the first client until it is given to another.
    pub(crate) fn open(text: String, file: Arc<str>, line: usize) -> Self {
        Self { client: 0, text, written: None, file, line, is_private: false, tally: None }
    }

    /// Likewise, from text as it was written, unless that is blank.
    pub(crate) fn read(text: &str, keeps_case: bool, file: &Arc<str>, line: usize) -> Option<Self> {
        let written = keeps_case.then(|| Vec::from_iter(text.split_whitespace()).join(" ").into());
        let passage = Self { written, ..Self::open(normalise(text), Arc::clone(file), line) };
        (!passage.text.is_empty()).then_some(passage)
    }

    /// As it travels, and as a reader sees it.
    pub(crate) fn shown(&self) -> &str {
        self.written.as_deref().unwrap_or(&self.text)
    }
}
