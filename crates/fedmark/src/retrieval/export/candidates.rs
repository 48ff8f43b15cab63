//! What a log retrieved: each client's passages, and each query's ranking of them.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Context, Request};
use crate::retrieval::{Index, Query, Retriever, Search, Wording};
use crate::types::{Digest, Passage, Result, as_line, client_name, name_key};

/// For each query, the hashes of its candidates' texts, best first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Candidates(BTreeMap<String, Vec<Digest>>);

impl Retriever for Candidates {
    fn index<'a>(&self, search: &Search<'a>) -> Result<Index<'a>> {
        let numbers: HashMap<Digest, usize> =
            search.passages.iter().map(|own| text_hash(own)).zip(0..).collect();
        let ranking = |query| {
            let texts = self.0.get(query).into_iter().flatten();
            texts.filter_map(|text| numbers.get(text).copied()).collect()
        };
        Index::new(search, search.normalised.iter().map(ranking).collect())
    }
}

pub(crate) fn text_hash(passage: &Passage) -> Digest {
    Digest::of_bytes(&[passage.normalised.as_bytes()])
}

/// What one client has among the candidates.
pub(crate) struct Catalogue {
    pub(crate) client: String,
    /// Where the log first names it, if it does.
    pub(crate) line: Option<usize>,
    pub(crate) passages: Vec<Passage>,
}

#[derive(Default)]
pub(super) struct Catalogues {
    all: Vec<Catalogue>,
    /// Each one's place, by each spelling of its name and by its [`name_key`].
    spellings: HashMap<String, usize>,
    numbers: HashMap<String, usize>,
    held: HashSet<(usize, Digest)>,
    /// Each with its line.
    pub(super) warnings: Vec<(Option<usize>, String)>,
}

impl Catalogues {
    /// Gives the name as it was first spelt.
    pub(super) fn enrol(&mut self, written: &str, line: Option<usize>) -> Result<String, String> {
        if !self.spellings.contains_key(written) {
            let client = client_name(written).map_err(|why| format!("`client`: {why}"))?;
            let number = *self.numbers.entry(name_key(&client)).or_insert(self.all.len());
            self.all.extend((number == self.all.len()).then(|| Catalogue {
                client: client.clone(),
                line,
                passages: Vec::new(),
            }));
            let first = &self.all[number].client;
            let warning =
                format!("`{client}` is taken to be `{first}`; rename one if they are two clients");
            self.warnings.extend((*first != client).then_some((line, warning)));
            self.spellings.extend([(written.into(), number), (client, number)]);
        }
        let own = &mut self.all[self.spellings[written]];
        own.line = own.line.into_iter().chain(line).min();
        Ok(own.client.clone())
    }

    /// Keeps the passage of a context whose client is enrolled, and gives the hash of its text.
    pub(super) fn stock(
        &mut self,
        Context { line, client, source, title, text, .. }: &Context,
    ) -> Option<Digest> {
        let (number, document) = (
            *self.spellings.get(client.as_ref()?)?,
            as_line(source.as_deref().unwrap_or("(no source)").trim()),
        );
        let passage = Passage::titled(title.as_deref(), text, &document.into(), *line)?;
        let text = text_hash(&passage);
        self.all[number].passages.extend(self.held.insert((number, text)).then_some(passage));
        Some(text)
    }

    /// Clients and passages are in the order of their first rows.
    pub(super) fn finish(mut self) -> Vec<Catalogue> {
        self.all.sort_by_key(|own| own.line.unwrap_or(usize::MAX));
        self.all.iter_mut().for_each(|own| own.passages.sort_by_key(|passage| passage.line));
        self.all
    }

    /// The queries of `requests`, and their rankings. A query that was served different passages at different
    /// times is several, unless it `is_merged`: then each passage has its best rank.
    pub(super) fn rank(
        &mut self,
        requests: Vec<Request>,
        is_merged: bool,
        is_graded: bool,
    ) -> (Vec<Query>, Candidates) {
        let (mut queries, mut rankings) =
            (Vec::new(), BTreeMap::<String, Vec<(f64, Digest)>>::new());
        for Request { query, weight, slice, contexts, .. } in requests {
            let wording = is_graded.then(|| Wording::new(&query, Vec::new()));
            let mut query =
                Query { query, slice, weight, wording, ..Query::default() }.normalised();
            let ranked =
                contexts.iter().filter_map(|own| Some((own.score, self.stock(own)?))).collect_vec();
            if !is_merged && rankings.get(&query.query).is_some_and(|first| *first != ranked) {
                query.query += &format!(" #{:.16}", Digest::of("ranking", &ranked));
            }
            let known = rankings.entry(query.query.clone()).or_default();
            if is_merged || known.is_empty() {
                known.extend(ranked);
            }
            queries.push(query);
        }
        let best_first = |(query, mut scored): (String, Vec<(f64, Digest)>)| {
            scored.sort_by(|a, b| b.0.total_cmp(&a.0));
            (query, scored.into_iter().map(|own| own.1).unique().collect())
        };
        (queries, Candidates(rankings.into_iter().map(best_first).collect()))
    }
}
