//! A seller's endpoint, which certifies its private corpora when the operator calls, and that call.
//!
//! An endpoint serves the round that was latest when it started, and answers only calls that the operator signed.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};

use axum::extract::DefaultBodyLimit;
use axum::extract::rejection::JsonRejection;
use axum::routing::post;
use axum::{Json, Router};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::client::{Client, agent, send};
use super::server::Server;
use crate::ledger::{Ledger, now};
use crate::protocol::{Certified, Disclosure, Holding, Inquiry, Manifest, Sealed, Signer};
use crate::system::locked;
use crate::types::{
    Check, Digest, Error, Fault, FaultKind, Message, PublicKey, Result, SecretKey, Signed,
};
use crate::types::{as_line, fault, require, to_json};

const ROUTE: &str = "/v1/inquiry";
const MAX_CALL_BYTES: usize = 64 << 20;

/// The operator's request for one certificate. It names the seller, so that no other seller who gets
/// a call can pass it on. Its purpose is `call`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    card: Digest,
    client: String,
    artifact: String,
    inquiry: Inquiry,
}

impl Message for Call {
    const PURPOSE: &'static str = "call";
}

/// A seller's private artifacts of one round.
struct Keeper {
    holdings: Vec<Holding>,
    operator: PublicKey,
    signer: Signer,
    max_share: Option<f64>,
}

impl Client {
    /// The endpoint for the artifacts at `paths`, which `key`'s seller has submitted as private to the
    /// latest round. It answers one call at a time, and tells `log` what each got. No answer gives away
    /// more than `max_share` of an artifact's words.
    pub fn endpoint(
        &self,
        key: &SecretKey,
        paths: &[impl AsRef<Path>],
        max_share: Option<f64>,
        log: fn(Result<Disclosure, &Fault>),
    ) -> Result<Server> {
        let holding = |path: &_| self.holding(key, self.head.rounds, AsRef::as_ref(path));
        let holdings: Vec<Holding> = paths.iter().map(holding).collect::<Result<_>>()?;
        for Holding { manifest: Manifest { client, .. }, terms, .. } in &holdings {
            let (is_listed, remedy) = (terms.endpoints.contains_key(client), "use `certify`");
            require!(is_listed, Invalid, "the card lists no endpoint for `{client}`; {remedy}");
        }
        let (operator, signer) = (self.operator(), Signer::new(key)?);
        let keeper = Arc::new(Mutex::new(Keeper { holdings, operator, signer, max_share }));
        let answer = async move |call: Result<Json<Signed<Call>>, JsonRejection>| {
            let call = call.map_err(|rejection| FaultKind::Invalid.because(rejection.body_text()));
            let answer = call.and_then(|Json(call)| locked(&keeper).answer(&call));
            log(answer.as_ref().map(|&(_, disclosure)| disclosure));
            // The seller's own message has counts, which a refusal must not give away.
            answer.map(|(certified, _)| Json(certified)).map_err(|fault| match fault.kind {
                FaultKind::TooLarge => {
                    fault!(TooLarge, "the answer would reveal more than its seller allows")
                }
                _ => fault,
            })
        };
        let router = Router::new().route(ROUTE, post(answer));
        Ok(Server(router.layer(DefaultBodyLimit::max(MAX_CALL_BYTES))))
    }
}

impl Keeper {
    fn answer(&self, call: &Signed<Call>) -> Check<(Certified, Disclosure)> {
        let is_signed = call.key == self.operator && call.is_authentic();
        let remedy = "if its key has changed, start the endpoint again";
        require!(is_signed, Forged, "only the operator may call; {remedy}");
        let Call { card, client, artifact, inquiry } = &call.body;
        let is_meant = |Holding { manifest: own, .. }: &&Holding| {
            (card, client, artifact) == (&own.card, &own.client, &own.artifact)
        };
        let other =
            || fault!(Unknown, "this endpoint was not started with that artifact and round");
        let holding = self.holdings.iter().find(is_meant).ok_or_else(other)?;
        holding.certify(inquiry, self.max_share, &self.signer)
    }
}

impl Ledger {
    /// Asks for each missing certificate whose seller has an endpoint on the card, and records those
    /// that come. Gives the reason for each that does not.
    pub(super) fn call_endpoints(&mut self, key: &SecretKey, task: &Sealed) -> Result<Vec<String>> {
        let session = self.state.round(Some(task.reveal.round))?;
        let endpoints = &session.card.privacy.endpoints;
        let listed = |own: &Manifest| Some((endpoints.get(&own.client)?.clone(), own.clone()));
        let awaited = session.uncertified().filter_map(listed).into_group_map();
        if awaited.is_empty() || session.wait(now()) == 0 {
            return Ok(Vec::new());
        }
        let inquiry = &Inquiry::of(&task.task, task.reveal.salt).0;
        let (folder, (sender, answers)) = (self.folder.clone(), mpsc::sync_channel(0));

        // A thread for each endpoint, so that one which hangs makes no other late.
        std::thread::scope(|scope| {
            for (url, manifests) in &awaited {
                let sender = sender.clone();
                scope.spawn(move || {
                    let mut calls = manifests.iter().map(|m| (m, call(key, url, m, inquiry)));
                    calls.try_for_each(|answer| sender.send(answer).ok())
                });
            }
            drop(sender);
            let mut failures = Vec::new();
            for (Manifest { client, .. }, answer) in answers {
                let record = |own: Certified| self.append(key, |batch| own.record(batch, &folder));
                match answer.map(record) {
                    Ok(Ok(_)) => {}
                    Err(error) | Ok(Err(error @ Error::Refused(_))) => {
                        failures.push(as_line(&format!("The endpoint of `{client}`: {error}")));
                    }
                    Ok(Err(error)) => return Err(error),
                }
            }
            Ok(failures)
        })
    }
}

fn call(key: &SecretKey, url: &str, manifest: &Manifest, inquiry: &Inquiry) -> Result<Certified> {
    let Manifest { card, client, artifact, .. } = manifest.clone();
    let call = key.sign(Call { card, client, artifact, inquiry: inquiry.clone() });
    send(&agent(url)?, url, ROUTE, &to_json(&call))
}
