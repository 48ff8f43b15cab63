//! What a market can keep from whom.
//!
//! A *release* publishes a mean over a round's sellers with differential privacy, within the budget
//! on the round's card. A *private corpus* stays with its seller, who signs a certificate of the
//! counts from which its passages' scores follow. Both carry evidence from a software signer, which
//! shows who vouches for them and nothing about the machine.
//!
//! ```
//! use fedmark::ledger::{Ledger, SecretKey};
//! use fedmark::privacy::{Function, Request};
//!
//! let (folder, key) = (tempfile::tempdir()?, SecretKey::generate());
//! fedmark::Market::sample(&["privacy.release.max_epsilon=0.8"])?.play(&folder, 1, Some(&key))?;
//!
//! let mut ledger = Ledger::open(&folder)?;
//! let request = Request::new(Function::MeanCost);
//! assert_eq!(ledger.release(&key, &request)?.release.spend.unwrap().epsilon, 0.5);
//! assert!(ledger.release(&key, &request).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod accountant;
#[cfg(feature = "service")]
pub(crate) mod answer;
pub(crate) mod attest;
pub(crate) mod certificate;
pub(crate) mod inquiry;
mod noise;
mod release;
mod tally;
pub(crate) mod terms;

use std::collections::BTreeMap;

pub(crate) use accountant::gaussian_scale;
pub use accountant::{Mechanism, Spend};
#[cfg(feature = "service")]
pub use answer::Disclosure;
pub(crate) use noise::gaussian;
pub use release::{Attested, Function, Release, Request};

use crate::ledger::canonical::Digest;
pub use crate::pipeline::update::unmask;

/// What a round's certificates and releases add up to.
#[derive(Debug, Default)]
pub(crate) struct Book {
    /// The time of the reveal, from which certificates are taken.
    pub(crate) revealed: u64,
    /// The hash of each certified answer, by the place of its artifact's manifest.
    pub(crate) answers: BTreeMap<usize, Digest>,
    /// Each release with the index of its entry.
    pub(crate) releases: Vec<(usize, Attested)>,
    accountant: accountant::Accountant,
}
