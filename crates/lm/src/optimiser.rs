//! Gradients, and AdamW with one clip on their global norm.

use std::path::Path;

use core_compute::layers::{self, AdamStep, Matrix};

use crate::model::fetch;
use crate::tensor_file::{self, Tensors};
use crate::weights::Weights;
use crate::{Error, Model};

const EPSILON: f32 = 1e-8;

/// The f32 gradient of each trained weight of one model.
pub struct Gradients {
    /// Indexed like the model's weights.
    pub(crate) sums: Vec<Option<Matrix>>,
    pub(crate) tokens: usize,
}

impl Gradients {
    pub(crate) fn new(weights: &Weights) -> Self {
        Self { sums: vec![None; weights.working.len()], tokens: 0 }
    }

    /// How many tokens went through the model, counting a shared one once.
    pub fn tokens(&self) -> usize {
        self.tokens
    }

    /// The Euclidean norm over all weights.
    pub fn norm(&self) -> Result<f64, Error> {
        Ok(layers::norm(&self.present())?)
    }

    pub(crate) fn present(&self) -> Vec<Matrix> {
        self.sums.iter().flatten().cloned().collect()
    }

    /// The name and the entries of each gradient, given the model that they are of.
    #[doc(hidden)]
    pub fn entries(&self, model: &Model) -> Result<Vec<(String, Vec<f32>)>, Error> {
        let named = model.weights.names.iter().zip(&self.sums);
        named
            .filter_map(|(name, sum)| Some(fetch(sum.clone()?).map(|all| (name.clone(), all))))
            .collect()
    }

    /// Makes these the sum over the ranks that share `model`, each of which must make this call. A
    /// weight that no rank's samples reached stays without a gradient, and so does not decay.
    #[doc(hidden)]
    pub fn sum_over_ranks(&mut self, model: &Model) -> Result<(), Error> {
        let Some(ranks) = &model.weights.ranks else { return Ok(()) };
        let reached = ranks.any(&Vec::from_iter(self.sums.iter().map(Option::is_some)))?;
        for id in model.weights.trained().filter(|&id| reached[id]) {
            self.sums[id].get_or_insert_with(|| model.weights.zeros(id));
        }
        for sum in &mut self.sums {
            *sum = sum.take().map(|own| ranks.sum(own)).transpose()?;
        }
        Ok(())
    }

    /// Adds the gradient of `Σ y · dy` in the weights `w`, and returns its gradient in `input`.
    pub(crate) fn pull(
        &mut self,
        w: &[Matrix],
        y: Matrix,
        dy: Matrix,
        input: Option<&Matrix>,
    ) -> Option<Matrix> {
        let mut found = y.is_tracked().then(|| layers::pulled(y, dy).backward())?;
        for (sum, weight) in self.sums.iter_mut().zip(w) {
            if let Some(gradient) = weight.grad_remove(&mut found) {
                *sum = Some(layers::accumulate(sum.take(), gradient));
            }
        }
        input?.grad_remove(&mut found)
    }
}

/// The optimiser of one model.
#[derive(Clone)]
#[non_exhaustive]
pub struct AdamW {
    /// `β₁` and `β₂`.
    pub betas: [f64; 2],
    /// Decoupled weight decay, applied to every trained weight.
    pub weight_decay: f64,
    /// Gradients with a larger global norm are scaled down to this.
    pub max_norm: f64,
    steps: i32,
    /// Indexed like the model's weights, and empty before the first step. They lie where the master does.
    moments: Vec<Option<[Matrix; 2]>>,
}

impl Default for AdamW {
    fn default() -> Self {
        Self {
            betas: [0.9, 0.999],
            weight_decay: 0.01,
            max_norm: 1.0,
            steps: 0,
            moments: Vec::new(),
        }
    }
}

impl AdamW {
    /// Updates `model` and returns the gradient's norm before clipping. A gradient that is not
    /// finite changes nothing, here or in the model, and gives `None`.
    pub fn step(
        &mut self,
        model: &mut Model,
        gradients: Gradients,
        rate: f64,
    ) -> Result<Option<f64>, Error> {
        self.step_weights(&mut model.weights, gradients, rate)
    }

