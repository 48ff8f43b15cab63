//! A model's weights on a device, by number.

use std::sync::Arc;

use core_compute::Device;
use core_compute::layers::{self, Bits, Matrix, Quantised};
use core_compute::tensor::{DType, TensorData};

use crate::lora::Settings;
use crate::{Error, Ranks};

/// A place in a model's list of weights.
pub(crate) type Id = usize;

/// The f32 original of a weight.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a model has only some hundreds")]
pub(crate) enum Master {
    /// It is not trained, and has none.
    Frozen,
    Here(Matrix),
    /// Another of the [`Ranks`] has it.
    Elsewhere,
}

impl Master {
    pub(crate) fn here(&self) -> Option<&Matrix> {
        if let Self::Here(master) = self { Some(master) } else { None }
    }
}

/// Three lists, each indexed by `Id`.
#[derive(Clone)]
pub(crate) struct Weights {
    pub names: Vec<String>,
    /// What a pass computes with. In f32 this is the master itself.
    pub working: Vec<Matrix>,
    pub masters: Vec<Master>,
    /// Of the adapter, if some of the weights are one.
    pub adapter: Option<Settings>,
    /// Those that share the masters, if any do.
    pub ranks: Option<Arc<Ranks>>,
    pub device: core_compute::tensor::Device,
    pub on_cpu: bool,
    /// Of the working weights.
    dtype: DType,
    pub activations: DType,
}

impl Weights {
    pub(crate) fn new(device: &Device, dtype: DType) -> Self {
        let (names, working, masters, adapter, ranks) = Default::default();
        let (on_cpu, device) = (device.is_cpu(), device.tensors());
        let activations = if on_cpu { DType::F32 } else { dtype };
        Self { names, working, masters, adapter, ranks, device, on_cpu, dtype, activations }
    }

    fn push(&mut self, name: String, working: Matrix, master: Master) -> Id {
        self.working.push(working);
        self.masters.push(master);
        self.names.push(name);
        self.names.len() - 1
    }

    /// Of several ranks, the first gets the master.
    pub(crate) fn add(&mut self, name: String, data: TensorData) -> Id {
        let master = Matrix::from_data(data, &self.device);
        let working = layers::working(master.clone(), self.dtype);
        self.push(
            name,
            working,
            if self.is_first() { Master::Here(master) } else { Master::Elsewhere },
        )
    }

    pub(crate) fn add_frozen(&mut self, name: String, data: TensorData) -> Id {
        let id = self.add(name, data);
        self.masters[id] = Master::Frozen;
        id
    }

    /// How a matrix of this shape is read when it is packed into so many bits.
    pub(crate) fn quantised(&self, shape: [usize; 2], bits: Bits) -> Quantised {
        Quantised { bits, shape, dtype: self.dtype }
    }

    pub(crate) fn add_packed(&mut self, name: String, weights: &[f32], form: Quantised) -> Id {
        self.push(name, form.pack(weights, &self.device), Master::Frozen)
    }

    /// Whether this process is the one that writes files.
    pub(crate) fn is_first(&self) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| ranks.rank == 0)
    }

    /// Replaces a master that is here by a function of it. `change` gets the only handle, so it can
    /// work in place.
    pub(crate) fn change(&mut self, id: Id, change: impl FnOnce(Matrix) -> Matrix) {
        if let Master::Here(master) = &mut self.masters[id] {
            self.working[id].inplace(|working| {
                drop(working);
                master.inplace(change);
                layers::working(master.clone(), self.dtype)
            });
        }
    }

    /// Gives a trained weight new values, wherever its master is.
    pub(crate) fn set(&mut self, id: Id, values: Matrix) {
        match self.masters[id] {
            Master::Here(_) => self.change(id, |_| values),
            _ => self.working[id] = layers::working(values, self.dtype),
        }
    }

    /// In f32, and in the shape of weight `id`.
    pub(crate) fn zeros(&self, id: Id) -> Matrix {
        Matrix::zeros(self.working[id].dims(), (&self.device, DType::F32))
    }

    /// An f32 matrix in the shape of weight `id`, from the one rank that has it. All must ask.
    pub(crate) fn owners(&self, id: Id, own: Option<&Matrix>) -> Result<Matrix, Error> {
        let own = own.cloned().unwrap_or_else(|| self.zeros(id));
        match &self.ranks {
            Some(ranks) => ranks.sum(own),
            None => Ok(own),
        }
    }

    /// A weight as exactly as it is known: its master, unless it is frozen.
    pub(crate) fn exact(&self, id: Id) -> Result<Matrix, Error> {
        match &self.masters[id] {
            Master::Frozen => Ok(self.working[id].clone()),
            master => self.owners(id, master.here()),
        }
    }

    fn is_trained(&self, id: Id) -> bool {
        !matches!(self.masters[id], Master::Frozen)
    }

    pub(crate) fn trained(&self) -> impl Iterator<Item = Id> {
        (0..self.names.len()).filter(|&id| self.is_trained(id))
    }

    /// The working weights, with those that are trained as fresh leaves of the tape.
    pub(crate) fn tracked(&self) -> Vec<Matrix> {
        let weights = self.working.iter().enumerate();
        weights.map(|(id, w)| w.clone().autodiff().set_require_grad(self.is_trained(id))).collect()
    }
}
