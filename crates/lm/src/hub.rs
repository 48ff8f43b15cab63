//! Finds a Hugging Face model in the standard cache, and downloads what is missing.

use std::path::{Path, PathBuf};

use std::{env, fs, io};

use serde::Deserialize;

use crate::{Error, api, tensor_file};

/// Fetched when the repository has them, beside the weights.
const SMALL_FILES: [&str; 6] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    tensor_file::INDEX,
];

/// The `HF_*` variables.
pub(crate) struct Hub {
    pub endpoint: String,
    pub cache: PathBuf,
    pub token: Option<String>,
    pub offline: bool,
}

#[derive(Deserialize)]
struct Listing {
    sha: String,
    siblings: Vec<Sibling>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

impl Hub {
    pub(crate) fn from_env() -> Self {
        let var = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let path = |name: &str| var(name).map(PathBuf::from);
        let home = path("HF_HOME").unwrap_or_else(|| {
            let cache = path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
            cache.unwrap_or_default().join("huggingface")
        });
        let token_file = path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
        let is_on = |value: String| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase());
        Self {
            endpoint: var("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            cache: path("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            token: var("HF_TOKEN").or_else(|| fs::read_to_string(token_file).ok()),
            offline: var("HF_HUB_OFFLINE").is_some_and(is_on),
        }
    }

    /// The folder that holds `name`. A whole cached copy is used without asking for a newer one,
    /// so that a resumed run meets the weights it began with. `vet` sees the small files, and
    /// can refuse a model before gigabytes of it are fetched.
    pub(crate) fn folder(
        &self,
        name: &str,
        say: &dyn Fn(&str),
        vet: &dyn Fn(&Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        if name.split('/').count() > 2 || !name.split('/').all(is_plain) {
            return Err(Error::Request(format!(
                "the model `{name}` is neither a folder nor a Hugging Face name (owner/model)"
            )));
        }
        let root = self.cache.join(format!("models--{}", name.replace('/', "--")));
        let (pointer, snapshots) = (root.join("refs/main"), root.join("snapshots"));
        let cached = fs::read_to_string(&pointer).map(|commit| snapshots.join(commit.trim()));
        if let Some(folder) = cached.ok().filter(|folder| is_whole(folder)) {
            return Ok(folder);
        }
        if self.offline {
            return Err(Error::Request(format!(
                "`{name}` is not wholly in {}, and HF_HUB_OFFLINE is set; unset it to download",
                self.cache.display()
            )));
        }
        let listing = self.get(name, &format!("api/models/{name}/revision/main"))?;
        let listing = serde_json::from_reader::<_, Listing>(io::Read::take(listing, 1 << 26));
        let listing = listing.ok().filter(|listing| is_plain(&listing.sha)).ok_or_else(|| {
            Error::Download(format!("{} sent no valid listing of `{name}`", self.endpoint))
        })?;
        let folder = snapshots.join(&listing.sha);
        let fetch = |file: &str| {
            let listed = listing.siblings.iter().any(|sibling| sibling.rfilename == file);
            if listed && !folder.join(file).exists() {
                say(&format!("downloading {name}/{file}"));
                let body = self.get(name, &format!("{name}/resolve/{}/{file}", listing.sha))?;
                save(&folder.join(file), body)?;
            }
            Ok::<_, Error>(())
        };
        SMALL_FILES.into_iter().try_for_each(fetch)?;
        vet(&folder)?;
        tensor_file::shard_names(&folder)?.iter().try_for_each(|shard| fetch(shard))?;
        save(&pointer, listing.sha.as_bytes())?;
        Ok(folder)
    }

    fn get(&self, name: &str, path: &str) -> Result<impl io::Read + use<>, Error> {
        let url = format!("{}/{path}", self.endpoint.trim_end_matches('/'));

        let mut request = api::agent(None).get(&url).config().http_status_as_error(true).build();
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {}", token.trim()));
        }
        match request.call() {
            Ok(response) => Ok(response.into_body().into_reader()),
            Err(ureq::Error::StatusCode(status @ (401 | 403 | 404))) => {
                Err(Error::Request(format!(
                    "`{name}` is not a folder, and the hub answers {status} for it; check the name, or \
                 for a gated or private model accept its terms and set HF_TOKEN"
                )))
            }
            Err(error) => Err(Error::Download(format!(
                "cannot fetch {url}: {error}; check the network, or give the model as a folder"
            ))),
        }
    }
}

/// Whether `name` can only mean an entry of one folder.
pub(crate) fn is_plain(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    !name.is_empty() && !name.starts_with('.') && name.chars().all(allowed)
}

fn is_whole(folder: &Path) -> bool {
    let has = |file: &str| folder.join(file).exists();
    ["config.json", "tokenizer.json", "tokenizer_config.json"].into_iter().all(has)
        && tensor_file::shard_names(folder).is_ok_and(|names| names.iter().all(|name| has(name)))
}

/// A broken download leaves nothing under the file's name.
fn save(path: &Path, mut body: impl io::Read) -> Result<(), Error> {
    let mut write = || {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        io::copy(&mut body, &mut file)?;
        file.as_file().sync_all()?;
        file.persist(path).map_err(|error| error.error)
    };
    write().map(drop).map_err(|error: io::Error| {
        let path = path.display();
        Error::Download(format!(
            "cannot download {path}: {error}; check the network and the disk, and run again"
        ))
    })
}
