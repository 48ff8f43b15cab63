//! One reply in progress.

use std::sync::Arc;

use core_compute::Stream;
use core_compute::layers::draw_one;

use super::sampling::{likeliest, log_sum_exp};
use super::{Request, Sampling, Ticket};
use crate::constraint::State;
use crate::tree::{Node, Tree};
use crate::{Error, Target, Tokenizer};

/// Stands for a temperature of 0. It is a power of two, so dividing by it rounds nothing.
const GREEDY: f32 = 1.0 / (1 << 24) as f32;

pub(super) struct Writer {
    pub ticket: Ticket,
    /// Its sample grows by the reply.
    pub request: Request,
    /// Where the reply begins, and where its free part does.
    start: usize,
    free: usize,
    pub temperature: f32,
    pub rng: Stream,
    /// Of the constraint, while that holds.
    state: Option<State>,
    /// The last token that is in the tree.
    pub node: Option<Node>,
    /// The node whose final state predicts the next token.
    pub query: Node,
    pub done: bool,
}

/// An option that was drawn, with all that is recorded of it.
#[derive(Default)]
pub(super) struct Drawn {
    pub choice: usize,
    pub log_prob: f32,
    pub alternatives: Vec<(u32, f32)>,
}

impl Drawn {
    pub(super) fn of(drawn: Option<(usize, f32)>) -> Result<Self, Error> {
        let (choice, log_prob) = drawn.ok_or(Error::NonFinite)?;
        Ok(Self { choice, log_prob, ..Self::default() })
    }
}

impl Writer {
    pub(super) fn new(ticket: Ticket, request: Request, temperature: f32) -> Self {
        let state = request.constraint.as_ref().map(|constraint| constraint.start().clone());
        let (start, rng, done) =
            (request.sample.tokens.len(), request.seed.stream(), request.max_tokens == 0);
        let (temperature, node, query) = (temperature.max(GREEDY), None, 0);
        let mut writer = Self {
            ticket,
            request,
            start,
            free: start,
            temperature,
            rng,
            state,
            node,
            query,
            done,
        };
        writer.write_forced();
        writer
    }

    pub(super) fn tokens(&self) -> &[u32] {
        &self.request.sample.tokens
    }

    pub(super) fn allowed(&self) -> Option<&Arc<[u32]>> {
        self.state.as_ref().map(|state| &state.tokens)
    }

    /// Whether its next token can be drawn on the device, with those of others at this temperature.
    pub(super) fn is_plain(&self, temperature: f32) -> bool {
        self.temperature == temperature && self.request.sampling == Sampling::default()
    }

    /// Whether this is a free reply whose newest token is the only one that the tree lacks.
    pub(super) fn is_decoding(&self) -> bool {
        self.state.is_none() && self.tokens().len() > self.free
    }

    /// The tokens that a free reply may still get.
    pub(super) fn room(&self) -> usize {
        self.request.max_tokens.saturating_sub(self.tokens().len() - self.start)
    }

    /// Puts the tokens that the tree lacks into it. Only keys and values are kept of the nodes
    /// before `first`, so if the last token is among those, a copy of it is computed.
    pub(super) fn enter(&mut self, tree: &mut Tree, first: usize, share: bool) {
        let grow = if share { Tree::step } else { Tree::push };
        let entered = self.node.map_or(0, |node| tree.positions[node as usize] as usize + 1);
        let mut parent = None;
        for &token in &self.request.sample.tokens[entered..] {
            (parent, self.node) = (self.node, Some(grow(tree, self.node, token)));
        }
        let last = self.node.unwrap_or_default();
        let is_old = (last as usize) < first;
        self.query = if is_old { tree.push(parent, tree.tokens[last as usize]) } else { last };
    }

    fn token(&self, choice: usize) -> u32 {
        self.allowed().map_or(choice as u32, |allowed| allowed[choice])
    }

    /// Draws from the logits of its options, as its request says.
    pub(super) fn draw(&self, logits: &[f32], uniform: f64) -> Result<Drawn, Error> {
        let (sampling, mut changed) = (&self.request.sampling, logits.to_vec());
        let place = |token: u32| match self.allowed() {
            Some(allowed) => allowed.binary_search(&token).ok(),
            None => Some(token as usize),
        };
        sampling.bias(&mut changed, &self.tokens()[self.start..], place);
        sampling.cut(&mut changed, self.temperature);
        let mut drawn = Drawn::of(draw_one(&changed, self.temperature, uniform))?;
        if let Some(count) = sampling.alternatives {
            let (shown, total) =
                ([drawn.choice].into_iter().chain(likeliest(logits, count)), log_sum_exp(logits));
            drawn.alternatives =
                shown.map(|choice| (self.token(choice), logits[choice] - total)).collect();
        }
        Ok(drawn)
    }

    pub(super) fn write(
        &mut self,
        drawn: Drawn,
        value: Option<f32>,
        tokenizer: &Tokenizer,
    ) -> Result<(), Error> {
        let (token, Drawn { choice, log_prob, alternatives }) = (self.token(drawn.choice), drawn);
        let (position, allowed, log_prob) =
            (self.tokens().len(), self.allowed().cloned(), Some(log_prob));
        self.request.sample.tokens.push(token);
        self.request.sample.targets.push(Target {
            position,
            allowed,
            log_prob,
            value,
            alternatives,
        });
        if let (Some(constraint), Some(state)) = (&self.request.constraint, &self.state) {
            self.state = Some(constraint.after(state, choice).clone());
            self.write_forced();
            return Ok(());
        }
        self.done = tokenizer.is_end(token) || self.room() == 0 || self.has_stopped(tokenizer)?;
        Ok(())
    }

    fn has_stopped(&self, tokenizer: &Tokenizer) -> Result<bool, Error> {
        let (stops, reply) = (&self.request.stop, &self.tokens()[self.free..]);
        let Some(longest) = stops.iter().map(String::len).max() else { return Ok(false) };
        // Every token has at least one byte, and the first may lose a leading space. A tail that begins
        // inside a character can spoil the bytes after it, so it is then begun earlier.
        for tokens in longest + 1..=longest + 4 {
            let tail = tokenizer.decode(&reply[reply.len().saturating_sub(tokens)..])?;
            let has_one = stops.iter().any(|stop| tail.contains(stop));
            if has_one || !tail.starts_with(char::REPLACEMENT_CHARACTER) {
                return Ok(has_one);
            }
        }
        Ok(false)
    }

    fn write_forced(&mut self) {
        let (Some(constraint), Some(mut state)) = (&self.request.constraint, self.state.as_ref())
        else {
            return;
        };
        while let [only] = *state.tokens {
            self.request.sample.tokens.push(only);
            state = constraint.after(state, 0);
        }
        self.state = (!state.tokens.is_empty()).then(|| state.clone());
        self.free = self.tokens().len();
        self.done = self.state.is_none() && !(self.request.goes_on && self.room() > 0);
    }
}
