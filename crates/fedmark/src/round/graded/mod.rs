//! A round whose utility is the mean grade of a served model's answers. A Shapley value is linear,
//! so each query is valued as a small game of its own.
//!
//! Every context is listed before any is paid for, which is what makes a forecast possible.

mod table;

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;
use table::{Context, Table};

use super::corpus::Corpus;
use super::credit::{Credit, Gain, Sums, Values};
use super::risk::assess;
use super::settle::{Served, Valued, means, quality};
use super::slices::Slices;
use crate::error::Result;
use crate::grading::{Access, Case, Forecast, Grader, Grading};
use crate::ledger::canonical::Digest;
use crate::retrieval::Queries;
use crate::settlement::{Quality, Settlement, Utilities};

impl<'a> Corpus<'a> {
    pub(super) fn settle_by_answers(&self, terms: &Grading) -> Result<Settlement> {
        let (round, tables) = (self.round, self.tables(terms, &self.round.queries));
        let (contexts, calls) = contexts(&tables)?;
        let grader = self.grader(terms, round.hooks.access)?;
        let mut scores = grader.scores(&cases(&tables, &contexts))?.into_iter();
        let scored = |contexts: Vec<Context>| contexts.into_iter().zip(&mut scores).collect();
        let scores: Vec<HashMap<Context, f64>> = contexts.into_iter().map(scored).collect();

        let slices = Slices::new(&self.asked);
        let values = self.graded_values(&tables, &scores, &slices)?;
        // Hidden probes have evidence and no grades, so they are compared with retrieval's values.
        let retrieval =
            round.probes.as_ref().map(|_| self.values(&self.asked, |_| 0.0)).transpose()?;
        let risks = assess(self, &retrieval.as_ref().unwrap_or(&values).clients, &[])?;
        let mut settlement = round.pay(self, Valued { values, risks, calls }, |is_served| {
            let serve = |tables: &[Table]| -> Result<Vec<[f64; 2]>> {
                let both =
                    |it: &Table| vec![it.context(|_| true), it.context(|it| is_served[it.client])];
                let contexts: Vec<Vec<Context>> = tables.iter().map(both).collect();
                Ok(grader.scores(&cases(tables, &contexts))?.as_chunks().0.to_vec())
            };
            let test = |test: &'a Queries| -> Result<Quality> {
                let scores = serve(&self.tables(terms, test))?;
                Ok(quality(test.without_evidence, &self.ask(&test.used)?, &scores))
            };
            let served = serve(&tables)?;
            let mut quality = quality(round.queries.without_evidence, &self.asked, &served);
            quality.queries.shallow = self.shallow();
            let unaided = tables.iter().zip(&scores);
            let [none] =
                means(unaided.map(|(it, of)| (it.query.weight(), [of[&it.context(|_| false)]])));
            Ok(Served {
                utility: Some(Utilities::plain([none, quality.all, quality.selected])),
                quality,
                test: round.test.as_ref().map(test).transpose()?,
                slices: slices.coverage(&self.asked, &served),
            })
        })?;
        settlement.details.usage = Some(grader.usage());
        Ok(settlement)
    }

    /// The number of coalitions, and what they would ask of the API.
    pub(super) fn plan_answers(&self, terms: &Grading) -> Result<(usize, Forecast)> {
        let mut tables = self.tables(terms, &self.round.queries);
        let (mut contexts, calls) = contexts(&tables)?;
        tables.extend(self.round.test.iter().flat_map(|test| self.tables(terms, test)));
        let fullest: Vec<_> = tables.iter().map(|table| vec![table.context(|_| true)]).collect();
        contexts.extend_from_slice(&fullest[contexts.len()..]);
        // Where not everyone is served, each query is answered once more, by those who are.
        let unknown =
            if self.round.pricing.is_royalty() { vec![] } else { cases(&tables, &fullest) };
        Ok((
            calls,
            self.grader(terms, Access::Stored)?.forecast(&cases(&tables, &contexts), &unknown)?,
        ))
    }

    fn tables(&self, terms: &Grading, queries: &'a Queries) -> Vec<Table<'a>> {
        queries.used.par_iter().map(|query| Table::new(self, terms, query)).collect()
    }

    /// Runs with the same queries and candidates are one round to the caps, whatever else changes.
    fn grader<'t>(&'t self, terms: &'t Grading, access: Access) -> Result<Grader<'t>> {
        let name = Digest::of("spending", &(&self.round.queries, &self.round.rankings));
        Grader::open(terms, &self.round.hooks, access, name)
    }

    fn graded_values(
        &self,
        tables: &[Table<'a>],
        scores: &[HashMap<Context, f64>],
        slices: &Slices,
    ) -> Result<Values> {
        let games = tables.par_iter().zip(scores);
        let found =
            games.map(|(table, of)| table.value(|it| of[&it])).collect::<Result<Vec<_>>>()?;
        let clients = self.owners.len();
        let (mut sums, mut gains) = (Sums::new(clients), vec![Gain::default(); clients]);
        let (mut traced, mut errors) = (HashMap::new(), HashMap::new());
        for ((table, found), asked) in tables.iter().zip(found).zip(&self.asked) {
            for stake in &table.stakes {
                let Some(player) = stake.seat.zip(found.as_ref()).map(|(it, of)| of.players[it])
                else {
                    continue;
                };
                let gain = stake.part * player.value;
                gains[stake.client].ordered += gain;
                *traced.entry((stake.passage, stake.place)).or_insert(0.0) +=
                    table.query.weight() * gain;
                // One query's estimates share their sample, so their errors add as if they moved together.
                *errors.entry(stake.client).or_insert(0.0) += stake.part * player.std_error;
            }
            errors
                .drain()
                .for_each(|(client, error): (usize, f64)| gains[client].variance = error * error);
            sums.add(table.query, slices.shortage(asked), &mut gains);
        }
        let credit = |client| Credit { unordered: None, ..sums.credit(client, 1.0) };
        let value =
            |passage, place, _| traced.get(&(passage, place)).unwrap_or(&0.0) / sums.weight();
        Ok(Values { clients: (0..clients).map(credit).collect(), passages: self.traced(value) })
    }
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
    both.flat_map(|(table, contexts)| contexts.iter().map(|it| table.case(it))).collect()
}
