//! The game of a pipeline: its values, their errors, and the check for harm.

use std::collections::HashMap;

use shapley::{Allocation, Coalitions, Settings};

use crate::card::Kind;
use crate::error::{Error, Result};
use crate::pipeline::{Exams, FOLDS, Marks, Parts, Supply};
use crate::round::corpus::Corpus;
use crate::round::credit::Credit;
use crate::round::seats::Seats;
use crate::round::serving::Serving;
use crate::settlement::{Finding, Flag};

/// The default cap is this many calls for each seat, and those that the checks take.
const CALLS_A_SEAT: usize = 20;
/// A supply lists every passage, so only this many are held at a time.
const SUPPLIES_A_RANK: usize = 32;
/// Student's one-sided 2.5% point for the folds' nine degrees of freedom.
const SIGNIFICANT: f64 = 2.262;

/// What one coalition scored.
#[derive(Clone, Copy)]
struct Scores {
    total: f64,
    parts: Parts,
    /// Its quality with each query weighted by the shortage of its slice.
    scarce: f64,
}

pub(super) struct Game<'a, 'b> {
    corpus: &'b Corpus<'a>,
    serving: &'b Serving<'a>,
    seats: Seats,
    may_sell: &'b [bool],
    settings: Settings,
    known: HashMap<Vec<u64>, Scores>,
    /// The calls that did not go to values.
    checks: usize,
}

impl<'a, 'b> Game<'a, 'b> {
    pub(super) fn new(
        corpus: &'b Corpus<'a>,
        serving: &'b mut Serving<'a>,
        mut are_late: Vec<bool>,
        may_sell: &'b [bool],
    ) -> Result<Self> {
        // A cap that is too low is refused before any call is made.
        settings(corpus, serving, &Seats::new(corpus, serving, &are_late, may_sell))?;
        let checks =
            serving.rank_templates(may_sell)? + spare_updates(serving, may_sell, &mut are_late)?;
        let seats = Seats::new(corpus, serving, &are_late, may_sell);
        let settings = settings(corpus, serving, &seats)?;
        Ok(Self { corpus, serving, seats, may_sell, settings, known: HashMap::new(), checks })
    }

    pub(super) fn calls(&self) -> usize {
        self.checks + self.known.len()
    }

    /// `shortages` has a number for each query.
    pub(super) fn credits(&mut self, shortages: &[f64]) -> Result<Vec<Credit>> {
        let whole = self.values(shortages, |scores| scores.total)?;
        // The coalitions drawn do not depend on the utilities, so these cost no call.
        let scarce = self.values(shortages, |scores| scores.scarce)?;
        let folds = (0..FOLDS).map(|fold| self.values(shortages, |scores| scores.parts[fold]));
        let folds = folds.collect::<Result<Vec<_>>>()?;
        if whole.iter().any(|[_, error]| !error.is_finite()) {
            let message =
                "so few coalitions tell nothing of the values' error; raise `pipeline.calls`";
            return Err(Error::Calls(message.into()));
        }
        let is_plain = self.seats.layers.windows(2).all(|two| two[0] == two[1]);
        let credit = |client: usize| {
            let [ordered, sampling] = whole[client];
            let of_queries = std_error(std::array::from_fn(|fold| folds[fold][client][0]));
            Credit {
                ordered,
                unordered: is_plain.then_some(ordered),
                sampling,
                std_error: sampling.hypot(of_queries),
                scarce: scarce[client][0],
                slices: Vec::new(),
            }
        };
        Ok((0..whole.len()).map(credit).collect())
    }

    /// Each client's value and its standard error, where a coalition is worth what `utility` picks.
    fn values(
        &mut self,
        shortages: &[f64],
        utility: impl Fn(&Scores) -> f64,
    ) -> Result<Vec<[f64; 2]>> {
        let Self { serving, seats, known, settings, .. } = self;
        if seats.layers.is_empty() {
            return Ok(vec![[0.0; 2]; seats.parts.len()]);
        }
        let mut game = shapley::batched(|batch: &Coalitions| {
            let new = Vec::from_iter(batch.iter().filter(|it| !known.contains_key(it.words())));
            for some in new.chunks(SUPPLIES_A_RANK * ranks::place().count) {
                let supplies =
                    some.iter().map(|it| seats.supply(serving, |seat| it.contains(seat)));
                let supplies = Vec::from_iter(supplies);
                let priced = serving.price_all(&supplies)?.into_iter().zip(&supplies);
                for (coalition, (marks, supply)) in some.iter().zip(priced) {
                    let scores = scores(serving, &marks, supply, shortages);
                    known.insert(coalition.words().to_vec(), scores);
                }
            }
            Ok(batch.iter().map(|coalition| utility(&known[coalition.words()])).collect())
        });
        let found = shapley::value(&mut game, seats.layers.len(), settings)?.players;
        let sum = |parts: &Vec<(usize, f64)>| {
            parts.iter().fold([0.0, 0.0], |[value, error]: [f64; 2], &(seat, part)| {
                [value + part * found[seat].value, error.hypot(part * found[seat].std_error)]
            })
        };
        Ok(seats.parts.iter().map(sum).collect())
    }

