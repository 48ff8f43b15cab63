//! Builds a turn's context as tokens.
//!
//! A conversation is only ever extended. Rendering and encoding it afresh would change ids that the
//! model split in its own way, and some templates rewrite earlier turns.

use lm::{Error, Message, Sample, Tokenizer};
use serde_json::{Map, Value};

use crate::reply::{ANSWER, THINK, THINK_END};

pub(crate) type Variables = Map<String, Value>;

/// All that a model sees before it writes a reply.
#[derive(Clone)]
pub(crate) struct Prompt {
    pub tokens: Vec<u32>,
    /// The start of the reply, as far as it has been written for the model: by us, or by a template
    /// that opens a thought.
    pub opening: &'static str,
}

impl Prompt {
    /// A new conversation, up to where the model writes after `prefill`.
    pub(crate) fn begin(
        tokenizer: &Tokenizer,
        chat: &[Message],
        variables: &Variables,
        prefill: &'static str,
    ) -> Result<Self, Error> {
        Self::of(tokenizer, &[], &tokenizer.chat_with(chat, variables)?, prefill)
    }

    /// `sampled`, which ends in a reply, followed by more messages and the start of the next reply.
    pub(crate) fn extend(
        tokenizer: &Tokenizer,
        sampled: &[u32],
        more: &[Message],
        variables: &Variables,
        prefill: &'static str,
    ) -> Result<Self, Error> {
        Self::of(tokenizer, sampled, &tokenizer.chat_after_reply(more, variables)?, prefill)
    }

    fn of(
        tokenizer: &Tokenizer,
        sampled: &[u32],
        text: &str,
        prefill: &'static str,
    ) -> Result<Self, Error> {
        let opening = chat::open_thought(text).filter(|_| prefill.is_empty()).unwrap_or(prefill);
        Ok(Self { tokens: tokenizer.extended(sampled, &prefilled(text, prefill))?, opening })
    }
}

/// The templates of some reasoning models open the thought themselves, and some also close it. A
/// reply never gets two.
fn prefilled(text: &str, prefill: &str) -> String {
    match (text.trim_end().strip_suffix(THINK_END), text.trim_end().ends_with(THINK), prefill) {
        (Some(reopened), _, THINK) => prefilled(reopened, THINK),
        (_, true, THINK) => text.into(),
        (_, _, ANSWER) => format!("{text}{}{ANSWER}", chat::thought_closing(text)),
        _ => format!("{text}{prefill}"),
    }
}

/// The part of a reply that its author writes.
pub(crate) fn after_opening<'a>(reply: &'a str, opening: &str) -> &'a str {
    reply.strip_prefix(opening).unwrap_or(reply)
}

/// Appends a free reply as targets, with the token that closes it.
pub(crate) fn push_reply(
    tokenizer: &Tokenizer,
    sample: &mut Sample,
    text: &str,
) -> Result<(), Error> {
    sample.push_targets(&tokenizer.encode(text)?);
    sample.push_targets(tokenizer.closing_token()?.as_slice());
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
        assert_eq!(prefilled("<think>\n\n</think>\n\n", THINK), "<think>\n\n");
        assert_eq!(prefilled("<think>\n\n</think>\n\n", ANSWER), "<think>\n\n</think>\n\n<answer>");
    }
}
