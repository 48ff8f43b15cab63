//! `fedmark run`: settle a market.

use std::path::{Path, PathBuf};
use std::{fs, io};

use fedmark::{Market, Outcome, Plan, Quality, Settlement, Statement};
use files::cli::{self, Common, Failure};
use serde::Serialize;

use crate::output::{self, duration, table};

/// The most clients listed on the terminal. The files list them all.
const MAX_LISTED: usize = 20;

/// Value a market's sellers and pay them from its budget
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fedmark run my-market/market.toml budget=500.00 --out round-1")]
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
    /// Check the input and say what the round would take, but settle and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Recorded<'a> {
    #[serde(flatten)]
    settlement: &'a Settlement,
    out: String,
}

pub(crate) fn run(arguments: &Arguments, common: &Common) -> Result<(), Failure> {
    let overrides: Vec<&str> = arguments.overrides.iter().map(String::as_str).collect();
    let market = if arguments.market.as_os_str() == "sample" {
        Market::sample(&overrides)?
    } else {
        Market::open(&arguments.market, &overrides)?
    };
    market.warnings().iter().for_each(|warning| cli::note(format_args!("warning: {warning}")));
    if arguments.dry_run {
        let plan = market.plan()?;
        return output::show(common, &plan, || describe_plan(&plan));
    }

    let settlement = market.settle()?;
    let folder = arguments.out.clone().map_or_else(|| new_folder(Path::new("runs")), Ok)?;
    settlement.write(&folder)?;
    let recorded = Recorded { settlement: &settlement, out: folder.display().to_string() };
    output::show(common, &recorded, || {
        format!("{}\n{}Recorded in {}", statements(&settlement), summary(&settlement), recorded.out)
    })
}

/// Creates the first `market-N` that `parent` lacks.
fn new_folder(parent: &Path) -> files::Result<PathBuf> {
    fs::create_dir_all(parent).map_err(|error| files::Error::io(parent, "create", &error))?;
    let mut number = 0;
    loop {
        number += 1;
        let folder = parent.join(format!("market-{number}"));
        match fs::create_dir(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(files::Error::io(folder, "create", &error)),
        }
    }
}

fn describe_plan(plan: &Plan) -> String {
    let Plan { sellers, passages, copies, queries, calls, .. } = plan;
    format!(
        "{sellers} sellers offer {passages} passages, not counting {copies} copies, for {queries} queries.\n\
         Settling takes {calls} utility calls and {}. Nothing was written.",
        duration(plan.seconds)
    )
}

/// The best-paid clients first.
fn statements(settlement: &Settlement) -> String {
    let mut clients: Vec<&Statement> = settlement.clients.iter().collect();
    clients.sort_by_key(|client| std::cmp::Reverse(client.payment));
    let rows = clients.iter().take(MAX_LISTED).map(|client| {
        let (value, cost, payment) = (client.value, client.cost, client.payment);
        [
            client.id.clone(),
            format!("{value:.4}"),
            cost.to_string(),
            payment.to_string(),
            remarks(client),
        ]
    });
    let table = table(["client", "value", "cost", "payment", ""], 1..4, rows);
    match clients.len().saturating_sub(MAX_LISTED) {
        0 => table,
        more => format!("{table}and {more} more in payments.csv\n"),
    }
}

fn remarks(client: &Statement) -> String {
    let copies: usize = client.copies.iter().map(|copies| copies.passages).sum();
    let outcome =
        (client.outcome != Outcome::Paid).then(|| client.outcome.to_string().replace('_', " "));
    let copies = (copies > 0)
        .then(|| format!("{copies} of {} passages are copies", copies + client.passages));
    let flags = client.flags.iter().map(|flag| format!("flagged {flag}"));
    outcome.into_iter().chain(copies).chain(flags).collect::<Vec<_>>().join("; ")
}

/// The money, and the quality that it bought.
pub(crate) fn summary(settlement: &Settlement) -> String {
    let Settlement { paid, budget, currency, clients, .. } = settlement;
    let selected = clients.iter().filter(|client| client.selected).count();
    let line = |name: &str, Quality { all, selected, queries, .. }: &Quality| {
        let left_out = match queries.without_evidence {
            0 => String::new(),
            count => format!(" ({count} more have no evidence)"),
        };
        format!(
            "Quality on {} {name} queries{left_out}: {:.1}% with all sellers, {:.1}% with those paid.\n",
            queries.used,
            100.0 * all,
            100.0 * selected
        )
    };
    format!(
        "Paid {paid} of {budget} {currency} to {selected} of {} sellers.\n{}{}",
        clients.len(),
        line("pricing", &settlement.quality),
        settlement.test.map(|test| line("test", &test)).unwrap_or_default()
    )
}
