//! The routes, each with its part of the OpenAPI document.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::routing::get;
use axum::{Json, Router};
use utoipa::OpenApi;
use utoipa::openapi::security::{ApiKey, ApiKeyValue, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::limits::Limits;
use super::server::Shared;
use super::wire::{Head, Judged, Read, Submission};
use crate::ledger::{Batch, Ledger, PAGE, Proof, now};
use crate::log::Receipt;
use crate::protocol::{
    Certified, Dispute, Event, Handover, Inquiry, Payload, Sealed, Vault, Withdrawal,
};
use crate::system::locked;
use crate::types::{Check, Digest, Fault, PublicKey, Result, Signed, failed, fault, require};

/// Each renumbers the round's artifacts, whenever the ledger is read.
const MAX_WITHDRAWALS: usize = 2000;

type Service = State<Arc<Shared>>;
type Round = Path<usize>;
type Answer<T> = Check<Json<T>>;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "fedmark",
        description = "A data market's rounds. To hash or sign a value for a purpose, take \
                       `fedmark/v1/PURPOSE`, a line feed, and the value as RFC 8785 JSON. Hashes are \
                       SHA-256, signatures Ed25519, and both are written in hexadecimal. A signed body \
                       has every field, with null for one that is not given."
    ),
    components(schemas(Fault))
)]
struct Api;

pub(super) fn router(limits: Limits) -> Router<Arc<Shared>> {
    let public = [routes!(head), routes!(consistency), routes!(card), routes!(releases)];
    let sellers = [routes!(submit), routes!(inquiry), routes!(certify), routes!(receipts)];
    let disputes = [routes!(dispute), routes!(log), routes!(payload), routes!(decide)];
    let api = OpenApiRouter::with_openapi(Api::openapi());
    let others = [routes!(withdraw), routes!(statement), routes!(rotate)];
    let api = [public, sellers, disputes]
        .into_iter()
        .flatten()
        .chain(others)
        .fold(api, OpenApiRouter::routes);
    let (router, mut document) = api.split_for_parts();
    *document.info.description.get_or_insert_default() += &format!("\n\n{limits}");
    let how = "`Fedmark KEY.TIME.SIGNATURE`, which signs {\"origin\", \"path\", \"time\"} for the \
               purpose `read`: the checkpoint's first line, the path from `/v1`, and seconds since 1970.";
    let scheme =
        SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::with_description("Authorization", how)));
    document.components.get_or_insert_default().add_security_scheme("signed", scheme);
    describe_responses(&mut document);
    router.route("/v1/openapi.json", get(async || Json(document)))
}

/// OpenAPI requires a description of each response, and every route refuses in the same way.
fn describe_responses(document: &mut utoipa::openapi::OpenApi) {
    let fault = Content::new(Some(Ref::from_schema_name("Fault")));
    let refusal =
        ResponseBuilder::new().description("A refusal").content("application/json", fault).build();
    let items = document.paths.paths.values_mut();
    for operation in items.flat_map(|item| item.get.iter_mut().chain(&mut item.post)) {
        let responses = &mut operation.responses.responses;
        if let Some(RefOr::T(answer)) = responses.get_mut("200") {
            answer.description = "The answer".into();
        }
        responses.insert("default".into(), refusal.clone().into());
    }
}

/// A read's path and its `Authorization` header, not yet checked.
struct Claim(String, String);

impl<S: Sync> FromRequestParts<S> for Claim {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let header = parts.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok());
        Ok(Self(parts.uri.path().to_owned(), header.unwrap_or_default().to_owned()))
    }
}

impl Claim {
    fn reader(&self, ledger: &Ledger) -> Check<PublicKey> {
        Read { origin: &ledger.state.origin, path: &self.0, time: now() }.reader(&self.1)
    }

    fn seller<'a>(&self, ledger: &'a Ledger) -> Check<&'a str> {
        let seller = ledger.state.sellers.with_key(self.reader(ledger)?);
        Ok(&seller.ok_or_else(|| fault!(Forged, "this key does not belong to any seller"))?.name)
    }
}

impl Shared {
    /// Adds what `body` pushes, and gives the receipt of the entry that it names.
    fn write(
        &self,
        ledger: &mut Ledger,
        body: impl FnOnce(&mut Batch) -> Result<usize>,
    ) -> Result<Receipt> {
        if ledger.state.operator() != Some(self.key.public()) {
            return Err(failed!("the operator's key has changed; serve with the new one"));
        }
        ledger.append(&self.key, body).and_then(|index| ledger.receipt(index))
    }

