//! A round whose utility comes from a pipeline's answers. It has no closed form, so coalitions are
//! served and scored, within a cap.

mod game;

use std::time::{Duration, Instant};

use game::Game;

use super::corpus::Corpus;
use super::credit::Values;
use super::lots::{Screened, screen};
use super::risk::assess;
use super::serving::Serving;
use super::settle::{Served, Valued, quality};
use super::slices::Slices;
use crate::error::Result;
use crate::pipeline::{Exam, Exams, Marks, Question, Stack};
use crate::retrieval::{Queries, Query, ask};
use crate::settlement::{Quality, Settlement, Utilities};

impl Corpus<'_> {
    fn works(&self) -> (&Stack, &Exams) {
        let both = self.round.stack.as_deref().zip(self.round.exams.as_ref());
        both.expect("exams are read only for a recipe, whose models are then loaded")
    }

    pub(super) fn settle_in_stages(&self) -> Result<Settlement> {
        let (round, (stack, exams)) = (self.round, self.works());
        let Screened { lots, are_late, mut findings } = screen(self);
        let retrieval = self.values(&self.asked, |_| 0.0)?.clients;
        let risks = assess(self, &retrieval, &findings)?;
        let may_sell: Vec<bool> = risks.iter().map(|risk| !risk.is_barred).collect();

        let queries = normalised(&exams.pricing);
        let asked = ask(&self.texts, &queries)?;
        let slices = Slices::new(&asked);
        let shortages: Vec<f64> = asked.iter().map(|query| slices.shortage(query)).collect();
        let mut serving = Serving::new(self, (stack, &lots), &exams.pricing, &exams.safety)?;
        let mut game = Game::new(self, &mut serving, are_late, &may_sell)?;
        let clients = game.credits(&shortages)?;
        findings.extend(game.harms(exams)?);
        let (values, calls) = (Values { clients, passages: Vec::new() }, game.calls());

        let risks = assess(self, &retrieval, &findings)?;
        round.pay(self, Valued { values, risks, calls }, |is_served| {
            let is_public: Vec<bool> = round.clients.iter().map(|client| client.public).collect();
            let supplies =
                [&is_public, &vec![true; is_served.len()], is_served].map(|it| serving.supply(it));
            let [none, all, selected] = supplies.each_ref().map(|supply| serving.price(supply));
            let marks = [none?, all?, selected?];
            let [none, all, selected] =
                [0, 1, 2].map(|side| marks[side].utility(&stack.recipe.utility, &supplies[side]));
            let won = won(&marks[1], &marks[2]);

            let test = |exam: Exam| -> Result<Quality> {
                let [all, selected] =
                    [1, 2].map(|side| serving.pipeline.run(&exam, &supplies[side]));
                let questions = exams.test.as_deref().unwrap_or_default();
                let (queries, left_out) =
                    (normalised(questions), left_out(round.test.as_ref(), questions));
                Ok(quality(left_out, &ask(&self.texts, &queries)?, &self::won(&all?, &selected?)))
            };
            Ok(Served {
                quality: quality(left_out(Some(&round.queries), &exams.pricing), &asked, &won),
                test: serving.test(exams.test.as_deref(), &[])?.map(test).transpose()?,
                utility: Some(Utilities { none, all, selected }),
                slices: slices.coverage(&asked, &won),
            })
        })
    }

    pub(super) fn assist_in_stages(&self) -> Result<()> {
        let ((stack, exams), Screened { lots, .. }) = (self.works(), screen(self));
        Serving::new(self, (stack, &lots), &exams.pricing, &exams.safety)?.assist()
    }

    /// The number of queries, the most calls, and their time if each took as long as the first.
    pub(super) fn plan_stages(&self) -> Result<(usize, usize, Duration)> {
        let (stack, exams) = self.works();
        let (start, Screened { lots, are_late, .. }) = (Instant::now(), screen(self));
        let trial = &exams.pricing[..exams.pricing.len().min(16)];
        let serving = Serving::new(self, (stack, &lots), trial, &[])?;
        let (prepared, everyone) = (start.elapsed(), vec![true; self.owners.len()]);
        let tried = serving.price(&serving.supply(&everyone))?.questions.len();
        let queries = exams.pricing.len().max(tried);
        let once = (start.elapsed() - prepared).mul_f64(queries as f64 / tried as f64);
        let calls = game::most_calls(self, &serving, &are_late)?;
        Ok((queries, calls, prepared + once.mul_f64(calls as f64)))
    }
}

fn normalised(questions: &[Question]) -> Vec<Query> {
    questions.iter().map(Question::normalised).collect()
}

/// How many queries of a file could not be scored.
fn left_out(file: Option<&Queries>, scored: &[Question]) -> usize {
    file.map_or(0, |file| (file.used.len() + file.without_evidence).saturating_sub(scored.len()))
}

fn won(all: &Marks, selected: &Marks) -> Vec<[f64; 2]> {
    all.questions
        .iter()
        .zip(&selected.questions)
        .map(|(a, b)| [a, b].map(|it| it.is_right.into()))
        .collect()
}
