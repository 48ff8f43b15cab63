//! The general matrix product: CubeK's, with the routine chosen here and not by trying each.

use cubecl::prelude::*;
use cubek::matmul::definition::{MatmulElems, MatmulGlobalElems};
use cubek::matmul::launch::launch_ref;
use cubek::matmul::multi_level::Strategy;
use cubek::std::InputBinding;

use super::Matrix;

/// Which factor of `a b` is transposed first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// `a b`.
    Plain,
    /// `aᵀ b`.
    LeftTransposed,
    /// `a bᵀ`.
    RightTransposed,
}

impl Form {
    /// Of the result, given those of the factors.
    pub fn shape(self, a: [usize; 2], b: [usize; 2]) -> [usize; 2] {
        [
            a[usize::from(self == Self::LeftTransposed)],
            b[usize::from(self != Self::RightTransposed)],
        ]
    }
}

/// Writes the product. Its sums are f32.
pub fn product(client: &Client, [a, b]: &[Matrix; 2], form: Form, out: &Matrix) {
    let factor = |x: &Matrix, transposed: bool| {
        let mut binding = x.binding.clone();
        if transposed {
            binding.shape.swap(0, 1);
            binding.strides.swap(0, 1);
        }
        InputBinding::new(binding, x.dtype)
    };
    let launch = |strategy: Strategy| {
        let types = MatmulGlobalElems { lhs: a.dtype, rhs: b.dtype, out: out.dtype };
        launch_ref(
            &strategy.into(),
            client,
            factor(a, form == Form::LeftTransposed),
            factor(b, form == Form::RightTransposed),
            out.binding.clone(),
            &mut MatmulElems::from_globals(&types),
        )
    };
    // Tensor cores would round f32 factors to 10 bits.
    if a.dtype.size() < 4 && launch(Strategy::SimpleCyclicCmma(Default::default())).is_ok() {
        return;
    }
    launch(Strategy::SimpleUnit(Default::default())).expect("this routine needs no feature");
}
