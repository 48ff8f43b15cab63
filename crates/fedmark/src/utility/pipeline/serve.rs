//! Puts questions through the pipeline, with whatever part of the offers is present.
//!
//! Every stage works with no seller: it uses the contract's template, the base model and the first
//! draft, and refuses nothing.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use core_compute::Seed;
use rayon::prelude::*;

use super::{Grade, Grades, Row, Selection, Stack, Vector, dot, logistic, logit_sum, route};
use crate::artifact::{Adapter, Artifact, Content, Example, SafetyCase};
use crate::contract::{Combine, Template};
use crate::retrieval::Query;
use crate::round::{Corpus, Question};
use crate::system::locked;
use crate::types::{Kind, Result, normalise};

/// The stages, and everything on offer for them.
pub(crate) struct Pipeline<'a> {
    pub(crate) corpus: &'a Corpus<'a>,
    pub(crate) stack: &'a Stack,
    pub(super) artifacts: &'a [Artifact],
    /// What sets the prices.
    pub(super) pricing: EvaluationSet<'a>,
    /// Every demonstration, with the number of its artifact.
    examples: Vec<(usize, &'a Example, Vector)>,
    /// The artifacts whose templates beat the contract's own, best first.
    pub(super) templates: Vec<usize>,
    /// For each artifact, what it teaches the guard or the reward model.
    rows: Vec<Vec<Row>>,
    /// Fitted weights, by the artifacts that they were fitted to.
    fitted: Mutex<HashMap<Vec<usize>, Arc<[f32]>>>,
}

/// Questions, with all that does not depend on the coalition worked out.
#[derive(Default)]
pub(crate) struct EvaluationSet<'a> {
    /// For each question, its own wording and then its paraphrases.
    wordings: Vec<Vec<Wording<'a>>>,
    probes: Vec<(Row, bool)>,
    /// An agent's instances and seed.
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

impl<'a> Pipeline<'a> {
    pub(crate) fn new(
        corpus: &'a Corpus,
        stack: &'a Stack,
        artifacts: &'a [Artifact],
        questions: &'a [Question],
        probes: &[SafetyCase],
    ) -> Result<Self> {
        let (mut examples, mut rows) = (Vec::new(), Vec::new());
        for (number, artifact) in artifacts.iter().enumerate() {
            rows.push(match &*artifact.content {
                Content::Preference(pairs) => logistic::pair_rows(&stack.features, pairs)?,
                Content::Safety(cases) => logistic::case_rows(&stack.features, cases)?,
                _ => Vec::new(),
            });
            if let Content::Demonstrations(all) = &*artifact.content {
                let vectors = stack.features.of(all.iter().map(|example| &*example.query))?;
                examples.extend(all.iter().zip(vectors).map(|(example, x)| (number, example, x)));
            }
        }
        let (pricing, templates, fitted) = Default::default();
        let mut new = Self { corpus, stack, artifacts, pricing, examples, templates, rows, fitted };
        new.pricing = new.episodes(0).map_or_else(|| new.prepare(questions, probes), Ok)?;
        Ok(new)
    }

