//! Times our kernels, decoding and training steps beside their peers, and writes the table and the
//! plot. `benchmarks/run` installs the peers and starts it.
//!
//! # Method
//!
//! Each side is a process that reads the same input, with the same number of threads, which
//! `RAYON_NUM_THREADS` sets. Nothing is timed unless its results agree with ours, to 1e-3 in f32 and
//! 0.1 in bf16. That covers a kernel's outputs and gradients, a decoder's log-probabilities, and for
//! a step also the gradient's norm and, within 2%, the number of tokens. The model's end token is
//! removed, so that every reply has its full length.
//!
//! | Row | Work | Peer |
//! |---|---|---|
//! | `single-turn` | A GRPO step of 8 × 16 episodes, with 256 prompt and 16 sampled tokens | TRL's `GRPOTrainer` in micro-batches of 8, without a reference model or checkpointing |
//! | `sokoban-grpo`, `sokoban-ppo` | 4 × 8 episodes of five turns (8 × 16 on a GPU), with the paper's prompts and 32 sampled tokens a turn (100 on a GPU). PPO has a separate critic. "Unshared" is `memory.share_prefixes=false` | A transformers loop that does what RAGEN does: each turn sends the whole history, and old log-probabilities are computed again. Only replies meet its output matrix, and its environment costs nothing |
//! | `decode-N` | 32 tokens after 16, at batch N | A bare transformers loop over its cache, not compiled. llama.cpp, unquantised and without sampling, in the fastest of four forms of attention and cache |
//! | `log-prob`, `from-hidden` | Log-probability and entropy, and the gradient of a loss on both | PyTorch, with both from one `log_softmax` |
//! | `gae`, `marginals` | Masked GAE; each player's sums over a batch of orders | A PyTorch loop over time on time-major copies; NumPy's `diff` and `bincount` |
//! | `knn` | KNN-Shapley with 32 features and k = 5 | pyDVL, with a worker process for each thread |
//!
//! - Kernels and decoding warm up, and then the sides take turns. A step's sides run one after
//!   another, and their rounds are the first steps of a new run. On a GPU the first step compiles
//!   the kernels, so both sides are timed on the later ones.
//! - On the CPU, our single-turn step samples all its episodes in one batch and trains on a group at
//!   a time. The other steps have the default `memory` settings.
//! - The Sokoban steps run in bf16 where the processor multiplies it, which is the faster precision
//!   for both sides. bf16 on the CPU means bf16 factors in every product. Our activations stay f32,
//!   and PyTorch's do not. On a processor without bf16, `--one-precision` skips the bf16 rows.
//! - A time is a median, with its quartiles or, of fewer than five rounds, its extremes. A ratio's
//!   range divides those ends crosswise.
//! - Kernels and decoding use glibc's allocator with the same settings on both sides. A step runs
//!   the `ragen` program, which has mimalloc.
//! - "Share of limit" is our rate over the machine's measured copy bandwidth, or over our own
//!   product's rate on large square matrices. Those limits move from row to row, so it is rough.
//!
//! # What bounds the rows that miss their targets
//!
//! - `decode-128`: both sides are bound by the same 1.1 TFLOP of matrix products. Twice the peer's
//!   speed would take less arithmetic, not a better kernel.
//! - `log-prob`: it waits for memory. A loop with the same reads and writes and no arithmetic only
//!   just meets the target, and streaming stores were no faster.
//! - `from-hidden`: the backward pass computes the logits again, so it does four matrix products to
//!   PyTorch's three. Keeping the logits would cost the memory that this form exists to save.

