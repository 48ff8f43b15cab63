//! peft's two files. They may come from strangers, so nothing in them is taken on trust.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{CONFIG, Dense, HEAD, Lora, Parts, Settings, WEIGHTS};
use super::{factor_names, head_names, quoted, refusal, within};
use crate::{Error, source, tensor_file};

/// peft options that change what an adapter computes. Each must be absent, false or empty.
const UNSUPPORTED: [&str; 14] = [
    "use_dora",
    "use_qalora",
    "use_bdlora",
    "lora_bias",
    "fan_in_fan_out",
    "rank_pattern",
    "alpha_pattern",
    "layer_replication",
    "target_parameters",
    "trainable_token_indices",
    "alora_invocation_tokens",
    "arrow_config",
    "kasa_config",
    "monteclora_config",
];

impl Lora {
    /// Reads `adapter_config.json` and `adapter_model.safetensors` from a peft folder.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let (config, file) = (source::read(&folder.join(CONFIG))?, folder.join(WEIGHTS));
        let weights = fs::read(&file)
            .map_err(|error| Error::file(&file, format!("{error}; weights must be safetensors")))?;
        Self::parse(&config, &weights).map_err(|error| within(folder, error))
    }

    /// Takes the contents of the two files. Refuses damaged bytes, weights that are not finite, a
    /// factor without its partner or of another rank than the config's, and peft's variants of
    /// LoRA. An error names the file, and no folder.
    pub fn parse(config: &str, weights: &[u8]) -> Result<Self, Error> {
        let config = source::parse(Path::new(CONFIG), config)?;
        let settings = settings(&config).map_err(|it| Error::file(Path::new(CONFIG), it))?;
        tensors(weights).and_then(|tensors| Self::assemble(settings, tensors)).map_err(refusal)
    }

    /// What [`parse`](Self::parse) takes, in f32. Equal adapters give equal bytes.
    pub fn files(&self) -> (String, Vec<u8>) {
        let Parts { settings, factors, head } = &*self.0;
        let config = json!({
            "peft_type": "LORA", "task_type": settings.task_type,
            "base_model_name_or_path": settings.base_model_name_or_path,
            "r": settings.r, "lora_alpha": settings.lora_alpha, "use_rslora": settings.use_rslora,
            "lora_dropout": 0.0, "bias": "none", "target_modules": Vec::from_iter(factors.keys()),
            "modules_to_save": (!head.is_empty()).then(|| Vec::from_iter(head.keys())),
        });
        let factors = factors.iter().flat_map(|(it, pair)| factor_names(it).into_iter().zip(pair));
        let head = head.iter().flat_map(|(it, pair)| head_names(it).into_iter().zip(pair));
        let views = factors.chain(head).map(|(name, Dense { shape, elements })| {
            let shape = shape[usize::from(name.ends_with(".bias"))..].to_vec();
            let view = TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(elements));
            (name, view.expect("a matrix has the elements of its shape"))
        });
        let notes = HashMap::from([("format".to_owned(), "pt".to_owned())]);
        let weights = safetensors::serialize(views, Some(notes));
        (format!("{config:#}"), weights.expect("the views were checked as they were made"))
    }

    /// Writes a folder that peft loads.
    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        let (config, weights) = self.files();
        fs::create_dir_all(folder).map_err(|error| Error::write(folder, error))?;
        source::write(&folder.join(CONFIG), config)?;
        source::write(&folder.join(WEIGHTS), weights)
    }
}

fn settings(config: &Value) -> Result<Settings, String> {
    if config["peft_type"] != "LORA" {
        let kind = quoted(config["peft_type"].as_str().unwrap_or_default());
        return Err(format!("peft_type {kind} is not supported; use a LoRA adapter"));
    }
    // PiSSA and its kin also change the base weights, each time peft loads them.
    let start = config["init_lora_weights"].as_str();
    if let Some(start) = start.filter(|start| !["gaussian", "eva", "orthogonal"].contains(start)) {
        return Err(format!(
            "init_lora_weights = {} is not supported; save it as plain LoRA with peft",
            quoted(start)
        ));
    }
    let unset = [Value::Null, json!(false), json!([]), json!({})];
    let option = UNSUPPORTED.into_iter().find(|&key| !unset.contains(&config[key]));
    // peft lists `score`, a decoder's head, for every classifier.
    let is_head = |module: &Value| module == "score" || HEAD.iter().any(|layer| module == layer);
    let mut saved = config["modules_to_save"].as_array().into_iter().flatten();
    if let Some(key) = option.or((!saved.all(is_head)).then_some("modules_to_save")) {
        return Err(format!("{key} is not supported; merge the adapter into its model with peft"));
    }
    let settings = Settings::deserialize(config)
        .map_err(|error| format!("{}; save the adapter with peft", quoted(&error.to_string())))?;
    settings.check().map(|()| settings)
}

fn tensors(bytes: &[u8]) -> Result<BTreeMap<String, Dense>, String> {
    let file = SafeTensors::deserialize(bytes).map_err(|error| {
        format!("damaged or cut short ({}); get a whole copy", quoted(&error.to_string()))
    })?;
    let dense = |(name, view): (&str, TensorView)| {
        let shape = match (view.shape(), name.ends_with(".bias")) {
            (&[rows @ (1..), columns @ (1..)], false) => [rows, columns],
            (&[columns @ (1..)], true) => [1, columns],
            _ => return Err(format!("{} is empty, or has the wrong number of axes", quoted(name))),
        };
        let elements = tensor_file::widened(view.dtype(), view.data())
            .map_err(|problem| format!("{} {problem}", quoted(name)))?;
        Ok((name.to_owned(), Dense { shape, elements }))
    };
    // In order, so that one file always gives one error.
    BTreeMap::from_iter(file.iter()).into_iter().map(dense).collect()
}
