//! The rules for disputes, verdicts and the corrections that follow from them.

use std::collections::{BTreeMap, VecDeque};

use super::{Correction, Dispute, Fact, Revaluation, Ruling, Sellers, Session, Stamp, Verdict};
use crate::settlement::Settlement;
use crate::types::{Check, Money, Result, fault, require, require_line};

/// How many disputes one seller may raise in one round.
pub(crate) const MAX_DISPUTES: usize = 5;

/// What has happened to a round since it was settled.
#[derive(Debug, Default)]
pub(crate) struct Disputes {
    /// By the index of the dispute's entry.
    pub(crate) cases: BTreeMap<usize, Case>,
    /// Each with the place of the disputed artifact's manifest.
    pub(crate) findings: Vec<(usize, Fact)>,
    /// The settlement's, then each verdict's. The last one stands.
    pub(crate) valuations: Vec<Valuation>,
    /// Each member's payment with its corrections.
    pub(super) totals: Vec<i64>,
    /// The part of each that is the operator's credits and debits, which no verdict but fraud undoes.
    pub(super) adjusted: Vec<i64>,
    pub(crate) corrections: Vec<Correction>,
}

/// Terms on which money was paid.
#[derive(Debug)]
pub(crate) struct Valuation {
    /// Whose verdict gave them, unless they are the settlement's.
    pub(crate) dispute: Option<usize>,
    /// How many of the round's findings had been made by then.
    pub(crate) findings: usize,
    pub(crate) terms: Revaluation,
}

#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub(crate) dispute: Dispute,
    pub(crate) verdicts: Vec<Verdict>,
}

impl Case {
    pub(crate) fn is_open(&self) -> bool {
        self.verdicts.iter().all(|verdict| verdict.ruling == Ruling::Escalated)
    }
}

impl Disputes {
    pub(crate) fn new(settlement: &Settlement) -> Self {
        let terms = Revaluation::of(&settlement.clients);
        let valuations = vec![Valuation { dispute: None, findings: 0, terms }];
        let totals = settlement.clients.iter().map(|client| client.payment.minor_units()).collect();
        Self { valuations, totals, adjusted: vec![0; settlement.clients.len()], ..Self::default() }
    }
}

impl Session {
    pub(super) fn disputes_mut(&mut self) -> &mut Disputes {
        &mut self.settled.as_mut().expect("checked to be settled").disputes
    }

    pub(crate) fn case(&self, dispute: usize) -> Check<&Case> {
        let unknown = || fault!(Unknown, "entry {dispute} is not a dispute");
        self.settled()?.disputes.cases.get(&dispute).ok_or_else(unknown)
    }

    /// Takes a dispute whose signature is checked.
    pub(crate) fn dispute(&mut self, dispute: Dispute, Stamp { index, time }: Stamp) -> Check {
        let (settled, round) = (self.settled()?, self.card.round);
        self.require_standing()?;
        self.artifact(&dispute.client, &dispute.artifact)?;
        require!(!dispute.reason.trim().is_empty(), Invalid, "give a reason");
        require_line("reason", &dispute.reason)?;
        let earlier = settled.disputes.cases.values().map(|case| &case.dispute);
        let own: Vec<&Dispute> = earlier.filter(|other| other.client == dispute.client).collect();
        require!(!own.contains(&&dispute), Replayed, "the ledger has this dispute already");
        let is_open = time.saturating_sub(settled.at.time) < self.card.dispute_seconds.into();
        require!(is_open, Late, "the time to dispute round {round} has passed");
        require!(
            own.len() < MAX_DISPUTES,
            TooLarge,
            "a seller may file at most {MAX_DISPUTES} disputes a round"
        );

        self.share_entry(&dispute.client, index)?;
        self.disputes_mut().cases.insert(index, Case { dispute, verdicts: Vec::new() });
        Ok(())
    }

    /// Takes a verdict whose signature is checked.
    pub(crate) fn decide(&mut self, verdict: Verdict, index: usize) -> Check {
        self.require_standing()?;
        let case = self.case(verdict.dispute)?;
        let is_new = case.is_open() && !case.verdicts.contains(&verdict);
        require!(is_new, Replayed, "dispute {} already has its verdict", verdict.dispute);
        require_line("note", &verdict.note)?;
        let is_revalued = verdict.revaluation.is_some();
        let fits = match (verdict.ruling, &verdict.finding) {
            (Ruling::Unchanged | Ruling::Escalated, None) => !is_revalued,
            (ruling, Some(Fact::Fraud(_))) => ruling == Ruling::Rejected && is_revalued,
            (ruling, _) => ruling == Ruling::Revalued && is_revalued,
        };
        require!(fits, Invalid, "the ruling does not fit the finding and the revaluation");
        let mut readers = vec![self.number(&case.dispute.client)?];
        readers.extend(verdict.finding.as_ref().map(|f| self.number(f.client())).transpose()?);
        readers.dedup();
        let place = self.artifact(&case.dispute.client, &case.dispute.artifact)?;

        readers.into_iter().for_each(|reader| self.members[reader].entries.push(index));
        let disputes = self.disputes_mut();
        disputes.findings.extend(verdict.finding.clone().map(|finding| (place, finding)));
        disputes.cases.entry(verdict.dispute).and_modify(|case| case.verdicts.push(verdict));
        Ok(())
    }

