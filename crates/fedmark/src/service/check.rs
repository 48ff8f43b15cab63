//! What a seller can learn of an artifact before sending it.

use std::sync::Arc;

use core_compute::Device;
use itertools::Itertools;
use serde::Serialize;

use super::{Artifact, Client};
use crate::ledger::now;
use crate::market::Market;
use crate::protocol::Materials;
use crate::round::{Corpus, Task};
use crate::settlement::{Servable, Withheld};
use crate::types::{Digest, Result, as_line, require, to_json};
use crate::utility::Setup;

/// Room in a request for the manifest and its signature.
const MANIFEST_BYTES: usize = 1024;

/// An artifact that would be accepted, as it would be read. It prints as a summary.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Review {
    /// The name that it would go by.
    pub artifact: String,
    /// Roughly the size of its submission.
    pub bytes: usize,
    /// The passages that would be valued.
    pub passages: Vec<Servable>,
    /// How many more only repeat those.
    pub copies: usize,
    /// The passages that screening would withhold, as far as that can be told without the round's queries and rivals.
    pub withheld: Vec<Withheld>,
    /// The files and records that would be left out.
    pub left_out: Vec<String>,
}

impl Artifact {
    /// Reads and screens it here, and sends nothing. With a `service`, that is by the terms of a `round`, by
    /// default the latest, and otherwise by the default terms. What would be refused is an error.
    pub fn check(&self, service: Option<&Client>, round: Option<usize>) -> Result<Review> {
        let card =
            service.map(|service| service.notice(round)).transpose()?.map(|notice| notice.card);
        if let Some((service, card)) = service.zip(card.as_ref()) {
            let is_open = card.round == service.head.rounds
                && !service.head.settled
                && card.closes.is_none_or(|time| now() < time);
            require!(
                is_open,
                Late,
                "round {} takes no more submissions; wait for the next",
                card.round
            );
        }
        let contract =
            card.as_ref().map_or_else(Market::usual_contract, |card| Ok(card.pricing.clone()))?;
        let (offer, left_out) = self.offer(&contract, card.as_ref())?;
        let bytes = MANIFEST_BYTES
            + if self.private { 0 } else { to_json(&offer.payload(Digest([0; 32]))).len() };
        let most = service.map_or(usize::MAX, |service| service.head.max_bytes);
        require!(
            bytes <= most,
            TooLarge,
            "this is {bytes} bytes, and the service takes {most}; split it"
        );

        let (artifact, task, mut setup) =
            (offer.artifact.clone(), Arc::new(Task::default()), Setup::default());
        setup.load(&contract, &Device::cpu())?;
        let materials = Materials { parts: setup.parts(&task), task, offers: vec![offer], setup };
        let round = materials.round(&contract, 0, &[], |_| Default::default(), &[]);
        let corpus = Corpus::screen(&round)?;
        let withheld = corpus.withheld.iter().map(|own| own.1.clone()).collect();
        Ok(Review {
            artifact,
            bytes,
            passages: corpus.servable(&[true]),
            copies: corpus.copies.len(),
            withheld,
            left_out,
        })
    }
}

impl std::fmt::Display for Review {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { artifact, bytes, passages, copies, withheld, left_out } = self;
        left_out.iter().try_for_each(|note| writeln!(f, "{}", as_line(note)))?;
        withheld.iter().try_for_each(|own| {
            writeln!(f, "withheld {}", as_line(own.exhibit.lines().join(" ").trim()))
        })?;
        let files = passages.iter().unique_by(|own| &own.file).count();
        write!(f, "`{artifact}` can be submitted, in about {} kB.", bytes.div_ceil(1000))?;
        if !passages.is_empty() || !withheld.is_empty() {
            let (count, withheld) = (passages.len(), withheld.len());
            write!(
                f,
                " Files: {files}. Passages: {count}, not counting {copies} repeated and {withheld} withheld."
            )?;
        }
        write!(f, " Nothing was sent.")
    }
}
