//! Puts an adapter among a model's weights, and takes it out again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use core_compute::Seed;
use rand::RngExt;

use super::algebra::changed;
use super::{Dense, Lora, PREFIX, Parts, Settings, factor_names, quoted, refusal, within};
use crate::projection::{LowRank, Projection};
use crate::weights::{Master, Weights};
use crate::{Error, Model};

impl Lora {
    /// As in peft, `A` is uniform within `±1/√inputs` and `B` is zero, so it changes nothing yet.
    pub(crate) fn new<'a>(
        (rank, alpha): (usize, f64),
        weights: &Weights,
        targets: impl Iterator<Item = &'a Projection>,
        seed: Seed,
    ) -> Result<Self, Error> {
        let settings = Settings::plain(rank, alpha);
        settings.check().map_err(Error::Request)?;
        let factors = targets.map(|target @ Projection { name, .. }| {
            let ([outputs, inputs], [a, _]) = (target.shape(&weights.working), factor_names(name));
            let (bound, mut rng) = ((inputs as f32).sqrt().recip(), seed.named(a).stream());
            let elements = (0..rank * inputs).map(|_| rng.random_range(-bound..bound)).collect();
            let a = Dense { shape: [rank, inputs], elements };
            (name.clone(), [a, Dense::zeros([outputs, rank])])
        });
        Ok(Self(Arc::new(Parts { settings, factors: factors.collect(), head: BTreeMap::new() })))
    }

    /// Refuses a layer of a head that the model has no place for.
    pub(crate) fn check_head(&self, places: &[&str]) -> Result<(), Error> {
        match self.0.head.keys().find(|layer| !places.contains(&layer.as_str())) {
            Some(layer) => Err(refusal(format!(
                "this model has no place for a `{layer}`; use the model that the adapter is for"
            ))),
            None => Ok(()),
        }
    }
}

impl Weights {
    /// Adds the adapter's factors, as trained weights, to those of `projections` that it names.
    /// Call it on copies: an error leaves the work half done.
    pub(crate) fn attach<'a>(
        &mut self,
        adapter: &Lora,
        projections: impl Iterator<Item = &'a mut Projection>,
    ) -> Result<(), Error> {
        let Parts { settings, factors, .. } = &*adapter.0;
        if self.adapter.replace(settings.clone()).is_some() {
            return Err(Error::Request("this model already has an adapter".into()));
        }
        let mut left = BTreeMap::from_iter(factors);
        for projection in projections {
            let Some(pair @ [a, b]) = left.remove(&projection.name) else { continue };
            let (given, needed) = (changed(pair), projection.shape(&self.working));
            if given != needed {
                return Err(refusal(format!(
                    "`{}` is changed as {given:?}, but the model needs {needed:?}; use the model \
                     that the adapter is for",
                    projection.name
                )));
            }
            let [name_a, name_b] = factor_names(&projection.name);
            let (a, b) = (self.add(name_a, a.data()), self.add(name_b, b.data()));
            projection.lora = Some(LowRank { a, b, scale: settings.scale() });
        }
        match left.keys().next() {
            Some(module) => Err(refusal(format!(
                "{} is not among this model's attention or MLP matrices; use the model that the \
                 adapter is for, or merge the two with peft",
                quoted(module)
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn adapter_settings(&self) -> Result<&Settings, Error> {
        let none = || Error::Request("this model has no adapter; add one first".into());
        self.adapter.as_ref().ok_or_else(none)
    }

    /// The adapter as it is now.
    pub(crate) fn lora(&self, task: &str, base: &str) -> Result<Lora, Error> {
        let (task_type, base_model_name_or_path) = (Some(task.into()), Some(base.into()));
        let settings = Settings { task_type, base_model_name_or_path, ..*self.adapter_settings()? };
        let ours = self.trained().filter(|&id| self.names[id].starts_with(PREFIX));
        let tensors = ours.map(|id| Ok((self.names[id].clone(), Dense::fetch(&self.exact(id)?)?)));
        Lora::assemble(settings, tensors.collect::<Result<_, Error>>()?).map_err(refusal)
    }
}

impl Model {
    /// Freezes the model and adds a new adapter to the matrices of attention and of the MLPs, but not
    /// to experts, because transformers fuses their matrices. As in peft, `A` is uniform within
    /// `±1/√inputs` and `B` is zero, so the model's output does not change.
    pub fn add_adapter(&mut self, rank: usize, alpha: f64, seed: Seed) -> Result<(), Error> {
        self.add_adapter_to(&[], rank, alpha, seed)
    }

    /// The same, for the matrices whose names end in one of `modules`, such as `q_proj` or
    /// `layers.0.mlp.up_proj`. With no `modules`, it is for all.
    pub fn add_adapter_to(
        &mut self,
        modules: &[String],
        rank: usize,
        alpha: f64,
        seed: Seed,
    ) -> Result<(), Error> {
        let names = |module: &String, target: &Projection| {
            target
                .name
                .strip_suffix(module)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let all = || self.decoder.adaptable();
        if let Some(unknown) =
            modules.iter().find(|&module| !all().any(|target| names(module, target)))
        {
            let known =
                BTreeSet::from_iter(all().filter_map(|target| target.name.rsplit('.').next()));
            return Err(Error::Request(format!(
                "this model has no {} that can take an adapter; choose among {}",
                quoted(unknown),
                Vec::from_iter(known).join(", ")
            )));
        }
        let targets = all().filter(|target| {
            modules.is_empty() || modules.iter().any(|module| names(module, target))
        });
        *self = self.with_adapter(&Lora::new((rank, alpha), &self.weights, targets, seed)?)?;
        Ok(())
    }

    /// Freezes the model and adds the adapter in a peft folder, which can be trained further.
    pub fn load_adapter(&mut self, folder: &Path) -> Result<(), Error> {
        *self = self.with_adapter(&Lora::read(folder)?).map_err(|error| within(folder, error))?;
        Ok(())
    }

    /// A frozen copy with `adapter`, which can be trained further. It shares this model's weights.
    pub fn with_adapter(&self, adapter: &Lora) -> Result<Self, Error> {
        adapter.check_head(&[])?;
        let mut model = self.clone();
        for (id, master) in model.weights.masters.iter_mut().enumerate() {
            if Some(id) != self.value_head {
                *master = Master::Frozen;
            }
        }
        model.weights.attach(adapter, model.decoder.adaptable_mut())?;
        Ok(model)
    }
}
