//! A market, and the round that settles it.

use std::path::Path;

use files::Settings;
use shapley::top_k::TopK;

use crate::card::{self, Checked, Rules};
use crate::error::Result;
use crate::ledger::PublicKey;
use crate::privacy::terms::Terms;
use crate::protocol::materials::{Materials, Task};
use crate::retrieval::Queries;
use crate::round::admit::{Admitted, Scope, admit};
use crate::round::{Plan, Round};
use crate::sample::{MARKET_FILE, with_scratch_folder, write_sample};
use crate::settlement::Settlement;

/// A budget, queries and sellers' passages, read and checked.
#[derive(Clone, Debug)]
pub struct Market {
    /// As it would be valued with no earlier round.
    pub(crate) round: Round,
    pub(crate) materials: Materials,
    pub(crate) public: Vec<String>,
    pub(crate) rules: Rules,
    pub(crate) privacy: Terms,
    /// Only a round among strangers needs one, so its error waits until then.
    auditor: files::Result<std::path::PathBuf>,
    warnings: Vec<String>,
}

impl Market {
    /// Reads a market's TOML file, or the `market.toml` of a folder, and all that it names.
    /// Each override is `key.path=value`.
    pub fn open(path: impl AsRef<Path>, overrides: &[&str]) -> Result<Self> {
        Self::read(path.as_ref(), overrides, Scope::All)
    }

    /// Like [`open`](Self::open), for a round whose sellers will submit their own artifacts. Of
    /// those listed, if any are, only the public ones are read.
    pub fn tender(path: impl AsRef<Path>, overrides: &[&str]) -> Result<Self> {
        let market = Self::read(path.as_ref(), overrides, Scope::Public)?;
        market.auditor().map(|_| market)
    }

    fn read(path: &Path, overrides: &[&str], scope: Scope) -> Result<Self> {
        let path = if path.is_dir() { &path.join(MARKET_FILE) } else { path };
        let mut settings = Settings::from_file(path)?;
        overrides.iter().try_for_each(|argument| settings.set(argument))?;
        let path = std::path::absolute(path).map_err(|e| files::Error::io(path, "read", &e))?;
        let (card, registry) = card::read(&mut settings, &path.with_file_name(""))?;
        let Checked { seed, task, pricing, rules, privacy } = card.clone();

        let queries = Queries::read(&task.queries)?;
        let test = task.test.as_deref().map(Queries::read).transpose()?;
        let probes = task.probes.as_deref().map(Queries::read).transpose()?;
        let Admitted { offers, owners, public, warnings } =
            admit(registry, &settings, &card, scope)?;
        let materials = Materials { task: Task { queries, test, probes, owners }, offers };
        let round = materials.round((&pricing, seed, &public), &[]);
        let auditor = rules.auditor.clone().ok_or_else(|| {
            settings.error("round.auditor", "name the `.pub` file of whoever decides disputes")
        });
        Ok(Self { round, materials, public, rules, privacy, auditor, warnings })
    }

    pub(crate) fn auditor(&self) -> Result<PublicKey> {
        PublicKey::read(self.auditor.clone()?)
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
