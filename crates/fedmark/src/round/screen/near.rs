//! Near-copies, found without comparing all pairs.
//!
//! Similarity is the paper's `0.65·word overlap + 0.35·trigram overlap`, each a Jaccard index. Words
//! count by their rarity, so that two passages which share only a template are not alike.
//!
//! Candidates come from weighted MinHash. Each word draws an exponential time with its weight as
//! the rate, and two passages have the same earliest word with a probability equal to their word
//! overlap s. They are compared if they agree in all rows of some band, which happens with
//! probability 1 − (1 − s³)³²: 0.9999 at s = 0.65, 0.88 at s = 0.4 and 0.004 at s = 0.05.

use core_compute::Seed;
use itertools::Itertools;
use rayon::prelude::*;

use crate::retrieval::InvertedIndex;

const BANDS: u64 = 32;
const ROWS: usize = 3;
/// A passage meets only the earliest few of each bucket, which bounds the work on a flood of copies.
const EARLIEST: usize = 4;
/// Shorter passages are alike too often by chance.
const MIN_WORDS: usize = 4;
/// No passage is compared with an earlier one of more than this many times its bytes, so that its
/// comparisons cost in proportion to its own length.
const MAX_LENGTH_RATIO: usize = 4;
const WORD_SHARE: f64 = 0.65;
/// Passages whose words overlap less are never taken for versions of each other.
const LEAST_OVERLAP: f64 = 0.35;

/// The earliest passage that a later one resembles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Likeness {
    pub(crate) original: usize,
    pub(crate) similarity: f64,
}

/// For each passage, the earlier ones that share much of its words, in order, each with that overlap.
pub(super) type Kin = Vec<Vec<(usize, f64)>>;

/// Of `texts`, which `index` holds.
pub(super) fn kin(texts: &[&str], index: &InvertedIndex, seed: Seed) -> Kin {
    let corpus = Weighted::new(texts, index);
    let kin = |(passage, candidates): (_, Vec<_>)| corpus.kin(passage, &candidates);
    corpus.candidates(seed).into_par_iter().enumerate().map(kin).collect()
}

/// The earliest of a passage's `kin` that is at least `threshold` similar to its `text`.
pub(super) fn likeness<'a>(
    text: &str,
    kin: impl IntoIterator<Item = (usize, &'a str, f64)>,
    threshold: f64,
) -> Option<Likeness> {
    let mut own = None;
    let similarity = |words: f64, letters: f64| WORD_SHARE * words + (1.0 - WORD_SHARE) * letters;
    kin.into_iter().filter(|kin| similarity(kin.2, 1.0) >= threshold).find_map(
        |(original, other, words)| {
            let own = own.get_or_insert_with(|| trigrams(text));
            let similarity = similarity(words, jaccard(own, &trigrams(other), |_| 1.0));
            (similarity >= threshold).then_some(Likeness { original, similarity })
        },
    )
}

struct Weighted<'a> {
    texts: &'a [&'a str],
    index: &'a InvertedIndex<'a>,
    weights: Vec<f64>,
}

impl<'a> Weighted<'a> {
    fn new(texts: &'a [&'a str], index: &'a InvertedIndex) -> Self {
        // The 50 keeps a tiny market from treating every shared word as a common one.
        let rarity = |(_, passages)| (1.0 + (texts.len() + 50) as f64 / passages as f64).ln();
        Self { texts, index, weights: index.vocabulary().map(rarity).collect() }
    }

    /// For each passage, the earlier ones that share a bucket with it, in order.
    fn candidates(&self, seed: Seed) -> Vec<Vec<u32>> {
        let seeds: Vec<Seed> = self.index.vocabulary().map(|(word, _)| seed.named(word)).collect();
        let is_long = |&passage: &usize| self.index.words(passage).len() >= MIN_WORDS;
        let long = Vec::from_iter((0..self.texts.len()).filter(is_long));
        let mut candidates = vec![Vec::new(); self.texts.len()];
        for band in 0..BANDS {
            let draw = |(seed, &weight): (&Seed, _)| {
                std::array::from_fn(|row| exponential(seed.at(band).at(row as u64), weight))
            };
            let times: Vec<[f32; ROWS]> = seeds.par_iter().zip(&self.weights).map(draw).collect();
            let mut buckets: Vec<(u64, u32)> =
                long.par_iter().map(|&p| (bucket(self.index.words(p), &times), p as u32)).collect();
            buckets.par_sort_unstable();
            for bucket in buckets.chunk_by(|a, b| a.0 == b.0) {
                for (place, &(_, passage)) in bucket.iter().enumerate() {
                    let known = &mut candidates[passage as usize];
                    for (_, earlier) in &bucket[..place.min(EARLIEST)] {
                        if let Err(at) = known.binary_search(earlier) {
                            known.insert(at, *earlier);
                        }
                    }
                }
            }
        }
        candidates
    }

    fn kin(&self, passage: usize, candidates: &[u32]) -> Vec<(usize, f64)> {
        let overlap = |original: usize| {
            let is_comparable =
                self.texts[original].len() <= MAX_LENGTH_RATIO * self.texts[passage].len();
            let [a, b] = [passage, original].map(|p| self.index.words(p));
            let overlap =
                is_comparable.then(|| jaccard(a, b, |word| self.weights[word as usize]))?;
            (overlap >= LEAST_OVERLAP).then_some((original, overlap))
        };
        candidates.iter().filter_map(|&original| overlap(original as usize)).collect()
    }
}

