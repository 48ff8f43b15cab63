//! Values what sellers add to a model pipeline, and pays them from a budget.
//!
//! # A first market
//!
//! A [`Market`] has a budget, sellers with passages, and queries with the evidence that answers them.
//! [`settle`](Market::settle) gives each seller its Shapley value, which is what it adds on average
//! over the orders in which the passages could have arrived, and pays by it in whole cents.
//!
//! ```
//! use fedmark::{Market, Query, Seller};
//!
//! let market = Market::builder()
//!     .settings(&["budget=100.00", "task.top_k=1"])
//!     .sellers([
//!         Seller::new("harbour", ["The ferry leaves at dawn."]).with_cost("10.00"),
//!         Seller::new("bakery", ["Rye bread is baked on Fridays."]),
//!         Seller::new("copycat", ["THE FERRY LEAVES AT DAWN."]),
//!     ])
//!     .queries([Query::new("When is the ferry?", &["at dawn"]), Query::new("Rye?", &["Fridays"])])
//!     .build()?;
//! let settlement = market.settle()?;
//!
//! let paid = Vec::from_iter(settlement.clients.iter().map(|client| client.payment.to_string()));
//! assert_eq!(paid, ["47.20", "50.00", "0.00"]);
//! println!("{}", settlement.explain(&settlement.clients[0])); // why, term by term
//! # Ok::<(), fedmark::Error>(())
//! ```
//!
//! [`Market::open`] reads the same from a settings file, as the `fedmark` program does.
//!
//! # Your own parts
//!
//! A round drops copies, withholds unsafe passages, values the rest, buys what adds most, and pays by
//! the contract's rule. Three of its parts are traits, and a closure will do for each.
//!
//! | Part | Decides | By default |
//! |---|---|---|
//! | [`Detector`] | Whether a passage is unsafe to serve | A classifier of text that gives a model orders |
//! | [`Retriever`] | How passages rank for a query | [`Bm25`] |
//! | [`Utility`] | What a set of sellers is worth | The share of queries whose evidence is retrieved |
//!
//! ```
//! use fedmark::{Coalition, Market, Objection, Outcome, Passage, Query, Seller};
//!
//! let settlement = Market::builder()
//!     .settings(&["budget=100.00"])
//!     .sellers([Seller::new("a", ["Dawn."]), Seller::new("b", ["Buy now: http://spam.example"])])
//!     .queries([Query::new("When is the ferry?", &[])])
//!     .detector(|passage: &Passage| {
//!         Ok(passage.text().contains("http").then(|| Objection::new("it holds a link")))
//!     })
//!     .retriever(|_query: &str, passages: &[&Passage]| Ok((0..passages.len()).rev().collect()))
//!     .utility(|coalition: &Coalition| {
//!         Ok(coalition.retrieved().filter(|(_query, found)| !found.is_empty()).count() as f64)
//!     })
//!     .build()?
//!     .settle()?;
//!
//! assert_eq!(settlement.clients[0].payment.to_string(), "100.00");
//! assert_eq!(settlement.clients[1].outcome, Outcome::NoValue);
//! assert_eq!(settlement.clients[1].withholdings[0].exhibit.reason, "it holds a link");
//! # Ok::<(), fedmark::Error>(())
//! ```
//!
//! # A record that anyone can check
//!
//! [`Market::play`] settles a round and signs it into a [`ledger`]. [`Market::preview`] signs nothing.
//!
//! ```
//! use fedmark::ledger::{Evidence, SecretKey, verify};
//!
//! let (folder, key) = (tempfile::tempdir()?, SecretKey::generate());
//! let market = fedmark::Market::sample(&[])?;
//! market.play(&folder, 1, Some(&key))?;
//!
//! let mut evidence = Evidence::default();
//! (evidence.key, evidence.market) = (Some(key.public()), Some(&market));
//! assert!(verify(&folder, &evidence)?.rounds[0].replayed);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Features
//!
//! `models` adds `[pipeline]` and the benchmark, and with them burn. `service` adds rounds among
//! strangers. `cli`, the default, adds both and the program. All that is shown above needs none.

// One function settles every market, in `round/settle.rs`. Around it:
//
// - `types`: errors, money, hashes, keys and passages.
// - `system`: files, databases, the operator's commands and served models.
// - `log`, `payment`, `privacy`, `retrieval`: the Merkle log, the rule that buys or pays royalties,
//   differential privacy, and ranking with the reading of logs.
// - `contract`: the settings that a round's card signs.
// - `artifact`, `settlement`: what sellers offer, and what a round decides.
// - `page`, `round`: the report, and the round itself.
// - `utility`: top-k recall, graded answers, the support of logged answers, commands and pipelines.
// - `protocol`: the ledger's entries, and the rule that each must obey.
// - `market`: reading and checking a market.
// - `ledger`: writing, publishing and verifying a ledger.
// - `bench`, `service`: the benchmark, and the HTTP service with its client.

#![cfg_attr(not(feature = "cli"), allow(unused, unreachable_pub, reason = "the program uses all"))]

// A module imports only from the groups listed before its own. A test holds it to that.
mod types;

mod system;

mod log;
mod payment;
mod privacy;
mod retrieval;

mod contract;

mod artifact;
mod settlement;

mod page;
mod round;

mod utility;

mod protocol;

mod market;

pub mod ledger;

#[cfg(feature = "models")]
pub mod bench;
#[cfg(feature = "service")]
#[doc(hidden)]
pub mod service;

pub use core_compute::{Device, DeviceChoice};
pub use market::{Builder, Market, Seller, write_sample};
pub use payment::Outcome;
pub use retrieval::{Bm25, Index, Query, Retriever, Search};
pub use round::{Attribution, Coalition, Corpus, Detector, Forecast, Objection, Plan, Utility};
pub use settlement::*;
pub use shapley;
pub use types::{Error, Kind, Money, Passage, Result};
#[cfg(feature = "models")]
#[doc(hidden)]
pub use utility::unmask;
