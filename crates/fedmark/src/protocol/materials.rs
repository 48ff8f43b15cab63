//! What a valuation needs and the ledger only commits to: the task and the sellers' payloads.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use core_compute::Device;
use serde::{Deserialize, Serialize};

use super::entry::{Rejection, Revaluation};
use super::messages::{Card, Fact, Manifest, Versions};
use super::session::{Session, as_line};
use super::vault::Sealed;
use crate::card::{Kind, licence_objection};
use crate::error::Result;
use crate::grading::{Access, Grading};
use crate::ledger::canonical::Digest;
use crate::ledger::{Fault, FaultKind, require};
use crate::pipeline::{Exams, Good, Lot, Recipe, Stack};
use crate::retrieval::Queries;
use crate::retrieval::export::Rankings;
use crate::round::offer::{Contents, Offer};
use crate::round::pricing::Pricing;
use crate::round::{Client, Hooks, Passage, Round};
use crate::settlement::Settlement;

/// The operator's secrets, which no seller is shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) queries: Queries,
    pub(crate) test: Option<Queries>,
    pub(crate) probes: Option<Queries>,
    /// Sellers' owners, where the operator knows them.
    pub(crate) owners: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) exams: Option<Exams>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rankings: Option<Arc<Rankings>>,
    /// What sellers' contracts promise them, which their rivals must not learn.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) minimums: BTreeMap<String, i64>,
}

impl Task {
    /// The types of artifact that can change its utility.
    pub(crate) fn kinds(&self, stack: Option<&Stack>, pricing: &Pricing) -> Vec<Kind> {
        if pricing.has_command() {
            return Kind::ALL.into();
        }
        let both = self.exams.as_ref().zip(stack);
        both.map_or(vec![Kind::Retrieval], |(exams, stack)| exams.kinds(&stack.recipe))
    }

    /// The card's commitment to it.
    pub(crate) fn seal(&self, salt: Digest) -> Digest {
        Digest::of("task", &(salt, self))
    }
}

/// An artifact as it travels and is kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
pub(crate) struct Payload {
    /// 32 random bytes, which keep the commitment from being guessed.
    pub(crate) salt: Digest,
    /// JSON Lines: for each passage its `text`, and optionally the `file` and `line` it came from.
    /// For any other type, one JSON object whose only key is that type.
    pub(crate) passages: String,
}

#[derive(Serialize, Deserialize)]
struct Line {
    text: String,
    #[serde(default)]
    file: Arc<str>,
    line: Option<u32>,
}

impl Payload {
    pub(crate) fn new(salt: Digest, passages: &[Passage]) -> Self {
        let line = |passage @ Passage { file, line, .. }: &Passage| {
            let line =
                Line { text: passage.shown().into(), file: file.clone(), line: Some(*line as u32) };
            serde_json::to_string(&line).expect("it has only text keys") + "\n"
        };
        Self { salt, passages: passages.iter().map(line).collect() }
    }

    /// It binds the seller too, so that another cannot take over the commitment.
    pub(crate) fn commitment(&self, client: &str) -> Digest {
        Digest::of("payload", &(self.salt, client, Digest::of_bytes(&[self.passages.as_bytes()])))
    }

    fn contents(&self, keeps_case: bool) -> Contents {
        let mut passages = Vec::new();
        for (number, json) in (1..).zip(self.passages.lines()).filter(|(_, l)| !l.trim().is_empty())
        {
            let Line { text, file, line } = serde_json::from_str(json).map_err(|_| {
                format!("payload, line {number}: write one JSON object with a `text` on each line")
            })?;
            // A flag's evidence takes this name into the ledger.
            let file = as_line(&file).into();
            passages.extend(Passage::read(
                &text,
                keeps_case,
                &file,
                line.unwrap_or(number) as usize,
            ));
        }
        Ok(passages)
    }
}

/// A round's task, and its artifacts in the order of commitment.
#[derive(Clone, Debug)]
pub(crate) struct Materials {
    pub(crate) task: Task,
    pub(crate) offers: Vec<Offer>,
    pub(crate) stack: Option<Arc<Stack>>,
    pub(crate) hooks: Hooks,
}

impl Materials {
    /// Gathers a served round's materials, and checks each against its commitment.
    pub(crate) fn gather(
        session: &Session,
        Sealed { reveal, task, recipe, grading, folder, .. }: Sealed,
        fetch: impl Fn(Digest) -> Result<Payload>,
    ) -> Result<Self> {
        let round = session.card.round;
        let is_sealed = task.seal(reveal.salt) == session.card.task;
        require!(is_sealed, Card, "the task is not the one that round {round} committed to");
        let pricing = &session.card.pricing;
        let is_agreed = recipe.as_ref().map(Recipe::public).as_ref() == pricing.pipeline.as_deref()
            && grading.as_ref().map(Grading::public).as_ref() == pricing.grading();
        require!(is_agreed, Card, "the pipeline is not the one on the card of round {round}");
        // What the auditor is handed must pass the checks that the operator's settings did.
        let checks = files::Settings::from_toml("the task", "")?;
        let folder = folder.unwrap_or_default();
        let grading = grading.map(|it| it.check(&checks, &folder, pricing.top_k)).transpose()?;
        let hooks = Hooks { grading, folder, ..Hooks::default() };
        let stack = recipe.map(|it| Stack::load(it, &Device::cpu()).map(Arc::new)).transpose()?;
        let offer = |manifest: &Manifest| {
            let Manifest { client, artifact, kind, commitment, cost, privacy, licence, .. } =
                manifest.clone();
            let payload = fetch(commitment)?;
            let is_same = payload.commitment(&client) == commitment;
            require!(is_same, Changed, "`{artifact}` is not what `{client}` committed to");
            let objection = licence_objection(&session.card.licences, licence.as_deref());
            let (contents, good) = match (objection, kind) {
                (Some(objection), _) => (Err(objection), None),
                (None, Kind::Retrieval) => (payload.contents(pricing.keeps_case()), None),
                (None, _) => match Good::parse(kind, &payload.passages) {
                    Ok(good) => (Ok(Vec::new()), Some(Arc::new(good))),
                    Err(objection) => (Err(objection), None),
                },
            };
            let mut offer =
                Offer { client, artifact, kind, cost, privacy, licence, contents, good };
            offer.vet(stack.as_deref()).map(|()| offer)
        };
        let offers = session.manifests.iter().map(offer).collect::<Result<_>>()?;
        Self { offers, task, stack, hooks }.with_private(session, reveal.salt, fetch)
    }

