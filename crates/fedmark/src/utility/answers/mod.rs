//! The utility that is the mean grade of a served model's answers. A Shapley value is linear,
//! so each query is valued as a small game of its own.
//!
//! Every context is listed before any is paid for, which is what makes a forecast possible.
//!
//! Values sum to the mean grade with all sellers less that with none, for a system that looks no
//! deeper than `answers.depth`. A query that gets no answer is left out for all sellers. The round
//! stops if that happens to several queries and to more than one in twenty, or if none is left.

mod api;
mod graded;
mod grader;
mod score;
mod store;
mod table;

use std::collections::{BTreeSet, HashMap};

use api::{Api, Request};
use graded::Graded;
use grader::{Case, Grader};
use rayon::prelude::*;
use store::Store;
use table::{Context, Stake, Table};

use crate::contract::Grading;
use crate::retrieval::Asked;
use crate::round::{Attribution, Corpus, Credit, Gain, Plan, Sums, Utility, Values};
use crate::system::Shell;
use crate::types::{Result, failed};

/// One query in this many may be left out for getting no answer.
const MOST_LEFT_OUT: usize = 20;

/// One query's grade with each context that is known.
type Scores = HashMap<Context, f64>;

pub(super) struct Answers {
    pub(super) grading: Grading,
    pub(super) shell: Shell,
}

impl Utility for Answers {
    fn attribute<'a>(&'a self, corpus: &'a Corpus) -> Result<Attribution<'a>> {
        let tables = self.tables(corpus, &corpus.asked);
        let (contexts, calls) = contexts(&tables)?;
        let grader = Grader::open(self, corpus.round, corpus.round.is_replay)?;
        let cases = cases(&tables, &contexts);
        let mut found = grader.scores(&cases)?.into_iter();
        let mut scores: Vec<Option<Scores>> = Vec::new();
        for contexts in &contexts {
            let own = Vec::from_iter(contexts.iter().cloned().zip(&mut found));
            scores.push(own.into_iter().map(|(context, score)| Some((context, score?))).collect());
        }

        let left_out = tables.iter().zip(&scores).filter(|(_, scores)| scores.is_none());
        let left_out =
            Vec::from_iter(left_out.map(|(table, _)| files::one_line(table.query.text(), 100)));
        let cause = "overflows the model's context or is filtered";
        if left_out.len() > (tables.len() / MOST_LEFT_OUT).max(1).min(tables.len() / 2) {
            grader.forget_failures(&cases)?;
            let (count, all, first) = (left_out.len(), tables.len(), &left_out[0]);
            let remedy = "lower `task.top_k`, serve a longer context, or remove such queries";
            return Err(failed!(
                "the query “{first}” {cause}, as {count} of {all} do, which is too many to leave out; {remedy}"
            ));
        }
        let warning =
            |query| format!("the query “{query}” {cause}, so it is left out for all sellers");
        let warnings = left_out.iter().map(warning).collect();

        let values = values(corpus, &tables, &scores)?;
        let spare = tables.iter().map(Table::spare).sum();
        let weight = tables.iter().map(|table| table.query.weight()).sum();
        let graded = Graded {
            corpus,
            answers: self,
            grader,
            tables,
            scores,
            weight,
            queries: Vec::new(),
            spare,
            calls,
            warnings,
        };
        Ok(Attribution::new(values, graded))
    }

