//! Who holds which key, and each seller's record across rounds.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::Rotation;
use crate::payment::{MILLION, Terms};
use crate::round::Past;
use crate::settlement::Statement;
use crate::types::{Check, Digest, FaultKind, Message, PublicKey, SecretKey, Signature, Signed};
use crate::types::{client_name, labelled, name_key, require};

/// A seller's record across rounds, as of one of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct History {
    /// The rounds that it has taken part in, this one included.
    pub rounds: u32,
    /// Those in which it was flagged.
    pub flagged: u32,
    /// The risk that it brought into this round, in millionths: half of its last round's
    /// manipulation risk, or all there is after a verdict of fraud.
    pub prior_risk: i64,
    /// Its value less that of its last round, in units of 10⁻¹².
    pub drift: Option<i64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Seller {
    pub(crate) name: String,
    /// None if the operator submits for it.
    pub(crate) key: Option<PublicKey>,
    /// The last round that it was valued in, with its history and terms there.
    pub(super) last: Option<(usize, History, Terms)>,
    /// The first round whose risks were not yet fixed at a verdict of fraud, and which it weighs on.
    pub(super) fraud: Option<usize>,
    /// Those whose work a verdict found to be older than its own.
    pub(super) yields_to: Vec<String>,
}

impl Seller {
    /// What it brings into its next round.
    pub(crate) fn past(&self) -> Past {
        Past {
            risk: self.prior_risk(),
            is_fraud: self.fraud.is_some(),
            yields_to: self.yields_to.clone(),
        }
    }

    fn prior_risk(&self) -> i64 {
        match (self.fraud, self.last) {
            (Some(from), last) if last.is_none_or(|(round, ..)| round < from) => MILLION,
            (_, last) => last.map_or(0, |(.., terms)| terms.manipulation.clamp(0, MILLION) / 2),
        }
    }

    /// Its history once `statement` is added.
    pub(crate) fn history(&self, prior_risk: i64, statement: &Statement) -> History {
        let (rounds, flagged) = self.last.map_or((0, 0), |(_, was, _)| (was.rounds, was.flagged));
        History {
            rounds: rounds + 1,
            flagged: flagged + u32::from(!statement.flags.is_empty()),
            prior_risk,
            drift: self.last.map(|(.., last)| statement.terms.value.saturating_sub(last.value)),
        }
    }

    pub(crate) fn revalue(&mut self, round: usize, terms: Terms) {
        if let Some((.., last)) = self.last.as_mut().filter(|(last, ..)| *last == round) {
            *last = terms;
        }
    }
}

/// A rotation that the old key signed, with the new key's signature of the same bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(crate) struct Handover {
    pub(crate) rotation: Signed<Rotation>,
    pub(crate) acceptance: Signature,
}

impl Handover {
    pub(crate) fn sign(card: Digest, old: &SecretKey, new: &SecretKey) -> Self {
        let rotation = Rotation { card, old: old.public(), new: new.public() };
        Self { acceptance: new.sign(rotation.clone()).signature, rotation: old.sign(rotation) }
    }

    pub(crate) fn is_authentic(&self) -> bool {
        let (Signed { body, key, .. }, accepted) = (&self.rotation, &self.acceptance);
        let is_accepted = body.new.signed(labelled(Rotation::PURPOSE, body).as_bytes(), accepted);
        *key == body.old && self.rotation.is_authentic() && is_accepted
    }
}

/// The sellers, by name and by key. A name has one key at a time, and a key one name for good.
#[derive(Debug, Default)]
pub(crate) struct Sellers {
    /// By normalised name, so that none can pass for another by its letter case.
    by_name: HashMap<String, Seller>,
    names: HashMap<PublicKey, String>,
    retired: HashSet<PublicKey>,
}

impl Sellers {
    pub(crate) fn named(&self, name: &str) -> Option<&Seller> {
        self.by_name.get(&name_key(name))
    }

    /// `name` as the ledger spells it.
    pub(crate) fn spelled<'a>(&'a self, name: &'a str) -> &'a str {
        self.named(name).map_or(name, |seller| &seller.name)
    }

    /// A seller that has been enrolled.
    pub(crate) fn known(&mut self, name: &str) -> &mut Seller {
        self.by_name.get_mut(&name_key(name)).expect("a round's sellers are enrolled")
    }

    pub(crate) fn with_key(&self, key: PublicKey) -> Option<&Seller> {
        self.named(self.names.get(&key)?)
    }

    /// Whether `key`, of any role, has been replaced.
    pub(crate) fn is_retired(&self, key: PublicKey) -> bool {
        self.retired.contains(&key)
    }

    pub(crate) fn has_seen(&self, key: PublicKey) -> bool {
        self.names.contains_key(&key) || self.retired.contains(&key)
    }

    /// Checks that `key` may sign for `name`: they belong together, or both are new. No key stands
    /// for the operator's.
    pub(crate) fn require_entitled(&self, name: &str, key: Option<PublicKey>) -> Check {
        let tidy = client_name(name).map_err(|message| FaultKind::Invalid.because(message))?;
        require!(tidy == name, Invalid, "write the name in NFC, with no space around it");
        if let Some(key) = key {
            require!(!self.retired.contains(&key), Forged, "this key was replaced by another");
            if let Some(own) = self.names.get(&key) {
                require!(own == name, Forged, "this key signs for `{own}` only");
            }
        }
        if let Some(Seller { name: own, key: owner, .. }) = self.named(name) {
            require!(*owner == key, Forged, "the name `{own}` belongs to another key");
            require!(own == name, Invalid, "the ledger spells `{name}` as `{own}`; do likewise");
        }
        Ok(())
    }

    pub(crate) fn enrol(&mut self, name: &str, key: Option<PublicKey>) {
        self.names.extend(key.map(|key| (key, name.to_owned())));
        let new = || Seller {
            name: name.to_owned(),
            key,
            last: None,
            fraud: None,
            yields_to: Vec::new(),
        };
        self.by_name.entry(name_key(name)).or_insert_with(new);
    }

    pub(crate) fn rotate(&mut self, old: PublicKey, new: PublicKey) {
        self.retired.insert(old);
        if let Some(name) = self.names.remove(&old) {
            self.known(&name).key = Some(new);
            self.names.insert(new, name);
        }
    }
}