mod inputs;
mod limits;
mod ours;
mod rows;
mod side;
mod table;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use core_compute::{Device, DeviceChoice};
use limits::Limits;
use lm::Precision;
use rows::{Row, Scale, Side, Work};
use serde::{Deserialize, Serialize};
use side::{Order, Process, Round};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Times Starmark beside its peers. Rows measured earlier into the same folder stay in the table.
#[derive(Parser)]
struct Arguments {
    /// Measures only these rows, such as `decode-16`, or families of rows, such as `decode`.
    rows: Vec<String>,
    /// Measures only this device, and not all that are present.
    #[arg(long)]
    device: Option<DeviceChoice>,
    /// Replaces each row's own number of rounds.
    #[arg(long)]
    rounds: Option<NonZeroUsize>,
    /// Replaces the number of groups in a Sokoban step, for a quicker answer.
    #[arg(long)]
    groups: Option<NonZeroUsize>,
    /// Leaves out the second precision of a row that has two.
    #[arg(long)]
    one_precision: bool,
    /// Leaves out the peers.
    #[arg(long)]
    alone: bool,
    /// Checks at tiny sizes that every side runs and agrees. The times mean nothing.
    #[arg(long)]
    smoke: bool,
    /// Where the table, the page, each row's rounds and the models go.
    #[arg(long, default_value = "target/speed")]
    out: PathBuf,
    /// Criterion's folder, whose results join the page.
    #[arg(long, default_value = "target/criterion")]
    criterion: PathBuf,
    #[arg(long, hide = true)]
    side: Option<String>,
}

/// All that one run of one row found.
#[derive(Serialize, Deserialize)]
struct Measured {
    hardware: String,
    work: Work,
    limits: Limits,
    sides: Vec<Timed>,
}

#[derive(Serialize, Deserialize)]
struct Timed {
    side: Side,
    name: String,
    /// The largest relative difference of its results from the first side's.
    gap: f64,
    rounds: Vec<Round>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // As in `ragen`, the main thread is one of the workers.
    let pool = rayon::ThreadPoolBuilder::new().use_current_thread().build_global();
    let outcome = pool.map_err(Into::into).and_then(|()| match &arguments.side {
        Some(order) => ours::serve(&serde_json::from_str(order)?),
        None => compare(&arguments),
    });
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| 0.into())
}

fn compare(arguments: &Arguments) -> Result<()> {
    let devices = match arguments.device {
        Some(choice) => vec![(choice, choice.open()?)],
        None => ["cpu", "cuda", "wgpu"]
            .into_iter()
            .filter_map(|name| name.parse::<DeviceChoice>().ok())
            .filter_map(|choice| Some((choice, choice.open().ok().filter(|d| !d.is_software())?)))
            .collect(),
    };
    let mut files = Vec::new();
    for (choice, device) in devices {
        let scale = match device.is_cpu() {
            _ if arguments.smoke => Scale::Smoke,
            true => Scale::Cpu,
            false => Scale::Gpu,
        };
        let folder = std::path::absolute(arguments.out.join(format!("{scale:?}").to_lowercase()))?;
        fs::create_dir_all(&folder)?;
        for mut row in rows::rows(scale) {
            if let (Work::Sokoban { groups, .. }, Some(asked)) = (&mut row.work, arguments.groups) {
                *groups = asked.get();
            }
            let file = folder.join(format!("{choice}-{}.json", row.name).replace(':', ""));
            let is_named =
                |name: &String| format!("{}-", row.name).starts_with(&format!("{name}-"));
            if arguments.rows.is_empty() || arguments.rows.iter().any(is_named) {
                eprintln!("{device}: {}", row.work);
                let inputs = tempfile::tempdir_in(&folder)?;
                let order = Order {
                    work: row.work,
                    side: row.sides[0],
                    scale,
                    device: choice.to_string(),
                    threads: rayon::current_num_threads(),
                    steps: 1,
                    folder: inputs.path().into(),
                    model: folder.join("model"),
                };
                let measured = measure(arguments, &device, row, order)?;
                files::write_atomic(&file, serde_json::to_string_pretty(&measured)?)?;
            }
            files.extend(file.exists().then_some(file));
        }
    }
    let read = |file| Ok(serde_json::from_str(&fs::read_to_string(file)?)?);
    let all: Vec<Measured> = files.iter().map(read).collect::<Result<_>>()?;
    let markdown = table::markdown(&all);
    files::write_atomic(arguments.out.join("speed.md"), &markdown)?;
    files::write_atomic(
        arguments.out.join("speed.html"),
        table::page(&all, &arguments.criterion)?,
    )?;
    println!("{markdown}\nThe plot is in {}.", arguments.out.join("speed.html").display());
    Ok(())
}

