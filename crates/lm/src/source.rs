//! Where a model comes from: everything about it but the weights, which can be large.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use core_compute::Seed;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::hub::Hub;
use crate::models::{self, Config};
use crate::tensor_file::{self, Tensors};
use crate::{Error, Scratch, Shape, Tokenizer, template};

const CONFIG: &str = "config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
const SETTINGS: &str = "tokenizer_config.json";
const TEMPLATE: &str = "chat_template.jinja";
pub(crate) const TOOL_TEMPLATE: &str = "additional_chat_templates/tool_use.jinja";
const GENERATION: &str = "generation_config.json";
/// Read where a model has them, beside its weights.
pub(crate) const SMALL_FILES: [&str; 6] =
    [CONFIG, TOKENIZER, SETTINGS, TEMPLATE, TOOL_TEMPLATE, GENERATION];

/// A model's shape and tokenizer, and the way to its weights. Cheap to clone.
#[derive(Clone)]
pub struct Source(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub name: String,
    pub config: Config,
    pub tokenizer: Tokenizer,
    pub weights: Origin,
    /// The hub's commit, if it came from there.
    pub revision: Option<String>,
    /// The small files by name, for an export.
    pub files: BTreeMap<&'static str, String>,
}

pub(crate) enum Origin {
    Folder(PathBuf),
    Random(Seed),
}

/// Which model a name or a folder held.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pin {
    /// The hub's commit, if the model came from there.
    pub revision: Option<String>,
    /// The SHA-256 of each file that was read, by name.
    pub sha256: BTreeMap<String, String>,
}

impl Source {
    /// Opens a folder, or a Hugging Face name through the standard cache and the `HF_*` variables.
    /// `say` is told of each download.
    pub fn open(name: &str, say: impl Fn(&str)) -> Result<Self, Error> {
        Self::open_revision(name, None, say)
    }

    /// Like [`open`](Self::open), at a commit of the hub. A folder has no revisions.
    pub fn open_revision(
        name: &str,
        revision: Option<&str>,
        say: impl Fn(&str),
    ) -> Result<Self, Error> {
        Self::read(name, find(name, revision, &[], &say, Config::parse)?)
    }

    /// The model, if it can be opened without the network.
    pub fn at_hand(name: &str) -> Option<Self> {
        let folder = Some(name.into()).filter(|folder: &PathBuf| folder.is_dir());
        Self::read(name, folder.or_else(|| Hub::from_env().cached(name, None))?).ok()
    }

    fn read(name: &str, folder: PathBuf) -> Result<Self, Error> {
        let (mut config, mut files) = (read_config(&folder, Config::parse)?, BTreeMap::new());
        // A checkpoint that has a head of its own uses it, whatever its config says. Weights that
        // cannot be read are reported when they are loaded.
        config.shape.tied &= !Tensors::model(&folder).is_ok_and(|tensors| tensors.has_own_head());
        for file in SMALL_FILES {
            if file == TOKENIZER || folder.join(file).exists() {
                files.insert(file, read(&folder.join(file))?);
            }
        }
        let optional = |file| match files.get(file) {
            Some(text) => parse::<Value>(&folder.join(file), text),
            None => Ok(Value::Null),
        };
        config.end_tokens.extend(models::end_tokens(&optional(GENERATION)?));
        let templates = [(template::DEFAULT, TEMPLATE), (template::TOOL_USE, TOOL_TEMPLATE)];
        let templates =
            templates.into_iter().filter_map(|(name, file)| Some((name, &**files.get(file)?)));
        let ends = config.end_tokens.clone();
        let tokenizer =
            Tokenizer::new(&files[TOKENIZER], &optional(SETTINGS)?, templates.collect(), ends)
                .map_err(|problem| {
                    Error::file(&folder, format!("unusable tokenizer: {problem}"))
                })?;
        let commit = folder.file_name().filter(|_| !Path::new(name).is_dir());
        let (name, revision) = (name.into(), commit.map(|commit| commit.to_string_lossy().into()));
        let weights = Origin::Folder(folder);
        Ok(Self(Arc::new(Parts { name, config, tokenizer, weights, revision, files })))
    }

    /// Reads the model's files, to tell later whether they are the same. A model from scratch has none.
    pub fn pin(&self) -> Result<Pin, Error> {
        let Origin::Folder(folder) = &self.0.weights else { return Ok(Pin::default()) };
        let mut names = tensor_file::shard_names(folder)?;
        names.extend(self.0.files.keys().map(|&name| name.to_owned()));
        let hash = |name: String| {
            let (path, mut hash) = (folder.join(&name), Sha256::new());
            let read =
                fs::File::open(&path).and_then(|mut file| std::io::copy(&mut file, &mut hash));
            read.map_err(|error| {
                Error::file(&path, format!("{error}; weights must be safetensors"))
            })?;
            Ok((name, hex::encode(hash.finalize())))
        };
        let sha256 = names.into_par_iter().map(hash).collect::<Result<_, Error>>()?;
        Ok(Pin { revision: self.0.revision.clone(), sha256 })
    }

