//! A market's settings as they are written, and as checked.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use files::{Decimal, Settings};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::{Builder, MARKET_FILE, refuse_conflicts};
use crate::contract::{
    Contract, Grading, Outside, Part, Players, Ranking, Recipe, RetrieverKind, Valuing,
};
use crate::contract::{WrittenPayment, WrittenRisk};
use crate::privacy::{PrivacyTerms, WrittenPrivacy};
use crate::retrieval::LogSettings;
use crate::system::{Shell, absolute};
use crate::types::{Currency, Days, Kind, Result, require_line};
use crate::utility::Setup;

/// A market's checked settings. Paths are absolute.
pub(super) struct Checked {
    pub(super) seed: u64,
    pub(super) task: TaskSettings,
    pub(super) contract: Contract,
    pub(super) rules: Rules,
    pub(super) privacy: PrivacyTerms,
    pub(super) setup: Setup,
    pub(super) listings: Listings,
    /// The folder that the artifacts must lie in.
    pub(super) root: PathBuf,
    pub(super) log: LogSettings,
    pub(super) period: Option<Days>,
    pub(super) zone: TimeZone,
}

const EMBEDDER: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// `[period]`.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct WrittenPeriod {
    /// The first day, such as `2026-10-01`.
    from: Option<String>,
    /// The last day, inclusive.
    to: Option<String>,
    /// The time zone, such as `"Europe/Oslo"`. By default UTC.
    zone: Option<String>,
}

impl WrittenPeriod {
    fn check(self, settings: &Settings) -> files::Result<(Option<Days>, TimeZone)> {
        let zone = self.zone.map_or(Ok(TimeZone::UTC), |name| TimeZone::get(&name));
        let zone = zone.map_err(|_| {
            settings.error("period.zone", "name a time zone such as \"Europe/Oslo\"")
        })?;
        if self.from.is_none() && self.to.is_none() {
            return Ok((None, zone));
        }
        let day = |key, day: Option<String>| {
            let day = day.filter(|own| own.len() == 10).and_then(|own| own.parse::<Date>().ok());
            day.ok_or_else(|| settings.error(key, "give a day such as 2026-10-01"))
        };
        let (from, to) = (day("period.from", self.from)?, day("period.to", self.to)?);
        settings.require(
            from <= to,
            "period.to",
            "it comes before `period.from`; give the last day",
        )?;
        Ok((Some(Days { from, to }), zone))
    }
}

/// `[round]`.
#[derive(Clone, Debug, Deserialize, SmartDefault)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rules {
    /// The payer as shown on statements: a legal name, and any address or tax number.
    pub(crate) payer: Option<String>,
    /// Where a seller sends a dispute, such as an e-mail address.
    pub(crate) contact: Option<String>,
    /// The auditor's `.pub` file, which `fedmark open` requires.
    pub(crate) auditor: Option<PathBuf>,
    /// The licences that an artifact may have. By default, any.
    pub(crate) licences: Vec<String>,
    /// How long submissions stay open; `fedmark close` is refused until then. By default, until
    /// `close`.
    pub(crate) submission_seconds: Option<u32>,
    /// How long after settlement a seller may dispute.
    #[default(14 * 24 * 3600)]
    pub(crate) dispute_seconds: u32,
}

#[derive(Clone, Debug, Deserialize, SmartDefault)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TaskSettings {
    /// The queries on which sellers are valued. Omit it with `[pipeline.agent]`.
    pub(crate) queries: Option<PathBuf>,
    /// Queries that are scored for the report but do not affect payment.
    pub(crate) test: Option<PathBuf>,
    /// Queries hidden from sellers, used only to flag them.
    pub(crate) probes: Option<PathBuf>,
    /// How many passages are retrieved, from 1 to 100.
    #[default(5)]
    pub(crate) top_k: usize,
    /// The most characters per passage when documents are split: 100 to 100,000, by default 1,000.
    /// 0 keeps each document, or text file of a folder, whole.
    passage_size: Option<usize>,
    /// How passages are ranked.
    #[default(RetrieverKind::Bm25)]
    retriever: RetrieverKind,
    /// The sentence-transformers model for `dense` and `hybrid`: a Hugging Face name or folder, by
    /// default all-MiniLM-L6-v2.
    embedder: Option<String>,
    /// A [log](logs.md) of what your own search system retrieved.
    pub(crate) candidates: Option<PathBuf>,
    /// A shell command that [scores coalitions](market.md) with your own pipeline.
    command: Option<String>,
    /// The most coalitions that `command` or your own utility scores: by default 26 per player (20
    /// for royalties), plus 2.
    pub(super) calls: Option<usize>,
    /// Seconds that `command` or `answers.command` has for one answer, by default 3,600.
    timeout: Option<NonZeroU32>,
}

