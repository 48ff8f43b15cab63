//! A round in which the operator plays every role, from the files of a market.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Ledger, Record, remove_preview, require_empty, require_head_room, round_folder};
use crate::artifact::Offer;
use crate::contract::Contract;
use crate::log::LEDGER_FILE;
use crate::market::Market;
use crate::protocol::{Card, Event, Manifest, Revaluation, Session, State};
use crate::round::Round;
use crate::system::absolute;
use crate::types::{Check, Digest, Error, Result, SecretKey, fault, is_default, require};

/// Where the key of a ledger that was started without one is kept. It lies beside the folder, so that
/// handing the folder to an auditor does not hand over the key.
pub fn kept_key(folder: impl AsRef<Path>) -> Result<PathBuf> {
    let folder = absolute(folder.as_ref())?;
    let folder = folder.canonicalize().unwrap_or(folder);
    let mut name = folder.file_name().unwrap_or_default().to_owned();
    name.push("-operator.key");
    Ok(folder.with_file_name(name))
}

impl Market {
    /// Plays round number `round`, from 1, and records it in `folder`, all or nothing.
    ///
    /// Without a `key`, it signs with the one at [`kept_key`], which the first round makes. If the ledger
    /// has this round from the same input, only missing files are written; if it has it from other input,
    /// nothing is. Nor is a round signed whose input is plainly broken.
    pub fn play(
        &self,
        folder: impl AsRef<Path>,
        round: usize,
        key: Option<&SecretKey>,
    ) -> Result<Record> {
        let folder = folder.as_ref();
        let refuse = |message: String| Error::at(folder, message);
        let is_started = folder.join(LEDGER_FILE).exists();
        let ledger = (is_started || round > 1).then(|| Ledger::open(folder)).transpose()?;
        let blank = State::default();
        let state = ledger.as_ref().map_or(&blank, |ledger| &ledger.state);
        key.map(|key| state.require_operator(key.public())).transpose()?;
        let (next, entries) = (state.rounds.len() + 1, state.len);
        if let Some(ledger) = ledger.as_ref().filter(|_| round < next) {
            return self.repeat(ledger, round);
        } else if round != next {
            return Err(refuse(format!("its next round is {next}, not {round}")));
        }

        let path = kept_key(folder)?;
        let kept = (key.is_none() && path.exists()).then(|| SecretKey::read(&path)).transpose()?;
        let is_new = key.is_none() && kept.is_none();
        if is_new && round > 1 {
            return Err(refuse("a later round needs the key that signed the first".to_owned()));
        }
        let key = key.cloned().or(kept).unwrap_or_else(SecretKey::generate);
        let out = round_folder(folder, round, true);
        state.require_operator(key.public())?;
        require_empty(&out)?;
        require_head_room(folder, state, key.public())?;

        let unsigned = |why: &str| refuse(format!("nothing was signed, since {why}"));
        self.require_unpaid(state).map_err(|fault| unsigned(&fault.message))?;
        let mut settlement = self.next_round(state).settle()?;
        settlement.details.warnings.splice(..0, self.warnings().iter().cloned());
        if let Some(doubt) = &settlement.details.doubt {
            return Err(unsigned(&format!("{}. --preview shows the whole round", doubt.reason)));
        }

        is_new.then(|| key.write(&path)).transpose()?;
        remove_preview(&out)?;
        remove_preview(&folder.join("preview"))?;
        let mut ledger = ledger.map_or_else(|| Ledger::open_or_create(folder), Ok)?;
        ledger.append(&key, |batch| {
            // The first round follows the ledger's start.
            require!(
                batch.state().len == entries.max(1),
                Replayed,
                "the ledger has grown since this command started; run again"
            );
            let (reveal, card) = (batch.commit(self, None)?, batch.state().round(None)?.id);
            for manifest in self.manifests(card, |manifest| key.sign(manifest)) {
                batch.push(Event::Manifest(manifest))?;
            }
            batch.push(Event::Reveal(reveal))?;
            batch.settle(&self.materials, &settlement)
        })?;
        ledger.publish(round, settlement, true)
    }

