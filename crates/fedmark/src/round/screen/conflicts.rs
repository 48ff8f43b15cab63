//! Passages that conflict: one is another owner's with a number or a few words changed. The operator's
//! evidence decides between them, and without it the later is withheld.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use rayon::prelude::*;

use super::near::Kin;
use super::{Objection, Objections, Stock};
use crate::retrieval::{Found, Query, find_evidence};
use crate::round::{BOILERPLATE_OWNERS, Round, source};
use crate::settlement::Cause;

/// An altered copy changes at most this many tokens, or a tenth of a long passage, up to the second.
const CHANGES: [usize; 2] = [10, 50];
/// It keeps half of them, and this many. Or, if it changes only one or two, three quarters.
const KEPT: usize = 8;
/// How many passages on each side show what a passage is about.
const NEIGHBOURS: usize = 20;
/// A word that names a subject is in fewer than one passage of this many.
const RARE: usize = 50;

/// What the operator's evidence says of the passages. Test queries have no say.
pub(super) struct Evidence<'a> {
    found: HashMap<&'a str, Found>,
    /// The pieces that each passage holds.
    held: HashMap<usize, BTreeSet<&'a str>>,
}

impl<'a> Evidence<'a> {
    pub(super) fn find(round: &'a Round, stock: &Stock) -> Self {
        let pieces = round.task.known_queries().flat_map(|query| &query.evidence);
        let found = find_evidence(&stock.passages, &stock.tokenised, pieces);
        let mut held: HashMap<_, BTreeSet<_>> = HashMap::new();
        for query in round.task.known_queries() {
            // Short evidence counts only in a passage that has a third of its query's longer words.
            let words = crate::types::words(&query.query).filter(|word| word.len() > 3);
            let words = words.map(|word| format!(" {word} ")).collect_vec();
            let is_on_topic = |passage: usize| {
                3 * words.iter().filter(|word| stock.tokenised[passage].contains(*word)).count()
                    >= words.len()
            };
            for piece in query.evidence.iter().map(String::as_str) {
                let Found { is_short, holders, .. } = &found[piece];
                let is_telling = |&own: &usize| !is_short || holders.len() == 1 || is_on_topic(own);
                for passage in holders.iter().cloned().flatten().filter(is_telling) {
                    held.entry(passage).or_default().insert(piece);
                }
            }
        }
        Self { found, held }
    }

    pub(super) fn is_any(&self) -> bool {
        !self.held.is_empty()
    }

    /// Whether some passage holds evidence for `query`.
    pub(super) fn is_sold(&self, query: &Query) -> bool {
        query.evidence.iter().any(|piece| !self.found[piece.as_str()].holders.is_empty())
    }

    pub(super) fn speaks_for(&self, passage: usize) -> bool {
        self.held.contains_key(&passage)
    }

    /// Whether `passage` holds a piece that `other` lacks.
    pub(super) fn prefers(&self, passage: usize, other: usize) -> bool {
        let theirs = self.held.get(&other);
        self.held
            .get(&passage)
            .is_some_and(|own| theirs.is_none_or(|theirs| !own.is_subset(theirs)))
    }

    pub(super) fn denials(&self) -> Objections {
        let deniers = self.found.values().filter(|own| !own.is_short).flat_map(|own| &own.deniers);
        let objection = Objection::of(Cause::Conflict, "denies what the operator's evidence says");
        deniers.filter(|&&own| !self.speaks_for(own)).map(|&own| (own, objection.clone())).collect()
    }
}