impl TaskSettings {
    pub(super) fn query_files(&self) -> [Option<&Path>; 3] {
        [&self.queries, &self.test, &self.probes].map(Option::as_deref)
    }
}

/// One row of the registry of artifacts.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listing {
    pub(crate) client: String,
    #[serde(default, rename = "type")]
    pub(crate) kind: Kind,
    pub(crate) path: Option<PathBuf>,
    pub(crate) cost: Option<Decimal>,
    /// The least that the client is paid in royalties.
    pub(crate) minimum: Option<Decimal>,
    /// ε.
    pub(crate) privacy: Option<Decimal>,
    pub(crate) owner: Option<String>,
    pub(crate) public: Option<bool>,
    #[serde(alias = "license")]
    pub(crate) licence: Option<String>,
    /// In place of a path, for a seller in memory.
    #[serde(skip)]
    pub(crate) passages: Option<Vec<String>>,
}

pub(crate) enum Listings {
    File(PathBuf),
    Tables(Vec<Listing>),
}

/// The file as written. `A` is a path or a list of tables; an untagged enum would hide which key
/// of a table is at fault.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Written<A> {
    /// The most that a round pays, such as `"1000.00"`.
    #[cfg_attr(test, schemars(with = "String"))]
    budget: Decimal,
    /// The ISO 4217 code, which sets the number of decimals. By default `"EUR"`.
    currency: Option<String>,
    /// Part of the round's random seed, which picks the hash functions that find near-copies.
    #[serde(default)]
    seed: u64,
    /// A file of records that [lists what sellers offer](market.md), or `[[artifacts]]` tables.
    artifacts: Option<A>,
    /// The folder that must contain every artifact. By default the market file's folder, or the
    /// artifact list's if that lies elsewhere.
    root: Option<PathBuf>,
    /// The queries, and how passages are retrieved for them.
    #[serde(default)]
    task: TaskSettings,
    /// How [the log](logs.md) in `task.candidates` is read.
    #[serde(default)]
    log: LogSettings,
    /// The days that are paid for. Log entries from other days are left out.
    #[serde(default)]
    period: WrittenPeriod,
    /// A [whole pipeline](pipeline.md), for artifacts of any type.
    pipeline: Option<Recipe>,
    /// Values sellers by [grading a served model's answers](market.md).
    answers: Option<Grading>,
    /// How Shapley values are computed.
    #[serde(default)]
    value: Valuing,
    /// The [payment rule](payment.md). The default weights are the paper's, or 0 for royalties.
    #[serde(default)]
    payment: WrittenPayment,
    /// [Screening](market.md): which passages are withheld and which sellers are flagged.
    #[serde(default)]
    risk: WrittenRisk,
    /// The payer, and the rules of [served rounds](../how-to/rounds.md).
    #[serde(default)]
    round: Rules,
    /// [Private corpora](privacy.md). `fedmark run` uses only `[privacy.release]`.
    #[serde(default)]
    privacy: WrittenPrivacy,
}

/// Reads the market's `file`, if it has one, and checks its settings beside what is `given` in code.
pub(super) fn read_settings(file: Option<&Path>, given: &Builder) -> Result<(Settings, Checked)> {
    let file = file.map(|path| if path.is_dir() { path.join(MARKET_FILE) } else { path.into() });
    let unnamed = || Settings::from_toml("the market", "");
    let mut settings = file.as_ref().map_or_else(unnamed, Settings::from_file)?;
    given.overrides.iter().try_for_each(|argument| settings.set(argument))?;
    let folder = absolute(&file.unwrap_or(MARKET_FILE.into()))?.with_file_name("");

    settings.resolve_paths(&["artifacts", "artifacts.*.path", "root"]);
    settings.resolve_paths(&["answers.store", "round.auditor", "log.sources"]);
    settings.resolve_if_exists(&["task.embedder"]);
    settings.resolve_paths(&["task.queries", "task.test", "task.probes", "task.candidates"]);
    Recipe::resolve_paths(&mut settings);
    settings.keep_as_typed(&["budget", "artifacts.*.cost", "artifacts.*.minimum"]);
    settings.keep_as_typed(&["payment.utility_price", "payment.term_price", "payment.cost_floor"]);
    let checked = match settings.table().get("artifacts").is_some_and(|value| value.is_str()) {
        true => check(&settings, folder, given, Listings::File)?,
        false => check(&settings, folder, given, Listings::Tables)?,
    };
    refuse_conflicts(&checked, &settings, given)?;
    Ok((settings, checked))
}

