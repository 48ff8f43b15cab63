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
    /// Its sample's own temperature.
    pub temperatures: Vec<Option<f32>>,
    /// The number of the episode that it belongs to.
    pub episodes: Vec<usize>,
}

struct Turn<'s> {
    episode: usize,
    sample: &'s Sample,
    /// Its tokens up to the last target. What follows that cannot affect it.
    inputs: &'s [u32],
}

impl<'s> MicroBatch<'s> {
    /// Each of `turns` continues the one before. They are one row even with sharing off, since any
    /// trainer gives an episode one.
    fn add(&mut self, turns: &[Turn<'s>], share: bool) {
        let grow = if share { Tree::step } else { Tree::push };
        let mut path: Vec<Node> = Vec::new();
        for Turn { episode, sample, inputs } in turns {
            for &token in &inputs[path.len()..] {
                path.push(grow(&mut self.tree, path.last().copied(), token));
            }
            for target in &sample.targets {
                self.nodes.push(path[target.position - 1]);
                self.tokens.push(sample.tokens[target.position]);
                self.allowed.push(target.allowed.as_deref());
                self.temperatures.push(sample.temperature.filter(|&own| own > 0.0));
                self.episodes.push(*episode);
            }
        }
    }
}

/// Keeps the samples' order, so neighbours that share a prefix stay together. It parts neither an
/// episode nor a row of samples that continue each other: one past the limit is a micro-batch by itself.
pub(crate) fn split<'a, 's: 'a>(
    model: &Model,
    episodes: impl Iterator<Item = &'a [&'s Sample]>,
    passes: &Passes,
) -> Result<Vec<MicroBatch<'s>>, Error> {
    let mut turns = Vec::new();
    for (episode, samples) in episodes.enumerate() {
        for &sample in samples {
            check(model, sample)?;
            let end = sample.targets.iter().map(|target| target.position).max();
            turns.extend(end.map(|end| Turn { episode, sample, inputs: &sample.tokens[..end] }));
        }
    }
    let continues =
        |a: &Turn, b: &Turn| b.inputs.len() > a.inputs.len() && b.inputs.starts_with(a.inputs);
    let mut batches: Vec<MicroBatch> = Vec::new();
    for whole in turns.chunk_by(|a, b| a.episode == b.episode || continues(a, b)) {
        let rows = || whole.chunk_by(continues).map(|row| row[row.len() - 1].inputs);
        let fits = |MicroBatch { tree, .. }: &MicroBatch| {
            let added =
                rows().map(|row| if passes.share_prefixes { tree.missing(row) } else { row.len() });
            tree.len() + added.sum::<usize>()
                <= rows().map(<[u32]>::len).fold(passes.tokens, usize::max)
        };
        if !batches.last().is_some_and(fits) {
            batches.push(MicroBatch::default());
        }
        if let Some(batch) = batches.last_mut() {
            whole.chunk_by(continues).for_each(|row| batch.add(row, passes.share_prefixes));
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
