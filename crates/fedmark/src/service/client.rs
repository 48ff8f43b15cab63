//! Talking to a service without trusting it: each answer is checked against the operator's key.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::Agent;

use super::wire::{Head, Read};
use crate::ledger::now;
use crate::log::{Checkpoint, Receipt, proves_consistency};
use crate::protocol::{Card, Entry, Event, Handover};
use crate::types::{Digest, Error, Fault, FaultKind, PublicKey, Result, SecretKey};
use crate::types::{canonical, failed, require, to_json};

const MAX_ANSWER_BYTES: u64 = 1 << 30;
const TIMEOUT: Duration = Duration::from_secs(300);
/// How often a request that came too fast is repeated, a second apart.
const RETRIES: usize = 5;

type Sent = Result<ureq::http::Response<ureq::Body>, ureq::Error>;

/// A connection to one market's service.
pub struct Client {
    agent: Agent,
    url: String,
    pub(super) head: Head,
    /// The operator's keys in turn.
    operators: Vec<PublicKey>,
}

impl Client {
    /// Fetches the ledger's head from the service at `url`. With `operator`, one of the operator's
    /// keys, a service that cannot sign for that key is refused; without, its word is taken.
    pub fn connect(url: &str, operator: Option<PublicKey>) -> Result<Self> {
        let is_url = url.starts_with("http://") || url.starts_with("https://");
        require!(
            is_url,
            Invalid,
            "`{url}` is not a service; write one such as http://127.0.0.1:7878"
        );
        let (agent, url) = (agent(url)?, url.trim_end_matches('/').to_owned());
        let head: Head = exchange(&url, || agent.get(format!("{url}/v1/head")).call())?;

        let mut operators = vec![head.operator];
        let is_linked = head.handovers.iter().all(|handover| {
            let is_next = operators.last() == Some(&handover.rotation.body.old);
            operators.push(handover.rotation.body.new);
            is_next && handover.is_authentic()
        });
        let client = Self { agent, url, head, operators };
        let is_signed = is_linked && client.head.checkpoint.is_signed_by(client.operator());
        client.expect(is_signed, "its checkpoint is not signed by its operator")?;
        let is_known = operator.is_none_or(|key| client.operators.contains(&key));
        client.expect(is_known, "it is run under another operator's key")?;
        Ok(client)
    }

    /// The key that signs the ledger now.
    pub fn operator(&self) -> PublicKey {
        self.operators[self.operators.len() - 1]
    }

    /// Checks that the ledger has only grown since `earlier`.
    pub fn require_extends(&self, earlier: &Checkpoint) -> Result<()> {
        let is_signed = self.operators.iter().any(|&key| earlier.is_signed_by(key));
        let is_own = is_signed && earlier.origin == self.head.checkpoint.origin;
        self.expect(is_own, "your checkpoint is of another ledger")?;
        self.expect(earlier.size <= self.head.checkpoint.size, "its ledger is cut off")?;
        self.require_consistent(earlier, &self.head.checkpoint)
    }

    fn require_consistent(&self, old: &Checkpoint, new: &Checkpoint) -> Result<()> {
        let path = format!("/v1/consistency/{}/{}", old.size, new.size);
        let proof: Vec<Digest> = if old.size < new.size { self.get(&path, None)? } else { vec![] };
        self.expect(proves_consistency(old.head(), new.head(), &proof), "its ledger was rewritten")
    }

    /// Replaces a seller's or an auditor's key `old` with `new`.
    pub fn rotate(&self, old: &SecretKey, new: &SecretKey) -> Result<Receipt> {
        let handover = Handover::sign(self.card(None)?.0, old, new);
        self.post("/v1/rotations", &handover, Event::Rotation(handover.clone()))
    }

