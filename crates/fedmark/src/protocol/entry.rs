//! The entries of the ledger.

use serde::{Deserialize, Serialize};
use serde_with::{As, DisplayFromStr};

use super::{
    Amendment, Attested, Card, Certificate, Dispute, Handover, History, Manifest, Verdict,
    Withdrawal,
};
use crate::payment::{Award, Policy, Terms, awards};
use crate::settlement::{Settlement, Statement};
use crate::types::{Check, Digest, Money, PublicKey, Signed, fault};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) index: usize,
    /// By the operator's clock, in seconds since 1970.
    pub(crate) time: u64,
    /// Proofs show the hashes of other sellers' entries. This keeps those from being guessed.
    pub(crate) salt: Digest,
    #[serde(flatten)]
    pub(crate) event: Event,
}

/// Where and when an entry stands in the ledger.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub(crate) index: usize,
    pub(crate) time: u64,
}

impl Entry {
    pub(crate) fn parse(body: &str) -> Check<Self> {
        let unreadable = |error| fault!(Invalid, "it is damaged, or from a newer fedmark: {error}");
        serde_json::from_str(body).map_err(unreadable)
    }
}

/// In the order in which a round meets them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", content = "data", rename_all = "snake_case")]
pub(crate) enum Event {
    Genesis {
        format: u32,
        origin: String,
        operator: PublicKey,
    },
    Card(Box<Signed<Card>>),
    Manifest(Signed<Manifest>),
    Withdrawal(Signed<Withdrawal>),
    Reveal(Reveal),
    Certificate(Box<Certificate>),
    Rejection(Rejection),
    Statement {
        round: usize,
        statement: Box<Statement>,
        history: History,
    },
    /// Ends the statements, and so has no clients of its own.
    Settlement {
        round: usize,
        settlement: Box<Settlement>,
    },
    Dispute(Signed<Dispute>),
    Verdict(Signed<Verdict>),
    Revaluation(Revaluation),
    Amendment(Amendment),
    Correction(Correction),
    Release(Box<Attested>),
    Rotation(Handover),
}

impl Event {
    /// How a message refers to it.
    pub(crate) fn title(&self) -> String {
        match self {
            Self::Genesis { .. } => "the ledger's start".to_owned(),
            Self::Card(card) => format!("the card of round {}", card.body.round),
            Self::Manifest(manifest) => format!("a manifest of `{}`", manifest.body.client),
            Self::Withdrawal(own) => format!("a withdrawal by `{}`", own.body.client),
            Self::Reveal(reveal) => format!("the reveal of round {}", reveal.round),
            Self::Certificate(certificate) => format!("a certificate of `{}`", certificate.client),
            Self::Rejection(rejection) => format!("a rejection for `{}`", rejection.client),
            Self::Statement { statement, .. } => format!("the statement of `{}`", statement.id),
            Self::Settlement { round, .. } => format!("the settlement of round {round}"),
            Self::Dispute(dispute) => format!("a dispute by `{}`", dispute.body.client),
            Self::Verdict(verdict) => format!("a verdict on dispute {}", verdict.body.dispute),
            Self::Revaluation(_) => "a revaluation".to_owned(),
            Self::Amendment(amendment) => format!("an amendment to round {}", amendment.round),
            Self::Correction(correction) => format!("a correction for `{}`", correction.client),
            Self::Release(attested) => format!("a release of `{}`", attested.release.function),
            Self::Rotation(_) => "a change of key".to_owned(),
        }
    }
}

/// Closes the window, and opens the card's commitments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reveal {
    pub(crate) round: usize,
    pub(crate) salt: Digest,
    #[serde(with = "As::<DisplayFromStr>")]
    pub(crate) seed: u64,
}

impl Reveal {
    /// The card's commitment to the seed.
    pub(crate) fn seal(&self) -> Digest {
        Digest::of("seed", self)
    }
}

/// An artifact that was left out of its round, which went on without it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rejection {
    /// The round's number, from 1.
    pub round: usize,
    /// Its seller.
    pub client: String,
    /// Its name.
    pub artifact: String,
    /// What is wrong with it.
    pub reason: String,
}

/// Every seller's terms by the auditor's replay, in the order of priority.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "service", schema(value_type = Vec<Vec<serde_json::Value>>))]
pub(crate) struct Revaluation(pub(crate) Vec<(String, Terms)>);

impl Revaluation {
    pub(crate) fn of(statements: &[Statement]) -> Self {
        Self(statements.iter().map(|client| (client.id.clone(), client.terms)).collect())
    }

    pub(crate) fn awards(&self, policy: &Policy) -> Vec<Award> {
        let terms: Vec<Terms> = self.0.iter().map(|&(_, terms)| terms).collect();
        awards(policy, &terms)
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of("revaluation", self)
    }
}

/// Money that a verdict or an amendment moves. The settled round itself never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Correction {
    /// The round's number, from 1.
    pub round: usize,
    /// The index of the dispute's entry, or of the amendment's.
    pub dispute: usize,
    /// The seller.
    pub client: String,
    /// What it is owed on top, or a negative amount that it owes back.
    pub amount: Money,
    /// Its payment for the round with every correction so far.
    pub total: Money,
}