fn measure(arguments: &Arguments, device: &Device, mut row: Row, order: Order) -> Result<Measured> {
    inputs::write(&order.folder, row.work)?;
    if !side::python(rows::Program::Transformers, "prepare.py")
        .arg(serde_json::to_string(&order)?)
        .status()?
        .success()
    {
        return Err("the model could not be prepared; use benchmarks/run".into());
    }
    let limits = Limits::measure(device, if arguments.smoke { 32 } else { 1 })?;
    row.sides.retain(|side| side.is_ours() || !arguments.alone);
    let first = row.sides[0].precision;
    row.sides.retain(|side| side.precision == first || !arguments.one_precision);
    if !limits::has_bf16(device) {
        row.sides.iter_mut().for_each(|side| side.precision = Precision::F32);
    }
    let rounds =
        arguments.rounds.map_or(if arguments.smoke { 1 } else { row.rounds() }, Into::into);
    let together = if row.is_step() { 1 } else { row.sides.len() };
    // On every side, a step's rounds are the steps of one run. A GPU's first compiles the kernels.
    let warm_up = if row.is_step() && device.is_cpu() { 0 } else { rounds / 8 + 1 };
    let steps = warm_up + rounds;

    let (mut sides, mut expected) = (Vec::<Timed>::new(), None);
    for group in row.sides.chunks(together) {
        let mut running = Vec::new();
        for &side in group {
            let (process, greeting) = Process::start(&Order { side, steps, ..order.clone() })?;
            let gap = gap(expected.get_or_insert_with(|| greeting.check.clone()), &greeting.check);
            let (name, most) = (greeting.name, tolerance(side.precision));
            if gap.is_nan() || gap > most {
                return Err(
                    format!("{name} differs from us by {gap:.1e}, so it is not timed").into()
                );
            }
            running.push((process, Timed { side, name, gap, rounds: Vec::new() }));
        }
        for index in 0..warm_up + rounds {
            for (process, timed) in &mut running {
                let round = process.round()?;
                if row.is_step() {
                    eprintln!("  {:?} {:.1} s {:.1?}", timed.side, round.seconds, round.phases);
                }
                timed.rounds.extend((index >= warm_up).then_some(round));
            }
        }
        sides.extend(running.into_iter().map(|(_, timed)| timed));
        let tokens = [&sides[0], &sides[sides.len() - 1]].map(|timed| timed.rounds[0].tokens);
        if tokens[0].abs_diff(tokens[1]) * 50 > tokens[0] {
            return Err(format!("the sides' steps have {tokens:?} tokens, over 2% apart").into());
        }
    }
    Ok(Measured { hardware: hardware(device, order.threads), work: row.work, limits, sides })
}

/// The largest difference, relative to the expected value or, for a small one, to the typical size
/// of its neighbours. NaN if the results cannot be compared.
fn gap(expected: &[f64], got: &[f64]) -> f64 {
    if expected.len() != got.len() || got.is_empty() {
        return f64::NAN;
    }
    let of_piece = |(expected, got): (&[f64], &[f64])| {
        let typical = (expected.iter().map(|x| x * x).sum::<f64>() / expected.len() as f64).sqrt();
        let relative = |(a, b): (&f64, &f64)| (a - b).abs() / (a.abs() + typical + 1e-12);
        expected.iter().zip(got).map(relative).collect::<Vec<_>>()
    };
    let gaps = expected.chunks(64).zip(got.chunks(64)).flat_map(of_piece);
    gaps.map(f64::abs).max_by(f64::total_cmp).unwrap_or(f64::NAN)
}

fn tolerance(precision: Precision) -> f64 {
    if precision == Precision::Bf16 { 0.1 } else { 1e-3 }
}

fn hardware(device: &Device, threads: usize) -> String {
    let mut system = sysinfo::System::new();
    system.refresh_cpu_all();
    let cpu = system.cpus().first().map_or("an unknown processor", |cpu| cpu.brand().trim());
    let host = format!("{threads} threads of {cpu}");
    if device.is_cpu() { host } else { format!("{device}, with {host}") }
}
