//! Sums over the processes that each hold a copy of one model.

use burn::tensor::TensorData;

use super::{Matrix, fetch};
use crate::{Device, Error};

/// A process's bytes for the others, or what went wrong with it.
type Message = Result<Vec<u8>, String>;

/// The way between the copies: from GPU to GPU through NCCL if all have it, or else through the host.
#[derive(Default)]
pub struct Copies {
    #[cfg(feature = "cuda")]
    group: Option<kernels::gpu::cuda::nccl::Group>,
}

#[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
impl Copies {
    /// Every process must call this. `gather` returns all their messages in order, and `rank` is this
    /// one's place among them.
    pub fn join<E>(
        device: &Device,
        rank: usize,
        gather: impl FnMut(Message) -> Result<Vec<Message>, E>,
    ) -> Result<Self, E> {
        Ok(Self {
            #[cfg(feature = "cuda")]
            group: kernels::gpu::cuda::nccl::Group::join(device.client().as_ref(), rank, gather)?,
        })
    }

    /// The sum of every copy's f32 matrix `x`. `add` does that for numbers on the host.
    pub fn sum<E: From<Error>>(
        &self,
        x: Matrix,
        add: impl FnOnce(&mut [f32]) -> Result<(), E>,
    ) -> Result<Matrix, E> {
        #[cfg(feature = "cuda")]
        if let Some(group) = &self.group {
            let [sum] = super::tape::change([x], |gpu, [x]| group.sum(gpu, x));
            return Ok(sum);
        }
        let (shape, device, mut numbers) = (x.dims(), x.device(), fetch(x)?);
        add(&mut numbers)?;
        Ok(Matrix::from_data(TensorData::new(numbers, shape), &device))
    }
}
