//! One episode's dealings with a gateway: its key, its seeds, and the record of its replies.
//!
//! A request extends an earlier one if it has the same tools and messages, followed by the reply
//! that the agent was given. It then continues from that reply's sampled ids. Any other request is
//! rendered afresh by the chat template: for example when the history was edited, when a reply comes
//! back without its `reasoning_content`, or when a stop string was cut from the reply.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use lm::{Sample, Seed};

use crate::asked::Options;
use crate::conversation::Digest;
use crate::refusal::Refusal;

/// What one episode may ask for.
pub struct Terms {
    /// Decides all its replies.
    pub seed: Seed,
    /// The most that it gets.
    pub replies: usize,
    /// Options that are dropped from its requests.
    pub ignored: Vec<String>,
}

/// One reply, and what it answered.
pub struct Exchange {
    /// The text of the last message.
    pub asked: String,
    /// The reply as the model wrote it.
    pub text: String,
    /// The text of its thought, if it has one.
    pub thought: Option<String>,
    /// Its tool calls, or else its content.
    pub actions: Vec<String>,
    /// Whether the server's limit on tokens cut it short, and not the request's own.
    pub cut_off: bool,
    /// The prompt and the reply as tokens, with the model's choices as the targets.
    pub sample: Sample,
    /// Where the reply begins in that.
    pub start: usize,
}

/// All that an episode did at the gateway.
pub struct Record {
    /// In the order in which they were asked for.
    pub exchanges: Vec<Exchange>,
    /// The first request that was at fault itself, or else the limit that its last one met.
    pub refusal: Option<Refused>,
}

/// Why a request of an episode got no reply.
pub enum Refused {
    /// Its prompt outgrew the context.
    TooLong,
    /// The episode had had all its replies.
    TooMany,
    /// The request itself was at fault, as this says.
    Request(String),
}

/// The address and the key of one episode.
pub struct Session {
    /// Ends in `/v1`.
    pub base_url: String,
    /// Valid there alone, until the session ends.
    pub api_key: String,
    pub(crate) recorder: Arc<Recorder>,
}

impl Session {
    /// For how long no request has been open.
    pub fn idle(&self) -> Duration {
        let state = self.recorder.state();
        if state.open > 0 { Duration::ZERO } else { state.since.elapsed() }
    }

    /// Whether any request has come.
    pub fn is_used(&self) -> bool {
        let state = self.recorder.state();
        state.replies > 0 || state.refusal.is_some()
    }

    /// Revokes the key, and waits for the requests that are open.
    pub fn end(self) -> Record {
        let mut state = self.recorder.state();
        state.has_ended = true;
        let waited = self.recorder.answered.wait_while(state, |state| state.open > 0);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        Record {
            exchanges: std::mem::take(&mut state.exchanges).into_values().collect(),
            refusal: state.refusal.take(),
        }
    }
}

pub(crate) struct Recorder {
    pub key: Digest,
    pub terms: Terms,
    state: Mutex<State>,
    answered: Condvar,
}

struct State {
    has_ended: bool,
    /// Requests that await their replies, and since when there have been none.
    open: usize,
    since: Instant,
    /// Those asked for so far, and those finished by their numbers.
    replies: usize,
    exchanges: BTreeMap<usize, Exchange>,
    /// How often each request has been made.
    repeats: HashMap<Seed, u64>,
    /// The ids of each conversation that ends in one of the replies.
    sampled: HashMap<Digest, Arc<[u32]>>,
    refusal: Option<Refused>,
}

/// A request that a session has taken. The session cannot end while this lives.
pub(crate) struct Admission {
    recorder: Arc<Recorder>,
    /// The number of its first reply.
    first: usize,
    pub seed: Seed,
}

impl Recorder {
    pub(crate) fn new(key: Digest, terms: Terms) -> Self {
        let (has_ended, open, replies, exchanges, repeats, sampled, refusal) = Default::default();
        let state = State {
            has_ended,
            open,
            since: Instant::now(),
            replies,
            exchanges,
            repeats,
            sampled,
            refusal,
        };
        Self { key, terms, state: state.into(), answered: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The last of a conversation's messages that is a reply of this episode to all before it, as
    /// its place and the ids through it.
    pub(crate) fn extended(&self, digests: &[Digest]) -> Option<(usize, Arc<[u32]>)> {
        let state = self.state();
        digests
            .iter()
            .enumerate()
            .rev()
            .find_map(|(place, digest)| Some((place, state.sampled.get(digest)?.clone())))
    }

    /// A request's seed follows from what it asks, so the order of arrival matters only among equal ones.
    pub(crate) fn admit(
        self: &Arc<Self>,
        prompt: &[u32],
        options: &Options,
    ) -> Result<Admission, Refusal> {
        if let Some(name) = options.biasing() {
            return Err(Refusal::unsupported(name, "this value would bias training; remove it"));
        }
        let Options {
            n, max_tokens, temperature, seed, stop, choices, callable, must_call, ..
        } = options;
        let options = serde_json::json!([
            n,
            max_tokens,
            temperature,
            seed,
            stop,
            choices,
            callable,
            must_call
        ]);
        let content = prompt
            .iter()
            .fold(self.terms.seed.named(options.to_string()), |seed, &token| seed.at(token.into()));
        let mut state = self.state();
        if state.has_ended {
            return Err(Refusal::unauthorised());
        } else if state.replies + n > self.terms.replies {
            return Err(Refusal::too_many(self.terms.replies));
        }
        let seed =
            content.at(*state.repeats.entry(content).and_modify(|count| *count += 1).or_default());
        let first = state.replies;
        (state.open, state.replies) = (state.open + 1, first + n);
        state.refusal.take_if(|refusal| !matches!(refusal, Refused::Request(_)));
        Ok(Admission { recorder: Arc::clone(self), first, seed })
    }

    pub(crate) fn refuse(&self, refusal: &Refusal) {
        let mut state = self.state();
        if !matches!(state.refusal, Some(Refused::Request(_))) {
            state.refusal = Some(refusal.cause());
        }
    }
}

impl Admission {
    /// `digest` is that of the conversation through this reply, if a later request may go on from its ids.
    pub(crate) fn record(&self, choice: usize, exchange: Exchange, digest: Option<Digest>) {
        let (mut state, tokens) = (self.recorder.state(), &exchange.sample.tokens[..]);
        if let Some(digest) = digest {
            // Of two spellings of one reply, the same is kept whichever finished first.
            let kept = state.sampled.entry(digest).or_insert_with(|| tokens.into());
            if *tokens < **kept {
                *kept = tokens.into();
            }
        }
        state.exchanges.insert(self.first + choice, exchange);
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let mut state = self.recorder.state();
        (state.open, state.since) = (state.open - 1, Instant::now());
        self.recorder.answered.notify_all();
    }
}
