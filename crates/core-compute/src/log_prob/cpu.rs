//! Hands burn's CPU tensors to the SIMD kernels.

use burn::backend::TensorMetadata;
use burn::backend::ops::FloatTensorOps;
use burn::tensor::{FloatDType, TensorData};
use burn_flex::{Flex, FlexTensor};
use kernels::batch::Stats;
use kernels::cpu::hidden_log_prob::{self, Head};
use kernels::cpu::log_prob;

use super::{Checked, LogProbOps, STATS};

impl LogProbOps for Flex {
    fn logit_stats(logits: FlexTensor, targets: Checked) -> FlexTensor {
        let logits = Dense::new(logits);
        pack(log_prob::forward(logits.values(), logits.width(), &targets))
    }

    fn logit_grad(
        logits: FlexTensor,
        targets: Checked,
        stats: FlexTensor,
        grad: FlexTensor,
    ) -> FlexTensor {
        let [logits, stats, grad] = [logits, stats, grad].map(Dense::new);
        let (stats, grad) = (stats.stats(), grad.stats());
        logits.like(log_prob::backward(logits.values(), logits.width(), &targets, stats, grad))
    }

    fn hidden_stats(hidden: FlexTensor, output: FlexTensor, targets: Checked) -> FlexTensor {
        let [hidden, output] = [hidden, output].map(Dense::new);
        pack(hidden_log_prob::forward(head(&hidden, &output), &targets))
    }

    fn hidden_grad(
        hidden: FlexTensor,
        output: FlexTensor,
        targets: Checked,
        stats: FlexTensor,
        grad: FlexTensor,
    ) -> FlexTensor {
        let [hidden, output, stats, grad] = [hidden, output, stats, grad].map(Dense::new);
        let head = head(&hidden, &output);
        hidden.like(hidden_log_prob::backward(head, &targets, stats.stats(), grad.stats(), None))
    }

    fn hidden_and_output_grads(
        hidden: FlexTensor,
        output: FlexTensor,
        targets: Checked,
        stats: FlexTensor,
        grad: FlexTensor,
    ) -> (FlexTensor, FlexTensor) {
        let [hidden, output, stats, grad] = [hidden, output, stats, grad].map(Dense::new);
        let (head, stats, grad) = (head(&hidden, &output), stats.stats(), grad.stats());
        let mut of_output = vec![0.0; head.output.len()];
        let of_hidden =
            hidden_log_prob::backward(head, &targets, stats, grad, Some(&mut of_output));
        (hidden.like(of_hidden), output.like(of_output))
    }
}

fn head<'a>(hidden: &'a Dense, output: &'a Dense) -> Head<'a> {
    Head { hidden: hidden.values(), output: output.values(), width: hidden.width() }
}

fn pack(stats: Vec<Stats>) -> FlexTensor {
    let shape = [stats.len(), STATS];
    FlexTensor::from_data(TensorData::new(stats.into_flattened(), shape))
}

/// A matrix as rows of f32, copied only if it was something else.
struct Dense {
    tensor: FlexTensor,
    original: FloatDType,
}

impl Dense {
    fn new(tensor: FlexTensor) -> Self {
        let original = tensor.dtype().into();
        let tensor = Flex::float_cast(tensor, FloatDType::F32);
        let tensor = if tensor.is_contiguous() { tensor } else { tensor.to_contiguous() };
        Self { tensor, original }
    }

    fn values(&self) -> &[f32] {
        self.tensor.as_slice().expect("contiguous f32")
    }

    fn stats(&self) -> &[Stats] {
        self.values().as_chunks().0
    }

    fn width(&self) -> usize {
        self.tensor.layout().shape()[1]
    }

    /// A tensor of this one's shape and original type.
    fn like(&self, values: Vec<f32>) -> FlexTensor {
        let tensor = FlexTensor::from_data(TensorData::new(values, self.tensor.shape()));
        Flex::float_cast(tensor, self.original)
    }
}
