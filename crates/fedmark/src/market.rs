//! A market, and the round that settles it.

use std::path::Path;

use files::Settings;
use shapley::top_k::TopK;

use crate::card::{self, Card};
use crate::error::Result;
use crate::retrieval::Queries;
use crate::round::admit::{Admitted, admit};
use crate::round::{Plan, Round};
use crate::sample::{MARKET_FILE, with_scratch_folder, write_sample};
use crate::settlement::Settlement;

/// A budget, queries and sellers' passages, read and checked.
#[derive(Clone, Debug)]
pub struct Market {
    pub(crate) round: Round,
    warnings: Vec<String>,
}

impl Market {
    /// Reads a market's TOML file, or the `market.toml` of a folder, and all that it names.
    /// Each override is `key.path=value`.
    pub fn open(path: impl AsRef<Path>, overrides: &[&str]) -> Result<Self> {
        let path = path.as_ref();
        let path = if path.is_dir() { &path.join(MARKET_FILE) } else { path };
        let mut settings = Settings::from_file(path)?;
        overrides.iter().try_for_each(|argument| settings.set(argument))?;
        let path = std::path::absolute(path).map_err(|e| files::Error::io(path, "read", &e))?;
        let (card, registry) = card::read(&mut settings, &path.with_file_name(""))?;
        let Card { seed, task, pricing } = card;

        let queries = Queries::read(&task.queries)?;
        let test = task.test.as_deref().map(Queries::read).transpose()?;
        let probes = task.probes.as_deref().map(Queries::read).transpose()?;
        let Admitted { clients, passages, warnings } =
            admit(registry, &settings, &pricing.currency)?;
        let round = Round { pricing, seed, clients, passages, queries, test, probes };
        Ok(Self { round, warnings })
    }

    /// The built-in market of six sellers, among them a copier and a useless one.
    pub fn sample(overrides: &[&str]) -> Result<Self> {
        with_scratch_folder(|folder| Self::open(write_sample(folder)?, overrides))
    }

    /// What looked wrong in the input, without stopping the round.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The clients' names, in the order of commitment.
    pub fn clients(&self) -> impl ExactSizeIterator<Item = &str> {
        self.round.clients.iter().map(|client| client.id.as_str())
    }

    /// The market as a game whose players are the [`clients`](Self::clients). It gives both
    /// coalitions' utilities and exact values, so an estimator can be measured on it.
    pub fn game(&self) -> Result<TopK> {
        self.round.game()
    }

    /// Counts the work of [`settle`](Self::settle), and times a small part of it.
    pub fn plan(&self) -> Result<Plan> {
        self.round.plan()
    }

    /// Values every client and decides the payments. Nothing is written, and the result does not
    /// depend on the number of threads.
    pub fn settle(&self) -> Result<Settlement> {
        self.round.settle()
    }
}
