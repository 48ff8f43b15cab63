//! The `ragen` program.

mod args;
mod check;
mod host;
mod one_env;
mod output;
mod score;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use args::{Args, Command, Policy};
use clap::Parser;
use core_compute::DeviceChoice;
use files::cli::{self, Failure};
use output::{Output, Screen};
use ragen_rl::{Error, Job, PRESETS, Player, Purpose, Settings};
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static STOP: AtomicBool = AtomicBool::new(false);

fn main() -> ExitCode {
    // Freed pages are kept. Each micro-batch needs as many again, and having the system clear them
    // took a tenth of a step.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, -1);
    let Args { command, common } = Args::parse();
    let program = if matches!(command, Command::Train { .. }) { ranks::run } else { cli::run };
    program(|| {
        // A step is thousands of short parallel loops. With this thread in the pool, none of them
        // waits for a sleeping worker to start it.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(common.threads.unwrap_or(0));
        pool.use_current_thread().build_global().map_err(Failure::other)?;
        let choice: DeviceChoice = common.device.parse().map_err(Failure::input)?;
        if let Command::CheckDevice { quick, stage } = command {
            // The stages open the device, so that a crash there is reported as theirs.
            return check::run(choice, quick, stage.as_deref(), &common);
        }
        let screen = Screen::default();
        let listener = |event: ragen_rl::Event| screen.show(event);
        let mut job = Job::new(choice.open_for(ranks::place().on_machine).map_err(Failure::input)?);
        (job.listener, job.stop) = (&listener, &STOP);
        use Command::{Eval, Export, Host, Score, Sweep, Train};
        if let Train { .. } | Eval { .. } | Score { .. } | Export { .. } | Sweep { .. } | Host(_) =
            command
        {
            let others = match ranks::place().count {
                1 => String::new(),
                count => format!(", on the first of {count} ranks"),
            };
            cli::note(format_args!("device: {}{others}", job.device));
        }
        let result = run(&job, command, common.json);
        screen.clear();
        let (output, verdict) = result.map_err(|error| match error {
            Error::Input(_) => Failure::input(error),
            Error::Interrupted => Failure::other(
                "interrupted; to continue, use `train --resume` or repeat the same `sweep`",
            ),
            _ => Failure::other(error),
        })?;
        if common.json { cli::print(output.json) } else { cli::print(output.text) }?;
        verdict
    })
}

