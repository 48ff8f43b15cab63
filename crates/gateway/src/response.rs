//! A completion and its chunks, as JSON.

use std::time::{SystemTime, UNIX_EPOCH};

use lm::{Seed, Target, Tokenizer};
use serde_json::{Value, json};

use crate::reading::Said;

/// What every object of one response begins with.
pub(crate) struct Head {
    id: String,
    model: String,
    created: u64,
}

impl Head {
    pub(crate) fn new(id: u64, model: String) -> Self {
        Self { id: format!("chatcmpl-{id:016x}"), model, created: now() }
    }

    pub(crate) fn completion(&self, choices: Vec<Value>, usage: Value) -> Value {
        self.object("chat.completion", choices, usage)
    }

    pub(crate) fn chunk(&self, choice: Option<Value>, usage: Value) -> Value {
        self.object("chat.completion.chunk", Vec::from_iter(choice), usage)
    }

    fn object(&self, kind: &str, choices: Vec<Value>, usage: Value) -> Value {
        json!({"id": self.id, "object": kind, "created": self.created, "model": self.model, "choices": choices, "usage": usage})
    }
}

pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

pub(crate) fn usage(prompt: usize, replies: usize) -> Value {
    json!({"prompt_tokens": prompt, "completion_tokens": replies, "total_tokens": prompt + replies})
}

/// Calls get their ids from `seed`, since a template may show them to the model.
pub(crate) fn message(said: &Said, seed: Seed) -> Value {
    let content = Some(said.content).filter(|content| !content.is_empty() || said.calls.is_empty());
    let mut message = json!({"role": "assistant", "content": content});
    if !said.thought.is_empty() {
        message["reasoning_content"] = said.thought.into();
    }
    let call = |((name, arguments), index): (&(String, String), u64)| {
        let id = format!("call_{:016x}", seed.named("call").at(index).bits());
        json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
    };
    if !said.calls.is_empty() {
        message["tool_calls"] = said.calls.iter().zip(0..).map(call).collect();
    }
    message
}

/// Of `tokens`, which begin at position `first` of their sample. A token that was forced is certain.
pub(crate) fn logprobs(
    tokenizer: &Tokenizer,
    (first, tokens): (usize, &[u32]),
    targets: &[Target],
) -> Value {
    // Some tokenizers drop the space that a text begins with, so each token is decoded after another.
    let before = tokenizer.encode("a").unwrap_or_default();
    let entry = |&(token, log_prob): &(u32, f32)| {
        let text = tokenizer.decode(&[&before[..], &[token]].concat()).unwrap_or_default();
        let text = text.strip_prefix('a').unwrap_or(&text);
        let bytes = (!text.contains(char::REPLACEMENT_CHARACTER)).then_some(text.as_bytes());
        json!({"token": text, "logprob": log_prob, "bytes": bytes})
    };
    let content = (first..).zip(tokens).filter(|(_, token)| !tokenizer.is_end(**token)).map(
        |(position, &token)| {
            let target = targets.binary_search_by_key(&position, |target| target.position).ok();
            let known = target.and_then(|place| targets[place].alternatives.split_first());
            let mut own = entry(known.map_or(&(token, 0.0), |(own, _)| own));
            own["top_logprobs"] =
                known.into_iter().flat_map(|(_, likeliest)| likeliest).map(entry).collect();
            own
        },
    );
    json!({"content": Vec::from_iter(content), "refusal": null})
}
