//! Scores samples, and turns a loss on those scores into gradients.
//!
//! Every loss in reinforcement learning is a function of three numbers for each token. The
//! caller supplies that function's slopes as plain arithmetic, and never handles a tensor.

use core_compute::layers::{self, Matrix};
use core_compute::log_prob::{self, LogProbs, Targets};
use core_compute::tensor::{DType, Tensor, TensorData};

use crate::batch::{self, MicroBatch};
use crate::constraint::{column, columns};
use crate::decoder::Pass;
use crate::model::fetch;
use crate::{Error, Gradients, Model, Sample, Watch};

/// What the model says of one target or, as a slope, how much a loss cares about each part.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The target's log-probability among its allowed tokens.
    pub log_prob: f32,
    /// The entropy of that choice.
    pub entropy: f32,
    /// The value head's output before the choice; 0 if there is no head.
    pub value: f32,
}

/// How samples are run. `tokens`, `recompute` and `share_prefixes` change time and memory only.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Passes {
    /// Divides the logits.
    pub temperature: f32,
    /// Distinct tokens in a micro-batch.
    pub tokens: usize,
    /// Keeps only each layer's input, and computes the layer again for its gradient.
    pub recompute: bool,
    /// Computes a prefix once for all the samples in a micro-batch that begin with it.
    pub share_prefixes: bool,
    /// For a critic: skips the output matrix, and leaves log-probabilities and entropies at 0.
    pub values_only: bool,
}

impl Default for Passes {
    fn default() -> Self {
        Self {
            temperature: 1.0,
            tokens: 2048,
            recompute: false,
            share_prefixes: true,
            values_only: false,
        }
    }
}

/// A micro-batch's targets as the rows of one matrix, with a column for each part of a `Score`.
const PARTS: usize = 3;

impl Model {
    /// A score for each target of each sample, in order.
    pub fn score(&self, samples: &[&Sample], passes: &Passes) -> Result<Vec<Score>, Error> {
        self.score_watched(samples, passes, &|_| Ok(()))
    }

    /// [`score`](Self::score), under a `watch`.
    pub fn score_watched(
        &self,
        samples: &[&Sample],
        passes: &Passes,
        watch: &Watch,
    ) -> Result<Vec<Score>, Error> {
        let (w, mut scores) = (&self.weights.working, Vec::new());
        for batch in batch::split(self, samples.chunks(1), passes)? {
            let (pass, rows) = self.plan(&batch);
            let hidden = self.decoder.forward(w, &pass, &mut [])?;
            scores.extend(to_scores(self.heads(w, hidden, &rows, &batch, passes)?)?);
            watch(batch.tree.len())?;
        }
        Ok(scores)
    }

    /// The gradient of a loss that is a sum over targets. `slope` gets each target's number, counted
    /// through all the samples, and its score, and returns the loss's derivative in each part.
    pub fn gradients(
        &self,
        samples: &[&Sample],
        passes: &Passes,
        slope: impl FnMut(usize, Score) -> Score,
    ) -> Result<Gradients, Error> {
        self.gradients_watched(samples, passes, &|_| Ok(()), slope)
    }

    /// [`gradients`](Self::gradients), under a `watch`.
    pub fn gradients_watched(
        &self,
        samples: &[&Sample],
        passes: &Passes,
        watch: &Watch,
        mut slope: impl FnMut(usize, Score) -> Score,
    ) -> Result<Gradients, Error> {
        let mut numbers = 0..;
        let slopes = |_, scores: &[Score]| {
            Ok(scores
                .iter()
                .zip(&mut numbers)
                .map(|(&score, number)| slope(number, score))
                .collect())
        };
        self.episode_gradients(&Vec::from_iter(samples.chunks(1)), passes, watch, slopes)
    }

    /// The gradient of a loss that is a sum over episodes, each of which is some samples. `slopes` gets
    /// an episode's number and the scores of all its targets, and returns the loss's derivative in
    /// each. An episode is never split between micro-batches, so it must fit in memory whole.
    pub fn episode_gradients(
        &self,
        episodes: &[&[&Sample]],
        passes: &Passes,
        watch: &Watch,
        mut slopes: impl FnMut(usize, &[Score]) -> Result<Vec<Score>, Error>,
    ) -> Result<Gradients, Error> {
        let mut gradients = Gradients::new(&self.weights);
        for batch in batch::split(self, episodes.iter().copied(), passes)? {
            let (pass, rows) = self.plan(&batch);
            let loss = |w: &[Matrix], hidden| {
                watch(0)?;
                let scores = self.heads(w, hidden, &rows, &batch, passes)?;
                let (found, mut all) = (to_scores(scores.clone())?, Vec::new());
                for episode in batch.episodes.chunk_by(|a, b| a == b) {
                    let own = slopes(episode[0], &found[all.len()..][..episode.len()])?;
                    if own.len() != episode.len() {
                        let (given, count) = (own.len(), episode.len());
                        return Err(Error::Request(format!(
                            "a loss gave {given} gradients for {count} tokens; give \
                             one for each"
                        )));
                    }
                    all.extend(
                        own.iter().map(|slope| [slope.log_prob, slope.entropy, slope.value]),
                    );
                }
                let all = TensorData::new(all.into_flattened(), scores.dims());
                Ok((scores, Tensor::from_data(all, &self.weights.device)))
            };
            if passes.recompute {
                self.descend_by_layer(&pass, loss, &mut gradients)?;
            } else {
                let w = self.weights.tracked();
                let (scores, slopes) = { loss }(&w, self.decoder.forward(&w, &pass, &mut [])?)?;
                gradients.pull(&w, scores, slopes, None);
            }
            gradients.tokens += batch.tree.len();
            watch(batch.tree.len())?;
        }
        layers::check(&gradients.present())?;
        Ok(gradients)
    }

