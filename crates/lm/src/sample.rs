//! Token sequences with the positions that matter in them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Token ids, and the tokens among them that are scored and trained.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// The context and what followed it.
    pub tokens: Vec<u32>,
    /// In order of position.
    pub targets: Vec<Target>,
    /// Above 0, it is sampled and scored at this temperature, in place of its batch's. At 0 it is
    /// sampled greedily, and scored at its batch's.
    pub temperature: Option<f32>,
}

/// A token that the model chose, or should choose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// Its place in the sample, from 1 on: the token before it predicts it.
    pub position: usize,
    /// The tokens it was chosen among, sorted, if not the whole vocabulary.
    pub allowed: Option<Arc<[u32]>>,
    /// Its log-probability when it was sampled.
    pub log_prob: Option<f32>,
    /// The value head's output when it was sampled.
    pub value: Option<f32>,
    /// If its request asked for [`alternatives`](crate::Sampling::alternatives): this token and then the
    /// likeliest ones, with their log-probabilities at a temperature of 1.
    pub alternatives: Vec<(u32, f32)>,
}

impl Target {
    pub(crate) fn new(position: usize, allowed: Option<Arc<[u32]>>) -> Self {
        Self { position, allowed, log_prob: None, value: None, alternatives: Vec::new() }
    }
}

impl Sample {
    /// A context with no targets.
    pub fn new(tokens: Vec<u32>) -> Self {
        Self { tokens, ..Self::default() }
    }

    /// Appends `tokens`, each as a target among the whole vocabulary. A sample's very first token
    /// has nothing to predict it, and is not one.
    pub fn push_targets(&mut self, tokens: &[u32]) {
        let positions = self.tokens.len().max(1)..self.tokens.len() + tokens.len();
        self.targets.extend(positions.map(|position| Target::new(position, None)));
        self.tokens.extend(tokens);
    }

    /// Appends `tokens` as if they had been sampled under `constraint`: only real choices are
    /// targets. Returns false, and appends nothing, if the constraint forbids them.
    pub fn push_constrained(&mut self, tokens: &[u32], constraint: &crate::Constraint) -> bool {
        let (mut state, mut targets) = (constraint.start(), Vec::new());
        for (position, token) in (self.tokens.len()..).zip(tokens) {
            let Ok(choice) = state.tokens.binary_search(token) else { return false };
            if state.tokens.len() > 1 {
                targets.push(Target::new(position, Some(Arc::clone(&state.tokens))));
            }
            state = constraint.after(state, choice);
        }
        self.targets.extend(targets);
        self.tokens.extend(tokens);
        true
    }
}
