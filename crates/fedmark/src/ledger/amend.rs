//! Mending a round after it is signed, from the ledger's own folder.

use std::path::PathBuf;

use files::Decimal;
use itertools::Itertools;
use serde::Serialize;

use super::{Batch, Decision, Ledger, lossy};
use crate::market::Market;
use crate::protocol::{Amendment, Change, Correction, Dispute, Event, Fact, Revaluation, Verdict};
use crate::round::Round;
use crate::types::{FaultKind, Money, Result, SecretKey, Signed, fault, require};

/// The money that an amendment or a verdict moved.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Moved {
    /// The index of the amendment's entry, or of the dispute's.
    pub entry: usize,
    /// One for each seller whose total changed.
    pub corrections: Vec<Correction>,
    /// How far the round's payments and all its corrections now pass its budget.
    pub beyond_budget: Money,
    /// The list of the corrections, if there are any.
    #[serde(serialize_with = "lossy")]
    pub file: PathBuf,
}

impl Ledger {
    /// Voids a round, by default the latest: nothing is owed for it any more.
    pub fn void(&mut self, key: &SecretKey, round: Option<usize>, reason: &str) -> Result<Moved> {
        let round = self.state.round(round)?.card.round;
        self.amend(key, Amendment { round, change: Change::Void, reason: reason.into() })
    }

    /// Credits a seller of a round, by default the latest that is settled. A negative `amount`, such as
    /// `"-12.50"`, is a debit.
    pub fn credit(
        &mut self,
        key: &SecretKey,
        round: Option<usize>,
        client: &str,
        amount: &str,
        reason: &str,
    ) -> Result<Moved> {
        let card = &self.state.settled_round(round)?.card;
        let (currency, client) =
            (&card.pricing.currency, self.state.sellers.spelled(client).to_owned());
        let (sign, size) = amount.strip_prefix('-').map_or((1, amount), |size| (-1, size));
        let units = size.parse::<Decimal>().and_then(|size| currency.minor_units(size));
        let amount = currency.money(sign * units.map_err(|why| FaultKind::Invalid.because(why))?);
        let change = Change::Adjust { client, amount };
        self.amend(key, Amendment { round: card.round, change, reason: reason.into() })
    }

    fn amend(&mut self, key: &SecretKey, amendment: Amendment) -> Result<Moved> {
        // A repeat after a crash is refused, but first writes what the crash left out.
        self.publish_corrections()?;
        let round = amendment.round;
        let entry = self.append(key, |batch| {
            batch.push(Event::Amendment(amendment)).and_then(|index| batch.correct(index))
        })?;
        self.moved(round, entry)
    }

    /// Records a seller's complaint about a round that the operator played alone. Gives its number.
    pub fn dispute(
        &mut self,
        key: &SecretKey,
        round: Option<usize>,
        client: &str,
        artifact: Option<&str>,
        reason: &str,
    ) -> Result<usize> {
        let (session, client) =
            (self.state.settled_round(round)?, self.state.sellers.spelled(client));
        require!(
            session.card.local,
            Invalid,
            "this round's sellers sign for themselves; use the service"
        );
        let names = session.member(client)?.artifacts.keys().sorted().collect_vec();
        let named =
            names.iter().filter(|own| artifact.is_none_or(|name| **own == name)).exactly_one();
        let artifact = named.map_err(|_| {
            fault!(Unknown, "name one of its artifacts: {}", names.iter().join(", "))
        })?;
        let dispute = Dispute {
            card: session.id,
            client: client.into(),
            artifact: artifact.to_string(),
            reason: reason.into(),
        };
        let index = self.append(key, |batch| batch.push(Event::Dispute(key.sign(dispute))))?;
        self.publish_head().map(|()| index)
    }

    /// Decides such a dispute, by playing its round again from `market` with the `finding` taken as
    /// established. Without a market, it is escalated.
    pub fn decide(
        &mut self,
        key: &SecretKey,
        dispute: usize,
        market: Option<&Market>,
        finding: Option<Fact>,
        note: &str,
    ) -> Result<(Decision, Moved)> {
        self.publish_corrections()?;
        self.state.require_operator(key.public())?;
        let session = self.state.disputed(dispute)?;
        let (verdict, terms) = session.judge(dispute, finding, note, |findings| {
            let Some(market) = market else { return Ok(None) };
            market.require_played(session)?;
            // The operator may buy the answers that a finding makes necessary.
            Round { is_replay: false, ..market.materials.revealed(session, findings)? }
                .settle()
                .map(Some)
        })?;
        let round = session.card.round;
        self.append(key, |batch| batch.decide(key.sign(verdict.clone()), terms))?;
        Ok((verdict.into(), self.moved(round, dispute)?))
    }

    fn moved(&self, round: usize, entry: usize) -> Result<Moved> {
        self.publish_corrections()?;
        let session = self.state.round(Some(round))?;
        let all = session.settled.iter().flat_map(|settled| &settled.disputes.corrections);
        let corrections = all.filter(|own| own.dispute == entry).cloned().collect();
        let file = session.folder(&self.folder).join(format!("corrections-{entry}.csv"));
        Ok(Moved { entry, corrections, beyond_budget: session.corrected()[1], file })
    }
}

impl Batch<'_> {
    /// Adds a verdict with its terms and their corrections, and gives its index.
    pub(crate) fn decide(
        &mut self,
        verdict: Signed<Verdict>,
        terms: Option<Revaluation>,
    ) -> Result<usize> {
        let index = self.push(Event::Verdict(verdict))?;
        terms.map(|terms| self.push(Event::Revaluation(terms))).transpose()?;
        self.correct(index)
    }

    /// Adds the corrections that entry `index` has made due, and gives that index.
    fn correct(&mut self, index: usize) -> Result<usize> {
        while let Some(correction) = self.state().due.front() {
            self.push(Event::Correction(correction.clone()))?;
        }
        Ok(index)
    }
}