    /// A new model whose weights are drawn from `seed`. Each of `words` is one token.
    pub fn scratch(sizes: &Scratch, words: &[String], seed: Seed) -> Result<Self, Error> {
        Self::random(sizes, words, seed, &Value::Null)
    }

    /// As [`Self::scratch`], with these keys of `config.json` replaced, to mimic another model's shape.
    #[doc(hidden)]
    pub fn random(
        sizes: &Scratch,
        words: &[String],
        seed: Seed,
        keys: &Value,
    ) -> Result<Self, Error> {
        let refuse = |problem| Error::Request(format!("in a model from scratch, {problem}"));
        let [mut json, definition, settings] = sizes.files(words);
        keys.as_object().into_iter().flatten().for_each(|(key, value)| json[key] = value.clone());
        let config = Config::parse(&json).map_err(refuse)?;
        if !sizes.width.is_multiple_of(sizes.heads) {
            return Err(refuse("the width must be a multiple of the number of heads".into()));
        }
        let files = [(CONFIG, &json), (TOKENIZER, &definition), (SETTINGS, &settings)];
        let files = BTreeMap::from(files.map(|(name, json)| (name, format!("{json:#}"))));
        let tokenizer = Tokenizer::new(&files[TOKENIZER], &settings, BTreeMap::new(), Vec::new());
        let (tokenizer, weights) = (tokenizer.map_err(refuse)?, Origin::Random(seed));
        let (name, revision) = ("scratch".into(), None);
        Ok(Self(Arc::new(Parts { name, config, tokenizer, weights, revision, files })))
    }

    /// The decoder's sizes.
    #[doc(hidden)]
    pub fn shape(&self) -> Shape {
        self.0.config.shape
    }

    /// The model's tokenizer and chat template.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.0.tokenizer
    }

    /// Writes the tokenizer and its templates.
    pub(crate) fn write_tokenizer(&self, folder: &Path) -> Result<(), Error> {
        let mut files =
            self.0.files.iter().filter(|(name, _)| ![CONFIG, GENERATION].contains(name));
        files.try_for_each(|(name, text)| write(&folder.join(name), text))
    }

    /// Writes the other small files, declaring f32 weights.
    pub(crate) fn write_config(&self, folder: &Path) -> Result<(), Error> {
        let mut config: Value = parse(Path::new(CONFIG), &self.0.files[CONFIG])?;
        (config["dtype"], config["torch_dtype"]) = ("float32".into(), "float32".into());
        config["tie_word_embeddings"] = self.shape().tied.into();
        write(&folder.join(CONFIG), format!("{config:#}"))?;
        self.0.files.get(GENERATION).map_or(Ok(()), |text| write(&folder.join(GENERATION), text))
    }
}

/// Makes sense of a `config.json`, or says what in it is not supported.
type Interpreter<T> = fn(&Value) -> Result<T, String>;

/// The folder of a model that is given as one or by its Hugging Face name, and its config. It has `more`
/// than the usual files, where the model does.
pub(crate) fn locate<T>(
    name: &str,
    more: &[&str],
    say: &dyn Fn(&str),
    interpret: Interpreter<T>,
) -> Result<(PathBuf, T), Error> {
    let folder = find(name, None, more, say, interpret)?;
    read_config(&folder, interpret).map(|config| (folder, config))
}

fn find<T>(
    name: &str,
    revision: Option<&str>,
    more: &[&str],
    say: &dyn Fn(&str),
    interpret: Interpreter<T>,
) -> Result<PathBuf, Error> {
    if Path::new(name).is_dir() {
        return Ok(name.into());
    }
    Hub::from_env()
        .folder(name, revision, more, say, &|folder| read_config(folder, interpret).map(drop))
}

pub(crate) fn read_config<T>(folder: &Path, interpret: Interpreter<T>) -> Result<T, Error> {
    let path = folder.join(CONFIG);
    interpret(&read_json(&path)?).map_err(|problem| Error::file(&path, problem))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    parse(path, &read(path)?)
}

pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), Error> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| fs::write(path, contents)).map_err(|error| Error::write(path, error))
}

pub(crate) fn read(path: &Path) -> Result<String, Error> {
    if path.metadata().is_ok_and(|file| file.len() > 256 << 20) {
        return Err(Error::file(path, "it passes the limit of 256 MiB; is it the right file?"));
    }
    fs::read_to_string(path).map_err(|error| {
        Error::file(path, format!("{error}; give a folder as `save_pretrained` writes it"))
    })
}

pub(crate) fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, Error> {
    serde_json::from_str(text).map_err(|e| Error::file(path, format!("{e}; get a whole copy")))
}
