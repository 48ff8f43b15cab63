//! Builds a turn's context as tokens.
//!
//! A conversation is only ever extended. Rendering and encoding it afresh would change ids that the
//! model split in its own way, and some templates rewrite earlier turns.

use lm::{Error, Message, Sample, Tokenizer};
use serde_json::{Map, Value};

use crate::reply::{ANSWER, THINK, THINK_END};

type Variables = Map<String, Value>;

/// Stands in for a reply, to find what the template puts after one.
const MARK: &str = "\u{e000}reply\u{e000}";

/// The tokens of a new conversation, up to where the model writes after `prefill`.
pub(crate) fn begin(
    tokenizer: &Tokenizer,
    chat: &[Message],
    variables: &Variables,
    prefill: &str,
) -> Result<Vec<u32>, Error> {
    tokenizer.encode(&prefilled(&tokenizer.chat_with(chat, variables)?, prefill))
}

/// `sampled`, which ends in a reply, followed by more messages and the start of the next reply.
pub(crate) fn extend(
    tokenizer: &Tokenizer,
    sampled: &[u32],
    more: &[Message],
    variables: &Variables,
    prefill: &str,
) -> Result<Vec<u32>, Error> {
    let joint = joint(tokenizer, more, variables, prefill)?;
    // The template closes the reply, unless the model did so itself.
    let closed = joint
        .first()
        .is_some_and(|first| tokenizer.is_end(*first) && sampled.last() == Some(first));
    Ok([sampled, &joint[usize::from(closed)..]].concat())
}

/// The token with which the template closes a reply, if it is one that ends sampling.
pub(crate) fn closing(tokenizer: &Tokenizer) -> Result<Option<u32>, Error> {
    let joint = joint(tokenizer, &[Message::new("user", "-")], &Map::new(), "")?;
    Ok(joint.first().copied().filter(|&token| tokenizer.is_end(token)))
}

fn joint(
    tokenizer: &Tokenizer,
    more: &[Message],
    variables: &Variables,
    prefill: &str,
) -> Result<Vec<u32>, Error> {
    let chat = [&[Message::new("user", "-"), Message::new("assistant", MARK)], more].concat();
    let text = tokenizer.chat_with(&chat, variables)?;
    let (_, after) = text.split_once(MARK).ok_or_else(|| {
        Error::Request("the chat template drops replies; show the model one turn at a time".into())
    })?;
    tokenizer.encode(&prefilled(after, prefill))
}

/// The templates of some reasoning models open the thought themselves.
fn prefilled(text: &str, prefill: &str) -> String {
    match (text.trim_end().ends_with(THINK), prefill) {
        (true, THINK) => text.into(),
        (true, ANSWER) => format!("{text}{THINK_END}{ANSWER}"),
        _ => format!("{text}{prefill}"),
    }
}

/// A sample for each assistant message of a chat, with that message's tokens as its targets. The
/// tokens are laid out as they would be in play, where an opening tag is written for the model.
/// `variables`, such as `tools`, go to the chat template.
pub fn supervised_samples(
    tokenizer: &Tokenizer,
    chat: &[Message],
    variables: &Map<String, Value>,
) -> Result<Vec<Sample>, Error> {
    let mut samples: Vec<Sample> = Vec::new();
    for exchange in chat.split_inclusive(|message| message.role == "assistant") {
        let Some((reply, asked)) =
            exchange.split_last().filter(|(last, _)| last.role == "assistant")
        else {
            break;
        };
        let tag = crate::TAGS.into_iter().find(|tag| reply.content.starts_with(tag)).unwrap_or("");
        let mut sample = Sample::new(match samples.last() {
            Some(earlier) => extend(tokenizer, &earlier.tokens, asked, variables, tag)?,
            None => begin(tokenizer, asked, variables, tag)?,
        });
        push_reply(tokenizer, &mut sample, &reply.content[tag.len()..])?;
        samples.push(sample);
    }
    Ok(samples)
}

/// The part of a reply that its author writes.
pub(crate) fn after_opening<'a>(reply: &'a str, opening: &str) -> &'a str {
    reply.strip_prefix(opening).unwrap_or(reply)
}

/// Appends a free reply and its end token as targets.
pub(crate) fn push_reply(
    tokenizer: &Tokenizer,
    sample: &mut Sample,
    text: &str,
) -> Result<(), Error> {
    sample.push_targets(&tokenizer.encode(text)?);
    sample.push_targets(closing(tokenizer)?.as_slice());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thought_that_the_template_opened_is_not_opened_again() {
        assert_eq!(prefilled("assistant\n<think>\n", THINK), "assistant\n<think>\n");
        assert_eq!(prefilled("<think>\n", ANSWER), "<think>\n</think><answer>");
        assert_eq!(prefilled("assistant\n", THINK), "assistant\n<think>");
    }
}
