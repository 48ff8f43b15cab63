//! A seller's signed answer for a private corpus, and the rules for when one is taken or missed.

use serde::{Deserialize, Serialize};

use super::{Attestation, Claim, Inquiry};
use crate::privacy::PrivacyTerms;
use crate::protocol::{Manifest, Payload, Session, Stamp, State};
use crate::round::Task;
use crate::types::{Check, Digest, Signed, fault, require};

/// The most missing certificates that a message lists.
const MAX_LISTED: usize = 10;

/// A seller's word on the counts in one private artifact. The ledger has only the answer's hash.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(crate) struct Certificate {
    /// The hash of the round's card.
    pub(crate) card: Digest,
    pub(crate) client: String,
    pub(crate) artifact: String,
    /// By the seller's key. Its nonce is the hash of `[card, client, artifact]`, its input the
    /// manifest's `private`, and its output the answer, hashed as a payload is.
    pub(crate) evidence: Signed<Attestation>,
}

/// A certificate, and the answer that it signs.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(crate) struct Certified {
    pub(crate) certificate: Certificate,
    pub(crate) answer: Payload,
}

impl PrivacyTerms {
    /// These terms for one round's card. A local round has no seller that could keep anything.
    pub(crate) fn for_card(&self, task: &Task, salt: Digest, local: bool) -> Self {
        if local || (!self.certificates && self.endpoints.is_empty()) {
            return Self { release: self.release.clone(), ..Self::default() };
        }
        Self { inquiry: Some(Inquiry::of(task, salt).0.digest()), ..self.clone() }
    }

    pub(crate) fn admit(&self, Manifest { client, private, .. }: &Manifest) -> Check {
        let is_allowed = self.certificates || self.endpoints.contains_key(client);
        let is_allowed = private.is_none() || (is_allowed && self.inquiry.is_some());
        let remedy = "ask the operator to allow one";
        require!(is_allowed, Invalid, "the card takes no private corpus from `{client}`; {remedy}");
        Ok(())
    }
}

/// What the evidence for the answer with the hash `output_hash` must say.
pub(super) fn claim(
    terms: &PrivacyTerms,
    manifest: &Manifest,
    output_hash: Digest,
) -> Check<Claim> {
    let Manifest { card, client, artifact, private, .. } = manifest;
    let open = || fault!(Invalid, "`{artifact}` was not submitted as private");
    let (policy_hash, input_hash) = (Digest::of("policy", terms), private.ok_or_else(open)?);
    let nonce = Digest::of("nonce", &(card, client, artifact));
    Ok(Claim { policy_hash, input_hash, output_hash, nonce, spent: None })
}

impl State {
    /// The rule for a certificate's entry.
    pub(crate) fn certify(&mut self, certificate: Certificate, at: Stamp) -> Check {
        let Certificate { card, client, artifact, evidence } = certificate;
        let round = self.place_of(card)? + 1;
        let session = &mut self.rounds[round - 1];
        let place = session.artifact(&client, &artifact)?;
        self.sellers.require_entitled(&client, Some(evidence.key))?;
        let hash = evidence.body.claim.output_hash;
        evidence.require_claim(&claim(&session.card.privacy, &session.manifests[place], hash)?)?;
        require!(session.reveal.is_some(), Early, "round {round} is not closed yet");
        let is_new = !session.privacy.answers.contains_key(&place);
        require!(is_new, Replayed, "`{artifact}` already has its certificate for round {round}");
        require!(session.wait(at.time) > 0, Late, "round {round} takes no more certificates");

        session.privacy.answers.insert(place, hash);
        session.share_entry(&client, at.index).map(drop)
    }
}

impl Session {
    /// For how many more seconds certificates are taken.
    pub(crate) fn wait(&self, time: u64) -> u64 {
        let seconds = u64::from(self.card.privacy.answer_seconds);
        seconds.saturating_sub(time.saturating_sub(self.privacy.revealed))
    }

    /// The private artifacts that have no certificate.
    pub(crate) fn uncertified(&self) -> impl Iterator<Item = &Manifest> {
        let is_awaited = |&(place, manifest): &(usize, &Manifest)| {
            manifest.private.is_some() && !self.privacy.answers.contains_key(&place)
        };
        self.manifests.iter().enumerate().filter(is_awaited).map(|(_, manifest)| manifest)
    }

    pub(crate) fn require_waited(&self, time: u64, failures: &[String]) -> Check {
        let name = |own: &Manifest| format!("`{}` of `{}`", own.artifact, own.client);
        let names = itertools::join(self.uncertified().take(MAX_LISTED).map(name), ", ");
        let (round, wait, count) = (self.card.round, self.wait(time), self.uncertified().count());
        let why: String = failures.iter().take(MAX_LISTED).map(|why| format!(". {why}")).collect();
        let cause =
            format!("round {round} is closed, and awaits {count} of its certificates ({names})");
        let remedy =
            format!("close it again once they are in, or in {wait} s to settle without them");
        require!(count == 0 || wait == 0, Early, "{cause}; {remedy}{why}");
        Ok(())
    }

    /// The rule for a settlement: each private artifact is certified, or had its time and is rejected.
    pub(crate) fn require_certified(&self, time: u64) -> Check {
        self.require_waited(time, &[])?;
        for Manifest { client, artifact, .. } in self.uncertified() {
            let (_, is_out) = self.member(client)?.artifacts[artifact];
            require!(is_out, Payment, "`{artifact}` of `{client}` is valued with no certificate");
        }
        Ok(())
    }
}
