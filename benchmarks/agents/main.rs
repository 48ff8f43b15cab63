//! Times continuous batching, the gateway and `ragen host`, each beside what it replaces. It prints
//! Markdown, and needs `ragen` beside itself.

mod gateway;
mod host;
mod tails;

use std::process::Command;

use clap::{Parser, ValueEnum};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Times continuous batching, the gateway and `ragen host`.
#[derive(Parser)]
struct Args {
    /// Which tables to make [default: all]
    tables: Vec<Table>,
    /// Times that each side is measured
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// Be the agent of the `gateway` table, on this task
    #[arg(long, hide = true)]
    play: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Table {
    /// A rollout with slow tools, against lock step
    Tails,
    /// Built-in tasks through the gateway, against the same played natively
    Gateway,
    /// 16 clients, against the llama-server at STARMARK_NATIVE_LLAMA_SERVER
    Host,
}

fn main() -> Result<()> {
    let Args { tables, rounds, play } = Args::parse();
    if let Some(task) = play {
        return gateway::play(task);
    }
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global()?;
    for table in if tables.is_empty() { Table::value_variants() } else { &tables } {
        match table {
            Table::Tails => tails::table(rounds),
            Table::Gateway => gateway::table(rounds),
            Table::Host => host::table(rounds),
        }?;
        println!();
    }
    Ok(())
}

fn ragen() -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?.with_file_name("ragen")))
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// The median, and the extremes.
fn spread(values: &[f64], decimals: usize) -> String {
    let [least, most] =
        [f64::min, f64::max].map(|pick| values.iter().copied().fold(values[0], pick));
    format!("{:.decimals$} ({least:.decimals$}–{most:.decimals$})", median(values))
}

/// Of each round's two figures.
fn ratios(over: &[f64], under: &[f64]) -> String {
    spread(&Vec::from_iter(over.iter().zip(under).map(|(over, under)| over / under)), 2)
}
