//! A round's pipeline and exams, ready to serve any set of clients.

use core_compute::Seed;

use super::{Corpus, shared};
use crate::error::Result;
use crate::pipeline::{Case, Exam, Lot, Marks, Pipeline, Question, Stack, Supply};

pub(crate) struct Serving<'a> {
    corpus: &'a Corpus<'a>,
    pub(super) lots: &'a [Lot],
    pub(crate) stack: &'a Stack,
    pub(crate) pipeline: Pipeline<'a>,
    /// What sets the prices.
    pub(crate) pricing: Exam<'a>,
}

impl<'a> Serving<'a> {
    pub(crate) fn new(
        corpus: &'a Corpus<'a>,
        (stack, lots): (&'a Stack, &'a [Lot]),
        questions: &'a [Question],
        probes: &[Case],
    ) -> Result<Self> {
        let written = corpus.passages.iter().map(|passage| passage.shown()).collect();
        let retrieval = (&corpus.index, &corpus.texts[..], written);
        let pipeline = Pipeline::new(stack, retrieval, corpus.round.pricing.top_k, lots)?;
        let pricing = match episodes(corpus, stack, 0) {
            Some(episodes) => episodes,
            None => pipeline.exam(questions, probes)?,
        };
        Ok(Self { corpus, lots, stack, pipeline, pricing })
    }

    /// The exam that is only reported, if there is one.
    pub(crate) fn test(
        &self,
        questions: Option<&'a [Question]>,
        probes: &[Case],
    ) -> Result<Option<Exam<'a>>> {
        let asked = questions.map(|questions| self.pipeline.exam(questions, probes));
        Ok(asked.transpose()?.or_else(|| episodes(self.corpus, self.stack, 1)))
    }

    /// Chooses among templates with the passages of these clients. Gives the calls that it took.
    pub(crate) fn rank_templates(&mut self, is_present: &[bool]) -> Result<usize> {
        let supply = self.supply(is_present);
        self.pipeline.rank_templates(&self.pricing, &supply)
    }

    /// What these clients own once copies are dropped.
    pub(super) fn supply(&self, is_present: &[bool]) -> Supply {
        let passages = self.corpus.passages.iter().map(|passage| is_present[passage.client]);
        let lots = self.lots.iter().map(|lot| is_present[lot.client]);
        let shares = is_present.iter().map(|&is_there| f64::from(is_there));
        self.charged(passages.collect(), lots.collect(), shares)
    }

    /// What these clients offer, copies included.
    pub(crate) fn offered(&self, is_present: &[bool]) -> Supply {
        let mut supply = self.supply(is_present);
        for &(copy, original) in &self.corpus.copies {
            supply.passages[original] |= is_present[copy.client];
        }
        supply
    }

    /// A supply that bears the given share of each client's ε and cost.
    pub(super) fn charged(
        &self,
        passages: Vec<bool>,
        lots: Vec<bool>,
        shares: impl Iterator<Item = f64>,
    ) -> Supply {
        let (round, mut supply) =
            (self.corpus.round, Supply { passages, lots, ..Supply::default() });
        let policy = round.pricing.payment;
        for (client, share) in round.clients.iter().zip(shares) {
            supply.privacy += share * client.privacy.min(policy.privacy_scale) as f64
                / policy.privacy_scale as f64;
            supply.cost += share * (client.cost as f64 / policy.budget.max(1) as f64).min(1.0);
        }
        supply
    }

    pub(crate) fn price(&self, supply: &Supply) -> Result<Marks> {
        self.corpus.round.hooks.stop.check()?;
        self.pipeline.run(&self.pricing, supply)
    }

    /// Prices these on all the ranks, which are also told how the templates were ranked.
    pub(super) fn price_all(&self, supplies: &[Supply]) -> Result<Vec<Marks>> {
        let orders = supplies.iter().map(|it| (self.pipeline.templates.clone(), it.clone()));
        shared::delegate(orders.collect(), |mine| {
            mine.iter().map(|(_, it)| self.price(it)).collect()
        })
    }

    /// The other ranks' side of [`price_all`](Self::price_all).
    pub(super) fn assist(&mut self) -> Result<()> {
        let mut price = |(templates, supply): &(Vec<usize>, Supply)| {
            self.pipeline.templates.clone_from(templates);
            self.price(supply)
        };
        shared::serve(|mine| mine.iter().map(&mut price).collect())
    }
}

/// An agent's first or second run of held-out instances.
fn episodes<'a>(corpus: &Corpus, stack: &Stack, run: usize) -> Option<Exam<'a>> {
    let count = stack.recipe.agent.as_ref()?.episodes;
    let luck = Seed::new(corpus.round.seed).named("episodes");
    Some(Exam::of_episodes(run * count..(run + 1) * count, luck))
}
