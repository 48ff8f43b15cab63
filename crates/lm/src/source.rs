//! Where a model comes from: everything about it but the weights, which can be large.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use core_compute::Seed;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::{self, Config};
use crate::hub::Hub;
use crate::{Error, Scratch, Shape, Tokenizer};

const CONFIG: &str = "config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
const SETTINGS: &str = "tokenizer_config.json";
const TEMPLATE: &str = "chat_template.jinja";
const GENERATION: &str = "generation_config.json";

/// A model's shape and tokenizer, and the way to its weights. Cheap to clone.
#[derive(Clone)]
pub struct Source(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub name: String,
    pub config: Config,
    pub tokenizer: Tokenizer,
    pub weights: Origin,
    /// The small files by name, for an export.
    pub files: BTreeMap<&'static str, String>,
}

pub(crate) enum Origin {
    Folder(PathBuf),
    Random(Seed),
}

impl Source {
    /// Opens a folder, or a Hugging Face name through the standard cache and the `HF_*` variables.
    /// `say` is told of each download.
    pub fn open(name: &str, say: impl Fn(&str)) -> Result<Self, Error> {
        let (folder, mut config) = locate(name, &say, Config::parse)?;
        let mut files = BTreeMap::new();
        for file in [CONFIG, TOKENIZER, SETTINGS, TEMPLATE, GENERATION] {
            if file == TOKENIZER || folder.join(file).exists() {
                files.insert(file, read(&folder.join(file))?);
            }
        }
        let optional = |file| match files.get(file) {
            Some(text) => parse::<Value>(&folder.join(file), text),
            None => Ok(Value::Null),
        };
        config.end_tokens.extend(config::end_tokens(&optional(GENERATION)?));
        let template = files.get(TEMPLATE).map(String::as_str);
        let ends = config.end_tokens.clone();
        let tokenizer = Tokenizer::new(&files[TOKENIZER], &optional(SETTINGS)?, template, ends)
            .map_err(|problem| Error::file(&folder, format!("unusable tokenizer: {problem}")))?;
        let weights = Origin::Folder(folder);
        Ok(Self(Arc::new(Parts { name: name.into(), config, tokenizer, weights, files })))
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
        let tokenizer = Tokenizer::new(&files[TOKENIZER], &settings, None, Vec::new());
        let (tokenizer, weights) = (tokenizer.map_err(refuse)?, Origin::Random(seed));
        Ok(Self(Arc::new(Parts { name: "scratch".into(), config, tokenizer, weights, files })))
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

    /// Writes the small files, declaring f32 weights.
    pub(crate) fn write_files(&self, folder: &Path) -> Result<(), Error> {
        let mut config: Value = parse(Path::new(CONFIG), &self.0.files[CONFIG])?;
        (config["dtype"], config["torch_dtype"]) = ("float32".into(), "float32".into());
        let config = format!("{config:#}");
        self.0.files.iter().try_for_each(|(&name, text)| {
            write(&folder.join(name), if name == CONFIG { &config } else { text })
        })
    }
}

/// Makes sense of a `config.json`, or says what in it is not supported.
type Interpreter<T> = fn(&Value) -> Result<T, String>;

/// The folder of a model that is given as one or by its Hugging Face name, and its config.
pub(crate) fn locate<T>(
    name: &str,
    say: &dyn Fn(&str),
    interpret: Interpreter<T>,
) -> Result<(PathBuf, T), Error> {
    let folder = if Path::new(name).is_dir() {
        name.into()
    } else {
        Hub::from_env().folder(name, say, &|folder| read_config(folder, interpret).map(drop))?
    };
    read_config(&folder, interpret).map(|config| (folder, config))
}

pub(crate) fn read_config<T>(folder: &Path, interpret: Interpreter<T>) -> Result<T, Error> {
    let path = folder.join(CONFIG);
    interpret(&read_json(&path)?).map_err(|problem| Error::file(&path, problem))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    parse(path, &read(path)?)
}

pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), Error> {
    fs::write(path, contents).map_err(|error| Error::write(path, error))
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