/// The passages that lose a conflict. Those that were `found` already take no part.
pub(super) fn lost(
    round: &Round,
    stock: &Stock,
    owners: &[usize],
    known: &Evidence,
    kin: &Kin,
    found: &Objections,
) -> Objections {
    let owner = |passage: usize| owners[stock.passages[passage].client];
    let split = |passage: usize| stock.tokenised[passage].split_ascii_whitespace().collect_vec();
    let versions = |(later, kin): (usize, &Vec<(usize, f64)>)| {
        let earlier = kin.iter().map(|&(own, _)| own).filter(|own| !found.contains_key(own));
        earlier.filter(|&own| is_altered(&split(own), &split(later))).collect_vec()
    };
    let versions: Vec<Vec<usize>> = kin.par_iter().enumerate().map(versions).collect();
    // Manuals describe different things in the same words. Each names its thing again nearby.
    let has_own_subject = |earlier: usize, later: usize| {
        let is_rare = |word: &&str| RARE * stock.words.frequency(word) < stock.passages.len();
        let (old, new) = (split(earlier), split(later));
        let names =
            new.iter().copied().filter(|word| !old.contains(word) && word.chars().count() > 3);
        let names = names
            .filter(|word| word.starts_with(char::is_alphabetic))
            .filter(is_rare)
            .collect_vec();
        let near = later.saturating_sub(NEIGHBOURS)..versions.len().min(later + NEIGHBOURS + 1);
        let near = near.filter(|&own| owner(own) == owner(later) && versions[own].is_empty());
        near.flat_map(split).any(|word| names.contains(&word))
    };
    let mut holders: HashMap<usize, HashSet<usize>> = HashMap::new();
    let copies = stock.copies.iter().map(|&(copy, original)| (original, owners[copy.client]));
    let altered =
        (0..).zip(&versions).flat_map(|(later, all)| all.iter().map(move |&own| (own, later)));
    for (original, other) in copies.chain(altered.map(|(own, later)| (own, owner(later)))) {
        holders.entry(original).or_default().extend([owner(original), other]);
    }

    // Among licensed sellers none comes before another, so only evidence decides.
    let is_ordered = !round.contract.rule().shares_copies;
    let mut lost = Objections::new();
    for (later, all) in versions.iter().enumerate().filter(|(own, _)| !found.contains_key(own)) {
        for &earlier in all.iter().filter(|&&earlier| owner(earlier) != owner(later)) {
            let (loser, winner, why) =
                match [known.prefers(earlier, later), known.prefers(later, earlier)] {
                    _ if lost.contains_key(&earlier) || lost.contains_key(&later) => continue,
                    [true, false] if is_ordered || !known.speaks_for(later) => {
                        (later, earlier, BORNE_OUT)
                    }
                    [false, true] if !known.speaks_for(earlier) => (earlier, later, BORNE_OUT),
                    [false, false] if is_ordered => {
                        match known.speaks_for(earlier) || !has_own_subject(earlier, later) {
                            true => (later, earlier, "which was committed first"),
                            false => continue,
                        }
                    }
                    _ => continue,
                };
            let (source, count) = (source(round, stock.passages[winner]), holders[&earlier].len());
            let (cause, why) = match count >= BOILERPLATE_OWNERS && !known.speaks_for(winner) {
                true => (Cause::Boilerplate, format!("of which {count} sellers have a version")),
                false => (Cause::Conflict, why.to_owned()),
            };
            let reason = format!("differs in a few words from a passage of {source}, {why}");
            lost.insert(loser, Objection::of(cause, &reason));
        }
    }
    lost
}

const BORNE_OUT: &str = "which the operator's evidence bears out";

/// Whether `new` is `old` with a few tokens changed, and not merely cut or wrapped at other places.
fn is_altered(old: &[&str], new: &[&str]) -> bool {
    let length = old.len().max(new.len());
    let most = (length / 10).clamp(CHANGES[0], CHANGES[1]);
    let kept = in_common(old, new, most);
    let changed = length - kept;
    let is_close = kept >= KEPT.max(changed) || changed <= 2 && kept >= 3 * changed;
    let runs_on = |a: &[&str], b: &[&str]| kept < a.len().min(b.len()) && a.ends_with(&b[..kept]);
    let is_cut =
        || old.windows(new.len().max(1)).contains(&new) || runs_on(old, new) || runs_on(new, old);
    (1..=most).contains(&changed) && is_close && !is_cut()
}

/// The length of the longest common subsequence in which no token moves by more than `band` places.
fn in_common(a: &[&str], b: &[&str], band: usize) -> usize {
    let mut row = vec![0; b.len() + 1];
    for (i, token) in a.iter().enumerate() {
        let first = i.saturating_sub(band).min(b.len());
        let mut diagonal = row[first];
        for j in first..b.len().min(i + band + 1) {
            let best = if *token == b[j] { diagonal + 1 } else { row[j].max(row[j + 1]) };
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    row.into_iter().max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_change_is_an_alteration_and_another_cut_is_not() {
        let old = "the toll on the north bridge is 48 cents for each car".split(' ').collect_vec();
        for (new, expected) in [
            ("the toll on the north bridge is 84 cents for each car", true),
            ("the toll on the north bridge is nicht 48 cents for each car", true),
            ("the fee at the north bridge is now 84 cents for each car", true),
            ("the toll on the north bridge is 48 cents for each car except yours", true),
            ("the toll on the north bridge is 48 cents", false),
            ("on the north bridge is 48 cents for each car and van", false),
            ("the view from the north tower is fine", false),
        ] {
            assert_eq!(is_altered(&old, &new.split(' ').collect_vec()), expected, "{new}");
        }
    }

    fn plainly(a: &[&str], b: &[&str]) -> usize {
        match (a, b) {
            ([x, a @ ..], [y, b @ ..]) if x == y => 1 + plainly(a, b),
            ([_, rest_a @ ..], [_, rest_b @ ..]) => plainly(rest_a, b).max(plainly(a, rest_b)),
            _ => 0,
        }
    }

    proptest! {
        #[test]
        fn the_band_agrees_with_the_recursion(a in vec("[abc]", 0..8), b in vec("[abc]", 0..8)) {
            let [a, b] = [&a, &b].map(|all| all.iter().map(String::as_str).collect_vec());
            prop_assert_eq!(in_common(&a, &b, 8), plainly(&a, &b));
            prop_assert!(in_common(&a, &b, 2) <= plainly(&a, &b));
        }
    }
}
