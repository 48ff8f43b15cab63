//! Crediting a logged answer with no reader, by how much of it each passage supports.
//!
//! An answer's claims are its content words that the query lacks, and their pairs as they follow one another.
//! Each claim is shared among the passages that hold it, and most goes to those that hold most of its sentence.
//!
//! Every logged answer is credited, so there is no sampling error, and no breakdown by slice.
//! Shared words are not truth: a passage cannot be told from its denial.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::LazyLock;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Catalogues, Context, Request};
use crate::types::{Digest, as_line, normalise, sentences, words};

/// A passage supports nothing of a sentence unless it has one in this many of its words.
const LEAST_SHARE: usize = 4;
/// A passage's weight in a sentence is the count of its claims that it holds, to this power. With equal weights,
/// passages that only share the topic took most of the credit on SciFact's training claims.
const SHARPNESS: i32 = 4;
/// Words that agree in this many letters count as one, which stands in for stemming in any language.
const STEM: usize = 6;
/// How many passages, and how much of their text, are kept for screening and for finding copies.
const MAX_KEPT: (usize, usize) = (100_000, 24 << 20);
/// How many documents of the other passages are told apart.
const MAX_DOCUMENTS: usize = 100_000;

/// Of English, German, French and Spanish.
static FUNCTION_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about according also an and any are as at be been but by can could did do does for from had has have he her his \
     how i if in into is it its may more must no not of on or our she should so some such than that the their them then \
     there these they this those to was we were what when where which who why will with would yes you your \
     auch auf aus bei das dass dem den der des die ein eine einem einen einer es für im ist mit nicht oder sich sie sind und von werden wird zu \
     au aux avec ce dans de du en est et il la le les ne ou par pas pour que qui se sont sur un une \
     al con del el las lo los para por su una y".split(' ').collect()
});

/// What a log's answers owe to its passages. Each figure is a weighted mean over the answers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Support {
    pub(crate) answers: usize,
    pub(crate) unanswered: usize,
    /// The share that any passage supports, whoever owns it.
    pub(crate) mean: f64,
    /// Of the passages that were kept, by logged client and the hash of the text.
    pub(crate) passages: Vec<((String, Digest), f64)>,
    /// Of the others, by client and document.
    pub(crate) documents: BTreeMap<String, BTreeMap<String, f64>>,
}

/// The same as sums, while the log is read.
#[derive(Default)]
pub(super) struct Tally {
    sums: Support,
    weight: f64,
    /// By a context's client and text: its place in `sums.passages`, and what it [`supports`].
    kept: HashMap<u64, (usize, Vec<u32>)>,
    bytes: usize,
    documents: usize,
    /// How many contexts came after no more could be kept.
    pub(super) unscreened: u64,
    /// The first line of a query with no answer, and how many there are.
    pub(super) unanswered: Option<(usize, usize)>,
}

impl Tally {
    /// A context with no client takes its share, which nobody is paid for.
    pub(super) fn add(&mut self, request: &Request, catalogues: &mut Catalogues) {
        let Some(answer) = &request.answer else {
            return self.unanswered.get_or_insert((request.line, 0)).1 += 1;
        };
        let (mut keys, mut others) = (Vec::new(), HashMap::new());
        for context in &request.contexts {
            let key = hash((&context.client, &context.title, &context.text));
            keys.push(key);
            if self.kept.contains_key(&key) {
                continue;
            }
            let held = supports(&format!(
                "{} {}",
                context.title.as_deref().unwrap_or_default(),
                context.text
            ));
            let has_room = self.kept.len() < MAX_KEPT.0 && self.bytes < MAX_KEPT.1;
            match has_room.then(|| context.client.clone().zip(catalogues.stock(context))).flatten()
            {
                Some(passage) => {
                    self.bytes += context.text.len();
                    self.kept.insert(key, (self.sums.passages.len(), held));
                    self.sums.passages.push((passage, 0.0));
                }
                None => _ = others.insert(key, held),
            }
        }
        // A passage that is listed twice is one player.
        let players = request.contexts.iter().zip(keys).unique_by(|own| own.1).collect_vec();
        let held = players
            .iter()
            .map(|(_, key)| self.kept.get(key).map_or_else(|| &others[key][..], |own| &own.1))
            .collect_vec();
        let (weight, shares) =
            (request.weight.unwrap_or(1.0), shares(&request.query, answer, &held));
        (self.sums.answers, self.weight) = (self.sums.answers + 1, self.weight + weight);
        for ((context, key), share) in players.into_iter().zip(shares) {
            self.sums.mean += weight * share;
            match self.kept.get(&key) {
                Some(&(place, _)) => self.sums.passages[place].1 += weight * share,
                None => self.credit_document(context, weight * share),
            }
        }
    }

    fn credit_document(&mut self, Context { client, source, .. }: &Context, sum: f64) {
        self.unscreened += u64::from(client.is_some());
        let Some(client) = client.as_ref().filter(|_| sum > 0.0) else { return };
        let (own, mut name) = (
            self.sums.documents.entry(client.clone()).or_default(),
            as_line(source.as_deref().unwrap_or_default().trim()),
        );
        if !own.contains_key(&name) {
            self.documents += 1;
            name = if self.documents > MAX_DOCUMENTS { "(other documents)".into() } else { name };
        }
        *own.entry(name).or_default() += sum;
    }

