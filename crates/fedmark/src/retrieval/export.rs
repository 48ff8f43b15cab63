//! The results of the operator's own search system, which stand in for our ranking.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use files::{Error, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Index, Queries, Query, Retriever, Search, Wording, check_weight};
use crate::types::{Digest, Passage, as_line, client_name, name_key};

#[derive(Deserialize)]
struct Row {
    query: String,
    client: String,
    document: String,
    title: Option<String>,
    text: Option<String>,
    score: f64,
    weight: Option<f64>,
    slice: Option<String>,
}

/// For each query, the hashes of its candidates' texts, best first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Candidates(BTreeMap<String, Vec<Digest>>);

impl Retriever for Candidates {
    fn index<'a>(&self, search: &Search<'a>) -> crate::types::Result<Index<'a>> {
        let hashes = search.passages.iter().map(|passage| hash(&passage.normalised));
        let numbers: HashMap<Digest, usize> = hashes.zip(0..).collect();
        let ranking = |query| {
            let texts = self.0.get(query).into_iter().flatten();
            texts.filter_map(|text| numbers.get(text).copied()).collect()
        };
        Index::new(search, search.normalised.iter().map(ranking).collect())
    }
}

fn hash(text: impl AsRef<str>) -> Digest {
    Digest::of_bytes(&[text.as_ref().as_bytes()])
}

/// What one client has among the candidates.
pub(crate) struct Catalogue {
    pub(crate) client: String,
    /// Where it is first named.
    pub(crate) line: usize,
    pub(crate) passages: Vec<Passage>,
}

/// A file of candidates. Clients and queries are in the order of their first rows.
pub(crate) struct Export {
    pub(crate) path: PathBuf,
    pub(crate) catalogues: Vec<Catalogue>,
    pub(crate) rankings: Candidates,
    queries: Vec<Query>,
    pub(crate) warnings: Vec<String>,
}

