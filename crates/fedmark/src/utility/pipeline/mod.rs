//! The utility of a whole model pipeline. It has no closed form, so coalitions are served and graded,
//! within a cap.
//!
//! ```text
//! question → guard → retrieval → template and demonstrations → reader, adapters, update → answer
//!                  ↘ drafts → reward model ↗
//! ```
//!
//! A [`Recipe`] says what the stages are, a [`Stack`] holds their models, and a [`Pipeline`] puts an
//! [`EvaluationSet`] through them.

mod adapters;
mod agent;
mod aggregate;
mod dense;
mod features;
mod game;
mod grades;
mod logistic;
mod orders;
mod players;
mod reader;
mod selection;
mod serve;
mod stack;
#[cfg(test)]
mod tests;
mod update;

use std::collections::HashMap;
use std::time::Instant;

use adapters::*;
pub use aggregate::*;
pub(crate) use features::*;
use game::*;
use grades::*;
use logistic::Row;
pub(crate) use orders::Orders;
use players::*;
use reader::*;
use selection::*;
pub(crate) use serve::*;
pub(crate) use stack::*;
use update::*;

use self::agent::AgentRunner;

pub(super) use self::dense::Dense;
use crate::retrieval::Queries;
use crate::round::{Attribution, Corpus, Plan, Question, QuestionSets, Round, Served, Utility};
use crate::round::{Sets, Values};
use crate::settlement::Utilities;
use crate::system::memoised;
use crate::types::Result;

/// How many questions a plan is timed on.
const TRIAL: usize = 16;

impl Utility for Stack {
    fn attribute<'a>(&'a self, corpus: &'a Corpus) -> Result<Attribution<'a>> {
        let (mut pipeline, sets) = (self.pipeline(corpus)?, question_sets(corpus));
        let cap = most_calls(&pipeline)?;
        let mut game = Game::new(&mut pipeline)?;
        let values = Values { clients: game.credits(sets)?, passages: None };
        let (findings, calls) = (game.harms(sets)?, game.calls());
        let trials = Trials { pipeline, known: HashMap::new(), calls, cap };
        Ok(Attribution { findings, ..Attribution::new(values, trials) })
    }

    /// Each call is taken to last as long as the first.
    fn plan(&self, corpus: &Corpus, plan: &mut Plan) -> Result<()> {
        let (start, pricing) = (Instant::now(), &question_sets(corpus).pricing);
        let trial = &pricing[..pricing.len().min(TRIAL)];
        let pipeline = Pipeline::new(corpus, self, &corpus.artifacts.kept, trial, &[])?;
        let (prepared, everyone) = (start.elapsed().as_secs_f64(), vec![true; corpus.owners.len()]);
        let tried = pipeline.price(&pipeline.selection(&everyone))?.questions.len();
        let each = (start.elapsed().as_secs_f64() - prepared) / tried as f64;
        (plan.queries, plan.calls) = (pricing.len().max(tried), most_calls(&pipeline)?);
        plan.seconds += prepared + each * (plan.queries * plan.calls) as f64;
        Ok(())
    }

    fn assist(&self, round: &Round) -> Result<()> {
        self.pipeline(&Corpus::screen(round)?)?.assist()
    }
}

/// Runs the pipeline for whole clients, with the calls that their values left.
struct Trials<'a> {
    pipeline: Pipeline<'a>,
    known: HashMap<Vec<bool>, f64>,
    /// Those made before.
    calls: usize,
    cap: usize,
}

impl Sets for Trials<'_> {
    fn gain(&mut self, present: &[bool], client: usize) -> Result<Option<f64>> {
        let Self { pipeline, known, calls, cap } = self;
        let mut both = [present.to_vec(), present.to_vec()];
        (both[0][client], both[1][client]) = (true, false);
        let new = both.iter().filter(|set| !known.contains_key(*set)).count();
        if *calls + known.len() + new > *cap {
            return Ok(None);
        }
        let utility = |&side: &usize| pipeline.utility(&pipeline.selection(&both[side]));
        memoised(known, &both, |new| new.iter().map(utility).collect())
            .map(|own| Some(own[0] - own[1]))
    }

    fn serve(self: Box<Self>, is_served: &[bool]) -> Result<Served> {
        let (pipeline, corpus) = (&self.pipeline, self.pipeline.corpus);
        let (task, sets) = (&corpus.round.task, question_sets(corpus));
        let is_public = Vec::from_iter(corpus.round.clients.iter().map(|client| client.public));
        let everyone = vec![true; is_served.len()];
        let sides = [&is_public, &everyone, is_served].map(|side| pipeline.selection(side));
        let [none, all, selected] = sides.each_ref().map(|side| pipeline.price(side));
        let grades = [none?, all?, selected?];
        let terms =
            |side: usize| grades[side].utility(&pipeline.stack.recipe.utility, &sides[side]);
        let ([none, all, selected], both) = ([0, 1, 2].map(terms), [&grades[1], &grades[2]]);
        let mut served = compare(corpus, &sets.pricing, Some(&task.queries), both);
        if let Some(test) = pipeline.test(sets.test.as_deref())? {
            let both = [&pipeline.run(&test, &sides[1])?, &pipeline.run(&test, &sides[2])?];
            let questions = sets.test.as_deref().unwrap_or_default();
            served.test = Some(compare(corpus, questions, task.test.as_ref(), both).quality);
        }
        let calls = self.calls + self.known.len();
        Ok(Served { utility: Some(Utilities { none, all, selected }), calls, ..served })
    }
}

impl Stack {
    fn pipeline<'a>(&'a self, corpus: &'a Corpus) -> Result<Pipeline<'a>> {
        let QuestionSets { pricing, safety, .. } = question_sets(corpus);
        Pipeline::new(corpus, self, &corpus.artifacts.kept, pricing, safety)
    }
}

fn question_sets<'a>(corpus: &Corpus<'a>) -> &'a QuestionSets {
    let sets = corpus.round.task.questions.as_ref();
    sets.expect("a pipeline is the utility only where it has questions")
}

/// The grades with all sellers and with those served. `file` also has what could not be scored.
fn compare(
    corpus: &Corpus,
    questions: &[Question],
    file: Option<&Queries>,
    [all, selected]: [&Grades; 2],
) -> Served {
    let queries = Vec::from_iter(questions.iter().map(Question::normalised));
    let listed = file.map_or(0, |file| file.used.len() + file.without_evidence);
    let both = all.questions.iter().zip(&selected.questions);
    let scores: Vec<_> = both.map(|(a, b)| [a.is_right, b.is_right].map(f64::from)).collect();
    Served::new(&corpus.ask(&queries), &scores, listed.saturating_sub(questions.len()))
}
