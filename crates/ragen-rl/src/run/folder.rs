//! A run folder: claiming one for training, and reading one afterwards.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use lm::Model;
use serde::{Deserialize, Serialize};

use super::checkpoint::{Checkpoints, names_in};
use super::{log, read_versioned, write_versioned};
use crate::settings::{Config, leaves};
use crate::{Error, Job, Settings, learner, page};

pub(crate) const CONFIG: &str = "config.toml";
pub(crate) const REPORT: &str = "report.html";
const MARKER: &str = "run.json";

/// The settings that a resumed run may change. None alters what has been learnt so far.
const CHANGEABLE: [&str; 9] = [
    "steps",
    "checkpoint.",
    "memory.",
    "monitor.",
    "validation.every",
    "judge.url",
    "judge.key_env",
    "judge.timeout",
    "judge.retries",
];

/// The keys of an environment's table that it may change too: how a server or a command is reached.
const REACHING: [&str; 4] = [".url", ".connections", ".workers", ".timeout"];

/// What `run.json` holds beside its version.
#[derive(Serialize, Deserialize)]
struct Marker {
    /// The environments' words, which number the tokens of a model from scratch. They are kept, so
    /// that its weights mean the same when an environment has changed or is out of reach.
    words: Vec<String>,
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
        run.words().map(|_| run)
    }

    fn words(&self) -> Result<Vec<String>, Error> {
        read_versioned::<Marker>(&self.path.join(MARKER), "restore it from a copy")
            .map(|it| it.words)
    }

    /// Checks that `config` may train here: in a new or empty folder or, to `resume`, in its own,
    /// whose words it then gives. Nothing is written yet, so a run that fails to start leaves no
    /// folder in the way of the next try.
    pub(crate) fn choose(
        &self,
        config: &Config,
        resume: bool,
    ) -> Result<Option<Vec<String>>, Error> {
        let path = &self.path;
        let names = if path.exists() {
            names_in(path).map_err(Error::io(path, "read"))?
        } else {
            Vec::new()
        };
        if names.iter().all(|name| name.starts_with('.')) {
            return Ok(None);
        }
        if !resume {
            let problem = "not empty; choose another --out, or go on with its run by --resume";
            return Err(files::Error::at(path, None, problem).into());
        }
        let words = Self::open(path)?.words()?;
        // Without settings, it was killed before it had trained anything.
        path.join(CONFIG).exists().then(|| self.check_same(config).map(|()| words)).transpose()
    }

    fn check_same(&self, config: &Config) -> Result<(), Error> {
        let list = |config: &Config| {
            toml::Table::try_from(config).map(|table| leaves(&table)).unwrap_or_default()
        };
        let (stored, given) = (list(&self.settings()?.0), list(config));
        let differs = |entry: &&(String, toml::Value)| {
            let in_env = ["env.", "validation.env."].iter().any(|it| entry.0.starts_with(it));
            let free = CHANGEABLE.iter().any(|prefix| entry.0.starts_with(prefix))
                || in_env && REACHING.iter().any(|key| entry.0.ends_with(key));
            !(free || stored.contains(entry) && given.contains(entry))
        };
        let Some((key, _)) = stored.iter().chain(&given).find(differs) else { return Ok(()) };
        let [was, now] = [&stored, &given].map(|list| {
            list.iter()
                .find(|(other, _)| other == key)
                .map_or("unset".into(), |(_, value)| value.to_string())
        });
        let problem = format!(
            "this run has `{key}` {was}, not {now}; resume it as it was, or choose another --out"
        );
        Err(files::Error::at(self.path.join(CONFIG), None, problem).into())
    }

    /// Takes the folder for as long as the returned lock lives, and writes the settings. It must
    /// still be as `choose` found it, with the same `latest` checkpoint.
    pub(crate) fn claim(
        &self,
        config: &Config,
        words: &[String],
        resume: bool,
        latest: Option<usize>,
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
        self.choose(config, resume)?;
        write_versioned(&self.path.join(MARKER), Marker { words: words.to_vec() })?;
        files::write_atomic(self.path.join(CONFIG), config.to_toml()?)?;
        Ok(lock)
    }

    fn settings(&self) -> Result<Settings, Error> {
        Settings::load(&self.path.join(CONFIG).to_string_lossy(), &[""; 0])
    }

    /// The policy at a checkpoint, by default the latest.
    pub(crate) fn policy(&self, job: &Job, step: Option<usize>) -> Result<Model, Error> {
        let steps = self.checkpoints.steps()?;
        let step = step.or(steps.last().copied()).filter(|step| steps.contains(step)).ok_or_else(
            || {
                let problem = if steps.is_empty() {
                    "no checkpoint yet; train further with --resume".into()
                } else {
                    format!("no checkpoint at that step; choose among {steps:?}")
                };
                files::Error::at(&self.path, None, problem)
            },
        )?;
        let (config, (folder, _)) = (self.settings()?.0, self.checkpoints.open(step)?);
        let source = learner::source(job, &config, &self.words()?)?;
        let mut model = learner::initial_policy(job, &config, &source)?;
        model.load_trained(&folder.join(learner::POLICY))?;
        job.note(&format!("using the checkpoint of step {step}"));
        Ok(model)
    }

    /// What the report shows of this run.
    pub(crate) fn page(&self, name: String, group: Option<String>) -> Result<page::Run, Error> {
        let settings = files::read_text(self.path.join(CONFIG))?;
        let steps = log::read(&self.path.join(log::METRICS))?;
        let transcripts = log::read(&self.path.join(log::TRANSCRIPTS))?;
        Ok(page::Run { name, group, settings, steps, transcripts })
    }
}

/// Writes a run's policy at `step`, by default its latest checkpoint, to the new folder `to`: a model
/// that transformers loads or, if the run trained an adapter, one that peft loads.
pub fn export(job: &Job, run: &Path, step: Option<usize>, to: &Path) -> Result<(), Error> {
    if names_in(to).is_ok_and(|names| !names.is_empty()) || to.is_file() {
        return Err(files::Error::at(to, None, "not empty; choose a new folder").into());
    }
    Ok(Run::open(run)?.policy(job, step)?.export(to)?)
}

/// One self-contained HTML page for these runs, overlaid.
pub fn report(runs: &[impl AsRef<Path>]) -> Result<String, Error> {
    let page = |path: &Path| Run::open(path)?.page(path.display().to_string(), None);
    let runs = runs.iter().map(|path| page(path.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let title =
        if let [run] = &runs[..] { run.name.clone() } else { format!("{} runs", runs.len()) };
    Ok(page::render(&title, &runs))
}