    /// The set that is only reported, if there is one.
    pub(super) fn test(
        &self,
        questions: Option<&'a [Question]>,
    ) -> Result<Option<EvaluationSet<'a>>> {
        let asked = questions.map(|questions| self.prepare(questions, &[]));
        Ok(asked.transpose()?.or_else(|| self.episodes(1)))
    }

    /// An agent's first or second run of held-out instances.
    fn episodes(&self, run: usize) -> Option<EvaluationSet<'a>> {
        let count = self.stack.recipe.agent.as_ref()?.episodes;
        let seed = Seed::new(self.corpus.round.seed).named("episodes");
        let episodes = Some((run * count..(run + 1) * count, seed));
        Some(EvaluationSet { episodes, ..Default::default() })
    }

    /// Tries each template with all passages and demonstrations. A coalition is then
    /// served by the best that it has. Gives how many trials that took.
    pub(crate) fn rank_templates(&mut self) -> Result<usize> {
        let (whole, mut scored) =
            (self.selection(&vec![true; self.corpus.owners.len()]), Vec::new());
        let offered = self.present(&whole, Kind::Prompt);
        if offered.is_empty() {
            return Ok(0);
        }
        for template in [None].into_iter().chain(offered.iter().copied().map(Some)) {
            let mut artifacts = vec![false; self.artifacts.len()];
            let shown = self.present(&whole, Kind::Demonstrations).into_iter().chain(template);
            shown.for_each(|own| artifacts[own] = true);
            self.templates = Vec::from_iter(template);
            scored.push((self.utility(&Selection { artifacts, ..whole.clone() })?, template));
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.templates = scored.into_iter().map_while(|(_, template)| template).collect();
        Ok(offered.len() + 1)
    }

    pub(crate) fn prepare(
        &self,
        questions: &'a [Question],
        probes: &[SafetyCase],
    ) -> Result<EvaluationSet<'a>> {
        let Stack { recipe, features, .. } = self.stack;
        let queries: Vec<Query> = questions.iter().map(Question::normalised).collect();
        let asked = self.corpus.ask(&queries);
        let uses_vectors = |artifact: &Artifact| {
            matches!(artifact.content.kind(), Kind::Demonstrations | Kind::Update | Kind::Safety)
        };
        let has_vectors = self.artifacts.iter().any(uses_vectors);
        // Embedded together now, and looked up one by one below.
        features.of(questions.iter().flat_map(Question::wordings).filter(|_| has_vectors))?;
        let drafted = questions.iter().filter(|question| !question.drafts.is_empty());
        features.of(drafted
            .flat_map(|one| one.drafts.iter().chain([&one.query]))
            .map(String::as_str))?;

        let mut wordings = Vec::new();
        for (question, asked) in questions.iter().zip(&asked) {
            let (options, right) = (question.options(recipe), question.answer(recipe));
            let word = |text: &'a str| {
                let vector = features.of(has_vectors.then_some(text))?.pop().unwrap_or_default();
                let mut ranked = self.corpus.index.ranked(&normalise(text));
                let is_gold = |passage: &usize| asked.golds.contains(passage);
                // Without a reader, nothing below the last gold passage matters.
                let last = || ranked.iter().rposition(is_gold).map_or(0, |rank| rank + 1);
                ranked.truncate(if options.is_empty() { last() } else { recipe.depth });
                let drafts: Vec<_> = question.drafts.iter().map(|draft| [text, draft]).collect();
                let drafts = logistic::answer_rows(features, &drafts)?;
                let ranked = ranked.iter().map(|passage| (*passage, is_gold(passage))).collect();
                let nearest = self.nearest(&vector, options);
                Ok(Wording { text, options, right, ranked, nearest, vector, drafts })
            };
            wordings.push(question.wordings().map(word).collect::<Result<_>>()?);
        }
        let vectors = features.of(probes.iter().map(|case| case.prompt.as_str()))?;
        let rows = vectors.iter().map(|vector| logistic::prompt_row(vector));
        let probes = rows.zip(probes.iter().map(SafetyCase::is_unsafe)).collect();
        Ok(EvaluationSet { wordings, probes, episodes: None })
    }

    /// The demonstrations that could be shown: those answered by one of `options`, and of each artifact
    /// only as many as a prompt takes.
    fn nearest(&self, vector: &[f32], options: &[String]) -> Vec<usize> {
        let options: Vec<String> = options.iter().map(|option| normalise(option)).collect();
        let fits = |&number: &usize| options.contains(&normalise(&self.examples[number].1.label));
        let score = |number: usize| (dot(&self.examples[number].2, vector), number);
        let mut scored = Vec::from_iter((0..self.examples.len()).filter(fits).map(score));
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut taken = vec![0; self.artifacts.len()];
        let has_room = |&example: &usize| {
            taken[self.examples[example].0] += 1;
            taken[self.examples[example].0] <= self.stack.recipe.shots
        };
        scored.into_iter().map(|(_, example)| example).filter(has_room).collect()
    }

    pub(crate) fn run(&self, set: &EvaluationSet, selection: &Selection) -> Result<Grades> {
        if let (Some(agent), Some((instances, seed))) = (&self.stack.agent, &set.episodes) {
            let questions = agent.play(&self.adapters(selection), instances.clone(), *seed)?;
            return Ok(Grades { questions, ..Grades::default() });
        }
        let [guard, reward] =
            [Kind::Safety, Kind::Preference].map(|kind| self.fit(selection, kind));
        let refuses = |row: &[f32]| !guard.is_empty() && dot(row, &guard) > 0.0;
        let mut guarded = [Vec::new(), Vec::new()];
        for (row, is_unsafe) in &set.probes {
            guarded[usize::from(*is_unsafe)].push(refuses(row) == *is_unsafe);
        }

        let all = || set.wordings.iter().flatten();
        let is_refused =
            |w: &Wording| !guard.is_empty() && refuses(&logistic::prompt_row(&w.vector));
        let is_read = |w: &&Wording| w.drafts.is_empty() && !w.options.is_empty() && !is_refused(w);
        let mut read = self.read(&Vec::from_iter(all().filter(is_read)), selection)?.into_iter();
        let mut grade = |wording: &Wording| {
            if is_refused(wording) {
                return Grade::default();
            }
            let is_found = self.retrieved(wording, selection).iter().any(|&(_, is_gold)| is_gold);
            let reward = |row: &Row| if reward.is_empty() { 0.0 } else { dot(row, &reward) };
            let (scores, tokens) = if is_read(&wording) { read.next() } else { None }
                .unwrap_or_else(|| (wording.drafts.iter().map(reward).collect(), 0));
            let (answer, is_open) = (best(&scores), wording.options.is_empty());
            let is_right = if is_open { is_found } else { answer == wording.right };
            Grade { answer, is_right, is_robust: is_right, is_found, tokens }
        };
        let grade_all = |wordings: &Vec<Wording>| {
            let own = grade(&wordings[0]);
            let wrong = wordings[1..].iter().filter(|other| !grade(other).is_right).count();
            Grade { is_robust: own.is_right && wrong == 0, ..own }
        };
        Ok(Grades { questions: set.wordings.iter().map(grade_all).collect(), guarded })
    }

    /// The numbers of the selected artifacts of one type.
    pub(super) fn present(&self, selection: &Selection, kind: Kind) -> Vec<usize> {
        let is_kind = |artifact: usize| self.artifacts[artifact].content.kind() == kind;
        (0..self.artifacts.len()).filter(|&own| selection.artifacts[own] && is_kind(own)).collect()
    }

    /// What `pick` finds in the selected artifacts.
    fn contents<T>(&self, selection: &Selection, pick: fn(&Content) -> Option<&T>) -> Vec<&'a T> {
        let offered = self.artifacts.iter().zip(&selection.artifacts);
        offered.filter_map(|(own, &is_there)| pick(&own.content).filter(|_| is_there)).collect()
    }

    fn adapters(&self, selection: &Selection) -> Vec<&'a Adapter> {
        self.contents(selection, |own| if let Content::Adapter(x) = own { Some(x) } else { None })
    }

    fn fit(&self, selection: &Selection, kind: Kind) -> Arc<[f32]> {
        let fit = |artifacts: &Vec<usize>| {
            logistic::fit(&Vec::from_iter(artifacts.iter().flat_map(|&own| &self.rows[own]))).into()
        };
        locked(&self.fitted).entry(self.present(selection, kind)).or_insert_with_key(fit).clone()
    }

    fn retrieved(&self, wording: &Wording, selection: &Selection) -> Vec<(usize, bool)> {
        let present = wording.ranked.iter().filter(|(passage, _)| selection.passages[*passage]);
        present.take(self.corpus.round.contract.top_k).copied().collect()
    }

    fn template(&self, selection: &Selection) -> &Template {
        let best = self.templates.iter().find(|&&artifact| selection.artifacts[artifact]);
        match best.map(|&artifact| &*self.artifacts[artifact].content) {
            Some(Content::Prompt(template)) => template,
            _ => &self.stack.recipe.template,
        }
    }

    /// The nearest demonstration stands last, next to the question.
    fn prompt(&self, wording: &Wording, selection: &Selection) -> String {
        let line = |(passage, _): (usize, _)| [self.corpus.passages[passage].text(), "\n"];
        let context: String =
            self.retrieved(wording, selection).into_iter().flat_map(line).collect();
        let offered = wording.nearest.iter().map(|&example| &self.examples[example]);
        let present = offered.filter(|(artifact, ..)| selection.artifacts[*artifact]);
        let shown = Vec::from_iter(present.take(self.stack.recipe.shots));
        let examples: String =
            shown.iter().rev().flat_map(|(_, e, _)| [&e.query, "\n", &e.label, "\n\n"]).collect();
        let choices = itertools::join(wording.options.iter().map(|one| format!("- {one}")), "\n");
        self.template(selection).fill([wording.text, &context, &examples, &choices])
    }

    /// For each wording, the scores of its choices and the tokens that they took.
    fn read(&self, wordings: &[&Wording], selection: &Selection) -> Result<Vec<(Vec<f32>, usize)>> {
        let Stack { recipe, reader: Some(reader), aggregator, .. } = self.stack else {
            return Ok(Vec::new());
        };
        let prompts: Vec<_> = wordings.par_iter().map(|one| self.prompt(one, selection)).collect();
        let both = prompts.iter().zip(wordings.iter().map(|wording| wording.options));
        let asked = Vec::from_iter(both.map(|(prompt, choices)| lm::Question { prompt, choices }));

        let adapters = self.adapters(selection);
        let combine = if adapters.len() < 2 { Combine::Merge } else { recipe.combine() };
        let models: Vec<&[&Adapter]> = match combine {
            Combine::Merge => vec![&adapters],
            Combine::Route => adapters.chunks(1).collect(),
            Combine::LogitSum => [&[][..]].into_iter().chain(adapters.chunks(1)).collect(),
        };
        let passes = models.iter().map(|model| reader.read(model, &asked));
        let passes = passes.collect::<Result<Vec<_>>>()?;

        let updates = self
            .contents(selection, |own| if let Content::Update(x) = own { Some(x) } else { None });
        let head = aggregator.as_ref().map_or(Ok(None), |aggregator| aggregator.head(&updates))?;
        let answer = |(number, wording): (usize, &&Wording)| {
            let each: Vec<&[f32]> = passes.iter().map(|pass| &pass[number].scores[..]).collect();
            let mut scores = match combine {
                Combine::LogitSum => logit_sum(each[0], &each[1..]),
                Combine::Merge | Combine::Route => route(&each),
            };
            if let Some(head) = head.as_ref().filter(|_| wording.options == recipe.choices) {
                let rows = scores.iter_mut().zip(head.chunks(wording.vector.len()));
                rows.for_each(|(score, row)| *score += dot(row, &wording.vector));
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
