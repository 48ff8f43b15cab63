//! What a seller does: read the card, submit or withdraw, fetch its entries and statement, and dispute.

use std::path::PathBuf;

use files::Decimal;
use itertools::Itertools;
use serde::Serialize;

use super::client::Client;
use super::wire::Submission;
use crate::artifact::{Offer, declared_epsilon, licence_objection};
use crate::contract::Contract;
use crate::ledger::{Account, Extract, Proof, now};
use crate::log::Receipt;
use crate::protocol::{Card, Dispute, Event, Manifest, Payload, Withdrawal, commit_private};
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
    /// The artifact's type
    #[cfg_attr(feature = "cli", arg(long = "type", value_name = "TYPE", default_value_t))]
    pub kind: Kind,
    /// The seller's name, which belongs to the first key that uses it
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub client: String,
    /// What the artifact cost you, in the round's currency
    #[cfg_attr(feature = "cli", arg(long, value_name = "AMOUNT"))]
    pub cost: Option<Decimal>,
    /// The privacy budget ε that you declare for the artifact
    #[cfg_attr(feature = "cli", arg(long, value_name = "EPSILON"))]
    pub privacy: Option<Decimal>,
    /// The licence under which you offer the artifact
    #[cfg_attr(feature = "cli", arg(long, alias = "license", value_name = "NAME"))]
    pub licence: Option<String>,
    /// Send only a hash of the corpus, and answer the operator later with `certify` or `endpoint`
    #[cfg_attr(feature = "cli", arg(long))]
    pub private: bool,
}

impl Artifact {
    /// What would have it rejected is an error here, while the seller can still mend it. Only its fit
    /// to the contract's models is left to the operator. Also gives the notes on what is left out.
    pub(super) fn offer(
        &self,
        contract: &Contract,
        card: Option<&Card>,
    ) -> Result<(Offer, Vec<String>)> {
        let invalid = |name| move |message| fault!(Invalid, "{name}: {message}");
        let (path, kind, licence) = (absolute(&self.path)?, self.kind, self.licence.as_deref());
        require!(
            card.is_none_or(|card| card.types.contains(&kind)),
            Invalid,
            "the card takes no `{kind}` artifacts"
        );
        if let Some(objection) = card.and_then(|card| licence_objection(&card.licences, licence)) {
            return Err(invalid("licence")(objection).into());
        }
        let cost = self.cost.map_or(Ok(0), |cost| contract.currency.minor_units(cost));
        let mut offer = Offer {
            client: client_name(&self.client).map_err(invalid("client"))?,
            artifact: as_line(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy()),
            kind,
            cost: cost.map_err(invalid("cost"))?,
            privacy: declared_epsilon(self.privacy).map_err(invalid("privacy"))?,
            licence: licence.map(as_line),
            content: Err(String::new()),
        };
        let notes = offer.read(path.parent().unwrap_or(&path), &path, contract)?;
        require!(!offer.is_empty(), Invalid, "{} holds no passage", self.path.display());
        Ok((offer, notes))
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
        let ((offer, notes), salt) =
            (artifact.offer(&notice.card.pricing, Some(&notice.card))?, Digest::random());
        notes.iter().for_each(|note| say(&format!("warning: {}", as_line(note))));
        let private = artifact.private.then(|| commit_private(notice.hash, offer.passages()));
        let (payload, private) = match private.transpose()? {
            None => (offer.payload(salt), None),
            private => (Payload { salt, passages: String::new() }, private),
        };
        let manifest = key.sign(Manifest { private, ..offer.manifest(notice.hash, &payload) });
        let expected = Event::Manifest(manifest.clone());
        self.post("/v1/submissions", &Submission { manifest, payload }, expected)
    }

    /// Takes an artifact back from a round that is still open, by default the latest. A seller with one
    /// artifact there need not name it. Gives its name, and the checked receipt.
    pub fn withdraw(
        &self,
        key: &SecretKey,
        round: Option<usize>,
        artifact: Option<&str>,
    ) -> Result<(String, Receipt)> {
        let Manifest { card, client, artifact, commitment, .. } =
            self.named(key, round.unwrap_or(self.head.rounds), artifact)?;
        let withdrawal =
            key.sign(Withdrawal { card, client, artifact: artifact.clone(), commitment });
        Ok((
            artifact,
            self.post("/v1/withdrawals", &withdrawal, Event::Withdrawal(withdrawal.clone()))?,
        ))
    }

    /// A seller's checked statement of a round, by default the latest that is settled.
    pub fn statement(&self, key: &SecretKey, round: Option<usize>) -> Result<Extract> {
        let round = round.unwrap_or(self.last_settled());
        let proof: Proof = self.get(&format!("/v1/rounds/{round}/statement"), Some(key))?;
        self.open(proof.receipts())?;
        let extract = proof.open_here().map_err(|fault| self.distrust(&fault.message))?;
        self.expect(extract.account().round == round, "it gave another round's statement")
            .map(|()| extract)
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
        require!(
            name_key(own) == name_key(client),
            Forged,
            "this key may read only the entries of `{own}`"
        );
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
        let Manifest { card, client, artifact, .. } =
            self.named(key, round.unwrap_or(self.last_settled()), artifact)?;
        let dispute = key.sign(Dispute { card, client, artifact, reason: reason.into() });
        self.post("/v1/disputes", &dispute, Event::Dispute(dispute.clone()))
    }

    /// What `key`'s seller has submitted to a round, and not withdrawn.
    pub(super) fn manifests(&self, key: &SecretKey, round: usize) -> Result<Vec<Manifest>> {
        let mut manifests = Vec::<Manifest>::new();
        for entry in self.open(&self.fetch(key, round)?)? {
            match entry.event {
                Event::Manifest(own) => manifests.push(own.body),
                Event::Withdrawal(gone) => {
                    manifests.retain(|own| own.artifact != gone.body.artifact)
                }
                _ => {}
            }
        }
        Ok(manifests)
    }

    /// The one of those that is called `artifact`, or the only one.
    fn named(&self, key: &SecretKey, round: usize, artifact: Option<&str>) -> Result<Manifest> {
        let own = self.manifests(key, round)?;
        let names = own.iter().map(|manifest| &manifest.artifact).join(", ");
        let named = own.into_iter().filter(|own| artifact.is_none_or(|name| own.artifact == name));
        Ok(named
            .exactly_one()
            .map_err(|_| fault!(Unknown, "name one of your artifacts: {names}"))?)
    }

    fn fetch(&self, key: &SecretKey, round: usize) -> Result<Vec<Receipt>> {
        self.get(&format!("/v1/rounds/{round}/receipts"), Some(key))
    }

    /// Or the first, if none is.
    pub(super) fn last_settled(&self) -> usize {
        self.head.rounds.saturating_sub(usize::from(!self.head.settled)).max(1)
    }
}
