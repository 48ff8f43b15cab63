//! Batched, seeded sampling. A sampler keeps every prefix it has seen, so a later turn computes
//! only its new tokens, and equal replies are computed once.

use std::sync::Arc;

use core_compute::layers::decoder::{Decoder, Slot};
use core_compute::layers::{Choice, Decoding, Matrix, draw, logits};
use core_compute::{Seed, Stream};
use rand::RngExt;
use rayon::prelude::*;

use crate::cache::LayerCache;
use crate::constraint::{self, State};
use crate::model::fetch;
use crate::models::Rope;
use crate::tree::{Node, Tree};
use crate::{Constraint, Error, Model, Sample, Target, Watch, awake};

/// The most steps of one [`Decoding`], for all of which the cache must have room beforehand.
const RUN: usize = 256;

/// Up to this many replies, a GPU's step takes about as long as for one.
const FEW: usize = 64;

/// Stands for a temperature of 0. It is a power of two, so dividing by it rounds nothing.
const GREEDY: f32 = 1.0 / (1 << 24) as f32;

/// What to continue, and how far.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The whole context so far. Its targets are kept, and the new ones follow them.
    pub sample: Sample,
    /// The reply depends on this seed and the context, not on the rest of the batch.
    pub seed: Seed,
    /// Where a free reply ends if the model gives no end token. A constrained one is never cut.
    pub max_tokens: usize,
    /// Ends a free reply once its text contains one of these.
    pub stop: Vec<String>,
    /// The only replies allowed.
    pub constraint: Option<Arc<Constraint>>,
}

impl Request {
    /// A free reply to `prompt`.
    pub fn new(prompt: Vec<u32>, max_tokens: usize, seed: Seed) -> Self {
        Self { sample: Sample::new(prompt), seed, max_tokens, stop: Vec::new(), constraint: None }
    }
}

/// Samples from one model. Drop it to free its cache.
pub struct Sampler<'m> {
    model: &'m Model,
    temperature: f32,
    pass_tokens: usize,
    tree: Tree,
    caches: Vec<LayerCache>,
    /// With sharing off: the last node of each earlier reply that nothing has continued yet.
    ends: Option<Vec<Node>>,
    /// The weights, once a GPU has needed them for a [`Decoding`].
    stacked: Option<Decoder<Matrix>>,
}

/// A reply in progress.
struct Writer<'r> {
    request: &'r Request,
    sample: Sample,
    rng: Stream,
    state: Option<&'r State>,
    /// The last token that is in the tree.
    node: Option<Node>,
    /// The node whose final state predicts the next token.
    query: Node,
    done: bool,
}

impl<'m> Sampler<'m> {
    /// A sampler that divides logits by `temperature`, and computes about `pass_tokens` tokens of
    /// prompts at a time. At 0 it is greedy: it takes the likeliest token.
    pub fn new(model: &'m Model, temperature: f32, pass_tokens: usize) -> Result<Self, Error> {
        if !(temperature >= 0.0 && temperature.is_finite()) {
            return Err(Error::Request(format!("the temperature {temperature} is not 0 or more")));
        }
        let temperature = temperature.max(GREEDY);
        let caches = model.decoder.layers.iter().map(|_| LayerCache::default()).collect();
        let (tree, ends, stacked) = Default::default();
        Ok(Self { model, temperature, pass_tokens, tree, caches, ends, stacked })
    }

    /// With `false`, a request reuses only one earlier reply that it continues, as in a plain cache
    /// with a row for each episode. It changes time and memory only.
    #[must_use]
    pub fn share_prefixes(self, share: bool) -> Self {
        Self { ends: (!share).then(Vec::new), ..self }
    }

    /// Each request's sample with its reply added. Every token that the model chose is a target.
    pub fn generate(&mut self, requests: &[Request]) -> Result<Vec<Sample>, Error> {
        self.generate_watched(requests, &|_| Ok(()))
    }

    /// [`generate`](Self::generate), under a `watch`.
    pub fn generate_watched(
        &mut self,
        requests: &[Request],
        watch: &Watch,
    ) -> Result<Vec<Sample>, Error> {
        for request in requests {
            if request.sample.tokens.is_empty() {
                return Err(Error::Request("a prompt needs at least one token".into()));
            }
            let allowed = request.constraint.iter().flat_map(|constraint| constraint.tokens());
            self.model.check_tokens(request.sample.tokens.iter().chain(allowed))?;
        }
        self.reply(requests, watch).inspect_err(|_| self.forget())
    }

    /// After a failure, the tree may have nodes that the cache lacks.
    fn forget(&mut self) {
        (self.tree, self.stacked) = Default::default();
        self.caches.fill_with(LayerCache::default);
        self.ends.iter_mut().for_each(Vec::clear);
    }

