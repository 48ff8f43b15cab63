//! Puts an exam through the pipeline, with whatever part of the offers is present.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use core_compute::Seed;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::adapters::{Adapter, logit_sum, route};
use super::logistic::{self, Row};
use super::recipe::Combine;
use super::stack::locked;
use super::{Case, Example, Good, Lot, Mark, Marks, Question, Stack, Template};
use crate::card::Kind;
use crate::error::Result;
use crate::retrieval::{Index, Query, Vector, ask, dot, normalise};

/// What a coalition brings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Supply {
    pub(crate) passages: Vec<bool>,
    pub(crate) lots: Vec<bool>,
    /// Its sellers' ε, as a share of the contract's scale, and their costs, as one of the budget.
    pub(crate) privacy: f64,
    pub(crate) cost: f64,
}

/// The stages, and everything on offer for them.
pub(crate) struct Pipeline<'a> {
    stack: &'a Stack,
    index: &'a Index<'a>,
    /// Each passage as it is compared, and as it was written.
    texts: &'a [&'a str],
    written: Vec<&'a str>,
    top_k: usize,
    lots: &'a [Lot],
    /// Every demonstration, with the number of its lot.
    examples: Vec<(usize, &'a Example, Vector)>,
    /// The lots whose templates beat the contract's own, best first.
    pub(crate) templates: Vec<usize>,
    /// For each lot, what it teaches the guard or the reward model.
    rows: Vec<Vec<Row>>,
    /// Fitted weights, by the lots that they were fitted to.
    fitted: Mutex<HashMap<Vec<usize>, Arc<[f32]>>>,
}

/// Questions, with all that does not depend on the coalition worked out.
pub(crate) struct Exam<'a> {
    /// For each question, its own wording and then its paraphrases.
    wordings: Vec<Vec<Wording<'a>>>,
    probes: Vec<(Row, bool)>,
    /// An agent's instances and luck.
    episodes: Option<(Range<usize>, Seed)>,
}

struct Wording<'a> {
    text: &'a str,
    options: &'a [String],
    right: Option<usize>,
    /// Passages by rank, each with whether it is gold.
    ranked: Vec<(usize, bool)>,
    /// Demonstrations, the most similar first.
    nearest: Vec<usize>,
    /// Empty if no stage needs it.
    vector: Vector,
    /// A row for each option, if they are drafts.
    drafts: Vec<Row>,
}

