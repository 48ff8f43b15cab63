//! Batched, seeded sampling. Requests join and leave the batch as they come. A sampler keeps the
//! prefixes that it has seen, so a later turn computes only its new tokens, and equal replies are
//! computed once. On the CPU, a token is computed to the same bits whatever else is in the batch, so
//! the timing of requests does not change a run.

mod replay;
mod request;
mod sampling;
mod writer;

use std::collections::VecDeque;

use core_compute::layers::decoder::Decoder;
use core_compute::layers::{self, Choice, Matrix};
use rand::RngExt;
use rayon::prelude::*;
use replay::Replay;
pub use request::{Request, Ticket};
pub use sampling::Sampling;
use writer::{Drawn, Writer};

use crate::cache::LayerCache;
use crate::model::fetch;
use crate::tree::{Node, Tree};
use crate::{Error, Model, Sample, Watch, awake, constraint};

/// A cache of fewer tokens is not worth pruning.
const SMALL_CACHE: usize = 2048;

/// Samples from one model: a whole batch by [`generate`](Self::generate), or continuously by
/// [`add`](Self::add) and [`step`](Self::step). Drop it to free its cache.
pub struct Sampler<'m> {
    model: &'m Model,
    temperature: f32,
    pass_tokens: usize,
    shares: bool,
    is_invariant: bool,
    contexts: usize,
    tree: Tree,
    caches: Vec<LayerCache>,
    /// In the order of their tickets.
    writers: Vec<Writer>,
    /// So many have been given out, and so many steps were not replayed.
    tickets: u64,
    passes: u64,
    /// The last node of each finished reply that nothing has continued, oldest first. A sampler that
    /// shares and keeps everything has no need of them.
    ends: VecDeque<Node>,
    /// The size of the tree at which it is next pruned.
    prune_at: usize,
    /// The weights, once a GPU has needed them for a [`Replay`].
    stacked: Option<Decoder<Matrix>>,
    replay: Option<Replay>,
}

impl<'m> Sampler<'m> {
    /// A sampler that divides logits by `temperature`, and computes about `pass_tokens` tokens of
    /// prompts at a time. At 0 it is greedy: it takes the likeliest token.
    pub fn new(model: &'m Model, temperature: f32, pass_tokens: usize) -> Result<Self, Error> {
        let (tree, writers, tickets, passes, ends, stacked, replay) = Default::default();
        Ok(Self {
            model,
            temperature: checked(temperature)?,
            pass_tokens: pass_tokens.max(1),
            shares: true,
            is_invariant: false,
            contexts: usize::MAX,
            caches: model.decoder.layers.iter().map(|_| LayerCache::default()).collect(),
            prune_at: SMALL_CACHE,
            tree,
            writers,
            tickets,
            passes,
            ends,
            stacked,
            replay,
        })
    }

    /// With `false`, a request reuses only one earlier reply that it continues, as in a plain cache
    /// with a row for each episode. It changes time and memory only.
    #[must_use]
    pub fn share_prefixes(self, shares: bool) -> Self {
        Self { shares, ..self }
    }

    /// With `true`, a reply on the CPU has the same bits whatever else is in the batch, and whatever
    /// was cached. Otherwise its rounding may differ. Batches of up to four replies get slower.
    #[must_use]
    pub fn batch_invariant(self, is_invariant: bool) -> Self {
        Self { is_invariant, ..self }
    }

    /// Bounds the cache. It keeps the contexts of the unfinished replies, and of as many of the latest
    /// finished ones as make `contexts` in all. By default it keeps everything.
    #[must_use]
    pub fn keep_contexts(self, contexts: usize) -> Self {
        Self { contexts, ..self }
    }

    /// Each request's sample with its reply added. Every token that the model chose is a target.
    /// Requests that were [added](Self::add) before are cancelled.
    pub fn generate(&mut self, requests: &[Request]) -> Result<Vec<Sample>, Error> {
        self.writers.clear();
        requests.iter().try_for_each(|request| self.add(request.clone()).map(drop))?;
        let mut finished = Vec::new();
        while !self.is_idle() {
            finished.extend(self.step(&|_| Ok(()))?);
        }
        finished.sort_unstable_by_key(|&(ticket, _)| ticket);
        Ok(finished.into_iter().map(|(_, sample)| sample).collect())
    }

