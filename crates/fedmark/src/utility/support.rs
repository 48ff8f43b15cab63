//! The utility that is the share of each logged answer that its passages support. The values were summed
//! while the log was read, so here they are only handed to the passages that screening has left.

use std::collections::HashMap;

use itertools::Itertools;

use crate::retrieval::{Support, text_hash};
use crate::round::{Attribution, Corpus, Credit, Plan, Served, Sets, Utility, Values};
use crate::settlement::{Counts, PassageValue, Quality};
use crate::types::Result;

pub(super) struct BySupport;

impl Utility for BySupport {
    fn attribute<'a>(&'a self, corpus: &'a Corpus) -> Result<Attribution<'a>> {
        let support = support(corpus);
        let of_text = support
            .passages
            .iter()
            .map(|((client, text), value)| (*text, (client, *value)))
            .into_group_map();
        // Each holder has what was logged for it. Only what was logged for one that gives way, as a copier does, is shared.
        let mut passages = corpus.traced(|passage, place, part| {
            let logged =
                of_text.get(&text_hash(corpus.passages[passage])).map_or(&[][..], Vec::as_slice);
            let holders: HashMap<_, _> = corpus
                .holders(passage)
                .map(|(copy, _)| &corpus.round.clients[copy.client].id)
                .zip(0..)
                .collect();
            let owed = |&(client, value): &(&String, f64)| match holders.get(client) {
                Some(&own) => f64::from(own == place) * value,
                None => part * value,
            };
            logged.iter().map(owed).sum()
        });
        passages.iter_mut().for_each(|own| own.is_shared = false);
        for (client, own) in corpus.round.clients.iter().enumerate() {
            for (document, &value) in support.documents.get(&own.id).into_iter().flatten() {
                passages.push(PassageValue {
                    client,
                    file: document.as_str().into(),
                    line: 0,
                    section: None,
                    value,
                    is_shared: false,
                });
            }
        }
        let mut clients = vec![Credit::default(); corpus.owners.len()];
        passages.iter().for_each(|passage| clients[passage.client].ordered += passage.value);
        Ok(Attribution::new(Values { clients, passages: Some(passages) }, support))
    }

    fn plan(&self, corpus: &Corpus, plan: &mut Plan) -> Result<()> {
        plan.queries = support(corpus).answers;
        Ok(())
    }
}

fn support<'a>(corpus: &Corpus<'a>) -> &'a Support {
    corpus.round.task.support.as_ref().expect("it is the utility only of a task that has this")
}

/// Support goes with royalties, under which nothing is chosen and all are served.
impl Sets for &Support {
    fn gain(&mut self, _: &[bool], _: usize) -> Result<Option<f64>> {
        Ok(None)
    }

    fn serve(self: Box<Self>, _: &[bool]) -> Result<Served> {
        let queries =
            Counts { used: self.answers, without_evidence: self.unanswered, ..Counts::default() };
        Ok(Served {
            quality: Quality { all: self.mean, selected: self.mean, queries },
            ..Served::default()
        })
    }
}
