//! The game of a pipeline: its values, their errors, and the check for harm.

use std::collections::HashMap;

use shapley::{Allocation, Coalitions, Settings};

use super::grades::mean;
use super::{FOLDS, Folds, Grades, Pipeline, Selection, StagePlayers};
use crate::round::{CALLS_A_PLAYER, Credit, Question, QuestionSets, choosing};
use crate::settlement::{Finding, Flag};
use crate::types::{Error, Kind, Result};

/// A selection lists every passage, so only this many are held at a time.
const SELECTIONS_A_RANK: usize = 32;
/// Student's one-sided 2.5% point for the folds' nine degrees of freedom.
const SIGNIFICANT: f64 = 2.262;

/// What one coalition scored.
#[derive(Clone, Copy)]
struct Scores {
    total: f64,
    folds: Folds,
    /// Its quality with each query weighted by the shortage of its slice.
    scarce: f64,
}

pub(super) struct Game<'a, 'b> {
    pipeline: &'b Pipeline<'a>,
    players: StagePlayers,
    settings: Settings,
    /// For each pricing question.
    shortages: Vec<f64>,
    known: HashMap<Vec<u64>, Scores>,
    /// The calls that did not go to values.
    checks: usize,
}

impl<'a, 'b> Game<'a, 'b> {
    pub(super) fn new(pipeline: &'b mut Pipeline<'a>) -> Result<Self> {
        // A cap that is too low is refused before any call is made.
        most_calls(pipeline)?;
        let mut are_late = pipeline.corpus.artifacts.are_late.clone();
        let checks = pipeline.rank_templates()?;
        let checks = checks + spare_updates(pipeline, &mut are_late)?;
        let players = StagePlayers::new(pipeline, &are_late);
        let (settings, (shortages, known)) = (settings(pipeline, &players)?, Default::default());
        Ok(Self { pipeline, players, settings, shortages, known, checks })
    }

    pub(super) fn calls(&self) -> usize {
        self.checks + self.known.len()
    }

    pub(super) fn credits(&mut self, sets: &QuestionSets) -> Result<Vec<Credit>> {
        let queries = Vec::from_iter(sets.pricing.iter().map(Question::normalised));
        self.shortages =
            self.pipeline.corpus.ask(&queries).iter().map(|one| one.shortage).collect();
        let whole = self.values(|scores| scores.total)?;
        // The coalitions drawn do not depend on the utilities, so these cost no call.
        let scarce = self.values(|scores| scores.scarce)?;
        let folds = (0..FOLDS).map(|fold| self.values(|scores| scores.folds[fold]));
        let folds = folds.collect::<Result<Vec<_>>>()?;
        if whole.iter().any(|[_, error]| !error.is_finite()) {
            let message = "there are too few coalitions to estimate the values' error";
            return Err(Error::Calls(format!("{message}; raise `pipeline.calls`")));
        }
        let is_plain = self.players.roster.layers.windows(2).all(|two| two[0] == two[1]);
        let credit = |client: usize| {
            let ([ordered, sampling], scarce) = (whole[client], scarce[client][0]);
            let of_queries = std_error(std::array::from_fn(|fold| folds[fold][client][0]));
            let (unordered, std_error) = (is_plain.then_some(ordered), sampling.hypot(of_queries));
            Credit { ordered, unordered, sampling, std_error, scarce, ..Credit::default() }
        };
        Ok((0..whole.len()).map(credit).collect())
    }

    /// Each client's value and its standard error, where a coalition is worth what `utility` picks.
    fn values(&mut self, utility: impl Fn(&Scores) -> f64) -> Result<Vec<[f64; 2]>> {
        let Self { pipeline, players, known, settings, shortages, .. } = self;
        if players.roster.layers.is_empty() {
            return Ok(vec![[0.0; 2]; players.parts.len()]);
        }
        let mut game = shapley::batched(|batch: &Coalitions| {
            let new = Vec::from_iter(batch.iter().filter(|set| !known.contains_key(set.words())));
            for some in new.chunks(SELECTIONS_A_RANK * ranks::place().count) {
                let selections: Vec<_> =
                    some.iter().map(|&set| players.selection(pipeline, set)).collect();
                let priced = pipeline.price_all(&selections)?.into_iter().zip(&selections);
                for (coalition, (grades, selection)) in some.iter().zip(priced) {
                    let scores = Scores::of(pipeline, &grades, selection, shortages);
                    known.insert(coalition.words().to_vec(), scores);
                }
            }
            Ok(batch.iter().map(|coalition| utility(&known[coalition.words()])).collect())
        });
        let found = shapley::value(&mut game, players.roster.layers.len(), settings)?.players;
        let sum = |parts: &Vec<(usize, f64)>| {
            parts.iter().fold([0.0, 0.0], |[value, error]: [f64; 2], &(player, part)| {
                [value + part * found[player].value, error.hypot(part * found[player].std_error)]
            })
        };
        Ok(players.parts.iter().map(sum).collect())
    }

