//! A linear layer, with its share of a LoRA adapter.

use core_compute::layers::{Matrix, Quantised, affine, linear};
use core_compute::tensor::DType;

use crate::Error;
use crate::weights::Id;

/// Supplies a weight, given its name and shape.
pub(crate) trait Declare: FnMut(String, [usize; 2]) -> Result<Id, Error> {}

impl<F: FnMut(String, [usize; 2]) -> Result<Id, Error>> Declare for F {}

#[derive(Clone)]
pub(crate) struct Projection {
    /// The checkpoint's name for it, without `.weight`.
    pub name: String,
    pub weight: Id,
    /// How to read the weight, if it is packed.
    pub quantised: Option<Quantised>,
    pub bias: Option<Id>,
    pub lora: Option<LowRank>,
}

/// Adds `scale · (x Aᵀ) Bᵀ`.
#[derive(Clone, Copy)]
pub(crate) struct LowRank {
    pub a: Id,
    pub b: Id,
    pub scale: f32,
}

impl Projection {
    /// `shape` is `[outputs, inputs]`.
    pub(crate) fn new(
        name: String,
        shape: [usize; 2],
        biased: bool,
        declare: &mut impl Declare,
    ) -> Result<Self, Error> {
        let weight = declare(format!("{name}.weight"), shape)?;
        let bias = biased.then(|| declare(format!("{name}.bias"), [1, shape[0]])).transpose()?;
        Ok(Self { name, weight, quantised: None, bias, lora: None })
    }

    /// `[outputs, inputs]`.
    pub(crate) fn shape(&self, w: &[Matrix]) -> [usize; 2] {
        self.quantised.map_or(w[self.weight].dims(), |form| form.shape)
    }

    /// `W + scale · B A`, in the type `dtype`, where `get` gives a weight by its number.
    pub(crate) fn merged(&self, dtype: DType, get: impl Fn(Id) -> Matrix) -> Matrix {
        let weight = match self.quantised {
            Some(form) => Quantised { dtype, ..form }.unpack(get(self.weight)),
            None => get(self.weight).cast(dtype),
        };
        match self.lora {
            Some(LowRank { a, b, scale }) => linear(get(b) * scale, get(a).transpose()) + weight,
            None => weight,
        }
    }

    pub(crate) fn apply(&self, w: &[Matrix], x: &Matrix) -> Matrix {
        let (weight, bias) = (w[self.weight].clone(), self.bias.map(|bias| w[bias].clone()));
        let y = match (self.quantised, bias) {
            (None, None) => linear(x.clone(), weight),
            (None, Some(bias)) => affine(x.clone(), weight, bias),
            (Some(form), None) => form.linear(x.clone(), weight),
            (Some(form), Some(bias)) => form.linear(x.clone(), weight) + bias.cast(x.dtype()),
        };
        match self.lora {
            Some(LowRank { a, b, scale }) => {
                y + linear(linear(x.clone(), w[a].clone()) * scale, w[b].clone())
            }
            None => y,
        }
    }
}
