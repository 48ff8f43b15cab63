//! Measures the Shapley estimators, beside shapiq's, for `docs/evidence/valuation.md`.
//!
//! Run it as `against-shapiq DATA [PART]...`. The parts are `scale`, `speed`, `games`, `tables`,
//! `baselines`, `payment`, `fever` and `design`. `SHAPIQ_PYTHON` names the interpreter that has
//! shapiq. shapiq's accuracy runs take about twenty minutes, so they are kept in `SHAPIQ_CACHE`
//! (by default `target/shapiq.jsonl`).
//!
//! `DATA` holds the four synthetic games in `games/synthetic.jsonl`, shapiq's 24 tables of
//! data-valuation games in `games/shapiq/`, and FEVER (Thorne et al., 2018) in `fever/`.
//!
//! Both sides get equal calls, and S3Val gets no hints. Each cell takes the best of shapiq's
//! permutation, KernelSHAP (plain and paired), LeverageSHAP, SVARM and RegressionMSR estimators.
//!
//! voting51 at 10n calls is mostly noise for every estimator. On the airport games the surrogate is
//! nearly exact, and the remaining error lies in a few rare coalitions, so the intervals are wide
//! for the error.

mod accuracy;
mod design;
mod games;
mod markets;
mod peer;
mod published;
mod score;
mod speed;

use std::env;
use std::path::Path;
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A part of the benchmark. It takes the data folder.
type Part = fn(&Path) -> Result<()>;

/// `scale` is first, so that the peak of memory is its own.
const PARTS: [(&str, Part); 8] = [
    ("scale", speed::at_scale),
    ("speed", speed::against_peer),
    ("games", accuracy::on_games),
    ("tables", accuracy::on_tables),
    ("baselines", accuracy::baselines),
    ("payment", markets::worthless_sellers),
    ("fever", markets::fever),
    ("design", design::allocations),
];

fn main() -> ExitCode {
    let outcome = run(&env::args().skip(1).collect::<Vec<_>>());
    outcome.inspect_err(|e| eprintln!("error: {e}")).map_or(ExitCode::FAILURE, |()| 0.into())
}

fn run(arguments: &[String]) -> Result<()> {
    let names = PARTS.map(|(name, _)| name);
    let known = |(_, parts): &(_, &[String])| parts.iter().all(|part| names.contains(&&**part));
    let Some((data, chosen)) = arguments.split_first().filter(known) else {
        let usage = format!("usage: against-shapiq DATA [{}]...", names.join("|"));
        return Err(format!("{usage}\nSHAPIQ_PYTHON and SHAPIQ_CACHE apply").into());
    };
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;
    for (name, part) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|choice| choice == name) {
            println!("\n## {name}\n");
            part(Path::new(data))?;
        }
    }
    Ok(())
}

/// Starts a Markdown table.
fn header(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
