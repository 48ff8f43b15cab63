//! A GPU's decoding step, on burn's tensors.

use super::decoder::{Decoder, Slot};
use super::{Drawn, Matrix};
use crate::Error;

/// Decodes one token for each of a fixed set of replies, again and again. Only a GPU has this.
pub struct Decoding {
    #[cfg(feature = "gpu")]
    step: kernels::gpu::layers::decode::Step,
}

#[cfg_attr(not(feature = "gpu"), expect(unused_variables))]
impl Decoding {
    /// `caches` has each layer's keys and values, with room for all the rows to come; steps write to
    /// them where they lie. `paths` has the rows that each reply sees so far. `turns` has the rotation
    /// of every position that will be reached. It panics on the CPU.
    pub fn new(
        decoder: &Decoder<Matrix>,
        caches: &[[Matrix; 2]],
        paths: &[Vec<u32>],
        turns: &Matrix,
        temperature: f32,
    ) -> Self {
        #[cfg(not(feature = "gpu"))]
        unreachable!("this build has no GPU");
        #[cfg(feature = "gpu")]
        {
            let ((place, turns), bind) =
                (super::tape::bind(turns), |x: &Matrix| super::tape::bind(x).1);
            let caches = caches.iter().map(|cache| cache.each_ref().map(bind)).collect();
            let new = kernels::gpu::layers::decode::Step::new;
            Self { step: new(&place.client, decoder.map(bind), caches, paths, turns, temperature) }
        }
    }

    /// Each slot's next token and, if the model gives values, its value.
    pub fn step(&mut self, slots: &[Slot]) -> Result<(Drawn, Option<Vec<f32>>), Error> {
        #[cfg(not(feature = "gpu"))]
        unreachable!("this build has no GPU");
        #[cfg(feature = "gpu")]
        Ok(self.step.run(slots).map(|(rows, values)| (super::gpu::drawn(&rows), values))?)
    }
}
