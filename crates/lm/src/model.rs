//! A decoder with its weights on a device.

use std::path::Path;

use core_compute::layers::{self, Bits, Matrix};
use core_compute::tensor::{DType, TensorData};
use core_compute::{Device, Seed};
use serde::{Deserialize, Serialize};

use crate::decoder::{Decoder, Loader, Storage};
use crate::source::Origin;
use crate::tensor_file::{self, Tensors};
use crate::weights::{Id, Weights};
use crate::{Error, Shape, Source, scratch};

/// The type that a model computes in. Weights that are trained always keep an f32 master copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Precision {
    /// bf16 on a GPU that supports it, or on a CPU with AVX-512 BF16 if the model is at least 512
    /// wide; otherwise f32.
    #[default]
    Auto,
    /// Single precision.
    F32,
    /// bfloat16. A CPU uses it only in matrix products, and is slower without AVX-512 BF16.
    Bf16,
}

impl Precision {
    /// The bytes of one working weight of such a model. An activation has as many, but always four on
    /// a CPU.
    #[doc(hidden)]
    pub fn bytes(self, device: &Device, shape: Shape) -> usize {
        self.dtype(device, shape).size()
    }

    fn dtype(self, device: &Device, shape: Shape) -> DType {
        let is_faster = device.supports_bf16() || device.is_cpu_with_bf16() && shape.width >= 512;
        if self == Self::Auto && is_faster || self == Self::Bf16 { DType::BF16 } else { DType::F32 }
    }
}

/// A language model. A clone shares its weights until one of the two is trained.
#[derive(Clone)]
pub struct Model {
    pub(crate) source: Source,
    pub(crate) decoder: Decoder,
    pub(crate) weights: Weights,
    pub(crate) value_head: Option<Id>,
}

impl Model {
    /// Loads the weights. All of them are trained, until an adapter is added.
    pub fn load(source: &Source, device: &Device, precision: Precision) -> Result<Self, Error> {
        Self::load_with(source, device, precision, Storage::Trained)
    }

    /// Loads weights that will not be trained, for scoring, sampling or an adapter. In bf16 this
    /// takes a third of the memory, since no master copies are made.
    pub fn load_frozen(
        source: &Source,
        device: &Device,
        precision: Precision,
    ) -> Result<Self, Error> {
        Self::load_with(source, device, precision, Storage::Frozen)
    }

    /// Loads frozen weights, with the matrices of attention and of the MLPs rounded to so many bits.
    /// Each is unpacked again for every product, so this saves memory and costs time. The embedding
    /// and the output matrix stay in bf16, or in f32 on a GPU that computes in f32.
    pub fn load_quantised(
        source: &Source,
        device: &Device,
        precision: Precision,
        bits: Bits,
    ) -> Result<Self, Error> {
        Self::load_with(source, device, precision, Storage::Quantised(bits))
    }

    fn load_with(
        source: &Source,
        device: &Device,
        precision: Precision,
        storage: Storage,
    ) -> Result<Self, Error> {
        if precision == Precision::Bf16 && !device.is_cpu() && !device.supports_bf16() {
            return Err(Error::Request(format!("{device} has no bf16; use f32")));
        }
        let mut weights = Weights::new(device, precision.dtype(device, source.shape()));
        let config = &source.0.config;
        let read: Box<dyn Fn(&str, _) -> _> = match &source.0.weights {
            Origin::Folder(folder) => {
                let tensors = Tensors::model(folder)?;
                Box::new(move |name, shape| {
                    tensors.elements(
                        if config.shape.tied { tensors.tied_name(name) } else { name },
                        shape,
                    )
                })
            }
            Origin::Random(seed) => {
                Box::new(|name, shape| Ok(scratch::initial(name, shape, *seed)))
            }
        };
        let decoder = Decoder::new(config, Loader { weights: &mut weights, storage, read: &read })?;
        Ok(Self { source: source.clone(), decoder, weights, value_head: None })
    }

    /// The model's shape and tokenizer.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Adds a trained linear head that gives a value for each position.
    pub fn add_value_head(&mut self, seed: Seed) {
        let (name, shape) = ("value_head.weight", [1, self.source.shape().width]);
        let add = || {
            self.weights
                .add(name.into(), TensorData::new(scratch::initial(name, shape, seed), shape))
        };
        self.value_head.get_or_insert_with(add);
    }

    /// The bytes that the weights take on their device, with any master copies.
    pub fn weight_bytes(&self) -> usize {
        let bytes = |x: &Matrix| x.shape().num_elements() * x.dtype().size();
        let each =
            self.weights.working.iter().zip(&self.weights.masters).map(|(working, master)| {
                bytes(working)
                    + master.here().filter(|_| working.dtype() != DType::F32).map_or(0, bytes)
            });
        each.sum()
    }

    /// Writes the weights that are trained to one safetensors file.
    pub fn save_trained(&self, file: &Path) -> Result<(), Error> {
        let weights = &self.weights;
        let tensors =
            weights.trained().map(|id| (weights.names[id].clone(), weights.working[id].dims(), id));
        let file = weights.is_first().then_some(file);
        tensor_file::write(file, tensors, ("format", "pt"), |id| weights.exact(id))
    }

    /// Reads what [`Self::save_trained`] wrote for a model set up in the same way.
    pub fn load_trained(&mut self, file: &Path) -> Result<(), Error> {
        let (tensors, weights) = (Tensors::file(file)?, &mut self.weights);
        for id in Vec::from_iter(weights.trained()) {
            let data =
                tensors.read(tensors.tied_name(&weights.names[id]), weights.working[id].dims())?;
            weights.set(id, Matrix::from_data(data, &weights.device));
        }
        Ok(())
    }

    /// The output matrix, or just the rows of `tokens`.
    pub(crate) fn output_rows(&self, w: &[Matrix], tokens: Option<&[u32]>) -> Matrix {
        let output = w[self.decoder.lm_head].clone();
        match tokens {
            Some(rows) => layers::rows(output, rows).cast(self.weights.activations),
            None => output,
        }
    }

    /// A column of values for final states, if there is a value head.
    pub(crate) fn values(&self, w: &[Matrix], hidden: &Matrix) -> Option<Matrix> {
        let [hidden, head] = [hidden, &w[self.value_head?]].map(|x| x.clone().cast(DType::F32));
        Some(layers::linear(hidden, head))
    }

    pub(crate) fn check_tokens<'a>(
        &self,
        tokens: impl IntoIterator<Item = &'a u32>,
    ) -> Result<(), Error> {
        check_tokens(tokens, self.source.shape().vocabulary)
    }
}

/// Refuses a token that a vocabulary of `size` lacks.
pub(crate) fn check_tokens<'a>(
    tokens: impl IntoIterator<Item = &'a u32>,
    size: usize,
) -> Result<(), Error> {
    match tokens.into_iter().find(|&&token| token as usize >= size) {
        Some(token) => Err(Error::Request(format!(
            "the token {token} is outside the model's vocabulary of {size}; use its own tokenizer"
        ))),
        None => Ok(()),
    }
}

/// Brings a tensor's elements to the host.
pub(crate) fn fetch<const D: usize>(x: core_compute::tensor::Tensor<D>) -> Result<Vec<f32>, Error> {
    Ok(layers::fetch(x)?)
}
