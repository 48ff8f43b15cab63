//! The seam at which a measure of worth joins a round.

use super::Values;
use super::{
    Coalition, Corpus, Credit, Evaluator, MAX_UTILITY, Plan, Round, SellersGame, Sets, cap,
};
use crate::settlement::Finding;
use crate::types::{Error, Result};

/// Says what the sellers' artifacts are worth together, and what part of that is each one's.
///
/// A closure is one, if it gives a [`Coalition`]'s utility. Implement the trait to score coalitions in
/// batches, or where you have a formula for each passage's value.
pub trait Utility: Send + Sync {
    /// Values the screened `corpus`, by [`Attribution::of_game`] or [`Attribution::by_passage`].
    fn attribute<'a>(&'a self, corpus: &'a Corpus) -> Result<Attribution<'a>>;

    /// Adds the calls and seconds that [`attribute`](Self::attribute) would take to `plan`. By default
    /// they are the most that a game takes, at a second a call.
    fn plan(&self, corpus: &Corpus, plan: &mut Plan) -> Result<()> {
        plan.calls = SellersGame::new(corpus)?.most_calls();
        plan.seconds += plan.calls as f64;
        Ok(())
    }

    /// On a rank other than the first: evaluates its share of what the first asks for.
    #[doc(hidden)]
    fn assist(&self, _: &Round) -> Result<()> {
        Ok(())
    }
}

impl<F: Fn(&Coalition) -> Result<f64> + Send + Sync> Utility for F {
    fn attribute<'a>(&'a self, corpus: &'a Corpus) -> Result<Attribution<'a>> {
        let utility = move |one| corpus.round.parts.stop.check().and_then(|()| self(&one));
        Attribution::of_game(corpus, move |batch| batch.into_iter().map(utility).collect())
    }
}

/// Each seller's value, and each passage's where the [`Utility`] can tell.
pub struct Attribution<'a> {
    pub(crate) values: Values,
    /// What valuing showed against clients.
    pub(crate) findings: Vec<(usize, Finding)>,
    pub(crate) sets: Box<dyn Sets + 'a>,
}

impl<'a> Attribution<'a> {
    pub(crate) fn new(values: Values, sets: impl Sets + 'a) -> Self {
        Self { values, findings: Vec::new(), sets: Box::new(sets) }
    }

    /// The sellers' Shapley values in the game whose `utilities` are given a batch at a time, each from
    /// −500 to 500. They are exact if `task.calls` covers every coalition, and otherwise estimated.
    ///
    /// Public sellers are in every coalition. Copiers are valued last. Further calls choose what to buy.
    pub fn of_game(
        corpus: &'a Corpus,
        utilities: impl FnMut(Vec<Coalition<'a>>) -> Result<Vec<f64>> + 'a,
    ) -> Result<Self> {
        let game = SellersGame::new(corpus)?;
        let mut evaluator = Evaluator::new(corpus, Box::new(utilities), game.most_calls());
        let clients = game.credits(&mut evaluator)?;
        Ok(Self::new(Values { clients, passages: None }, evaluator))
    }

    /// From a value for each of [`Corpus::passages`]. A seller's is the sum over its own. `utility` is
    /// asked only to choose what to buy, and for the report.
    ///
    /// The values are taken as they are, also for near-copies.
    pub fn by_passage(
        corpus: &'a Corpus,
        values: &[f64],
        mut utility: impl FnMut(&Coalition) -> Result<f64> + 'a,
    ) -> Result<Self> {
        let (count, size) = (corpus.passages.len(), values.iter().map(|x| x.abs()).sum::<f64>());
        if values.len() != count || !(..=2.0 * MAX_UTILITY).contains(&size) {
            let rule = "finite values, one for each passage, whose sizes sum to at most 1000";
            return Err(Error::custom(format!("the utility must give {count} {rule}")));
        }
        let passages = corpus.traced(|passage, _, part| part * values[passage]);
        let mut clients = vec![Credit::default(); corpus.owners.len()];
        passages.iter().for_each(|passage| clients[passage.client].ordered += passage.value);
        let ask = move |batch: Vec<Coalition>| batch.iter().map(&mut utility).collect();
        let evaluator = Evaluator::new(corpus, Box::new(ask), cap(corpus, corpus.owners.len()));
        Ok(Self::new(Values { clients, passages: Some(passages) }, evaluator))
    }
}
