//! Finds a Hugging Face model in the standard cache, and has `hf-hub` download what is missing.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use hf_hub::{HFClient, HFClientSync, HFError};

use crate::source::{SMALL_FILES, TOOL_TEMPLATE, write};
use crate::{Error, tensor_file};

const MAIN: &str = "main";
/// `hf-hub` repeats a request that fails, but not a download that is cut on the way.
const TRIES: usize = 3;
/// After this long without a byte, a download counts as cut.
const SILENCE: Duration = Duration::from_secs(60);

/// The variables that `hf-hub` does not read as `huggingface_hub` does. It reads the rest itself.
pub(crate) struct Hub {
    endpoint: String,
    cache: PathBuf,
    token: Option<String>,
    offline: bool,
}

impl Hub {
    pub(crate) fn from_env() -> Self {
        Self::from_variables(|name| env::var(name).ok())
    }

    fn from_variables(read: impl Fn(&str) -> Option<String>) -> Self {
        let var = |name: &str| read(name).filter(|value| !value.is_empty());
        let path = |name: &str| var(name).map(|path| PathBuf::from(&*shellexpand::tilde(&path)));
        let is_on = |name| {
            var(name)
                .is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase()))
        };
        let home = path("HF_HOME").unwrap_or_else(|| {
            let cache = path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
            cache.unwrap_or_default().join("huggingface")
        });
        let stored =
            || fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or(home.join("token"))).ok();
        let token = var("HF_TOKEN").or(var("HUGGING_FACE_HUB_TOKEN")).or_else(stored);
        Self {
            endpoint: var("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            cache: path("HF_HUB_CACHE")
                .or(path("HUGGINGFACE_HUB_CACHE"))
                .unwrap_or(home.join("hub")),
            token: token.filter(|_| !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
        }
    }

    /// The folder that holds `name`, at a commit or else at `main`. A cached copy that is known to
    /// be whole is used without asking for a newer one. `vet` sees the small files, and can refuse a
    /// model before gigabytes of it are fetched. `more` are further small files to fetch.
    pub(crate) fn folder(
        &self,
        name: &str,
        commit: Option<&str>,
        more: &[&str],
        say: &dyn Fn(&str),
        vet: &dyn Fn(&Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        if name.split('/').count() > 2 || !name.split('/').chain(commit).all(is_plain) {
            return Err(Error::Request(format!(
                "the model `{name}` is neither a folder nor a Hugging Face name (owner/model)"
            )));
        }
        let cached = self.cached(name, commit);
        if let Some(folder) =
            cached.as_ref().filter(|folder| self.offline || is_settled(folder, more))
        {
            return Ok(folder.clone());
        } else if self.offline {
            return Err(Error::Request(format!(
                "`{name}` is not wholly in {}, and HF_HUB_OFFLINE is set; unset it to download",
                self.cache.display()
            )));
        }
        let failed = |error| self.failure(name, &error);
        let (owner, model) = hf_hub::split_id(name);
        let repository = self.client().map_err(failed)?.model(owner, model);
        let wanted = cached.as_ref().and_then(|folder| folder.file_name()?.to_str()).or(commit);
        let listing = match (repository.info().revision(wanted.unwrap_or(MAIN)).send(), &cached) {
            (Err(_), Some(folder)) => {
                say(&format!(
                    "warning: the hub cannot say whether the cached `{name}` is complete"
                ));
                return Ok(folder.clone());
            }
            (listing, _) => listing.map_err(failed)?,
        };
        let Some((sha, listed)) = listing.sha.filter(|sha| is_plain(sha)).zip(listing.siblings)
        else {
            return Err(Error::Download(format!(
                "{} sent no valid listing of `{name}`",
                self.endpoint
            )));
        };
        let folder = self.root(name).join("snapshots").join(&sha);
        let fetch = |file: &str| {
            if !listed.iter().any(|sibling| sibling.rfilename == file) {
                // A cache that cannot be written only means that the hub is asked again.
                _ = write(&absence(&folder, file), "");
            } else if !folder.join(file).exists() {
                say(&format!("downloading {name}/{file}"));
                let attempt = || repository.download_file().filename(file).revision(&sha).send();
                (1..TRIES)
                    .fold(attempt(), |result, _| result.or_else(|_| attempt()))
                    .map_err(failed)?;
            }
            Ok::<_, Error>(())
        };
        SMALL_FILES.iter().chain(more).copied().chain([tensor_file::INDEX]).try_for_each(fetch)?;
        vet(&folder)?;
        tensor_file::shard_names(&folder)?.iter().try_for_each(|shard| fetch(shard))?;
        if wanted.is_none() {
            write(&self.root(name).join("refs").join(MAIN), sha)?;
        }
        Ok(folder)
    }

    /// A cached copy with all that a model must have. It may still lack a file that only some have.
    pub(crate) fn cached(&self, name: &str, commit: Option<&str>) -> Option<PathBuf> {
        let root = self.root(name);
        let main = || fs::read_to_string(root.join("refs").join(MAIN)).ok();
        let folder = root.join("snapshots").join(commit.map(String::from).or_else(main)?.trim());
        let has = |file: &str| folder.join(file).exists();
        let shards = tensor_file::shard_names(&folder).ok()?;
        let needed = ["config.json", "tokenizer.json", "tokenizer_config.json"];
        needed.into_iter().chain(shards.iter().map(String::as_str)).all(has).then_some(folder)
    }

    fn root(&self, name: &str) -> PathBuf {
        self.cache.join(format!("models--{}", name.replace('/', "--")))
    }

    fn client(&self) -> Result<HFClientSync, HFError> {
        let http = reqwest::Client::builder().connect_timeout(SILENCE / 6).read_timeout(SILENCE);
        let client = HFClient::builder().client(http.build()?).retry_max_attempts(TRIES);
        let client = self.token.iter().fold(client, |client, token| client.token(token.trim()));
        client.endpoint(&self.endpoint).cache_dir(&self.cache).build_sync()
    }

    fn failure(&self, name: &str, error: &HFError) -> Error {
        use HFError::{AuthRequired, Forbidden, RepoNotFound, RevisionNotFound};
        match error {
            AuthRequired { .. }
            | Forbidden { .. }
            | RepoNotFound { .. }
            | RevisionNotFound { .. } => Error::Request(format!(
                "`{name}` is not a folder, and the hub does not give it ({error}); check the name, \
                     or for a gated or private model accept its terms and set HF_TOKEN"
            )),
            _ => Error::Download(format!(
                "cannot fetch `{name}` from {}: {error}; check the network and the disk and run \
                 again, or give the model as a folder",
                self.endpoint
            )),
        }
    }
}

/// Whether `name` can only mean an entry of one folder.
pub(crate) fn is_plain(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    !name.is_empty() && !name.starts_with('.') && name.chars().all(allowed)
}

/// Whether each small file is either in this snapshot or known not to exist. transformers notes
/// no absence of a template for tools.
fn is_settled(snapshot: &Path, more: &[&str]) -> bool {
    let is_known = |file| snapshot.join(file).exists() || absence(snapshot, file).exists();
    SMALL_FILES.iter().chain(more).all(|&file| file == TOOL_TEMPLATE || is_known(file))
}

/// The empty file by which the cache notes that a snapshot's commit has no `file`.
fn absence(snapshot: &Path, file: &str) -> PathBuf {
    let root = snapshot.ancestors().nth(2).unwrap_or(snapshot);
    root.join(".no_exist").join(snapshot.file_name().unwrap_or_default()).join(file)
}
