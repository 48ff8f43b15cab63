//! What a valuation needs and the ledger only commits to: the task and the sellers' payloads.

use std::collections::HashMap;
use std::sync::Arc;

use core_compute::Device;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Card, Fact, Manifest, Rejection, Revaluation, Sealed, Session, Versions};
use crate::artifact::{Artifact, Content, Offer, licence_objection};
use crate::contract::{Contract, Grading, Ranking};
use crate::round::{Client, Parts, Past, Round, Task};
use crate::settlement::Settlement;
use crate::system::Shell;
use crate::types::{Check, Digest, Error, Kind, Passage, Result};
use crate::types::{as_line, canonical, fault, require, to_json};
use crate::utility::Setup;

/// An artifact as it travels and is kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(crate) struct Payload {
    /// 32 random bytes, which keep the commitment from being guessed.
    pub(crate) salt: Digest,
    /// JSON Lines: for each passage its `text`, and optionally its `title`, and the `file`, `line` and
    /// `section` it came from.
    /// For any other type, one JSON object whose only key is that type.
    pub(crate) passages: String,
}

#[derive(Serialize, Deserialize)]
struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<Arc<str>>,
    text: Arc<str>,
    #[serde(default)]
    file: Arc<str>,
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    section: Option<Arc<str>>,
}

impl Payload {
    /// It binds the seller too, so that another cannot take over the commitment.
    pub(crate) fn commitment(&self, client: &str) -> Digest {
        Digest::of("payload", &(self.salt, client, Digest::of_bytes(&[self.passages.as_bytes()])))
    }

    fn content(&self, kind: Kind) -> Result<Content, String> {
        if kind != Kind::Retrieval {
            return Content::parse(kind, &self.passages);
        }
        let mut passages = Vec::new();
        let lines = (1..).zip(self.passages.lines());
        for (number, json) in lines.filter(|(_, json)| !json.trim().is_empty()) {
            let Line { title, text, file, line, section } =
                serde_json::from_str(json).map_err(|_| {
                    format!(
                        "payload, line {number}: write one JSON object with a `text` on each line"
                    )
                })?;
            // A flag's evidence takes this name into the ledger.
            let (file, line) = (as_line(&file).into(), line.unwrap_or(number) as usize);
            let section = section.map(|own| as_line(&own).into());
            let passage = Passage::titled(title.as_deref(), &text, &file, line);
            passages.extend(passage.map(|own| Passage { section, ..own }));
        }
        Ok(Content::Passages(passages))
    }
}

impl Offer {
    /// A rejected artifact's is empty.
    pub(crate) fn payload(&self, salt: Digest) -> Payload {
        let line = |passage: &Passage| {
            let (title, text) =
                (passage.title.clone(), passage.written().unwrap_or(&passage.normalised).clone());
            let (file, line) = (passage.file.clone(), Some(passage.line as u32));
            to_json(&Line { title, text, file, line, section: passage.section.clone() }) + "\n"
        };
        let other = self.other().map(|content| serde_json::json!(content).to_string());
        let passages = other.unwrap_or_else(|| self.passages().iter().map(line).collect());
        Payload { salt, passages }
    }

    pub(crate) fn manifest(&self, card: Digest, payload: &Payload) -> Manifest {
        let Self { client, artifact, kind, cost, privacy, licence, .. } = self.clone();
        let commitment = payload.commitment(&client);
        Manifest { card, client, artifact, kind, commitment, cost, privacy, licence, private: None }
    }
}

/// Gives the payload, or the certified answer, that has a certain hash.
pub(crate) type Fetch<'a> = &'a dyn Fn(Digest) -> Result<Payload>;
/// What the auditor established, with the place of the disputed artifact's manifest.
type Findings<'a> = &'a [(usize, Fact)];

/// A round's task, its artifacts in the order of commitment, and what will value them.
#[derive(Clone)]
pub(crate) struct Materials {
    pub(crate) task: Arc<Task>,
    pub(crate) offers: Vec<Offer>,
    pub(crate) setup: Setup,
    pub(crate) parts: Parts,
}

