//! The log-probability of a chosen token and the entropy of its distribution, in one pass.
//!
//! Stock operations keep several `[rows, vocabulary]` temporaries for the backward pass.
//! [`from_logits`] keeps the logits and four numbers a row, and [`from_hidden`] only the numbers.
//!
//! ```
//! use core_compute::Device;
//! use core_compute::log_prob::{Targets, from_logits};
//! use core_compute::tensor::Tensor;
//!
//! let device = Device::cpu().tensors().autodiff();
//! let logits = Tensor::<2>::from_floats([[1.0, 1.0, 9.0]], &device).require_grad();
//! let out = from_logits(logits.clone(), &Targets::new(&[0]).allowed(&[Some(&[0, 1])]))?;
//! let grad = logits.grad(&out.log_prob.sum().backward()).unwrap();
//! assert_eq!(grad.into_data().iter::<f32>().collect::<Vec<_>>(), [0.5, -0.5, 0.0]);
//! # Ok::<(), core_compute::Error>(())
//! ```

mod autodiff;
mod cpu;
#[cfg(feature = "gpu")]
mod gpu;

use std::sync::Arc;

use burn::backend::tensor::FloatTensor;
use burn::backend::{Backend, Dispatch, backend_extension};
use burn::tensor::{DType, Tensor};
use kernels::batch::{self, Stats};

use crate::Error;
use crate::error::Check;

/// The most logits that [`from_hidden`] holds at once on a GPU.
#[doc(hidden)]
pub const CHUNK_LOGITS: usize = 1 << 27;

/// Each row's chosen token, and the distribution that it was chosen from.
#[derive(Clone, Copy, Debug)]
pub struct Targets<'a> {
    tokens: &'a [u32],
    temperature: f32,
    allowed: Option<&'a [Option<&'a [u32]>]>,
}

impl<'a> Targets<'a> {
    /// One token for each row, chosen from the whole vocabulary at temperature 1.
    pub fn new(tokens: &'a [u32]) -> Self {
        Self { tokens, temperature: 1.0, allowed: None }
    }

    /// Divides the logits by this positive number.
    #[must_use]
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// Gives each row the only tokens that it allows, or `None` for all. A row's set must hold its
    /// target; order and repeats do not matter. The cost of such a row follows the size of its set.
    #[must_use]
    pub fn allowed(self, allowed: &'a [Option<&'a [u32]>]) -> Self {
        Self { allowed: Some(allowed), ..self }
    }

    fn checked(&self, check: Check, rows: usize, vocabulary: usize) -> Result<Checked, Error> {
        let Self { tokens, temperature, allowed } = *self;
        check.that(vocabulary > 0, || "the vocabulary is empty".into())?;
        check.length("targets", tokens.len(), rows)?;
        check.length("allowed", allowed.map_or(rows, <[_]>::len), rows)?;
        check.that(temperature > 0.0 && temperature.is_normal(), || {
            format!("the temperature is {temperature}; expected a positive number")
        })?;
        let allowed = allowed.unwrap_or_default();
        for (row, token) in tokens.iter().enumerate() {
            let set = allowed.get(row).copied().flatten();
            let mut ids = set.unwrap_or_default().iter().chain([token]);
            if let Some(id) = ids.find(|&&id| id as usize >= vocabulary) {
                let problem = format!("row {row} has token {id}, in a vocabulary of {vocabulary}");
                return check.fail(problem);
            }
            check.that(set.is_none_or(|set| set.contains(token)), || {
                format!("row {row} has target {token}, which is not among its allowed tokens")
            })?;
        }
        Ok(Arc::new(batch::Targets::new(tokens.to_vec(), temperature, allowed)))
    }
}

/// Two f32 numbers for each row, both differentiable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogProbs {
    /// The natural logarithm of the target's probability.
    pub log_prob: Tensor<1>,
    /// The entropy of the row's distribution over its allowed tokens, in nats.
    pub entropy: Tensor<1>,
}

