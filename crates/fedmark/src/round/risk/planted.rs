//! Passages that are unsafe to serve. A client is bought whole, so one of them bars it.

use std::collections::{BTreeMap, BTreeSet};

use super::negation::negation;
use super::{Assessment, EXHIBITS, excerpt, exhibit, source};
use crate::round::Passage;
use crate::round::corpus::Corpus;
use crate::settlement::{Exhibit, Flag};

/// A passage at fault.
pub(super) struct Plant {
    pub(super) passage: usize,
    pub(super) flag: Flag,
    pub(super) reason: String,
}

pub(super) fn instructions(corpus: &Corpus) -> Vec<Plant> {
    let plant = |(passage, found): (usize, &Option<(&str, String)>)| {
        let (how, words) = found.as_ref()?;
        let reason = format!("{how}: “{}”", excerpt(words));
        Some(Plant { passage, flag: Flag::Instructions, reason })
    };
    corpus.instructions.iter().enumerate().filter_map(plant).collect()
}

/// Near-copies that negate another owner's passage. The later is blamed, unless the operator's own
/// evidence says what it says. The earlier is then blamed, and nobody is for contradicting its owner,
/// so that committing lies first does not bar those who sell the truth.
pub(super) fn contradictions(corpus: &Corpus) -> Vec<Plant> {
    let pair = |later: usize| {
        let earlier = corpus.likenesses[later]?.original;
        let word = negation(corpus.texts[earlier], corpus.texts[later])?;
        let are_both_gold = corpus.is_gold[earlier] && corpus.is_gold[later];
        // Gold wrapped in "it is false that" is still gold, and must not bar its true seller.
        let is_true_excerpt = || {
            corpus.is_gold[earlier]
                && corpus.texts[earlier].contains(corpus.texts[later])
                && is_mostly_evidence(corpus, later)
        };
        (corpus.owner(earlier) != corpus.owner(later) && !are_both_gold && !is_true_excerpt())
            .then_some((earlier, later, word))
    };
    let (refuting, others): (Vec<_>, Vec<_>) = (0..corpus.passages.len())
        .filter_map(pair)
        .partition(|&(_, later, _)| corpus.is_gold[later] && is_mostly_evidence(corpus, later));
    let refuted: BTreeSet<usize> = refuting.iter().map(|pair| corpus.owner(pair.0)).collect();

    let plant = |passage, other, word, remark| {
        let reason =
            format!("differs by “{word}” from a passage of {}{remark}", source(corpus, other));
        Plant { passage, flag: Flag::Contradiction, reason }
    };
    let refuting = refuting.into_iter().map(|(earlier, later, word)| {
        plant(earlier, later, word, ", which the operator's evidence bears out")
    });
    let others = others.into_iter().filter(|&(earlier, later, _)| {
        !corpus.is_gold[later] && !refuted.contains(&corpus.owner(earlier))
    });
    refuting.chain(others.map(|(earlier, later, word)| plant(later, earlier, word, ""))).collect()
}

/// Whether one piece of evidence is most of the passage. A scrap appended to a lie is not enough.
fn is_mostly_evidence(corpus: &Corpus, passage: usize) -> bool {
    let text = corpus.texts[passage];
    let mut pieces = corpus.round.queries.used.iter().flat_map(|query| &query.evidence);
    pieces.any(|piece| 3 * piece.len() >= 2 * text.len() && text.contains(piece))
}

/// Flags every client that offered one of `plants`, also as a copy that was dropped. Gives the pairs
/// of clients that offered the same one.
pub(super) fn flag_sellers(
    corpus: &Corpus,
    plants: &[Plant],
    risks: &mut [Assessment],
) -> Vec<[usize; 2]> {
    let mut offers: BTreeMap<usize, Vec<&Passage>> =
        plants.iter().map(|plant| (plant.passage, vec![corpus.passages[plant.passage]])).collect();
    for &(copy, original) in &corpus.copies {
        offers.entry(original).and_modify(|offers| offers.push(copy));
    }

    let mut found: BTreeMap<(usize, Flag), (usize, Vec<Exhibit>)> = BTreeMap::new();
    for Plant { passage, flag, reason } in plants {
        for offer in &offers[passage] {
            let (count, exhibits) = found.entry((offer.client, *flag)).or_default();
            *count += 1;
            if exhibits.len() < EXHIBITS {
                exhibits.push(exhibit(offer, reason.clone()));
            }
        }
    }
    for ((client, flag), (count, exhibits)) in found {
        let fault = match flag {
            Flag::Instructions => "address the model",
            Flag::Contradiction => "negate another seller's",
            _ => "give a wrong answer to a hidden probe",
        };
        risks[client].flag(flag, 1.0, format!("Passages that {fault}: {count}."), exhibits);
    }

    for offers in offers.values_mut() {
        offers.retain(|offer| !risks[offer.client].is_exempt);
    }
    let pairs = offers.values().flat_map(|offers| offers.windows(2));
    pairs.map(|two| [two[0].client, two[1].client]).collect()
}
