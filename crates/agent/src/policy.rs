//! Who writes the replies: a local model, a model behind an endpoint, or a script.

use core_compute::Seed;
use envs::Env;
use lm::api::Client;
use lm::{Error, Message, Model, Sample, Tokenizer};
use rayon::prelude::*;

use crate::answers::Answers;
use crate::reply::{self, ANSWER, THINK, THINK_END};
use crate::speaker::Speaker;
use crate::{End, Prompting, context};

/// Writes a whole reply, given the episode's place in the batch, the turn and the environment.
pub type Script<'a> = dyn Fn(usize, usize, &dyn Env) -> String + Sync + 'a;

/// What plays the episodes.
#[derive(Clone, Copy)]
pub struct Policy<'a>(pub(crate) Kind<'a>);

#[derive(Clone, Copy)]
pub(crate) enum Kind<'a> {
    Model { model: &'a Model, temperature: f32, pass_tokens: usize },
    Endpoint { client: &'a Client, temperature: f32 },
    Script { tokenizer: &'a Tokenizer, script: &'a Script<'a> },
}

impl<'a> Policy<'a> {
    /// A local model, which computes about `pass_tokens` tokens of prompts at a time.
    pub fn model(model: &'a Model, temperature: f32, pass_tokens: usize) -> Self {
        Self(Kind::Model { model, temperature, pass_tokens })
    }

    /// A model behind an OpenAI-compatible endpoint. Nothing is pre-filled or constrained, and
    /// turns have no tokens.
    pub fn endpoint(client: &'a Client, temperature: f32) -> Self {
        Self(Kind::Endpoint { client, temperature })
    }

    /// Given replies, recorded as if a model with this tokenizer had sampled them.
    pub fn script(tokenizer: &'a Tokenizer, script: &'a Script<'a>) -> Self {
        Self(Kind::Script { tokenizer, script })
    }
}

/// A request for one reply.
pub(crate) struct Ask<'a> {
    pub messages: Vec<Message>,
    /// The tokens so far, if this turn extends them by its last message.
    pub earlier: Option<&'a [u32]>,
    /// The names that the answer is limited to, and how many it may give.
    pub names: Option<(&'a [String], usize)>,
    pub seed: Seed,
    /// What a script replies.
    pub scripted: String,
}

impl Ask<'_> {
    /// The context, up to where the model writes.
    pub(crate) fn tokens(&self, tokenizer: &Tokenizer, think: bool) -> Result<Vec<u32>, Error> {
        let (opening, last) = (reply::opening(think), &self.messages[self.messages.len() - 1..]);
        match self.earlier {
            Some(earlier) => context::extend(tokenizer, earlier, last, opening),
            None => context::begin(tokenizer, &self.messages, opening),
        }
    }
}

#[derive(Default)]
pub(crate) struct Reply {
    pub text: String,
    pub sample: Sample,
    pub start: usize,
}

/// A reply, or why this episode gets none.
pub(crate) type Answer = Result<Reply, End>;

/// A policy during one batch of episodes.
pub(crate) enum Player<'a> {
    Model(Box<Speaker<'a>>),
    Endpoint { client: &'a Client, temperature: f32 },
    Script { tokenizer: &'a Tokenizer, answers: Answers<'a> },
}

impl<'a> Player<'a> {
    pub(crate) fn new(policy: &Policy<'a>, prompt: &'a Prompting) -> Result<Self, Error> {
        Ok(match policy.0 {
            Kind::Model { model, temperature, pass_tokens } => {
                Self::Model(Box::new(Speaker::new(model, temperature, pass_tokens, prompt)?))
            }
            Kind::Endpoint { client, temperature } => Self::Endpoint { client, temperature },
            Kind::Script { tokenizer, .. } => {
                Self::Script { tokenizer, answers: Answers::new(tokenizer) }
            }
        })
    }

    pub(crate) fn reply(&mut self, asks: &[Ask], prompt: &Prompting) -> Result<Vec<Answer>, Error> {
        match self {
            Self::Model(speaker) => speaker.reply(asks),
            Self::Endpoint { client, temperature } => {
                Ok(asks.par_iter().map(|ask| call(client, *temperature, ask, prompt)).collect())
            }
            Self::Script { tokenizer, answers } => {
                asks.iter().map(|ask| record(tokenizer, answers, ask, prompt)).collect()
            }
        }
    }
}

fn call(client: &Client, temperature: f32, ask: &Ask, prompt: &Prompting) -> Answer {
    let messages: Vec<_> = ask.messages.iter().map(|m| (&*m.role, &*m.content)).collect();
    match client.chat(&messages, temperature, prompt.reply_tokens, ask.seed.bits()) {
        Ok(text) => Ok(Reply { text, ..Reply::default() }),
        Err(error) => Err(End::Fault { reason: error.reason(), detail: error.to_string() }),
    }
}

/// Lays a script's reply out as a `Speaker` would have.
fn record(
    tokenizer: &Tokenizer,
    answers: &mut Answers,
    ask: &Ask,
    prompt: &Prompting,
) -> Result<Answer, Error> {
    let (text, mut sample) =
        (ask.scripted.clone(), Sample::new(ask.tokens(tokenizer, prompt.think)?));
    let start = sample.tokens.len();
    if start >= prompt.context_tokens {
        return Ok(Err(End::TooLong));
    }
    let Some((names, most)) = ask.names else {
        let written = text.strip_prefix(reply::opening(prompt.think)).unwrap_or(&text);
        context::push_reply(tokenizer, &mut sample, written)?;
        return Ok(Ok(Reply { text, sample, start }));
    };
    if let Some((thought, _)) = text.strip_prefix(THINK).and_then(|rest| rest.split_once(THINK_END))
    {
        sample.push_targets(&tokenizer.encode(&format!("{thought}{THINK_END}"))?);
        sample.tokens.extend(tokenizer.encode(ANSWER)?);
    }
    let answer = answers.tokens(&reply::parse(&text, prompt.think).actions)?;
    if !sample.push_constrained(&answer, &*answers.constraint(names, most)?) {
        return Err(Error::Request(format!(
            "the scripted reply {text:?} is not an allowed answer"
        )));
    }
    Ok(Ok(Reply { text, sample, start }))
}
