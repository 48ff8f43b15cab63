//! Checkpoints. Each is a folder that is written under a hidden name, synced and then renamed, so
//! one that has its name is whole. Checksums catch later damage.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{read_versioned, write_versioned};
use crate::Error;
use crate::train::learner::Learner;

const MANIFEST: &str = "checkpoint.json";
const PARTIAL: &str = ".partial";

/// All that a run carries from step to step, besides its weights. Seeds need no saving: they
/// derive from the step's number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    /// Steps done.
    pub step: usize,
    pub kl_coefficient: f64,
    /// Validation success before training, by environment.
    pub before: BTreeMap<String, f64>,
    /// And the mean reward.
    #[serde(default)]
    pub reward_before: BTreeMap<String, f64>,
    /// Success after the warm start, if there was one.
    pub warmed: BTreeMap<String, f64>,
    /// The latest checkpoint taken while the monitor saw no sign of collapse.
    pub last_good: Option<usize>,
    /// The steps at which the run went back to a good checkpoint.
    pub rollbacks: Vec<usize>,
    /// The step at which the monitor stopped the run.
    pub collapsed_at: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    state: State,
    /// The CRC-32C of each other file.
    files: BTreeMap<String, u32>,
}

/// The checkpoints of one run.
pub(crate) struct Checkpoints(pub PathBuf);

impl Checkpoints {
    fn path(&self, step: usize) -> PathBuf {
        self.0.join(format!("step-{step:06}"))
    }

    /// In order.
    pub(crate) fn steps(&self) -> Result<Vec<usize>, Error> {
        let names = match names_in(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            names => names.map_err(Error::io(&self.0, "read"))?,
        };
        let mut steps: Vec<_> =
            names.iter().filter_map(|name| name.strip_prefix("step-")?.parse().ok()).collect();
        steps.sort_unstable();
        Ok(steps)
    }

    pub(crate) fn save(&self, state: &State, learner: &Learner) -> Result<(), Error> {
        self.write(state, |folder| learner.save(folder))
    }

    /// Takes a copy of another run's checkpoint.
    pub(crate) fn copy(&self, other: &Self, step: usize) -> Result<(), Error> {
        let (from, state) = other.open(step)?;
        self.write(&state, |folder| {
            let mut names = names_in(&from).map_err(Error::io(&from, "read"))?;
            names.retain(|name| name != MANIFEST);
            let copy = |name: &String| fs::copy(from.join(name), folder.join(name)).map(drop);
            names.iter().try_for_each(copy).map_err(Error::io(folder, "write"))
        })
    }

    /// A failure leaves the earlier checkpoints as they were, and frees what it wrote.
    fn write(&self, state: &State, fill: impl Fn(&Path) -> Result<(), Error>) -> Result<(), Error> {
        let (partial, path) = (self.0.join(PARTIAL), self.path(state.step));
        let write = || {
            self.clear_partial()?;
            fs::create_dir_all(&partial).map_err(Error::io(&partial, "create"))?;
            fill(&partial)?;
            let files = seal(&partial).map_err(Error::io(&partial, "write"))?;
            write_versioned(&partial.join(MANIFEST), Manifest { state: state.clone(), files })?;
            fs::rename(&partial, &path).map_err(Error::io(&path, "write"))?;
            // Not every system can sync a folder, and the rename is atomic either way.
            _ = File::open(&self.0).and_then(|folder| folder.sync_all());
            Ok(())
        };
        write().map_err(|error: Error| {
            _ = self.clear_partial();
            Error::Failed(format!(
                "{error}. Earlier checkpoints are untouched: go on with --resume"
            ))
        })
    }

    /// The checkpoint's folder and state, once its files are known to be sound.
    pub(crate) fn open(&self, step: usize) -> Result<(PathBuf, State), Error> {
        let (folder, (manifest, remedy)) = (self.path(step), self.manifest(step)?);
        for (name, sum) in manifest.files {
            let path = folder.join(name);
            if checksum(&path).ok() != Some(sum) {
                return Err(
                    files::Error::at(path, None, format!("damaged or missing; {remedy}")).into()
                );
            }
        }
        Ok((folder, manifest.state))
    }

    /// A checkpoint's state, without a look at its weights.
    pub(crate) fn state(&self, step: usize) -> Result<State, Error> {
        Ok(self.manifest(step)?.0.state)
    }

    /// With the remedy for any damage to that checkpoint.
    fn manifest(&self, step: usize) -> Result<(Manifest, String), Error> {
        let folder = self.path(step);
        let remedy =
            format!("restore {}, or remove it to use the checkpoint before", folder.display());
        Ok((read_versioned(&folder.join(MANIFEST), &remedy)?, remedy))
    }

    /// Removes all but the latest `keep` and those that are `pinned`.
    pub(crate) fn prune(&self, keep: usize, pinned: &[Option<usize>]) -> Result<(), Error> {
        for step in
            self.steps()?.into_iter().rev().skip(keep).filter(|&step| !pinned.contains(&Some(step)))
        {
            // Renamed first, so that a kill cannot leave half a checkpoint under a real name.
            fs::rename(self.path(step), self.0.join(PARTIAL))
                .map_err(Error::io(&self.path(step), "remove"))?;
            self.clear_partial()?;
        }
        Ok(())
    }

    fn clear_partial(&self) -> Result<(), Error> {
        let partial = self.0.join(PARTIAL);
        if partial.exists() {
            fs::remove_dir_all(&partial).map_err(Error::io(&partial, "remove"))
        } else {
            Ok(())
        }
    }
}

pub(super) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect()
}

/// Syncs each file in `folder` and returns their checksums.
fn seal(folder: &Path) -> io::Result<BTreeMap<String, u32>> {
    let sealed = |name: String| {
        let path = folder.join(&name);
        File::options().append(true).open(&path)?.sync_all()?;
        Ok((name, checksum(&path)?))
    };
    names_in(folder)?.into_iter().map(sealed).collect()
}

fn checksum(path: &Path) -> io::Result<u32> {
    let mut writer = crc32c::Crc32cWriter::new(io::sink());
    io::copy(&mut io::BufReader::with_capacity(1 << 20, File::open(path)?), &mut writer)?;
    Ok(writer.crc32c())
}