    /// A column with the log-probability of each target of each sample, under the weights `w`.
    pub(crate) fn log_probs(&self, w: &[Matrix], samples: &[&Sample]) -> Result<Matrix, Error> {
        let (passes, mut columns) =
            (Passes { tokens: usize::MAX, ..Passes::default() }, Vec::new());
        for batch in batch::split(self, samples.chunks(1), &passes)? {
            let (pass, rows) = self.plan(&batch);
            let hidden = self.decoder.forward(w, &pass, &mut [])?;
            columns.push(self.heads(w, hidden, &rows, &batch, &passes)?.narrow(1, 0, 1));
        }
        Ok(layers::concatenated(columns, 0)?)
    }

    /// Activation checkpointing: only one layer's activations exist at a time.
    fn descend_by_layer(
        &self,
        pass: &Pass,
        loss: impl FnOnce(&[Matrix], Matrix) -> Result<(Matrix, Matrix), Error>,
        gradients: &mut Gradients,
    ) -> Result<(), Error> {
        let (decoder, plain) = (&self.decoder, &self.weights.working);
        let (mut inputs, mut x) = (Vec::new(), decoder.embed(plain, pass));
        for index in 0..decoder.layers.len() {
            inputs.push(x.clone());
            x = decoder.layer(index, plain, x, pass, None)?;
        }
        let (w, x) = (self.weights.tracked(), x.autodiff().require_grad());
        let (scores, slopes) = loss(&w, decoder.finish(&w, x.clone()))?;
        let mut dx = gradients.pull(&w, scores, slopes, Some(&x));
        while let Some((x, dy)) = inputs.pop().zip(dx.take()) {
            let (w, x) = (self.weights.tracked(), x.autodiff().require_grad());
            let y = decoder.layer(inputs.len(), &w, x.clone(), pass, None)?;
            dx = gradients.pull(&w, y, dy.clone(), Some(&x));
            if let Some(dx) = dx.clone().filter(|_| inputs.is_empty()) {
                gradients.pull(&w, decoder.embed(&w, pass), dx, None);
            }
        }
        Ok(())
    }

    /// A pass that wants each predicting node once, and each target's row among those.
    fn plan(&self, batch: &MicroBatch) -> (Pass, Vec<u32>) {
        let mut wanted = batch.nodes.clone();
        wanted.sort_unstable();
        wanted.dedup();
        let rows = batch.nodes.iter().map(|&node| column(Some(&wanted), node)).collect();
        (self.decoder.pass(&self.weights, &batch.tree, 0, &wanted), rows)
    }

    /// Only these rows meet the output matrix.
    fn heads(
        &self,
        w: &[Matrix],
        hidden: Matrix,
        rows: &[u32],
        batch: &MicroBatch,
        passes: &Passes,
    ) -> Result<Matrix, Error> {
        let hidden = layers::rows(hidden, rows);
        let zeros = || Matrix::zeros([rows.len(), 1], (&hidden.device(), DType::F32));
        let values = self.values(w, &hidden).unwrap_or_else(zeros);
        if passes.values_only {
            return Ok(layers::concatenated(vec![zeros(), zeros(), values], 1)?);
        }
        let (output, MicroBatch { tokens, allowed, .. }) = (&w[self.decoder.lm_head], batch);
        let hidden = at_own_temperatures(hidden, &batch.temperatures, passes.temperature);
        let chosen = chosen(hidden, output, tokens, allowed, passes.temperature)?;
        let [log_prob, entropy] =
            [chosen.log_prob, chosen.entropy].map(|x| x.reshape([rows.len(), 1]));
        Ok(layers::concatenated(vec![log_prob, entropy, values], 1)?)
    }
}

/// Logits are linear in the final state, so scaling a row gives it a temperature of its own.
fn at_own_temperatures(hidden: Matrix, own: &[Option<f32>], usual: f32) -> Matrix {
    let scales = Vec::from_iter(own.iter().map(|own| usual / own.unwrap_or(usual)));
    if scales.iter().all(|&scale| scale == 1.0) {
        return hidden;
    }
    let (scales, dtype) = (TensorData::new(scales, [own.len(), 1]), hidden.dtype());
    let scales = Matrix::from_data(scales, (&hidden.device(), DType::F32));
    (hidden.cast(DType::F32) * scales).cast(dtype)
}

/// Scores a token for each row of `hidden`. If all rows are constrained, only the allowed rows of
/// `output` are read.
pub(crate) fn chosen(
    hidden: Matrix,
    output: &Matrix,
    tokens: &[u32],
    allowed: &[Option<&[u32]>],
    temperature: f32,
) -> Result<LogProbs, Error> {
    let columns = columns(allowed.iter().copied());
    let place = |set: &[u32]| -> Vec<u32> {
        set.iter().map(|&token| column(columns.as_deref(), token)).collect()
    };
    let tokens = place(tokens);
    let allowed: Vec<_> = allowed.iter().map(|set| set.map(place)).collect();
    let allowed: Vec<_> = allowed.iter().map(Option::as_deref).collect();
    let targets = Targets::new(&tokens).temperature(temperature).allowed(&allowed);
    let output = match &columns {
        Some(rows) => layers::rows(output.clone(), rows),
        None => output.clone(),
    };
    Ok(log_prob::from_hidden(hidden, output, &targets)?)
}

fn to_scores(scores: Matrix) -> Result<Vec<Score>, Error> {
    let parts = fetch(scores)?;
    let score = |&[log_prob, entropy, value]: &[f32; PARTS]| Score { log_prob, entropy, value };
    Ok(parts.as_chunks().0.iter().map(score).collect())
}
