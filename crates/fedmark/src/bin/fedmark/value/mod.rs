//! `fedmark value`: the Shapley values of a table, of a command's answers, or of training rows.

mod distributed;
mod job;
mod options;
mod pool;
mod results;
mod rows;
mod store;
mod table;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use core_compute::Device;
use files::cli::{Common, Failure};
use serde::Deserialize;
use shapley::Method;

use self::distributed::DistributedPool;
use self::job::Job;
use self::results::{DryRun, Results};
use self::table::Table;
use crate::{Done, output};

/// Compute Shapley values for your own game, given as a table or a command, or for rows of training
/// data
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("game").args(["table", "command", "rows"]).required(true))]
#[command(after_help = "Examples:\n  fedmark value --table game.csv\n  \
    fedmark value --command 'python utility.py' --players 40 --calls 2000 --store calls.log\n  \
    fedmark value --rows train.csv --valid valid.csv --label species")]
pub(crate) struct Arguments {
    /// A file of `mask, value` records, one per coalition; player i is present when bit i of the
    /// mask is set
    #[arg(long, value_name = "FILE", conflicts_with = "long_jobs")]
    table: Option<PathBuf>,
    /// A shell command that answers each line {"coalitions": [[0, 2], []]} with a line
    /// {"utilities": [0.7, 0.0]}
    #[arg(long, value_name = "CMD")]
    command: Option<String>,
    /// The number of players; not needed with --table or --names
    #[arg(long, value_name = "N")]
    players: Option<usize>,
    /// A file of the players' names, one per line, or records with a `name`
    #[arg(long, value_name = "FILE")]
    names: Option<PathBuf>,
    /// Write the values and their intervals as a self-contained HTML page
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Only show the number of calls and the expected time; a command is timed on two coalitions
    #[arg(long, conflicts_with = "plot")]
    dry_run: bool,
    #[command(flatten)]
    estimator: options::Estimator,
    #[command(flatten)]
    long_jobs: job::Options,
    #[command(flatten)]
    training: rows::Options,
}

pub(crate) fn run(arguments: &Arguments, common: &Common, device: Device) -> Done {
    let command = arguments.command.as_deref().unwrap_or_default();
    if arguments.training.rows.is_some() && !ranks::is_first() {
        return Ok(());
    } else if let Some(results) = arguments.training.value()? {
        return show(&results, arguments, common);
    } else if !ranks::is_first() {
        return DistributedPool::new(command, arguments.long_jobs.limits(common.threads)).assist();
    }
    let names = arguments.names.as_deref().map(read_names).transpose()?;
    let stated = arguments.players.or(names.as_ref().map(Vec::len));
    let table = arguments.table.as_deref().map(|path| Table::read(path, stated)).transpose()?;
    let players = table.as_ref().map(|table| table.players).or(stated);
    let players = players.ok_or(Failure::input("--command needs --players N or --names FILE"))?;
    let named = arguments.names.as_ref().zip(names.as_ref().map(Vec::len));
    if let Some((path, count)) = named.filter(|&(_, count)| count != players) {
        let message = format!("it has {count} names for {players} players; give one for each");
        return Err(files::Error::at(path, None, message).into());
    }

    let mut settings = arguments.estimator.settings(device)?;
    settings.batch = settings.batch.max(arguments.long_jobs.round_size());
    if matches!(settings.method, Method::Auto | Method::Exact) {
        // A whole table has been paid for already, so there is nothing to save by sampling.
        settings.calls = settings.calls.or(table.as_ref().and_then(Table::size_if_whole));
    }
    let plan = shapley::plan(players, &settings).map_err(failure)?;
    let (low, high) = settings.utility_range();
    table.iter().try_for_each(|table| table.check_range(low, high))?;
    let start_job = |options: &job::Options| {
        Job::new(command, players, plan.calls, low..=high, options, common.threads)
    };

    if arguments.dry_run {
        let (method, calls) = (plan.method, plan.calls);
        let mut dry_run = DryRun { method, calls, evaluated: 0, stored: 0, seconds: 0.0 };
        if table.is_none() {
            let job = start_job(&arguments.long_jobs.without_new_store())?;
            dry_run = job.trial(settings.layers.as_deref(), dry_run)?;
        }
        return output::show(common, &dry_run, || dry_run.describe());
    }

    let (valuation, work) = if let Some(mut table) = table {
        (shapley::value(&mut table, players, &settings).map_err(failure)?, None)
    } else {
        let mut job = start_job(&arguments.long_jobs)?;
        let found = shapley::value(&mut job, players, &settings).map_err(failure);
        let finished = found.and_then(|valuation| Ok((valuation, Some(job.finish()?))));
        finished.inspect_err(|_| job.abandon())?
    };
    show(&Results::new(valuation, names, &settings, work), arguments, common)
}

fn show(results: &Results, arguments: &Arguments, common: &Common) -> Done {
    // The values are printed first, so that a page that cannot be written does not lose them.
    output::show(common, results, || results.describe())?;
    Ok(arguments.plot.iter().try_for_each(|path| files::write_atomic(path, results.page()))?)
}

/// A game's own failure keeps its exit code.
fn failure(error: shapley::Error) -> Failure {
    match error {
        shapley::Error::Game(cause) => cause.downcast().map_or_else(Failure::other, |own| *own),
        error if error.is_usage() => Failure::input(error),
        error => Failure::other(error),
    }
}

fn read_names(path: &Path) -> files::Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Player {
        name: String,
    }

    let mut names: Vec<(usize, String)> = if files::is_record_file(path) {
        let rows = files::read_records::<Player>(path)?;
        rows.into_iter().map(|row| (row.line, row.value.name)).collect()
    } else {
        (1..).zip(files::read_text(path)?.lines().map(|name| name.trim().to_owned())).collect()
    };
    names.retain(|(_, name)| !name.is_empty());
    let mut seen = HashSet::new();
    let is_bad =
        |(_, name): &&(_, String)| !seen.insert(name.clone()) || name.contains(char::is_control);
    let (line, message) = match names.iter().find(is_bad) {
        Some((line, name)) => {
            (Some(*line), format!("{name:?} is repeated or holds a control character; rename it"))
        }
        None if names.is_empty() => {
            (None, "there is no name in this file; write one on each line".into())
        }
        None => return Ok(names.into_iter().map(|(_, name)| name).collect()),
    };
    Err(files::Error::at(path, line, message))
}
