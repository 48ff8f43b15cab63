//! A model's own tokenizer and chat template.

use std::collections::BTreeMap;
use std::fmt::Display;

use chat::Message;
use serde_json::{Map, Value, json};

use crate::Error;
use crate::template::{DEFAULT, TOOL_USE, Templates};

/// Turns text and chats into a model's token ids, and back.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    templates: Templates,
    delimiters: Vec<String>,
    end_tokens: Vec<u32>,
}

impl Tokenizer {
    /// `settings` is `tokenizer_config.json`, and `templates` the separate files that override it.
    pub(crate) fn new(
        definition: &str,
        settings: &Value,
        templates: BTreeMap<&'static str, &str>,
        mut end_tokens: Vec<u32>,
    ) -> Result<Self, String> {
        let mut inner = tokenizers::Tokenizer::from_bytes(definition).map_err(|e| e.to_string())?;
        inner.with_padding(None).with_truncation(None).map_err(|e| e.to_string())?;
        let text = |value: &Value| value.as_str().or(value["content"].as_str()).map(Value::from);
        let names = settings.as_object().into_iter().flatten();
        let named: Map<_, _> = names
            .filter(|(key, _)| key.ends_with("_token"))
            .filter_map(|(key, token)| Some((key.clone(), text(token)?)))
            .collect();
        end_tokens.extend(named.get("eos_token").and_then(|eos| inner.token_to_id(eos.as_str()?)));
        let added = inner.get_added_tokens_decoder().into_values().filter(|token| token.special);
        let mut delimiters: Vec<_> = added.map(|token| token.content).collect();
        delimiters.sort();

        let listed = &settings["chat_template"];
        let in_settings = |name| match listed.as_array() {
            Some(all) => {
                Some((name, all.iter().find(|entry| entry["name"] == name)?["template"].as_str()?))
            }
            None => Some((DEFAULT, listed.as_str()?)),
        };
        let in_settings = [DEFAULT, TOOL_USE].into_iter().filter_map(in_settings).collect();
        let templates =
            Templates::new(if templates.is_empty() { in_settings } else { templates }, named)
                .map_err(|error| format!("the chat template: {error}"))?;
        Ok(Self { inner, templates, delimiters, end_tokens })
    }

    /// The ids of `text`, with no tokens added around it.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>, Error> {
        self.ids(text, false)
    }

    /// The ids of `text` as a document: with the start token, for models that add one.
    pub fn encode_document(&self, text: &str) -> Result<Vec<u32>, Error> {
        self.ids(text, true)
    }

    fn ids(&self, text: &str, wrapped: bool) -> Result<Vec<u32>, Error> {
        Ok(self.inner.encode_fast(text, wrapped).map_err(failed)?.get_ids().to_vec())
    }

    /// The text of `tokens`, special ones included.
    pub fn decode(&self, tokens: &[u32]) -> Result<String, Error> {
        self.inner.decode(tokens, false).map_err(failed)
    }

    /// A decoder for one token after another. It gives the text that each completes, which is none
    /// inside a character.
    pub fn decode_stream(&self) -> impl FnMut(u32) -> Result<String, Error> + Send {
        let mut stream = self.inner.decode_stream(false);
        move |token| Ok(stream.step(token).map_err(failed)?.unwrap_or_default())
    }

    /// Whether the chat template's source has `text`, such as the name of a variable.
    pub fn template_mentions(&self, text: &str) -> bool {
        self.templates.mention(text)
    }

    /// Whether `token` ends a reply.
    pub fn is_end(&self, token: u32) -> bool {
        self.end_tokens.contains(&token)
    }

    /// Whether every token has the same id in both.
    pub fn has_vocabulary_of(&self, other: &Self) -> bool {
        self.inner.get_vocab(true) == other.inner.get_vocab(true)
    }

    pub(crate) fn has_template(&self) -> bool {
        self.templates.exist()
    }

    /// The chat as the model's template lays it out, up to where the assistant's reply begins.
    ///
    /// A message cannot pose as another speaker: a special token's text inside one is broken by a
    /// zero-width space.
    pub fn chat(&self, messages: &[Message]) -> Result<String, Error> {
        self.chat_with(messages, &Map::new())
    }

    /// Like [`chat`](Self::chat), with further variables for the template, such as `tools` or
    /// `enable_thinking`. One that the template never mentions is an error.
    pub fn chat_with(
        &self,
        messages: &[Message],
        variables: &Map<String, Value>,
    ) -> Result<String, Error> {
        let variables =
            variables.iter().map(|(name, value)| (name.clone(), self.defused_within(value)));
        self.templates.render(self.defused_within(&json!(messages)), variables.collect())
    }

    /// What the template puts after a reply: its closing, `more` messages, and the start of the next.
    pub fn chat_after_reply(
        &self,
        more: &[Message],
        variables: &Map<String, Value>,
    ) -> Result<String, Error> {
        const REPLY: &str = "\u{e000}reply\u{e000}";
        let chat = [&[Message::new("user", "-"), Message::new("assistant", REPLY)], more].concat();
        let text = self.chat_with(&chat, variables)?;
        let problem = "the chat template drops replies; show the model one turn at a time";
        Ok(text.split_once(REPLY).ok_or_else(|| Error::Request(problem.into()))?.1.into())
    }

    /// `sampled`, which ends in a reply, followed by the ids of such a text. The reply is closed once,
    /// whether or not the model gave its end token.
    pub fn extended(&self, sampled: &[u32], after_reply: &str) -> Result<Vec<u32>, Error> {
        let joint = self.encode(after_reply)?;
        let is_closed =
            sampled.last().is_some_and(|last| self.is_end(*last) && joint.first() == Some(last));
        Ok([sampled, &joint[usize::from(is_closed)..]].concat())
    }

    /// The token by which the template closes a reply, if that is one that ends sampling.
    pub fn closing_token(&self) -> Result<Option<u32>, Error> {
        let after =
            self.encode(&self.chat_after_reply(&[Message::new("user", "-")], &Map::new())?)?;
        Ok(after.first().copied().filter(|&token| self.is_end(token)))
    }

    fn defused_within(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.defused(text).into(),
            Value::Array(items) => items.iter().map(|item| self.defused_within(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(k, v)| (self.defused(k), self.defused_within(v))).collect()
            }
            plain => plain.clone(),
        }
    }

    /// `text` with each special token's name broken, so that it stays text.
    pub fn defused(&self, text: &str) -> String {
        let present = self.delimiters.iter().filter(|delimiter| text.contains(*delimiter));
        present.fold(text.to_owned(), |text, delimiter| {
            let (first, rest) = delimiter.split_at(delimiter.ceil_char_boundary(1));
            text.replace(delimiter, &format!("{first}\u{200b}{rest}"))
        })
    }
}

pub(crate) fn failed(error: impl Display) -> Error {
    Error::Request(format!("the tokenizer failed: {error}"))
}
