//! A model as a folder for transformers or peft.

use std::collections::HashMap;
use std::path::Path;

use core_compute::tensor::DType;

use crate::lora::PREFIX;
use crate::projection::LowRank;
use crate::{Error, Model, tensor_file};

impl Model {
    /// Writes a folder that transformers loads or, if the model has an adapter, one that peft
    /// loads. Either has the tokenizer, and neither a value head.
    pub fn export(&self, folder: &Path) -> Result<(), Error> {
        if self.weights.adapter.is_none() {
            return self.export_merged(folder);
        }
        self.weights.lora("CAUSAL_LM", &self.source.0.name)?.write(folder)?;
        self.source.write_tokenizer(folder)
    }

    /// Writes a folder that transformers loads, in f32, with any adapter added to its matrices.
    /// Quantised weights are written as they were rounded, so the result is the model as it ran.
    pub fn export_merged(&self, folder: &Path) -> Result<(), Error> {
        self.source.write_tokenizer(folder)?;
        self.source.write_config(folder)?;
        let weights = &self.weights;
        let projections =
            HashMap::<_, _>::from_iter(self.decoder.projections().map(|p| (p.weight, p)));
        let is_written =
            |&id: &usize| Some(id) != self.value_head && !weights.names[id].starts_with(PREFIX);
        let tensors = (0..weights.names.len()).filter(is_written).map(|id| {
            let shape = projections.get(&id).map(|projection| projection.shape(&weights.working));
            (weights.names[id].clone(), shape.unwrap_or(weights.working[id].dims()), id)
        });
        let merged = |id| {
            let Some(projection) = projections.get(&id) else { return weights.exact(id) };
            let factors = projection.lora.into_iter().flat_map(|LowRank { a, b, .. }| [a, b]);
            let parts = factors.chain([id]).map(|id| Ok((id, weights.exact(id)?)));
            let parts = parts.collect::<Result<HashMap<_, _>, Error>>()?;
            Ok(projection.merged(DType::F32, |id| parts[&id].clone()))
        };
        tensor_file::write(
            Some(&folder.join(tensor_file::WHOLE)),
            tensors,
            ("format", "pt"),
            merged,
        )
    }
}
