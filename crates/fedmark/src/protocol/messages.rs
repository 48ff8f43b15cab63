//! What the operator, the sellers and the auditor sign.
//!
//! A signature is checked against the body as these types write it. So a field that is added later
//! must be left out while it has its default, or earlier ledgers would no longer verify.

use derive_more::Display;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::contract::Contract;
use crate::privacy::PrivacyTerms;
use crate::types::{Days, Digest, Kind, Message, PublicKey, is_default};

/// The contract of one round, published before any seller commits. Its hash names the round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Card {
    /// The ledger's name.
    pub(crate) origin: String,
    pub(crate) round: usize,
    /// Whether the operator plays every role, so that no seller or auditor vouches for anything.
    pub(crate) local: bool,
    pub(crate) types: Vec<Kind>,
    /// If any are listed, an artifact must have one of them.
    pub(crate) licences: Vec<String>,
    /// Sellers whose corpora the operator submits, and which are served unpaid.
    pub(crate) public: Vec<String>,
    pub(crate) versions: Versions,
    pub(crate) pricing: Contract,
    /// A salted hash of the queries and hidden probes, which only the auditor ever sees.
    pub(crate) task: Digest,
    /// Where a log of queries is paid for, a salted hash of it alone, so that it is not paid for twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) log: Option<Digest>,
    /// A salted hash of the operator's seed, which is revealed when the window closes.
    pub(crate) seed: Digest,
    pub(crate) auditor: PublicKey,
    /// When submissions end, in seconds since 1970. Without it, the operator decides.
    pub(crate) closes: Option<u64>,
    pub(crate) dispute_seconds: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) privacy: PrivacyTerms,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) billing: Billing,
}

/// What statements say beside the amounts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Billing {
    pub(crate) payer: Option<String>,
    pub(crate) contact: Option<String>,
    pub(crate) period: Option<Days>,
    /// The first and last times of the log that is paid for.
    pub(crate) times: Option<[Timestamp; 2]>,
}

impl Billing {
    /// The period, or else the days in UTC that the log touches.
    pub(crate) fn days(&self) -> Option<Days> {
        let day = |time: Timestamp| TimeZone::UTC.to_datetime(time).date();
        self.period.or(self.times.map(|[first, last]| Days { from: day(first), to: day(last) }))
    }

    /// Whether the two pay for any of the same time. One log may begin at the instant that the other ends.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let is_before =
            |a: [Timestamp; 2], b: [Timestamp; 2]| a[1] <= b[0] && a[0] < b[0] && a[1] < b[1];
        self.period.zip(other.period).is_some_and(|(a, b)| a.overlaps(b))
            || self
                .times
                .zip(other.times)
                .is_some_and(|(a, b)| !is_before(a, b) && !is_before(b, a))
    }
}

/// Which rules a round is bound to, beside their settings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Versions {
    /// From terms to amounts. Every version stays supported, so that payments verify for good.
    pub(crate) payment: u32,
    /// From artifacts to terms. It rises with any change to ranking or screening, and a round is
    /// valued or replayed only by a program that has its version.
    pub(crate) valuation: u32,
}

impl Versions {
    pub(crate) const CURRENT: Self = Self { payment: 2, valuation: 3 };
}

/// A seller's offer of one artifact. Its purpose is `manifest`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(crate) struct Manifest {
    /// The hash of the round's card.
    pub(crate) card: Digest,
    /// The seller's name, which belongs to the first key that uses it.
    pub(crate) client: String,
    /// A name that the seller has not used in this round.
    pub(crate) artifact: String,
    #[serde(rename = "type")]
    pub(crate) kind: Kind,
    /// The hash, for the purpose `payload`, of `[salt, client, SHA-256 of the payload]`.
    pub(crate) commitment: Digest,
    /// In minor units of the card's currency.
    pub(crate) cost: i64,
    /// The declared privacy budget ε, in millionths.
    pub(crate) privacy: i64,
    pub(crate) licence: Option<String>,
    /// For a corpus that stays with its seller, whose payload is then empty: the hash, for the purpose
    /// `outline`, of each passage's fingerprint and length.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) private: Option<Digest>,
}

/// A seller's taking back of an artifact, before the round closes. Its purpose is `withdrawal`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(crate) struct Withdrawal {
    /// The hash of the round's card.
    pub(crate) card: Digest,
    pub(crate) client: String,
    pub(crate) artifact: String,
    /// The manifest's, so that this takes back no later artifact of the same name.
    pub(crate) commitment: Digest,
}

/// A seller's objection to a settled round. Its purpose is `dispute`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(crate) struct Dispute {
    /// The hash of the round's card.
    pub(crate) card: Digest,
    pub(crate) client: String,
    pub(crate) artifact: String,
    pub(crate) reason: String,
}

/// The auditor's answer to a dispute. Its purpose is `verdict`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(crate) struct Verdict {
    /// The hash of the round's card.
    pub(crate) card: Digest,
    /// The index of the dispute's entry.
    pub(crate) dispute: usize,
    pub(crate) ruling: Ruling,
    pub(crate) note: String,
    pub(crate) finding: Option<Fact>,
    /// The hash of the new terms, if there are any. They stand apart, being every seller's.
    pub(crate) revaluation: Option<Digest>,
}

/// What became of a dispute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub enum Ruling {
    /// The replay agrees with the ledger.
    Unchanged,
    /// The replay gives other terms, and the underpaid get the difference.
    Revalued,
    /// A seller's artifacts are rejected for fraud, and its payment is taken back.
    Rejected,
    /// The auditor cannot decide. The dispute stays open for a later verdict.
    Escalated,
}

/// What the auditor has established outside the ledger. Each names a seller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub enum Fact {
    /// The disputed artifact is older than this seller's, whose earlier artifacts are valued after it.
    OlderThan(String),
    /// This seller's flags are mistaken, and the round is valued without them.
    Cleared(String),
    /// This seller cheated, and the round is valued without its artifacts.
    Fraud(String),
}

/// A change of key, signed by the old key and by the new. Its purpose is `rotation`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(crate) struct Rotation {
    /// The hash of the latest round's card.
    pub(crate) card: Digest,
    pub(crate) old: PublicKey,
    pub(crate) new: PublicKey,
}

macro_rules! purposes {
    ($($message:ty => $purpose:literal),*) => {
        $(impl Message for $message { const PURPOSE: &'static str = $purpose; })*
    };
}
purposes!(
    Card => "card", Manifest => "manifest", Dispute => "dispute", Verdict => "verdict",
    Rotation => "rotation", Withdrawal => "withdrawal"
);
