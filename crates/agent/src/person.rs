//! A person in the model's place, who is shown what it would be shown.

use lm::{Error, Sample, Tokenizer};

use crate::context::Prompt;
use crate::reply::{ANSWER_END, THINK, write_reply};
use crate::{Answer, Ask, Context, End, Form, Prompting, Reply, context};

/// Shows some text, and gives the reply; `None` to stop playing.
pub type Console<'a> = dyn Fn(&str) -> Option<String> + Sync + 'a;

#[derive(Clone, Copy)]
pub(crate) struct Person<'a> {
    pub tokenizer: Option<&'a Tokenizer>,
    /// Whether they are shown what its template makes of the messages.
    pub sees_template: bool,
    pub console: &'a Console<'a>,
}

impl Person<'_> {
    /// Where the context only grows, only its new part is shown.
    pub(crate) fn reply(&self, ask: &Ask, prompt: &Prompting) -> Result<Answer, Error> {
        let by_template = self.tokenizer.and_then(|tokenizer| ask.prompt(tokenizer, "").ok());
        let by_template = by_template.map_or("", |context| context.opening);
        let opening = if prompt.reply == Form::Tags { prompt.opening() } else { by_template };
        let is_in_thought = opening == THINK && by_template == THINK;
        let answer = |shown: &str| {
            let typed = (self.console)(shown)?;
            // A person may go on from the opening as a model does, or type the actions alone.
            let is_bare =
                !typed.contains(ANSWER_END) && chat::Reply::read(&typed).thought.is_none();
            Some(match prompt.reply {
                Form::Tags if is_bare && !is_in_thought => {
                    write_reply(prompt.thinks().then_some(""), &[typed])
                }
                _ => format!("{opening}{}", context::after_opening(&typed, opening)),
            })
        };
        let Some(tokenizer) = self.tokenizer.filter(|_| self.sees_template) else {
            let text = answer(&(as_messages(ask, prompt) + opening));
            return Ok(text.map(Reply::new).ok_or(End::Left));
        };
        let Prompt { tokens, .. } = ask.prompt(tokenizer, prompt.opening())?;
        let (seen, start) = (ask.earlier.map_or(0, <[u32]>::len), tokens.len());
        if start >= prompt.context_tokens {
            return Ok(Err(End::TooLong));
        }
        let Some(text) = answer(&tokenizer.decode(&tokens[seen..])?) else {
            return Ok(Err(End::Left));
        };
        // The end token is left to the next turn's context, where it is shown.
        let mut sample = Sample::new(tokens);
        sample.push_targets(&tokenizer.encode(context::after_opening(&text, opening))?);
        Ok(Ok(Reply { text, sample, start, cut_off: false }))
    }
}

fn as_messages(ask: &Ask, prompt: &Prompting) -> String {
    let grows = prompt.context == Context::Full && ask.earlier.is_some();
    let tools = ask.chat.tools().filter(|_| !grows).map(|tools| format!("[tools]\n{tools}\n"));
    let messages = if grows { ask.chat.latest() } else { &ask.chat.messages };
    let messages =
        messages.iter().map(|message| format!("[{}]\n{}\n", message.role, message.content));
    tools.into_iter().chain(messages).collect::<String>() + "[assistant]\n"
}