    fn reply(&mut self, requests: &[Request], watch: &Watch) -> Result<Vec<Sample>, Error> {
        let mut writers: Vec<_> = requests.iter().map(Writer::new).collect();
        if let Some(ends) = &mut self.ends {
            for writer in writers.iter_mut().filter(|writer| !writer.done) {
                let tokens = &writer.sample.tokens[..writer.sample.tokens.len() - 1];
                let end = ends.iter().position(|&end| self.tree.begins(end, tokens));
                writer.node = end.map(|end| ends.swap_remove(end));
            }
        }
        while writers.iter().any(|writer| !writer.done) {
            let on_cpu = self.model.weights.on_cpu;
            let reach = writers.iter().map(|writer| writer.sample.tokens.len() + RUN).max();
            if !on_cpu
                && writers.iter().all(|writer| writer.done || writer.is_decoding())
                && let Some(rope) = self.model.decoder.plain_rope(reach.unwrap_or_default())
            {
                self.decode(
                    rope,
                    writers.iter_mut().filter(|writer| !writer.done).collect(),
                    watch,
                )?;
                continue;
            }
            // Finished replies leave the batch, and the rest go in passes of bounded size.
            let mut waiting = writers.iter_mut().filter(|writer| !writer.done).peekable();
            while waiting.peek().is_some() {
                let (first, mut batch) = (self.tree.len(), Vec::new());
                while let Some(writer) =
                    waiting.next_if(|_| self.tree.len() - first < self.pass_tokens.max(1))
                {
                    writer.enter(&mut self.tree, first, self.ends.is_none());
                    batch.push(writer);
                }
                // With a GPU, watchful threads would only take cores from those that feed it.
                let choose = || self.choose(first, batch);
                if on_cpu { awake::during(choose) } else { choose() }?;
                watch(self.tree.len() - first)?;
            }
        }
        self.ends.iter_mut().for_each(|ends| ends.extend(writers.iter().filter_map(|w| w.node)));
        Ok(writers.into_iter().map(|writer| writer.sample).collect())
    }

    /// Computes the nodes from `first` on, and draws each writer's next token.
    fn choose(&mut self, first: usize, mut batch: Vec<&mut Writer>) -> Result<(), Error> {
        let (model, w) = (self.model, &self.model.weights.working);
        let mut wanted: Vec<Node> = batch.iter().map(|writer| writer.query).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let pass = model.decoder.pass(&model.weights, &self.tree, first, &wanted);
        let hidden: Matrix = model.decoder.forward(w, &pass, &mut self.caches)?;
        let values = model.values(w, &hidden).map(fetch).transpose()?;
        let columns =
            constraint::columns(batch.iter().map(|writer| writer.allowed().map(|a| &**a)));
        let logits = logits(hidden, model.output_rows(w, columns.as_deref()));
        let column = |&token| constraint::column(columns.as_deref(), token);
        let choices = Vec::from_iter(batch.iter_mut().map(|writer| Choice {
            row: wanted.partition_point(|&node| node < writer.query),
            among: writer.allowed().map(|allowed| allowed.iter().map(column).collect()),
            uniform: writer.rng.random(),
        }));
        let drawn = draw(logits, &choices, self.temperature)?;

        (batch, choices, drawn).into_par_iter().try_for_each(
            |(writer, Choice { row, .. }, drawn)| {
                let (choice, log_prob) = drawn.ok_or(Error::NonFinite)?;
                writer.write(choice, log_prob, values.as_ref().map(|values| values[row]), model)
            },
        )
    }

    /// Draws a run of tokens for each writer on a GPU. It ends early once most of a large batch is done.
    fn decode(
        &mut self,
        rope: &Rope,
        mut batch: Vec<&mut Writer>,
        watch: &Watch,
    ) -> Result<(), Error> {
        let Self { model, tree, .. } = self;
        let steps = batch.iter().map(|writer| writer.room()).max().unwrap_or(0).min(RUN);
        let longest = batch.iter().map(|writer| writer.sample.tokens.len()).max().unwrap_or(0);
        let turns =
            model.decoder.turns(rope, &model.weights, &Vec::from_iter(0..(longest + steps) as u32));
        let nodes = tree.len() + batch.iter().map(|writer| writer.room().min(steps)).sum::<usize>();
        let caches = Vec::from_iter(
            self.caches.iter_mut().filter_map(|cache| cache.reserve(nodes).cloned()),
        );
        let paths = Vec::from_iter(batch.iter().map(|writer| {
            let mut path = Vec::from_iter(writer.node.into_iter().flat_map(|node| tree.path(node)));
            path.reverse();
            path
        }));
        let stack = || model.decoder.stacked(&model.weights.working, model.value_head);
        let weights = self.stacked.get_or_insert_with(stack);
        let mut decoding = Decoding::new(weights, &caches, &paths, &turns, self.temperature);

        for _ in 0..steps {
            let (first, share) = (tree.len(), self.ends.is_none());
            let slots =
                Vec::from_iter(batch.iter_mut().map(|writer| writer.slot(tree, first, share)));
            let (drawn, values) = decoding.step(&slots)?;
            let active =
                (&mut batch, drawn).into_par_iter().enumerate().filter(|(_, (w, _))| !w.done);
            active.try_for_each(|(slot, (writer, drawn))| {
                let (token, log_prob) = drawn.ok_or(Error::NonFinite)?;
                writer.write(token, log_prob, values.as_ref().map(|values| values[slot]), model)
            })?;
            watch(tree.len() - first)?;
            let left = batch.iter().filter(|writer| !writer.done).count();
            if left == 0 || (batch.len() > FEW && 4 * left <= batch.len()) {
                break;
            }
        }
        Ok(())
    }
}

