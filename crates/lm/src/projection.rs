//! A linear layer, with its share of a LoRA adapter.

use core_compute::layers::{Matrix, affine, linear};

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
        Ok(Self { name, weight, bias, lora: None })
    }

    /// `W + scale · B A`.
    pub(crate) fn merged(&self, w: &[Matrix]) -> Matrix {
        let change =
            |LowRank { a, b, scale }| linear(w[b].clone() * scale, w[a].clone().transpose());
        self.lora
            .map(change)
            .into_iter()
            .fold(w[self.weight].clone(), |weight, change| change + weight)
    }

    pub(crate) fn apply(&self, w: &[Matrix], x: &Matrix) -> Matrix {
        let weight = w[self.weight].clone();
        let y = match self.bias {
            Some(bias) => affine(x.clone(), weight, w[bias].clone()),
            None => linear(x.clone(), weight),
        };
        match self.lora {
            Some(LowRank { a, b, scale }) => {
                y + linear(linear(x.clone(), w[a].clone()) * scale, w[b].clone())
            }
            None => y,
        }
    }
}
