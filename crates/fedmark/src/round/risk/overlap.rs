//! Wholesale copying. Overlap alone costs a seller nothing: what it repeats just earns nothing.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::{Assessment, EXHIBITS, exhibit, source};
use crate::payment::from_millionths;
use crate::round::Corpus;
use crate::settlement::{Copies, Flag};
use crate::types::Passage;

/// Text that this many owners have is boilerplate, such as a licence.
pub(crate) const BOILERPLATE_OWNERS: usize = 3;
/// Fewer passages in common than this are never wholesale.
const FEWEST: usize = 3;
/// From this share of a catalogue, what is left of it does not count.
const WHOLE: f64 = 0.98;

/// What one client has of another's catalogue.
#[derive(Clone, Copy, Default)]
pub(crate) struct Repeats {
    pub(crate) source: usize,
    pub(crate) passages: usize,
    /// Those that are gold, and those of them that are not boilerplate.
    golds: usize,
    rare_golds: usize,
}

/// The clients that copied one source wholesale. Most of such a client's passages are that source's, and
/// it has all of the source's, or else half of them with most of the gold among them.
pub(crate) fn copiers(corpus: &Corpus) -> BTreeMap<usize, Repeats> {
    let (round, offers) = (corpus.round, corpus.offers());
    let (clients, is_shared) = (&round.clients, round.contract.rule().shares_copies);
    let (mut sizes, mut golds) = (vec![0; clients.len()], vec![0; clients.len()]);
    let mut pairs: HashMap<[usize; 2], Repeats> = HashMap::new();
    for (passage, all) in offers.iter().enumerate() {
        all.iter().for_each(|own| sizes[own.client] += 1);
        golds[all[0].client] += usize::from(corpus.is_gold[passage]);
        let original = corpus.near_copy(passage).map_or(passage, |like| like.original);
        let mut holders = offers[original].iter().map(|own| own.client);
        let owners =
            holders.clone().map(|own| corpus.owners[own]).unique().take(BOILERPLATE_OWNERS).count();
        let earliest = |own: &usize| (clients[*own].precedence(), *own);
        let source = if is_shared { holders.min_by_key(earliest) } else { holders.next() };
        let source = source.expect("a passage has a seller");
        for copy in all.iter().filter(|own| corpus.owners[own.client] != corpus.owners[source]) {
            let repeats = pairs
                .entry([copy.client, source])
                .or_insert(Repeats { source, ..Repeats::default() });
            repeats.passages += 1;
            repeats.golds += usize::from(corpus.is_gold[original]);
            repeats.rare_golds +=
                usize::from(corpus.is_gold[original] && owners < BOILERPLATE_OWNERS);
        }
    }

    let (tolerated, has_gold) =
        (from_millionths(round.contract.risk.overlap), corpus.is_gold.contains(&true));
    let is_wholesale = |&([copier, source], repeats): &([usize; 2], Repeats)| {
        let [own, theirs] =
            [copier, source].map(|client| repeats.passages as f64 / sizes[client] as f64);
        let is_agreed = [copier, source]
            .iter()
            .any(|&own| round.contract.risk.syndicated.contains(&clients[own].id));
        let took_the_best = theirs >= 0.5 && 2 * repeats.rare_golds > golds[source];
        let is_wholesale = match is_shared {
            // Nobody comes first, so either may be the copier.
            true => {
                (own.max(theirs) >= 0.9 || own > tolerated && took_the_best)
                    && (repeats.golds > 0 || !has_gold)
            }
            false => own > tolerated && (theirs >= WHOLE || took_the_best),
        };
        is_wholesale && repeats.passages >= FEWEST && !is_agreed && !round.is_exempt(copier)
    };
    let found = pairs
        .into_iter()
        .filter(is_wholesale)
        .sorted_by_key(|([_, source], own)| (own.passages, *source));
    found.map(|([copier, _], repeats)| (copier, repeats)).collect()
}

/// Lists every client's copies, and flags the copiers. Gives the source of each that is flagged.
pub(super) fn flag_duplicates(corpus: &Corpus, risks: &mut [Assessment]) -> Vec<Option<usize>> {
    let exact = corpus.copies.iter().map(|&(copy, original)| (copy, original, None));
    let near = corpus.passages.iter().enumerate().filter_map(|(number, &copy)| {
        corpus.near_copy(number).map(|like| (copy, like.original, Some(like.similarity)))
    });
    let repeats = exact.chain(near).into_group_map_by(|(copy, ..)| copy.client);
    let (mut sources, copiers) = (vec![None; risks.len()], copiers(corpus));
    for (client, all) in repeats {
        let seller = |original: usize| corpus.passages[original].client;
        let counts =
            all.iter().counts_by(|&(_, original, like)| (like.is_some(), seller(original)));
        for ((is_near, from), passages) in counts.into_iter().sorted() {
            let Assessment { copies, near_copies, .. } = &mut risks[client];
            let list = if is_near { near_copies } else { copies };
            list.push(Copies { of: corpus.round.clients[from].id.clone(), passages });
        }
        let Some(&Repeats { source: from, passages, .. }) = copiers.get(&client) else { continue };
        let shown = |&(copy, original, similarity): &(&Passage, usize, Option<f64>)| {
            let like = |similarity: f64| format!("{:.0}% like", 100.0 * similarity);
            let (how, original) =
                (similarity.map_or("the same as".into(), like), corpus.passages[original]);
            // An open copy has a private original's words.
            let is_private = copy.is_private() || original.is_private();
            exhibit(
                copy,
                is_private,
                format!("{how} a passage of {}", source(corpus.round, original)),
            )
        };
        let exhibits = all.iter().filter(|own| seller(own.1) == from).take(EXHIBITS).map(shown);
        let offered = corpus.kept[client] + all.iter().filter(|own| own.2.is_none()).count();
        let summary =
            format!("{passages} of its {offered} passages repeat one other seller's earlier ones.");
        risks[client].flag(
            Flag::Duplicate,
            passages as f64 / offered as f64,
            summary,
            exhibits.collect(),
        );
        sources[client] = Some(from);
    }
    sources
}
