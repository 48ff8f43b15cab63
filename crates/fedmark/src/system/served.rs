//! A served model that must finish each reply, since one that is cut off has no answer to grade.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chat::Message;
use endpoint::{Client, Endpoint, Error as ClientError, Request, Try};

use crate::types::{Error, Result, failed};

/// The caps on a reply's tokens that are tried where the settings give none. A short answer is
/// charged little against a round's tokens, and a reasoning model still gets room to think.
pub(crate) const CAPS: [usize; 4] = [128, 512, 2048, 8192];

type Built = Result<ServedModel, ClientError>;

/// How a request ended, where asking again would end it alike.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Said {
    Text(String),
    /// The model declined, or a filter stopped it.
    Refused,
    /// The prompt overflows the model's context.
    TooLong,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Failure {
    Server(#[from] ClientError),
    Meter(#[from] Error),
}

pub(crate) struct ServedModel {
    client: Client,
    caps: Vec<usize>,
    /// Where in `caps` a request begins: at the last that one has needed.
    first: AtomicUsize,
    /// The table whose `max_tokens` gives the cap.
    table: &'static str,
}

impl ServedModel {
    pub(crate) fn new(endpoint: &Endpoint, table: &'static str, cap: Option<usize>) -> Built {
        let caps = cap.map_or(CAPS.into(), |cap| vec![cap]);
        Ok(Self { client: Client::new(endpoint)?, caps, first: 0.into(), table })
    }

    /// The whole reply at temperature 0. `meter` hears of every try, and of its cap.
    pub(crate) fn reply(
        &self,
        messages: Vec<Message>,
        mut meter: impl FnMut(Try, usize) -> Result<()>,
    ) -> Result<Said> {
        let mut request = Request::new(messages, 0);
        for (place, &cap) in self.caps.iter().enumerate().skip(self.first.load(Relaxed)) {
            request.max_tokens = cap;
            let said = match self.client.complete_metered(&request, |event| Ok(meter(event, cap)?))
            {
                Ok(said) if said.refused => return Ok(Said::Refused),
                Ok(said) => said,
                Err(Failure::Server(error)) if error.is_too_long() => return Ok(Said::TooLong),
                Err(Failure::Server(error)) => return Err(error.into()),
                Err(Failure::Meter(error)) => return Err(error),
            };
            if !said.cut_off {
                self.first.fetch_max(place, Relaxed);
                return Ok(Said::Text(said.text));
            }
        }
        let (cap, table) = (request.max_tokens, self.table);
        let remedy = format!("raise `{table}.max_tokens`, or choose a model that ends its replies");
        Err(failed!("a reply was cut off at {cap} tokens, so it cannot be graded; {remedy}"))
    }
}