    /// Lets a request join the batch. An error leaves the others as they were.
    pub fn add(&mut self, request: Request) -> Result<Ticket, Error> {
        let Request { sample, constraint, sampling, .. } = &request;
        let Some((_, context)) = sample.tokens.split_last() else {
            return Err(Error::Request("a prompt needs at least one token".into()));
        };
        let allowed = constraint.iter().flat_map(|constraint| constraint.tokens());
        self.model
            .check_tokens(sample.tokens.iter().chain(allowed).chain(sampling.logit_bias.keys()))?;
        let temperature = checked(sample.temperature.unwrap_or(self.temperature))?;
        let continued = self.ends.iter().position(|&end| self.tree.begins(end, context));
        let end = continued.and_then(|place| self.ends.remove(place));
        let node = if self.shares { self.tree.known(context).last() } else { end };

        self.tickets += 1;
        let mut writer = Writer::new(Ticket(self.tickets), request, temperature);
        writer.node = node;
        self.writers.push(writer);
        Ok(Ticket(self.tickets))
    }

    /// Drops a request that has not finished.
    pub fn cancel(&mut self, ticket: Ticket) {
        self.writers.retain(|writer| writer.ticket != ticket);
    }

    /// Whether every request has finished.
    pub fn is_idle(&self) -> bool {
        self.writers.is_empty()
    }

    /// The unfinished requests, each with its sample so far.
    pub fn unfinished(&self) -> impl Iterator<Item = (Ticket, &Sample)> {
        self.writers.iter().map(|writer| (writer.ticket, &writer.request.sample))
    }

    #[cfg(test)]
    pub(crate) fn cached_tokens(&self) -> usize {
        self.tree.len()
    }

    /// Draws the batch's next tokens, and returns the requests that have finished. An error cancels
    /// all of them.
    pub fn step(&mut self, watch: &Watch) -> Result<Vec<(Ticket, Sample)>, Error> {
        // Those that had nothing to draw may be about to come back, and can then share the pass.
        if !self.writers.iter().any(|writer| writer.done) {
            self.advance(watch).inspect_err(|_| self.forget())?;
        }
        let finished = Vec::from_iter(self.writers.extract_if(.., |writer| writer.done));
        if !self.shares || self.contexts < usize::MAX {
            self.ends.extend(finished.iter().filter_map(|writer| writer.node));
            self.ends.drain(..self.ends.len().saturating_sub(self.contexts));
        }
        Ok(finished.into_iter().map(|writer| (writer.ticket, writer.request.sample)).collect())
    }

    /// After a failure, the tree may have nodes that the cache lacks.
    fn forget(&mut self) {
        (self.tree, self.writers, self.ends, self.stacked, self.replay) = Default::default();
        self.caches.fill_with(LayerCache::default);
        self.prune_at = SMALL_CACHE;
    }

    fn advance(&mut self, watch: &Watch) -> Result<(), Error> {
        let mut replay = self.replay.take().filter(|replay| replay.serves(&self.writers));
        if replay.is_none() {
            self.prune();
            match self.replay_rope() {
                Some(rope) if self.writers.iter().all(Writer::is_decoding) => {
                    replay = Some(self.record(rope))
                }
                // Replies that can be replayed wait for those that cannot yet, but not for ever.
                rope => {
                    self.passes += 1;
                    let is_for_all = rope.is_none() || self.passes.is_multiple_of(8);
                    self.pass_over(|writer| is_for_all || !writer.is_decoding(), watch)?;
                }
            }
        }
        if let Some(mut replay) = replay {
            let known = self.tree.len();
            self.replay(&mut replay)?;
            watch(self.tree.len() - known)?;
            self.replay = Some(replay);
        }
        Ok(())
    }

    /// Drops the nodes that lead to no context worth keeping, each time the tree has grown by a quarter.
    fn prune(&mut self) {
        if self.contexts == usize::MAX || self.tree.len() < self.prune_at {
            return;
        }
        self.ends.drain(
            ..(self.ends.len() + self.writers.len())
                .saturating_sub(self.contexts)
                .min(self.ends.len()),
        );
        let unfinished = self.writers.iter().filter_map(|writer| writer.node);
        let kept = self.tree.leading_to(unfinished.chain(self.ends.iter().copied()));
        self.prune_at = SMALL_CACHE.max(kept.len() + kept.len() / 4);
        if self.tree.len() - kept.len() > kept.len() / 8 {
            self.tree = self.tree.pruned(&kept);
            self.caches.iter_mut().for_each(|cache| cache.keep(&kept));
            let nodes = self.writers.iter_mut().filter_map(|writer| writer.node.as_mut());
            for node in nodes.chain(&mut self.ends) {
                *node = kept.partition_point(|other| other < node) as Node;
            }
        }
    }

