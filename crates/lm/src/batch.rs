//! Splits samples into micro-batches, each a prefix tree of bounded size.

use crate::tree::{Node, Tree};
use crate::{Error, Model, Passes, Sample};

#[derive(Default)]
pub(crate) struct MicroBatch<'s> {
    pub tree: Tree,
    /// For each target in order: the node that predicts it, its token, and its allowed set.
    pub nodes: Vec<Node>,
    pub tokens: Vec<u32>,
    pub allowed: Vec<Option<&'s [u32]>>,
    /// The nodes of the latest sample.
    path: Vec<Node>,
}

impl<'s> MicroBatch<'s> {
    /// How many of `inputs` continue the latest sample, as an episode's next turn does. They are
    /// reused even with sharing off, since any trainer gives an episode one row.
    fn continued(&self, inputs: &[u32]) -> usize {
        let continues = self.path.last().is_some_and(|&last| self.tree.begins(last, inputs));
        if continues && inputs.len() > self.path.len() { self.path.len() } else { 0 }
    }

    fn added(&self, inputs: &[u32], share: bool) -> usize {
        if share { self.tree.missing(inputs) } else { inputs.len() - self.continued(inputs) }
    }

    fn add(&mut self, sample: &'s Sample, inputs: &[u32], share: bool) {
        let grow = if share { Tree::step } else { Tree::push };
        self.path.truncate(self.continued(inputs));
        for &token in &inputs[self.path.len()..] {
            self.path.push(grow(&mut self.tree, self.path.last().copied(), token));
        }
        for target in &sample.targets {
            self.nodes.push(self.path[target.position - 1]);
            self.tokens.push(sample.tokens[target.position]);
            self.allowed.push(target.allowed.as_deref());
        }
    }
}

/// Keeps the samples' order, so neighbours that share a prefix stay together. A sample is never
/// split: one longer than the limit is a micro-batch by itself.
pub(crate) fn split<'s>(
    model: &Model,
    samples: &[&'s Sample],
    passes: &Passes,
) -> Result<Vec<MicroBatch<'s>>, Error> {
    let mut batches: Vec<MicroBatch> = Vec::new();
    for sample in samples {
        check(model, sample)?;
        // What follows the last target cannot affect it.
        let Some(end) = sample.targets.iter().map(|target| target.position).max() else { continue };
        let inputs = &sample.tokens[..end];
        let fits = |batch: &MicroBatch| {
            batch.tree.len() + batch.added(inputs, passes.share_prefixes) <= passes.tokens.max(end)
        };
        if !batches.last().is_some_and(fits) {
            batches.push(MicroBatch::default());
        }
        if let Some(batch) = batches.last_mut() {
            batch.add(sample, inputs, passes.share_prefixes);
        }
    }
    Ok(batches)
}

fn check(model: &Model, sample: &Sample) -> Result<(), Error> {
    model.check_tokens(&sample.tokens)?;
    for target in &sample.targets {
        let (position, len) = (target.position, sample.tokens.len());
        let refuse = |problem| Err(Error::Request(format!("the target at {position} {problem}")));
        if !(1..len).contains(&position) {
            return refuse(format!("must have a token before it and lie in the {len} given"));
        }
        if let Some(allowed) = &target.allowed {
            model.check_tokens(allowed.iter())?;
            if !allowed.contains(&sample.tokens[position]) {
                return refuse("is not among its allowed tokens".into());
            }
        }
    }
    Ok(())
}
