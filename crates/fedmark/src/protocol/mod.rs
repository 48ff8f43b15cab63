//! The rules of a ledger's rounds: commit, submit, reveal, value, settle, dispute, amend.
//!
//! `entry` and `messages` are what a ledger holds, and `state` has the rule that each entry must obey.
//!
//! # Format 1
//!
//! `ledger.sqlite` has the `application_id` `FMRK`, the format as its `user_version`, and two tables:
//! `entries(position, body, hash)` and `checkpoints(size, note)`. Each change adds its entries and one
//! checkpoint over them in one transaction. The files beside the ledger are written after that.
//!
//! - A **body** is RFC 8785 JSON with `index` (its position, from 0), `time`, `salt`, `kind` and `data`.
//!   Numbers that may pass 2⁵³ are strings. Bodies are the leaves of an RFC 9162 Merkle tree with SHA-256,
//!   and `hash` is the leaf hash.
//! - A **note** is a C2SP `tlog-checkpoint` over the first `size` leaves, signed with the operator's Ed25519
//!   key. The key's name is the note's first line, which is the ledger's name.
//! - A **receipt** is JSON with an entry's `index`, its body as `entry`, an inclusion `proof`, and a note as
//!   `checkpoint`.
//! - To **hash or sign** a value for a purpose, take `fedmark/v1/PURPOSE`, a line feed, and the value's
//!   RFC 8785 form. Hashes, keys and signatures are written in hexadecimal.
//! - A **signed message** is `{"body", "key", "signature"}`. Its purpose is its entry's kind, or
//!   `attestation` for the `evidence` of a certificate or a release.
//!
//! | Kind | Signed by | Records |
//! |---|---|---|
//! | `genesis` | | The format, the ledger's name and the operator's first key |
//! | `card` | Operator | The round's terms, windows, auditor, payer and period, the versions of its rules, and salted hashes of its task and seed |
//! | `manifest` | Seller | The card's hash; the artifact's name, type, cost, ε and licence; and a salted hash that binds seller and payload |
//! | `withdrawal` | Seller | The card's hash, and the name and commitment of an artifact that leaves the open round |
//! | `reveal` | | The round, the seed and the salt, whose hash for the purpose `seed` is on the card. It ends submissions |
//! | `certificate` | Seller | The hash of a private corpus's answer, with its evidence |
//! | `rejection` | | An artifact that was left out, and why |
//! | `statement` | | One seller's value, terms, amounts, flags, withheld passages, the hash of its earnings, and its history |
//! | `settlement` | | The round's totals |
//! | `dispute` | Seller | The card's hash, an artifact and a reason |
//! | `verdict` | Auditor | The ruling, any finding, and the hash of any new terms |
//! | `revaluation` | | Those new terms |
//! | `amendment` | | The operator's credit, debit or voiding of a round, with its reason |
//! | `correction` | | One amount that a verdict or an amendment moves |
//! | `release` | Operator | A mean with noise, its spend and its evidence |
//! | `rotation` | Both keys | A change of key: the old key's message as `rotation`, and the new key's signature of the same bytes as `acceptance` |
//!
//! The operator's checkpoints sign them all. `entry.rs` and `messages.rs` give each kind's fields, and the
//! `payment` module the integer rule by which a statement's amounts follow from its terms. That rule stays
//! supported in every version. Replaying the values takes a program with the card's `versions.valuation`.
//!
//! A seller's statement page ends with a proof, which is Base64 of JSON in format 1 (`ledger/extract.rs`).
//! It holds the seller's receipts and its line of `earnings.jsonl`. The hash of that line, in the `statement`
//! entry, is the SHA-256 of `fedmark/v1/earnings`, a line feed, and the line as it was written.

mod amendments;
mod entry;
#[cfg(test)]
mod fuzz;
mod identity;
mod materials;
mod messages;
mod private;
mod session;
mod state;
mod vault;
mod verdicts;

pub use amendments::*;
pub use entry::*;
pub use identity::*;
pub(crate) use materials::*;
pub use messages::*;
pub use private::*;
pub(crate) use session::*;
pub(crate) use state::*;
pub(crate) use vault::*;
pub(crate) use verdicts::*;
