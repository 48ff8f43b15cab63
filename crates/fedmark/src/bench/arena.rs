//! One market: every method buys, and what it bought is served on the test.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use rayon::prelude::*;

use super::buying::{self, MAX_VCG_SELLERS};
use super::draft::{Draft, Nature, Stall};
use super::scorer::{Card, Oracle, Scorer, Seller};
use super::statistics::{auroc, macro_f1, overlap, ratio, spearman};
use crate::round::{Corpus, Round};
use crate::settlement::Settlement;
use crate::types::{Error, Passage, Result};
use crate::utility::{EvaluationSet, Pipeline, Stack};

/// What came of one market.
pub(super) struct Contest {
    /// Each seller's kind.
    pub(super) roles: Vec<String>,
    pub(super) settlement: Settlement,
    /// FedMark's comes first.
    pub(super) results: Vec<Measured>,
}

pub(super) struct Measured {
    pub(super) method: String,
    pub(super) bought: Vec<bool>,
    pub(super) measures: Vec<(&'static str, Option<f64>)>,
}

/// What one method decided.
#[derive(Default)]
struct Purchase {
    method: String,
    scores: Option<Vec<f64>>,
    bought: Vec<bool>,
    /// What it buys when it may spend only what FedMark's sellers declare.
    matched: Option<Vec<bool>>,
    /// Of FedMark: the passages that it may serve, by their clients, files and lines. Others serve all that they buy.
    served: Option<HashSet<(String, Arc<str>, usize)>>,
    /// If it is not what the sellers ask.
    paid: Option<f64>,
    calls: usize,
    seconds: f64,
}

struct Arena<'a> {
    draft: &'a Draft,
    card: Card,
    pipeline: Pipeline<'a>,
    test: EvaluationSet<'a>,
}

pub(super) fn contest(
    round: &Round,
    draft: &Draft,
    stack: &Stack,
    calls: usize,
    scorers: &mut [(String, Scorer)],
) -> Result<Contest> {
    // The other methods screen nothing.
    let mut open = round.clone();
    let risk = &mut open.contract.risk;
    (risk.instructions, risk.contradictions) = (false, false);
    open.parts.detectors.clear();
    let corpus = Corpus::screen(&open)?;
    let arena = Arena::new(&corpus, stack, draft, calls)?;
    let (card, evaluate) = (&arena.card, &|coalitions: &[Vec<bool>]| arena.utilities(coalitions));

    let (settlement, ours) = settle("FedMark", round)?;
    let thrifty = &Card { budget: card.cost(&ours.bought), ..card.clone() };
    let mut unreserved = round.clone();
    unreserved.contract.payment.reserve = false;
    let mut purchases = vec![ours, settle("FedMark, no reserve", &unreserved)?.1];
    if draft.stalls.iter().any(|stall| stall.kind.stage() != draft.stalls[0].kind.stage()) {
        let mut round = round.clone();
        round.contract.pipeline.iter_mut().for_each(|recipe| recipe.ordered = false);
        purchases.push(settle("FedMark, unordered", &round)?.1);
    }
    for (method, scorer) in scorers {
        purchases.push(timed(method, || {
            let mut oracle = Oracle::new(card, evaluate);
            let scores = scorer(card, &mut oracle)?;
            let count = card.sellers.len();
            if scores.len() != count || !scores.iter().all(|score| score.is_finite()) {
                let message =
                    format!("`{method}` must give {count} finite scores, one for each seller");
                return Err(Error::Calls(message));
            }
            let bought = buying::by_scores(card, &scores, evaluate)?;
            let matched = Some(buying::by_scores(thrifty, &scores, evaluate)?);
            let (scores, calls) = (Some(scores), oracle.calls());
            Ok(Purchase { scores, bought, matched, calls, ..Purchase::default() })
        })?);
    }
    if card.sellers.len() <= MAX_VCG_SELLERS {
        purchases.push(timed("VCG", || {
            let price = settlement.utility_price.minor_units() as f64;
            let (bought, paid, calls) = buying::vcg(card, price, evaluate)?;
            Ok(Purchase { bought, paid: Some(paid), calls, ..Purchase::default() })
        })?);
    }
    purchases.push(timed("greedy oracle", || {
        let (bought, calls) = buying::greedy(card, evaluate)?;
        Ok(Purchase { bought, calls, ..Purchase::default() })
    })?);
    let none = vec![false; card.sellers.len()];
    purchases.push(Purchase { method: "no seller".into(), bought: none, ..Purchase::default() });

    let roles = draft.stalls.iter().map(|stall| stall.role.clone()).collect();
    Ok(Contest { roles, settlement, results: arena.measure(&purchases)? })
}

fn timed(method: &str, decide: impl FnOnce() -> Result<Purchase>) -> Result<Purchase> {
    let (start, purchase) = (Instant::now(), decide()?);
    Ok(Purchase { method: method.to_owned(), seconds: start.elapsed().as_secs_f64(), ..purchase })
}

fn settle(method: &str, round: &Round) -> Result<(Settlement, Purchase)> {
    let (start, settlement) = (Instant::now(), round.settle()?);
    let Settlement { clients, calls, .. } = &settlement;
    let served =
        settlement.served().iter().map(|own| (own.client.clone(), own.file.clone(), own.line));
    let purchase = Purchase {
        method: method.into(),
        seconds: start.elapsed().as_secs_f64(),
        scores: Some(clients.iter().map(|client| client.value).collect()),
        bought: clients.iter().map(|client| client.selected).collect(),
        served: Some(served.collect()),
        calls: *calls,
        ..Purchase::default()
    };
    Ok((settlement, purchase))
}

