//! The little linear algebra that the estimators need.

/// Four running sums, so that the compiler may vectorise without reordering anything.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut lanes = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        (0..4).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// `total += scale × part`.
pub(crate) fn add_scaled(total: &mut [f64], scale: f64, part: &[f64]) {
    total.iter_mut().zip(part).for_each(|(total, part)| *total += scale * part);
}

/// Solves `apply(x) = target` for a symmetric map with no negative eigenvalue, starting from 0.
/// It stops after `steps`, or once the preconditioned squared residual has shrunk by `tolerance`.
pub(crate) fn conjugate_gradients(
    apply: impl Fn(&[f64]) -> Vec<f64>,
    precondition: impl Fn(&[f64]) -> Vec<f64>,
    mut target: Vec<f64>,
    steps: usize,
    tolerance: f64,
) -> Vec<f64> {
    let mut x = vec![0.0; target.len()];
    let mut direction = precondition(&target);
    let mut size = dot(&target, &direction);
    let enough = tolerance * size;
    for _ in 0..steps {
        if size <= enough {
            break;
        }
        let image = apply(&direction);
        let step = size / dot(&direction, &image);
        if !(step.is_finite() && step > 0.0) {
            break;
        }
        add_scaled(&mut x, step, &direction);
        add_scaled(&mut target, -step, &image);
        let mut next = precondition(&target);
        let next_size = dot(&target, &next);
        add_scaled(&mut next, next_size / size, &direction);
        (direction, size) = (next, next_size);
    }
    x
}
