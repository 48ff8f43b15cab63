//! The rounds of a market among strangers: commit, submit, reveal, value, settle, dispute.
//!
//! [`entry`] and [`messages`] are what the ledger holds, and [`state`] has the rules that each entry
//! must obey. The other modules are what the operator and the auditor do with them.

pub(crate) mod account;
pub(crate) mod entry;
pub(crate) mod extract;
#[cfg(test)]
mod fuzz;
pub(crate) mod identity;
mod local;
pub(crate) mod materials;
pub(crate) mod messages;
pub(crate) mod operator;
pub(crate) mod publish;
pub(crate) mod session;
pub(crate) mod state;
pub(crate) mod vault;
pub(crate) mod verdicts;
pub(crate) mod verify;
