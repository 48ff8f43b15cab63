//! Transposes a block of a matrix.

/// Copies `[rows, columns]` of `from` to `[columns, rows]` of `to`. Each comes with the distance
/// between its rows.
pub(crate) fn transpose(from: (&[f32], usize), to: (&mut [f32], usize), shape: [usize; 2]) {
    let ((from, from_stride), (to, to_stride), [rows, columns]) = (from, to, shape);
    let [done_rows, done_columns] = whole_squares((from, from_stride), (to, to_stride), shape);
    let first = if done_columns == columns { done_rows } else { 0 };
    for row in first..rows {
        for column in if row < done_rows { done_columns } else { 0 }..columns {
            to[column * to_stride + row] = from[row * from_stride + column];
        }
    }
}

/// Does what 8 × 8 squares cover, and returns that shape.
#[cfg(target_arch = "x86_64")]
fn whole_squares(from: (&[f32], usize), to: (&mut [f32], usize), shape: [usize; 2]) -> [usize; 2] {
    use std::arch::x86_64::__m256;

    use bytemuck::cast;

    let Some(simd) = pulp::x86::V3::try_new() else { return [0, 0] };
    let ((from, from_stride), (to, to_stride)) = (from, to);
    let covered @ [rows, columns] = shape.map(|size| size / 8 * 8);
    simd.vectorize(
        #[inline(always)]
        || {
            let avx = simd.avx;
            for column in (0..columns).step_by(8) {
                for row in (0..rows).step_by(8) {
                    let mut x: [__m256; 8] = cast([0.0_f32; 64]);
                    for (i, x) in x.iter_mut().enumerate() {
                        let line = &from[(row + i) * from_stride + column..][..8];
                        *x = bytemuck::pod_read_unaligned(bytemuck::cast_slice(line));
                    }
                    // Two rounds of interleaving transpose each 4 × 4 quarter.
                    for _ in 0..2 {
                        let old = x;
                        for (new, i) in [0, 1, 4, 5].into_iter().enumerate() {
                            x[2 * new] = avx._mm256_unpacklo_ps(old[i], old[i + 2]);
                            x[2 * new + 1] = avx._mm256_unpackhi_ps(old[i], old[i + 2]);
                        }
                    }
                    for i in 0..4 {
                        let low = avx._mm256_permute2f128_ps::<0x20>(x[i], x[i + 4]);
                        let high = avx._mm256_permute2f128_ps::<0x31>(x[i], x[i + 4]);
                        for (line, vector) in [(column + i, low), (column + i + 4, high)] {
                            let line = &mut to[line * to_stride + row..][..8];
                            line.copy_from_slice(&cast::<_, [f32; 8]>(vector));
                        }
                    }
                }
            }
        },
    );
    covered
}

#[cfg(not(target_arch = "x86_64"))]
fn whole_squares(_: (&[f32], usize), _: (&mut [f32], usize), _: [usize; 2]) -> [usize; 2] {
    [0, 0]
}