    /// Writes the missing files of a round that `ledger` has.
    fn repeat(&self, ledger: &Ledger, round: usize) -> Result<Record> {
        let (session, next) = (ledger.state.round(Some(round))?, ledger.state.rounds.len() + 1);
        let refuse = |cause: String| {
            Err(Error::at(
                &ledger.folder,
                format!("{cause}; choose another folder, or play round {next}"),
            ))
        };
        session.require_standing()?;
        let recorded = &session.settled()?.settlement;
        if session.card.require_valuable().is_err() {
            ledger.publish(round, recorded.clone(), false)?;
            return refuse(format!(
                "its round {round} was valued under earlier rules, and stays as it was signed"
            ));
        } else if let Err(fault) = self.require_played(session).and(self.require_terms(session)) {
            return refuse(format!("it holds another result ({fault}), so nothing was written"));
        }
        // The card cannot show that the operator's command or code has changed, but the values can.
        let mut valued = self.materials.value(session, &[])?;
        valued.details.warnings.splice(..0, self.warnings().iter().cloned());
        let [old, new] = [recorded, &valued].map(|own| Revaluation::of(&own.clients));
        if old.require_replayed(&new, &self.contract).is_ok() {
            return ledger.publish(round, valued, false);
        }
        ledger.publish(round, recorded.clone(), false)?;
        refuse(format!("its round {round} was settled on other values, and is unchanged"))
    }

    /// As it would follow the rounds in `state`.
    pub(super) fn next_round(&self, state: &State) -> Round {
        let past =
            |id: &str| state.sellers.named(id).map(|seller| seller.past()).unwrap_or_default();
        self.materials.round(&self.contract, self.seed, &self.public, past, &[])
    }

    /// Whether its queries are a record of use, which is paid for once.
    pub(super) fn is_of_a_log(&self) -> bool {
        self.materials.task.candidates.is_some()
    }

    pub(super) fn require_unpaid(&self, state: &State) -> Check {
        let (task, rounds) = (&self.materials.task, state.rounds.iter());
        for Session { card, reveal, .. } in
            rounds.filter(|own| self.is_of_a_log() && !own.is_void())
        {
            let is_paid = reveal.as_ref().is_some_and(|own| match card.log {
                Some(log) => log == task.seal_log(own.salt),
                None => card.task == task.seal(own.salt),
            });
            let remedy = "name the new period's log in `task.candidates`, or void that round first";
            require!(!is_paid, Replayed, "round {} paid for this very log; {remedy}", card.round);
            if let Some(paid) = card
                .billing
                .days()
                .filter(|_| card.log.is_some() && card.billing.overlaps(&self.billing))
            {
                let remedy = "start `period` after those days, void that round first, or use a \
                    separate ledger for a different log";
                return Err(fault!(Replayed, "round {} paid for {paid}; {remedy}", card.round));
            }
        }
        Ok(())
    }

    /// The salts follow from the secret task, so whoever has the market's files can check them.
    fn manifests<T: Send>(&self, card: Digest, seal: impl Fn(Manifest) -> T + Sync) -> Vec<T> {
        let secret = Digest::of("local-secret", &self.materials.task);
        let manifest = |offer: &Offer| {
            let salt = Digest::of("local-salt", &(secret, &offer.client, &offer.artifact));
            seal(offer.manifest(card, &offer.payload(salt)))
        };
        self.materials.offers.par_iter().map(manifest).collect()
    }

    /// Checks that `session` was played with this market's queries and artifacts.
    pub(super) fn require_played(&self, session: &Session) -> Check {
        let Card { round, local, pricing: Contract { custom, .. }, task, .. } = &session.card;
        require!(local, Invalid, "round {round} was not played by `run`");
        session.card.require_valuable()?;
        let parts = if custom.is_empty() { "none".into() } else { itertools::join(custom, ", ") };
        let is_same = *custom == self.contract.custom;
        require!(is_same, Card, "supply the same custom parts that round {round} had: {parts}");
        let seal = session.reveal.as_ref().map(|reveal| self.materials.task.seal(reveal.salt));
        require!(seal == Some(*task), Card, "round {round} had other queries or owners");
        let manifests = self.manifests(session.id, |manifest| manifest);
        for (own, old @ Manifest { client, artifact, .. }) in
            manifests.iter().zip(&session.manifests)
        {
            require!(own == old, Changed, "`{artifact}` of `{client}` differs from round {round}");
        }
        let count = session.manifests.len();
        require!(manifests.len() == count, Changed, "round {round} had {count} artifacts");
        Ok(())
    }

    fn require_terms(&self, Session { card, reveal, .. }: &Session) -> Check {
        let is_same = (&card.pricing, &card.billing) == (&self.contract, &self.billing)
            && (&card.public, &card.licences) == (&self.public, &self.rules.licences)
            && (is_default(&card.privacy) || card.privacy.release == self.privacy.release)
            && reveal.as_ref().is_some_and(|reveal| reveal.seed == self.seed);
        require!(is_same, Card, "round {} had other settings", card.round);
        Ok(())
    }
}
