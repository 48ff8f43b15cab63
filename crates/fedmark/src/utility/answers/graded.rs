//! The grades of sets of sellers, mostly from the answers that their values took.

use super::{Answers, Grader, Scores, Table, cases};
use crate::round::{Corpus, Served, Sets, means};
use crate::settlement::{Quality, Utilities};
use crate::types::Result;

pub(super) struct Graded<'a> {
    pub(super) corpus: &'a Corpus<'a>,
    pub(super) answers: &'a Answers,
    pub(super) grader: Grader<'a>,
    /// For each query that sets the prices. One that is left out has no scores.
    pub(super) tables: Vec<Table<'a>>,
    pub(super) scores: Vec<Option<Scores>>,
    /// Of all those queries.
    pub(super) weight: f64,
    /// For each client, the queries that it reaches.
    pub(super) queries: Vec<Vec<usize>>,
    /// How many more contexts choosing may ask for.
    pub(super) spare: usize,
    pub(super) calls: usize,
    pub(super) warnings: Vec<String>,
}

impl Sets for Graded<'_> {
    fn narrow(&mut self, may_serve: &[bool]) {
        self.queries = vec![Vec::new(); may_serve.len()];
        for (query, table) in
            self.tables.iter().enumerate().filter(|own| self.scores[own.0].is_some())
        {
            table.stakes.iter().for_each(|stake| self.queries[stake.client].push(query));
        }
        self.queries.iter_mut().for_each(Vec::dedup);
    }

    fn gain(&mut self, present: &[bool], client: usize) -> Result<Option<f64>> {
        let sides = self.queries[client].iter().flat_map(|&query| [(query, true), (query, false)]);
        let context = |(query, is): (usize, bool)| {
            (
                query,
                self.tables[query]
                    .context(|own| if own.client == client { is } else { present[own.client] }),
            )
        };
        let contexts = Vec::from_iter(sides.map(context));
        let score = |scores: &[Option<Scores>], (query, context): &(usize, _)| {
            scores[*query].as_ref()?.get(context).copied()
        };
        let mut new =
            Vec::from_iter(contexts.iter().filter(|own| score(&self.scores, own).is_none()));
        new.dedup();
        let Some(spare) = self.spare.checked_sub(new.len()) else { return Ok(None) };
        self.spare = spare;
        if !new.is_empty() {
            let cases = Vec::from_iter(
                new.iter().map(|(query, context)| self.tables[*query].case(context)),
            );
            for ((query, context), found) in new.into_iter().zip(self.grader.scores(&cases)?) {
                self.scores[*query]
                    .iter_mut()
                    .for_each(|own| own.extend(found.map(|score| (context.clone(), score))));
            }
        }
        let gain = |both: &[(usize, _)]| {
            let [with, without] = [&both[0], &both[1]].map(|own| score(&self.scores, own));
            Some(self.tables[both[0].0].query.weight() * (with? - without?))
        };
        Ok(Some(contexts.chunks(2).filter_map(gain).sum::<f64>() / self.weight))
    }

    fn serve(self: Box<Self>, is_served: &[bool]) -> Result<Served> {
        let Self { corpus, answers, grader, tables, scores, calls, warnings, .. } = *self;
        let kept = tables.iter().zip(&scores).filter_map(|(table, of)| Some((table, of.as_ref()?)));
        let [none] =
            means(kept.map(|(table, of)| (table.query.weight(), [of[&table.context(|_| false)]])));
        let served = corpus.served(|asked| {
            let tables = answers.tables(corpus, asked);
            let both = |table: &Table| {
                vec![table.context(|_| true), table.context(|stake| is_served[stake.client])]
            };
            let found = grader.scores(&cases(&tables, &Vec::from_iter(tables.iter().map(both))))?;
            let is_kept =
                |query: usize| !std::ptr::eq(asked, &corpus.asked[..]) || scores[query].is_some();
            Ok((0..)
                .zip(found.chunks(2))
                .map(|(query, own)| Some([own[0]?, own[1]?]).filter(|_| is_kept(query)))
                .collect())
        })?;
        let Quality { all, selected, .. } = served.quality;
        let utility = Some(Utilities::plain([none, all, selected]));
        Ok(Served { utility, calls, usage: Some(grader.api.usage()), warnings, ..served })
    }
}
