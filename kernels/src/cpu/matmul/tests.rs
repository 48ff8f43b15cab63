use pulp::Arch;

use super::*;

/// Seeded, in -1..1.
fn numbers(len: usize, seed: u32) -> Vec<f32> {
    let mix =
        |i: u32| (i ^ seed).wrapping_mul(0x9e37_79b9).rotate_left(13).wrapping_mul(0x85eb_ca6b);
    (0..len as u32).map(|i| mix(i) as i32 as f32 / i32::MAX as f32).collect()
}

/// The product in f64, an element at a time.
fn twin(a: Matrix, b: Matrix, factors: Factors) -> Vec<f64> {
    let rows = |matrix: Matrix| -> Vec<Vec<f64>> {
        let mut x = matrix.elements.widened().into_owned();
        if factors == Factors::Bf16 {
            x = Elements::Bf16(&to_bf16(&x)).widened().into_owned();
        }
        let [rows, columns] = matrix.shape();
        let at = |i, j| if matrix.transposed { j * rows + i } else { i * columns + j };
        (0..rows).map(|i| (0..columns).map(|j| x[at(i, j)].into()).collect()).collect()
    };
    let (a, b) = (rows(a), rows(b.transposed()));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum();
    a.iter().flat_map(|a| b.iter().map(move |b| dot(a, b))).collect()
}

fn units(factors: Factors) -> Vec<Unit> {
    let mut sets = vec![Arch::new(), Arch::Scalar];
    #[cfg(target_arch = "x86_64")]
    sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
    sets.into_iter().map(|set| Unit::Plain(set, factors)).chain([Unit::best(factors)]).collect()
}

fn stored<'a>(x: Elements<'a>, [rows, columns]: [usize; 2], transposed: bool) -> Matrix<'a> {
    if transposed { Matrix::new(x, rows).transposed() } else { Matrix::new(x, columns) }
}

#[test]
fn every_layout_and_instruction_equals_the_twin() {
    let shapes = [
        [1, 1, 1],
        [1, 577, 70],
        [4, 64, 1100],
        [5, 7, 3],
        [17, 33, 40],
        [40, 3101, 13],
        [97, 24, 263],
        [300, 16, 100],
    ];
    for [rows, depth, width] in shapes {
        let (a, b) = (numbers(rows * depth, 1), numbers(depth * width, 2));
        let short = to_bf16(&b);
        let cases = [
            (Elements::F32(&b), Factors::F32),
            (Elements::F32(&b), Factors::Bf16),
            (Elements::Bf16(&short), Factors::Bf16),
        ];
        for ((b, factors), layout) in cases.into_iter().flat_map(|c| (0..4).map(move |l| (c, l))) {
            let a = stored(Elements::F32(&a), [rows, depth], layout & 1 == 1);
            let b = stored(b, [depth, width], layout & 2 == 2);
            let expected = twin(a, b, factors);
            let check = |got: &[f32], plus: f64, by: &dyn std::fmt::Debug| {
                assert_eq!(got.len(), expected.len());
                for (&got, expected) in got.iter().zip(&expected) {
                    assert!(
                        (f64::from(got) - plus - expected).abs() < 2e-7 * (depth + 2) as f64,
                        "{got} for {expected}: {rows} × {depth} × {width}, {layout}, {by:?}"
                    );
                }
            };
            units(factors).iter().for_each(|unit| check(&product_on(*unit, a, b), 0.0, unit));
            let mut total = vec![1.0; rows * width];
            add_product(&mut total, a, b, factors);
            check(&total, 1.0, &"added");
        }
    }
}

#[test]
fn no_rows_give_nothing_and_no_depth_gives_zeros() {
    let (none, weights) = (Matrix::new(&[][..], 3), [1.0; 6]);
    for factors in [Factors::F32, Factors::Bf16] {
        assert_eq!(product(none, Matrix::new(&weights[..], 3).transposed(), factors).len(), 0);
        assert_eq!(product(none, Matrix::new(&weights[..], 2), factors).len(), 0);
        assert_eq!(product(none.transposed(), none, factors), [0.0; 9]);
    }
}

#[test]
fn rounding_goes_to_the_nearest_and_then_the_even() {
    let x = [0x3f80_7fff, 0x3f80_8000, 0x3f81_8000, 0x3f80_8001, 0x7f7f_ffff, 0xff80_0000];
    assert_eq!(to_bf16(&x.map(f32::from_bits)), [0x3f80, 0x3f80, 0x3f82, 0x3f81, 0x7f80, 0xff80]);
    let nans = to_bf16(&[0x7f80_0001, 0xffff_ffff].map(f32::from_bits));
    assert!(Elements::Bf16(&nans).widened().iter().all(|x| x.is_nan()));
}
