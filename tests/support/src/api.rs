//! A bare client of an OpenAI-compatible API, which hides no status and retries nothing.

use serde_json::Value;
use ureq::http::Response;
use ureq::{Agent, Body};

/// A base URL with its key.
pub struct Api {
    agent: Agent,
    url: String,
    authorisation: String,
}

impl Api {
    /// `url` ends in `/v1`.
    pub fn new(url: &str, key: &str) -> Self {
        let agent = Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        Self { agent, url: url.into(), authorisation: format!("Bearer {key}") }
    }

    /// The status and the body at `path`, under the base.
    pub fn get(&self, path: &str) -> (u16, String) {
        read(
            self.agent
                .get(format!("{}/{path}", self.url))
                .header("Authorization", &self.authorisation)
                .call(),
        )
    }

    /// The same for a chat completion. The status is 0 if there is no answer.
    pub fn post(&self, body: &str) -> (u16, String) {
        let request = self.agent.post(format!("{}/chat/completions", self.url));
        read(
            request
                .header("Authorization", &self.authorisation)
                .content_type("application/json")
                .send(body),
        )
    }

    /// A chat completion that must succeed.
    #[track_caller]
    pub fn chat(&self, body: &Value) -> Value {
        let (status, text) = self.post(&body.to_string());
        assert_eq!(status, 200, "{text}");
        serde_json::from_str(&text).unwrap()
    }
}

fn read(response: Result<Response<Body>, ureq::Error>) -> (u16, String) {
    let read = response.and_then(|mut response| {
        Ok((response.status().as_u16(), response.body_mut().read_to_string()?))
    });
    read.unwrap_or_else(|error| (0, error.to_string()))
}