impl Materials {
    /// Gathers a served round's materials, and checks each against its commitment.
    pub(crate) fn gather(session: &Session, sealed: Sealed, fetch: Fetch) -> Result<Self> {
        let Sealed { reveal, task, recipe, grading, folder, ranking, .. } = sealed;
        let Card { round, pricing: contract, licences, .. } = &session.card;
        let is_sealed = task.seal(reveal.salt) == session.card.task;
        require!(is_sealed, Card, "the task is not the one that round {round} committed to");
        let is_agreed = recipe.as_ref().map(|own| Box::new(own.public())) == contract.pipeline
            && ranking.as_ref().map(Ranking::public) == contract.ranking
            && grading.as_ref().map(Grading::public).as_ref() == contract.grading();
        require!(is_agreed, Card, "the pipeline is not the one on the card of round {round}");
        // What the auditor is handed must pass the checks that the operator's settings did.
        let checks = files::Settings::from_toml("the task", "")?;
        let shell = Shell { folder: folder.unwrap_or_default(), ..Shell::default() };
        let grading = grading.map(|own| own.check(&checks, &shell.folder, contract.top_k));
        let mut setup =
            Setup { recipe, grading: grading.transpose()?, shell, ranking, ..Setup::default() };
        setup.load(contract, &Device::cpu())?;
        let offer = |manifest: &Manifest| {
            let Manifest { client, artifact, kind, commitment, cost, privacy, licence, .. } =
                manifest.clone();
            let damaged = |error| Error::at(format!("the stored payload of `{client}`"), error);
            let payload = fetch(commitment).map_err(|error| {
                if matches!(error, Error::File(_)) { damaged(error) } else { error }
            })?;
            let is_same = payload.commitment(&client) == commitment;
            let (file, remedy) =
                (format!("private/round-{round}/{commitment}.json"), "restore it from a copy");
            require!(
                is_same,
                Changed,
                "the operator's {file} is not what `{client}` committed to; {remedy}"
            );
            let objection = licence_objection(licences, licence.as_deref());
            let content = objection.map_or_else(|| payload.content(kind).map(Arc::new), Err);
            let mut offer = Offer { client, artifact, kind, cost, privacy, licence, content };
            setup.vet(&mut offer).map(|()| offer)
        };
        let offers = session.manifests.iter().map(offer).collect::<Result<_>>()?;
        let open = Self { offers, parts: setup.parts(&task), task, setup };
        open.with_private(session, reveal.salt, fetch)
    }

    pub(crate) fn rejections(&self, round: usize) -> Vec<Rejection> {
        let rejection = |Offer { client, artifact, content, .. }: &Offer| {
            let reason = as_line(content.as_ref().err()?);
            Some(Rejection { round, client: client.clone(), artifact: artifact.clone(), reason })
        };
        self.offers.iter().filter_map(rejection).collect()
    }

    /// The input of a valuation, with what the auditor `found` applied. A seller all of whose
    /// artifacts are rejected stays in the round, with nothing to sell.
    pub(crate) fn round(
        &self,
        terms: &Contract,
        seed: u64,
        public: &[String],
        past: impl Fn(&str) -> Past,
        found: Findings,
    ) -> Round {
        let Self { task, offers, parts, .. } = self;
        let sellers: Vec<&str> = offers.iter().map(|offer| offer.client.as_str()).collect();
        let client = |&id: &&str| Client {
            id: id.to_owned(),
            owner: task.owners.get(id).cloned(),
            public: public.iter().any(|own| own == id),
            is_original: terms.risk.originals.iter().any(|own| own == id),
            minimum: task.minimums.get(id).copied().unwrap_or(0),
            past: past(id),
            ..Client::default()
        };
        let mut clients: Vec<Client> = sellers.iter().unique().map(client).collect();
        let numbers: HashMap<&str, usize> = sellers.iter().copied().unique().zip(0..).collect();

        // An earlier round's verdict puts all of one seller's artifacts before its rival's.
        let (mut contract, mut frauds, mut priorities) = (terms.clone(), Vec::new(), Vec::new());
        for (id, client) in sellers.iter().copied().unique().zip(&clients) {
            let last = |older: &String| sellers.iter().rposition(|own| own == older);
            priorities
                .extend(client.past.yields_to.iter().filter_map(last).map(|place| (place, id)));
        }
        for (disputed, finding) in found {
            let client = &mut clients[numbers[finding.client()]];
            match finding {
                Fact::Fraud(id) => {
                    client.minimum = 0;
                    frauds.push(id);
                }
                Fact::Cleared(id) => contract.risk.cleared.push(id.clone()),
                Fact::OlderThan(rival) => {
                    client.past.yields_to.push(sellers[*disputed].to_owned());
                    priorities.push((*disputed, rival));
                }
            }
        }

        let (mut passages, mut artifacts) = (Vec::new(), Vec::new());
        let offered = order(&sellers, &priorities).into_iter().map(|place| &offers[place]);
        for offer in
            offered.filter(|offer| offer.content.is_ok() && !frauds.contains(&&offer.client))
        {
            let client = numbers[&*offer.client];
            let Client { cost, privacy, .. } = &mut clients[client];
            *cost = cost.saturating_add(offer.cost);
            *privacy = privacy.saturating_add(offer.privacy);
            passages.extend(offer.passages().iter().map(|own| Passage { client, ..own.clone() }));
            let artifact = |content| Artifact { client, name: offer.artifact.clone(), content };
            artifacts.extend(offer.other().cloned().map(artifact));
        }
        let (task, parts) = (task.clone(), parts.clone());
        Round { contract, seed, clients, passages, artifacts, task, parts, is_replay: false }
    }