impl<'r> Writer<'r> {
    fn new(request: &'r Request) -> Self {
        let state = request.constraint.as_deref().map(Constraint::start);
        let (sample, rng) = (request.sample.clone(), request.seed.stream());
        let done = request.max_tokens == 0 && state.is_none();
        let mut writer = Self { request, sample, rng, state, node: None, query: 0, done };
        writer.write_forced();
        writer
    }

    fn allowed(&self) -> Option<&'r Arc<[u32]>> {
        self.state.map(|state| &state.tokens)
    }

    /// Whether this is a free reply whose newest token is the only one that the tree lacks.
    fn is_decoding(&self) -> bool {
        self.state.is_none() && self.sample.tokens.len() > self.request.sample.tokens.len()
    }

    /// The tokens that a free reply may still get.
    fn room(&self) -> usize {
        self.request.max_tokens - (self.sample.tokens.len() - self.request.sample.tokens.len())
    }

    /// Enters the newest token, as this writer's part in a decoding step.
    fn slot(&mut self, tree: &mut Tree, first: usize, share: bool) -> Slot {
        if self.done {
            return Slot::default();
        }
        let known = tree.len();
        self.enter(tree, first, share);
        let (row, writes, uniform) = (self.query, tree.len() > known, self.rng.random());
        Slot {
            token: tree.tokens[row as usize],
            position: tree.positions[row as usize],
            row,
            writes,
            uniform,
        }
    }

    /// Puts the tokens that the tree lacks into it. Only keys and values are kept of the nodes
    /// before `first`, so if the last token is among those, a copy of it is computed.
    fn enter(&mut self, tree: &mut Tree, first: usize, share: bool) {
        let grow = if share { Tree::step } else { Tree::push };
        let entered = self.node.map_or(0, |node| tree.positions[node as usize] as usize + 1);
        let mut parent = None;
        for &token in &self.sample.tokens[entered..] {
            (parent, self.node) = (self.node, Some(grow(tree, self.node, token)));
        }
        let last = self.node.unwrap_or_default();
        let is_old = (last as usize) < first;
        self.query = if is_old { tree.push(parent, tree.tokens[last as usize]) } else { last };
    }

    fn write(
        &mut self,
        choice: usize,
        log_prob: f32,
        value: Option<f32>,
        model: &Model,
    ) -> Result<(), Error> {
        let (allowed, position) = (self.allowed().cloned(), self.sample.tokens.len());
        let token = allowed.as_ref().map_or(choice as u32, |allowed| allowed[choice]);
        self.sample.tokens.push(token);
        self.sample.targets.push(Target { position, allowed, log_prob: Some(log_prob), value });
        if let (Some(constraint), Some(state)) = (&self.request.constraint, self.state) {
            self.state = Some(constraint.after(state, choice));
            self.write_forced();
            return Ok(());
        }
        let (tokenizer, reply) =
            (model.source.tokenizer(), &self.sample.tokens[self.request.sample.tokens.len()..]);
        self.done = tokenizer.is_end(token) || reply.len() >= self.request.max_tokens;
        let Some(longest) = self.request.stop.iter().map(String::len).max() else { return Ok(()) };
        // Every token has at least one byte, and the first may lose a leading space. A tail that begins
        // inside a character can spoil the bytes after it, so it is then begun earlier.
        for tokens in longest + 1..=longest + 4 {
            let tail = tokenizer.decode(&reply[reply.len().saturating_sub(tokens)..])?;
            self.done |= self.request.stop.iter().any(|stop| tail.contains(stop));
            if !tail.starts_with(char::REPLACEMENT_CHARACTER) {
                break;
            }
        }
        Ok(())
    }

    fn write_forced(&mut self) {
        let (Some(constraint), Some(mut state)) = (&self.request.constraint, self.state) else {
            return;
        };
        while let [only] = *state.tokens {
            self.sample.tokens.push(only);
            state = constraint.after(state, 0);
        }
        (self.state, self.done) = (Some(state), state.tokens.is_empty());
    }
}
