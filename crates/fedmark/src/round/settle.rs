//! The steps of a round, in order. The market has admitted its input, and the ledger records its result.

use super::{Assessment, Attribution, Candidate, Corpus, Credit, Round, Served, assess, choose};
use crate::contract::{Contract, Uncertainty};
use crate::payment::{
    MILLION, Outcome, Standing, Terms, awards, fixed, from_millionths, offers, utility_price,
};
use crate::settlement::{Details, Earnings, SETTLEMENT_FORMAT, Settlement, Statement};
use crate::types::Result;

impl Round {
    /// Only graded answers are read or written, and the result does not depend on the number of threads.
    pub(crate) fn settle(&self) -> Result<Settlement> {
        let Contract { currency, payment: policy, .. } = &self.contract;

        // 1. Screen: drop copies, withhold what is unsafe, and have the retriever rank what remains.
        let corpus = Corpus::screen(self)?;
        // 2. Value: the utility gives each client its part.
        let Attribution { values, findings, mut sets } = self.parts.utility.attribute(&corpus)?;
        // 3. Assess: what is found against a client as a whole becomes its risk.
        let risks = assess(&corpus, &findings)?;
        let terms = |client| self.terms(client, &values.clients[client], &risks[client]);
        let mut terms = Vec::from_iter((0..self.clients.len()).map(terms));
        // 4. Select: of those that could be paid, the set that adds most within the budget.
        if !self.contract.rule().serves_all {
            let offer = |(client, cost): (usize, Option<_>)| {
                Some(Candidate { client, value: terms[client].value, cost: cost? })
            };
            let offers =
                Vec::from_iter(offers(policy, &terms).into_iter().enumerate().filter_map(offer));
            let public = Vec::from_iter(self.clients.iter().map(|client| client.public));
            let choices = choose(&mut *sets, &offers, &public, policy.budget)?;
            terms.iter_mut().zip(choices).for_each(|(terms, choice)| terms.choice = choice);
        }
        // 5. Pay, in integers, by the contract's rule.
        let awards = awards(policy, &terms);
        // 6. Serve what was bought, to report how well it does.
        let is_served =
            Vec::from_iter(awards.iter().map(|won| won.selected || won.outcome == Outcome::Public));
        let Served { quality, test, utility, slices, calls, usage, mut warnings } =
            sets.serve(&is_served)?;

        warnings.extend(corpus.warnings());
        let doubt = corpus.doubt(&values);
        let withheld = corpus.withheld_by_client();
        let (earnings, uses) = (self.earnings(&values), corpus.uses());
        let statement = |(client, risk): (usize, Assessment)| Statement {
            id: self.clients[client].id.clone(),
            passages: corpus.kept[client],
            uses: uses.as_ref().map(|uses| uses[client]),
            withheld: withheld[client].len(),
            withholdings: withheld[client].iter().take(Statement::MAX_LISTED).cloned().collect(),
            terms: terms[client],
            earnings: earnings.get(client).map(|line| Earnings::digest(line)),
            ..self.statement(&values.clients[client], risk)
        };
        let statements = risks.into_iter().enumerate().map(statement).zip(&awards);
        Ok(Settlement {
            format: SETTLEMENT_FORMAT,
            budget: currency.money(policy.budget),
            paid: currency.money(awards.iter().map(|award| award.payment).sum()),
            currency: currency.code.clone(),
            utility_price: currency.money(utility_price(policy, &terms)),
            calls,
            quality,
            test,
            utility,
            slices,
            seed: self.seed.to_string(),
            contract: self.contract.clone(),
            clients: statements.map(|(own, award)| own.with_award(currency, award)).collect(),
            details: Details {
                passages: values.passages.unwrap_or_default(),
                earnings,
                usage,
                served: corpus.servable(&is_served),
                withheld,
                warnings,
                doubt,
            },
        })
    }

    fn sigma(&self, credit: &Credit) -> f64 {
        match self.contract.value.uncertainty {
            Uncertainty::Estimate => credit.sampling,
            Uncertainty::Queries => credit.std_error,
        }
    }

    /// All that one client brings to the payment rule, in fixed point.
    fn terms(&self, client: usize, credit: &Credit, risk: &Assessment) -> Terms {
        let millionths = |share: f64| (share.clamp(0.0, 1.0) * MILLION as f64).round() as i64;
        let (client, value) = (&self.clients[client], fixed(credit.ordered));
        Terms {
            value,
            sigma: fixed(self.sigma(credit)),
            harm: fixed(credit.harm),
            cost: client.cost,
            minimum: client.minimum,
            privacy: client.privacy,
            duplicate: millionths(risk.duplicate()),
            manipulation: millionths(risk.manipulation()),
            scarcity: if value > 0 { millionths(credit.scarce / credit.ordered) } else { 0 },
            standing: if client.public { Standing::Public } else { Standing::ForSale },
            choice: Default::default(),
            owner: risk.owner,
            sybils: risk.sybils,
            ring: risk.ring,
        }
    }

    /// The part of a statement that tells of value and risk.
    fn statement(&self, credit: &Credit, risk: Assessment) -> Statement {
        let paid_on = from_millionths(self.contract.payment.weights.uncertainty);
        let doubt = self.contract.rule().interval.unwrap_or(paid_on) * self.sigma(credit);
        Statement {
            value: credit.ordered,
            lower: credit.ordered - doubt,
            upper: credit.ordered + doubt,
            unordered: credit.unordered,
            std_error: credit.std_error,
            flags: risk.findings.iter().map(|finding| finding.flag).collect(),
            evidence: risk.findings,
            copies: risk.copies,
            near_copies: risk.near_copies,
            ..Statement::default()
        }
    }
}