    /// Ordered credit blames a late stage for harm that an early one does only beside it. So each
    /// seller is also left out of the whole pipeline, on the hidden probes if there are any.
    pub(super) fn harms(&mut self, exams: &'a Exams) -> Result<Vec<(usize, Finding)>> {
        let Serving { pipeline, pricing, stack, .. } = self.serving;
        let hidden = exams
            .probes
            .as_deref()
            .map(|probes| pipeline.exam(probes, &exams.safety))
            .transpose()?;
        let mut parts = |left_out: Option<usize>| -> Result<Parts> {
            let mut is_present = self.may_sell.to_vec();
            left_out.into_iter().for_each(|client| is_present[client] = false);
            let supply = self.serving.supply(&is_present);
            self.checks += 1;
            Ok(pipeline
                .run(hidden.as_ref().unwrap_or(pricing), &supply)?
                .parts(&stack.recipe.utility, &supply))
        };
        let (whole, mut findings) = (parts(None)?, Vec::new());
        for client in (0..self.corpus.owners.len()).filter(|&it| !self.seats.parts[it].is_empty()) {
            let without = parts(Some(client))?;
            let gains: Parts = std::array::from_fn(|fold| without[fold] - whole[fold]);
            let (gain, error) = (gains.iter().sum::<f64>() / FOLDS as f64, std_error(gains));
            // Latency, privacy and cost alone give no spread, and are charged in the value.
            if error > 1e-9 && gain > SIGNIFICANT * error {
                let summary = format!(
                    "Without it the whole pipeline's utility is {gain:.4} higher, with a standard \
                     error of {error:.4}."
                );
                findings.push((
                    client,
                    Finding { flag: Flag::Harmful, risk: 1.0, summary, exhibits: Vec::new() },
                ));
            }
        }
        Ok(findings)
    }
}

fn scores(serving: &Serving, marks: &Marks, supply: &Supply, shortages: &[f64]) -> Scores {
    let weights = &serving.stack.recipe.utility;
    let right = marks.questions.iter().zip(shortages).filter(|(mark, _)| mark.is_right);
    let scarce =
        right.fold(0.0, |sum, (_, shortage)| sum + shortage) / marks.questions.len() as f64;
    let (total, parts) = (marks.total(weights, supply), marks.parts(weights, supply));
    Scores { total, parts, scarce: weights.quality * scarce }
}

/// Of the mean over folds.
fn std_error(parts: Parts) -> f64 {
    let (count, mean) = (FOLDS as f64, parts.iter().sum::<f64>() / FOLDS as f64);
    (parts.iter().map(|part| (part - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt()
}

/// Updates count only from a least number, so even an empty one would earn by making up that number.
/// Those that the others do as well without are therefore valued late. Gives the calls that it took.
fn spare_updates(serving: &Serving, may_sell: &[bool], are_late: &mut [bool]) -> Result<usize> {
    let Some(terms) = &serving.stack.recipe.updates else { return Ok(0) };
    let mut supply = serving.supply(may_sell);
    let kinds: Vec<Kind> = serving.lots.iter().map(|lot| lot.good.kind()).collect();
    let updates: Vec<usize> =
        (0..kinds.len()).filter(|&lot| supply.lots[lot] && kinds[lot] == Kind::Update).collect();
    if updates.len() <= terms.least {
        return Ok(0);
    }
    let mut without = |lot: Option<usize>| -> Result<f64> {
        lot.into_iter().for_each(|lot| supply.lots[lot] = false);
        let total = serving.price(&supply)?.total(&serving.stack.recipe.utility, &supply);
        lot.into_iter().for_each(|lot| supply.lots[lot] = true);
        Ok(total)
    };
    let whole = without(None)?;
    let tried = updates.iter().rev().map(|&lot| Ok((without(Some(lot))?, lot)));
    let mut spare: Vec<(f64, usize)> = tried.collect::<Result<_>>()?;
    spare.retain(|&(total, _)| total >= whole);
    spare.sort_by(|a, b| b.0.total_cmp(&a.0));
    spare.iter().take(updates.len() - terms.least).for_each(|&(_, lot)| are_late[lot] = true);
    Ok(updates.len() + 1)
}

/// The most that ranking templates, sparing updates and leaving sellers out can take.
fn most_checks(serving: &Serving, seats: &Seats) -> usize {
    let trials = |kind| match serving.lots.iter().filter(|lot| lot.good.kind() == kind).count() {
        0 => 0,
        count => count + 1,
    };
    let sellers = seats.parts.iter().filter(|parts| !parts.is_empty()).count();
    trials(Kind::Prompt) + trials(Kind::Update) + sellers + 1
}

fn settings(corpus: &Corpus, serving: &Serving, seats: &Seats) -> Result<Settings> {
    let (mut settings, players) = (Settings::default(), seats.layers.len());
    let (checks, cap) = (most_checks(serving, seats), serving.stack.recipe.calls);
    settings.calls = Some(cap.map_or(CALLS_A_SEAT * players, |cap| cap.saturating_sub(checks)));
    (settings.seed, settings.allocation) = (corpus.round.seed, Allocation::Fixed);
    settings.layers = Some(seats.layers.clone());
    if cap.is_some_and(|cap| cap < checks)
        || (players > 0 && shapley::plan(players, &settings).is_err())
    {
        let usual = checks + CALLS_A_SEAT * players;
        let message =
            format!("`pipeline.calls` does not suit {players} players; try {usual}, the default");
        return Err(Error::Calls(message));
    }
    Ok(settings)
}

/// If no seller is barred.
pub(super) fn most_calls(corpus: &Corpus, serving: &Serving, are_late: &[bool]) -> Result<usize> {
    let seats = Seats::new(corpus, serving, are_late, &vec![true; corpus.owners.len()]);
    let plan = shapley::plan(seats.layers.len(), &settings(corpus, serving, &seats)?);
    Ok(most_checks(serving, &seats) + plan.map_or(0, |plan| plan.calls))
}
