//! `y = x Wᵀ`, with `W` stored `[outputs, inputs]` as checkpoints have it. Nothing is transposed in
//! memory: the strides say how to read each operand.

use gemm::Parallelism;

/// Returns `y`, `[rows, outputs]`.
pub fn forward(x: &[f32], weight: &[f32], inputs: usize) -> Vec<f32> {
    product(View::new(x, inputs), View::new(weight, inputs).transposed())
}

/// Returns `dx = dy W`.
pub fn backward_input(dy: &[f32], weight: &[f32], inputs: usize) -> Vec<f32> {
    product(View::new(dy, weight.len() / inputs), View::new(weight, inputs))
}

/// Returns `dW = dyᵀ x`.
pub fn backward_weight(dy: &[f32], x: &[f32], inputs: usize, outputs: usize) -> Vec<f32> {
    product(View::new(dy, outputs).transposed(), View::new(x, inputs))
}

#[derive(Clone, Copy)]
struct View<'a> {
    data: &'a [f32],
    shape: [usize; 2],
    strides: [isize; 2],
}

impl<'a> View<'a> {
    fn new(data: &'a [f32], width: usize) -> Self {
        Self { data, shape: [data.len() / width, width], strides: [width as isize, 1] }
    }

    fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }
}

fn product(a: View, b: View) -> Vec<f32> {
    let ([m, k], [inner, n]) = (a.shape, b.shape);
    assert_eq!(k, inner, "the inner sizes of a matrix product differ");
    let mut out = Vec::with_capacity(m * n);
    let threads = match rayon::current_num_threads() {
        1 => Parallelism::None,
        threads => Parallelism::Rayon(threads),
    };
    // SAFETY: a view's shape and strides stay inside its slice, and `out` has room for `m` rows of
    // `n`. Told not to read its destination, `gemm` writes every one of those, even if `k` is 0.
    unsafe {
        #[rustfmt::skip]
        gemm::gemm(
            m, n, k,
            out.as_mut_ptr(), 1, n as isize, false,
            a.data.as_ptr(), a.strides[1], a.strides[0],
            b.data.as_ptr(), b.strides[1], b.strides[0],
            0.0, 1.0, false, false, false, threads,
        );
        out.set_len(m * n);
    }
    out
}
