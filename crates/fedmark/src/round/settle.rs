//! A round's pure steps, from admitted passages to a settlement.

use rayon::prelude::*;
use shapley::top_k::{Ranking, TopK};

use super::corpus::Corpus;
use super::credit::{Credit, Values};
use super::payment::{self, Award, MILLION, Outcome, Standing, Terms, fixed};
use super::pricing::{Pricing, Uncertainty};
use super::risk::{Assessment, assess};
use super::slices::Slices;
use super::{Client, Round};
use crate::error::Result;
use crate::retrieval::Asked;
use crate::settlement::{
    Counts, Details, Earnings, FORMAT, Quality, Settlement, Slice, Statement, Utilities,
};

/// Standard errors on each side of a 95% interval.
const NORMAL_95: f64 = 1.96;

/// What all ways of valuing have in common.
pub(super) struct Valued {
    pub(super) values: Values,
    pub(super) risks: Vec<Assessment>,
    pub(super) calls: usize,
}

/// How well the task is done with all sellers, and with those that are served.
pub(super) struct Served {
    pub(super) quality: Quality,
    pub(super) test: Option<Quality>,
    pub(super) utility: Option<Utilities>,
    pub(super) slices: Vec<Slice>,
}

impl Round {
    /// Values every client and decides the payments. Only graded answers are read or written, and the
    /// result does not depend on the number of threads.
    pub(crate) fn settle(&self) -> Result<Settlement> {
        let corpus = Corpus::new(self)?;
        if self.exams.is_some() {
            return corpus.settle_in_stages();
        } else if let Some(grading) = &self.hooks.grading {
            return corpus.settle_by_answers(grading);
        } else if let Some(command) = &self.hooks.command {
            return corpus.settle_by_command(command);
        }
        let slices = Slices::new(&corpus.asked);
        let values = corpus.values(&corpus.asked, |query| slices.shortage(&corpus.asked[query]))?;
        let risks = assess(&corpus, &values.clients, &[])?;
        self.pay(&corpus, Valued { values, risks, calls: 0 }, |is_served| {
            let won = corpus.won(&corpus.asked, is_served);
            let test = self.test.as_ref().map(|test| -> Result<Quality> {
                let asked = corpus.ask(&test.used)?;
                Ok(quality(test.without_evidence, &asked, &corpus.won(&asked, is_served)))
            });
            let mut quality = quality(self.queries.without_evidence, &corpus.asked, &won);
            quality.queries.shallow = corpus.shallow();
            Ok(Served {
                quality,
                test: test.transpose()?,
                utility: None,
                slices: slices.coverage(&corpus.asked, &won),
            })
        })
    }

    /// Scores, selects and pays. `serve` is told which clients are served.
    pub(super) fn pay(
        &self,
        corpus: &Corpus,
        Valued { values, risks, calls }: Valued,
        serve: impl FnOnce(&[bool]) -> Result<Served>,
    ) -> Result<Settlement> {
        let Pricing { currency, payment: policy, .. } = &self.pricing;
        let terms: Vec<Terms> = (self.clients.iter().zip(&values.clients).zip(&risks))
            .map(|((client, credit), risk)| self.terms(client, credit, risk))
            .collect();
        let awards = payment::awards(policy, &terms);
        let is_served = |award: &Award| award.selected || award.outcome == Outcome::Public;
        let Served { quality, test, utility, slices } =
            serve(&awards.iter().map(is_served).collect::<Vec<_>>())?;
        let earnings = match self.exams.is_none() && self.hooks.command.is_none() {
            true => self.earnings(&values),
            false => Vec::new(),
        };
        // Royalties are not paid on a bound, so theirs is the usual interval.
        let errors = match self.pricing.is_royalty() {
            true => NORMAL_95,
            false => policy.weights.uncertainty as f64 / MILLION as f64,
        };
        let statement = |(i, risk): (usize, Assessment)| {
            let Credit { ordered, unordered, std_error, .. } = values.clients[i];
            let doubt = errors * self.sigma(&values.clients[i]);
            Statement {
                id: self.clients[i].id.clone(),
                value: ordered,
                lower: ordered - doubt,
                upper: ordered + doubt,
                unordered,
                std_error,
                flags: risk.findings.iter().map(|finding| finding.flag).collect(),
                evidence: risk.findings,
                passages: corpus.kept[i],
                copies: risk.copies,
                near_copies: risk.near_copies,
                earnings: earnings.get(i).map(|line| Earnings::digest(line)),
                ..Statement::priced(currency, terms[i], &awards[i])
            }
        };
        let clients = risks.into_iter().enumerate().map(statement).collect();
        Ok(Settlement {
            format: FORMAT,
            budget: currency.money(policy.budget),
            paid: currency.money(awards.iter().map(|award| award.payment).sum()),
            currency: currency.code.clone(),
            utility_price: currency.money(payment::utility_price(policy, &terms)),
            calls,
            quality,
            test,
            utility,
            slices,
            seed: self.seed.to_string(),
            contract: self.pricing.clone(),
            clients,
            details: Details { passages: values.passages, earnings, usage: None },
        })
    }