    /// The input of a revealed round. The operator, a verifier and the auditor all come through here.
    /// Once it is settled, no API is asked again.
    pub(crate) fn revealed(&self, session: &Session, findings: Findings) -> Result<Round> {
        session.card.require_valuable()?;
        let early = || fault!(Early, "the round is not closed yet");
        let seed = session.seed(session.reveal.as_ref().ok_or_else(early)?);
        let past =
            |id: &str| session.member(id).map(|member| member.past.clone()).unwrap_or_default();
        let round = self.round(&session.card.pricing, seed, &session.card.public, past, findings);
        Ok(Round { is_replay: session.settled.is_some(), ..round })
    }

    pub(crate) fn value(&self, session: &Session, findings: Findings) -> Result<Settlement> {
        self.revealed(session, findings)?.settle()
    }
}

/// The artifacts' places in the order of priority, given each one's seller. For each of `priorities`,
/// the rival's earlier artifacts move to just after the disputed one, so no other seller falls behind.
fn order(sellers: &[&str], priorities: &[(usize, &str)]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..sellers.len()).collect();
    // One move can undo another. Only findings that contradict each other never come to rest.
    for _ in priorities {
        let before = order.clone();
        for &(disputed, rival) in priorities {
            let end = order.iter().position(|&place| place == disputed).map_or(0, |at| at + 1);
            order[..end].sort_by_key(|&place| place != disputed && sellers[place] == rival);
        }
        if order == before {
            break;
        }
    }
    order
}

impl Card {
    pub(crate) fn require_valuable(&self) -> Check {
        let (round, version) = (self.round, self.versions.valuation);
        let (current, remedy) = (Versions::CURRENT.valuation, "use the fedmark that opened it");
        let cause = format!(
            "was opened under other rules of valuation (method {version}, and this is {current})"
        );
        require!(
            version == current,
            Invalid,
            "round {round} {cause}, so it cannot be valued here; {remedy}"
        );
        Ok(())
    }
}

impl Revaluation {
    /// Checks that these recorded terms are those of a replay, within its tolerance.
    pub(crate) fn require_replayed(&self, replayed: &Self, contract: &Contract) -> Check {
        require!(self.0.len() == replayed.0.len(), Utility, "a replay has other sellers");
        for ((client, recorded), (other, found)) in self.0.iter().zip(&replayed.0) {
            require!(client == other, Utility, "a replay has `{other}` in the place of `{client}`");
            if !recorded.agrees_with(found, contract.tolerance()) {
                let [was, is] = [recorded, found].map(canonical);
                return Err(fault!(
                    Utility,
                    "`{client}` has the terms {was}, but a replay gives {is}"
                ));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::order;

    #[test]
    fn a_finding_of_priority_sets_back_only_the_seller_that_it_names() {
        let sellers = ["rival", "bystander", "rival", "claimant", "rival"];
        assert_eq!(order(&sellers, &[(3, "rival")]), [1, 3, 0, 2, 4]);
        assert_eq!(order(&sellers, &[(1, "claimant")]), [0, 1, 2, 3, 4]);
        // The second finding does not undo the first.
        assert_eq!(order(&["a", "b", "c"], &[(1, "a"), (2, "b")]), [2, 1, 0]);
    }
}
