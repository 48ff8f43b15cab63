//! An export with a row for each result. A query's rows may stand anywhere, so all are kept until the end.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Context, Request, text_hash};
use crate::types::{Digest, Passage, name_key, normalise};

/// A result's client, source and text.
type Key = (Option<String>, Option<String>, Digest);
/// A result, and how many rows it has.
type Counted = (Context, u32);

#[derive(Default)]
pub(super) struct Results {
    /// By normalised query, and by answer where that is read.
    numbers: HashMap<(String, Option<String>), usize>,
    /// Each query, and its distinct results.
    queries: Vec<(Request, HashMap<Key, Counted>)>,
}

impl Results {
    pub(super) fn is_empty(&self) -> bool {
        self.queries.is_empty()
    }

    /// Takes a `row` that has one context.
    pub(super) fn add(&mut self, mut row: Request) -> Result<(), String> {
        fn agree<T: Clone + PartialEq>(
            known: &mut Option<T>,
            new: Option<T>,
            name: &str,
        ) -> Result<(), String> {
            let agrees = new.is_none_or(|new| *known.get_or_insert(new.clone()) == new);
            agrees.then_some(()).ok_or_else(|| {
                format!("an earlier row gives this query another `{name}`; give it one")
            })
        }
        let (context, query) = (row.contexts.remove(0), normalise(&row.query));
        let passage = Passage::titled(context.title.as_deref(), &context.text, &"".into(), 0)
            .filter(|_| !query.is_empty());
        let text =
            text_hash(&passage.ok_or("`query` or `text` is empty; write it, or remove the row")?);
        row.slice = row.slice.map(|name| normalise(&name));

        let number = *self.numbers.entry((query, row.answer.clone())).or_insert(self.queries.len());
        match self.queries.get_mut(number) {
            Some((known, _)) => agree(&mut known.weight, row.weight, "weight").and(agree(
                &mut known.slice,
                row.slice,
                "slice",
            ))?,
            None => self.queries.push((row, HashMap::new())),
        }
        let (key, score) = (
            (context.client.as_deref().map(name_key), context.source.clone(), text),
            context.score,
        );
        let (known, rows) = self.queries[number].1.entry(key).or_insert((context, 0));
        (known.score, *rows) = (known.score.max(score), *rows + 1);
        Ok(())
    }

    /// In the order of their first rows. `is_orderless` breaks ties by the texts' hashes.
    ///
    /// A log that holds a query many times repeats its results as often. If `is_of_uses`, a result that has fewer
    /// rows than another was shown less often, and so is in only some of the query's requests.
    pub(super) fn into_requests(
        self,
        is_orderless: bool,
        is_of_uses: bool,
    ) -> impl Iterator<Item = Request> {
        self.queries.into_iter().flat_map(move |(request, results)| {
            let results = results
                .into_iter()
                .map(|((.., text), own)| ((is_orderless.then_some(text.0), own.0.line), own));
            let ranked = results
                .sorted_by(|a, b| b.1.0.score.total_cmp(&a.1.0.score).then(a.0.cmp(&b.0)))
                .map(|own| own.1)
                .collect_vec();
            let mut levels = ranked.iter().map(|own| own.1).sorted().dedup().collect_vec();
            levels.drain(..if is_of_uses { 0 } else { levels.len() - 1 });
            let shown = |(below, level): (u32, u32)| {
                let contexts =
                    ranked.iter().filter(|own| own.1 > below).map(|own| own.0.clone()).collect();
                let times = f64::from(level - below);
                let weight = if times > 1.0 {
                    Some(request.weight.unwrap_or(1.0) * times)
                } else {
                    request.weight
                };
                Request { weight, contexts, ..request.clone() }
            };
            [0].into_iter().chain(levels).tuple_windows().map(shown).collect_vec()
        })
    }
}
