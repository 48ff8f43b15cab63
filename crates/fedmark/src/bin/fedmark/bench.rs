//! `fedmark bench`: markets made from public data, where each seller's kind is known.

use std::path::PathBuf;

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser};
use fedmark::Device;
use fedmark::bench::{Bench, Fever, Track};
use files::cli::{self, Common, Failure};

use crate::run::new_folder;
use crate::{Done, output, roles};

/// Compare FedMark with the baselines, and with your own method, on public data
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fedmark bench fever --data data sellers=1000\n  \
                        fedmark bench lora --data data quick=true --scorer 'mine=python3 mine.py'")]
pub(crate) struct Arguments {
    /// The benchmark to run
    #[arg(value_parser = tracks())]
    track: String,
    /// The benchmark's settings, such as quick=true, seeds, sellers, queries, test, money or calls;
    /// market.KEY overrides a setting of the market
    #[arg(value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// The folder that holds the data sets: fever, ag_news, hh_rlhf or xstest
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The folder for the leaderboard, by default runs/bench-N; for `roles`, the folder for the
    /// market
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also save each seed's market in that folder, for use with `fedmark run`
    #[arg(long)]
    markets: bool,
    /// Add your own valuation method, as a command; may be repeated
    #[arg(long, value_name = "NAME=COMMAND")]
    scorer: Vec<String>,
    /// For `strategies`, how many sellers try each strategy
    #[arg(long, value_name = "N", default_value_t = 10)]
    trials: usize,
}

fn tracks() -> PossibleValuesParser {
    let own = |name: &'static str, help: &'static str| PossibleValue::new(name).help(help);
    let roles = own("roles", "What honest sellers, noise and copiers earn on FEVER");
    let strategies = own("strategies", "What one seller gains by splitting, copying or lying");
    let tracks = Track::value_variants().iter().filter_map(Track::to_possible_value);
    PossibleValuesParser::new(tracks.chain([roles, strategies]))
}

pub(crate) fn run(arguments: &Arguments, common: &Common, device: &Device) -> Done {
    let settings: Vec<&str> = arguments.settings.iter().map(String::as_str).collect();
    if let Ok(track) = Track::from_str(&arguments.track, false) {
        return compare(Bench::new(track, &arguments.data, &settings)?, arguments, common, device);
    }
    if arguments.markets || !arguments.scorer.is_empty() {
        return Err(Failure::input("--markets and --scorer are for the tracks with a leaderboard"));
    }
    let fever = Fever::new(&arguments.data, &settings)?;
    if let Some(folder) = &arguments.out {
        fever.write(folder)?;
    }
    match arguments.track.as_str() {
        "roles" => roles::settle(&fever, common),
        _ => roles::strategies(&fever.trials(arguments.trials)?, common),
    }
}

fn compare(mut bench: Bench, given: &Arguments, common: &Common, device: &Device) -> Done {
    for scorer in &given.scorer {
        let unnamed = || Failure::input("write --scorer as NAME=COMMAND");
        let (name, command) = scorer.split_once('=').ok_or_else(unnamed)?;
        bench.enter_command(name, command);
    }
    let folder = given.out.clone().map_or_else(|| new_folder("bench"), Ok)?;
    let [json, page] = ["json", "html"].map(|format| folder.join(format!("leaderboard.{format}")));
    if json.exists() {
        return Err(files::Error::at(json, None, "it exists; choose another --out").into());
    }
    std::fs::create_dir_all(&folder).map_err(|why| files::Error::io(&folder, "create", &why))?;

    let board = bench.run(device, given.markets.then_some(&folder), |line| cli::note(line))?;
    let text = serde_json::to_string_pretty(&board).map_err(Failure::other)?;
    files::write_atomic(&json, text + "\n")?;
    files::write_atomic(&page, board.page())?;
    output::show(common, &board, || {
        let tables = board.tables().map(|rows| output::grid(&rows, 1..rows[0].len()));
        format!("{}\n{} explains each column.", tables.join("\n"), page.display())
    })
}
