//! One artifact on offer, and what its seller may declare of it.

use std::path::Path;
use std::sync::Arc;

use files::Decimal;

use super::Content;
use crate::contract::{Contract, millionths};
use crate::types::{Kind, MAX_EXACT, Passage, Result};

/// One artifact, and what its seller declares of it.
#[derive(Clone, Debug)]
pub(crate) struct Offer {
    pub(crate) client: String,
    /// No other of this client's has the same name.
    pub(crate) artifact: String,
    pub(crate) kind: Kind,
    /// In minor units.
    pub(crate) cost: i64,
    /// ε, in millionths.
    pub(crate) privacy: i64,
    pub(crate) licence: Option<String>,
    /// What it holds, or why it is rejected.
    pub(crate) content: Result<Arc<Content>, String>,
}

impl Offer {
    /// Reads it from `path`, which lies under `root`. An update declares at least its own ε. Gives a
    /// note on each file that was left out, wholly or in part.
    pub(crate) fn read(
        &mut self,
        root: &Path,
        path: &Path,
        contract: &Contract,
    ) -> files::Result<Vec<String>> {
        let mut notes = Vec::new();
        let content = Content::read(self.kind, root, path, contract.passage_size(), &mut notes)?;
        (self.privacy, self.content) = (self.privacy.max(content.epsilon()), Ok(content.into()));
        Ok(notes)
    }

    pub(crate) fn passages(&self) -> &[Passage] {
        if let Ok(Content::Passages(passages)) = self.content.as_deref() { passages } else { &[] }
    }

    /// What it holds, unless that is passages or it is rejected.
    pub(crate) fn other(&self) -> Option<&Arc<Content>> {
        self.content.as_ref().ok().filter(|content| content.kind() != Kind::Retrieval)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.content.is_ok() && self.other().is_none() && self.passages().is_empty()
    }
}

/// Why an artifact with this `licence` is rejected, if it is. An empty list allows any.
pub(crate) fn licence_objection(allowed: &[String], licence: Option<&str>) -> Option<String> {
    let is_it = |allowed: &String| licence.is_some_and(|l| allowed.eq_ignore_ascii_case(l.trim()));
    (!allowed.is_empty() && !allowed.iter().any(is_it))
        .then(|| format!("the card takes only these licences: {}", allowed.join(", ")))
}

/// A declared privacy budget in millionths.
pub(crate) fn declared_epsilon(written: Option<Decimal>) -> Result<i64, String> {
    (written.map_or(Some(0), millionths).filter(|&epsilon| epsilon < MAX_EXACT as i64))
        .ok_or_else(|| "write an ε from 0 to a billion, to six decimals".to_owned())
}