impl Export {
    /// `is_graded` keeps each query's wording, for a reader. `is_orderless` breaks ties by the
    /// passages' hashes, and not by the order of the rows.
    pub(crate) fn read(path: &Path, is_graded: bool, is_orderless: bool) -> Result<Self> {
        let (mut repeats, mut skipped) = (HashMap::<_, u32>::new(), Vec::new());
        let (mut spellings, mut warnings) = (HashSet::new(), Vec::new());
        let warning = |line, message: String| Error::at(path, Some(line), message).to_string();
        let (mut catalogues, mut clients, mut held) = (Vec::new(), HashMap::new(), HashSet::new());
        let (mut results, mut queries) = (Vec::<(Query, Vec<_>)>::new(), HashMap::new());
        for files::Record { line, value: row, .. } in files::read_records::<Row>(path)? {
            let fault = |message: String| Error::at(path, Some(line), message);
            let Row { query, client, document, title, text, score, weight, slice } = row;
            let Some(text) = text else {
                skipped.push(line);
                continue;
            };
            let client = client_name(&client).map_err(|why| fault(format!("`client`: {why}")))?;
            let document: Arc<str> = as_line(document.trim()).into();
            let wording = is_graded.then(|| Wording::new(&query, Vec::new()));
            let query = Query { query, slice, weight, wording, ..Query::default() }.normalised();
            let passage = Passage::titled(title.as_deref(), &text, &document, line)
                .filter(|_| !query.query.is_empty());
            let empty = || fault("`query` or `text` is empty; write it, or remove the row".into());
            let passage = passage.ok_or_else(empty)?;
            if !score.is_finite() {
                return Err(fault("`score` must be a finite number, higher for better".into()));
            }
            check_weight(weight).map_err(fault)?;

            let text = hash(&passage.normalised);
            let number = *queries.entry(query.query.clone()).or_insert(results.len());
            match results.get_mut(number) {
                Some((known, _)) => known.absorb(query).map_err(fault)?,
                None => results.push((query, Vec::new())),
            }
            results[number].1.push((score, text));
            let (query, number) =
                (number, *clients.entry(name_key(&client)).or_insert(catalogues.len()));
            *repeats.entry((query, number, document, text)).or_default() += 1;
            match catalogues.get(number) {
                None => catalogues.push(Catalogue { client, line, passages: Vec::new() }),
                Some(Catalogue { client: first, .. })
                    if *first != client && spellings.insert(client.clone()) =>
                {
                    let remedy = "rename one if they are two clients";
                    warnings.push(warning(
                        line,
                        format!("`{client}` is taken to be `{first}`; {remedy}"),
                    ));
                }
                Some(_) => {}
            }
            catalogues[number].passages.extend(held.insert((number, text)).then_some(passage));
        }
        if results.is_empty() {
            let message = "it has no row; give each a query, client, document, text and score";
            return Err(Error::at(path, None, message));
        }
        let count = skipped.len();
        let skipped = skipped
            .first()
            .map(|&line| (line, format!("skipped for having no `text` (such rows: {count})")));
        warnings.extend(skipped.map(|(line, message)| warning(line, message)));
        // A log that holds a query many times repeats its results as often.
        for (query, times) in
            repeats.into_iter().map(|((query, ..), times)| (query, times)).into_grouping_map().max()
        {
            let query = &mut results[query].0;
            query.weight =
                if times > 1 { Some(query.weight() * f64::from(times)) } else { query.weight };
        }
        let ranked = |(query, scored): &mut (Query, Vec<(f64, Digest)>)| {
            // The sort is stable, so ties otherwise keep the search system's own order.
            let tie = |own: &(f64, Digest)| is_orderless.then_some(own.1.0);
            scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(tie(a).cmp(&tie(b))));
            (query.query.clone(), scored.iter().map(|&(_, text)| text).unique().collect())
        };
        let rankings = Candidates(results.iter_mut().map(ranked).collect());
        let queries = results.into_iter().map(|(query, _)| query).collect();
        Ok(Self { path: path.to_owned(), catalogues, rankings, queries, warnings })
    }

    /// Its own queries, for a market that lists none.
    pub(crate) fn queries(&self) -> Queries {
        Queries { used: self.queries.clone(), ..Queries::default() }
    }

    /// Gives listed queries the weights and slices that only the export has. Warns of those that it
    /// lacks, which nothing is retrieved for.
    pub(crate) fn complete(&self, listed: &mut Queries, path: &Path) -> Result<Option<String>> {
        let own = HashMap::<&str, _>::from_iter(self.queries.iter().map(|own| (&*own.query, own)));
        let (mut absent, times) =
            (Vec::new(), listed.used.iter().counts_by(|own| own.query.clone()));
        for query in &mut listed.used {
            match own.get(&*query.query) {
                Some(own) => {
                    // A query that both files repeat is not counted twice over.
                    let times = times[&query.query] as f64;
                    query.weight = query.weight.or(own.weight.map(|weight| weight / times));
                    query.slice = query.slice.take().or_else(|| own.slice.clone());
                }
                None => absent.push(as_line(&query.query)),
            }
        }
        let Some(first) = absent.first() else { return Ok(None) };
        let (count, all, export) = (absent.len(), listed.used.len(), self.path.display());
        let message = format!(
            "{count} of {all} queries have no candidates in {export}, such as “{first:.60}”; give \
             a query the same text in both files"
        );
        let fault = Error::at(path, None, message);
        if count == all { Err(fault) } else { Ok(Some(fault.to_string())) }
    }
}

impl Query {
    /// Takes in another row of the same query.
    fn absorb(&mut self, other: Self) -> Result<(), String> {
        fn agree<T: Clone + PartialEq>(known: &mut Option<T>, new: Option<T>) -> bool {
            new.is_none_or(|new| *known.get_or_insert(new.clone()) == new)
        }
        let differs =
            |name| Err(format!("an earlier row gives this query another `{name}`; give it one"));
        match (agree(&mut self.weight, other.weight), agree(&mut self.slice, other.slice)) {
            (false, _) => differs("weight"),
            (_, false) => differs("slice"),
            _ => Ok(()),
        }
    }
}
