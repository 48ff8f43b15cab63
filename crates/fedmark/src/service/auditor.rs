//! What the auditor does: check the whole ledger, replay a disputed round, and sign a verdict.

use std::path::Path;

use serde::Serialize;

use super::client::Client;
use super::wire::Judged;
use crate::ledger::Decision;
use crate::log::{Tree, leaf_hash};
use crate::protocol::{Dispute, Entry, Event, Fact, Materials, Payload};
use crate::protocol::{Sealed, Session, State};
use crate::types::{Digest, Result, SecretKey, require};

/// The auditor's own copy of a ledger, every entry of which has passed the rules.
pub struct Docket<'a> {
    pub(super) client: &'a Client,
    pub(super) key: &'a SecretKey,
    pub(super) state: State,
}

/// A dispute with no final verdict.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OpenDispute {
    /// The index of its entry.
    pub dispute: usize,
    /// The round that it is about.
    pub round: usize,
    /// Who raised it.
    pub client: String,
    /// For which artifact.
    pub artifact: String,
    /// In the seller's words.
    pub reason: String,
}

impl Client {
    /// Fetches and checks the whole ledger, as the auditor whose `key` this is.
    pub fn docket<'a>(&'a self, key: &'a SecretKey) -> Result<Docket<'a>> {
        let (mut state, mut tree) = (State::default(), Tree::default());
        let (size, root) = self.head.checkpoint.head();
        while tree.len() < size {
            let page: Vec<String> = self.get(&format!("/v1/log/{}", tree.len()), Some(key))?;
            self.expect(!page.is_empty(), "its ledger is cut off")?;
            for body in page.iter().take(size - tree.len()) {
                let applied = Entry::parse(body).and_then(|entry| state.apply(entry));
                applied.map_err(|why| self.distrust(&format!("entry {}: {why}", tree.len())))?;
                tree.push(leaf_hash(body.as_bytes()));
            }
        }
        let is_signed = tree.root(size) == root && state.operator() == Some(self.operator());
        self.expect(is_signed, "its entries are not those that its checkpoint signs")?;
        state.require_complete().map_err(|fault| self.distrust(&fault.message))?;
        Ok(Docket { client: self, key, state })
    }
}

impl Docket<'_> {
    /// The disputes that wait for this auditor, round by round.
    pub fn open_disputes(&self) -> Vec<OpenDispute> {
        let mut open = Vec::new();
        for session in
            self.state.rounds.iter().filter(|s| s.auditor == self.key.public() && !s.is_void())
        {
            let cases = session.settled.iter().flat_map(|settled| &settled.disputes.cases);
            for (&dispute, case) in cases.filter(|(_, case)| case.is_open()) {
                let (round, Dispute { client, artifact, reason, .. }) =
                    (session.card.round, case.dispute.clone());
                open.push(OpenDispute { dispute, round, client, artifact, reason });
            }
        }
        open
    }

    /// Signs and files a verdict on the dispute with this index. The docket is then out of date.
    ///
    /// The round is replayed from its `task.json`, with the `finding` taken as established. Without
    /// that file, the dispute is escalated.
    pub fn decide(
        self,
        dispute: usize,
        task: Option<&Path>,
        finding: Option<Fact>,
        note: &str,
    ) -> Result<Decision> {
        let session = self.state.disputed(dispute)?;
        let (verdict, terms) = session.judge(dispute, finding, note, |findings| {
            let Some(sealed) = task.map(Sealed::read).transpose()? else { return Ok(None) };
            let cause = "a replay would run the operator's commands or call its servers";
            require!(sealed.is_replayable(), Invalid, "{cause}; escalate instead");
            session.card.require_valuable()?;
            let materials =
                Materials::gather(session, sealed, &|hash| self.payload(session, hash))?;
            materials.value(session, findings).map(Some)
        })?;
        let verdict = self.key.sign(verdict);
        let judged = Judged { verdict: verdict.clone(), revaluation: terms };
        self.client.post("/v1/verdicts", &judged, Event::Verdict(verdict))?;
        Ok(judged.verdict.body.into())
    }

    pub(super) fn payload(&self, session: &Session, hash: Digest) -> Result<Payload> {
        let round = session.card.round;
        self.client.get(&format!("/v1/rounds/{round}/payloads/{hash}"), Some(self.key))
    }
}