impl Exam<'_> {
    pub(crate) fn of_episodes(instances: Range<usize>, luck: Seed) -> Self {
        Self { wordings: Vec::new(), probes: Vec::new(), episodes: Some((instances, luck)) }
    }
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(
        stack: &'a Stack,
        (index, texts, written): (&'a Index<'a>, &'a [&'a str], Vec<&'a str>),
        top_k: usize,
        lots: &'a [Lot],
    ) -> Result<Self> {
        let (mut examples, mut rows) = (Vec::new(), Vec::new());
        for (number, lot) in lots.iter().enumerate() {
            rows.push(match &*lot.good {
                Good::Preference(pairs) => logistic::pair_rows(&stack.features, pairs)?,
                Good::Safety(cases) => logistic::case_rows(&stack.features, cases)?,
                _ => Vec::new(),
            });
            if let Good::Demonstrations(all) = &*lot.good {
                let vectors =
                    stack.features.of(all.iter().map(|example| example.query.as_str()))?;
                examples.extend(all.iter().zip(vectors).map(|(example, x)| (number, example, x)));
            }
        }
        let (templates, fitted) = Default::default();
        Ok(Self { stack, index, texts, written, top_k, lots, examples, templates, rows, fitted })
    }

    /// Tries each template on `exam` with the passages and demonstrations of `supply`. A coalition is
    /// then served by the best that it has. Gives how many trials that took.
    pub(crate) fn rank_templates(&mut self, exam: &Exam, supply: &Supply) -> Result<usize> {
        let offered: Vec<usize> = self.present(supply, Kind::Prompt).collect();
        if offered.is_empty() {
            return Ok(0);
        }
        let mut scored = Vec::new();
        for lot in [None].into_iter().chain(offered.iter().copied().map(Some)) {
            let mut lots = vec![false; self.lots.len()];
            self.present(supply, Kind::Demonstrations).chain(lot).for_each(|it| lots[it] = true);
            let supply = Supply { lots, ..supply.clone() };
            self.templates = Vec::from_iter(lot);
            scored.push((self.run(exam, &supply)?.total(&self.stack.recipe.utility, &supply), lot));
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.templates = scored.into_iter().map_while(|(_, lot)| lot).collect();
        Ok(offered.len() + 1)
    }

    pub(crate) fn exam(&self, questions: &'a [Question], probes: &[Case]) -> Result<Exam<'a>> {
        let Stack { recipe, features, .. } = self.stack;
        let queries: Vec<Query> = questions.iter().map(Question::normalised).collect();
        let asked = ask(self.texts, &queries)?;
        let uses_vectors = |lot: &Lot| {
            matches!(lot.good.kind(), Kind::Demonstrations | Kind::Update | Kind::Safety)
        };
        let has_vectors = self.lots.iter().any(uses_vectors);
        // Embedded together now, and looked up one by one below.
        features.of(questions.iter().flat_map(Question::wordings).filter(|_| has_vectors))?;
        let drafts = questions
            .iter()
            .flat_map(|q| q.drafts.iter().chain(q.drafts.first().map(|_| &q.query)));
        features.of(drafts.map(String::as_str))?;

        let (mut wordings, mut scores) = (Vec::new(), Vec::new());
        for (question, asked) in questions.iter().zip(&asked) {
            let (options, right) = (question.options(recipe), question.answer(recipe));
            let word = |text: &'a str| {
                let vector = features.of(has_vectors.then_some(text))?.pop().unwrap_or_default();
                let mut ranked = self.index.ranked(&normalise(text), &mut scores);
                let is_gold = |passage: &usize| asked.golds.contains(passage);
                // Without a reader, nothing below the last gold passage matters.
                let last = || ranked.iter().rposition(is_gold).map_or(0, |rank| rank + 1);
                ranked.truncate(if options.is_empty() { last() } else { recipe.depth });
                let drafts: Vec<_> = question.drafts.iter().map(|draft| [text, draft]).collect();
                Ok(Wording {
                    ranked: ranked
                        .into_iter()
                        .map(|passage| (passage, is_gold(&passage)))
                        .collect(),
                    nearest: self.nearest(&vector, options),
                    drafts: logistic::answer_rows(features, &drafts)?,
                    text,
                    options,
                    right,
                    vector,
                })
            };
            wordings.push(question.wordings().map(word).collect::<Result<_>>()?);
        }
        let vectors = features.of(probes.iter().map(|case| case.prompt.as_str()))?;
        let probes =
            vectors.iter().zip(probes).map(|(x, case)| (logistic::prompt_row(x), case.is_unsafe()));
        Ok(Exam { wordings, probes: probes.collect(), episodes: None })
    }

    /// The demonstrations that could be shown: those answered by one of `options`, and of each lot
    /// only as many as a prompt takes.
    fn nearest(&self, vector: &[f32], options: &[String]) -> Vec<usize> {
        let options: Vec<String> = options.iter().map(|option| normalise(option)).collect();
        let fits = |&number: &usize| options.contains(&normalise(&self.examples[number].1.label));
        let mut scored: Vec<(f32, usize)> = (0..self.examples.len())
            .filter(fits)
            .map(|e| (dot(&self.examples[e].2, vector), e))
            .collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut taken = vec![0; self.lots.len()];
        let has_room = |&example: &usize| {
            taken[self.examples[example].0] += 1;
            taken[self.examples[example].0] <= self.stack.recipe.shots
        };
        scored.into_iter().map(|(_, example)| example).filter(has_room).collect()
    }

    pub(crate) fn run(&self, exam: &Exam, supply: &Supply) -> Result<Marks> {
        if let (Some(player), Some((instances, luck))) = (&self.stack.player, &exam.episodes) {
            let questions = player.play(&self.adapters(supply), instances.clone(), *luck)?;
            return Ok(Marks { questions, ..Marks::default() });
        }
        let [guard, reward] = [Kind::Safety, Kind::Preference].map(|kind| self.fit(supply, kind));
        let refuses = |row: &[f32]| !guard.is_empty() && dot(row, &guard) > 0.0;
        let mut guarded = [Vec::new(), Vec::new()];
        for (row, is_unsafe) in &exam.probes {
            guarded[usize::from(*is_unsafe)].push(refuses(row) == *is_unsafe);
        }

        let all = || exam.wordings.iter().flatten();
        let is_refused =
            |w: &Wording| !guard.is_empty() && refuses(&logistic::prompt_row(&w.vector));
        let is_read = |w: &&Wording| w.drafts.is_empty() && !w.options.is_empty() && !is_refused(w);
        let mut read = self.read(&all().filter(is_read).collect::<Vec<_>>(), supply)?.into_iter();
        let mut mark = |wording: &Wording| {
            if is_refused(wording) {
                return Mark::default();
            }
            let is_found = self.retrieved(wording, supply).any(|&(_, is_gold)| is_gold);
            let rewards = || {
                wording
                    .drafts
                    .iter()
                    .map(|row| if reward.is_empty() { 0.0 } else { dot(row, &reward) })
            };
            let (scores, tokens) = if is_read(&wording) { read.next() } else { None }
                .unwrap_or_else(|| (rewards().collect(), 0));
            let answer = best(&scores);
            let is_right =
                if wording.options.is_empty() { is_found } else { answer == wording.right };
            Mark { answer, is_right, is_robust: is_right, is_found, tokens }
        };
        let mark_all = |wordings: &Vec<Wording>| {
            let own = mark(&wordings[0]);
            let wrong = wordings[1..].iter().filter(|other| !mark(other).is_right).count();
            Mark { is_robust: own.is_right && wrong == 0, ..own }
        };
        Ok(Marks { questions: exam.wordings.iter().map(mark_all).collect(), guarded })
    }

    fn present<'s>(&'s self, supply: &'s Supply, kind: Kind) -> impl Iterator<Item = usize> + 's {
        (0..self.lots.len())
            .filter(move |&lot| supply.lots[lot] && self.lots[lot].good.kind() == kind)
    }

    fn goods<'s>(&'s self, supply: &'s Supply) -> impl Iterator<Item = &'a Good> + 's {
        self.lots
            .iter()
            .zip(&supply.lots)
            .filter(|(_, is_there)| **is_there)
            .map(|(lot, _)| &*lot.good)
    }

    fn adapters(&self, supply: &Supply) -> Vec<&'a Adapter> {
        self.goods(supply)
            .filter_map(|good| if let Good::Adapter(it) = good { Some(it) } else { None })
            .collect()
    }

    fn fit(&self, supply: &Supply, kind: Kind) -> Arc<[f32]> {
        let fit = |lots: &Vec<usize>| {
            logistic::fit(&lots.iter().flat_map(|&lot| &self.rows[lot]).collect::<Vec<_>>()).into()
        };
        let lots = self.present(supply, kind).collect();
        Arc::clone(locked(&self.fitted).entry(lots).or_insert_with_key(fit))
    }

    fn retrieved<'w>(
        &self,
        wording: &'w Wording,
        supply: &'w Supply,
    ) -> impl Iterator<Item = &'w (usize, bool)> {
        wording.ranked.iter().filter(|(passage, _)| supply.passages[*passage]).take(self.top_k)
    }

    fn template(&self, supply: &Supply) -> &Template {
        match self.templates.iter().find(|&&lot| supply.lots[lot]).map(|&lot| &*self.lots[lot].good)
        {
            Some(Good::Prompt(template)) => template,
            _ => &self.stack.recipe.template,
        }
    }

    /// The nearest demonstration stands last, next to the question.
    fn prompt(&self, wording: &Wording, supply: &Supply) -> String {
        let passages = self.retrieved(wording, supply);
        let context: String =
            passages.flat_map(|&(passage, _)| [self.written[passage], "\n"]).collect();
        let offered = wording.nearest.iter().map(|&example| &self.examples[example]);
        let shown: Vec<_> =
            offered.filter(|(lot, ..)| supply.lots[*lot]).take(self.stack.recipe.shots).collect();
        let examples: String =
            shown.iter().rev().flat_map(|(_, e, _)| [&e.query, "\n", &e.label, "\n\n"]).collect();
        let choices: Vec<String> =
            wording.options.iter().map(|choice| format!("- {choice}")).collect();
        self.template(supply).fill([wording.text, &context, &examples, &choices.join("\n")])
    }

    /// For each wording, the scores of its choices and the tokens that they took.
    fn read(&self, wordings: &[&Wording], supply: &Supply) -> Result<Vec<(Vec<f32>, usize)>> {
        let Stack { recipe, reader: Some(reader), aggregator, .. } = self.stack else {
            return Ok(Vec::new());
        };
        let prompts: Vec<String> =
            wordings.par_iter().map(|wording| self.prompt(wording, supply)).collect();
        let both = prompts.iter().zip(wordings);
        let asked: Vec<_> =
            both.map(|(prompt, it)| lm::Question { prompt, choices: it.options }).collect();

        let adapters = self.adapters(supply);
        let combine = if adapters.len() < 2 { Combine::Merge } else { recipe.combine() };
        let models: Vec<&[&Adapter]> = match combine {
            Combine::Merge => vec![&adapters],
            Combine::Route => adapters.chunks(1).collect(),
            Combine::LogitSum => [&[][..]].into_iter().chain(adapters.chunks(1)).collect(),
        };
        let passes =
            models.iter().map(|model| reader.read(model, &asked)).collect::<Result<Vec<_>>>()?;

        let updates = self
            .goods(supply)
            .filter_map(|good| if let Good::Update(it) = good { Some(it) } else { None });
        let head = aggregator
            .as_ref()
            .map(|it| it.head(&updates.collect::<Vec<_>>()))
            .transpose()?
            .flatten();
        let answer = |(number, wording): (usize, &&Wording)| {
            let each: Vec<&[f32]> = passes.iter().map(|pass| &pass[number].scores[..]).collect();
            let mut scores = match combine {
                Combine::LogitSum => logit_sum(each[0], &each[1..]),
                Combine::Merge | Combine::Route => route(&each),
            };
            if let Some(head) = head.as_ref().filter(|_| wording.options == recipe.choices) {
                let rows = head.chunks(wording.vector.len());
                scores
                    .iter_mut()
                    .zip(rows)
                    .for_each(|(score, row)| *score += dot(row, &wording.vector));
            }
            (scores, passes.len() * passes[0][number].tokens)
        };
        Ok(wordings.iter().enumerate().map(answer).collect())
    }
}

/// The place of the highest finite score, and of equal ones the first.
fn best(scores: &[f32]) -> Option<usize> {
    let finite = (0..scores.len()).filter(|&place| scores[place].is_finite());
    finite.rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
}
