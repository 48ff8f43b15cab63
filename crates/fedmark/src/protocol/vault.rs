//! A served round's secrets on disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Payload, Reveal};
use crate::contract::{Grading, Ranking, Recipe, STORE_FILE};
use crate::round::Task;
use crate::system::absolute;
use crate::types::{Digest, Error, Result, newer_format, to_json};

/// Where the operator of a served round keeps its task and payloads. Never for sellers' eyes.
pub(crate) struct Vault(PathBuf);

/// `task.json`: what opens the card's commitments.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sealed {
    pub(crate) format: u32,
    pub(crate) reveal: Reveal,
    pub(crate) task: Arc<Task>,
    /// The card's, with the operator's paths.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) recipe: Option<Recipe>,
    /// Likewise. Its store is the one beside this file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) grading: Option<Grading>,
    /// The card's, with the operator's path to its model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ranking: Option<Ranking>,
    /// Where a grading command runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) folder: Option<PathBuf>,
}

/// The start of any file that has a format, which is read before the rest.
#[derive(Deserialize)]
pub(crate) struct Header {
    pub(crate) format: u32,
}

impl Sealed {
    pub(crate) const FORMAT: u32 = 1;

    /// Whether it can be replayed here, with no command or server of its writer's choosing.
    pub(crate) fn is_replayable(&self) -> bool {
        let has_command = self.grading.iter().any(|grading| grading.command.is_some());
        self.recipe.iter().all(Recipe::is_replayable) && !has_command
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        if let Header { format: format @ (0 | 2..) } = read_json(path)? {
            return Err(Error::at(path, newer_format(format)));
        }
        let (mut sealed, store) =
            (read_json::<Self>(path)?, absolute(path)?.with_file_name(STORE_FILE));
        sealed.grading.iter_mut().for_each(|grading| grading.store = Some(store.clone()));
        Ok(sealed)
    }
}

impl Vault {
    pub(crate) fn of(folder: &Path, round: usize) -> Self {
        Self(folder.join("private").join(format!("round-{round}")))
    }

    pub(crate) fn task_path(&self) -> PathBuf {
        self.0.join("task.json")
    }

    pub(crate) fn seal(&self, sealed: &Sealed) -> Result<()> {
        let mut folder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        let created = folder.recursive(true).create(&self.0);
        created.map_err(|error| files::Error::io(&self.0, "create", &error))?;
        Ok(files::write_atomic(self.task_path(), to_json(sealed))?)
    }

    pub(crate) fn keep(&self, commitment: Digest, payload: &Payload) -> Result<()> {
        Ok(files::write_atomic(self.0.join(format!("{commitment}.json")), to_json(payload))?)
    }

    /// A payload that is gone already is no fault.
    pub(crate) fn discard(&self, commitment: Digest) -> Result<()> {
        let path = self.0.join(format!("{commitment}.json"));
        let failure = std::fs::remove_file(&path).err().filter(|_| path.exists());
        failure.map_or(Ok(()), |error| Err(files::Error::io(&path, "remove", &error).into()))
    }

    /// The size of all that it holds.
    pub(crate) fn bytes(&self) -> u64 {
        let files = self.0.read_dir().into_iter().flatten().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    }

    pub(crate) fn payload(&self, commitment: Digest) -> Result<Payload> {
        read_json(&self.0.join(format!("{commitment}.json")))
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let edited = |error| format!("it is not as fedmark wrote it ({error}); use an unedited copy");
    serde_json::from_str(&files::read_text(path)?).map_err(|error| Error::at(path, edited(error)))
}
