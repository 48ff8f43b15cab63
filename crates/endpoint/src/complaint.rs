//! What a server says when it gives no reply, in each provider's words.

use std::time::{Duration, SystemTime};

use serde_json::Value;
use ureq::http::HeaderMap;

use crate::request::Quirk;

/// In lower case, what a code or a message holds when the context is too short.
const TOO_LONG: [&str; 9] = [
    // OpenAI and Azure.
    "context_length_exceeded",
    "exceeds the context window",
    // Those, and vLLM.
    "maximum context length",
    "context length is only",
    "longer than the maximum model length",
    // llama.cpp.
    "exceed_context_size",
    "exceeds the available context size",
    // Gemini.
    "exceeds the maximum number of tokens",
    // Anthropic's models, behind a gateway.
    "prompt is too long",
];
/// What it holds when a parameter is not taken at all. A value out of range has none of these.
const UNSUPPORTED: [&str; 7] = [
    "unsupported",
    "not support",
    "unknown name",
    "unknown parameter",
    "unknown field",
    "unrecognized",
    "not permitted",
];

/// The body of a failed request.
pub(crate) struct Complaint {
    /// The server's own sentence. The rest of a body is never repeated: it may quote the key in a
    /// form that we would not recognise.
    pub(crate) message: Option<String>,
    /// The message, code, type and parameter, in lower case.
    words: String,
    /// Gemini asks for a pause here, and not in a header.
    delay: Option<Duration>,
}

impl Complaint {
    pub(crate) fn read(body: &Value) -> Self {
        // Gemini puts its error in a list.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| error.is_object()).unwrap_or(body);
        let places = [&error["message"], &body["error"], &body["detail"]];
        // A server built on FastAPI lists the fields that it refuses.
        let listed = body["detail"].as_array().or(body["message"]["detail"].as_array());
        let refusal = |it: &Value| format!("{}: {}. ", it["loc"], it["msg"].as_str().unwrap_or(""));
        let message = places.into_iter().find_map(Value::as_str).map(String::from);
        let message = message.or_else(|| Some(listed?.iter().map(refusal).collect()));

        let labels = ["code", "type", "param"].into_iter().filter_map(|key| error[key].as_str());
        let words = Vec::from_iter(labels.chain(message.as_deref())).join(" ").to_lowercase();
        let mut details = error["details"].as_array().into_iter().flatten();
        let delay = details.find_map(|it| seconds(it["retryDelay"].as_str()?.strip_suffix('s')?));
        Self { message, words, delay }
    }

    pub(crate) fn is_too_long(&self) -> bool {
        TOO_LONG.iter().any(|sign| self.words.contains(sign))
    }

    /// Gemini's messages speak of a quota for a limit per minute too, so only the code counts.
    pub(crate) fn is_out_of_quota(&self) -> bool {
        self.names("insufficient_quota")
    }

    /// Azure's or OpenAI's filter stopped the prompt.
    pub(crate) fn is_filtered(&self) -> bool {
        ["content_filter", "content_policy_violation"].iter().any(|code| self.names(code))
    }

    /// One of OpenAI's reasoning models spent all its tokens on thought.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.words.contains("max_tokens or model output limit was reached")
    }

    pub(crate) fn quirks(&self) -> Vec<Quirk> {
        let is_unsupported = UNSUPPORTED.iter().any(|sign| self.words.contains(sign));
        let is_shown = |&quirk: &Quirk| {
            self.names(quirk.field()) && (is_unsupported || quirk == Quirk::Signature)
        };
        Quirk::ALL.into_iter().filter(is_shown).collect()
    }

    /// The pause that the server asks for. The header in milliseconds is the more exact.
    pub(crate) fn retry_after(&self, headers: &HeaderMap) -> Option<Duration> {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let date = |name| httpdate::parse_http_date(header(name)?).ok();
        // The server's clock may differ from ours.
        let now = date("date").unwrap_or_else(SystemTime::now);
        (header("retry-after-ms").and_then(seconds).map(|pause| pause / 1000))
            .or_else(|| seconds(header("retry-after")?))
            .or_else(|| date("retry-after")?.duration_since(now).ok())
            .or(self.delay)
    }

    fn names(&self, name: &str) -> bool {
        self.words.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}