    /// Ordered credit blames a late stage for harm that an early one does only beside it. So each
    /// seller is also left out of the whole pipeline, on the hidden probes if there are any.
    pub(super) fn harms(&mut self, sets: &'a QuestionSets) -> Result<Vec<(usize, Finding)>> {
        let Pipeline { pricing, stack, .. } = self.pipeline;
        let hidden = sets.probes.as_ref().map(|probes| self.pipeline.prepare(probes, &sets.safety));
        let hidden = hidden.transpose()?;
        let mut folds = |left_out: Option<usize>| -> Result<Folds> {
            let mut is_present = vec![true; self.players.parts.len()];
            if let Some(client) = left_out {
                is_present[client] = false;
            }
            let selection = self.pipeline.selection(&is_present);
            let grades = self.pipeline.run(hidden.as_ref().unwrap_or(pricing), &selection)?;
            self.checks += 1;
            Ok(grades.folds(&stack.recipe.utility, &selection))
        };
        let (whole, mut findings) = (folds(None)?, Vec::new());
        for client in
            (0..self.players.parts.len()).filter(|&own| !self.players.parts[own].is_empty())
        {
            let without = folds(Some(client))?;
            let gains: Folds = std::array::from_fn(|fold| without[fold] - whole[fold]);
            let (gain, error) = (mean(gains), std_error(gains));
            // Latency, privacy and cost alone give no spread, and are charged in the value.
            if error > 1e-9 && gain > SIGNIFICANT * error {
                let summary = format!(
                    "Without it the whole pipeline's utility is {gain:.4} higher, with a standard \
                     error of {error:.4}."
                );
                let finding = Finding { flag: Flag::Harmful, risk: 1.0, summary, exhibits: vec![] };
                findings.push((client, finding));
            }
        }
        Ok(findings)
    }
}

impl Scores {
    fn of(pipeline: &Pipeline, grades: &Grades, selection: &Selection, shortages: &[f64]) -> Self {
        let (weights, count) = (&pipeline.stack.recipe.utility, grades.questions.len() as f64);
        let right = grades.questions.iter().zip(shortages).filter(|(grade, _)| grade.is_right);
        let scarce = right.fold(0.0, |sum, (_, shortage)| sum + shortage) / count;
        let (total, folds) = (grades.total(weights, selection), grades.folds(weights, selection));
        Self { total, folds, scarce: weights.quality * scarce }
    }
}

/// Of the mean over folds.
fn std_error(folds: Folds) -> f64 {
    let (count, mean) = (FOLDS as f64, mean(folds));
    (folds.iter().map(|fold| (fold - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt()
}

/// Updates count only from a least number, so even an empty one would earn by making up that number.
/// Those that the others do as well without are therefore valued late. Gives the calls that it took.
fn spare_updates(pipeline: &Pipeline, are_late: &mut [bool]) -> Result<usize> {
    let Some(terms) = &pipeline.stack.recipe.updates else { return Ok(0) };
    let all = pipeline.selection(&vec![true; pipeline.corpus.owners.len()]);
    let updates = pipeline.present(&all, Kind::Update);
    if updates.len() <= terms.least {
        return Ok(0);
    }
    let (whole, mut spare) = (pipeline.utility(&all)?, Vec::new());
    for &artifact in updates.iter().rev() {
        let mut without = all.clone();
        without.artifacts[artifact] = false;
        spare.push((pipeline.utility(&without)?, artifact));
    }
    spare.retain(|&(total, _)| total >= whole);
    spare.sort_by(|a, b| b.0.total_cmp(&a.0));
    spare.truncate(updates.len() - terms.least);
    spare.into_iter().for_each(|(_, artifact)| are_late[artifact] = true);
    Ok(updates.len() + 1)
}

/// The most that ranking templates, sparing updates and leaving sellers out can take.
fn most_checks(pipeline: &Pipeline, players: &StagePlayers) -> usize {
    let count = |kind| pipeline.artifacts.iter().filter(|own| own.content.kind() == kind).count();
    let trials = |kind| count(kind) + count(kind).min(1);
    let sellers = players.parts.iter().filter(|parts| !parts.is_empty()).count();
    trials(Kind::Prompt) + trials(Kind::Update) + sellers + 1
}

fn settings(pipeline: &Pipeline, players: &StagePlayers) -> Result<Settings> {
    let (n, checks) = (players.roster.layers.len(), most_checks(pipeline, players));
    let choosing = choosing(pipeline.corpus, n);
    let usual = checks + CALLS_A_PLAYER * n + choosing;
    let calls = pipeline.stack.recipe.calls.unwrap_or(usual).checked_sub(checks);
    let calls = calls.map(|calls| calls - choosing.min(calls / 4));
    let mut settings = players.roster.settings(calls.unwrap_or(0), pipeline.corpus.round.seed);
    settings.allocation = Allocation::Fixed;
    if calls.is_none() || (n > 0 && shapley::plan(n, &settings).is_err()) {
        let message =
            format!("`pipeline.calls` does not suit {n} players; try {usual}, the default");
        return Err(Error::Calls(message));
    }
    Ok(settings)
}

/// For the checks, the values, and choosing what to buy.
pub(super) fn most_calls(pipeline: &Pipeline) -> Result<usize> {
    let players = StagePlayers::new(pipeline, &pipeline.corpus.artifacts.are_late);
    let n = players.roster.layers.len();
    let valuing = shapley::plan(n, &settings(pipeline, &players)?).map_or(0, |plan| plan.calls);
    let calls = most_checks(pipeline, &players) + valuing + choosing(pipeline.corpus, n);
    Ok(calls.min(pipeline.stack.recipe.calls.unwrap_or(usize::MAX)))
}
