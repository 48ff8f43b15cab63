//! The operator's steps: open a round, close and settle it, and change its key.

use std::path::PathBuf;

use serde::Serialize;

use super::entry::{Event, Reveal};
use super::identity::Handover;
use super::materials::{Materials, Payload};
use super::messages::{Card, Manifest, Versions};
use super::publish::{Record, lossy};
use super::vault::{Sealed, Vault};
use crate::error::Result;
use crate::ledger::canonical::Digest;
use crate::ledger::{Batch, FaultKind, Ledger, PublicKey, SecretKey, require};
use crate::market::Market;
use crate::round::Hooks;
use crate::round::offer::Offer;
use crate::settlement::Settlement;

/// A round that takes submissions.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Opening {
    /// Its number, from 1.
    pub round: usize,
    /// The hash of its card, in hexadecimal.
    pub card: String,
    /// The file that the auditor needs, and that no seller may see.
    #[serde(serialize_with = "lossy")]
    pub task: PathBuf,
}

impl Ledger {
    /// Publishes the card of the next round, and submits the market's public corpora. Sellers then
    /// submit their own artifacts through the service.
    #[doc(hidden)]
    pub fn open_round(&mut self, market: &Market, key: &SecretKey) -> Result<Opening> {
        let auditor = market.auditor()?;
        self.require_head_room(key.public())?;
        let folder = self.folder().to_owned();
        let opening = self.append(key, |batch| {
            let (card, reveal) = batch.commit(market, Some(auditor))?;
            let (round, vault) = (reveal.round, Vault::of(&folder, reveal.round));
            // On disk before the entries that need them.
            let task = market.materials.task.clone();
            let recipe = market.materials.stack.as_ref().map(|stack| stack.recipe.clone());
            let Hooks { grading, folder, .. } = market.materials.hooks.clone();
            let folder = grading.as_ref().is_some_and(|it| it.command.is_some()).then_some(folder);
            vault.seal(&Sealed {
                format: Sealed::FORMAT,
                reveal,
                task,
                recipe,
                grading,
                folder,
            })?;
            for offer in &market.materials.offers {
                if market.public.contains(&offer.client) {
                    let payload = offer.payload(Digest::random());
                    let manifest = offer.manifest(card, &payload);
                    vault.keep(manifest.commitment, &payload)?;
                    batch.push(Event::Manifest(key.sign(manifest)))?;
                }
            }
            Ok(Opening { round, card: card.to_string(), task: vault.task_path() })
        })?;
        self.publish_head()?;
        Ok(opening)
    }

    /// Ends a round's submissions, by default the latest's, values it and settles it. For a round
    /// that is settled already it only writes the files that are missing, so that it can be
    /// repeated after a crash.
    ///
    /// While a private artifact's certificate may yet come, it ends the submissions and then fails.
    #[doc(hidden)]
    pub fn close_round(&mut self, key: &SecretKey, round: Option<usize>) -> Result<Record> {
        self.refresh()?;
        let card = &self.state().round(round)?.card;
        let round = card.round;
        require!(!card.local, Invalid, "round {round} was played by `run`; repeat that instead");
        let vault = Vault::of(self.folder(), round);
        let sealed = Sealed::read(&vault.task_path())?;
        card.require_valuable()?;
        self.require_room(round, false)?;
        self.append(key, |batch| match batch.state().round(Some(round))?.reveal {
            Some(_) => Ok(()),
            None => batch.push(Event::Reveal(sealed.reveal.clone())).map(drop),
        })?;

        self.collect_certificates(key, &sealed)?;

        // Outside any transaction, so that the service goes on answering.
        let session = self.state().round(Some(round))?;
        let materials = Materials::gather(session, sealed, |hash| vault.payload(hash))?;
        let settlement = materials.value(session, &[])?;
        let is_new = self.append(key, |batch| {
            let is_new = batch.state().round(Some(round))?.settled.is_none();
            if is_new {
                batch.settle(&materials, &settlement)?;
            }
            Ok(is_new)
        })?;
        self.publish(round, settlement, is_new)
    }

    /// Records that the operator's key `old` gives way to `new`, which signs from then on.
    #[doc(hidden)]
    pub fn rotate(&mut self, old: &SecretKey, new: &SecretKey) -> Result<()> {
        self.append(old, |batch| {
            let handover = Handover::sign(batch.state().round(None)?.id, old, new);
            batch.key = new.clone();
            batch.push(Event::Rotation(handover))
        })?;
        self.publish_head()
    }
}

impl Batch<'_> {
    /// Adds the next round's card. Gives its hash, and what will open it. With no auditor, the
    /// round is local.
    pub(super) fn commit(
        &mut self,
        market: &Market,
        auditor: Option<PublicKey>,
    ) -> Result<(Digest, Reveal)> {
        let round = self.state().rounds.len() + 1;
        let reveal = Reveal { round, salt: Digest::random(), seed: market.round.seed };
        let window = market.rules.submission_seconds.filter(|_| auditor.is_some());
        let card = self.key.sign(Card {
            origin: self.state().origin.clone(),
            round,
            local: auditor.is_none(),
            types: market
                .materials
                .task
                .kinds(market.materials.stack.as_deref(), &market.round.pricing),
            licences: market.rules.licences.clone(),
            public: market.public.clone(),
            versions: Versions::CURRENT,
            pricing: market.round.pricing.clone(),
            task: market.materials.task.seal(reveal.salt),
            seed: reveal.seal(),
            auditor: auditor.unwrap_or(self.key.public()),
            closes: window.map(|seconds| self.time + u64::from(seconds)),
            dispute_seconds: market.rules.dispute_seconds,
            privacy: market.privacy.for_card(
                &market.materials.task,
                reveal.salt,
                auditor.is_none(),
            ),
        });
        let id = card.digest();
        self.push(Event::Card(Box::new(card)))?;
        Ok((id, reveal))
    }

    /// Adds the latest round's rejections, its statements and its settlement.
    pub(super) fn settle(&mut self, materials: &Materials, settlement: &Settlement) -> Result<()> {
        let round = self.state().rounds.len();
        for rejection in materials.rejections(round) {
            self.push(Event::Rejection(rejection))?;
        }
        for statement in &settlement.clients {
            let (state, id) = (self.state(), &statement.id);
            let prior_risk = state.round(None)?.member(id)?.prior_risk;
            let seller = state.sellers.named(id).ok_or_else(|| FaultKind::Unknown.because(id))?;
            let history = seller.history(prior_risk, statement);
            self.push(Event::Statement { round, statement: Box::new(statement.clone()), history })?;
        }
        let mut settlement = Box::new(settlement.clone());
        settlement.clients.clear();
        self.push(Event::Settlement { round, settlement }).map(drop)
    }
}

impl Offer {
    /// A rejected artifact's is empty.
    pub(crate) fn payload(&self, salt: Digest) -> Payload {
        match &self.good {
            Some(good) => Payload { salt, passages: serde_json::json!(good).to_string() },
            None => Payload::new(salt, self.contents.as_deref().unwrap_or_default()),
        }
    }

    pub(crate) fn manifest(&self, card: Digest, payload: &Payload) -> Manifest {
        Manifest {
            card,
            client: self.client.clone(),
            artifact: self.artifact.clone(),
            kind: self.kind,
            commitment: payload.commitment(&self.client),
            cost: self.cost,
            privacy: self.privacy,
            licence: self.licence.clone(),
            private: None,
        }
    }
}
