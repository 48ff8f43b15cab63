//! From a request's messages to the tokens of its prompt.

use std::collections::HashSet;
use std::sync::Arc;

use chat::calls::{self, CALL, CALL_END};
use lm::{Constraint, Message, Tokenizer};
use serde_json::{Map, Value, json};
use sha2::{Digest as _, Sha256};

use crate::asked::{Asked, Options};
use crate::refusal::Refusal;

/// A hash of a conversation up to one of its messages.
pub(crate) type Digest = [u8; 32];

const RESERVED: [&str; 3] = ["messages", "tools", "add_generation_prompt"];

pub(crate) struct Conversation<'a> {
    tokenizer: &'a Tokenizer,
    /// As the template takes them.
    messages: Vec<Message>,
    variables: Map<String, Value>,
    /// For a template that knows nothing of tools: what the system message says of them.
    tool_guide: Option<String>,
    /// One for each message.
    pub digests: Vec<Digest>,
}

/// All that a model sees before it writes a reply.
pub(crate) struct Prompt {
    pub tokens: Vec<u32>,
    /// The mark by which the template has opened a thought, if it has.
    pub opening: &'static str,
}

impl<'a> Conversation<'a> {
    pub(crate) fn new(
        tokenizer: &'a Tokenizer,
        asked: &Asked,
        defaults: &Map<String, Value>,
    ) -> Result<Self, Refusal> {
        if let Some(name) = RESERVED.iter().find(|name| asked.template.contains_key(**name)) {
            return Err(Refusal::invalid(
                "chat_template_kwargs",
                format!("`{name}` is set by the server; remove it"),
            ));
        }
        let mut variables = defaults.clone();
        variables.extend(asked.template.clone());
        variables.extend(
            (!asked.tools.is_empty()).then(|| ("tools".into(), asked.tools.clone().into())),
        );
        let messages = Vec::from_iter(asked.messages.iter().cloned().map(normalised));
        let first = Sha256::digest(json!(variables).to_string()).into();
        let digests = messages.iter().scan(first, |digest, message| {
            *digest = followed_by(digest, message);
            Some(*digest)
        });
        // Clients send one set of variables to every model.
        variables.retain(|name, _| tokenizer.template_mentions(name));
        let lacks_tools = !asked.tools.is_empty() && !variables.contains_key("tools");
        let tool_guide = lacks_tools.then(|| tool_guide(&asked.tools));
        Ok(Self { tokenizer, digests: digests.collect(), messages, variables, tool_guide })
    }

    /// The prompt. Given the ids of a reply and of all before it, and that reply's place among the
    /// messages, it goes on from those. A reply that is constrained gets no open thought.
    pub(crate) fn prompt(
        &self,
        earlier: Option<(usize, Arc<[u32]>)>,
        is_constrained: bool,
    ) -> Result<Prompt, Refusal> {
        let after = |(place, sampled): (usize, Arc<[u32]>)| {
            let more = self.shown(&self.messages[place + 1..]);
            Some((sampled, self.tokenizer.chat_after_reply(&more, &self.variables).ok()?))
        };
        let (sampled, mut text) = match earlier.and_then(after) {
            Some(extended) => extended,
            None => {
                let mut messages = self.shown(&self.messages);
                match (&self.tool_guide, &mut messages[0]) {
                    (None, _) => {}
                    (Some(guide), first) if first.role == "system" => {
                        first.content += &format!("\n\n{guide}")
                    }
                    (Some(guide), _) => messages.insert(0, Message::new("system", guide)),
                }
                ([].into(), self.tokenizer.chat_with(&messages, &self.variables)?)
            }
        };
        if is_constrained {
            text += chat::thought_closing(&text);
        }
        let tokens = self.tokenizer.extended(&sampled, &text)?;
        if tokens.is_empty() {
            return Err(Refusal::invalid("messages", "they hold no text"));
        }
        Ok(Prompt { tokens, opening: chat::open_thought(&text).unwrap_or_default() })
    }

    /// For a template that knows nothing of tools, calls become text, and their results the user's.
    fn shown(&self, messages: &[Message]) -> Vec<Message> {
        if self.tokenizer.template_mentions("tools") {
            return messages.to_vec();
        }
        let run = |run: &[Message]| {
            let mut message = run[0].clone();
            if message.role == "tool" {
                let result = |result: &Message| format!("The tool returned: {}", result.content);
                return Message::new("user", Vec::from_iter(run.iter().map(result)).join("\n"));
            }
            message.content =
                calls_of(&run[0]).fold(message.content, |text, call| calls::append(text, &call));
            message.fields.remove("tool_calls");
            message
        };
        messages.chunk_by(|a, b| a.role == "tool" && b.role == "tool").map(run).collect()
    }

