//! Each client's value by document, place and slice, and how often its passages were used.

use std::collections::{BTreeMap, HashMap};

use rayon::prelude::*;

use super::{Corpus, Round, Values};
use crate::payment::{ONE, fixed};
use crate::retrieval::{Asked, times};
use crate::settlement::{Document, Earnings, PassageValue};
use crate::types::{place_in, to_json};

/// A document's value, whether others carry any of it, and the value of each place in it.
type Sums = (f64, bool, BTreeMap<String, f64>);

impl Round {
    /// A line of JSON for each client. An export names its documents. A file of records or lines is a
    /// document if it has one passage, and otherwise each of its passages is one.
    pub(super) fn earnings(&self, Values { clients, passages }: &Values) -> Vec<String> {
        let Some(passages) = passages else { return Vec::new() };
        let mut sizes: HashMap<(usize, &str), usize> = HashMap::new();
        self.passages.iter().for_each(|p| *sizes.entry((p.client, &p.file)).or_default() += 1);
        let mut documents = vec![BTreeMap::<String, Sums>::new(); clients.len()];
        for PassageValue { client, file, line, section, value, is_shared } in passages {
            let is_whole = section.is_some()
                || self.task.candidates.is_some()
                || sizes[&(*client, &**file)] == 1;
            let name = if is_whole { file.to_string() } else { format!("{file}, line {line}") };
            let (sum, shared, places) = documents[*client].entry(name).or_default();
            (*sum, *shared) = (*sum + value, *shared | is_shared);
            if let Some(section) = section {
                let heading =
                    if section.is_empty() { String::new() } else { format!(", “{section}”") };
                *places.entry(place_in(file, *line) + &heading).or_default() += value;
            }
        }
        let document = |(name, (value, shared, places)): (String, Sums)| {
            let mut places = with_value(places);
            places.sort_by(|a, b| b.1.total_cmp(&a.1));
            Document { name, value: rounded(value), shared, places }
        };
        let line = |(client, documents): (usize, BTreeMap<String, Sums>)| {
            let mut documents: Vec<Document> = documents.into_iter().map(document).collect();
            documents.retain(|document| document.value != 0.0);
            documents.sort_by(|a, b| b.value.total_cmp(&a.value));
            let (slices, client) =
                (with_value(clients[client].slices.clone()), self.clients[client].id.clone());
            to_json(&Earnings { format: Earnings::FORMAT, client, documents, slices })
        };
        documents.into_iter().enumerate().map(line).collect()
    }
}

/// To the digits that payment uses.
fn rounded(value: f64) -> f64 {
    fixed(value) as f64 / ONE as f64
}

fn with_value(parts: impl IntoIterator<Item = (String, f64)>) -> Vec<(String, f64)> {
    parts
        .into_iter()
        .map(|(name, value)| (name, rounded(value)))
        .filter(|own| own.1 != 0.0)
        .collect()
}

impl Corpus<'_> {
    /// For each client, how often a passage of its own is in a query's top k, with all sellers present.
    /// A log that was streamed has counted them as they happened.
    pub(super) fn uses(&self) -> Option<Vec<u64>> {
        let Round { task, clients, contract, .. } = self.round;
        if let Some(log) = &task.log {
            return Some(
                clients
                    .iter()
                    .map(|client| log.uses.get(&client.id).copied().unwrap_or(0))
                    .collect(),
            );
        } else if self.asked.is_empty() || self.passages.is_empty() || contract.has_command() {
            return None;
        }
        let top = |scores: &mut Vec<f64>, asked: &Asked| {
            self.index.top(&asked.query.query, contract.top_k, scores)
        };
        let (tops, mut uses): (Vec<_>, _) =
            (self.asked.par_iter().map_init(Vec::new, top).collect(), vec![0; clients.len()]);
        for (asked, top) in self.asked.iter().zip(tops) {
            let holders = top.into_iter().flat_map(|passage| self.holders(passage));
            holders.for_each(|(copy, _)| uses[copy.client] += times(asked.query.weight));
        }
        Some(uses)
    }
}