    /// The hash and the card of a round, by default the latest.
    pub(super) fn card(&self, round: Option<usize>) -> Result<(Digest, Card)> {
        let round = round.unwrap_or(self.head.rounds);
        let receipt = self.get(&format!("/v1/rounds/{round}/card"), None)?;
        match self.open(&[receipt])?.pop().map(|entry| entry.event) {
            Some(Event::Card(card)) if card.body.round == round => Ok((card.digest(), card.body)),
            _ => Err(self.distrust("it sent something other than the round's card")),
        }
    }

    /// The entries of `receipts`, once it is proved that the ledger of [`connect`](Self::connect)
    /// has grown to hold them.
    pub(super) fn open(&self, receipts: &[Receipt]) -> Result<Vec<Entry>> {
        let (mut checked, mut entries) = (&self.head.checkpoint, Vec::new());
        for receipt @ Receipt { checkpoint, .. } in receipts {
            let is_own = checkpoint.origin == checked.origin;
            let is_signed = is_own && checkpoint.is_signed_by(self.operator());
            self.expect(is_signed && receipt.is_included(), "a receipt does not verify")?;
            self.require_consistent(checked, checkpoint)?;
            checked = checkpoint;
            let entry = Entry::parse(&receipt.entry);
            entries.push(entry.map_err(|fault| self.distrust(&format!("an entry: {fault}")))?);
        }
        Ok(entries)
    }

    pub(super) fn get<T: DeserializeOwned>(&self, path: &str, by: Option<&SecretKey>) -> Result<T> {
        exchange(&self.url, || {
            let request = self.agent.get(format!("{}{path}", self.url));
            let read = Read { origin: &self.head.checkpoint.origin, path, time: now() };
            match by {
                Some(key) => request.header("authorization", read.sign(key)).call(),
                None => request.call(),
            }
        })
    }

    /// Sends a write, and checks that the receipt is for the entry that is `due`.
    pub(super) fn post(&self, path: &str, body: &impl Serialize, due: Event) -> Result<Receipt> {
        let body = to_json(body);
        let (size, most) = (body.len(), self.head.max_bytes);
        require!(
            size <= most,
            TooLarge,
            "this is {size} bytes, and the service takes {most}; split it"
        );
        let receipt: Receipt = send(&self.agent, &self.url, path, &body)?;
        let entries = self.open(std::slice::from_ref(&receipt))?;
        let is_same = canonical(&entries[0].event) == canonical(&due);
        self.expect(is_same, "the receipt is for something else").map(|()| receipt)
    }

    pub(super) fn expect(&self, holds: bool, otherwise: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.distrust(otherwise)) }
    }

    pub(super) fn distrust(&self, reason: &str) -> Error {
        failed!("{} cannot be trusted: {reason}", self.url)
    }
}

/// It follows no redirect, so a signed request goes only where the user sent it.
pub(super) fn agent(url: &str) -> Result<Agent> {
    ::endpoint::agent(url, TIMEOUT).map_err(|error| Error::at(url, error))
}

pub(super) fn send<T: DeserializeOwned>(
    by: &Agent,
    url: &str,
    path: &str,
    json: &str,
) -> Result<T> {
    exchange(url, || by.post(format!("{url}{path}")).content_type("application/json").send(json))
}

fn exchange<T: DeserializeOwned>(url: &str, send: impl Fn() -> Sent) -> Result<T> {
    let unreachable = |error| failed!("cannot reach {url}: {error}");
    let mut response = send().map_err(unreachable)?;
    for _ in 0..RETRIES {
        if response.status() == 429 {
            std::thread::sleep(Duration::from_secs(1));
            response = send().map_err(unreachable)?;
        }
    }
    let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
    let (status, body) = (response.status(), body.map_err(unreachable)?);
    let strange = |_| failed!("{url} answered {status}, but not as fedmark does");
    if status.is_success() {
        return serde_json::from_slice(&body).map_err(strange);
    }
    let Fault { kind, message } = serde_json::from_slice(&body).map_err(strange)?;
    let is_theirs = matches!(kind, FaultKind::Unavailable | FaultKind::TooFast);
    let fault = kind.because(message);
    Err(if is_theirs { Error::Service(fault.message) } else { fault.into() })
}
