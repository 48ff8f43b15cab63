//! The rules of a ledger's rounds: commit, submit, reveal, value, settle, dispute, amend.
//!
//! `entry` and `messages` are what a ledger holds, and `state` has the rule that each entry must obey.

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
