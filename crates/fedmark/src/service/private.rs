//! What sellers, the auditor and the public do about private corpora and releases.

use std::path::Path;

use super::auditor::Docket;
use super::client::Client;
use crate::artifact::read_passages;
use crate::log::Receipt;
use crate::protocol::commit_private;
use crate::protocol::{Attested, Card, Disclosure, Event, Holding, Inquiry, Manifest, Signer};
use crate::system::absolute;
use crate::types::{Digest, Error, Result, SecretKey, fault};

impl Client {
    /// Answers a closed round's inquiry for the private artifact at `path`, unless the answer would
    /// give away more than `max_share` of its words. The round is by default the latest.
    pub fn certify(
        &self,
        key: &SecretKey,
        round: Option<usize>,
        path: impl AsRef<Path>,
        max_share: Option<f64>,
    ) -> Result<(Receipt, Disclosure)> {
        let round = round.unwrap_or(self.head.rounds);
        let holding = self.holding(key, round, path.as_ref())?;
        let inquiry = self.inquiry(key, round)?;
        let (certified, disclosure) = holding.certify(&inquiry, max_share, &Signer::new(key)?)?;
        let expected = Event::Certificate(Box::new(certified.certificate.clone()));
        Ok((self.post("/v1/certificates", &certified, expected)?, disclosure))
    }

    /// What [`certify`](Self::certify) would give away. Nothing is sent.
    pub fn disclosure(
        &self,
        key: &SecretKey,
        round: Option<usize>,
        path: &Path,
    ) -> Result<Disclosure> {
        let round = round.unwrap_or(self.head.rounds);
        Ok(self.holding(key, round, path)?.disclosure(&self.inquiry(key, round)?)?)
    }

    /// The releases about a round, by default the latest that is settled, each proved to be in the
    /// ledger.
    pub fn releases(&self, round: Option<usize>) -> Result<Vec<Attested>> {
        let round = round.unwrap_or(self.last_settled());
        let receipts: Vec<Receipt> = self.get(&format!("/v1/rounds/{round}/releases"), None)?;
        let release = |event| match event {
            Event::Release(attested) if attested.release.round == round => Ok(*attested),
            _ => Err(self.distrust("it sent something other than a release")),
        };
        self.open(&receipts)?.into_iter().map(|entry| release(entry.event)).collect()
    }

    /// The private artifact of `key`'s seller whose text is at `path`.
    pub(super) fn holding(&self, key: &SecretKey, round: usize, path: &Path) -> Result<Holding> {
        let (manifests, (hash, card)) = (self.manifests(key, round)?, self.card(Some(round))?);
        find(hash, &card, manifests, path)
    }

    fn inquiry(&self, key: &SecretKey, round: usize) -> Result<Inquiry> {
        self.get(&format!("/v1/rounds/{round}/inquiry"), Some(key))
    }
}

impl Docket<'_> {
    /// Checks a certificate against the corpus at `path`, which its seller has opened to the auditor.
    /// The round is by default the latest that is settled. Gives the number, from 1, of the first
    /// passage of which the certificate says something else, if there is one.
    pub fn inspect(
        &self,
        round: Option<usize>,
        client: &str,
        path: &Path,
    ) -> Result<Option<usize>> {
        let session = self.state.settled_round(round)?;
        let round = session.card.round;
        session.member(client)?;
        let own = session.manifests.iter().filter(|manifest| manifest.client == client);
        let holding = find(session.id, &session.card, own.cloned().collect(), path)?;
        let artifact = &holding.manifest.artifact;
        let hash = session.privacy.answers.get(&session.artifact(client, artifact)?);
        let hash = *hash.ok_or_else(|| fault!(Unknown, "`{artifact}` has no certificate"))?;
        let certified = self.payload(session, hash)?;
        let is_signed = certified.commitment(client) == hash;
        self.client.expect(is_signed, "it gave another answer than the one that is certified")?;
        Ok(holding.first_untruth(&self.client.inquiry(self.key, round)?, &certified.passages)?)
    }
}

/// Reads the corpus at `path`, and finds the manifest that commits to it; of several, its namesake.
fn find(hash: Digest, card: &Card, manifests: Vec<Manifest>, path: &Path) -> Result<Holding> {
    card.require_valuable()?;
    let (whole, round) = (absolute(path)?, card.round);
    let passages = read_passages(&whole, &whole, card.pricing.passage_size(), &mut Vec::new())?;
    let private = Some(commit_private(hash, &passages)?);
    let same = manifests.into_iter().filter(|manifest| manifest.private == private);
    let manifest = same.min_by_key(|manifest| !whole.ends_with(&manifest.artifact));
    let cause =
        format!("this seller submitted no private artifact with these passages in round {round}");
    let manifest =
        manifest.ok_or_else(|| Error::at(path, cause + "; use the file as it was then"))?;
    Ok(Holding { manifest, terms: card.privacy.clone(), passages })
}
