//! The entries with which a round opens, and those that settle it.

use super::Batch;
use crate::market::Market;
use crate::protocol::{Card, Event, Materials, Reveal, Versions};
use crate::settlement::Settlement;
use crate::types::{Digest, FaultKind, PublicKey, Result};

impl Batch<'_> {
    /// Adds the next round's card, and gives what will open it. With no auditor, the round is local.
    pub(crate) fn commit(&mut self, market: &Market, auditor: Option<PublicKey>) -> Result<Reveal> {
        let Market { materials: Materials { task, .. }, contract, rules, .. } = market;
        let (round, local) = (self.state().rounds.len() + 1, auditor.is_none());
        let reveal = Reveal { round, salt: Digest::random(), seed: market.seed };
        let window = rules.submission_seconds.filter(|_| !local);
        let card = self.key.sign(Card {
            origin: self.state().origin.clone(),
            round,
            local,
            types: task.kinds(contract),
            licences: rules.licences.clone(),
            public: market.public.clone(),
            versions: Versions::CURRENT,
            pricing: contract.clone(),
            task: task.seal(reveal.salt),
            log: market.is_of_a_log().then(|| task.seal_log(reveal.salt)),
            seed: reveal.seal(),
            auditor: auditor.unwrap_or(self.key.public()),
            closes: window.map(|seconds| self.time + u64::from(seconds)),
            dispute_seconds: rules.dispute_seconds,
            privacy: market.privacy.for_card(task, reveal.salt, local),
            billing: market.billing.clone(),
        });
        self.push(Event::Card(Box::new(card))).map(|_| reveal)
    }

    /// Adds the latest round's rejections, its statements and its settlement.
    pub(crate) fn settle(&mut self, materials: &Materials, settlement: &Settlement) -> Result<()> {
        let round = self.state().rounds.len();
        for rejection in materials.rejections(round) {
            self.push(Event::Rejection(rejection))?;
        }
        for statement in &settlement.clients {
            let (state, id) = (self.state(), &statement.id);
            let prior_risk = state.round(None)?.member(id)?.past.risk;
            let seller = state.sellers.named(id).ok_or_else(|| FaultKind::Unknown.because(id))?;
            let history = seller.history(prior_risk, statement);
            self.push(Event::Statement { round, statement: Box::new(statement.clone()), history })?;
        }
        let mut settlement = Box::new(settlement.clone());
        settlement.clients.clear();
        self.push(Event::Settlement { round, settlement }).map(drop)
    }
}