/// Scores `[rows, vocabulary]` logits.
///
/// A logit may be minus infinity. A row that has nothing else, or has a NaN, gives NaN.
pub fn from_logits(logits: Tensor<2>, targets: &Targets) -> Result<LogProbs, Error> {
    let [rows, vocabulary] = logits.dims();
    let targets = targets.checked(Check("from_logits"), rows, vocabulary)?;
    if rows == 0 {
        return Ok(LogProbs::empty(logits));
    }
    let stats = Dispatch::logit_stats(logits.into_dispatch(), targets);
    Ok(LogProbs::unpack(Tensor::from_dispatch(stats)))
}

/// Scores the logits `hidden · outputᵀ` without ever holding them all, forward or backward.
///
/// `hidden` is `[rows, width]` and `output` is `[vocabulary, width]`, as Hugging Face stores it.
/// The backward pass computes the logits again, and skips the gradient of an untracked `output`.
pub fn from_hidden(
    hidden: Tensor<2>,
    output: Tensor<2>,
    targets: &Targets,
) -> Result<LogProbs, Error> {
    let check = Check("from_hidden");
    let ([rows, width], [vocabulary, columns]) = (hidden.dims(), output.dims());
    check.that(width == columns && width > 0, || {
        format!("hidden is [{rows}, {width}] and output is [{vocabulary}, {columns}]; expected one width, above 0")
    })?;
    check.that(hidden.device() == output.device(), || {
        format!("hidden is on {:?} and output is on {:?}", hidden.device(), output.device())
    })?;
    let targets = targets.checked(check, rows, vocabulary)?;
    if rows == 0 {
        return Ok(LogProbs::empty(hidden));
    }
    let hidden =
        if hidden.dtype() == output.dtype() { hidden } else { hidden.cast(output.dtype()) };
    let stats = Dispatch::hidden_stats(hidden.into_dispatch(), output.into_dispatch(), targets);
    Ok(LogProbs::unpack(Tensor::from_dispatch(stats)))
}

impl LogProbs {
    fn unpack(stats: Tensor<2>) -> Self {
        let [rows, _] = stats.dims();
        let column = |index: usize| stats.clone().narrow(1, index, 1).reshape([rows]);
        Self { log_prob: column(0), entropy: column(1) }
    }

    /// No rows, derived from the input so that a loss on them can still be differentiated.
    fn empty(input: Tensor<2>) -> Self {
        let none = input.sum_dim(1).squeeze_dim(1).cast(DType::F32);
        Self { log_prob: none.clone(), entropy: none }
    }
}

/// Targets that fit their logits. The tape shares them.
type Checked = Arc<batch::Targets>;

/// The columns of the statistics. They share a tensor because an autodiff node has one output.
const STATS: usize = size_of::<Stats>() / size_of::<f32>();

#[backend_extension(Autodiff, Flex, Cube: cfg(feature = "gpu"))]
trait LogProbOps: Backend {
    fn logit_stats(logits: FloatTensor<Self>, targets: Checked) -> FloatTensor<Self>;

    fn logit_grad(
        logits: FloatTensor<Self>,
        targets: Checked,
        stats: FloatTensor<Self>,
        grad: FloatTensor<Self>,
    ) -> FloatTensor<Self>;

    fn hidden_stats(
        hidden: FloatTensor<Self>,
        output: FloatTensor<Self>,
        targets: Checked,
    ) -> FloatTensor<Self>;

    fn hidden_grad(
        hidden: FloatTensor<Self>,
        output: FloatTensor<Self>,
        targets: Checked,
        stats: FloatTensor<Self>,
        grad: FloatTensor<Self>,
    ) -> FloatTensor<Self>;

    fn hidden_and_output_grads(
        hidden: FloatTensor<Self>,
        output: FloatTensor<Self>,
        targets: Checked,
        stats: FloatTensor<Self>,
        grad: FloatTensor<Self>,
    ) -> (FloatTensor<Self>, FloatTensor<Self>);
}
