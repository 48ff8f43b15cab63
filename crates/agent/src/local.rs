//! A local model replying, in two stages: free text, then constrained answers.

use std::collections::{HashMap, HashSet};

use lm::{Error, Model, Passes, Request, Sampler, Tokenizer, Watch};
use rayon::prelude::*;

use crate::answers::Answers;
use crate::context::Prompt;
use crate::prompt::Chat;
use crate::reply::{ANSWER, THINK_END};
use crate::{Answer, Ask, End, Generator, Prompting, Reply};

/// Lives for one batch of episodes, and so does its cache.
pub(crate) struct Local<'a> {
    sampler: Sampler<'a>,
    tokenizer: &'a Tokenizer,
    prompt: &'a Prompting,
    answers: Answers<'a>,
    /// A group meets the same chats again and again. For a small model, encoding one costs as much
    /// as answering it.
    encoded: HashMap<Chat, Prompt>,
    context_tokens: usize,
}

impl Generator for Local<'_> {
    fn reply(&mut self, asks: &[Ask], watch: &Watch) -> Result<Vec<Answer>, Error> {
        let contexts = self.contexts(asks)?;
        let mut replies = self.write_freely(asks, contexts, watch)?;
        self.choose_actions(asks, &mut replies, watch)?;
        Ok(replies)
    }
}

impl<'a> Local<'a> {
    pub(crate) fn new(
        model: &'a Model,
        passes: Passes,
        prompt: &'a Prompting,
    ) -> Result<Self, Error> {
        let tokenizer = model.source().tokenizer();
        Ok(Self {
            sampler: Sampler::new(model, passes.temperature, passes.tokens)?
                .share_prefixes(passes.share_prefixes),
            tokenizer,
            prompt,
            answers: Answers::new(tokenizer),
            encoded: HashMap::new(),
            context_tokens: prompt.context_tokens.min(model.source().shape().positions),
        })
    }

    fn contexts(&mut self, asks: &[Ask]) -> Result<Vec<Prompt>, Error> {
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

    /// Samples each whole reply or, where the answer is constrained, only its thought.
    fn write_freely(
        &mut self,
        asks: &[Ask],
        contexts: Vec<Prompt>,
        watch: &Watch,
    ) -> Result<Vec<Answer>, Error> {
        let request = |(ask, context): (&Ask, Prompt)| {
            let wanted = if ask.names.is_none() || self.prompt.thinks() {
                self.prompt.reply_tokens
            } else {
                0
            };
            let room = self.context_tokens.saturating_sub(context.tokens.len());
            let mut request = Request::new(context.tokens, wanted.min(room), ask.seed);
            request.stop = self
                .prompt
                .stop
                .iter()
                .cloned()
                .chain(ask.names.map(|_| THINK_END.into()))
                .collect();
            (request, context.opening)
        };
        let (requests, openings): (Vec<_>, Vec<_>) = asks.iter().zip(contexts).map(request).unzip();
        let (samples, mut replies) = (self.sampler.generate_watched(&requests, watch)?, Vec::new());
        for ((request, opening), sample) in requests.iter().zip(openings).zip(samples) {
            let start = request.sample.tokens.len();
            let (written, has_ended) = match &sample.tokens[start..] {
                [text @ .., last] if self.tokenizer.is_end(*last) => (text, true),
                text => (text, text.is_empty()),
            };
            let mut written = self.tokenizer.decode(written)?;
            let cut_off = !has_ended && !request.stop.iter().any(|stop| written.contains(stop));
            self.prompt.cut_at_stop(&mut written);
            let text = opening.to_owned() + &written;
            let fits = start < self.context_tokens;
            replies.push(if fits {
                Ok(Reply { text, cut_off, sample, start })
            } else {
                Err(End::TooLong)
            });
        }
        Ok(replies)
    }

    fn choose_actions(
        &mut self,
        asks: &[Ask],
        replies: &mut [Answer],
        watch: &Watch,
    ) -> Result<(), Error> {
        let (mut requests, mut waiting) = (Vec::new(), Vec::new());
        for (ask, reply) in asks.iter().zip(replies) {
            let (Some((names, most)), Ok(reply)) = (ask.names, reply) else { continue };
            if self.prompt.thinks() {
                self.close_thought(reply)?;
            }
            let mut request = Request::new(Vec::new(), 0, ask.seed.named("answer"));
            request.sample = std::mem::take(&mut reply.sample);
            request.constraint = Some(self.answers.constraint(names, most)?);
            requests.push(request);
            waiting.push(reply);
        }
        let samples = self.sampler.generate_watched(&requests, watch)?;
        for ((request, sample), reply) in requests.iter().zip(samples).zip(waiting) {
            reply.text += &self.tokenizer.decode(&sample.tokens[request.sample.tokens.len()..])?;
            reply.sample = sample;
        }
        Ok(())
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