    /// Runs `write`, which keeps `bytes` more in a round's vault, if that leaves it with at most `most`.
    fn store<T>(
        &self,
        vault: &Vault,
        bytes: usize,
        most: u64,
        write: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut stored = locked(&self.stored);
        let stored = stored.entry(vault.task_path()).or_insert_with(|| vault.bytes());
        require!(*stored + bytes as u64 <= most, TooLarge, "the round is full");
        write().inspect(|_| *stored += bytes as u64)
    }
}

/// The latest checkpoint, and the operator's keys
#[utoipa::path(get, path = "/v1/head", responses((status = 200, body = Head)))]
async fn head(State(shared): Service) -> Answer<Head> {
    let answer = |ledger: &mut Ledger, shared: &Shared| {
        let (state, checkpoint) = (&ledger.state, ledger.checkpoint()?.clone());
        let (operator, handovers) = (state.operators[0], state.handovers.clone());
        let (rounds, settled) = (state.rounds.len(), state.round(None)?.settled.is_some());
        let max_bytes = shared.limits.request_bytes;
        Ok(Head { checkpoint, operator, handovers, rounds, settled, max_bytes })
    };
    shared.with_ledger(answer).await
}

/// An RFC 9162 proof that the ledger only grew between two sizes
#[utoipa::path(get, path = "/v1/consistency/{old}/{new}", params(("old" = usize, Path), ("new" = usize, Path)),
    responses((status = 200, body = Vec<Digest>)))]
async fn consistency(State(shared): Service, sizes: Path<(usize, usize)>) -> Answer<Vec<Digest>> {
    shared.with_ledger(move |ledger, _| Ok(ledger.consistency_proof(sizes.0.0, sizes.0.1)?)).await
}

/// A round's signed card
///
/// Manifests, disputes and rotations name the hash of the entry's `data.body`, for the purpose `card`.
#[utoipa::path(get, path = "/v1/rounds/{round}/card", params(("round" = usize, Path)),
    responses((status = 200, body = Receipt)))]
async fn card(State(shared): Service, Path(round): Round) -> Answer<Receipt> {
    shared.with_ledger(move |own, _| own.receipt(own.state.round(Some(round))?.index)).await
}

/// Submit an artifact to the open round
#[utoipa::path(post, path = "/v1/submissions", request_body = Submission, responses((status = 200, body = Receipt)))]
async fn submit(State(shared): Service, Json(submission): Json<Submission>) -> Answer<Receipt> {
    let Submission { manifest, payload } = submission;
    let answer = move |ledger: &mut Ledger, shared: &Shared| {
        let (commitment, client) = (manifest.body.commitment, &manifest.body.client);
        let is_committed = payload.commitment(client) == commitment;
        require!(is_committed, Forged, "the payload is not the one that the manifest commits to");

        let session = &ledger.state.rounds[ledger.state.place_of(manifest.body.card)?];
        let (limits, vault) = (shared.limits, Vault::of(&ledger.folder, session.card.round));
        let own = session.member(client).map_or(0, |member| member.artifacts.len());
        // Those that were withdrawn count, or the ledger could be filled without end.
        let own = own + session.withdrawn.iter().filter(|own| own.client == *client).count();
        let most = limits.artifacts_per_seller;
        require!(own < most, TooLarge, "a seller has at most {most} artifacts a round");
        require!(
            session.manifests.len() + session.withdrawn.len() < limits.artifacts,
            TooLarge,
            "the round is full"
        );
        let push = |batch: &mut Batch| {
            let index = batch.push(Event::Manifest(manifest))?;
            vault.keep(commitment, &payload).map(|()| index)
        };
        shared.store(&vault, payload.passages.len(), limits.round_bytes, || {
            shared.write(ledger, push)
        })
    };
    shared.with_ledger(answer).await
}

