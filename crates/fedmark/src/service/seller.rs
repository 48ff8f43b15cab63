//! What a seller does: read the card, submit, fetch its entries, and dispute.

use std::path::PathBuf;

use files::Decimal;
use itertools::Itertools;
use serde::Serialize;

use super::client::Client;
use super::wire::Submission;
use crate::artifact::{Offer, declared_epsilon, licence_objection};
use crate::ledger::{Account, now};
use crate::log::Receipt;
use crate::protocol::{Card, Dispute, Event, Manifest, Payload, commit_private};
use crate::system::{absolute, say};
use crate::types::{Digest, Kind, Result, SecretKey};
use crate::types::{as_line, client_name, fault, name_key, require};

/// A round's card. It serialises with every term of the contract.
#[derive(Clone, Debug, Serialize)]
pub struct Notice {
    pub(super) hash: Digest,
    #[serde(flatten)]
    pub(super) card: Card,
}

impl Notice {
    /// The round's number, from 1.
    pub fn round(&self) -> usize {
        self.card.round
    }

    /// Turns a file of private examples into an update for this round, as JSON to submit. It is
    /// clipped, given noise for `epsilon`, and masked.
    #[cfg(feature = "models")]
    pub fn update(&self, examples: &std::path::Path, epsilon: Decimal) -> Result<String> {
        crate::artifact::Update::of_file(self.card.pricing.pipeline.as_deref(), examples, epsilon)
    }
}

/// The terms that matter first.
impl std::fmt::Display for Notice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Card { round, pricing, licences, auditor, closes, dispute_seconds, .. } = &self.card;
        let budget = pricing.currency.money(pricing.payment.budget);
        let closes = match closes.map(|closes| closes.saturating_sub(now())) {
            None => "when the operator decides".to_owned(),
            Some(0) => "already".to_owned(),
            Some(seconds) => format!("in {seconds} s"),
        };
        let licences = if licences.is_empty() { "any".to_owned() } else { licences.join(", ") };
        writeln!(f, "round     {round}\ncard      {}\nauditor   {auditor}", self.hash)?;
        writeln!(f, "budget    {budget} {}", as_line(&pricing.currency.code))?;
        writeln!(f, "types     {}", self.card.types.iter().join(", "))?;
        if let Some(reader) = pricing.pipeline.as_ref().and_then(|recipe| recipe.reader.as_ref()) {
            writeln!(f, "reader    {}", as_line(reader))?;
        }
        writeln!(f, "licences  {}\ncloses    {closes}", as_line(&licences))?;
        writeln!(f, "{}", self.card.privacy)?;
        writeln!(f, "disputes  for {dispute_seconds} s after settlement")?;
        write!(f, "The JSON form has every term of the payment rule.")
    }
}

/// An artifact to submit, and what its seller declares of it.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
pub struct Artifact {
    /// The artifact's file or folder
    pub path: PathBuf,
    /// What it holds
    #[cfg_attr(feature = "cli", arg(long = "type", value_name = "TYPE", default_value_t))]
    pub kind: Kind,
    /// The seller's name, which belongs to the first key that uses it
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub client: String,
    /// What the artifact cost, in the card's currency
    #[cfg_attr(feature = "cli", arg(long, value_name = "AMOUNT"))]
    pub cost: Option<Decimal>,
    /// Its privacy budget
    #[cfg_attr(feature = "cli", arg(long, value_name = "EPSILON"))]
    pub privacy: Option<Decimal>,
    /// Its licence
    #[cfg_attr(feature = "cli", arg(long, alias = "license", value_name = "NAME"))]
    pub licence: Option<String>,
    /// Keep the corpus here, and answer for it later with `certify` or `endpoint`
    #[cfg_attr(feature = "cli", arg(long))]
    pub private: bool,
}

