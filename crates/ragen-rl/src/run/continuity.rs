//! What must stay the same for a run to be resumed, branched or evaluated.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use lm::Source;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::settings::{Config, Critic, is_under};
use crate::train::learner;
use crate::{Error, Job};

/// The settings that a resumed run may change. None alters what has been learnt so far.
const CHANGEABLE: &[&str] = &[
    "steps",
    "epochs",
    "checkpoint",
    "memory",
    "monitor",
    "validation.every",
    "judge.url",
    "judge.key_env",
    "judge.timeout",
    "judge.retries",
];
/// The keys of an environment's table that it may change too: how a server or a command is reached.
const REACHING: [&str; 4] = [".url", ".connections", ".workers", ".timeout"];
/// The settings that made a checkpoint's weights what they are.
const OF_WEIGHTS: &[&str] = &["model", "adapter", "lora", "scratch", "warm_start"];
/// Those that decide what a validation measures.
const OF_VALIDATION: &[&str] = &[
    "env",
    "prompt",
    "validation.env",
    "validation.episodes",
    "validation.temperature",
    "rollout.turns",
    "rollout.actions_per_turn",
    "rollout.actions_per_episode",
];

/// What `run.json` holds beside its version. A run in format 1 may have only its words.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Marker {
    /// The environments' words, which number the tokens of a model from scratch. They are kept, so
    /// that its weights mean the same when an environment has changed or is out of reach.
    pub words: Vec<String>,
    #[serde(default)]
    pub model: Option<lm::Pin>,
    /// The SHA-256 of each data file, by the setting that names it.
    #[serde(default)]
    pub data: BTreeMap<String, String>,
    #[serde(default)]
    pub parent: Option<Parent>,
    #[serde(default)]
    pub teacher: Option<lm::Pin>,
}

/// The checkpoint that a branch began from.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub run: PathBuf,
    pub step: usize,
}

impl Marker {
    /// Opens the model that the run began with, or else refuses. A run that has none gets this one.
    pub(crate) fn source(&mut self, job: &Job, config: &Config) -> Result<Source, Error> {
        let revision = self.model.as_ref().and_then(|pin| pin.revision.as_deref());
        let source = learner::source(job, config, &self.words, revision)?;
        let mut found = source.pin()?;
        for name in ["adapter_config.json", "adapter_model.safetensors"] {
            let file = config.adapter.as_ref().map(|folder| folder.join(name));
            let hash = file.filter(|file| file.is_file()).as_deref().map(sha256).transpose()?;
            found.sha256.extend(hash.map(|hash| (format!("adapter's {name}"), hash)));
        }
        let pinned = self.model.get_or_insert_with(|| found.clone());
        match differing(&pinned.sha256, &found.sha256).next() {
            None => Ok(source),
            Some(file) => Err(Error::Input(format!(
                "`model`: {} is not the model that this run began with, since its {file} differs; \
                 restore that, give a folder that has the original as model=FOLDER, or start a new run",
                config.model
            ))),
        }
    }

    /// Likewise for the teacher, if the settings have one. It must read tokens as `policy` does.
    pub(crate) fn teacher(
        &mut self,
        job: &Job,
        config: &Config,
        policy: &Source,
    ) -> Result<Option<Source>, Error> {
        let Some(name) = &config.teacher.model else { return Ok(None) };
        let revision = self.teacher.as_ref().and_then(|pin| pin.revision.as_deref());
        let source = Source::open_revision(name, revision, |line| job.note(line))?;
        let found = source.pin()?;
        let problem = if !source.tokenizer().has_vocabulary_of(policy.tokenizer()) {
            "has a different vocabulary from the policy; choose a teacher with the \
             same tokenizer"
        } else if self.teacher.get_or_insert_with(|| found.clone()).sha256 != found.sha256 {
            "is not the teacher that this run began with; restore that, or branch with --resume --out NEW"
        } else {
            return Ok(Some(source));
        };
        Err(Error::Input(format!("`teacher.model`: {name} {problem}")))
    }
}

/// The settings of a stored run, beside those that are given for it now.
pub(crate) struct Comparison<'a> {
    pub run: &'a Path,
    pub marker: &'a Marker,
    pub stored: &'a Config,
    pub given: &'a Config,
}

