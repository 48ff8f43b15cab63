//! A model's weights on a device, by number.

use core_compute::Device;
use core_compute::layers::{self, Matrix};
use core_compute::tensor::{DType, TensorData};

use crate::lora::Settings;

/// A place in a model's list of weights.
pub(crate) type Id = usize;

/// Three lists, each indexed by `Id`.
#[derive(Clone)]
pub(crate) struct Weights {
    pub names: Vec<String>,
    /// What a pass computes with. In f32 this is the master itself.
    pub working: Vec<Matrix>,
    /// The f32 original of each weight that is trained.
    pub masters: Vec<Option<Matrix>>,
    /// Of the adapter, if some of the weights are one.
    pub adapter: Option<Settings>,
    pub device: core_compute::tensor::Device,
    pub on_cpu: bool,
    /// Of the working weights.
    dtype: DType,
    pub activations: DType,
}

impl Weights {
    pub(crate) fn new(device: &Device, dtype: DType) -> Self {
        let (names, working, masters, adapter) = Default::default();
        let (on_cpu, device) = (device.is_cpu(), device.tensors());
        let activations = if on_cpu { DType::F32 } else { dtype };
        Self { names, working, masters, adapter, device, on_cpu, dtype, activations }
    }

    pub(crate) fn add(&mut self, name: String, data: TensorData) -> Id {
        let master = Matrix::from_data(data, &self.device);
        self.working.push(layers::working(master.clone(), self.dtype));
        self.masters.push(Some(master));
        self.names.push(name);
        self.names.len() - 1
    }

    pub(crate) fn add_frozen(&mut self, name: String, data: TensorData) -> Id {
        let id = self.add(name, data);
        self.masters[id] = None;
        id
    }

    /// Replaces a trained weight by a function of it. `change` gets the only handle, so it can
    /// work in place.
    pub(crate) fn change(&mut self, id: Id, change: impl FnOnce(Matrix) -> Matrix) {
        if let Some(master) = self.masters[id].take() {
            let master = &mut self.masters[id].insert(master);
            self.working[id].inplace(|working| {
                drop(working);
                master.inplace(change);
                layers::working(master.clone(), self.dtype)
            });
        }
    }

    /// The weights that are trained.
    pub(crate) fn trained(&self) -> impl Iterator<Item = (Id, &str, &Matrix)> {
        let all = self.names.iter().zip(&self.masters).enumerate();
        all.filter_map(|(id, (name, master))| Some((id, name.as_str(), master.as_ref()?)))
    }

    /// The working weights, with those that are trained as fresh leaves of the tape.
    pub(crate) fn tracked(&self) -> Vec<Matrix> {
        let weights = self.working.iter().zip(&self.masters);
        weights.map(|(w, master)| w.clone().autodiff().set_require_grad(master.is_some())).collect()
    }
}
