//! A local model replying, in two stages: free text, then a constrained answer. Each reply moves on as
//! soon as its own stage is done.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use core_compute::Seed;
use gateway::Scheduler;
use lm::{Constraint, Error, Model, Passes, Request, Sample, Sampler, Ticket, Tokenizer, Watch};
use rayon::prelude::*;

use crate::answers::Answers;
use crate::context::Prompt;
use crate::prompt::Chat;
use crate::reply::{ANSWER, THINK_END};
use crate::{Answer, Ask, End, Prompting, Reply};

const MOST_ENCODED: usize = 4096;

/// Lives for one batch of episodes, and so does its cache.
pub(crate) struct Local<'a> {
    sampler: Sampler<'a>,
    /// Agents' requests share the sampler through this.
    pub scheduler: Scheduler,
    tokenizer: &'a Tokenizer,
    prompt: &'a Prompting,
    answers: Answers<'a>,
    /// A group meets the same chats again and again. For a small model, encoding one costs as much
    /// as answering it.
    encoded: HashMap<Chat, Prompt>,
    context_tokens: usize,
    drafts: HashMap<Ticket, Draft>,
}

/// A reply that is being sampled.
struct Draft {
    episode: usize,
    /// What earlier stages have written. The sampler has its tokens.
    reply: Reply,
    /// Where this stage's tokens begin, and whether they are free.
    start: usize,
    is_free: bool,
    /// The constrained answer that is still to come.
    answer: Option<(Arc<Constraint>, Seed)>,
}

impl<'a> Local<'a> {
    /// `batch` episodes are cached. If timing decides which replies share a pass, `is_timed` keeps that
    /// from changing them.
    pub(crate) fn new(
        model: &'a Model,
        passes: Passes,
        prompt: &'a Prompting,
        (batch, is_timed): (usize, bool),
    ) -> Result<Self, Error> {
        let (tokenizer, sampler) =
            (model.source().tokenizer(), Sampler::new(model, passes.temperature, passes.tokens)?);
        Ok(Self {
            sampler: sampler
                .share_prefixes(passes.share_prefixes)
                .keep_contexts(batch)
                .batch_invariant(is_timed),
            scheduler: Scheduler::new(batch),
            tokenizer,
            prompt,
            answers: Answers::new(tokenizer),
            encoded: HashMap::new(),
            context_tokens: prompt.context_tokens.min(model.source().shape().positions),
            drafts: HashMap::new(),
        })
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.drafts.is_empty() && self.scheduler.is_idle()
    }

    /// Begins a reply for each of these episodes, and takes a step. Returns the answers that are ready.
    pub(crate) fn step(
        &mut self,
        episodes: &[usize],
        asks: &[Ask],
        watch: &Watch,
    ) -> Result<Vec<(usize, Answer)>, Error> {
        let mut ready = Vec::new();
        for ((&episode, ask), Prompt { tokens, opening }) in
            episodes.iter().zip(asks).zip(self.contexts(asks)?)
        {
            let (start, constraint) =
                (tokens.len(), ask.names.map(|(names, most)| self.answers.constraint(names, most)));
            if start >= self.context_tokens {
                ready.push((episode, Err(End::TooLong)));
                continue;
            }
            let answer =
                constraint.transpose()?.map(|constraint| (constraint, ask.seed.named("answer")));
            let (is_free, reply) =
                (answer.is_none() || self.prompt.thinks(), Reply { start, ..Reply::new(opening) });
            let mut request = Request::new(
                tokens,
                self.prompt.reply_tokens.min(self.context_tokens - start),
                ask.seed,
            );
            let draft = Draft { episode, reply, start, is_free, answer };
            if is_free {
                request.stop = self.stops(&draft).map(String::from).collect();
                self.drafts.insert(self.sampler.add(request)?, draft);
            } else {
                ready.extend(self.go_on(draft, request.sample)?);
            }
        }
        for (ticket, sample) in self.scheduler.step(&mut self.sampler, watch)? {
            if let Some(mut draft) = self.drafts.remove(&ticket) {
                self.read(&mut draft, &sample)?;
                ready.extend(self.go_on(draft, sample)?);
            }
        }
        Ok(ready)
    }

    fn contexts(&mut self, asks: &[Ask]) -> Result<Vec<Prompt>, Error> {
        if self.encoded.len() > MOST_ENCODED {
            self.encoded.clear();
        }
        let (tokenizer, opening) = (self.tokenizer, self.prompt.opening());
        let chats = asks.iter().filter(|ask| ask.earlier.is_none()).map(|ask| &ask.chat);
        let new: HashSet<_> = chats.filter(|chat| !self.encoded.contains_key(*chat)).collect();
        let encode = |chat: &Chat| {
            Ok((chat.clone(), Prompt::begin(tokenizer, &chat.messages, &chat.variables, opening)?))
        };
        self.encoded.extend(new.into_par_iter().map(encode).collect::<Result<Vec<_>, Error>>()?);
        let encoded = &self.encoded;
        let tokens = |ask: &Ask| match ask.earlier {
            None => Ok(encoded[&ask.chat].clone()),
            Some(_) => ask.prompt(tokenizer, opening),
        };
        asks.par_iter().map(tokens).collect()
    }

    /// Where the answer is constrained, only the thought is free.
    fn stops(&self, draft: &Draft) -> impl Iterator<Item = &'a str> + use<'a> {
        self.prompt
            .stop
            .iter()
            .map(String::as_str)
            .chain(draft.answer.is_some().then_some(THINK_END))
    }

    /// Adds the text of the stage that is done.
    fn read(&self, draft: &mut Draft, sample: &Sample) -> Result<(), Error> {
        let (written, has_ended) = match &sample.tokens[draft.start..] {
            [text @ .., last] if draft.is_free && self.tokenizer.is_end(*last) => (text, true),
            text => (text, text.is_empty()),
        };
        let mut written = self.tokenizer.decode(written)?;
        if draft.is_free {
            draft.reply.cut_off =
                !has_ended && !self.stops(draft).any(|stop| written.contains(stop));
            self.prompt.cut_at_stop(&mut written);
        }
        draft.reply.text += &written;
        Ok(())
    }

    /// Asks for the constrained answer if one is due, and otherwise gives the whole reply.
    fn go_on(
        &mut self,
        mut draft: Draft,
        sample: Sample,
    ) -> Result<Option<(usize, Answer)>, Error> {
        draft.reply.sample = sample;
        let Some((constraint, seed)) = draft.answer.take() else {
            return Ok(Some((draft.episode, Ok(draft.reply))));
        };
        if draft.is_free {
            self.close_thought(&mut draft.reply)?;
        }
        let mut request = Request::new(Vec::new(), 0, seed);
        (request.sample, request.constraint) =
            (std::mem::take(&mut draft.reply.sample), Some(constraint));
        (draft.start, draft.is_free) = (request.sample.tokens.len(), false);
        self.drafts.insert(self.sampler.add(request)?, draft);
        Ok(None)
    }

    /// Ends the thought, if the model did not, and opens the answer.
    fn close_thought(&self, reply: &mut Reply) -> Result<(), Error> {
        let closed = reply.text.find(THINK_END);
        let joint = format!("{THINK_END}{ANSWER}");
        reply.sample.tokens.extend(self.tokenizer.encode(if closed.is_some() {
            ANSWER
        } else {
            &joint
        })?);
        reply.text.replace_range(closed.unwrap_or(reply.text.len()).., &joint);
        Ok(())
    }
}