/// Withdraw an artifact from the open round, whose payload is then deleted
#[utoipa::path(post, path = "/v1/withdrawals", request_body = Signed<Withdrawal>, responses((status = 200, body = Receipt)))]
async fn withdraw(
    State(shared): Service,
    Json(withdrawal): Json<Signed<Withdrawal>>,
) -> Answer<Receipt> {
    let answer = |ledger: &mut Ledger, shared: &Shared| {
        let (place, commitment) =
            (ledger.state.place_of(withdrawal.body.card)?, withdrawal.body.commitment);
        let has_room = ledger.state.rounds[place].withdrawn.len() < MAX_WITHDRAWALS;
        require!(
            has_room,
            TooLarge,
            "this round has reached its limit of {MAX_WITHDRAWALS} withdrawals"
        );
        let receipt = shared.write(ledger, |batch| batch.push(Event::Withdrawal(withdrawal)))?;
        // A seller may have offered one payload under two names.
        if ledger.state.rounds[place].manifests.iter().all(|own| own.commitment != commitment) {
            let vault = Vault::of(&ledger.folder, place + 1);
            locked(&shared.stored).remove(&vault.task_path());
            vault.discard(commitment)?;
        }
        Ok(receipt)
    };
    shared.with_ledger(answer).await
}

/// The proof from which a seller's statement of a settled round is written
///
/// It has the seller's receipts and its earnings by document, for this round and for its last before.
#[utoipa::path(get, path = "/v1/rounds/{round}/statement", params(("round" = usize, Path)),
    security(("signed" = [])), responses((status = 200, body = Object)))]
async fn statement(State(shared): Service, Path(round): Round, by: Claim) -> Answer<Proof> {
    let answer = move |ledger: &mut Ledger, _: &Shared| {
        Ok(ledger.extracts(Some(by.seller(ledger)?), Some(round), None)?.remove(0).proof)
    };
    shared.with_ledger(answer).await
}

/// What private corpora are asked, for their sellers and the auditor once the round is closed
#[utoipa::path(get, path = "/v1/rounds/{round}/inquiry", params(("round" = usize, Path)),
    security(("signed" = [])), responses((status = 200, body = Inquiry)))]
async fn inquiry(State(shared): Service, Path(round): Round, claim: Claim) -> Answer<Inquiry> {
    let answer = move |ledger: &mut Ledger, _: &Shared| {
        let (key, session) = (claim.reader(ledger)?, ledger.state.round(Some(round))?);
        let seller = ledger.state.sellers.with_key(key).map(|seller| &seller.name);
        let mut private = session.manifests.iter().filter(|manifest| manifest.private.is_some());
        let is_asked = private.any(|m| Some(&m.client) == seller || key == session.auditor);
        require!(
            is_asked,
            Forged,
            "only a private corpus's seller and the auditor read the inquiry"
        );
        require!(session.reveal.is_some(), Early, "round {round} is not closed yet; wait for that");
        let sealed = Sealed::read(&Vault::of(&ledger.folder, round).task_path())?;
        Ok(Inquiry::of(&sealed.task, sealed.reveal.salt).0)
    };
    shared.with_ledger(answer).await
}

/// Certify a private corpus's answer to the inquiry
#[utoipa::path(post, path = "/v1/certificates", request_body = Certified, responses((status = 200, body = Receipt)))]
async fn certify(State(shared): Service, Json(certified): Json<Certified>) -> Answer<Receipt> {
    let answer = move |ledger: &mut Ledger, shared: &Shared| {
        let round = ledger.state.place_of(certified.certificate.card)? + 1;
        let (folder, bytes) = (ledger.folder.clone(), certified.answer.passages.len());
        let write = || shared.write(ledger, |batch| certified.record(batch, &folder));
        // Twice the room, so that a round that is full of payloads still takes answers.
        shared.store(
            &Vault::of(&folder, round),
            bytes,
            shared.limits.round_bytes.saturating_mul(2),
            write,
        )
    };
    shared.with_ledger(answer).await
}

/// The means that were published about a settled round
#[utoipa::path(get, path = "/v1/rounds/{round}/releases", params(("round" = usize, Path)),
    responses((status = 200, body = Vec<Receipt>)))]
async fn releases(State(shared): Service, Path(round): Round) -> Answer<Vec<Receipt>> {
    let answer = move |ledger: &mut Ledger, _: &Shared| {
        let releases = &ledger.state.round(Some(round))?.privacy.releases;
        releases.iter().map(|&(index, _)| ledger.receipt(index)).collect()
    };
    shared.with_ledger(answer).await
}

