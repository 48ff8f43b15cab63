//! A run folder: claiming one for training, and reading one afterwards.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use lm::Model;
use serde::{Deserialize, Serialize};

use super::checkpoint::{Checkpoints, names_in};
use super::continuity::{Comparison, Marker};
use super::{log, read_versioned, write_versioned};
use crate::rollout::tasks::{self, Tasks};
use crate::run::page;
use crate::settings::Config;
use crate::train::learner;
use crate::{Error, Job, Settings};

pub(crate) const CONFIG: &str = "config.toml";
pub(crate) const REPORT: &str = "report.html";
const MARKER: &str = "run.json";
const PROBLEMS: &str = "problems.json";

/// What `problems.json` holds beside its version.
#[derive(Serialize, Deserialize)]
struct Problems {
    /// Those that this run and its ancestors drew from.
    training: BTreeSet<u64>,
}

pub(crate) struct Run {
    pub path: PathBuf,
    pub checkpoints: Checkpoints,
}

impl Run {
    pub(crate) fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), checkpoints: Checkpoints(path.join("checkpoints")) }
    }

    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        if !path.join(MARKER).exists() {
            return Err(files::Error::at(
                path,
                None,
                "not a run folder; give one that `ragen train` wrote",
            )
            .into());
        }
        let run = Self::at(path);
        run.marker().map(|_| run)
    }

    pub(crate) fn marker(&self) -> Result<Marker, Error> {
        read_versioned(&self.path.join(MARKER), "restore it from a copy")
    }

    pub(crate) fn config(&self) -> Result<Config, Error> {
        Ok(Settings::load(&self.path.join(CONFIG).to_string_lossy(), &[""; 0])?.0)
    }

    /// Gives `check` this run's settings beside `given`.
    pub(crate) fn compare<T>(
        &self,
        given: &Config,
        check: impl FnOnce(Comparison) -> Result<T, Error>,
    ) -> Result<T, Error> {
        check(Comparison {
            run: &self.path,
            marker: &self.marker()?,
            stored: &self.config()?,
            given,
        })
    }

    /// Whether the folder has a run in it, which needs `resume`. Otherwise it must be new or empty.
    pub(crate) fn is_taken(&self, resume: bool) -> Result<bool, Error> {
        let path = &self.path;
        let names =
            path.exists().then(|| names_in(path)).transpose().map_err(Error::io(path, "read"))?;
        if names.iter().flatten().all(|name| name.starts_with('.')) {
            return Ok(false);
        }
        if !resume {
            let problem = "not empty; choose another --out, or continue its run with --resume";
            return Err(files::Error::at(path, None, problem).into());
        }
        // Without settings, it was killed before it had trained anything.
        Self::open(path).map(|_| path.join(CONFIG).exists())
    }

    /// Takes the folder for as long as the returned lock lives, and writes the settings. It must
    /// still be as it was found, with the same `latest` checkpoint.
    pub(crate) fn claim(
        &self,
        config: &Config,
        (marker, training): (&Marker, BTreeSet<u64>),
        (resume, latest): (bool, Option<usize>),
    ) -> Result<File, Error> {
        fs::create_dir_all(&self.path).map_err(Error::io(&self.path, "create"))?;
        let path = self.path.join(".lock");
        let lock = File::create(&path).map_err(Error::io(&path, "create"))?;
        // A file system without locks is no reason to refuse a run.
        let held = matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock));
        if held || self.checkpoints.steps()?.pop() != latest {
            let problem = "another process is training here; wait for it, or choose another --out";
            return Err(files::Error::at(&self.path, None, problem).into());
        }
        if self.is_taken(resume)? {
            self.compare(config, |both| both.check_resumable(&Default::default()))?;
        }
        write_versioned(&self.path.join(MARKER), marker)?;
        write_versioned(&self.path.join(PROBLEMS), Problems { training })?;
        files::write_atomic(self.path.join(CONFIG), config.to_toml()?)?;
        Ok(lock)
    }

    /// The problems that the run drew from. If it kept no record of them, its files are read again.
    pub(crate) fn training_problems(&self, job: &Job) -> Result<BTreeSet<u64>, Error> {
        let path = self.path.join(PROBLEMS);
        if path.exists() {
            return read_versioned(&path, "remove it").map(|Problems { training }| training);
        }
        let config = self.config()?;
        let built =
            config.env.0.keys().map(|name| Ok((name.clone(), tasks::build(job, &config, name)?)));
        let all = built.collect::<Result<_, Error>>()?;
        Ok(Tasks::new(all, &config).training_problems())
    }

    /// The step of a checkpoint that exists: this one, or by default the latest.
    pub(crate) fn step(&self, step: Option<usize>) -> Result<usize, Error> {
        let steps = self.checkpoints.steps()?;
        step.or(steps.last().copied()).filter(|step| steps.contains(step)).ok_or_else(|| {
            let problem = if steps.is_empty() {
                "no checkpoint yet; train further with --resume".into()
            } else {
                format!("no checkpoint at that step; choose among {steps:?}")
            };
            files::Error::at(&self.path, None, problem).into()
        })
    }

    /// The policy at a checkpoint, under settings that may differ from the run's.
    pub(crate) fn policy(&self, job: &Job, config: &Config, step: usize) -> Result<Model, Error> {
        self.compare(config, |both| both.check_weights())?;
        let (folder, _) = self.checkpoints.open(step)?;
        let mut model = learner::initial_policy(job, config, &self.marker()?.source(job, config)?)?;
        model.load_trained(&folder.join(learner::POLICY))?;
        job.note(&format!("using the checkpoint of step {step}"));
        Ok(model)
    }

    /// What the report shows of this run.
    pub(crate) fn page(&self, name: String, group: Option<String>) -> Result<page::Run, Error> {
        let settings = files::read_text(self.path.join(CONFIG))?;
        let steps = log::read(&self.path.join(log::METRICS))?;
        let transcripts = log::read(&self.path.join(log::TRANSCRIPTS))?;
        let replies = log::read(&self.path.join(log::REPLIES))?;
        let parent =
            self.marker()?.parent.map(|parent| (parent.run.display().to_string(), parent.step));
        Ok(page::Run { name, group, parent, settings, steps, transcripts, replies })
    }
}

