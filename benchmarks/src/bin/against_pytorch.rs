//! Times log-probability and entropy, forward and backward, here and in PyTorch eager.
//!
//! Each side is a child process with the same threads, input and C allocator. It writes its results
//! to a file and prints its name, then answers each line that it reads with the seconds of one step.

use std::error::Error;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use benchmarks::{leaf, log_prob_step, tokens, uniform};
use core_compute::Device;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROWS: usize = 512;
const VOCABULARY: usize = 49_152;
const WARM_UP: usize = 3;
const ROUNDS: usize = 21;

/// glibc gives a large freed block back to the system, so each step pays for its pages anew. The
/// first setting keeps them, as the allocator of our programs does. Other C libraries ignore it.
const ALLOCATORS: [(&str, &str); 2] = [
    ("keeps freed pages", "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"),
    ("default", ""),
];

fn main() -> ExitCode {
    let outcome = match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => compare(),
        [side, folder] if side == "--side" => serve(Path::new(folder)),
        _ => Err("takes no arguments; STARMARK_PYTHON and RAYON_NUM_THREADS apply".into()),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| 0.into())
}

fn compare() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (folder, threads) = (folder.path(), rayon::current_num_threads().to_string());
    let logits = uniform("logits", ROWS * VOCABULARY, 8.0);
    fs::write(folder.join("logits"), bytemuck::cast_slice(&logits))?;
    fs::write(folder.join("tokens"), bytemuck::cast_slice(&tokens(ROWS, VOCABULARY)))?;

    let mut ours = Command::new(env::current_exe()?);
    ours.arg("--side");
    let mut peer = Command::new(env::var_os("STARMARK_PYTHON").unwrap_or("python3".into()));
    peer.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/peers/kernels.py"));
    for command in [&mut ours, &mut peer] {
        command.arg(folder).env("RAYON_NUM_THREADS", &threads).env("OMP_NUM_THREADS", &threads);
    }

    println!("Log-prob + entropy, forward and backward, [{ROWS} × {VOCABULARY}] f32.");
    println!("{threads} threads. Median (quartiles) of {ROUNDS} alternating rounds.");
    for (allocator, tunables) in ALLOCATORS {
        let start = |command: &mut Command| Side::start(command.env("GLIBC_TUNABLES", tunables));
        let mut sides = [start(&mut ours)?, start(&mut peer)?];
        let error = disagreement(folder)?;
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..WARM_UP + ROUNDS {
            for (side, times) in sides.iter_mut().zip(&mut times) {
                // Lets the other side's idle threads stop spinning.
                thread::sleep(Duration::from_millis(50));
                times.push(side.milliseconds()?);
            }
        }
        let times = times.each_ref().map(|times| &times[WARM_UP..]);
        let ratios: Vec<_> =
            times[1].iter().zip(times[0]).map(|(peer, ours)| peer / ours).collect();
        println!("\nAllocator: {allocator}. Results differ by at most {error:.1e}.");
        for (side, times) in sides.iter().zip(times) {
            println!("  {:<28} {} ms", side.name, summary(times));
        }
        println!("  {:<28} {}", "ratio", summary(&ratios));
    }
    Ok(())
}

/// The largest relative difference among the log-probabilities, entropies and gradients.
fn disagreement(folder: &Path) -> Result<f32> {
    let (ours, peer) = (read::<f32>(&folder.join("ours"))?, read::<f32>(&folder.join("peer"))?);
    if ours.len() != peer.len() {
        return Err(format!("we gave {} numbers and PyTorch {}", ours.len(), peer.len()).into());
    }
    // Most gradients are near 1e-4, and cross zero where the two terms of the loss cancel.
    let errors = ours.iter().zip(&peer).map(|(a, b)| (a - b).abs() / (b.abs() + 1e-4));
    match errors.max_by(f32::total_cmp) {
        Some(error) if error < 1e-3 => Ok(error),
        error => Err(format!("the two sides differ by {error:?}, so nothing was timed").into()),
    }
}

fn summary(sample: &[f64]) -> String {
    let mut sorted = sample.to_vec();
    sorted.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| sorted[quarter * (sorted.len() - 1) / 4]);
    format!("{median:6.1} ({low:.1} to {high:.1})")
}

fn read<T: bytemuck::Pod>(path: &Path) -> Result<Vec<T>> {
    Ok(fs::read(path)?.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
}

/// Our side, as `peers/kernels.py` is PyTorch's.
fn serve(folder: &Path) -> Result<()> {
    let logits = leaf(&Device::cpu(), read(&folder.join("logits"))?, [ROWS, VOCABULARY]);
    let tokens = read(&folder.join("tokens"))?;
    let (out, grad) = log_prob_step(&logits, &tokens);
    let mut file = fs::File::create(folder.join("ours"))?;
    for data in [out.log_prob.into_data(), out.entropy.into_data(), grad.into_data()] {
        file.write_all(data.as_bytes())?;
    }
    println!("Starmark {}", env!("CARGO_PKG_VERSION"));
    for line in io::stdin().lines() {
        line?;
        let start = Instant::now();
        drop(log_prob_step(&logits, &tokens));
        println!("{}", start.elapsed().as_secs_f64());
    }
    Ok(())
}

struct Side {
    name: String,
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

impl Side {
    fn start(command: &mut Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn())
            .map_err(|error| format!("cannot start {name}: {error}; set STARMARK_PYTHON"))?;
        let replies = BufReader::new(child.stdout.take().expect("piped")).lines();
        let mut side = Self { name, child, replies };
        side.name = side.reply()?;
        Ok(side)
    }

    fn milliseconds(&mut self) -> Result<f64> {
        writeln!(self.child.stdin.as_mut().expect("piped"))?;
        Ok(self.reply()?.parse::<f64>()? * 1e3)
    }

    fn reply(&mut self) -> Result<String> {
        let remedy = "STARMARK_PYTHON must have the packages of benchmarks/peers/requirements.txt";
        Ok(self.replies.next().ok_or_else(|| format!("{} stopped; {remedy}", self.name))??)
    }
}

impl Drop for Side {
    /// Waiting closes the child's input, which ends it.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
