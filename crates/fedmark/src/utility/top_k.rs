//! The default utility: the share of queries with a gold passage in the top k. It has a closed form.

use std::time::Instant;

use rayon::prelude::*;

use crate::payment::fixed;
use crate::retrieval::Asked;
use crate::round::{Attribution, Corpus, Credit, Plan, Served, Sets, Task, Utility, means};
use crate::types::Result;

/// How many queries a plan is timed on.
const TRIAL: usize = 200;

pub(super) struct TopKRecall;

impl Utility for TopKRecall {
    fn attribute<'a>(&'a self, corpus: &'a Corpus) -> Result<Attribution<'a>> {
        let weight = corpus.asked.iter().map(|asked| asked.query.weight()).sum();
        let sets = Shortlists { corpus, weight, lists: Vec::new(), queries: Vec::new() };
        let mut values = corpus.retrieval_values()?.clone();
        if !corpus.round.contract.rule().serves_all {
            note_harm(corpus, &mut values.clients);
        }
        Ok(Attribution::new(values, sets))
    }

    fn plan(&self, corpus: &Corpus, plan: &mut Plan) -> Result<()> {
        let (start, trial) = (Instant::now(), &corpus.asked[..plan.queries.min(TRIAL)]);
        corpus.values(trial)?;
        let Task { test, probes, .. } = &*corpus.round.task;
        let others: usize = test.iter().chain(probes).map(|queries| queries.used.len()).sum();
        let each = start.elapsed().as_secs_f64() / trial.len() as f64;
        plan.seconds += each * (plan.queries + others) as f64;
        Ok(())
    }
}

/// Each query's ranking among the clients that could be served.
struct Shortlists<'a> {
    corpus: &'a Corpus<'a>,
    /// Of all the queries.
    weight: f64,
    /// Each passage's client, and whether it is gold.
    lists: Vec<Vec<(u32, bool)>>,
    /// For each client, the lists that it is in.
    queries: Vec<Vec<usize>>,
}

impl Sets for Shortlists<'_> {
    fn narrow(&mut self, may_serve: &[bool]) {
        let shortlist = |asked| {
            let mut list = by_client(self.corpus, asked);
            list.retain(|&(client, _)| may_serve[client as usize]);
            list[..list.iter().rposition(|own| own.1).map_or(0, |last| last + 1)].to_vec()
        };
        self.lists = self.corpus.asked.par_iter().map(shortlist).collect();
        self.queries = vec![Vec::new(); may_serve.len()];
        for (query, list) in self.lists.iter().enumerate() {
            for &(client, _) in list {
                let own = &mut self.queries[client as usize];
                own.extend((own.last() != Some(&query)).then_some(query));
            }
        }
    }

    fn gain(&mut self, present: &[bool], client: usize) -> Result<Option<f64>> {
        let gain = |&query: &usize| {
            let is_present =
                |is: bool| move |own: usize| if own == client { is } else { present[own] };
            let [with, without] =
                [true, false].map(|is| won(self.corpus, &self.lists[query], is_present(is)));
            self.corpus.asked[query].query.weight() * (with - without)
        };
        Ok(Some(self.queries[client].iter().map(gain).sum::<f64>() / self.weight))
    }

    fn serve(self: Box<Self>, is_served: &[bool]) -> Result<Served> {
        let both = |asked: &Asked| {
            let list = by_client(self.corpus, asked);
            Some([won(self.corpus, &list, |_| true), won(self.corpus, &list, |own| is_served[own])])
        };
        self.corpus.served(|asked| Ok(asked.par_iter().map(both).collect()))
    }
}

/// Sellers of negative value also lower their rivals' values. That must not raise the price of utility, or
/// a seller would gain by offering harmful passages under a second name.
fn note_harm(corpus: &Corpus, credits: &mut [Credit]) {
    let is_public = |client: usize| corpus.round.clients[client].public;
    let value = |client: usize| if is_public(client) { 0.0 } else { credits[client].ordered };
    let values = Vec::from_iter((0..credits.len()).map(value));
    let [gains, losses]: [f64; 2] =
        [f64::max, f64::min].map(|side| values.iter().map(|&own| side(own, 0.0)).sum());
    if fixed(losses) == 0 {
        return;
    }
    let added = |asked: &Asked| {
        let list = by_client(corpus, asked);
        let with = won(corpus, &list, |own| is_public(own) || values[own] > 0.0);
        (asked.query.weight(), [with - won(corpus, &list, is_public)])
    };
    let [unharmed] = means(corpus.asked.par_iter().map(added).collect::<Vec<_>>().into_iter());
    for (credit, value) in credits.iter_mut().zip(values) {
        credit.harm = (unharmed - gains).max(0.0) * value.min(0.0) / losses;
    }
}

fn by_client(corpus: &Corpus, asked: &Asked) -> Vec<(u32, bool)> {
    let ranked = corpus.down_to_gold(asked).into_iter();
    ranked.map(|(passage, is_gold)| (corpus.passages[passage].client as u32, is_gold)).collect()
}

/// 1 if the clients that are present put gold in the top k.
fn won(corpus: &Corpus, list: &[(u32, bool)], is_present: impl Fn(usize) -> bool) -> f64 {
    let present = list.iter().filter(|&&(client, _)| is_present(client as usize));
    present.take(corpus.round.contract.top_k).any(|&(_, is_gold)| is_gold).into()
}
