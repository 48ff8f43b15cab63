//! The body of a chat completion request, checked.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use axum::http::StatusCode;
use lm::{Message, Sampling};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::refusal::Refusal;

/// These serve a provider's records, prices and caches, or are hints that a model may ignore.
const WITHOUT_EFFECT: [&str; 11] = [
    "metadata",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "reasoning_effort",
    "safety_identifier",
    "service_tier",
    "store",
    "user",
    "verbosity",
];
const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", "tool"];
/// The most strings in a list of stops, of choices or of tools, and the most bytes in each.
const MOST_STRINGS: usize = 256;

pub(crate) struct Asked {
    pub model: Option<String>,
    pub messages: Vec<Message>,
    pub tools: Vec<Value>,
    pub template: Map<String, Value>,
    pub stream: bool,
    pub streams_usage: bool,
    pub options: Options,
}

/// What bears on the replies, beside their prompt.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub n: usize,
    pub max_tokens: Option<usize>,
    pub temperature: Option<f32>,
    pub sampling: Sampling,
    pub seed: Option<u64>,
    pub stop: Vec<String>,
    /// The only replies allowed, if there are any.
    pub choices: Vec<String>,
    /// The tools that a reply may call.
    pub callable: Vec<String>,
    pub must_call: bool,
    pub calls_once: bool,
}

struct Fields(Map<String, Value>);

impl Fields {
    fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Refusal> {
        let value = self.0.shift_remove(name).map(serde_json::from_value);
        value.transpose().map_err(|error| Refusal::invalid(name, error))
    }

    fn number<T: DeserializeOwned + PartialOrd + Display>(
        &mut self,
        name: &str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, Refusal> {
        match self.take(name)? {
            Some(number) if !range.contains(&number) => Err(Refusal::invalid(
                name,
                format!("must be from {} to {}", range.start(), range.end()),
            )),
            number => Ok(number),
        }
    }

    /// An option that is taken only at the value that changes nothing.
    fn only(&mut self, name: &str, usual: Value, remedy: &str) -> Result<(), Refusal> {
        match self.0.shift_remove(name) {
            Some(value) if value != usual => Err(Refusal::unsupported(name, remedy)),
            _ => Ok(()),
        }
    }

    fn sampling(&mut self, vocabulary: usize) -> Result<Sampling, Refusal> {
        let mut sampling = Sampling::default();
        let top_k = self.number("top_k", -1..=i32::MAX)?;
        sampling.top_k = top_k.filter(|&count| count > 0).map(|count| count as usize);
        sampling.top_p = self.number("top_p", 0.0..=1.0)?.filter(|&share| share < 1.0);
        sampling.min_p = self.number("min_p", 0.0..=1.0)?.filter(|&share| share > 0.0);
        sampling.presence_penalty =
            self.number("presence_penalty", -2.0..=2.0)?.unwrap_or_default();
        sampling.frequency_penalty =
            self.number("frequency_penalty", -2.0..=2.0)?.unwrap_or_default();
        sampling.logit_bias = self.take::<BTreeMap<_, _>>("logit_bias")?.unwrap_or_default();
        if sampling
            .logit_bias
            .iter()
            .any(|(&token, bias)| token as usize >= vocabulary || bias.abs() > 100.0)
        {
            let problem = format!(
                "must map this model's tokens, which are below {vocabulary}, to numbers from -100 to 100"
            );
            return Err(Refusal::invalid("logit_bias", problem));
        }
        sampling.alternatives = match (self.take("logprobs")?, self.number("top_logprobs", 0..=20)?)
        {
            (Some(true), count) => Some(count.unwrap_or(0)),
            (_, Some(1..)) => {
                return Err(Refusal::invalid("top_logprobs", "needs `logprobs` to be true"));
            }
            _ => None,
        };
        Ok(sampling)
    }
}

impl Asked {
    /// Reads a body as if it lacked the options in `ignored`.
    pub(crate) fn read(
        body: &[u8],
        ignored: &[String],
        vocabulary: usize,
    ) -> Result<Self, Refusal> {
        let mut fields = Fields(serde_json::from_slice(body).map_err(|error| {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                "invalid_json",
                format!("the body must be a JSON object: {error}"),
            )
        })?);
        fields.0.retain(|name, value| {
            !(value.is_null() || ignored.contains(name) || WITHOUT_EFFECT.contains(&name.as_str()))
        });

