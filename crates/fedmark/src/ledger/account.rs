//! All that a round's entries say of one seller.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::Ledger;
use crate::payment::{ONE, from_millionths};
use crate::protocol::{
    Amendment, Card, Correction, Entry, Event, Fact, History, Rejection, Ruling, Session, Verdict,
};
use crate::settlement::{Settlement, Statement};
use crate::types::{Check, Money, Result, fault, require};

/// One seller's statement, with what came before and after it. It prints as an explanation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Account {
    /// The round's number, from 1.
    pub round: usize,
    /// Its value and payment as settled.
    #[serde(flatten)]
    pub statement: Statement,
    /// Its record across rounds.
    pub history: History,
    /// Its artifacts that were left out.
    pub rejected: Vec<Rejection>,
    /// The verdicts on its disputes, and those that name it.
    pub verdicts: Vec<Decision>,
    /// The operator's amendments that touch it, by the index of each one's entry.
    pub amendments: BTreeMap<usize, Amendment>,
    /// The money that verdicts and amendments have moved since.
    pub corrections: Vec<Correction>,
    #[serde(skip)]
    pub(crate) settlement: Settlement,
    #[serde(skip)]
    pub(crate) card: Card,
    /// When the round opened and when it was settled, and the index of the statement's entry.
    #[serde(skip)]
    pub(crate) stamps: (u64, u64, usize),
}

/// A verdict that the auditor signed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Decision {
    /// The index of the dispute's entry.
    pub dispute: usize,
    /// What became of it.
    pub ruling: Ruling,
    /// What the auditor established outside the ledger.
    pub finding: Option<Fact>,
    /// The auditor's words.
    pub note: String,
}

impl From<Verdict> for Decision {
    fn from(Verdict { dispute, ruling, finding, note, .. }: Verdict) -> Self {
        Self { dispute, ruling, finding, note }
    }
}

impl Session {
    /// The entries that `client` may read, in order.
    pub(crate) fn entries_of(&self, client: &str) -> Check<Vec<usize>> {
        let shared = [self.index].into_iter().chain(self.settled.as_ref().map(|own| own.at.index));
        let own = self
            .departed
            .get(client)
            .map_or_else(|| self.member(client).map(|own| &own.entries), Ok)?;
        Ok(itertools::sorted(shared.chain(own.clone())).collect())
    }
}

impl Ledger {
    /// A seller's account of a round, by default the latest that is settled.
    pub fn account(&self, client: &str, round: Option<usize>) -> Result<Account> {
        let session = self.state.settled_round(round)?;
        let client = self.state.sellers.spelled(client);
        let entry = |index| Ok(Entry::parse(&self.entry(index)?)?);
        let entries: Result<_> = session.entries_of(client)?.into_iter().map(entry).collect();
        Ok(Account::from_entries(entries?)?)
    }
}

impl Account {
    pub(crate) fn from_entries(entries: Vec<Entry>) -> Check<Self> {
        let (mut own, mut whole, mut card, mut stamps) = (None, None, None, (0, 0, 0));
        let (mut rejected, mut verdicts, mut corrections) = (Vec::new(), Vec::new(), Vec::new());
        let mut amendments = BTreeMap::new();
        for Entry { index, time, event, .. } in entries {
            match event {
                Event::Card(signed) => (card, stamps.0) = (Some(signed.body), time),
                Event::Statement { round, statement, history } => {
                    (own, stamps.1, stamps.2) = (Some((round, *statement, history)), time, index);
                }
                Event::Settlement { round, settlement } => whole = Some((round, *settlement)),
                Event::Rejection(rejection) => rejected.push(rejection),
                Event::Verdict(verdict) => verdicts.push(verdict.body.into()),
                Event::Amendment(amendment) => _ = amendments.insert(index, amendment),
                Event::Correction(correction) => corrections.push(correction),
                _ => {}
            }
        }
        let (((round, statement, history), (settled, settlement)), card) =
            own.zip(whole).zip(card).ok_or_else(|| fault!(Early, "the round is not settled"))?;
        let is_own = |own: &Correction| own.round == round && own.client == statement.id;
        let is_whole = settled == round
            && card.round == round
            && amendments.values().all(|own| own.round == round)
            && corrections.iter().all(is_own);
        require!(is_whole, Invalid, "the entries are of several rounds or sellers");
        Ok(Self {
            round,
            statement,
            history,
            rejected,
            verdicts,
            amendments,
            corrections,
            settlement,
            card,
            stamps,
        })
    }

    /// Its payment, with every correction.
    pub fn due(&self) -> Money {
        self.corrections.last().map_or(self.statement.payment, |last| last.total)
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.settlement.explain(&self.statement).trim_end())?;
        let History { rounds, flagged, prior_risk, drift } = self.history;
        let (risk, drift) = (from_millionths(prior_risk), drift.map(|by| by as f64 / ONE as f64));
        write!(f, "\nRound {}. ", self.round)?;
        match drift {
            None => writeln!(f, "It is this seller's first.")?,
            Some(drift) => writeln!(
                f,
                "The seller was flagged in {flagged} of its {rounds} rounds, and brought a risk of \
                 {risk:.2} into this one. Its value moved by {drift:+.4} since its last."
            )?,
        }
        for Rejection { artifact, reason, .. } in &self.rejected {
            writeln!(f, "Rejected `{artifact}`: {reason}")?;
        }
        self.verdicts.iter().try_for_each(|decision| writeln!(f, "{decision}"))?;
        self.amendments
            .iter()
            .try_for_each(|(index, own)| writeln!(f, "Amendment {index}. {own}"))?;
        let unit = &self.settlement.currency;
        self.corrections.iter().try_for_each(|Correction { dispute, amount, total, .. }| {
            let cause = if self.amendments.contains_key(dispute) { "Amendment" } else { "Dispute" };
            writeln!(f, "{cause} {dispute} corrects the payment by {amount:+} to {total} {unit}.")
        })
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ruling = match self.ruling {
            Ruling::Unchanged => "the auditor found the round correct",
            Ruling::Revalued => "the auditor valued the round again",
            Ruling::Rejected => "the auditor rejected a seller's artifacts",
            Ruling::Escalated => "the auditor could not decide, so it stays open",
        };
        write!(f, "Dispute {}: {ruling}", self.dispute)?;
        match &self.finding {
            Some(Fact::OlderThan(rival)) => {
                write!(f, ", with the artifact as older than `{rival}`'s")?
            }
            Some(Fact::Cleared(client)) => write!(f, ", with `{client}` cleared")?,
            Some(Fact::Fraud(client)) => write!(f, ", for fraud by `{client}`")?,
            None => {}
        }
        write!(f, ".{}{}", if self.note.is_empty() { "" } else { " " }, self.note)
    }
}