    fn plan(&self, corpus: &Corpus, plan: &mut Plan) -> Result<()> {
        let (round, mut tables) = (corpus.round, self.tables(corpus, &corpus.asked));
        let (mut contexts, calls) = contexts(&tables)?;
        let test = round.task.test.iter().flat_map(|test| &test.used);
        tables.extend(test.map(|query| Table::new(corpus, &self.grading, query)));
        let fullest: Vec<_> = tables.iter().map(|table| vec![table.context(|_| true)]).collect();
        contexts.extend_from_slice(&fullest[contexts.len()..]);
        // Where not everyone is served, choosing asks more, and then those who are answer each query.
        let spare = |(number, table): (usize, &Table)| {
            if number < corpus.asked.len() { table.spare() } else { 0 }
        };
        let spare = fullest.iter().zip(tables.iter().enumerate().map(spare));
        let more =
            Vec::from_iter(spare.map(|(fullest, spare)| vec![fullest[0].clone(); 1 + spare]));
        let unknown = cases(&tables, if round.contract.rule().serves_all { &[] } else { &more });
        let grader = Grader::open(self, round, true)?;
        let forecast = grader.forecast(&cases(&tables, &contexts), &unknown)?;
        let allowed = self.grading.per_minute.map_or(f64::INFINITY, |rate| f64::from(rate) / 60.0);
        plan.seconds += forecast.requests as f64 / allowed.min(self.grading.workers as f64);
        (plan.calls, plan.api) = (calls, Some(forecast));
        Ok(())
    }
}

impl Answers {
    fn tables<'a>(&self, corpus: &'a Corpus, asked: &[Asked<'a>]) -> Vec<Table<'a>> {
        asked.par_iter().map(|asked| Table::new(corpus, &self.grading, asked.query)).collect()
    }
}

fn values(corpus: &Corpus, tables: &[Table], scores: &[Option<Scores>]) -> Result<Values> {
    let value = |(table, of): (&Table, &Option<Scores>)| {
        of.as_ref().map(|of| table.value(|context| of[&context])).transpose()
    };
    let found: Vec<_> = tables.par_iter().zip(scores).map(value).collect::<Result<_>>()?;
    let clients = corpus.owners.len();
    let (mut sums, mut gains) = (Sums::new(clients), vec![Gain::default(); clients]);
    let mut traced = HashMap::new();
    for ((table, found), asked) in tables.iter().zip(found).zip(&corpus.asked) {
        let (Some(found), mut errors) = (found, HashMap::new()) else { continue };
        for &Stake { passage, place, client, player, part, .. } in &table.stakes {
            let Some((player, found)) = player.zip(found.as_ref()) else { continue };
            let gain = part * found.players[player].value;
            gains[client].ordered += gain;
            *traced.entry((passage, place)).or_insert(0.0) += table.query.weight() * gain;
            // One query's estimates share their sample, so their errors add as if they moved together.
            *errors.entry(client).or_insert(0.0) += part * found.players[player].std_error;
        }
        errors.into_iter().for_each(|(client, error)| gains[client].variance = error * error);
        sums.add(asked, &mut gains);
    }
    let credit = |client| Credit { unordered: None, ..sums.credit(client, 1.0) };
    let value = |passage, place, _| traced.get(&(passage, place)).unwrap_or(&0.0) / sums.weight();
    Ok(Values { clients: (0..clients).map(credit).collect(), passages: Some(corpus.traced(value)) })
}

/// The distinct contexts of each table's coalitions, and how many coalitions there are in all.
fn contexts(tables: &[Table]) -> Result<(Vec<Vec<Context>>, usize)> {
    let list = |table: &Table| {
        let mut contexts = BTreeSet::from([table.context(|_| false), table.context(|_| true)]);
        // Scores that vary, so that a sample too small to have an error shows before it is paid for.
        let found = table.value(|context| {
            contexts.insert(context);
            (contexts.len() as f64).sin()
        })?;
        Ok((Vec::from_iter(contexts), found.map_or(0, |found| found.calls)))
    };
    let listed: Vec<Result<_>> = tables.par_iter().map(list).collect();
    let (contexts, calls): (_, Vec<usize>) = listed.into_iter().collect::<Result<_>>()?;
    Ok((contexts, calls.iter().sum()))
}

fn cases<'t>(tables: &'t [Table], contexts: &[Vec<Context>]) -> Vec<Case<'t>> {
    let both = tables.iter().zip(contexts);
    both.flat_map(|(table, contexts)| contexts.iter().map(|context| table.case(context))).collect()
}