    pub(crate) fn rejections(&self, round: usize) -> Vec<Rejection> {
        let rejection = |Offer { client, artifact, contents, .. }: &Offer| {
            let reason = as_line(contents.as_ref().err()?);
            Some(Rejection { round, client: client.clone(), artifact: artifact.clone(), reason })
        };
        self.offers.iter().filter_map(rejection).collect()
    }

    /// The input of a valuation, with the auditor's `findings` applied. A seller all of whose
    /// artifacts are rejected stays in the round, with nothing to sell.
    pub(crate) fn round(
        &self,
        (pricing, seed, public): (&Pricing, u64, &[String]),
        findings: &[(usize, Fact)],
    ) -> Round {
        let Task { queries, test, probes, owners, exams, rankings, minimums } = self.task.clone();
        let (pricing, clients, passages) = (pricing.clone(), Vec::new(), Vec::new());
        let (lots, stack, hooks) = (Vec::new(), self.stack.clone(), self.hooks.clone());
        let mut round = Round {
            pricing,
            seed,
            clients,
            passages,
            lots,
            stack,
            rankings,
            hooks,
            exams,
            queries,
            test,
            probes,
        };
        let (mut frauds, mut priorities) = (Vec::new(), Vec::new());
        for (disputed, finding) in findings {
            match finding {
                Fact::Fraud(client) => frauds.push(client),
                Fact::Cleared(client) => round.pricing.risk.cleared.push(client.clone()),
                Fact::OlderThan(rival) => priorities.push((*disputed, rival.as_str())),
            }
        }

        let mut numbers = HashMap::new();
        let sellers: Vec<&str> = self.offers.iter().map(|offer| offer.client.as_str()).collect();
        for offer in order(&sellers, &priorities).into_iter().map(|place| &self.offers[place]) {
            let id = &offer.client;
            let client = *numbers.entry(id).or_insert(round.clients.len());
            if client == round.clients.len() {
                let (owner, public) = (owners.get(id).cloned(), public.contains(id));
                let minimum =
                    minimums.get(id).filter(|_| !frauds.contains(&id)).copied().unwrap_or(0);
                round.clients.push(Client {
                    id: id.clone(),
                    owner,
                    public,
                    minimum,
                    ..Client::default()
                });
            }
            if let (Ok(passages), false) = (&offer.contents, frauds.contains(&id)) {
                let Client { cost, privacy, .. } = &mut round.clients[client];
                *cost = cost.saturating_add(offer.cost);
                *privacy = privacy.saturating_add(offer.privacy);
                round.passages.extend(passages.iter().map(|p| Passage { client, ..p.clone() }));
                let name = offer.artifact.clone();
                round.lots.extend(offer.good.clone().map(|good| Lot { client, name, good }));
            }
        }
        round
    }

    /// Values a revealed round. The operator, a verifier and the auditor all come through here.
    /// Once it is settled, no API is asked again.
    pub(crate) fn value(
        &self,
        session: &Session,
        findings: &[(usize, Fact)],
    ) -> Result<Settlement> {
        session.card.require_valuable()?;
        let early = || FaultKind::Early.because("the round is not revealed");
        let seed = session.seed(session.reveal.as_ref().ok_or_else(early)?);
        let mut round = self.round((&session.card.pricing, seed, &session.card.public), findings);
        if session.settled.is_some() {
            round.hooks.access = Access::Stored;
        }
        for client in &mut round.clients {
            client.prior_risk = session.member(&client.id)?.prior_risk;
        }
        round.settle()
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
    pub(crate) fn require_valuable(&self) -> Result<(), Fault> {
        let (round, version) = (self.round, self.versions.valuation);
        require!(
            version == Versions::CURRENT.valuation,
            Invalid,
            "round {round} is valued by method {version}; use the fedmark that opened it"
        );
        Ok(())
    }
}

impl Revaluation {
    /// Checks that these recorded terms are those of a replay, within its tolerance.
    pub(crate) fn require_replayed(&self, replayed: &Self, pricing: &Pricing) -> Result<(), Fault> {
        require!(self.0.len() == replayed.0.len(), Utility, "a replay has other sellers");
        for ((client, recorded), (other, found)) in self.0.iter().zip(&replayed.0) {
            require!(client == other, Utility, "a replay has `{other}` in the place of `{client}`");
            if !recorded.agrees_with(found, pricing.tolerance()) {
                let [recorded, found] = [recorded, found].map(crate::ledger::canonical::canonical);
                let message =
                    format!("`{client}` has the terms {recorded}, but a replay gives {found}");
                return Err(FaultKind::Utility.because(message));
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
