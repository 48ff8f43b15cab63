//! A frozen matrix in 4 or 8 bits. It is unpacked for each product, and the copy is not kept.

use burn::tensor::{DType, Device, TensorData, bf16};
use kernels::cpu::layers::{linear, quantised};
use kernels::cpu::matmul::Elements;
use kernels::quantised::Bits;

use super::Matrix;
use super::host::{apply_to_stored, stored};
#[cfg(feature = "gpu")]
use super::{gpu, tape};

/// How to read a packed matrix. burn holds its words as if they were f32, and never computes with them.
#[derive(Clone, Copy, Debug)]
pub struct Quantised {
    /// Of each weight.
    pub bits: Bits,
    /// `[outputs, inputs]`.
    pub shape: [usize; 2],
    /// What it is unpacked to.
    pub dtype: DType,
}

impl Quantised {
    /// The packed form of `weights`, with a row for each block.
    pub fn pack(self, weights: &[f32], device: &Device) -> Matrix {
        let words: Vec<f32> = bytemuck::cast_vec(quantised::pack(weights, self.bits));
        let shape = [words.len() / self.bits.words(), self.bits.words()];
        Matrix::from_data(TensorData::new(words, shape), device)
    }

    /// The weights that `packed` stands for.
    pub fn unpack(self, packed: Matrix) -> Matrix {
        on_a_gpu!(unpack(packed, self));
        let (device, packed) = (packed.device(), stored(packed));
        let data = self.with_weights(packed.elements(), |weights| match weights {
            Elements::F32(all) => TensorData::new(all.to_vec(), self.shape),
            Elements::Bf16(all) => {
                TensorData::new(bytemuck::cast_slice::<_, bf16>(all).to_vec(), self.shape)
            }
        });
        Matrix::from_data(data, (&device, self.dtype))
    }

    /// `x Wᵀ`, with a gradient in `x` alone.
    pub fn linear(self, x: Matrix, packed: Matrix) -> Matrix {
        on_a_gpu!(quantised_linear(x, packed, self));
        let ([rows, _], [outputs, inputs]) = (x.dims(), self.shape);
        apply_to_stored(
            [x, packed],
            [rows, outputs],
            |[x, packed]| self.with_weights(packed, |w| linear::forward(x, w, inputs)),
            move |[_, packed], dy, _| {
                [self.with_weights(packed, |w| linear::backward_input(dy, w, inputs)), Vec::new()]
            },
        )
    }

    fn with_weights<T>(self, packed: Elements, work: impl FnOnce(Elements) -> T) -> T {
        let (packed, len) = (packed.widened(), self.shape[0] * self.shape[1]);
        let words = bytemuck::cast_slice(&packed);
        match self.dtype {
            DType::BF16 => work(Elements::Bf16(&quantised::unpack_bf16(words, self.bits, len))),
            _ => work(Elements::F32(&quantised::unpack(words, self.bits, len))),
        }
    }
}
