//! `ragen check-device`. Each stage runs in a child process, so that one crash hides nothing.

mod kernels;
mod models;
mod times;

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use core_compute::{Device, DeviceChoice};
use files::cli::{self, Common, Failure};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// For all the stages together.
const TIME_LIMIT: Duration = Duration::from_secs(470);
/// What a stage that hangs must leave for each that follows it.
const RESERVE: Duration = Duration::from_secs(15);

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A stage says in a few words what it found.
type Stage = fn(&mut Trial) -> Result<String>;

const STAGES: [(&str, Stage); 11] = [
    ("probe", probe),
    ("products", kernels::products),
    ("layers", kernels::row_layers),
    ("attention", kernels::attention),
    ("log-prob", kernels::log_probs),
    ("optimiser", kernels::optimiser),
    ("estimators", kernels::estimators),
    ("model", models::gradients),
    ("decoding", models::decoding),
    ("training", models::training),
    ("times", times::times),
];

#[derive(Serialize, Deserialize)]
struct Report {
    name: String,
    ok: bool,
    detail: String,
    seconds: f64,
}

/// One stage's work on a device.
struct Trial {
    device: Device,
    quick: bool,
    /// How many numbers were compared, and the largest error as a share of the one allowed.
    compared: (usize, f64),
}

pub(crate) fn run(
    choice: DeviceChoice,
    quick: bool,
    only: Option<&str>,
    common: &Common,
) -> std::result::Result<(), Failure> {
    let is_wanted = |name: &str| only.map_or(!(quick && name == "times"), |only| only == name);
    let stages = Vec::from_iter(STAGES.into_iter().filter(|(name, _)| is_wanted(name)));
    if stages.is_empty() {
        let names = STAGES.map(|(name, _)| name).join(", ");
        return Err(Failure::input(format!("there is no such stage; name one of {names}")));
    }
    let (start, mut reports) = (Instant::now(), Vec::<Report>::new());
    for (index, &(name, stage)) in stages.iter().enumerate() {
        let (begun, later) = (Instant::now(), (stages.len() - index - 1) as u32);
        let outcome = match reports.first() {
            Some(probe) if !probe.ok => Err("not run, since the probe failed".into()),
            _ if only.is_some() => here(choice, quick, stage),
            _ => in_a_child(
                choice,
                quick,
                name,
                common.threads,
                start + TIME_LIMIT - later * RESERVE,
            ),
        };
        let (ok, detail) = (outcome.is_ok(), outcome.unwrap_or_else(|error| error.to_string()));
        let seconds = begun.elapsed().as_secs_f64();
        if !common.json {
            let verdict = if ok { "ok" } else { "FAILED" };
            cli::print(format!("{verdict:8}{name:12}{seconds:5.1} s  {detail}\n"))?;
        }
        reports.push(Report { name: name.into(), ok, detail, seconds });
    }
    if common.json {
        cli::print(json!({"stages": reports}))?;
    }
    let failed =
        Vec::from_iter(reports.iter().filter(|report| !report.ok).map(|report| &*report.name));
    match failed[..] {
        [] => Ok(()),
        _ => Err(Failure::other(format!("this device fails {}", failed.join(", ")))),
    }
}

/// A fast path that was refused fails the stage, although training would go on without it.
fn here(choice: DeviceChoice, quick: bool, stage: Stage) -> Result<String> {
    let mut trial = Trial { device: choice.open()?, quick, compared: (0, 0.0) };
    let found = stage(&mut trial)?;
    trial.device.fallbacks().into_iter().next().map_or(Ok(found), |fallback| Err(fallback.into()))
}

fn in_a_child(
    choice: DeviceChoice,
    quick: bool,
    stage: &str,
    threads: Option<usize>,
    deadline: Instant,
) -> Result<String> {
    #[derive(Deserialize)]
    struct Printed {
        stages: [Report; 1],
    }

    let mut child = Command::new(env::current_exe()?);
    child.args(["check-device", "--json", "--stage", stage, "--device", &choice.to_string()]);
    child.args(quick.then_some("--quick")).args(threads.map(|count| format!("--threads={count}")));
    let (printed, complaints) = output_by(&mut child, deadline)?;
    match serde_json::from_str(&printed) {
        Ok(Printed { stages: [Report { ok: true, detail, .. }] }) => Ok(detail),
        Ok(Printed { stages: [Report { detail, .. }] }) => Err(detail.into()),
        Err(_) => Err(format!("it crashed: {complaints}").into()),
    }
}

/// A command's standard output, and the end of its standard error with how it ended.
fn output_by(command: &mut Command, deadline: Instant) -> Result<(String, String)> {
    let files = [tempfile::NamedTempFile::new()?, tempfile::NamedTempFile::new()?];
    let mut child = command
        .stdin(Stdio::null())
        .stdout(files[0].reopen()?)
        .stderr(files[1].reopen()?)
        .spawn()?;
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(20)),
            None => {
                child.kill()?;
                return Err(
                    "it did not finish in time; try --quick, or this stage alone with --stage"
                        .into(),
                );
            }
        }
    };
    let [printed, complaints] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned())
    });
    let complaints = complaints?;
    // A stage that passes may still have a warning, such as that `auto` passed over a card.
    complaints
        .lines()
        .filter(|line| line.starts_with("warning: not using CUDA"))
        .for_each(cli::note);
    let mut last = Vec::from_iter(complaints.lines().rev().take(4));
    last.reverse();
    Ok((printed?, format!("{} ({status})", last.join(" "))))
}

fn probe(Trial { device, .. }: &mut Trial) -> Result<String> {
    let free =
        device.memory().map(|bytes| format!(", {:.1} GiB free", bytes as f64 / (1 << 30) as f64));
    let types = if device.supports_bf16() { "f32 and bf16" } else { "f32" };
    Ok(format!("{device}, {types}{}", free.unwrap_or_default()))
}

impl Trial {
    /// Fails if an entry is off by more than `share` of the largest that is expected.
    fn compare<T: Copy + Into<f64>, U: Copy + Into<f64>>(
        &mut self,
        what: &str,
        found: &[T],
        expected: &[U],
        share: f64,
    ) -> Result<()> {
        if found.len() != expected.len() {
            return Err(
                format!("{what} has {} entries, not {}", found.len(), expected.len()).into()
            );
        }
        let allowed =
            share * expected.iter().fold(f64::MIN_POSITIVE, |most, &x| x.into().abs().max(most));
        for (at, (&found, &expected)) in found.iter().zip(expected).enumerate() {
            let (found, expected): (f64, f64) = (found.into(), expected.into());
            let error = (found - expected).abs() / allowed;
            if error.is_nan() || error > 1.0 {
                return Err(
                    format!("entry {at} of {what} is {found:.6e}, not {expected:.6e}").into()
                );
            }
            self.compared = (self.compared.0 + 1, self.compared.1.max(error));
        }
        Ok(())
    }

    fn summary(&self) -> Result<String> {
        let (count, worst) = self.compared;
        Ok(format!(
            "{count} numbers agree; the largest error is {:.0}% of that allowed",
            100.0 * worst
        ))
    }
}