impl Comparison<'_> {
    /// The keys whose values differ. A model that is pinned may move to another folder.
    fn changed(&self) -> Vec<String> {
        let has_moved = self.marker.model.is_some() && Path::new(&self.given.model).is_dir();
        let (stored, given) = (self.stored.leaves(), self.given.leaves());
        differing(&stored, &given).filter(|key| !(has_moved && *key == "model")).cloned().collect()
    }

    /// Those that a checkpoint's weights can be used under.
    pub(crate) fn check_weights(&self) -> Result<(), Error> {
        let has_head = |config: &Config| config.critic() == Some(Critic::Head);
        match self.changed().iter().find(|key| is_under(key, OF_WEIGHTS)) {
            Some(key) => Err(self
                .refusal(key, "the run's weights depend on this setting, so leave it as it was")),
            None if has_head(self.given) && !has_head(self.stored) => {
                let problem =
                    "this run's weights have no value head; set advantage.critic=separate";
                Err(files::Error::at(self.run, None, problem).into())
            }
            None => Ok(()),
        }
    }

    /// Those, and the `data`, under which the run goes on as it would have.
    pub(crate) fn check_resumable(&self, data: &BTreeMap<String, String>) -> Result<(), Error> {
        self.check_weights()?;
        let is_reaching = |key: &str| {
            is_under(key, &["env", "validation.env"])
                && REACHING.iter().any(|end| key.ends_with(end))
        };
        // Epochs may be added, but they order the rows in another way than a run without them.
        let is_reordered =
            |key: &str| key == "epochs" && (self.stored.epochs > 0.0) != (self.given.epochs > 0.0);
        let is_fixed =
            |key: &&String| !is_under(key, CHANGEABLE) && !is_reaching(key) || is_reordered(key);
        if let Some(key) = self.changed().iter().find(is_fixed) {
            return Err(self.refusal(key, &format!("resume it as it was, or {}", self.branching())));
        }
        let Some(key) = self.changed_file(data) else { return Ok(()) };
        let (file, remedy) = (&self.given.leaves()[key], self.branching());
        let problem =
            format!("`{key}`: {file} has changed since this run began; restore it, or {remedy}");
        Err(files::Error::at(self.run, None, problem).into())
    }

    fn changed_file<'d>(&self, data: &'d BTreeMap<String, String>) -> Option<&'d String> {
        let differs = |(key, hash): &(&String, &String)| {
            self.marker.data.get(*key).is_some_and(|old| old != *hash)
        };
        data.iter().find(differs).map(|(key, _)| key)
    }

    /// Whether scores under both can be set side by side.
    pub(crate) fn validate_alike(&self, data: &BTreeMap<String, String>) -> bool {
        self.changed_file(data).is_none()
            && !self.changed().iter().any(|key| is_under(key, OF_VALIDATION))
    }

    pub(crate) fn refusal(&self, key: &str, remedy: &str) -> Error {
        let [was, now] = [self.stored, self.given]
            .map(|config| config.leaves().get(key).map_or("unset".into(), toml::Value::to_string));
        files::Error::at(self.run, None, format!("this run has `{key}` {was}, not {now}; {remedy}"))
            .into()
    }

    /// Advice, with the command that makes the changes in a new run.
    pub(crate) fn branching(&self) -> String {
        let given = self.given.leaves();
        let argument =
            |key: &String| Some(format!(" {}", quoted(&format!("{key}={}", given.get(key)?))));
        let is_set = |key: &&String| *key != "steps" || self.given.epochs == 0.0;
        let arguments: String = self.changed().iter().filter(is_set).filter_map(argument).collect();
        let run = quoted(&self.run.to_string_lossy());
        format!("branch from it: ragen train {run} --resume{arguments} --out NEW")
    }
}

/// The keys that only one has, or whose values differ.
fn differing<'a, T: PartialEq>(
    one: &'a BTreeMap<String, T>,
    other: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = &'a String> {
    let keys = BTreeSet::from_iter(one.keys().chain(other.keys()));
    keys.into_iter().filter(|key| one.get(*key) != other.get(*key))
}

/// As one word of a shell's command.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// What [`Marker::data`] is for these settings now.
pub(crate) fn data_hashes(config: &Config) -> Result<BTreeMap<String, String>, Error> {
    let mut hashes = BTreeMap::new();
    for (key, value) in config.leaves() {
        let names_data =
            envs::Spec::PATH_KEYS.iter().any(|name| key.ends_with(&format!(".{name}")));
        let path =
            value.as_str().filter(|_| names_data && is_under(&key, &["env", "validation.env"]));
        if let Some(path) = path.map(Path::new).filter(|path| path.is_file()) {
            hashes.insert(key, sha256(path)?);
        }
    }
    Ok(hashes)
}

fn sha256(path: &Path) -> Result<String, Error> {
    let mut hash = Sha256::new();
    let read = File::open(path).and_then(|mut file| std::io::copy(&mut file, &mut hash));
    read.map(|_| format!("{:x}", hash.finalize())).map_err(Error::io(path, "read"))
}
