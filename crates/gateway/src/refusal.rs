//! Errors, in the form that OpenAI's clients read.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::Refused;

const TOO_LONG: &str = "context_length_exceeded";
const UNSUPPORTED: &str = "unsupported_parameter";
const TOO_MANY: &str = "episode_limit_exceeded";

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    status: StatusCode,
    code: &'static str,
    param: Option<String>,
    message: String,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self { status, code, param: None, message: format!("{:.1000}", message.to_string()) }
    }

    fn of(param: &str, code: &'static str, problem: impl std::fmt::Display) -> Self {
        let param = format!("{param:.100}");
        let refusal = Self::new(StatusCode::BAD_REQUEST, code, format!("`{param}`: {problem}"));
        Self { param: Some(param), ..refusal }
    }

    pub(crate) fn invalid(param: &str, problem: impl std::fmt::Display) -> Self {
        Self::of(param, "invalid_value", problem)
    }

    pub(crate) fn unsupported(param: &str, remedy: impl std::fmt::Display) -> Self {
        Self::of(param, UNSUPPORTED, remedy)
    }

    pub(crate) fn too_long(found: &str, most: usize) -> Self {
        let problem = format!(
            "this model's maximum context length is {most} tokens, and the messages have {found}; shorten them"
        );
        Self::of("messages", TOO_LONG, problem)
    }

    pub(crate) fn too_many(most: usize) -> Self {
        let problem =
            format!("an episode may have {most} replies; end it sooner, or raise rollout.turns");
        Self::new(StatusCode::BAD_REQUEST, TOO_MANY, problem)
    }

    pub(crate) fn unauthorised() -> Self {
        Self::new(
            StatusCode::UNAUTHORIZED,
            "invalid_api_key",
            "the API key is missing, or is not valid at this address",
        )
    }

    pub(crate) fn failed(problem: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "server_error", problem)
    }

    pub(crate) fn cause(&self) -> Refused {
        match (self.code, &self.param) {
            (TOO_LONG, _) => Refused::TooLong,
            (TOO_MANY, _) => Refused::TooMany,
            (UNSUPPORTED, Some(name)) => Refused::Request(format!(
                "{}, or add ignore = [\"{name}\"] to the agent's settings",
                self.message
            )),
            _ => Refused::Request(self.message.clone()),
        }
    }

    pub(crate) fn body(&self) -> Value {
        let kind = match self.status.as_u16() {
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}})
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(self.body())).into_response()
    }
}

/// A template or a tokenizer refuses a request for its messages.
impl From<lm::Error> for Refusal {
    fn from(error: lm::Error) -> Self {
        if error.is_input() { Self::invalid("messages", error) } else { Self::failed(error) }
    }
}
