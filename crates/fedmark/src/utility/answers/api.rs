//! Requests to a paid API: each is made once, counted before it is sent, and held to the caps.
//!
//! Every try counts, a 429 too. A kill can thus make the count too high, by at most
//! `answers.workers`, but never too low. Until the server gives its count, a request holds back a
//! token for each byte of its prompt, and its longest reply. So `answers.tokens` is never passed,
//! and may stop a run a little early.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use chat::{Message, Reply};
use endpoint::{Endpoint, Try};
use itertools::Itertools;

use super::Store;
use crate::contract::Grading;
use crate::round::Round;
use crate::settlement::Usage;
use crate::system::{Said, ServedModel, Stop, locked, say};
use crate::types::{Digest, Error, Result};

/// What a chat template may add to a prompt, in tokens.
const FRAMING: usize = 64;
/// Progress is told at each twentieth of the replies, but of no fewer than these.
const LEAST_TOLD: usize = 100;
/// How often a wait looks up to see whether the job was stopped.
const GLANCE: Duration = Duration::from_millis(50);

pub(super) struct Request<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) prompt: String,
    pub(super) max_tokens: usize,
}

impl Request<'_> {
    /// The address is no part of it, so a server may move. Nor is the cap, since only whole replies are kept.
    pub(super) fn key(&self) -> Digest {
        self.key_with(0)
    }

    /// Stores of format 1 also hold replies under the cap that they were asked with.
    fn key_with(&self, cap: usize) -> Digest {
        let Endpoint { model, top_p, top_k, extra_body, .. } = self.endpoint;
        let asked = (model, &self.prompt, cap);
        match top_p.is_none() && top_k.is_none() && extra_body.is_none() {
            true => Digest::of("request", &asked),
            false => Digest::of("request", &(asked, top_p, top_k, extra_body)),
        }
    }

    /// A token is at least a byte.
    fn most_tokens(&self, cap: usize) -> u32 {
        (self.prompt.len() + FRAMING + cap).try_into().unwrap_or(u32::MAX)
    }

    /// At four bytes to a token, as in English, and with the longest reply.
    pub(super) fn rough_tokens(&self) -> u64 {
        (self.prompt.len() / 4 + self.max_tokens) as u64
    }
}

pub(super) struct Api<'a> {
    terms: &'a Grading,
    is_replay: bool,
    /// The caps hold for all requests under this name.
    round: Digest,
    pub(super) stop: &'a Stop,
    books: Mutex<(Option<Store>, Usage)>,
    /// When the rate lets the next request go.
    turn: Mutex<Instant>,
}

impl<'a> Api<'a> {
    pub(super) fn open(terms: &'a Grading, round: &'a Round, is_replay: bool) -> Result<Self> {
        // Runs with the same queries and candidates are one round to the caps, whatever else changes.
        let stop = &round.parts.stop;
        let round = Digest::of("spending", &(&round.task.queries, &round.task.candidates));
        let store = match is_replay {
            true => Store::for_reading(terms.store())?,
            false => Some(Store::for_writing(terms.store())?),
        };
        let usage = store.as_ref().map(|store| store.usage(round)).transpose()?.unwrap_or_default();
        let (books, turn) = (Mutex::new((store, usage)), Mutex::new(Instant::now()));
        Ok(Self { terms, is_replay, round, stop, books, turn })
    }

    pub(super) fn usage(&self) -> Usage {
        locked(&self.books).1
    }

    /// A stored reply, without its thought.
    pub(super) fn stored(&self, request: &Request) -> Result<Option<Said>> {
        let (Some(store), _) = &*locked(&self.books) else { return Ok(None) };
        let capped = || store.reply(request.key_with(request.max_tokens));
        let said = store.reply(request.key())?.map_or_else(capped, |said| Ok(Some(said)))?;
        let Some(Said::Text(text)) = said else { return Ok(said) };
        Ok(Some(Said::Text(match Reply::read(&text) {
            Reply { thought: Some(_), answer, .. } => answer,
            // Its spacing is part of the judge's prompt, by which the judge's reply is stored.
            _ => text,
        })))
    }

    pub(super) fn forget_failure(&self, request: &Request) -> Result<()> {
        if self.is_replay {
            Ok(())
        } else {
            self.write(|store, _| store.forget_failure(request.key()))
        }
    }