/// A seller's own entries of a round
///
/// These are the card, its manifests, withdrawals and rejections, its statement, the round's totals, its disputes,
/// the verdicts on them or that name it, and its corrections.
#[utoipa::path(get, path = "/v1/rounds/{round}/receipts", params(("round" = usize, Path)),
    security(("signed" = [])), responses((status = 200, body = Vec<Receipt>)))]
async fn receipts(State(shared): Service, Path(round): Round, by: Claim) -> Answer<Vec<Receipt>> {
    let answer = move |ledger: &mut Ledger, _: &Shared| {
        let seller = by.seller(ledger)?;
        let indexes = ledger.state.round(Some(round))?.entries_of(seller)?;
        indexes.into_iter().map(|index| ledger.receipt(index)).collect()
    };
    shared.with_ledger(answer).await
}

/// Dispute a settled round
#[utoipa::path(post, path = "/v1/disputes", request_body = Signed<Dispute>, responses((status = 200, body = Receipt)))]
async fn dispute(State(shared): Service, Json(dispute): Json<Signed<Dispute>>) -> Answer<Receipt> {
    let push = |batch: &mut Batch| batch.push(Event::Dispute(dispute));
    shared.with_ledger(|ledger, shared| shared.write(ledger, push)).await
}

/// Replace a seller's or an auditor's key
#[utoipa::path(post, path = "/v1/rotations", request_body = Handover, responses((status = 200, body = Receipt)))]
async fn rotate(State(shared): Service, Json(handover): Json<Handover>) -> Answer<Receipt> {
    let is_own = handover.rotation.body.old == shared.key.public();
    require!(!is_own, Invalid, "the operator changes its key in the ledger's folder");
    let push = |batch: &mut Batch| batch.push(Event::Rotation(handover));
    shared.with_ledger(|ledger, shared| shared.write(ledger, push)).await
}

/// Up to 1,000 entries, for the auditor of any round
#[utoipa::path(get, path = "/v1/log/{from}", params(("from" = usize, Path)), security(("signed" = [])),
    responses((status = 200, body = Vec<String>)))]
async fn log(State(shared): Service, Path(from): Path<usize>, claim: Claim) -> Answer<Vec<String>> {
    let answer = move |ledger: &mut Ledger, _: &Shared| {
        let key = claim.reader(ledger)?;
        let audits = ledger.state.rounds.iter().any(|session| session.auditor == key);
        require!(audits, Forged, "only an auditor reads the whole ledger");
        ledger.entries(from, PAGE)
    };
    shared.with_ledger(answer).await
}

/// A payload or a certified answer, for the auditor of its round once that is settled
#[utoipa::path(get, path = "/v1/rounds/{round}/payloads/{commitment}",
    params(("round" = usize, Path), ("commitment" = Digest, Path)), security(("signed" = [])),
    responses((status = 200, body = Payload)))]
async fn payload(
    State(shared): Service,
    at: Path<(usize, Digest)>,
    claim: Claim,
) -> Answer<Payload> {
    let Path((round, commitment)) = at;
    let answer = move |ledger: &mut Ledger, _: &Shared| {
        let (key, session) = (claim.reader(ledger)?, ledger.state.settled_round(Some(round))?);
        require!(key == session.auditor, Forged, "only the round's auditor reads payloads");
        let is_known = session.manifests.iter().any(|manifest| manifest.commitment == commitment)
            || session.privacy.answers.values().any(|&answer| answer == commitment);
        require!(is_known, Unknown, "round {round} has no such payload");
        Vault::of(&ledger.folder, round).payload(commitment)
    };
    shared.with_ledger(answer).await
}

/// Decide a dispute
///
/// The corrections that follow from the verdict enter the ledger with it.
#[utoipa::path(post, path = "/v1/verdicts", request_body = Judged, responses((status = 200, body = Receipt)))]
async fn decide(State(shared): Service, Json(judged): Json<Judged>) -> Answer<Receipt> {
    let Judged { verdict, revaluation } = judged;
    let answer = |ledger: &mut Ledger, shared: &Shared| {
        // Before anything is pushed, since undoing a push means reading the ledger again.
        let is_signed = verdict.body.revaluation == revaluation.as_ref().map(|own| own.digest());
        require!(is_signed, Forged, "these are not the terms that the verdict signs");
        let receipt = shared.write(ledger, |batch| batch.decide(verdict, revaluation))?;
        ledger.publish_corrections().map(|()| receipt)
    };
    shared.with_ledger(answer).await
}
