//! `fedmark run`: settle a market.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{fs, io};

use fedmark::ledger::{Preview, Record, Rejection, SecretKey, kept_key};
use fedmark::{
    Device, Forecast, Market, Outcome, Plan, Quality, Settlement, Statement, Usage, Utilities,
};
use files::cli::{self, Common, Failure};
use report::counted;

use crate::output::{self, duration, fixed, table};
use crate::{Done, example};

/// The most clients, and the most files that were left out, that are listed on the terminal. The files list them all.
const MAX_LISTED: usize = 20;

/// Value a market's sellers, pay them from its budget, and sign the round into a ledger
#[derive(clap::Args)]
#[command(after_help = example("run my-market/market.toml budget=500.00 --out round-1"))]
pub(crate) struct Arguments {
    /// A market's TOML file, or `sample` for the built-in one
    #[arg(value_name = "sample|FILE")]
    market: PathBuf,
    /// Settings that override the file's
    #[arg(value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Where to record the round; by default a new folder, runs/market-N
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Check the input and estimate the work, without valuing or writing anything
    #[arg(long)]
    dry_run: bool,
    /// Write the round's report and files, but sign nothing into the ledger
    #[arg(long, conflicts_with = "dry_run")]
    preview: bool,
    /// The operator's secret key; by default DIR-operator.key, which the first round creates
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The round's number, for adding a later round to the ledger in --out
    #[arg(long, value_name = "N", default_value = "1", requires = "out")]
    round: NonZeroUsize,
}

/// A market's file or the built-in one, with its warnings shown.
pub(crate) fn open_market(path: &Path, set: &[String], device: &Device) -> fedmark::Result<Market> {
    let builder = Market::builder().settings(set).device(device);
    let builder = if path.as_os_str() == "sample" { builder.sample() } else { builder.file(path) };
    builder.build().map(warn)
}

pub(crate) fn warn(market: Market) -> Market {
    let (files, others): (Vec<_>, Vec<_>) =
        market.warnings().iter().partition(|own| own.starts_with("left out "));
    let more = files
        .len()
        .checked_sub(MAX_LISTED + 1)
        .map(|more| format!("left out {} more, which the report names", more + 1));
    warn_of(files.into_iter().take(MAX_LISTED).chain(&more).chain(others));
    market
}

fn warn_of<'a>(warnings: impl IntoIterator<Item = &'a String>) {
    warnings.into_iter().for_each(|warning| cli::note(format_args!("warning: {warning}")));
}

pub(crate) fn run(arguments: &Arguments, common: &Common, device: &Device) -> Done {
    let Arguments { market, overrides, key, .. } = arguments;
    let key = key.as_ref().filter(|_| ranks::is_first()).map(SecretKey::read).transpose()?;
    let market =
        ranks::first_leads(|| open_market(market, overrides, device).map_err(Failure::from))?;
    if !ranks::is_first() {
        return Ok(market.assist()?);
    }
    if arguments.dry_run {
        let plan = market.plan()?;
        warn_of(&plan.warnings);
        return output::show(common, &plan, || describe_plan(&plan));
    }

    let folder = arguments.out.clone().map_or_else(|| new_folder("market"), Ok)?;
    if arguments.preview {
        let preview = market.preview(folder)?;
        let Preview { settlement, api, rejected, warnings, stops, out, .. } = &preview;
        warn_of(warnings.iter().skip(market.warnings().len()).chain(&settlement.caveat()));
        warn_of(&stops.as_ref().map(|why| format!("this round would not be signed, since {why}")));
        let end = format!("Nothing was signed. The preview is in {}", out.display());
        return output::show(common, &preview, || describe(settlement, *api, rejected) + &end);
    }
    let record = market.play(&folder, arguments.round.get(), key.as_ref())?;
    cli::note(
        "note: `run` signs for the sellers and the auditor too; with `serve`, each holds its own key",
    );
    if key.is_none() && record.new {
        let path = kept_key(&folder)?;
        cli::note(format!(
            "note: the operator's key is kept in {}; later rounds need it",
            path.display()
        ));
    }
    show_record(&record, market.warnings().len(), common)
}

/// The first `shown` of its warnings have been shown already.
pub(crate) fn show_record(record: &Record, shown: usize, common: &Common) -> Done {
    let Record { settlement, round, api, rejected, out, .. } = record;
    if !record.new {
        cli::note(format_args!("note: round {round} was settled before; do not pay it twice"));
    }
    warn_of(record.warnings.iter().skip(shown).chain(&settlement.caveat()));
    let text = || format!("{}Recorded in {}", describe(settlement, *api, rejected), out.display());
    output::show(common, record, text)
}

fn describe(settlement: &Settlement, api: Option<Usage>, rejected: &[Rejection]) -> String {
    let mut text = format!("{}\n{}", statements(settlement), summary(settlement));
    if let Some(Usage { requests, tokens, .. }) = api {
        text +=
            &format!("Over all its runs, the round made {requests} requests of {tokens} tokens.\n");
    }
    let clients = || settlement.clients.iter();
    let uncovered = clients().filter(|client| client.outcome == Outcome::BelowReserve).count();
    for (count, what, remedy) in [
        (rejected.len(), "Artifacts rejected", "report.html has the reasons"),
        (
            clients().map(|client| client.withheld).sum(),
            "Passages withheld",
            "withheld.csv has the reasons",
        ),
        (uncovered, "Sellers whose pay would miss their cost", "a larger budget may buy them"),
    ] {
        text.extend((count > 0).then(|| format!("{what}: {count}; {remedy}.\n")));
    }
    text
}