    /// Draws a token for each reply that is `wanted`, in passes of bounded size.
    fn pass_over(&mut self, wanted: impl Fn(&Writer) -> bool, watch: &Watch) -> Result<(), Error> {
        let mut writers = std::mem::take(&mut self.writers);
        let mut waiting = writers.iter_mut().filter(|writer| wanted(writer)).peekable();
        while waiting.peek().is_some() {
            let (first, mut batch) = (self.tree.len(), Vec::new());
            while let Some(writer) = waiting.next_if(|_| self.tree.len() - first < self.pass_tokens)
            {
                writer.enter(&mut self.tree, first, self.shares);
                batch.push(writer);
            }
            match (self.model.weights.on_cpu, self.is_invariant, || self.pass(first, batch)) {
                (true, true, pass) => awake::during(|| layers::batch_invariant(pass)),
                (true, false, pass) => awake::during(pass),
                // With a GPU, watchful threads would only take cores from those that feed it.
                (false, _, pass) => pass(),
            }?;
            watch(self.tree.len() - first)?;
        }
        self.writers = writers;
        Ok(())
    }

    /// Computes the nodes from `first` on, and draws each writer's next token.
    fn pass(&mut self, first: usize, batch: Vec<&mut Writer>) -> Result<(), Error> {
        let (model, w) = (self.model, &self.model.weights.working);
        let mut wanted: Vec<Node> = batch.iter().map(|writer| writer.query).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let pass = model.decoder.pass(&model.weights, &self.tree, first, &wanted);
        let hidden: Matrix = model.decoder.forward(w, &pass, &mut self.caches)?;
        let values = model.values(w, &hidden).map(fetch).transpose()?;
        // Constrained replies meet only their own rows of the output matrix, whoever else is in the pass.
        let (free, constrained): (Vec<_>, Vec<_>) =
            batch.into_iter().partition(|writer| writer.allowed().is_none());
        for mut batch in [free, constrained].into_iter().filter(|batch| !batch.is_empty()) {
            let row = |writer: &Writer| wanted.partition_point(|&node| node < writer.query);
            let drawn = draw(model, &hidden, &mut batch, row)?;
            (batch, drawn).into_par_iter().try_for_each(|(writer, drawn)| {
                let value = values.as_ref().map(|values| values[row(writer)]);
                writer.write(drawn, value, model.source.tokenizer())
            })?;
        }
        Ok(())
    }
}

/// Each writer's next option, from its `row` of the final states.
fn draw(
    model: &Model,
    hidden: &Matrix,
    batch: &mut [&mut Writer],
    row: impl Fn(&Writer) -> usize,
) -> Result<Vec<Drawn>, Error> {
    let columns =
        constraint::columns(batch.iter().map(|writer| writer.allowed().map(|allowed| &**allowed)));
    let logits = layers::logits(
        hidden.clone(),
        model.output_rows(&model.weights.working, columns.as_deref()),
    );
    let column = |&token| constraint::column(columns.as_deref(), token);
    let choices = Vec::from_iter(batch.iter_mut().map(|writer| Choice {
        uniform: writer.rng.random(),
        row: row(writer),
        among: writer.allowed().map(|allowed| allowed.iter().map(column).collect()),
    }));
    let temperature = batch[0].temperature;
    if batch.iter().all(|writer| writer.is_plain(temperature)) {
        return layers::draw(logits, &choices, temperature)?.into_iter().map(Drawn::of).collect();
    }
    let ([_, width], logits) = (logits.dims(), fetch(logits)?);
    let own = |(writer, Choice { row, among, uniform }): (&&mut Writer, Choice)| {
        let logits = &logits[row * width..][..width];
        let options =
            among.map(|among| Vec::from_iter(among.iter().map(|&column| logits[column as usize])));
        writer.draw(options.as_deref().unwrap_or(logits), uniform)
    };
    (&*batch, choices).into_par_iter().map(own).collect()
}

fn checked(temperature: f32) -> Result<f32, Error> {
    match temperature >= 0.0 && temperature.is_finite() {
        true => Ok(temperature),
        false => Err(Error::Request(format!("the temperature {temperature} is not 0 or more"))),
    }
}
