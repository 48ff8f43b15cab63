//! What the operator should know before a round is signed.

use std::collections::HashSet;

use super::{Corpus, Values, copiers};
use crate::payment::fixed;
use crate::retrieval::find_evidence;
use crate::settlement::{Doubt, Withheld};
use crate::types::tokens;

/// The most pieces of evidence that are named.
const MAX_NAMED: usize = 100;

impl Corpus<'_> {
    /// Of evidence that matches nothing, or only what is withheld.
    pub(super) fn warnings(&self) -> Vec<String> {
        let pieces = Vec::from_iter(self.unmatched.iter().take(MAX_NAMED).map(ToString::to_string));
        let places = self
            .withheld
            .iter()
            .map(|(client, own)| (*client, &*own.exhibit.file, own.exhibit.line));
        let places = HashSet::<_>::from_iter(places.filter(|_| !pieces.is_empty()));
        let withheld = Vec::from_iter(
            self.round
                .passages
                .iter()
                .filter(|own| places.contains(&(own.client, &*own.file, own.line))),
        );
        let tokenised = Vec::from_iter(withheld.iter().map(|own| tokens(&own.normalised)));
        let found = find_evidence(&withheld, &tokenised, pieces.iter());
        let named = pieces.iter().map(|piece| {
            let holder = if found[&**piece].holders.is_empty() {
                "no passage"
            } else {
                "only a withheld passage"
            };
            format!("{holder} holds the evidence “{}”", files::one_line(piece, 100))
        });
        let more = self.unmatched.len().checked_sub(MAX_NAMED + 1);
        named
            .chain(
                more.map(|more| format!("no passage holds {} more pieces of evidence", more + 1)),
            )
            .collect()
    }

    /// Why the result is more likely a mistake in the operator's input than what it means to pay.
    pub(super) fn doubt(&self, values: &Values) -> Option<Doubt> {
        let (contract, clients) = (&self.round.contract, &self.round.clients);
        let values = clients.iter().zip(&values.clients).filter(|(client, _)| !client.public);
        let best = values.map(|(_, credit)| fixed(credit.ordered)).max();
        let is_plain = contract.outside.is_none() && self.round.task.questions.is_none();
        let is_unmatched = is_plain && !self.is_gold.contains(&true);
        let scores_nothing = best.is_some_and(|best| {
            best <= 0 && (contract.rule().serves_all || !is_plain && best == 0)
        });
        if scores_nothing || is_unmatched && best.is_some() {
            let remedy = match is_plain {
                true => "check that the queries' `evidence` is in the sellers' passages",
                false if contract.is_of_support() => {
                    "no logged answer shares its words with a publisher's passage, so check `log.fields`, or grade with `[answers]`"
                }
                false => {
                    "check the reader and the grading. If stored answers are at fault, use a new store"
                }
            };
            let reason = format!("no seller adds anything to the utility; {remedy}");
            return Some(Doubt { reason, is_for_local_rounds: is_plain });
        }

        let copiers = contract.rule().shares_copies.then(|| copiers(self))?;
        let mut pairs =
            copiers.iter().map(|(&copier, own)| (&clients[copier], &clients[own.source], own));
        let (copier, source, repeats) =
            pairs.find(|(a, b, _)| !a.gives_way_to(b) && !b.gives_way_to(a))?;
        let reason = format!(
            "`{}` and `{}` have {} passages in common, which is most of what one of them has. List the \
             one that owns them in `risk.originals`, give the two one `owner`, or, if they share by \
             agreement, list one in `risk.syndicated`",
            source.id, copier.id, repeats.passages
        );
        Some(Doubt { reason, is_for_local_rounds: true })
    }

    pub(super) fn withheld_by_client(&self) -> Vec<Vec<Withheld>> {
        let mut lists = vec![Vec::new(); self.owners.len()];
        self.withheld.iter().for_each(|(client, own)| lists[*client].push(own.clone()));
        let place = |own: &Withheld| (own.exhibit.file.clone(), own.exhibit.line);
        lists.iter_mut().for_each(|list| list.sort_by_cached_key(place));
        lists
    }
}
