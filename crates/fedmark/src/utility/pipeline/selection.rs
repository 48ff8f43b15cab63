//! What a set of clients brings to a pipeline, and its grades on the questions that set the prices.

use serde::{Deserialize, Serialize};

use super::{Grades, Pipeline};
use crate::payment::Policy;
use crate::types::{Passage, Result};
use crate::utility::{assist, delegate};

/// What a coalition brings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Selection {
    pub(super) passages: Vec<bool>,
    pub(super) artifacts: Vec<bool>,
    /// Its sellers' ε, as a share of the contract's scale, and their costs, as one of the budget.
    pub(super) privacy: f64,
    pub(super) cost: f64,
}

impl Pipeline<'_> {
    /// What these clients own once copies are dropped.
    pub(crate) fn selection(&self, is_present: &[bool]) -> Selection {
        let passages = self.corpus.passages.iter().map(|own| is_present[own.client]).collect();
        let artifacts = self.artifacts.iter().map(|own| is_present[own.client]).collect();
        let shares = is_present.iter().map(|&is_there| f64::from(is_there));
        Selection { passages, artifacts, ..self.charges(shares) }
    }

    /// What these clients offer, copies included, of the passages that `may_serve` allows.
    pub(crate) fn offered(
        &self,
        is_present: &[bool],
        may_serve: impl Fn(&Passage) -> bool,
    ) -> Selection {
        let mut selection = self.selection(is_present);
        selection.passages.fill(false);
        for (offer, number) in
            self.corpus.passages.iter().copied().zip(0..).chain(self.corpus.copies.iter().copied())
        {
            selection.passages[number] |= is_present[offer.client] && may_serve(offer);
        }
        selection
    }

    /// An empty selection that bears the given share of each client's ε and cost.
    pub(super) fn charges(&self, shares: impl Iterator<Item = f64>) -> Selection {
        let (round, mut selection) = (self.corpus.round, Selection::default());
        let Policy { privacy_scale: scale, budget, .. } = round.contract.payment;
        for (client, share) in round.clients.iter().zip(shares) {
            selection.privacy += share * client.privacy.min(scale) as f64 / scale as f64;
            selection.cost += share * (client.cost as f64 / budget.max(1) as f64).min(1.0);
        }
        selection
    }

    pub(super) fn price(&self, selection: &Selection) -> Result<Grades> {
        self.corpus.round.parts.stop.check()?;
        self.run(&self.pricing, selection)
    }

    pub(crate) fn utility(&self, selection: &Selection) -> Result<f64> {
        Ok(self.price(selection)?.total(&self.stack.recipe.utility, selection))
    }

    /// Prices these on all the ranks, which are also told how the templates were ranked.
    pub(super) fn price_all(&self, selections: &[Selection]) -> Result<Vec<Grades>> {
        let orders = selections.iter().map(|selection| (self.templates.clone(), selection.clone()));
        delegate(orders.collect(), |own| own.iter().map(|(_, one)| self.price(one)).collect())
    }

    /// The other ranks' side of [`price_all`](Self::price_all).
    pub(super) fn assist(&mut self) -> Result<()> {
        let mut price = |(templates, selection): &(Vec<usize>, Selection)| {
            self.templates.clone_from(templates);
            self.price(selection)
        };
        assist(|own| own.iter().map(&mut price).collect())
    }
}