    /// The replies to `count` requests to one endpoint. Each is built when it is needed, since all
    /// the prompts together may not fit in memory.
    pub(super) fn replies<'r>(
        &self,
        count: usize,
        request: impl Fn(usize) -> Request<'r> + Sync,
    ) -> Result<Vec<Said>> {
        let mut missing = Vec::new();
        for number in (0..count).unique_by(|&number| request(number).key()) {
            missing.extend(self.stored(&request(number))?.is_none().then_some(number));
        }
        if let Some(&first) = missing.first() {
            self.require_leave(missing.len())?;
            let (endpoint, cap) = (request(first).endpoint, self.terms.max_tokens);
            let client = ServedModel::new(endpoint, "answers", cap)?;
            let (done, all) = (AtomicUsize::new(0), missing.len());
            self.in_parallel(&missing, |number| {
                let request = request(number);
                self.send(&client, &request)?;
                let done = done.fetch_add(1, Relaxed) + 1;
                if done.is_multiple_of((all / 20).max(LEAST_TOLD)) {
                    say(&format!("{done} of {all} replies from {}", request.endpoint.model));
                }
                Ok(())
            })?;
        }
        let damaged = || {
            Error::at(self.terms.store(), "it is damaged; restore it from a copy, or use a new one")
        };
        (0..count).map(|number| self.stored(&request(number))?.ok_or_else(damaged)).collect()
    }

    /// Refuses at the start what could not be finished.
    fn require_leave(&self, requests: usize) -> Result<()> {
        if self.is_replay {
            let message = format!(
                "{requests} answers that this replay needs are missing or damaged, and a replay asks no \
                 server; use the store and the settings that the round was settled with"
            );
            return Err(Error::at(self.terms.store(), message));
        }
        let (spent, cap) = (self.usage().requests, self.terms.requests);
        match spent + requests as u64 <= cap.into() {
            true => Ok(()),
            false => Err(Error::Calls(format!(
                "the round needs at least {requests} more requests, and has made {spent} of its {cap}; \
                 raise `answers.requests`, or lower `answers.depth`. --dry-run counts them, and no \
                 answer is paid for twice"
            ))),
        }
    }

    /// After a failure no work starts, but what is under way ends, and so is stored.
    fn in_parallel(&self, jobs: &[usize], work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
        let worker = || {
            let mut own = std::iter::from_fn(|| jobs.get(next.fetch_add(1, Relaxed)))
                .take_while(|_| !has_failed.load(Relaxed));
            own.try_for_each(|&job| work(job)).inspect_err(|_| has_failed.store(true, Relaxed))
        };
        thread::scope(|scope| {
            let workers: Vec<_> = (0..self.terms.workers).map(|_| scope.spawn(worker)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
        })
    }

    fn send(&self, client: &ServedModel, request: &Request) -> Result<()> {
        let mut number = 0;
        let meter = |event, cap| match (event, request.most_tokens(cap)) {
            (Try::Took(tokens), most) => self.write(|store, usage| {
                let tokens = tokens.try_into().unwrap_or(u32::MAX);
                usage.tokens = usage.tokens + u64::from(tokens) - u64::from(most);
                store.correct(number, tokens)
            }),
            (_, most) => self.wait_turn().and_then(|()| self.charge(most)).map(|row| number = row),
        };
        let reply = client.reply(vec![Message::new("user", &request.prompt)], meter)?;
        self.write(|store, _| store.keep(request.key(), &reply))
    }

    fn charge(&self, most: u32) -> Result<i64> {
        self.write(|store, usage| {
            let after = Usage { requests: usage.requests + 1, tokens: usage.tokens + most as u64 };
            let key = match self.terms.tokens {
                _ if after.requests > self.terms.requests.into() => "requests",
                Some(cap) if after.tokens > cap => "tokens",
                _ => return store.charge(self.round, most).inspect(|_| *usage = after),
            };
            Err(Error::Calls(format!(
                "the next request could exceed `answers.{key}`; raise it and run \
                 again. The answers so far are stored, and are not paid for twice"
            )))
        })
    }

    fn wait_turn(&self) -> Result<()> {
        let gap = self.terms.per_minute.map(|rate| Duration::from_secs(60) / rate);
        let mut next = locked(&self.turn);
        let turn = (*next).max(Instant::now());
        *next = turn + gap.unwrap_or_default();
        drop(next);
        while let Some(left) = turn.checked_duration_since(Instant::now()) {
            self.stop.check()?;
            thread::sleep(left.min(GLANCE));
        }
        self.stop.check()
    }

    fn write<T>(&self, body: impl FnOnce(&Store, &mut Usage) -> Result<T>) -> Result<T> {
        let (store, usage) = &mut *locked(&self.books);
        body(store.as_ref().expect("a live job has a store"), usage)
    }
}
