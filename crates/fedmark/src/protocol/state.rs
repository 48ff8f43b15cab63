//! What a ledger's entries add up to, and the rule for each next one.
//!
//! An entry that is refused leaves the state as it was.

use std::collections::VecDeque;

use super::{Card, Correction, Entry, Event, Fact, Handover, Manifest, Rotation, Sellers, Session};
use super::{Stamp, Verdict, Versions};
use crate::log::LEDGER_FORMAT;
use crate::types::{Check, Digest, Message, PublicKey, Signed, fault, newer_format, require};

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) origin: String,
    /// How many entries there are.
    pub(crate) len: usize,
    /// The last entry's.
    pub(crate) time: u64,
    /// The operator's keys in turn.
    pub(crate) operators: Vec<PublicKey>,
    /// What links each of them to the next.
    pub(crate) handovers: Vec<Handover>,
    pub(crate) sellers: Sellers,
    pub(crate) rounds: Vec<Session>,
    /// A verdict whose terms must come next.
    awaited: Option<Verdict>,
    /// Corrections that must come next.
    pub(crate) due: VecDeque<Correction>,
}

impl State {
    pub(crate) fn operator(&self) -> Option<PublicKey> {
        self.operators.last().copied()
    }

    pub(crate) fn require_operator(&self, key: PublicKey) -> Check {
        let operator = self.operator().unwrap_or(key);
        require!(key == operator, Forged, "the operator's key is {operator}, not {key}");
        Ok(())
    }

    /// The round with this number, or the latest.
    pub(crate) fn round(&self, number: Option<usize>) -> Check<&Session> {
        let rounds = self.rounds.len();
        let number = number.unwrap_or(rounds);
        require!(rounds > 0, Unknown, "no round has opened");
        require!((1..=rounds).contains(&number), Unknown, "there are rounds 1 to {rounds} only");
        Ok(&self.rounds[number - 1])
    }

    /// The settled round with this number, or the latest that is settled.
    pub(crate) fn settled_round(&self, number: Option<usize>) -> Check<&Session> {
        let latest = self.rounds.iter().rposition(|session| session.settled.is_some());
        let session = self.round(number.or(latest.map(|place| place + 1)))?;
        session.settled().map(|_| session)
    }

    /// The place of the round whose card has this hash.
    pub(crate) fn place_of(&self, card: Digest) -> Check<usize> {
        let place = self.rounds.iter().rposition(|session| session.id == card);
        place.ok_or_else(|| fault!(Card, "it is signed for a card that this ledger does not have"))
    }

    /// The round that the dispute with this index is about.
    pub(crate) fn disputed(&self, dispute: usize) -> Check<&Session> {
        let session = self.rounds.iter().find(|session| session.case(dispute).is_ok());
        session.ok_or_else(|| fault!(Unknown, "entry {dispute} is not a dispute"))
    }

    /// Checks that the ledger may end here.
    pub(crate) fn require_complete(&self) -> Check {
        let is_corrected = self.awaited.is_none() && self.due.is_empty();
        require!(is_corrected, CutOff, "the ledger is cut off before the corrections that are due");
        let is_half = self.rounds.last().is_some_and(Session::is_half_settled);
        require!(!is_half, CutOff, "the ledger is cut off in the middle of a settlement");
        Ok(())
    }

    pub(crate) fn apply(&mut self, Entry { index, time, event, .. }: Entry) -> Check {
        require!(index == self.len, Reordered, "entry {index} stands in place {}", self.len);
        require!(time >= self.time, Invalid, "it is older than the entry before it");
        let is_genesis = matches!(event, Event::Genesis { .. });
        require!(is_genesis == (index == 0), Invalid, "a ledger starts once, with its first entry");
        let is_awaited = match (&event, self.due.front()) {
            (Event::Correction(correction), due) => due == Some(correction),
            (_, Some(_)) => false,
            (event, None) => matches!(event, Event::Revaluation(_)) == self.awaited.is_some(),
        };
        require!(is_awaited, Payment, "a verdict or an amendment is followed by its corrections");

        let (at, Self { rounds, sellers, .. }) = (Stamp { index, time }, &mut *self);
        match event {
            Event::Genesis { format, origin, operator } => {
                require!(format == LEDGER_FORMAT, Invalid, "{}", newer_format(format));
                (self.origin, self.operators) = (origin, vec![operator]);
            }
            Event::Card(card) => self.commit(*card, index)?,
            Event::Manifest(manifest) => self.submit(manifest, at)?,
            Event::Withdrawal(withdrawal) => {
                require_authentic(&withdrawal)?;
                let place = self.place_of(withdrawal.body.card)?;
                let Signed { body, key, .. } = withdrawal;
                self.rounds[place].artifact(&body.client, &body.artifact)?;
                let is_own =
                    self.sellers.with_key(key).is_some_and(|seller| seller.name == body.client);
                require!(is_own, Forged, "only `{}` withdraws its artifacts", body.client);
                self.rounds[place].withdraw(body, at)?;
            }
            Event::Reveal(reveal) => latest(rounds, reveal.round)?.open(reveal, time, sellers)?,
            Event::Certificate(certificate) => self.certify(*certificate, at)?,
            Event::Rejection(reason) => latest(rounds, reason.round)?.reject(reason, index)?,
            Event::Statement { round, statement, history } => {
                latest(rounds, round)?.state(*statement, history, index, sellers)?;
            }
            Event::Settlement { round, settlement } => {
                latest(rounds, round)?.settle(*settlement, at, sellers)?;
            }
            Event::Dispute(dispute) => {
                require_authentic(&dispute)?;
                let place = self.place_of(dispute.body.card)?;
                // In a round by `run`, the operator signs for every seller.
                match self.rounds[place].card.local {
                    true => self.require_operator(dispute.key)?,
                    false => {
                        self.sellers.require_entitled(&dispute.body.client, Some(dispute.key))?
                    }
                }
                self.rounds[place].dispute(dispute.body, at)?;
            }
            Event::Verdict(verdict) => self.decide(verdict, index)?,
            Event::Revaluation(terms) => {
                let verdict = self.awaited.as_ref().expect("checked to be awaited");
                let place = self.place_of(verdict.card)?;
                self.due = self.rounds[place].revalue(verdict, terms, &mut self.sellers)?;
                self.awaited = None;
            }
            Event::Amendment(amendment) => {
                let place = self.round(Some(amendment.round))?.card.round - 1;
                self.due = self.rounds[place].amend(amendment, index, &mut self.sellers)?;
            }
            Event::Correction(correction) => {
                self.rounds[correction.round - 1].correct(correction, index)?;
                self.due.pop_front();
            }
            Event::Release(attested) => self.release(*attested, index)?,
            Event::Rotation(handover) => self.rotate(handover)?,
        }
        (self.len, self.time) = (index + 1, time);
        Ok(())
    }