    /// One of the options' choices, or the start of a call that they require, up to its first value.
    pub(crate) fn constraint(
        &self,
        options: &Options,
        tools: &[Value],
    ) -> Result<Option<Arc<Constraint>>, Refusal> {
        let tokenizer = self.tokenizer;
        let is_bare = self.tool_guide.is_none() && !tokenizer.template_mentions(CALL);
        let (before, label) = if is_bare {
            (String::new(), "parameters")
        } else {
            (format!("{CALL}\n"), "arguments")
        };
        let call = |name: &String| {
            let schema = tools
                .iter()
                .map(|tool| &tool["function"])
                .find(|function| function["name"] == **name);
            let schema = schema.map_or(&Value::Null, |function| &function["parameters"]);
            let start = match schema["required"][0].as_str().filter(|key| key.len() <= 64) {
                Some(key) => {
                    let quote =
                        if schema["properties"][key]["type"] == "string" { " \"" } else { "" };
                    format!(" {{{}:{quote}", tokenizer.defused(&json!(key).to_string()))
                }
                None if schema.is_null() || schema["properties"] == json!({}) => " {}".into(),
                None => String::new(),
            };
            format!("{before}{{\"name\": \"{name}\", \"{label}\":{start}")
        };
        let (texts, close): (Vec<_>, _) = match &options.choices[..] {
            _ if options.must_call => (options.callable.iter().map(call).collect(), None),
            [] => return Ok(None),
            choices => (
                choices.iter().map(|choice| tokenizer.defused(choice)).collect(),
                tokenizer.closing_token()?,
            ),
        };
        let items =
            texts.iter().map(|text| tokenizer.encode(text)).collect::<Result<Vec<_>, _>>()?;
        Ok(Some(Constraint::list(&items, &[], close.as_slice(), 1)?.into()))
    }
}

/// The digest of a conversation with one more message. Of a reply, only what it says counts, since
/// clients hand it back with other fields, spacing and order.
pub(crate) fn followed_by(digest: &Digest, message: &Message) -> Digest {
    let thought = ["reasoning_content", "reasoning"]
        .iter()
        .find_map(|name| message.fields.get(*name)?.as_str());
    let mut said = match message.role.as_str() {
        "assistant" => json!([
            message.content.trim(),
            thought.unwrap_or_default().trim(),
            Vec::from_iter(calls_of(message))
        ]),
        _ => json!(message),
    };
    said.sort_all_objects();
    Sha256::new_with_prefix(digest).chain_update(said.to_string()).finalize().into()
}

/// Templates know no `developer`, take a call's arguments as an object, and trip on an empty list of calls.
pub(crate) fn normalised(mut message: Message) -> Message {
    if message.role == "developer" {
        message.role = "system".into();
    }
    message.fields.retain(|name, value| name != "tool_calls" || *value != json!([]));
    let calls = message.fields.get_mut("tool_calls").and_then(Value::as_array_mut);
    for arguments in
        calls.into_iter().flatten().filter_map(|call| call.pointer_mut("/function/arguments"))
    {
        if let Some(object) =
            arguments.as_str().and_then(|text| serde_json::from_str::<Map<_, _>>(text).ok())
        {
            *arguments = object.into();
        }
    }
    message
}

fn calls_of(message: &Message) -> impl Iterator<Item = Value> {
    let calls = message.fields.get("tool_calls").and_then(Value::as_array).into_iter().flatten();
    calls.map(|call| json!({"name": call["function"]["name"], "arguments": call["function"]["arguments"]}))
}

/// Small models copy a schema that they are shown, so plain parameters are described in words.
fn tool_guide(tools: &[Value]) -> String {
    let mut guide = String::from("You have these tools.\n");
    let text = |value: &Value| value.as_str().map_or(String::new(), |text| format!(" {text}"));
    for function in tools.iter().map(|tool| &tool["function"]) {
        let schema = &function["parameters"];
        let required: HashSet<_> =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        guide +=
            &format!("{}:{}\n", text(&function["name"]).trim(), text(&function["description"]));
        for (name, parameter) in schema["properties"].as_object().into_iter().flatten() {
            let mut rest = parameter.as_object().cloned().unwrap_or_default();
            rest.retain(|key, value| {
                !(value.is_string() && ["type", "description", "title"].contains(&key.as_str()))
            });
            let need = if required.contains(name.as_str()) { "required" } else { "optional" };
            let rest = if rest.is_empty() { String::new() } else { format!(" {}", json!(rest)) };
            guide += &format!(
                "- {name} ({need}{}){}{rest}\n",
                text(&parameter["type"]),
                text(&parameter["description"])
            );
        }
        guide.extend(schema.get("$defs").map(|definitions| format!("$defs: {definitions}\n")));
    }
    format!(
        "{guide}To call one, write {CALL}, then JSON with its \"name\" and its \"arguments\", then {CALL_END}."
    )
}