fn check<A: serde::de::DeserializeOwned>(
    settings: &Settings,
    folder: PathBuf,
    given: &Builder,
    listings: fn(A) -> Listings,
) -> Result<Checked> {
    let written: Written<A> = settings.parse()?;
    let Written { mut task, mut value, pipeline: recipe, seed, round: rules, mut log, .. } =
        written;
    for path in [
        &mut task.queries,
        &mut task.test,
        &mut task.probes,
        &mut task.candidates,
        &mut log.sources,
    ] {
        path.take_if(|path| path == Path::new(""));
    }
    let players = settings.table().get("value").and_then(|table| table.get("players"));
    if written.answers.is_some() && players.is_none() {
        value.players = Players::Clients;
    }
    let currency = Currency::new(written.currency.as_deref().unwrap_or("EUR"));
    let is_code = !currency.code.is_empty() && currency.code.chars().all(char::is_alphanumeric);
    settings.require(is_code, "currency", "write a code such as \"EUR\"")?;
    let top_k = task.top_k;
    settings.require_within("task.top_k", top_k, 1..=shapley::top_k::MAX_K)?;
    let payment = written.payment.check(settings, &currency, written.budget)?;
    let (risk, privacy) = (written.risk.check(settings)?, written.privacy.check(settings)?);
    let (period, zone) = written.period.check(settings)?;
    let sizes = [
        ("task.passage_size", task.passage_size.filter(|&size| size > 0), 100),
        ("log.sample", log.sample, 2),
    ];
    for (key, size, least) in sizes {
        size.iter().try_for_each(|&size| settings.require_within(key, size, least..=100_000))?;
    }
    for (key, text) in [("round.payer", &rules.payer), ("round.contact", &rules.contact)] {
        require_line("text", text.as_deref().unwrap_or_default())
            .map_err(|why| settings.error(key, why))?;
    }
    recipe.iter().try_for_each(|recipe| recipe.check(settings))?;
    let grading = written.answers.map(|own| own.check(settings, &folder, top_k)).transpose()?;

    let own = [given.utility.is_some(), given.retriever.is_some(), !given.detectors.is_empty()];
    let parts = [Part::Utility, Part::Retriever, Part::Detector].into_iter().zip(own);
    let custom = parts.filter_map(|(part, is_own)| is_own.then_some(part)).collect();
    let outside = match task.command.is_some() || given.utility.is_some() {
        true => Some(Outside::Command { calls: task.calls }),
        false
            if grading.is_none()
                && task.candidates.is_some()
                && task.queries.is_none()
                && given.queries[0].is_empty() =>
        {
            Some(Outside::Support)
        }
        false => grading.as_ref().map(|grading| Outside::Answers(grading.public().into())),
    };
    let pipeline = recipe.as_ref().map(|recipe| Box::new(recipe.public()));
    let is_dense = task.retriever != RetrieverKind::Bm25;
    settings.require(
        is_dense || task.embedder.is_none(),
        "task.embedder",
        "set `task.retriever` to \"dense\" or \"hybrid\" too",
    )?;
    let embedder = task.embedder.take().unwrap_or(EMBEDDER.into());
    let own_ranking = is_dense.then_some(Ranking { retriever: task.retriever, embedder });
    let (ranking, passage_size) = (own_ranking.as_ref().map(Ranking::public), task.passage_size);
    let contract = Contract {
        currency,
        top_k,
        value,
        payment,
        risk,
        pipeline,
        outside,
        custom,
        ranking,
        passage_size,
    };

    let listings = written.artifacts.map_or(Listings::Tables(Vec::new()), listings);
    // A registry that the operator keeps elsewhere takes the sellers' folder with it.
    let beside = if let Listings::File(path) = &listings { path.parent() } else { None };
    let root = written
        .root
        .unwrap_or(beside.filter(|own| !is_under(own, &folder)).unwrap_or(&folder).into());
    let timeout = task.timeout.map(|seconds| Duration::from_secs(seconds.get().into()));
    let shell = Shell { folder, timeout: timeout.unwrap_or(Shell::default().timeout) };
    let setup = Setup {
        recipe,
        grading,
        command: task.command.take(),
        shell,
        ranking: own_ranking,
        ..Setup::default()
    };
    Ok(Checked { seed, task, contract, rules, privacy, setup, listings, root, log, period, zone })
}

/// Whether `inner` is `outer` or lies in it, once links and `..` are followed.
fn is_under(inner: &Path, outer: &Path) -> bool {
    let real = inner.canonicalize().ok().zip(outer.canonicalize().ok());
    real.is_some_and(|(inner, outer)| inner.starts_with(outer))
}

#[cfg(all(test, feature = "models"))]
mod tests {
    use test_support::{assert_manual_has, schema, tables};

    #[test]
    fn the_manual_has_every_setting() {
        assert_manual_has(
            "reference/market-settings.md",
            &tables("", &schema::<super::Written<String>>()),
        );
    }
}