    fn commit(&mut self, card: Signed<Card>, index: usize) -> Check {
        let is_signed = Some(card.key) == self.operator() && card.is_authentic();
        require!(is_signed, Card, "this is not a card that the operator signed");
        let (id, card, last) = (card.digest(), card.body, self.rounds.len());
        let is_next = card.origin == self.origin && card.round == last + 1;
        require!(is_next, Card, "it is the card of another ledger or round");
        let rule = card.versions.payment;
        let is_known = rule <= Versions::CURRENT.payment;
        require!(is_known, Invalid, "it pays by rule {rule}, which is newer; upgrade fedmark");
        require!(
            rule == card.pricing.payment.version as u32,
            Card,
            "its terms are not of its payment rule"
        );
        let is_free =
            self.rounds.last().is_none_or(|session| session.settled.is_some() || session.is_void());
        require!(is_free, Early, "round {last} is still open; close it first");
        require!(
            !self.sellers.is_retired(card.auditor),
            Forged,
            "the auditor has replaced this key; name its newer key"
        );
        self.rounds.push(Session::new(card, id, index));
        Ok(())
    }

    fn submit(&mut self, manifest: Signed<Manifest>, at: Stamp) -> Check {
        require_authentic(&manifest)?;
        let place = self.place_of(manifest.body.card)?;
        let key = Some(manifest.key).filter(|&key| Some(key) != self.operator());
        let (session, client) = (&mut self.rounds[place], manifest.body.client.clone());
        let by_operator = session.card.local || session.card.public.contains(&client);
        let who = if by_operator { "the operator" } else { "a seller with its own key" };
        require!(by_operator == key.is_none(), Forged, "only {who} submits for `{client}` here");
        self.sellers.require_entitled(&client, key)?;
        session.submit(manifest.body, at)?;
        self.sellers.enrol(&client, key);
        Ok(())
    }

    fn decide(&mut self, verdict: Signed<Verdict>, index: usize) -> Check {
        require_authentic(&verdict)?;
        let place = self.place_of(verdict.body.card)?;
        let session = &mut self.rounds[place];
        require!(verdict.key == session.auditor, Forged, "this is not the round's auditor");
        session.decide(verdict.body.clone(), index)?;
        if let Some(Fact::OlderThan(rival)) = &verdict.body.finding {
            let claimant = session.case(verdict.body.dispute)?.dispute.client.clone();
            self.sellers.known(&claimant).yields_to.retain(|other| other != rival);
            self.sellers.known(rival).yields_to.push(claimant);
        }
        if let Some(Fact::Fraud(client)) = &verdict.body.finding {
            let revealed = self.rounds.iter().filter(|session| session.reveal.is_some()).count();
            self.sellers.known(client).fraud = Some(revealed + 1);
        }
        self.awaited = Some(verdict.body).filter(|verdict| verdict.revaluation.is_some());
        Ok(())
    }

    /// The new key takes over every role of the old one.
    fn rotate(&mut self, handover: Handover) -> Check {
        require!(handover.is_authentic(), Forged, "both the old and the new key must sign");
        let Rotation { card, old, new } = handover.rotation.body;
        let audits = |key| self.rounds.iter().any(|session| session.auditor == key);
        let is_used = self.sellers.has_seen(new) || self.operators.contains(&new) || audits(new);
        require!(!is_used, Replayed, "the ledger has seen the new key before; make another");
        let is_latest = self.place_of(card)? + 1 == self.rounds.len();
        require!(is_latest, Late, "it is signed for an earlier round");
        let is_operator = self.operator() == Some(old);
        let has_role = is_operator || audits(old) || self.sellers.with_key(old).is_some();
        require!(has_role, Unknown, "the old key has no role in this ledger");

        self.sellers.rotate(old, new);
        let audited = self.rounds.iter_mut().filter(|session| session.auditor == old);
        audited.for_each(|session| session.auditor = new);
        if is_operator {
            self.operators.push(new);
            self.handovers.push(handover);
        }
        Ok(())
    }
}

fn require_authentic<T: Message>(message: &Signed<T>) -> Check {
    require!(message.is_authentic(), Forged, "the signature is not that of this {}", T::PURPOSE);
    Ok(())
}

fn latest(rounds: &mut [Session], round: usize) -> Check<&mut Session> {
    let latest = rounds.last_mut().filter(|session| session.card.round == round);
    latest.ok_or_else(|| fault!(Late, "round {round} is not the latest"))
}
