//! The contract card: a market's settings as they are written, and as checked.

use std::path::{Path, PathBuf};

use files::{Decimal, Settings};
use serde::{Deserialize, Serialize};
use shapley::top_k::MAX_K;

use crate::error::Result;
use crate::money::Currency;
use crate::round::payment::{COST_WEIGHT_DECIMALS, Policy};

/// The paper's β, in millionths.
const DEFAULT_COST_WEIGHT: i64 = 280_000;

/// A market's checked settings. Paths are absolute.
#[derive(Clone, Debug)]
pub(crate) struct Card {
    pub(crate) currency: Currency,
    pub(crate) seed: u64,
    pub(crate) task: Task,
    pub(crate) players: Players,
    pub(crate) policy: Policy,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    pub(crate) queries: PathBuf,
    pub(crate) test: Option<PathBuf>,
    #[serde(default = "default_top_k")]
    pub(crate) top_k: usize,
}

fn default_top_k() -> usize {
    5
}

/// Who plays the game whose values are paid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Players {
    /// A client's value is the sum over its passages, which no split into several clients changes.
    #[default]
    Passages,
    Clients,
}

/// One row of the registry of artifacts.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listing {
    pub(crate) client: String,
    #[serde(default, rename = "type")]
    pub(crate) kind: Kind,
    pub(crate) path: PathBuf,
    pub(crate) cost: Option<Decimal>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    #[default]
    Retrieval,
    Prompt,
    Demonstrations,
    Adapter,
    Update,
    Preference,
    Safety,
}

/// Where the artifacts are listed, and the folder that they must lie in.
pub(crate) struct Registry {
    pub(crate) listings: Listings,
    pub(crate) root: PathBuf,
}

pub(crate) enum Listings {
    File(PathBuf),
    Tables(Vec<Listing>),
}

/// The file as written. `A` is a path or a list of tables; an untagged enum would hide which key
/// of a table is at fault.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written<A> {
    budget: Decimal,
    currency: Option<String>,
    #[serde(default)]
    seed: u64,
    artifacts: A,
    root: Option<PathBuf>,
    task: Task,
    #[serde(default)]
    value: WrittenValue,
    #[serde(default)]
    payment: WrittenPayment,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenValue {
    players: Players,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenPayment {
    utility_price: Option<Decimal>,
    cost_weight: Option<Decimal>,
    reserve: bool,
}

/// Checks the settings of the market whose file lies in `folder`.
pub(crate) fn read(settings: &mut Settings, folder: &Path) -> Result<(Card, Registry)> {
    settings.resolve_paths(&["artifacts", "artifacts.*.path", "root", "task.queries", "task.test"]);
    settings.keep_as_typed(&["budget", "payment.utility_price", "artifacts.*.cost"]);
    if settings.table().get("artifacts").is_some_and(|artifacts| artifacts.is_str()) {
        check(settings, folder, Listings::File)
    } else {
        check(settings, folder, Listings::Tables)
    }
}

fn check<A: serde::de::DeserializeOwned>(
    settings: &Settings,
    folder: &Path,
    listings: fn(A) -> Listings,
) -> Result<(Card, Registry)> {
    let Written { budget, currency, seed, artifacts, root, mut task, value, payment } =
        settings.parse()?;
    let currency = Currency::new(currency.as_deref().unwrap_or("EUR"));
    if currency.code.is_empty() || !currency.code.chars().all(char::is_alphanumeric) {
        return Err(settings.error("currency", "write a code such as \"EUR\"").into());
    }
    if !(1..=MAX_K).contains(&task.top_k) {
        return Err(settings.error("task.top_k", format!("choose from 1 to {MAX_K}")).into());
    }
    task.test = task.test.filter(|path| path != Path::new(""));

    let money = |key, amount| currency.minor_units(amount).map_err(|m| settings.error(key, m));
    let weight = |weight: Decimal| match weight.scaled(COST_WEIGHT_DECIMALS) {
        Some(weight @ 0..=1_000_000_000) => Ok(weight as i64),
        _ => Err(settings.error("payment.cost_weight", "choose from 0 to 1000, to six decimals")),
    };
    let policy = Policy {
        budget: money("budget", budget)?,
        utility_price: payment
            .utility_price
            .map(|p| money("payment.utility_price", p))
            .transpose()?,
        cost_weight: payment.cost_weight.map_or(Ok(DEFAULT_COST_WEIGHT), weight)?,
        reserve: payment.reserve,
    };

    let listings = listings(artifacts);
    // A registry that the operator keeps elsewhere takes the sellers' folder with it.
    let root = root.unwrap_or_else(|| match &listings {
        Listings::File(path) if !is_under(&path.with_file_name(""), folder) => {
            path.with_file_name("")
        }
        _ => folder.to_owned(),
    });
    Ok((Card { currency, seed, task, players: value.players, policy }, Registry { listings, root }))
}

/// Whether `inner` is `outer` or lies in it, once links and `..` are followed.
fn is_under(inner: &Path, outer: &Path) -> bool {
    matches!((inner.canonicalize(), outer.canonicalize()), (Ok(inner), Ok(outer)) if inner.starts_with(&outer))
}
