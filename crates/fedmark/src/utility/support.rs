//! The utility that is the share of each logged answer that its passages support. The values were summed
//! while the log was read, so here they are only handed to the passages that screening has left.

use std::collections::HashMap;

use crate::retrieval::{Support, text_hash};
use crate::round::{Attribution, Corpus, Credit, Plan, Served, Sets, Utility, Values};
use crate::settlement::{Counts, PassageValue, Quality};
use crate::types::Result;

pub(super) struct BySupport;

impl Utility for BySupport {
    fn attribute<'a>(&'a self, corpus: &'a Corpus) -> Result<Attribution<'a>> {
        let support = support(corpus);
        let shares: HashMap<_, _> = support.passages.iter().copied().collect();
        let share =
            |passage: usize| shares.get(&text_hash(corpus.passages[passage])).unwrap_or(&0.0);
        let mut passages = corpus.traced(|passage, _, part| part * share(passage));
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
