//! One artifact on offer, and whether it keeps to the contract.

use std::path::Path;
use std::sync::Arc;

use super::Passage;
use super::pricing::Pricing;
use crate::artifact::passages;
use crate::card::Kind;
use crate::error::Result;
use crate::pipeline::{Good, Stack};

/// An artifact's passages, not yet given to a client, or why it is rejected.
pub(crate) type Contents = Result<Vec<Passage>, String>;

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
    pub(crate) contents: Contents,
    /// What it holds if it is not passages, and is not rejected.
    pub(crate) good: Option<Arc<Good>>,
}

impl Offer {
    /// Reads it from `path`, which lies under `root`. An update declares at least its own ε.
    pub(crate) fn read(&mut self, root: &Path, path: &Path, terms: &Pricing) -> files::Result<()> {
        self.good = Good::read(self.kind, path)?.map(Arc::new);
        match &self.good {
            Some(good) => self.privacy = self.privacy.max(good.epsilon()),
            None => self.contents = Ok(passages(root, path, terms.keeps_case())?),
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.good.is_none() && self.contents.as_ref().is_ok_and(Vec::is_empty)
    }

    /// Rejects it if it does not fit the contract's models.
    pub(crate) fn vet(&mut self, stack: Option<&Stack>) -> Result<()> {
        let objection = match (&self.good, stack) {
            (None, _) => None,
            (Some(_), None) => Some("the contract has no pipeline".to_owned()),
            (Some(good), _) if good.epsilon() > self.privacy => {
                Some("it declares less than the ε that it was made with".to_owned())
            }
            (Some(good), Some(stack)) => stack.objection(good)?,
        };
        if let Some(objection) = objection {
            (self.contents, self.good) = (Err(objection), None);
        }
        Ok(())
    }
}