/// Writes a run's policy at `step`, by default its best checkpoint, to the new folder `to`: a model
/// that transformers loads or, if the run trained an adapter, one that peft loads.
pub fn export(job: &Job, run: &Path, step: Option<usize>, to: &Path) -> Result<(), Error> {
    Ok(exported(job, run, step, to)?.export(to)?)
}

/// Like [`export`], but an adapter is merged into its model, so transformers alone loads the folder.
pub fn export_merged(job: &Job, run: &Path, step: Option<usize>, to: &Path) -> Result<(), Error> {
    Ok(exported(job, run, step, to)?.export_merged(to)?)
}

fn exported(job: &Job, run: &Path, step: Option<usize>, to: &Path) -> Result<Model, Error> {
    if names_in(to).is_ok_and(|names| !names.is_empty()) || to.is_file() {
        return Err(files::Error::at(to, None, "not empty; choose a new folder").into());
    }
    let run = Run::open(run)?;
    let mut config = run.config()?;
    // A frozen model is then read as exactly as it is stored.
    config.memory.precision = lm::Precision::F32;
    run.policy(job, &config, run.step_or_best(step)?)
}

/// If `path` is a run folder: its policy at `step`, by default its best checkpoint, and how it was prompted.
pub fn hosted(
    job: &Job,
    path: &Path,
    step: Option<usize>,
    precision: Option<lm::Precision>,
) -> Option<Result<(Model, agent::Prompting), Error>> {
    path.join(MARKER).exists().then(|| {
        let run = Run::open(path)?;
        let mut config = run.config()?;
        config.memory.precision = precision.unwrap_or(config.memory.precision);
        Ok((run.policy(job, &config, run.step_or_best(step)?)?, config.prompt))
    })
}

/// One self-contained HTML page for these runs, overlaid.
pub fn report(runs: &[impl AsRef<Path>]) -> Result<String, Error> {
    let page = |path: &Path| Run::open(path)?.page(path.display().to_string(), None);
    let runs = runs.iter().map(|path| page(path.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let title =
        if let [run] = &runs[..] { run.name.clone() } else { format!("{} runs", runs.len()) };
    Ok(page::render(&title, &runs))
}
