//! What a market can keep from whom.
//!
//! A *release* publishes a mean over a round's sellers with differential privacy, within the budget
//! on the round's card. A *private corpus* stays with its seller, who signs a certificate of the
//! counts from which its passages' scores follow. Both carry evidence from a software signer, which
//! shows who vouches for them and nothing about the machine.
//!
//! # What a certificate tells
//!
//! For each passage, the operator and the auditor get its length, its count of each word of any query, test
//! query or probe, the evidence and probes' wrong answers that it contains, whether it addresses the model,
//! and a fingerprint salted with the card's hash, against which a guess at the whole passage can be tested.
//! They get neither the other words nor the names of files. This is not differential privacy: the operator
//! writes the queries, and so can ask for any word, though only once, since the card commits to the inquiry.
//!
//! The ledger holds only hashes of this, and flags show `(withheld)` for the text. But a statement counts its
//! copies by source, so a seller who offers the same passage learns who holds it. If that seller is open and
//! flagged, the ledger may quote its passage.
//!
//! # What a lying seller could gain
//!
//! The manifest fixes each passage's fingerprint and length before the inquiry is known. Evidence counts only
//! with a hash that takes its text to compute, and where the operator has a passage's text, it uses that. A
//! certificate that fails these checks, or counts more words than a passage has, rejects its artifact. The
//! rest is taken on trust until the auditor inspects the corpus:
//!
//! | A seller could | And gain |
//! |---|---|
//! | Find the inquiry's evidence in a public source, and claim it | The credit for those queries, ahead of all later sellers |
//! | Overstate the counts of its gold passages, or understate the rest | Credit for evidence that would not rank, and no blame for crowding out others |
//! | Overstate the counts of other passages | Lower pay for rivals, whose gold it pushes down |
//! | Deny that a passage addresses the model, or holds a wrong answer | A passage served that would be withheld |
//! | Commit to false fingerprints | No flag for copying |
//! | Send no certificate | The inquiry for nothing, and a round delayed by `answer_seconds` |

mod answer;
mod attest;
mod certificate;
mod inquiry;
mod release;
mod tally;

use std::collections::BTreeMap;

pub use answer::*;
pub(crate) use attest::*;
pub(crate) use certificate::*;
pub(crate) use inquiry::Inquiry;
pub use release::*;

use crate::privacy::Accountant;
use crate::types::Digest;

/// What a round's certificates and releases add up to.
#[derive(Debug, Default)]
pub(crate) struct Book {
    /// The time of the reveal, from which certificates are taken.
    pub(crate) revealed: u64,
    /// The hash of each certified answer, by the place of its artifact's manifest.
    pub(crate) answers: BTreeMap<usize, Digest>,
    /// Each release with the index of its entry.
    pub(crate) releases: Vec<(usize, Attested)>,
    accountant: Accountant,
}
