//! Records the operations on the tape, for whichever backend lies underneath.

use burn::backend::tensor::FloatTensor;
use burn_autodiff::checkpoint::{base::Checkpointer, strategy::CheckpointStrategy};
use burn_autodiff::ops::{Backward, Ops, OpsKind, unary};
use burn_autodiff::{Autodiff, grads::Gradients};

use super::{Checked, LogProbOps};

#[derive(Debug)]
struct FromLogits;

impl<B: LogProbOps> Backward<B, 1> for FromLogits {
    type State = (FloatTensor<B>, Checked, FloatTensor<B>);

    fn backward(self, ops: Ops<Self::State, 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let (logits, targets, stats) = ops.state;
        unary::<B, _>(ops.parents, ops.node, grads, |grad| {
            B::logit_grad(logits, targets, stats, grad)
        });
    }
}

#[derive(Debug)]
struct FromHidden;

impl<B: LogProbOps> Backward<B, 2> for FromHidden {
    type State = (FloatTensor<B>, FloatTensor<B>, Checked, FloatTensor<B>);

    fn backward(self, ops: Ops<Self::State, 2>, grads: &mut Gradients, _: &mut Checkpointer) {
        let (hidden, output, targets, stats) = ops.state;
        let [hidden_node, output_node] = ops.parents;
        let grad = grads.consume::<B>(&ops.node);
        let of_hidden = match output_node {
            None => B::hidden_grad(hidden, output, targets, stats, grad),
            Some(node) => {
                let both = B::hidden_and_output_grads(hidden, output, targets, stats, grad);
                grads.register::<B>(node.id, both.1);
                both.0
            }
        };
        if let Some(node) = hidden_node {
            grads.register::<B>(node.id, of_hidden);
        }
    }
}

type Tracked<B, C> = FloatTensor<Autodiff<B, C>>;

impl<B: LogProbOps, C: CheckpointStrategy> LogProbOps for Autodiff<B, C> {
    fn logit_stats(logits: Tracked<B, C>, targets: Checked) -> Tracked<B, C> {
        let (logits, parent) = logits.into_parts();
        let stats = B::logit_stats(logits.clone(), targets.clone());
        match FromLogits.prepare::<C>([parent]).compute_bound().stateful() {
            OpsKind::Tracked(node) => node.finish((logits, targets, stats.clone()), stats),
            OpsKind::UnTracked(node) => node.finish(stats),
        }
    }

    fn hidden_stats(
        hidden: Tracked<B, C>,
        output: Tracked<B, C>,
        targets: Checked,
    ) -> Tracked<B, C> {
        let ((hidden, left), (output, right)) = (hidden.into_parts(), output.into_parts());
        let stats = B::hidden_stats(hidden.clone(), output.clone(), targets.clone());
        match FromHidden.prepare::<C>([left, right]).compute_bound().stateful() {
            OpsKind::Tracked(node) => node.finish((hidden, output, targets, stats.clone()), stats),
            OpsKind::UnTracked(node) => node.finish(stats),
        }
    }

    fn logit_grad(
        _: Tracked<B, C>,
        _: Checked,
        _: Tracked<B, C>,
        _: Tracked<B, C>,
    ) -> Tracked<B, C> {
        unreachable!("the backward pass runs on the inner backend")
    }

    fn hidden_grad(
        _: Tracked<B, C>,
        _: Tracked<B, C>,
        _: Checked,
        _: Tracked<B, C>,
        _: Tracked<B, C>,
    ) -> Tracked<B, C> {
        unreachable!("the backward pass runs on the inner backend")
    }

    fn hidden_and_output_grads(
        _: Tracked<B, C>,
        _: Tracked<B, C>,
        _: Checked,
        _: Tracked<B, C>,
        _: Tracked<B, C>,
    ) -> (Tracked<B, C>, Tracked<B, C>) {
        unreachable!("the backward pass runs on the inner backend")
    }
}
