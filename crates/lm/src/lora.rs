//! LoRA adapters (Hu et al., 2021), stored as peft stores them.

use std::collections::BTreeSet;
use std::path::Path;

use core_compute::Seed;
use core_compute::tensor::TensorData;
use rand::RngExt;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::decoder::{LowRank, Projection};
use crate::source::{self, read_json};
use crate::tensor_file::Reader;
use crate::{Error, Model};

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";
const MOST_RANK: usize = 4096;

/// peft options that change what an adapter computes. Each must be absent, false or empty.
const UNSUPPORTED: [&str; 10] = [
    "use_dora",
    "use_qalora",
    "lora_bias",
    "fan_in_fan_out",
    "rank_pattern",
    "alpha_pattern",
    "modules_to_save",
    "layer_replication",
    "trainable_token_indices",
    "alora_invocation_tokens",
];

#[derive(Clone, Deserialize)]
pub(crate) struct Adapter {
    r: usize,
    lora_alpha: f64,
    #[serde(default)]
    use_rslora: bool,
    #[serde(skip)]
    targets: BTreeSet<String>,
}

impl Adapter {
    fn scale(&self) -> f32 {
        let rank = self.r as f64;
        (self.lora_alpha / if self.use_rslora { rank.sqrt() } else { rank }) as f32
    }

    /// Returns the name of the file that the weights go in.
    pub(crate) fn write_config(&self, folder: &Path, base: &str) -> Result<&'static str, Error> {
        let config = json!({
            "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": base,
            "r": self.r, "lora_alpha": self.lora_alpha, "use_rslora": self.use_rslora,
            "lora_dropout": 0.0, "bias": "none", "target_modules": self.targets,
        });
        source::write(&folder.join(CONFIG), &format!("{config:#}")).map(|()| WEIGHTS)
    }
}

fn names(projection: &Projection) -> [String; 2] {
    ["A", "B"].map(|side| format!("base_model.model.{}.lora_{side}.weight", projection.name))
}

impl Model {
    /// Freezes the model and adds a new adapter to every layer's seven matrices. As in peft, `A`
    /// is uniform within `±1/√inputs` and `B` is zero, so the model's output does not change.
    pub fn add_adapter(&mut self, rank: usize, alpha: f64, seed: Seed) -> Result<(), Error> {
        let adapter = Adapter { r: rank, lora_alpha: alpha, use_rslora: false, targets: [].into() };
        self.attach(adapter, |[name, _], [a, b]| {
            let (bound, mut rng) = ((a[1] as f32).sqrt().recip(), seed.named(name).stream());
            let draws = (0..a[0] * a[1]).map(|_| rng.random_range(-bound..bound));
            Ok(Some([TensorData::new(draws.collect(), a), TensorData::zeros::<f32, _>(b)]))
        })
    }

    /// Freezes the model and adds the adapter in a peft folder, which can be trained further.
    pub fn load_adapter(&mut self, folder: &Path) -> Result<(), Error> {
        let (path, file) = (folder.join(CONFIG), folder.join(WEIGHTS));
        let adapter = parse(&read_json(&path)?).map_err(|problem| Error::file(&path, problem))?;
        let reader = Reader::file(&file)?;
        let projections = self.decoder.layers.iter().flat_map(|layer| &layer.projections);
        let (known, stored): (BTreeSet<_>, _) =
            (projections.flat_map(names).collect(), reader.names());
        if let Some(name) = stored.difference(&known).next() {
            let problem = format!("`{name}` is not LoRA on this model's attention or MLP matrices");
            return Err(Error::file(
                &file,
                problem + "; merge the adapter into its model with peft",
            ));
        }
        self.attach(adapter, |[a, b], shapes| {
            let read = || Ok([reader.read(a, shapes[0])?, reader.read(b, shapes[1])?]);
            (stored.contains(a) || stored.contains(b)).then(read).transpose()
        })
    }

    /// `supply` gives `[A, B]` for their names and shapes, or leaves that matrix alone. On an
    /// error the model is unchanged.
    fn attach(
        &mut self,
        mut adapter: Adapter,
        supply: impl Fn(&[String; 2], [[usize; 2]; 2]) -> Result<Option<[TensorData; 2]>, Error>,
    ) -> Result<(), Error> {
        if self.adapter.is_some() {
            return Err(Error::Request("this model already has an adapter".into()));
        }
        if !(1..=MOST_RANK).contains(&adapter.r) || !adapter.scale().is_finite() {
            let problem =
                format!("an adapter needs a rank from 1 to {MOST_RANK} and a finite alpha");
            return Err(Error::Request(problem));
        }
        let (mut decoder, mut weights) = (self.decoder.clone(), self.weights.clone());
        for (id, master) in weights.masters.iter_mut().enumerate() {
            master.take_if(|_| Some(id) != self.value_head);
        }
        for projection in decoder.layers.iter_mut().flat_map(|layer| &mut layer.projections) {
            let ([outputs, inputs], names) =
                (weights.working[projection.weight].dims(), names(projection));
            if let Some([a, b]) = supply(&names, [[adapter.r, inputs], [outputs, adapter.r]])? {
                let [name_a, name_b] = names;
                let (a, b) = (weights.add(name_a, a), weights.add(name_b, b));
                projection.lora = Some(LowRank { a, b, scale: adapter.scale() });
                adapter.targets.insert(projection.name.clone());
            }
        }
        (self.decoder, self.weights, self.adapter) = (decoder, weights, Some(adapter));
        Ok(())
    }
}

fn parse(config: &Value) -> Result<Adapter, String> {
    if config["peft_type"] != "LORA" {
        return Err(format!(
            "peft_type {} is not supported; use a LoRA adapter",
            config["peft_type"]
        ));
    }
    // PiSSA and its kin also change the base weights, each time peft loads them.
    let start = config["init_lora_weights"].as_str();
    if let Some(start) = start.filter(|start| !["gaussian", "eva", "orthogonal"].contains(start)) {
        return Err(format!(
            "init_lora_weights = `{start}` is not supported; save it as plain LoRA with peft"
        ));
    }
    let unset = [Value::Null, json!(false), json!([]), json!({})];
    match UNSUPPORTED.iter().find(|&&key| !unset.contains(&config[key])) {
        Some(key) => {
            Err(format!("{key} is not supported; merge the adapter into its model with peft"))
        }
        None => Adapter::deserialize(config).map_err(|error| error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adapters_that_compute_something_else_are_refused_by_name() {
        let plain =
            json!({"peft_type": "LORA", "r": 4, "lora_alpha": 8, "init_lora_weights": true});
        assert_eq!(parse(&plain).unwrap().scale(), 2.0);
        for (key, value) in [
            ("peft_type", json!("IA3")),
            ("use_dora", json!(true)),
            ("init_lora_weights", json!("pissa_niter_4")),
            ("rank_pattern", json!({"q_proj": 2})),
        ] {
            let mut config = plain.clone();
            config[key] = value;
            assert!(parse(&config).err().unwrap().contains(key));
        }
    }
}
