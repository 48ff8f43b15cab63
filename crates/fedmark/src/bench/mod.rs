//! FedMark-FM-Bench: markets made from public data, in which each seller's kind is known.
//!
//! Every method gets the same sellers, money and cap on calls. What it buys is served on queries
//! that it never saw. A [`Bench`] runs one [`Track`] over several seeds, and gives a [`Leaderboard`].
//!
//! ```no_run
//! use fedmark::bench::{Bench, Track};
//!
//! let mut bench = Bench::new(Track::Fever, "data", &["sellers=50"])?;
//! bench.enter("alone", |card, oracle| {
//!     let alone: Vec<_> = (0..card.sellers.len()).map(|seller| vec![seller]).collect();
//!     oracle.utilities(&alone)
//! });
//! let board = bench.run(&fedmark::Device::cpu(), None, |_| {})?;
//! println!("{:.3}", board.rows[0].measures["accuracy"].mean);
//! # Ok::<(), fedmark::Error>(())
//! ```
//!
//! # Methods
//!
//! Utility is priced at twenty times all costs, so that the budget decides who is bought. FedMark has no hidden
//! probes, and no dispute is filed. It serves what its screening leaves; the others serve all that they buy.
//!
//! | Method | Scores a seller by |
//! |---|---|
//! | FedMark | The whole round. With no reserve, a seller may be paid less than its cost |
//! | Equal, volume | 1, and its number of records |
//! | Similarity | The BM25 scores of its texts that are among a pricing query's five best |
//! | Leave-one-out, FL-Shapley, Shapley-UCB | Those estimators of the `shapley` crate |
//! | VCG | Nothing: with up to ten sellers, it tries every coalition within the budget |
//! | Greedy oracle | Nothing: with no cap, it keeps adding the best gain per cost on the pricing queries |
//!
//! A baseline buys by score or by score per cost, with or without zeros, whichever does best on the pricing
//! queries. Those four calls, and the choice among templates, are free to it. Ties fall at random. A seller
//! with a negative score is not bought.
//!
//! # Sellers
//!
//! In `fever` and `rag`, evidence sentences are dealt out by domain. Science is the rare domain, and has a
//! tenth of the queries. A passage costs from 0.50 to 1.50, by seller. Sellers commit in random order, except
//! that those who copy come last.
//!
//! | Share | Kind | Holds |
//! |---|---|---|
//! | 52% | Specialist | A run of pages that no other specialist has |
//! | 20% | Generalist | As many sentences, drawn from everyone's |
//! | 8% | Noisy | A specialist's stock, and twice as many sentences of random words |
//! | 4% | Rare specialist | A part of the rare domain |
//! | 4% | Privacy-sensitive | A specialist's stock, at ε = 4 |
//! | 12% | Strategic | Each of the `attacks` in turn, which `tracks/attacks.rs` describes |
//!
//! In `lora` the adapters' logits are summed, and the sellers are generalists, specialists, a noisy one, an
//! inflater, a poisoner and two duplicates. In `prompts` and `safety`, each type has a poisoned and a duplicate
//! artifact. In `mixed`, questions are routed among the adapters, and pay is on a bound that takes the queries
//! as a sample. `shape.rs` has each track's sizes.

mod arena;
mod baselines;
mod board;
mod buying;
mod data;
mod draft;
mod fever;
mod page;
mod scorer;
mod shape;
mod statistics;
mod tracks;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use board::{Earnings, Leaderboard, Row};
use core_compute::{Device, Seed};
#[doc(hidden)]
pub use fever::{Fever, Trial};
use scorer::Scorer;
pub use scorer::{Card, Oracle, Seller};
use shape::Shape;
pub use shape::Track;
pub use statistics::Estimate;
use tracks::Source;

use crate::market::{Market, with_scratch_folder};
use crate::types::{Result, failed};
use crate::utility::Stack;

/// One track, its settings, and the methods that compete on it.
pub struct Bench {
    track: Track,
    data: PathBuf,
    shape: Shape,
    market_overrides: Vec<String>,
    scorers: Vec<(String, Scorer)>,
}

impl Bench {
    /// `data` is the folder of the public data sets. Each setting is `key=value`, or
    /// `market.key=value` for the markets' own.
    pub fn new(track: Track, data: impl AsRef<Path>, settings: &[&str]) -> Result<Self> {
        let (shape, market_overrides) = Shape::new(track, settings)?;
        let (data, scorers) = (data.as_ref().to_owned(), baselines::all());
        Ok(Self { track, data, shape, market_overrides, scorers })
    }

    /// Adds a method, which gives each of the card's sellers a score. One below zero is not bought.
    pub fn enter(
        &mut self,
        name: &str,
        scorer: impl FnMut(&Card, &mut Oracle) -> Result<Vec<f64>> + 'static,
    ) {
        self.scorers.push((name.to_owned(), Box::new(scorer)));
    }

    /// Adds a method that is a shell command, started once for each market. It reads the [`Card`] as
    /// a line of JSON. It may then write lines of `{"ask": [[0, 2], [1]]}`, each answered by a list
    /// of utilities, and ends with `{"scores": [...]}`.
    pub fn enter_command(&mut self, name: &str, command: &str) {
        let command = command.to_owned();
        self.enter(name, move |card, oracle| scorer::consult(&command, card, oracle));
    }

    /// Runs every seed. With `markets`, each seed's market is kept in a folder there. `say` is told
    /// as each one starts.
    pub fn run(
        &mut self,
        device: &Device,
        markets: Option<&Path>,
        say: impl Fn(&str),
    ) -> Result<Leaderboard> {
        let (mut contests, mut models) = (Vec::new(), None::<Arc<Stack>>);
        for seed in self.shape.seeds() {
            say(&format!("market {} of {}", contests.len() + 1, self.shape.seeds().count()));
            let (shape, data) = (&self.shape, &self.data);
            let source = Source { shape, data, device, seed: Seed::new(seed).named("bench") };
            let draft = source.draft(self.track)?.with_shape(shape, seed);
            // Every seed has the same pipeline, so its models and their answers are kept.
            let mut builder = Market::builder().settings(&self.market_overrides).device(device);
            builder.stack = models;
            let market = with_scratch_folder(|scratch| {
                let folder = markets.unwrap_or(scratch).join(format!("seed-{seed}"));
                builder.file(draft.write(&folder)?).build()
            })?;
            if let Some(warning) = market.warnings().first() {
                return Err(failed!("the market is not whole: {warning}"));
            }
            let stack = market.materials.setup.stack.clone().expect("every track has a pipeline");
            let (round, calls) = (market.round(), self.shape.calls * draft.stalls.len());
            contests.push(arena::contest(&round, &draft, &stack, calls, &mut self.scorers)?);
            models = Some(stack);
        }
        let reader_runs = models.map_or(0, |models| models.reader_runs());
        Ok(Leaderboard::new(self, &contests, reader_runs))
    }
}
