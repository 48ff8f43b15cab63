//! What a server offers, and its limits.

use serde_json::{Map, Value};

/// What a server offers, and its limits.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The name that `/v1/models` lists. A request may give any.
    pub name: String,
    /// What clients must send as their API key. Without one, only loopback is served.
    pub key: Option<String>,
    /// The most tokens in a prompt and its reply, unless the model takes fewer.
    pub context_tokens: usize,
    /// The most tokens in a reply, whatever a request asks for.
    pub reply_tokens: usize,
    /// Replies that are sampled together. The cache holds as many contexts.
    pub batch: usize,
    /// Requests that may be open at once. Further ones get status 429.
    pub queue: usize,
    /// Variables for the chat template, which a request's `chat_template_kwargs` override.
    pub template: Map<String, Value>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: "model".into(),
            key: None,
            context_tokens: 8192,
            reply_tokens: usize::MAX,
            batch: 32,
            queue: 256,
            template: Map::new(),
        }
    }
}