fn exponential(seed: Seed, rate: f64) -> f32 {
    let uniform = ((seed.bits() >> 11) + 1) as f64 / (1_u64 << 53) as f64;
    (-uniform.ln() / rate) as f32
}

/// A hash of the earliest time in each row.
fn bucket(words: &[u32], times: &[[f32; ROWS]]) -> u64 {
    let earliest = words.iter().fold([f32::INFINITY; ROWS], |earliest, &word| {
        std::array::from_fn(|row| earliest[row].min(times[word as usize][row]))
    });
    earliest.iter().fold(Seed::new(0), |hash, time| hash.at(time.to_bits().into())).bits()
}

/// The distinct runs of three characters, sorted.
fn trigrams(text: &str) -> Vec<u64> {
    let runs = text.chars().scan(0_u64, |run, character| {
        *run = (*run << 21 | u64::from(character)) & (u64::MAX >> 1);
        Some(*run)
    });
    let mut runs: Vec<u64> = runs.skip(2).collect();
    runs.sort_unstable();
    runs.dedup();
    runs
}

/// The weight that two sorted sets share, over that of their union.
fn jaccard<T: Ord + Copy>(a: &[T], b: &[T], weight: impl Fn(T) -> f64) -> f64 {
    let (shared, all) =
        a.iter().merge_join_by(b, Ord::cmp).fold((0.0, 0.0), |(shared, all), item| {
            let (is_shared, weight) = (item.is_both(), weight(*item.into_left()));
            (if is_shared { shared + weight } else { shared }, all + weight)
        });
    shared / all
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    fn earliest(texts: &[&str], passage: usize, kin: &[(usize, f64)]) -> Option<Likeness> {
        likeness(texts[passage], kin.iter().map(|&(own, words)| (own, texts[own], words)), 0.65)
    }

    fn near_copies(texts: &[&str], index: &InvertedIndex, seed: Seed) -> Vec<Option<Likeness>> {
        (0..).zip(kin(texts, index, seed)).map(|(own, kin)| earliest(texts, own, &kin)).collect()
    }

    #[test]
    fn hashing_finds_what_comparing_all_pairs_finds_with_far_fewer_comparisons() {
        let mut random = Seed::new(1).stream();
        let mut word = || format!("w{}", 5000_f64.powf(random.random()) as usize);
        let mut passages: Vec<Vec<String>> =
            (0..500).map(|_| (0..20).map(|_| word()).collect()).collect();
        for original in 0..500 {
            let mut copy = passages[original].clone();
            copy.iter_mut().take(original % 8).for_each(|old| *old = word());
            passages.push(copy);
        }
        let texts: Vec<String> = passages.iter().map(|words| words.join(" ")).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let index = InvertedIndex::new(&texts, |_| None);
        let corpus = Weighted::new(&texts, &index);

        let all = Vec::from_iter(0..1000);
        let all_pairs: Vec<_> =
            (0..1000).map(|p| earliest(&texts, p, &corpus.kin(p, &all[..p]))).collect();
        let found = near_copies(&texts, &index, Seed::new(2));
        assert!((200..450).contains(&all_pairs.iter().flatten().count()));
        assert!(found.iter().zip(&all_pairs).filter(|(a, b)| a != b).count() <= 2);
        assert!(corpus.candidates(Seed::new(2)).concat().len() < 2000);
    }

    #[test]
    fn a_short_passage_is_not_compared_with_a_far_longer_original() {
        let short = "one two three four five ";
        let is_found = |texts: [&str; 2]| {
            let index = InvertedIndex::new(&texts, |_| None);
            near_copies(&texts, &index, Seed::new(0))[1].is_some()
        };
        assert!(is_found([&short.repeat(4), short]) && !is_found([&short.repeat(5), short]));
        // Padding does not hide a copy.
        assert!(is_found([short, &short.repeat(100)]));
    }

    #[test]
    fn a_flood_of_copies_costs_a_bounded_number_of_comparisons_each() {
        let text = |i| format!("the ferry to the mainland leaves at dawn {}", "!".repeat(i));
        let texts: Vec<String> = (0..300).map(text).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let index = InvertedIndex::new(&texts, |_| None);
        let candidates = Weighted::new(&texts, &index).candidates(Seed::new(0));
        assert!(candidates.iter().all(|earlier| earlier.len() <= EARLIEST));
        let found = near_copies(&texts, &index, Seed::new(0));
        assert!(found[1..].iter().all(|like| like.is_some_and(|like| like.original == 0)));
    }
}
