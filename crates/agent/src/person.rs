//! A person in the model's place, who is shown what it would be shown.

use lm::{Error, Sample, Tokenizer};

use crate::policy::{Answer, Ask, Reply};
use crate::reply::{ANSWER_END, write_reply};
use crate::{Context, End, Form, Prompting, context};

/// Shows some text, and gives the reply; `None` to stop playing.
pub type Console<'a> = dyn Fn(&str) -> Option<String> + Sync + 'a;

/// Where the context only grows, only its new part is shown.
pub(crate) fn reply(
    tokenizer: Option<&Tokenizer>,
    console: &Console,
    ask: &Ask,
    prompt: &Prompting,
) -> Result<Answer, Error> {
    let Some(tokenizer) = tokenizer else {
        let text = console(&as_messages(ask, prompt)).map(|typed| completed(typed, prompt));
        return Ok(text.map(|text| Reply { text, ..Reply::default() }).ok_or(End::Left));
    };
    let mut sample = Sample::new(ask.tokens(tokenizer, prompt.opening())?);
    let (seen, start) = (ask.earlier.map_or(0, <[u32]>::len), sample.tokens.len());
    if start >= prompt.context_tokens {
        return Ok(Err(End::TooLong));
    }
    let Some(typed) = console(&tokenizer.decode(&sample.tokens[seen..])?) else {
        return Ok(Err(End::Left));
    };
    let text = completed(typed, prompt);
    // The end token is left to the next turn's context, where it is shown.
    let written = context::after_opening(&text, prompt.opening());
    sample.push_targets(&tokenizer.encode(written)?);
    Ok(Ok(Reply { text, sample, start }))
}

fn as_messages(ask: &Ask, prompt: &Prompting) -> String {
    let grows = prompt.context == Context::Full && ask.earlier.is_some();
    let tools = ask.chat.tools().filter(|_| !grows).map(|tools| format!("[tools]\n{tools}\n"));
    let messages = if grows { ask.chat.latest() } else { &ask.chat.messages };
    let messages =
        messages.iter().map(|message| format!("[{}]\n{}\n", message.role, message.content));
    let shown: String = tools.into_iter().chain(messages).collect();
    format!("{shown}[assistant]\n{}", prompt.opening())
}

/// A person may go on from the opening tag as a model does, or type the actions alone.
fn completed(typed: String, prompt: &Prompting) -> String {
    if prompt.reply == Form::Tags && !typed.contains(ANSWER_END) {
        return write_reply(prompt.think.then_some(""), &[typed]);
    }
    format!("{}{}", prompt.opening(), context::after_opening(&typed, prompt.opening()))
}