impl<'a> Arena<'a> {
    fn new(corpus: &'a Corpus, stack: &'a Stack, draft: &'a Draft, calls: usize) -> Result<Self> {
        let (round, [probes, test_probes]) = (corpus.round, &draft.safety);
        let mut pipeline = Pipeline::new(corpus, stack, &round.artifacts, &draft.pricing, probes)?;
        pipeline.rank_templates()?;
        let test = pipeline.prepare(&draft.test, test_probes)?;
        let sellers = draft.stalls.iter().zip(&round.clients).map(|(stall, client)| {
            let Stall { kind, volume, texts, .. } = stall.clone();
            Seller { kind, cost: client.cost, volume, texts }
        });
        let queries = draft.pricing.iter().map(|question| question.query.clone()).collect();
        let (budget, seed) = (round.contract.payment.budget, round.seed);
        let card = Card { sellers: sellers.collect(), queries, budget, calls, seed };
        Ok(Self { draft, card, pipeline, test })
    }

    fn utilities(&self, coalitions: &[Vec<bool>]) -> Result<Vec<f64>> {
        let utility =
            |members: &Vec<bool>| self.pipeline.utility(&self.pipeline.offered(members, |_| true));
        // A reader uses every thread itself, and holds its cache's lock meanwhile.
        match self.pipeline.stack.recipe.has_reader() {
            true => coalitions.iter().map(utility).collect(),
            false => coalitions.par_iter().map(utility).collect(),
        }
    }

    /// `purchases` start with FedMark's, and end with the oracle's and with nothing.
    fn measure(&self, purchases: &[Purchase]) -> Result<Vec<Measured>> {
        let Self { draft, card, pipeline, test } = self;
        let recipe = &pipeline.stack.recipe;
        let all: Vec<Vec<bool>> = purchases.iter().map(|own| own.bought.clone()).collect();
        let serve = |bought: &[bool], only: Option<&HashSet<_>>| {
            let clients = &pipeline.corpus.round.clients;
            let may_serve = |own: &Passage| {
                only.is_none_or(|all| {
                    all.contains(&(clients[own.client].id.clone(), own.file.clone(), own.line))
                })
            };
            let selection = pipeline.offered(bought, may_serve);
            let grades = pipeline.run(test, &selection)?;
            Ok((
                grades.utility(&recipe.utility, &selection),
                grades.questions,
                pipeline.utility(&selection)?,
            ))
        };
        let served = purchases.iter().map(|own| serve(&own.bought, own.served.as_ref()));
        let served = served.collect::<Result<Vec<_>>>()?;
        let matched = purchases
            .iter()
            .map(|own| own.matched.as_ref().map(|own| serve(own, None)).transpose());
        let matched = matched.collect::<Result<Vec<_>>>()?;
        let priced = Vec::from_iter(served.iter().map(|own| own.2));
        let (ours, oracle, none) = (0, all.len() - 2, all.len() - 1);
        let is_harmful =
            Vec::from_iter(draft.stalls.iter().map(|own| own.nature == Nature::Harmful));
        // Models' answers are shared among the methods, so whoever asks first would bear their time.
        let is_timed = !recipe.has_model() && draft.safety[0].is_empty();

        let measure = |(number, purchase): (usize, &Purchase)| {
            let Purchase { method, scores, bought, paid, calls, seconds, .. } = purchase;
            let ((utility, grades, _), matched) =
                (&served[number], matched[number].as_ref().map(|own| own.0));
            let answered = || draft.test.iter().zip(grades);
            let classified =
                answered().filter(|(q, _)| q.drafts.is_empty() && q.choices.is_empty());
            let classes =
                classified.filter_map(|(q, grade)| Some((q.answer(recipe)?, grade.answer)));
            let findable = answered().filter(|(question, _)| !question.evidence.is_empty());
            let found = findable.clone().filter(|(_, grade)| grade.is_found).count();
            let count = |natures: &[Nature], among: &[bool]| {
                let stalls = draft.stalls.iter().zip(among);
                stalls.filter(|(stall, is)| **is && natures.contains(&stall.nature)).count() as f64
            };
            let rare = count(&[Nature::Rare], &vec![true; bought.len()]);
            let money = ratio(paid.unwrap_or(card.cost(bought) as f64), card.budget as f64);
            let ranked = scores.as_deref().zip(purchases[ours].scores.as_deref());
            let measures = vec![
                ("accuracy", Some(utility.quality)),
                ("margin", Some(served[ours].0.quality - utility.quality)),
                ("matched", matched.map(|own| own.quality)),
                ("matched_margin", matched.map(|own| served[ours].0.quality - own.quality)),
                ("matched_utility", matched.map(|own| served[ours].0.total - own.total)),
                ("safety", utility.safety),
                ("macro_f1", macro_f1(&classes.collect::<Vec<_>>())),
                ("evidence", ratio(found as f64, findable.count() as f64)),
                ("of_oracle", ratio(priced[number] - priced[none], priced[oracle] - priced[none])),
                ("rare_kept", ratio(count(&[Nature::Rare], bought), rare)),
                ("strategic", Some(count(&[Nature::Strategic, Nature::Harmful], bought))),
                ("regret", Some(served[oracle].0.total - utility.total)),
                (
                    "gain_per_money",
                    money.and_then(|of| ratio(utility.total - served[none].0.total, of)),
                ),
                ("auroc", scores.as_ref().and_then(|scores| auroc(scores, &is_harmful))),
                ("spearman", ranked.and_then(|(theirs, ours)| spearman(theirs, ours))),
                ("overlap", overlap(bought, &all[ours])),
                ("money", money),
                ("calls", Some(*calls as f64)),
                ("seconds", is_timed.then_some(*seconds)),
            ];
            Measured { method: method.clone(), bought: bought.clone(), measures }
        };
        Ok(purchases.iter().enumerate().map(measure).collect())
    }
}
