//! The model pipeline that sellers improve, and how well it does with a given supply.
//!
//! ```text
//! question → guard → retrieval → template and demonstrations → reader, adapters, update → answer
//!                  ↘ drafts → reward model ↗
//! ```
//!
//! A [`Recipe`] says what the stages are, a [`Stack`] holds their models, and a [`Pipeline`] puts an
//! [`Exam`] through them. Nothing here knows of sellers or money.

mod adapters;
mod agent;
mod features;
mod good;
mod logistic;
mod marks;
mod questions;
mod reader;
mod recipe;
mod serve;
mod stack;
mod template;
#[cfg(test)]
mod tests;
pub(crate) mod update;

pub(crate) use features::Features;
pub(crate) use good::{Case, Example, Good, Lot, Pair};
pub(crate) use marks::{FOLDS, Mark, Marks, Parts};
pub(crate) use questions::{Exams, Question};
pub(crate) use recipe::{Recipe, Retriever};
pub(crate) use serve::{Exam, Pipeline, Supply};
pub(crate) use stack::{Stack, locked, say};
pub(crate) use template::Template;
