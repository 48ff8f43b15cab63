//! A question as text and as tokens, and the step from its tokens' scores to its choices'.

use std::sync::Arc;

use crate::Error;

/// A prompt, and the answers to choose among.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    /// What the model reads.
    pub prompt: &'a str,
    /// At least one. For a classifier only their number and order matter.
    pub choices: &'a [String],
}

/// A question in a model's tokens. A classifier's choice is one token: its class.
pub(crate) struct Asked {
    pub prompt: Vec<u32>,
    pub choices: Vec<Vec<u32>>,
    /// Sorted. Every choice's first token is predicted from the same state, so the normaliser there
    /// cancels between them, and only these rows of the output matrix are needed.
    pub first_tokens: Arc<[u32]>,
}

impl Asked {
    /// Neither the prompt nor a choice may be empty.
    pub(super) fn new(prompt: Vec<u32>, choices: Vec<Vec<u32>>) -> Result<Self, Error> {
        let refuse = |what| Err(Error::Request(format!("a question has {what}")));
        if choices.is_empty() {
            return refuse("no choices; give at least one");
        }
        if prompt.is_empty() || choices.iter().any(Vec::is_empty) {
            return refuse("an empty prompt or choice; give each some text");
        }
        let mut first_tokens = Vec::from_iter(choices.iter().map(|choice| choice[0]));
        first_tokens.sort_unstable();
        first_tokens.dedup();
        Ok(Self { prompt, choices, first_tokens: first_tokens.into() })
    }

    /// The most rows that it adds to a pass.
    pub(super) fn size(&self) -> usize {
        self.prompt.len() + self.choices.iter().map(|choice| choice.len() - 1).sum::<usize>()
    }

    /// Takes a score for each token of each choice, and gives each choice's log-probability.
    pub(super) fn log_probs(
        &self,
        scores: &mut impl Iterator<Item = f32>,
    ) -> Result<Vec<f32>, Error> {
        let total = |choice: &Vec<u32>| scores.by_ref().take(choice.len()).map(f64::from).sum();
        let totals: Vec<f64> = self.choices.iter().map(total).collect();
        let peak = totals.iter().copied().fold(f64::MIN, f64::max);
        let norm = totals.iter().map(|total| (total - peak).exp()).sum::<f64>().ln();
        let log_probs = Vec::from_iter(totals.iter().map(|total| (total - peak - norm) as f32));
        if log_probs.iter().all(|x| x.is_finite()) { Ok(log_probs) } else { Err(Error::NonFinite) }
    }

    /// The cross-entropy's slope in each token's score: its choice's probability, less 1 for the
    /// answer.
    pub(super) fn slopes(&self, log_probs: &[f32], answer: usize) -> Vec<f32> {
        let slopes = log_probs.iter().enumerate().map(|(i, x)| x.exp() - f32::from(i == answer));
        self.choices.iter().zip(slopes).flat_map(|(choice, it)| vec![it; choice.len()]).collect()
    }
}