/// Creates the first `runs/name-N` that is not there yet.
pub(crate) fn new_folder(name: &str) -> files::Result<PathBuf> {
    let parent = Path::new("runs");
    fs::create_dir_all(parent).map_err(|error| files::Error::io(parent, "create", &error))?;
    let mut number = 0;
    loop {
        number += 1;
        let folder = parent.join(format!("{name}-{number}"));
        match fs::create_dir(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(files::Error::io(folder, "create", &error)),
        }
    }
}

fn describe_plan(plan: &Plan) -> String {
    let Plan { sellers, passages, copies, withheld, queries, calls, .. } = plan;
    let offer = match passages {
        0 => "compete".to_owned(),
        _ => {
            let (passages, copies) = (counted(*passages, "passage"), counted(*copies, "copy"));
            format!("offer {passages}, not counting {copies} and {withheld} withheld,")
        }
    };
    let most = if *calls > 0 { "at most " } else { "" };
    let task = if *queries > 0 { counted(*queries, "query") } else { "the budget".to_owned() };
    let shallow = match plan.shallow {
        0 => String::new(),
        count => {
            format!("The export is too shallow for exact values on {}.\n", counted(count, "query"))
        }
    };
    let (api, time) = (plan.api.map(describe_forecast).unwrap_or_default(), duration(plan.seconds));
    let work = format!("Settling takes {most}{calls} utility calls and {time}.");
    let sellers = counted(*sellers, "seller");
    format!("{sellers} would {offer} for {task}.\n{shallow}{api}{work} Nothing was written.")
}

fn describe_forecast(forecast: Forecast) -> String {
    let Forecast { requests, tokens, stored, spent, request_cap, token_cap, .. } = forecast;
    let line = |name: &str, about: &str, new: u64, spent: u64, cap: Option<u64>| {
        let may_stop = cap.is_some_and(|cap| spent + new > cap);
        let warning = if may_stop { ", which may stop it" } else { "" };
        let cap = cap.map_or("no cap".to_owned(), |cap| format!("a cap of {cap}"));
        format!("{name}: {about} {new} more after {spent} so far, with {cap}{warning}.\n")
    };
    let rate = forecast.per_minute.map_or("not capped".into(), |rate| format!("{rate} a minute"));
    line("Requests", "at most", requests, spent.requests, Some(request_cap.into()))
        + &line("Tokens", "roughly", tokens, spent.tokens, token_cap)
        + &format!("Rate: {rate}. Replies stored already: {stored}.\n")
}

/// The best-paid clients first.
fn statements(settlement: &Settlement) -> String {
    let mut clients: Vec<&Statement> = settlement.clients.iter().collect();
    clients.sort_by_key(|client| std::cmp::Reverse(client.payment));
    let rows = clients.iter().take(MAX_LISTED).map(|client| {
        let (value, cost, payment) = (client.value, client.cost, client.payment);
        [client.id.clone(), fixed(value, 4), cost.to_string(), payment.to_string(), remarks(client)]
    });
    let table = table(["client", "value", "cost", "payment", ""], 1..4, rows);
    match clients.len().saturating_sub(MAX_LISTED) {
        0 => table,
        more => format!("{table}and {more} more in payments.csv\n"),
    }
}

fn remarks(client: &Statement) -> String {
    let copies: usize = client.copies.iter().map(|copies| copies.passages).sum();
    let (outcome, all) =
        (client.outcome.to_string().replace('_', " "), copies + client.passages + client.withheld);
    let outcome = (client.outcome != Outcome::Paid).then_some(outcome);
    let copies = (copies > 0).then(|| format!("{copies} of {all} passages are copies"));
    let withheld = (client.withheld > 0).then(|| format!("{} withheld", client.withheld));
    let flags = client.flags.iter().map(|flag| format!("flagged {flag}"));
    itertools::join(outcome.into_iter().chain(copies).chain(withheld).chain(flags), "; ")
}

/// The money, and the quality that it bought.
pub(crate) fn summary(settlement: &Settlement) -> String {
    let Settlement { paid, budget, currency, clients, .. } = settlement;
    let selected = clients.iter().filter(|client| client.payment.minor_units() > 0).count();
    let line = |name: &str, Quality { all, selected, queries, .. }: &Quality| {
        let left_out = match queries.without_evidence {
            _ if queries.used == 0 => return String::new(),
            0 => String::new(),
            count if settlement.utility.is_some() || settlement.credits_logged_answers() => {
                format!(" ({count} more cannot be scored)")
            }
            count => format!(" ({count} more have no evidence)"),
        };
        let (all, selected, used) = (100.0 * all, 100.0 * selected, queries.used);
        let shares = format!("{all:.1}% with all sellers, {selected:.1}% with those paid");
        match queries.sampled_from {
            _ if settlement.credits_logged_answers() => {
                format!("Passages support {all:.1}% of the {used} logged answers{left_out}.\n")
            }
            Some(log) => format!(
                "Quality on a sample of {used} of the log's {log} queries{left_out}: {shares}.\n"
            ),
            None => format!(
                "Quality on {}{left_out}: {shares}.\n",
                counted(used, &format!("{name} query"))
            ),
        }
    };
    let utility = settlement.utility.map(|Utilities { none, all, selected, .. }| {
        let [none, all, selected] = [none, all, selected].map(|terms| fixed(terms.total, 4));
        format!("Utility: {none} with no seller, {all} with all, {selected} with those paid.\n")
    });
    let sellers = counted(clients.len(), "seller");
    format!("Paid {paid} of {budget} {currency} to {selected} of {sellers}.\n")
        + &utility.unwrap_or_default()
        + &line("pricing", &settlement.quality)
        + &settlement.test.map(|test| line("test", &test)).unwrap_or_default()
}