        let messages: Vec<Message> = fields.take("messages")?.unwrap_or_default();
        if messages.is_empty()
            || messages.iter().any(|message| !ROLES.contains(&message.role.as_str()))
        {
            let problem = format!(
                "needs at least one message, and each must have a role among {}",
                ROLES.join(", ")
            );
            return Err(Refusal::invalid("messages", problem));
        }
        let tools: Vec<Value> = fields.take("tools")?.unwrap_or_default();
        let (callable, must_call) = callable(&tools, fields.take("tool_choice")?)?;
        let stop = fields
            .take::<Value>("stop")?
            .map(|stop| if stop.is_string() { json!([stop]) } else { stop });
        let choices = fields.take::<Map<_, _>>("structured_outputs")?.map(|forms| {
            match forms.get("choice") {
                Some(choices)
                    if forms.len() == 1 && *choices != json!([]) && callable.is_empty() =>
                {
                    Ok(choices.clone())
                }
                _ => Err(Refusal::unsupported(
                    "structured_outputs",
                    "only a list under `choice` is offered, and not beside tools",
                )),
            }
        });
        let cap = |fields: &mut Fields, name| fields.number(name, 1..=usize::MAX);
        let options = Options {
            n: fields.number("n", 1..=64)?.unwrap_or(1),
            max_tokens: cap(&mut fields, "max_completion_tokens")?
                .or(cap(&mut fields, "max_tokens")?),
            temperature: fields.number("temperature", 0.0..=2.0)?,
            sampling: fields.sampling(vocabulary)?,
            seed: fields.take::<i128>("seed")?.map(|seed| seed as u64),
            stop: strings("stop", stop)?,
            choices: strings("structured_outputs", choices.transpose()?)?,
            calls_once: fields.take("parallel_tool_calls")? == Some(false),
            callable,
            must_call,
        };
        fields.only(
            "response_format",
            json!({"type": "text"}),
            "only text is offered; for JSON, name a tool in `tool_choice` (in LangChain, method=\"function_calling\")",
        )?;
        fields.only("modalities", json!(["text"]), "only text is offered; remove it")?;
        let asked = Self {
            model: fields.take::<String>("model")?.map(|name| format!("{name:.256}")),
            template: fields.take("chat_template_kwargs")?.unwrap_or_default(),
            stream: fields.take("stream")?.unwrap_or_default(),
            streams_usage: fields
                .take::<Value>("stream_options")?
                .is_some_and(|options| options["include_usage"] == true),
            messages,
            tools,
            options,
        };
        match fields.0.keys().next() {
            Some(name) => {
                Err(Refusal::unsupported(name, "this server has no such option; remove it"))
            }
            None => Ok(asked),
        }
    }
}

impl Options {
    /// The first option under which tokens would not be drawn as a loss takes them to be.
    pub(crate) fn biasing(&self) -> Option<&'static str> {
        let sampling = &self.sampling;
        let options = [
            ("temperature", self.temperature.is_some_and(|temperature| temperature < 0.01)),
            ("top_p", sampling.top_p.is_some()),
            ("top_k", sampling.top_k.is_some()),
            ("min_p", sampling.min_p.is_some()),
            ("presence_penalty", sampling.presence_penalty != 0.0),
            ("frequency_penalty", sampling.frequency_penalty != 0.0),
            ("logit_bias", !sampling.logit_bias.is_empty()),
        ];
        options.into_iter().find_map(|(name, is_set)| is_set.then_some(name))
    }
}

fn strings(name: &str, list: Option<Value>) -> Result<Vec<String>, Refusal> {
    let fits = |list: &Vec<String>| {
        list.len() <= MOST_STRINGS
            && list.iter().all(|text| (1..=MOST_STRINGS).contains(&text.len()))
    };
    let problem =
        || format!("must hold up to {MOST_STRINGS} strings, of 1 to {MOST_STRINGS} bytes each");
    let list = serde_json::from_value(list.unwrap_or(json!([]))).ok();
    list.filter(fits).ok_or_else(|| Refusal::invalid(name, problem()))
}

/// The names of the tools that `choice` allows, and whether one must be called.
fn callable(tools: &[Value], choice: Option<Value>) -> Result<(Vec<String>, bool), Refusal> {
    let names = |param: &str, tools: &[Value]| {
        let is_plain =
            |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        let names: Option<Vec<_>> =
            tools.iter().map(|tool| tool["function"]["name"].as_str().filter(is_plain)).collect();
        let problem = "each tool must be a `function` with a `name` of letters, digits, dots, dashes and underscores";
        strings(param, Some(names.ok_or_else(|| Refusal::invalid(param, problem))?.into()))
    };
    let (all, choice) = (names("tools", tools)?, choice.unwrap_or("auto".into()));
    let allowed = &choice["allowed_tools"];
    let (chosen, must_call) = match (choice.as_str(), allowed["tools"].as_array()) {
        (Some("none"), _) => (Vec::new(), false),
        (Some(mode @ ("auto" | "required")), _) => (all.clone(), mode == "required"),
        (Some(_), _) => {
            return Err(Refusal::invalid(
                "tool_choice",
                "must be none, auto, required or a function",
            ));
        }
        (None, Some(tools)) => (names("tool_choice", tools)?, allowed["mode"] == "required"),
        (None, None) => (names("tool_choice", std::slice::from_ref(&choice))?, true),
    };
    if must_call && chosen.is_empty() || chosen.iter().any(|name| !all.contains(name)) {
        return Err(Refusal::invalid("tool_choice", "asks for a tool that `tools` does not have"));
    }
    Ok((chosen, must_call))
}