impl Artifact {
    /// What would have it rejected is an error here, while the seller can still mend it. Only its fit
    /// to the contract's models is left to the operator.
    fn offer(&self, card: &Card) -> Result<Offer> {
        let invalid = |name| move |message| fault!(Invalid, "{name}: {message}");
        let (path, kind, licence) = (absolute(&self.path)?, self.kind, self.licence.as_deref());
        require!(card.types.contains(&kind), Invalid, "the card takes no `{kind}` artifacts");
        if let Some(objection) = licence_objection(&card.licences, licence) {
            return Err(invalid("licence")(objection).into());
        }
        let cost = self.cost.map_or(Ok(0), |cost| card.pricing.currency.minor_units(cost));
        let mut offer = Offer {
            client: client_name(&self.client).map_err(invalid("client"))?,
            artifact: as_line(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy()),
            kind,
            cost: cost.map_err(invalid("cost"))?,
            privacy: declared_epsilon(self.privacy).map_err(invalid("privacy"))?,
            licence: licence.map(as_line),
            content: Err(String::new()),
        };
        let notes = offer.read(path.parent().unwrap_or(&path), &path)?;
        notes.iter().for_each(|note| say(&format!("warning: {}", as_line(note))));
        require!(!offer.is_empty(), Invalid, "{} holds no passage", self.path.display());
        Ok(offer)
    }
}

impl Client {
    /// The card of a round, by default the latest.
    pub fn notice(&self, round: Option<usize>) -> Result<Notice> {
        self.card(round).map(|(hash, card)| Notice { hash, card })
    }

    /// Signs and submits an artifact to the round of `notice`. The receipt is checked.
    ///
    /// Of a private one, only a hash is sent. Once the round is closed, [`certify`](Self::certify) it,
    /// or have an [`endpoint`](Self::endpoint) running.
    pub fn submit(&self, key: &SecretKey, notice: &Notice, artifact: &Artifact) -> Result<Receipt> {
        let (offer, salt) = (artifact.offer(&notice.card)?, Digest::random());
        let private = artifact.private.then(|| commit_private(notice.hash, offer.passages()));
        let (payload, private) = match private.transpose()? {
            None => (offer.payload(salt), None),
            private => (Payload { salt, passages: String::new() }, private),
        };
        let manifest = key.sign(Manifest { private, ..offer.manifest(notice.hash, &payload) });
        let expected = Event::Manifest(manifest.clone());
        self.post("/v1/submissions", &Submission { manifest, payload }, expected)
    }

    /// The checked receipts of a seller's own entries in a round, by default the latest.
    pub fn receipts(&self, key: &SecretKey, round: Option<usize>) -> Result<Vec<Receipt>> {
        let receipts = self.fetch(key, round.unwrap_or(self.head.rounds))?;
        self.open(&receipts).map(|_| receipts)
    }

    /// A seller's own account of a round, by default the latest that is settled.
    pub fn account(&self, key: &SecretKey, client: &str, round: Option<usize>) -> Result<Account> {
        let receipts = self.fetch(key, round.unwrap_or(self.last_settled()))?;
        let account = Account::from_entries(self.open(&receipts)?)?;
        let own = &account.statement.id;
        require!(name_key(own) == name_key(client), Forged, "this key reads for `{own}` only");
        Ok(account)
    }

    /// Disputes a round, by default the latest that is settled. A seller with one artifact there
    /// need not name it. The receipt's index is the dispute's number.
    pub fn dispute(
        &self,
        key: &SecretKey,
        round: Option<usize>,
        artifact: Option<&str>,
        reason: &str,
    ) -> Result<Receipt> {
        let own = self.manifests(key, round.unwrap_or(self.last_settled()))?;
        let names = own.iter().map(|manifest| &manifest.artifact).join(", ");
        let named = own.into_iter().filter(|own| artifact.is_none_or(|name| own.artifact == name));
        let unclear = |_| fault!(Unknown, "name one of your artifacts: {names}");
        let Manifest { card, client, artifact, .. } = named.exactly_one().map_err(unclear)?;
        let dispute = key.sign(Dispute { card, client, artifact, reason: reason.into() });
        self.post("/v1/disputes", &dispute, Event::Dispute(dispute.clone()))
    }

    /// What `key`'s seller has submitted to a round.
    pub(super) fn manifests(&self, key: &SecretKey, round: usize) -> Result<Vec<Manifest>> {
        let own = |event| if let Event::Manifest(own) = event { Some(own.body) } else { None };
        Ok(self
            .open(&self.fetch(key, round)?)?
            .into_iter()
            .filter_map(|entry| own(entry.event))
            .collect())
    }

    fn fetch(&self, key: &SecretKey, round: usize) -> Result<Vec<Receipt>> {
        self.get(&format!("/v1/rounds/{round}/receipts"), Some(key))
    }

    /// Or the first, if none is.
    pub(super) fn last_settled(&self) -> usize {
        self.head.rounds.saturating_sub(usize::from(!self.head.settled)).max(1)
    }
}
