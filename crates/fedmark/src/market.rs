//! A market, and the round that settles it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use core_compute::Device;
use files::{Decimal, Settings};
use shapley::top_k::TopK;

use crate::card::{self, Checked, Registry, Rules};
use crate::error::Result;
use crate::ledger::PublicKey;
use crate::pipeline::update::Update;
use crate::pipeline::{Exams, Recipe, Stack};
use crate::privacy::terms::Terms;
use crate::protocol::materials::{Materials, Task};
use crate::retrieval::export::Export;
use crate::retrieval::{Need, Queries};
use crate::round::admit::{Admitted, Scope, admit};
use crate::round::{Plan, Round};
use crate::sample::{MARKET_FILE, with_scratch_folder, write_sample};
use crate::settlement::Settlement;

/// A budget, queries and sellers' artifacts, read and checked.
#[derive(Clone, Debug)]
pub struct Market {
    /// As it would be valued with no earlier round.
    pub(crate) round: Round,
    pub(crate) materials: Materials,
    pub(crate) public: Vec<String>,
    pub(crate) rules: Rules,
    pub(crate) privacy: Terms,
    /// Only a round among strangers needs one, so its error waits until then.
    auditor: files::Result<PathBuf>,
    warnings: Vec<String>,
}

impl Market {
    /// Reads a market's TOML file, or the `market.toml` of a folder, and all that it names.
    /// Each override is `key.path=value`.
    pub fn open(path: impl AsRef<Path>, overrides: &[&str]) -> Result<Self> {
        Self::open_on(&Device::cpu(), path, overrides)
    }

    /// Like [`open`](Self::open), with the pipeline's models on `device`.
    pub fn open_on(device: &Device, path: impl AsRef<Path>, overrides: &[&str]) -> Result<Self> {
        Self::read(path.as_ref(), overrides, Scope::All, |it| Stack::load(it, device).map(Arc::new))
    }

    /// Like [`open`](Self::open), for a round whose sellers will submit their own artifacts. Of
    /// those listed, if any are, only the public ones are read.
    #[doc(hidden)]
    pub fn tender(path: impl AsRef<Path>, overrides: &[&str]) -> Result<Self> {
        let load = |recipe| Stack::load(recipe, &Device::cpu()).map(Arc::new);
        let market = Self::read(path.as_ref(), overrides, Scope::Public, load)?;
        market.auditor().map(|_| market)
    }

    /// Turns a file of private examples into an update for the market at `path`, as JSON to list
    /// among its artifacts. It is clipped, given noise for `epsilon`, and masked.
    #[doc(hidden)]
    pub fn update(
        path: impl AsRef<Path>,
        examples: impl AsRef<Path>,
        epsilon: Decimal,
    ) -> Result<String> {
        let (_, Checked { recipe, .. }, _) = read_card(path.as_ref(), &[])?;
        Update::of_file(recipe.as_ref(), examples.as_ref(), epsilon)
    }

    /// `load` gives a recipe's models.
    pub(crate) fn read(
        path: &Path,
        overrides: &[&str],
        scope: Scope,
        load: impl FnOnce(Recipe) -> Result<Arc<Stack>>,
    ) -> Result<Self> {
        let (settings, card, registry) = read_card(path, overrides)?;
        let Checked { seed, pricing, rules, privacy, recipe, hooks, .. } = card.clone();
        if scope == Scope::Public && (card.task.candidates.is_some() || hooks.command.is_some()) {
            let message = "your own retriever or command cannot see what sellers submit; use `run`";
            return Err(settings.error("task", message).into());
        }
        let is_graded = hooks.grading.is_some();
        let export =
            card.task.candidates.as_ref().map(|it| Export::read(it, is_graded)).transpose()?;
        let (mut task, mut warnings) = read_task(&card, export.as_ref())?;

        let stack = recipe.map(load).transpose()?;
        let kinds = task.kinds(stack.as_deref(), &pricing);
        let Admitted { offers, owners, minimums, public, warnings: more } =
            admit((registry, export), &settings, &card, (&kinds, stack.as_deref()), scope)?;
        (task.owners, task.minimums) = (owners, minimums);
        warnings.extend(more);
        let materials = Materials { task, offers, stack, hooks };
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

    /// The market's retrieval as a game whose players are the [`clients`](Self::clients). It gives both
    /// coalitions' utilities and exact values, so an estimator can be measured on it.
    pub fn game(&self) -> Result<TopK> {
        self.round.game()
    }

    /// Counts the work of [`settle`](Self::settle), and times a small part of it.
    pub fn plan(&self) -> Result<Plan> {
        self.round.plan()
    }

    /// Values every client and decides the payments. Nothing is written but the store of graded
    /// answers, and the result does not depend on the number of threads.
    pub fn settle(&self) -> Result<Settlement> {
        self.round.settle()
    }

    /// On a rank other than the first: evaluates its share of the coalitions that the first asks for.
    #[doc(hidden)]
    pub fn assist(&self) -> Result<()> {
        self.round.assist()
    }

    /// From another thread, ends work on this market and its clones with
    /// [`Error::Interrupted`](crate::Error::Interrupted), before the next request or coalition.
    pub fn interrupt(&self) {
        self.round.hooks.stop.set();
    }
}

fn read_card(path: &Path, overrides: &[&str]) -> Result<(Settings, Checked, Registry)> {
    let path = if path.is_dir() { &path.join(MARKET_FILE) } else { path };
    let mut settings = Settings::from_file(path)?;
    overrides.iter().try_for_each(|argument| settings.set(argument))?;
    let path = std::path::absolute(path).map_err(|e| files::Error::io(path, "read", &e))?;
    let (card, registry) = card::read(&mut settings, &path.with_file_name(""))?;
    Ok((settings, card, registry))
}

/// The queries, and what looked wrong in them.
fn read_task(card: &Checked, export: Option<&Export>) -> Result<(Task, Vec<String>)> {
    let Checked { task, recipe, hooks, .. } = card;
    let exams = recipe.as_ref().map(|recipe| Exams::read(task, recipe)).transpose()?.flatten();
    let is_plain = exams.is_none() && hooks.command.is_none();
    let usual = if is_plain { Need::Evidence } else { Need::Optional };
    let priced = hooks.grading.as_ref().map_or(usual, |grading| grading.need());
    let mut warnings = Vec::new();
    let mut read = |path: &Option<PathBuf>, need| -> Result<Option<Queries>> {
        let Some(path) = path else { return Ok(None) };
        let mut queries = Queries::read(path, need)?;
        if exams.is_some() && queries.used.iter().any(|query| query.weight.is_some()) {
            let message = "a `[pipeline]` counts every query alike; remove `weight`";
            return Err(files::Error::at(path, None, message).into());
        }
        warnings.extend(export.map(|it| it.complete(&mut queries, path)).transpose()?.flatten());
        if need == priced && hooks.grading.is_some() {
            queries.merge_repeats();
        }
        Ok(Some(queries))
    };
    let unlisted = || export.filter(|_| is_plain).map(Export::queries);
    let queries = read(&task.queries, priced)?.or_else(unlisted).unwrap_or_default();
    let (test, probes) = (read(&task.test, priced)?, read(&task.probes, usual)?);
    let rankings = export.map(|export| Arc::new(export.rankings.clone()));
    let (owners, minimums) = Default::default();
    Ok((Task { queries, test, probes, owners, minimums, exams, rankings }, warnings))
}