/// What to print, and how to exit after printing it.
fn run(job: &Job, command: Command, json: bool) -> Result<(Output, Result<(), Failure>), Error> {
    let output = match command {
        Command::Train { settings, overrides, out, resume, step } => {
            let run = run_folder(&settings);
            let own = run.filter(|_| resume).map(PathBuf::from);
            let out = out.or(own).unwrap_or_else(|| default_folder(Path::new(&settings)));
            let other = run.filter(|run| run.canonicalize().ok() != out.canonicalize().ok());
            let settings = Settings::load(&settings, &overrides)?.used_for(Purpose::Train)?;
            stop_on_interrupt()?;
            let outcome = match other {
                Some(parent) if resume => ragen_rl::branch(job, &settings, (parent, step), &out)?,
                _ if step.is_some() => {
                    return Err(Error::Input(
                        "--step needs a run folder to branch from, and another --out".into(),
                    ));
                }
                _ => {
                    other.inspect(|_| {
                        cli::note(
                            "this copies only that run's settings; add --resume to branch \
                        from its weights",
                        )
                    });
                    ragen_rl::train(job, &settings, &out, resume)?
                }
            };
            let stopped = |step| {
                Err(Failure::other(format!("training collapsed, and was stopped at step {step}")))
            };
            let output =
                Output::validation(&outcome.validation).wrote("report", &out.join("report.html"));
            return Ok((output, outcome.collapsed_at.map_or(Ok(()), stopped)));
        }
        Command::Eval { settings, overrides, policy, step, replies } => {
            let player = match policy {
                Policy::Model if let Some(run) = run_folder(&settings) => {
                    Player::Trained(run, step)
                }
                _ if step.is_some() => {
                    return Err(Error::Input(
                        "--step needs a run folder and --policy model".into(),
                    ));
                }
                Policy::Model => Player::Model,
                Policy::Random => Player::Random,
                Policy::Optimal => Player::Optimal,
            };
            let (settings, replies) = (Settings::load(&settings, &overrides)?, replies.as_deref());
            let results = ragen_rl::evaluate_with_replies(
                job,
                &settings.used_for(Purpose::Eval)?,
                player,
                replies,
            )?;
            replies
                .into_iter()
                .fold(Output::validation(&results), |output, file| output.wrote("replies", file))
        }
        Command::Score { model, adapter, file } => {
            Output::scores(&score::score(&job.device, &model, adapter.as_deref(), &file)?)
        }
        Command::Export { run, to, merge, step } => {
            let export = if merge { ragen_rl::export_merged } else { ragen_rl::export };
            export(job, &run, step, &to)?;
            Output::empty().wrote("export", &to)
        }
        Command::Report { runs, out } => {
            let folder = if let [run] = &runs[..] { run.as_path() } else { Path::new("") };
            let out = out.unwrap_or_else(|| folder.join("report.html"));
            files::write_atomic(&out, ragen_rl::report(&runs)?)?;
            Output::empty().wrote("report", &out)
        }
        Command::Sweep { file, overrides, out } => {
            let out = out.unwrap_or_else(|| default_folder(&file));
            stop_on_interrupt()?;
            Output::sweep(&ragen_rl::sweep(job, &file, &overrides, &out)?)
                .wrote("report", &out.join("report.html"))
        }
        Command::Play { env, template } => one_env::play(job, &env, template, json)?,
        Command::Serve { env, port, host, connections } => {
            one_env::serve(job, &env, (host, port).into(), connections, json)?
        }
        Command::Host(host) => return Err(host.run(job, json)),
        Command::CheckDevice { .. } => unreachable!("it runs without a job"),
        Command::Presets { name } => presets(name.as_deref())?,
        Command::Completions { shell } => {
            let text = cli::completions::<Args>(shell);
            Output { json: json!({"script": text}), text }
        }
    };
    Ok((output, Ok(())))
}

fn run_folder(name: &str) -> Option<&Path> {
    Some(Path::new(name))
        .filter(|path| path.is_dir() && !PRESETS.iter().any(|(preset, _)| *preset == name))
}

fn default_folder(settings: &Path) -> PathBuf {
    Path::new("runs").join(settings.file_stem().unwrap_or("run".as_ref()))
}

fn presets(name: Option<&str>) -> Result<Output, Error> {
    let about =
        |text: &'static str| text.lines().next().unwrap_or_default().trim_start_matches("# ");
    let Some(name) = name else {
        let text =
            PRESETS.iter().map(|(name, text)| format!("{name:22}{}\n", about(text))).collect();
        let list = PRESETS.iter().map(|(name, text)| json!({"name": name, "about": about(text)}));
        return Ok(Output { text, json: json!({"presets": list.collect::<Vec<_>>()}) });
    };
    match PRESETS.iter().find(|(preset, _)| *preset == name) {
        Some(&(_, text)) => {
            Ok(Output { text: text.into(), json: json!({"name": name, "toml": text}) })
        }
        None => {
            Err(Error::Input(format!("there is no preset `{name}`; `ragen presets` lists them")))
        }
    }
}

/// The first Ctrl-C or SIGTERM lets the run save its place. A second ends it at once, which is safe.
fn stop_on_interrupt() -> Result<(), Error> {
    let handler = || {
        if STOP.swap(true, Ordering::Relaxed) {
            std::process::exit(1);
        }
        cli::note("stopping at the next safe point; interrupt again to stop at once");
    };
    ctrlc::set_handler(handler)
        .map_err(|error| Error::Failed(format!("cannot catch Ctrl-C: {error}")))
}