    fn sigma(&self, credit: &Credit) -> f64 {
        match self.pricing.value.uncertainty {
            Uncertainty::Estimate => credit.sampling,
            Uncertainty::Queries => credit.std_error,
        }
    }

    fn terms(&self, client: &Client, credit: &Credit, risk: &Assessment) -> Terms {
        let millionths = |share: f64| (share.clamp(0.0, 1.0) * MILLION as f64).round() as i64;
        let value = fixed(credit.ordered);
        Terms {
            value,
            sigma: fixed(self.sigma(credit)),
            cost: client.cost,
            minimum: client.minimum,
            privacy: client.privacy,
            duplicate: millionths(risk.duplicate()),
            manipulation: millionths(risk.manipulation()),
            scarcity: if value > 0 { millionths(credit.scarce / credit.ordered) } else { 0 },
            standing: match (client.public, risk.is_barred && !self.pricing.is_royalty()) {
                (true, _) => Standing::Public,
                (false, true) => Standing::Barred,
                (false, false) => Standing::ForSale,
            },
            owner: risk.owner,
            sybils: risk.sybils,
            ring: risk.ring,
        }
    }

    /// The unordered game whose players are the clients.
    pub(crate) fn game(&self) -> Result<TopK> {
        let corpus = Corpus::new(self)?;
        let rank = |scores: &mut Vec<f64>, query| {
            let ranked = corpus.index.down_to_last_gold(query, scores).into_iter();
            Ranking::new(ranked.map(|(passage, gold)| (corpus.passages[passage].client, gold)))
        };
        let rankings = corpus.asked.par_iter().map_init(Vec::new, rank).collect();
        Ok(TopK::new(self.clients.len(), self.pricing.top_k, rankings)?)
    }
}

impl Corpus<'_> {
    /// For each query, whether all passages put gold in its top k, and whether those served do.
    fn won(&self, asked: &[Asked], is_served: &[bool]) -> Vec<[f64; 2]> {
        let is_served = |passage: usize| is_served[self.passages[passage].client];
        let k = self.round.pricing.top_k;
        let won = |scores: &mut Vec<f64>, query| {
            let ranked = self.index.down_to_last_gold(query, scores);
            let served = ranked.iter().filter(|&&(passage, _)| is_served(passage));
            [ranked.iter().take(k).any(|&(_, gold)| gold), served.take(k).any(|&(_, gold)| gold)]
                .map(f64::from)
        };
        asked.par_iter().map_init(Vec::new, won).collect()
    }

    /// How many queries' exported candidates end too soon for their values to be exact: above a piece
    /// of their evidence, or, where answers are graded, above `answers.depth`.
    pub(super) fn shallow(&self) -> usize {
        let Some(lists) = &self.index.exported else { return 0 };
        let is_shallow = |Asked { query, golds }: &&Asked| match &self.round.hooks.grading {
            Some(grading) => lists.get(&query.query).map_or(0, Vec::len) < grading.depth,
            None => golds.len() < query.evidence.len(),
        };
        self.asked.iter().filter(is_shallow).count()
    }
}

/// `scores` has each query's or episode's with all sellers, and with those served.
pub(super) fn quality(without_evidence: usize, asked: &[Asked], scores: &[[f64; 2]]) -> Quality {
    let weights = asked.iter().map(|it| it.query.weight()).chain(std::iter::repeat(1.0));
    let [all, selected] = means(weights.zip(scores.iter().copied()));
    let is_unsold = |it: &&Asked| it.golds.is_empty() && !it.query.evidence.is_empty();
    let (used, unsold) = (scores.len(), asked.iter().filter(is_unsold).count());
    Quality { all, selected, queries: Counts { used, unsold, without_evidence, shallow: 0 } }
}

/// Of each side, by the weights.
pub(super) fn means<const N: usize>(scores: impl Iterator<Item = (f64, [f64; N])>) -> [f64; N] {
    let (weight, sums) = scores.fold((0.0, [0.0; N]), |(whole, sums), (weight, scores)| {
        (whole + weight, std::array::from_fn(|side| sums[side] + weight * scores[side]))
    });
    sums.map(|sum| sum / weight)
}
