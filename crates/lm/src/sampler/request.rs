//! What a sampler is asked.

use std::sync::Arc;

use core_compute::Seed;

use super::Sampling;
use crate::{Constraint, Sample};

/// What to continue, and how far.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The whole context so far. Its targets are kept, and the new ones follow them.
    pub sample: Sample,
    /// The reply depends on this seed and the context, not on the rest of the batch.
    pub seed: Seed,
    /// Where a free reply ends if the model gives no end token. A constrained one is never cut.
    pub max_tokens: usize,
    /// Ends a free reply once its text contains one of these.
    pub stop: Vec<String>,
    /// The only replies allowed.
    pub constraint: Option<Arc<Constraint>>,
    /// Whether `constraint` holds only for the start of the reply, which then goes on freely.
    pub goes_on: bool,
    /// How each token is drawn.
    pub sampling: Sampling,
}

impl Request {
    /// A free reply to `prompt`.
    pub fn new(prompt: Vec<u32>, max_tokens: usize, seed: Seed) -> Self {
        let (stop, constraint, goes_on, sampling) = Default::default();
        Self { sample: Sample::new(prompt), seed, max_tokens, stop, constraint, goes_on, sampling }
    }
}

/// Names a request that a sampler has taken. Later ones are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(super) u64);