    pub(super) fn finish(self) -> Support {
        let Self { mut sums, weight, unanswered, .. } = self;
        sums.unanswered = unanswered.map_or(0, |own| own.1);
        let documents = sums.documents.values_mut().flat_map(BTreeMap::values_mut);
        sums.passages
            .iter_mut()
            .map(|own| &mut own.1)
            .chain(documents)
            .chain([&mut sums.mean])
            .for_each(|sum| *sum /= weight);
        sums
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// The content words of normalised text, each by the CRC of its stem.
fn stems(text: &str) -> impl Iterator<Item = u32> {
    words(text).filter(|word| !FUNCTION_WORDS.contains(word)).map(|word| {
        let stem = match word.contains(char::is_numeric) {
            true => word,
            false => word[..word.char_indices().nth(STEM).map_or(word.len(), |own| own.0)]
                .trim_end_matches(['s', '\'']),
        };
        crc32fast::hash(stem.as_bytes())
    })
}

fn pair((first, second): (u32, u32)) -> u32 {
    first.wrapping_mul(0x9e37_79b1).rotate_left(15) ^ second
}

/// The claims that a passage can support, sorted.
fn supports(text: &str) -> Vec<u32> {
    let stems = stems(&normalise(text)).collect_vec();
    stems
        .iter()
        .copied()
        .tuple_windows()
        .map(pair)
        .chain(stems.iter().copied())
        .sorted_unstable()
        .dedup()
        .collect()
}

/// Each passage's share of the answer, from what it `held`.
fn shares(query: &str, answer: &str, held: &[&[u32]]) -> Vec<f64> {
    let lines = answer.lines().map(normalise).collect_vec();
    let said = lines
        .iter()
        .flat_map(|line| sentences(line))
        .map(|own| stems(own).collect_vec())
        .collect_vec();
    let mut asked = stems(&normalise(query)).collect::<HashSet<_>>();
    // An answer may only choose among the query's own words.
    if said.iter().flatten().all(|word| asked.contains(word)) {
        asked.clear();
    }
    let (mut shares, mut claims) = (vec![0.0; held.len()], 0);
    let has = |passage: usize, claim: &u32| held[passage].binary_search(claim).is_ok();
    for sentence in &said {
        let new = sentence.iter().copied().filter(|word| !asked.contains(word)).collect_vec();
        let pairs = sentence
            .iter()
            .copied()
            .tuple_windows()
            .filter(|(a, b)| !asked.contains(a) || !asked.contains(b));
        let own = new.iter().copied().chain(pairs.map(pair)).collect_vec();
        let count =
            |passage, claims: &[u32]| claims.iter().filter(|claim| has(passage, claim)).count();
        let near =
            (0..held.len()).filter(|&passage| LEAST_SHARE * count(passage, &new) >= new.len());
        let weights = near
            .map(|passage| (passage, (count(passage, &own) as f64).powi(SHARPNESS)))
            .collect_vec();
        for claim in &own {
            let holders = weights.iter().filter(|(passage, _)| has(*passage, claim));
            let whole: f64 = holders.clone().map(|own| own.1).sum();
            holders.for_each(|&(passage, weight)| shares[passage] += weight / whole);
        }
        claims += own.len();
    }
    shares.into_iter().map(|sum| sum / claims.max(1) as f64).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn of(query: &str, answer: &str, passages: &[impl AsRef<str>]) -> Vec<f64> {
        let held = passages.iter().map(|text| supports(text.as_ref())).collect_vec();
        shares(query, answer, &held.iter().map(Vec::as_slice).collect_vec())
    }

    #[test]
    fn shares_agree_with_cases_worked_by_hand() {
        // The claims are `dawn`, and `leaves dawn`. The first is shared 2⁴ to 1, and echoing the query supports neither.
        let passages = [
            "Ferries: the ferry LEAVES at dawn.",
            "Bread is baked at dawn.",
            "When does the ferry leave?",
        ];
        let found = of("When does the ferry leave?", "The ferry leaves at dawn.", &passages);
        assert_eq!(
            found.iter().map(|share| (3400.0 * share).round()).collect_vec(),
            [3300.0, 100.0, 0.0]
        );
        assert_eq!(of("Ferry or bus?", "Bus.", &["Take the bus.", "A ferry."]), [1.0, 0.0]);
        // One word in five is chance, and an answer with no content has no support.
        assert_eq!(of("Why?", "Red foxes hunt small hens.", &["A red door."]), [0.0]);
        assert_eq!(of("Is it?", "Yes.", &["Yes, it is."]), [0.0]);
    }

    proptest! {
        #[test]
        fn shares_sum_to_at_most_one_whatever_the_order_and_twins_get_the_same(
            answer in "[b-h]( [b-h]\\.?){0,8}", mut passages in vec("[b-h]( [b-h]){0,4}", 1..5),
        ) {
            let alone: f64 = of("b", &answer, &passages).iter().sum();
            passages.push(passages[0].clone());
            let shares = of("b", &answer, &passages);
            prop_assert!(alone < 1.0 + 1e-12 && (shares.iter().sum::<f64>() - alone).abs() < 1e-12);
            prop_assert_eq!(shares.first(), shares.last());
            passages.reverse();
            prop_assert!(of("b", &answer, &passages).iter().rev().zip(&shares).all(|(a, b)| (a - b).abs() < 1e-12));
        }
    }
}
