//! Who writes the replies: a local model, a model behind an endpoint, a script or a person.

use endpoint::Client;
use envs::Env;
use lm::{Error, Model, Passes, Sample, Tokenizer};

use crate::answers::Answers;
use crate::context::Prompt;
use crate::generator::OneByOne;
use crate::local::Local;
use crate::person::Person;
use crate::reply::{self, ANSWER, THINK, THINK_END};
use crate::served::Served;
use crate::{Answer, Ask, Console, End, Generator, Prompting, Reply, context};

/// Writes a whole reply, given the episode's place in the batch, the turn and the environment.
pub type Script<'a> = dyn Fn(usize, usize, &dyn Env) -> String + Sync + 'a;

/// What plays the episodes.
#[derive(Clone, Copy)]
pub struct Policy<'a>(pub(crate) Kind<'a>);

#[derive(Clone, Copy)]
pub(crate) enum Kind<'a> {
    Model { model: &'a Model, passes: Passes },
    Endpoint { client: &'a Client, temperature: f32 },
    Script { tokenizer: &'a Tokenizer, script: &'a Script<'a> },
    Person(Person<'a>),
}

pub(crate) enum Author<'a> {
    /// Takes requests as they come, and answers each when it is done.
    Model(&'a Model, Box<Local<'a>>),
    /// Answers all that are waiting at once.
    Other(Box<dyn Generator + 'a>),
}

impl<'a> Policy<'a> {
    /// A local model, which samples at the temperature of `passes` and computes prompts as they say.
    pub fn model(model: &'a Model, passes: Passes) -> Self {
        Self(Kind::Model { model, passes })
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

    /// A person, who is shown a model's messages or, given its tokenizer, the very text that its
    /// template makes of them. Actions may be typed without their tags.
    pub fn person(tokenizer: Option<&'a Tokenizer>, console: &'a Console<'a>) -> Self {
        Self(Kind::Person(Person { tokenizer, sees_template: true, console }))
    }

    /// A person who is shown the messages, and whose replies are read as those of a model with this
    /// tokenizer would be. Its template may open a thought.
    pub fn person_as(tokenizer: &'a Tokenizer, console: &'a Console<'a>) -> Self {
        Self(Kind::Person(Person { tokenizer: Some(tokenizer), sees_template: false, console }))
    }

    /// What writes the replies of one batch of episodes. `batch` is for [`Local::new`].
    pub(crate) fn author(
        &self,
        prompt: &'a Prompting,
        batch: (usize, bool),
    ) -> Result<Author<'a>, Error> {
        Ok(Author::Other(match self.0 {
            Kind::Model { model, passes } => {
                return Ok(Author::Model(
                    model,
                    Box::new(Local::new(model, passes, prompt, batch)?),
                ));
            }
            Kind::Endpoint { client, temperature } => {
                Box::new(Served { client, temperature, prompt })
            }
            Kind::Script { tokenizer, .. } => {
                let mut answers = Answers::new(tokenizer);
                Box::new(OneByOne(move |ask: &Ask| record(tokenizer, &mut answers, ask, prompt)))
            }
            Kind::Person(person) => Box::new(OneByOne(move |ask: &Ask| person.reply(ask, prompt))),
        }))
    }
}

/// Lays a script's reply out as a model would have sampled it.
fn record(
    tokenizer: &Tokenizer,
    answers: &mut Answers,
    ask: &Ask,
    prompt: &Prompting,
) -> Result<Answer, Error> {
    let Prompt { tokens, opening } = ask.prompt(tokenizer, prompt.opening())?;
    let (mut text, start, mut sample) = (ask.scripted.clone(), tokens.len(), Sample::new(tokens));
    // A script's answer must not stand inside the thought that the template opened.
    if opening != prompt.opening() && !text.starts_with(opening) {
        text = format!("{opening}{}{text}", if text.contains(THINK_END) { "" } else { THINK_END });
    }
    if start >= prompt.context_tokens {
        return Ok(Err(End::TooLong));
    }
    let Some((names, most)) = ask.names else {
        let written = context::after_opening(&text, opening);
        context::push_reply(tokenizer, &mut sample, written)?;
        return Ok(Ok(Reply { text, sample, start, cut_off: false }));
    };
    if let Some((thought, _)) = text.strip_prefix(THINK).and_then(|rest| rest.split_once(THINK_END))
    {
        sample.push_targets(&tokenizer.encode(&format!("{thought}{THINK_END}"))?);
        sample.tokens.extend(tokenizer.encode(ANSWER)?);
    }
    let answer = answers.tokens(&reply::read(&text, prompt).1)?;
    if !sample.push_constrained(&answer, &*answers.constraint(names, most)?) {
        return Err(Error::Request(format!(
            "the scripted reply {text:?} is not an allowed answer"
        )));
    }
    Ok(Ok(Reply { text, sample, start, cut_off: false }))
}
