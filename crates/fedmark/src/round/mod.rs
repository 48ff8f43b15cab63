//! The steps of a round, in order: admit, screen, value, then score, select and pay, then record.
//! Only the first reads and only the last writes; [`Round::settle`] is all that lies between.

pub(crate) mod admit;
mod carriers;
mod commanded;
mod corpus;
mod credit;
mod earnings;
mod graded;
mod hooks;
mod input;
mod locate;
mod lots;
mod near;
pub(crate) mod offer;
pub(crate) mod payment;
mod plan;
pub(crate) mod pricing;
pub(crate) mod record;
mod risk;
mod screen;
mod seats;
mod serving;
mod settle;
mod shared;
mod slices;
mod staged;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use corpus::Corpus;
pub(crate) use hooks::{Hooks, Outside, Stop};
pub(crate) use input::{Client, Passage, Round};
pub use plan::Plan;
#[cfg(feature = "service")]
pub(crate) use risk::addresses_the_model;
pub(crate) use serving::Serving;
