//! Where a served model answers, and the checks on that.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use ureq::http::{HeaderName, Uri};

use crate::error::Error;

const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
const MAX_RETRIES: u32 = 20;
/// Fields of a request that have settings of their own, or that change the form of the reply.
const RESERVED: [&str; 9] = [
    "model",
    "messages",
    "tools",
    "max_tokens",
    "max_completion_tokens",
    "top_p",
    "top_k",
    "n",
    "stream",
];

/// Where a served model answers.
// Signed cards hold this, so a new key must be left out when it is unset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Endpoint {
    /// The base URL, such as `http://localhost:8000/v1`.
    pub url: String,
    /// The model's name on the server.
    pub model: String,
    /// The environment variable that holds the API key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_env: Option<String>,
    /// The key's header. By default `api-key` for Azure, else `Authorization`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_header: Option<String>,
    /// Seconds to wait for one reply.
    #[serde(default = "default_timeout")]
    pub timeout: f64,
    /// Retries after a temporary failure, at most 20.
    #[serde(default = "default_retries")]
    pub retries: u32,
    /// The top-p for sampling. By default, the server's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    /// The top-k for sampling (vLLM and llama.cpp). By default, the server's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top_k: Option<u32>,
    /// Extra request fields, such as `{ reasoning_effort = "low" }`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_body: Option<Map<String, Value>>,
}

impl Endpoint {
    /// An endpoint without a key, with a time-out of 120 seconds and 3 retries.
    pub fn new(url: impl Into<String>, model: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            model: model.into(),
            key_env: None,
            key_header: None,
            timeout: default_timeout(),
            retries: default_retries(),
            top_p: None,
            top_k: None,
            extra_body: None,
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let Self { timeout, retries, .. } = *self;
        let is_extra = |name: &&str| self.extra_body.iter().any(|it| it.contains_key(*name));
        Err(Error::settings(if !(timeout > 0.0 && timeout <= MAX_TIMEOUT_SECONDS) {
            format!("`timeout` is {timeout}; it must be above 0 and at most {MAX_TIMEOUT_SECONDS}")
        } else if retries > MAX_RETRIES {
            format!("`retries` is {retries}; it must be at most {MAX_RETRIES}")
        } else if let Some(top_p) = self.top_p.filter(|&it| !(it > 0.0 && it <= 1.0)) {
            format!("`top_p` is {top_p}; it must be above 0 and at most 1")
        } else if let Some(name) = RESERVED.into_iter().find(is_extra) {
            format!("`extra_body` may not set `{name}`, which other settings decide; remove it")
        } else {
            return Ok(());
        }))
    }

    /// The fields of a request that the user chose.
    pub(crate) fn chosen(&self) -> Map<String, Value> {
        let mut fields = self.extra_body.clone().unwrap_or_default();
        fields.insert("model".into(), self.model.as_str().into());
        fields.extend(self.top_p.map(|top_p| ("top_p".into(), top_p.into())));
        fields.extend(self.top_k.map(|top_k| ("top_k".into(), top_k.into())));
        fields
    }

    pub(crate) fn uri(&self) -> Result<Uri, Error> {
        const PATH: &str = "/chat/completions";
        let (base, query) = self.url.split_at(self.url.find('?').unwrap_or(self.url.len()));
        let base = base.trim_end_matches('/').trim_end_matches(PATH);
        let is_usable = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && base.contains("://")
                && uri.authority().is_some_and(|host| !host.as_str().contains('@'))
        };
        format!("{base}{PATH}{query}").parse().ok().filter(is_usable).ok_or_else(|| {
            Error::settings(
                "`url` must be an http or https address such as `http://localhost:8000/v1`, with \
                 no password in it; use `key_env` for a key",
            )
        })
    }

    pub(crate) fn header_for(&self, key: &str, uri: &Uri) -> Result<HeaderName, Error> {
        let is_azure = uri.host().is_some_and(|host| host.ends_with(".azure.com"))
            || uri.path().contains("/openai/deployments/")
            || uri.query().is_some_and(|it| it.split('&').any(|it| it.starts_with("api-version=")));
        // Azure takes an Entra ID token, which is a JWT, as others take a key.
        let is_token = key.starts_with("eyJ") && key.contains('.');
        let usual = if is_azure && !is_token { "api-key" } else { "authorization" };
        self.key_header.as_deref().unwrap_or(usual).parse().map_err(|_| {
            Error::settings("`key_header` must be the name of a header, such as `api-key`")
        })
    }
}

fn default_timeout() -> f64 {
    120.0
}

fn default_retries() -> u32 {
    3
}
