//! The operator's steps: open a round, close and settle it, and change its key.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::ledger::{Batch, Ledger, Record, lossy, require_head_room};
use crate::market::Market;
use crate::protocol::{Certified, Event, Handover, Materials, Sealed, Vault};
use crate::types::{Digest, Result, SecretKey, require};
use crate::utility::Setup;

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
    pub fn open_round(&mut self, market: &Market, key: &SecretKey) -> Result<Opening> {
        let auditor = market.auditor()?;
        require_head_room(&self.folder, &self.state, key.public())?;
        let folder = self.folder.clone();
        let opening = self.append(key, |batch| {
            let (reveal, card) =
                (batch.commit(market, Some(auditor))?, batch.state().round(None)?.id);
            let (round, vault) = (reveal.round, Vault::of(&folder, reveal.round));
            // On disk before the entries that need them.
            let Setup { recipe, grading, shell, ranking, .. } = market.materials.setup.clone();
            let has_command = grading.iter().any(|grading| grading.command.is_some());
            let folder = has_command.then_some(shell.folder);
            let (format, task) = (Sealed::FORMAT, market.materials.task.clone());
            vault.seal(&Sealed { format, reveal, task, recipe, grading, ranking, folder })?;
            for offer in
                market.materials.offers.iter().filter(|own| market.public.contains(&own.client))
            {
                let payload = offer.payload(Digest::random());
                let manifest = offer.manifest(card, &payload);
                vault.keep(manifest.commitment, &payload)?;
                batch.push(Event::Manifest(key.sign(manifest)))?;
            }
            Ok(Opening { round, card: card.to_string(), task: vault.task_path() })
        })?;
        self.publish_head().map(|()| opening)
    }

    /// Ends a round's submissions, by default the latest's, values it and settles it. For a round
    /// that is settled already it only writes the files that are missing, so that it can be
    /// repeated after a crash.
    ///
    /// While a private artifact's certificate may yet come, it ends the submissions and then fails.
    pub fn close_round(&mut self, key: &SecretKey, round: Option<usize>) -> Result<Record> {
        self.refresh()?;
        let card = &self.state.round(round)?.card;
        let round = card.round;
        require!(
            !card.local,
            Invalid,
            "round {round} was played by `fedmark run`; repeat that command instead"
        );
        let vault = Vault::of(&self.folder, round);
        let sealed = Sealed::read(&vault.task_path())?;
        card.require_valuable()?;
        self.state.round(Some(round))?.require_standing()?;
        self.require_room(round, false)?;
        self.append(key, |batch| match batch.state().round(Some(round))?.reveal {
            Some(_) => Ok(()),
            None => batch.push(Event::Reveal(sealed.reveal.clone())).map(drop),
        })?;

        let failures = self.call_endpoints(key, &sealed)?;
        // As a writer, so that no certificate is on its way in while the time is read.
        self.append(key, |batch| {
            Ok(batch.state().round(Some(round))?.require_waited(batch.time, &failures)?)
        })?;

        // Outside any transaction, so that the service goes on answering.
        let session = self.state.round(Some(round))?;
        let materials = Materials::gather(session, sealed, &|hash| vault.payload(hash))?;
        let settlement = materials.value(session, &[])?;
        if let Some(doubt) =
            settlement.details.doubt.as_ref().filter(|own| !own.is_for_local_rounds)
        {
            let remedy = "Close it again once that is fixed, or void it";
            require!(
                session.settled.is_some(),
                Invalid,
                "nothing was settled, since {}. {remedy}",
                doubt.reason
            );
        }
        let is_new = self.append(key, |batch| match batch.state().round(Some(round))?.settled {
            Some(_) => Ok(false),
            None => batch.settle(&materials, &settlement).map(|()| true),
        })?;
        self.publish(round, settlement, is_new)
    }

    /// Records that the operator's key `old` gives way to `new`, which signs from then on.
    pub fn rotate(&mut self, old: &SecretKey, new: &SecretKey) -> Result<()> {
        self.append(old, |batch| {
            let handover = Handover::sign(batch.state().round(None)?.id, old, new);
            batch.key = new.clone();
            batch.push(Event::Rotation(handover))
        })?;
        self.publish_head()
    }
}

impl Certified {
    /// Adds the certificate to the ledger in `folder`, and keeps the answer beside the payloads.
    pub(super) fn record(self, batch: &mut Batch, folder: &Path) -> Result<usize> {
        let Self { certificate, answer } = self;
        let hash = answer.commitment(&certificate.client);
        let is_signed = hash == certificate.evidence.body.claim.output_hash;
        require!(is_signed, Forged, "the answer is not the one that the certificate signs");
        let round = batch.state().place_of(certificate.card)? + 1;
        let index = batch.push(Event::Certificate(Box::new(certificate)))?;
        Vault::of(folder, round).keep(hash, &answer).map(|()| index)
    }
}
