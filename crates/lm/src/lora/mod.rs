//! LoRA adapters (Hu et al., 2021), as peft lays them out.

mod algebra;
mod attach;
mod format;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use core_compute::layers::Matrix;
use core_compute::tensor::TensorData;
use serde::Deserialize;

use crate::Error;
use crate::model::fetch;

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";
/// What peft puts before the name of each tensor.
pub(crate) const PREFIX: &str = "base_model.model.";
/// The layers of a classification head, which an adapter holds whole.
pub(crate) const HEAD: [&str; 2] = ["pre_classifier", "classifier"];
const MOST_RANK: usize = 4096;

/// A LoRA adapter in memory, in peft's format. Cheap to clone.
#[derive(Clone)]
pub struct Lora(Arc<Parts>);

struct Parts {
    settings: Settings,
    /// `[A, B]` by the name of the module that they change. Never empty.
    factors: BTreeMap<String, [Dense; 2]>,
    /// `[weight, bias]` by a name in `HEAD`.
    head: BTreeMap<String, [Dense; 2]>,
}

/// The fields of `adapter_config.json` that we keep.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Settings {
    r: usize,
    lora_alpha: f64,
    #[serde(default)]
    use_rslora: bool,
    task_type: Option<String>,
    base_model_name_or_path: Option<String>,
}

impl Settings {
    fn plain(r: usize, lora_alpha: f64) -> Self {
        Self { r, lora_alpha, use_rslora: false, task_type: None, base_model_name_or_path: None }
    }

    /// A matrix changes by `scale · B A`.
    fn scale(&self) -> f32 {
        let rank = self.r as f64;
        (self.lora_alpha / if self.use_rslora { rank.sqrt() } else { rank }) as f32
    }

    fn check(&self) -> Result<(), String> {
        if (1..=MOST_RANK).contains(&self.r) && self.scale().is_finite() {
            return Ok(());
        }
        Err(format!("an adapter needs a rank from 1 to {MOST_RANK} and a finite alpha"))
    }
}

/// A row-major matrix on the host. A vector is one row.
#[derive(Clone)]
pub(crate) struct Dense {
    pub shape: [usize; 2],
    pub elements: Vec<f32>,
}

impl Dense {
    pub(crate) fn zeros(shape: [usize; 2]) -> Self {
        Self { shape, elements: vec![0.0; shape[0] * shape[1]] }
    }

    pub(crate) fn fetch(matrix: &Matrix) -> Result<Self, Error> {
        Ok(Self { shape: matrix.dims(), elements: fetch(matrix.clone())? })
    }

    pub(crate) fn data(&self) -> TensorData {
        TensorData::new(self.elements.clone(), self.shape)
    }

    fn is_finite(&self) -> bool {
        self.elements.iter().all(|x| x.is_finite())
    }
}

fn factor_names(module: &str) -> [String; 2] {
    ["A", "B"].map(|side| format!("{PREFIX}{module}.lora_{side}.weight"))
}

fn head_names(layer: &str) -> [String; 2] {
    ["weight", "bias"].map(|part| format!("{PREFIX}{layer}.{part}"))
}

/// A stranger's text, made short and safe to print.
fn quoted(text: &str) -> String {
    format!("`{}`", text.chars().take(200).flat_map(char::escape_debug).collect::<String>())
}

/// An error in an adapter's tensors.
pub(crate) fn refusal(problem: impl fmt::Display) -> Error {
    Error::file(Path::new(WEIGHTS), problem)
}

/// Says in which folder the file that `error` names lies.
fn within(folder: &Path, error: Error) -> Error {
    match error {
        Error::File { path, problem } => Error::File { path: folder.join(path), problem },
        other => other,
    }
}

impl Lora {
    /// The model that it was made for: `base_model_name_or_path`.
    pub fn base(&self) -> Option<&str> {
        self.0.settings.base_model_name_or_path.as_deref()
    }

    /// The `[weight, bias]` of a layer of the classification head.
    pub(crate) fn head(&self, layer: &str) -> Option<&[Dense; 2]> {
        self.0.head.get(layer)
    }

    /// Pairs up tensors that are named as in the file, and checks them.
    fn assemble(settings: Settings, mut tensors: BTreeMap<String, Dense>) -> Result<Self, String> {
        if let Some((name, _)) = tensors.iter().find(|(_, tensor)| !tensor.is_finite()) {
            return Err(format!("{} holds NaN or infinity; train it again", quoted(name)));
        }
        let (mut factors, mut head) = (BTreeMap::new(), BTreeMap::new());
        while let Some(name) = tensors.keys().next().cloned() {
            let mut pair = |names: [String; 2]| {
                let [first, second] = names.map(|part| {
                    let lacking = || format!("{} comes without {}", quoted(&name), quoted(&part));
                    tensors.remove(&part).ok_or_else(|| lacking() + "; get a whole copy")
                });
                Ok::<_, String>([first?, second?])
            };
            let module = name.strip_prefix(PREFIX).and_then(|name| {
                name.strip_suffix(".lora_A.weight").or(name.strip_suffix(".lora_B.weight"))
            });
            if let Some(module) = module {
                let [a, b] = pair(factor_names(module))?;
                if [a.shape[0], b.shape[1]] != [settings.r; 2] {
                    let (module, r, a, b) = (quoted(module), settings.r, a.shape, b.shape);
                    return Err(format!(
                        "{module} has A of {a:?} and B of {b:?}, but {CONFIG} gives the rank {r}; \
                         take both files from one adapter"
                    ));
                }
                factors.insert(module.to_owned(), [a, b]);
            } else if let Some(layer) = HEAD.iter().find(|it| head_names(it).contains(&name)) {
                let [weight, bias] = pair(head_names(layer))?;
                if bias.shape != [1, weight.shape[0]] {
                    return Err(format!("`{layer}` needs one bias for each row of its weight"));
                }
                head.insert((*layer).to_owned(), [weight, bias]);
            } else {
                return Err(format!(
                    "{} is not LoRA on a matrix, nor a classification head; merge the adapter into \
                     its model with peft",
                    quoted(&name)
                ));
            }
        }
        if factors.is_empty() {
            return Err("there are no LoRA matrices; save the adapter with peft".into());
        }
        Ok(Self(Arc::new(Parts { settings, factors, head })))
    }
}

impl fmt::Debug for Lora {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { settings, factors, head } = &*self.0;
        let mut fields = f.debug_struct("Lora");
        fields.field("settings", settings).field("matrices", &factors.len());
        fields.field("head", &head.keys()).finish()
    }
}
