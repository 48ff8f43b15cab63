//! Hands burn's CPU tensors to the SIMD kernels.

use burn_flex::{Flex, FlexTensor};
use kernels::batch::Stats;
use kernels::cpu::hidden_log_prob::{self, Head};
use kernels::cpu::log_prob;

use super::{Checked, LogProbOps, STATS};
use crate::stored::{self, Stored};

impl LogProbOps for Flex {
    fn logit_stats(logits: FlexTensor, targets: Checked) -> FlexTensor {
        let logits = Stored::new(logits);
        pack(log_prob::forward(&logits.elements().widened(), logits.width(), &targets))
    }

    fn logit_grad(
        logits: FlexTensor,
        targets: Checked,
        stats: FlexTensor,
        grad: FlexTensor,
    ) -> FlexTensor {
        let (logits, [stats, grad]) = (Stored::new(logits), [stats, grad].map(unpack));
        let values = logits.elements().widened();
        logits.like(log_prob::backward(&values, logits.width(), &targets, &stats, &grad))
    }

    fn hidden_stats(hidden: FlexTensor, output: FlexTensor, targets: Checked) -> FlexTensor {
        let [hidden, output] = [hidden, output].map(Stored::new);
        pack(with_head(&hidden, &output, |head| hidden_log_prob::forward(head, &targets)))
    }

    fn hidden_grad(
        hidden: FlexTensor,
        output: FlexTensor,
        targets: Checked,
        stats: FlexTensor,
        grad: FlexTensor,
    ) -> FlexTensor {
        let ([hidden, output], [stats, grad]) =
            ([hidden, output].map(Stored::new), [stats, grad].map(unpack));
        hidden.like(with_head(&hidden, &output, |head| {
            hidden_log_prob::backward(head, &targets, &stats, &grad, None)
        }))
    }

    fn hidden_and_output_grads(
        hidden: FlexTensor,
        output: FlexTensor,
        targets: Checked,
        stats: FlexTensor,
        grad: FlexTensor,
    ) -> (FlexTensor, FlexTensor) {
        let ([hidden, output], [stats, grad]) =
            ([hidden, output].map(Stored::new), [stats, grad].map(unpack));
        let mut of_output = vec![0.0; output.elements().count()];
        let of_hidden = with_head(&hidden, &output, |head| {
            hidden_log_prob::backward(head, &targets, &stats, &grad, Some(&mut of_output))
        });
        (hidden.like(of_hidden), output.like(of_output))
    }
}

fn with_head<T>(hidden: &Stored, output: &Stored, then: impl FnOnce(Head) -> T) -> T {
    let states = hidden.elements().widened();
    then(Head { hidden: &states, output: output.elements(), width: hidden.width() })
}

fn pack(stats: Vec<Stats>) -> FlexTensor {
    let shape = [stats.len(), STATS];
    stored::tensor(stats.into_flattened(), shape)
}

fn unpack(stats: FlexTensor) -> Vec<Stats> {
    Stored::new(stats).elements().widened().as_chunks().0.to_vec()
}