    /// Takes the terms that `verdict` signed for, and gives the corrections that are now due.
    /// Whoever was underpaid gets the difference, and only fraud is taken back.
    pub(crate) fn revalue(
        &mut self,
        verdict: &Verdict,
        revaluation: Revaluation,
        sellers: &mut Sellers,
    ) -> Check<VecDeque<Correction>> {
        let is_signed = verdict.revaluation == Some(revaluation.digest());
        require!(is_signed, Forged, "these are not the terms that the auditor signed");
        let numbers = revaluation.0.iter().map(|(client, _)| self.number(client));
        let numbers = numbers.collect::<Result<Vec<usize>, _>>()?;
        let is_whole = itertools::sorted(&numbers).copied().eq(0..self.members.len());
        require!(is_whole, Invalid, "a revaluation lists each seller of the round once");

        let (round, dispute, pricing) = (self.card.round, verdict.dispute, &self.card.pricing);
        let awards = revaluation.awards(&pricing.payment);
        let Disputes { totals, adjusted, .. } = &self.settled()?.disputes;
        let mut due = VecDeque::new();
        for (((client, terms), award), number) in revaluation.0.iter().zip(awards).zip(numbers) {
            sellers.known(client).revalue(round, *terms);
            let is_fraud = matches!(&verdict.finding, Some(Fact::Fraud(c)) if c == client);
            let total =
                if is_fraud { 0 } else { (award.payment + adjusted[number]).max(totals[number]) };
            if total != totals[number] {
                let [amount, total] =
                    [total - totals[number], total].map(|x| pricing.currency.money(x));
                due.push_back(Correction { round, dispute, client: client.clone(), amount, total });
            }
        }
        let disputes = self.disputes_mut();
        let (dispute, findings) = (Some(dispute), disputes.findings.len());
        disputes.valuations.push(Valuation { dispute, findings, terms: revaluation });
        Ok(due)
    }

    /// Takes a correction that [`revalue`](Self::revalue) gave.
    pub(crate) fn correct(&mut self, correction: Correction, index: usize) -> Check {
        let number = self.number(&correction.client)?;
        self.members[number].entries.push(index);
        let disputes = self.disputes_mut();
        disputes.totals[number] = correction.total.minor_units();
        disputes.adjusted[number] = disputes.adjusted[number].min(disputes.totals[number]);
        disputes.corrections.push(correction);
        Ok(())
    }
}

impl Session {
    /// The verdict on a dispute, with any new terms. `replay` values the round with the given findings,
    /// of which `finding` is the last. If it cannot, the dispute is escalated.
    pub(crate) fn judge(
        &self,
        dispute: usize,
        finding: Option<Fact>,
        note: &str,
        replay: impl FnOnce(&[(usize, Fact)]) -> Result<Option<Settlement>>,
    ) -> Result<(Verdict, Option<Revaluation>)> {
        let (case, disputes) = (self.case(dispute)?, &self.settled()?.disputes);
        require!(case.is_open(), Replayed, "dispute {dispute} already has its verdict");
        finding.as_ref().map(|finding| self.number(finding.client())).transpose()?;
        let disputed = self.artifact(&case.dispute.client, &case.dispute.artifact)?;
        let mut findings = disputes.findings.clone();
        findings.extend(finding.clone().map(|finding| (disputed, finding)));
        let replayed = replay(&findings)?.map(|settlement| Revaluation::of(&settlement.clients));

        let standing = &disputes.valuations.last().expect("a settlement is a valuation").terms;
        let agrees = |terms| standing.require_replayed(terms, &self.card.pricing).is_ok();
        let ruling = match (&replayed, &finding) {
            (None, _) => Ruling::Escalated,
            (Some(terms), None) if agrees(terms) => Ruling::Unchanged,
            (_, Some(Fact::Fraud(_))) => Ruling::Rejected,
            _ => Ruling::Revalued,
        };
        let terms = replayed.filter(|_| ruling != Ruling::Unchanged);
        let revaluation = terms.as_ref().map(Revaluation::digest);
        Ok((
            Verdict { card: self.id, dispute, ruling, note: note.into(), finding, revaluation },
            terms,
        ))
    }

    /// The sum of the corrections, and how far they take what is owed past the budget.
    pub(crate) fn corrected(&self) -> [Money; 2] {
        let corrections = self.settled.iter().flat_map(|settled| &settled.disputes.corrections);
        let sum = corrections.fold(0, |sum, own| own.amount.minor_units().saturating_add(sum));
        let paid = self.settled.as_ref().map_or(0, |own| own.settlement.paid.minor_units());
        let beyond =
            paid.saturating_add(sum).saturating_sub(self.card.pricing.payment.budget).max(0);
        [sum, beyond].map(|amount| self.card.pricing.currency.money(amount))
    }
}

impl Fact {
    pub(crate) fn client(&self) -> &str {
        let (Self::OlderThan(client) | Self::Cleared(client) | Self::Fraud(client)) = self;
        client
    }
}