    pub(crate) fn step_weights(
        &mut self,
        weights: &mut Weights,
        gradients: Gradients,
        rate: f64,
    ) -> Result<Option<f64>, Error> {
        let mut known = self.moments.iter().zip(&weights.working);
        if known.any(|(moments, w)| moments.as_ref().is_some_and(|[m, _]| m.dims() != w.dims())) {
            let problem = "this optimiser has trained another model; use a new one";
            return Err(Error::Request(problem.into()));
        }
        let norm = gradients.norm()?;
        if !norm.is_finite() {
            return Ok(None);
        }
        self.steps = self.steps.saturating_add(1);
        let [first, second] = self.betas.map(|beta| 1.0 - beta.powi(self.steps));
        let step = AdamStep {
            clip: (self.max_norm / (norm + 1e-6)).min(1.0) as f32,
            betas: self.betas.map(|beta| beta as f32),
            shrink: (1.0 - rate * self.weight_decay) as f32,
            rate: (rate / first) as f32,
            unbias: second.sqrt().recip() as f32,
            epsilon: EPSILON,
        };
        self.moments.resize(gradients.sums.len(), None);
        let changed = Vec::from_iter(
            weights.trained().filter(|&id| gradients.sums.get(id).is_some_and(Option::is_some)),
        );
        for (id, (gradient, moments)) in
            gradients.sums.into_iter().zip(&mut self.moments).enumerate()
        {
            let Some(gradient) = gradient else { continue };
            weights.change(id, |weight| {
                let [m, v] =
                    moments.take().unwrap_or_else(|| [(); 2].map(|()| weight.zeros_like()));
                let [weight, m, v] = layers::adamw(gradient, [weight, m, v], step);
                *moments = Some([m, v]);
                weight
            });
        }
        // Smaller batches would not help here, so this is no `OutOfMemory`.
        layers::check(&weights.working).map_err(|error| match error {
            core_compute::Error::OutOfMemory => Error::Device(
                "it has no room for the optimiser's state; train an adapter or a smaller model"
                    .into(),
            ),
            _ => error.into(),
        })?;
        if weights.ranks.is_some() {
            for id in changed {
                weights.set(id, weights.exact(id)?);
            }
        }
        Ok(Some(norm))
    }

    /// Writes the step count and the moments of `model`'s weights to one safetensors file.
    pub fn save(&self, model: &Model, file: &Path) -> Result<(), Error> {
        let (weights, own) = (&model.weights, |id: usize| self.moments.get(id)?.as_ref());
        let mut present = Vec::from_iter((0..weights.names.len()).map(|id| own(id).is_some()));
        if let Some(ranks) = &weights.ranks {
            present = ranks.any(&present)?;
        }
        let tensors = weights.trained().filter(|&id| present[id]).flat_map(|id| {
            let names = moment_names(&weights.names[id]).into_iter().enumerate();
            names.map(move |(which, name)| (name, weights.working[id].dims(), (id, which)))
        });
        let (file, steps) = (weights.is_first().then_some(file), self.steps.to_string());
        let moment = |(id, which): (_, usize)| weights.owners(id, own(id).map(|both| &both[which]));
        tensor_file::write(file, tensors, ("steps", &steps), moment)
    }

    /// Reads what [`Self::save`] wrote.
    pub fn load(&mut self, model: &Model, file: &Path) -> Result<(), Error> {
        let tensors = Tensors::file(file)?;
        let steps = tensors.note("steps").and_then(|steps| steps.parse().ok());
        self.steps = steps.ok_or_else(|| Error::file(file, "this is not an optimiser's state"))?;
        self.moments = vec![None; model.weights.names.len()];
        let stored = tensors.names();
        for (id, master) in model.weights.masters.iter().enumerate() {
            let [m, v] = moment_names(&model.weights.names[id]);
            if let Some(weight) = master.here().filter(|_| stored.contains(&m)) {
                let data = [tensors.read(&m, weight.dims())?, tensors.read(&v, weight.dims())?];
                self.moments[id] = Some(data.map(|data| Matrix::from_data(data, &weight.device())));
            }
        }
        Ok(())
    }
}

fn moment_names(weight: &str) -> [String; 2] {
    ["exp_avg", "exp_avg_sq"].map(|moment| format!("{weight}.{moment}"))
}
