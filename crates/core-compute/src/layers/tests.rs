//! Each fused layer against its twin from burn's own operations, in values and gradients.

use std::sync::Arc;

use burn::tensor::DType;
use proptest::prelude::*;
use rand::RngExt;

use super::{Activation, AdamStep, Matrix, Plan, RelativeBias, Tile, fused, host, stock};
use crate::{Seed, Stream};

fn random(shape: [usize; 2], rng: &mut Stream) -> Matrix {
    host::matrix((0..shape[0] * shape[1]).map(|_| rng.random_range(-2.0..2.0)).collect(), shape)
}

fn assert_close(got: Matrix, want: Matrix) {
    assert_within(1e-4, got, want);
}

fn assert_within(share: f32, got: Matrix, want: Matrix) {
    assert_eq!(got.dims(), want.dims());
    let size: f32 = want.clone().abs().max().into_scalar();
    let error: f32 = (got - want).abs().sum_dim(1).mean().into_scalar::<f32>();
    assert!(error <= share * size.max(1.0), "off by {error} in a row, beside entries of {size}");
}

fn assert_twins<const N: usize>(
    shapes: [[usize; 2]; N],
    rng: &mut Stream,
    fused: impl Fn([Matrix; N]) -> Matrix,
    stock: impl Fn([Matrix; N]) -> Matrix,
) {
    twin_results(shapes, rng, fused, stock).for_each(|(got, want)| assert_close(got, want));
}

/// Each gradient and the output, from both.
fn twin_results<const N: usize>(
    shapes: [[usize; 2]; N],
    rng: &mut Stream,
    fused: impl Fn([Matrix; N]) -> Matrix,
    stock: impl Fn([Matrix; N]) -> Matrix,
) -> impl Iterator<Item = (Matrix, Matrix)> {
    let inputs = shapes.map(|shape| random(shape, rng));
    let slope = random(stock(inputs.clone()).dims(), rng);
    let results = |layer: &dyn Fn([Matrix; N]) -> Matrix| {
        let leaves = inputs.clone().map(|x| x.autodiff().require_grad());
        let y = layer(leaves.clone());
        let gradients = (y.clone() * slope.clone()).sum().backward();
        let gradients = leaves.map(|x| x.grad(&gradients).expect("every input matters"));
        gradients.into_iter().chain([y.without_autodiff()]).collect::<Vec<_>>()
    };
    results(&fused).into_iter().zip(results(&stock))
}

fn random_tiles(queries: usize, keys: u32, rng: &mut Stream) -> Vec<Tile> {
    let (mut tiles, mut start) = (Vec::new(), 0);
    while start < queries {
        let most = if queries > 100 { 2 } else { 32 };
        let end = queries.min(start + rng.random_range(1..=most));
        let keys: Vec<_> = (0..keys).filter(|&key| key == 0 || rng.random()).collect();
        let seen_by = keys.iter().map(|&key| if key == 0 { !0 } else { rng.random() }).collect();
        tiles.push(Tile { queries: start..end, keys, seen_by });
        start = end;
    }
    tiles
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn row_layers_match_their_twins(
        seed: u64,
        rows in prop_oneof![1..9_usize, Just(700)],
        heads in 1..4_usize,
        half in 1..21_usize,
    ) {
        let (rng, head) = (&mut Seed::new(seed).stream(), 2 * half);
        let x = [rows, heads * head];
        let weight = [half + 2, heads * head];
        assert_twins([x, weight], rng, |[x, w]| fused::linear(x, w), |[x, w]| stock::linear(x, w));
        assert_twins([x, x], rng, |[g, u]| fused::swiglu(g, u), |[g, u]| stock::swiglu(g, u));
        assert_twins(
            [x, [1, head]],
            rng,
            |[x, w]| fused::rms_norm(x, w, 0.01),
            |[x, w]| stock::rms_norm(x, w, 0.01),
        );
        assert_twins(
            [x, weight, [1, weight[0]]],
            rng,
            |[x, w, b]| fused::affine(x, w, b),
            |[x, w, b]| stock::affine(x, w, b),
        );
        assert_twins(
            [x, [1, x[1]], [1, x[1]]],
            rng,
            |[x, w, b]| fused::layer_norm(x, w, b, 0.01),
            |[x, w, b]| stock::layer_norm(x, w, b, 0.01),
        );
        for f in [Activation::Relu, Activation::Gelu, Activation::GeluTanh] {
            assert_twins([x, x], rng, |[g, u]| fused::gated(g, u, f), |[g, u]| stock::gated(g, u, f));
            // Wide enough to reach the tails that the kernel sets to zero.
            assert_twins([x], rng, |[x]| fused::activate(x * 6, f), |[x]| stock::activate(x * 6, f));
        }
        let picks: Vec<_> = (0..9).map(|_| rng.random_range(0..rows as u32)).collect();
        assert_twins([x], rng, |[x]| fused::rows(x, &picks), |[x]| stock::rows(x, &picks));
        let turns = random([rows, head], rng);
        let turns = || turns.clone();
        assert_twins([x], rng, |[x]| fused::rope(x, turns()), |[x]| stock::rope(x, turns()));
    }

    #[test]
    fn attention_matches_its_twin(
        seed: u64,
        queries in prop_oneof![1..50_usize, Just(300)],
        keys in 1..30_usize,
        kv_heads in 1..3_usize,
        group in 1..4_usize,
        head in prop::sample::select(vec![8, 16, 24, 64]),
    ) {
        let rng = &mut Seed::new(seed).stream();
        let (tiles, reach) = (random_tiles(queries, keys as u32, rng), 20);
        let table = (0..kv_heads * group * (2 * reach + 1)).map(|_| rng.random_range(-3.0..3.0));
        // Some tiles lie within a run of positions, and some span two.
        let positions = (0..queries.max(keys)).map(|row| (row % (reach + 1)) as u32).collect();
        let bias = RelativeBias { table: table.collect(), reach, positions };
        let kv = [keys, kv_heads * head];
        let short = fused::rounded(random([1, 1], rng));
        let plan = Arc::new(Plan::for_decoder(tiles.clone(), &short, (head as f32).sqrt()));
        let results = twin_results(
            [[queries, kv_heads * group * head], kv, kv],
            rng,
            |[q, k, v]| fused::attention(q, k, v, head, &plan),
            |[q, k, v]| stock::attention(q, k, v, head, &plan),
        );
        // bf16 keeps 8 bits, and the error is summed over a row.
        results.for_each(|(got, want)| assert_within(want.dims()[1] as f32 / 256.0, got, want));
        for plan in [Plan::new(tiles.clone()), Plan::unscaled(tiles, Some(bias))].map(Arc::new) {
            assert_twins(
                [[queries, kv_heads * group * head], kv, kv],
                rng,
                |[q, k, v]| fused::attention(q, k, v, head, &plan),
                |[q, k, v]| stock::attention(q, k, v, head, &plan),
            );
        }
    }

    #[test]
    fn the_optimiser_matches_its_twin(seed: u64, width in 1..70_usize) {
        let rng = &mut Seed::new(seed).stream();
        let [g, w, m, v] = [(); 4].map(|()| random([3, width], rng));
        let state = [w, m, v.abs()];
        let step =
            AdamStep { clip: 0.5, betas: [0.9, 0.99], shrink: 0.9, rate: 0.1, unbias: 2.0, epsilon: 0.1 };
        let got = fused::adamw(g.clone(), state.clone(), step);
        let want = stock::adamw(g.clone(), state, step);
        got.into_iter().zip(want).for_each(|(got, want)| assert_close(got, want));
        let short = fused::rounded(g.clone());
        assert_eq!(short.to_data(), fused::rounded(short.clone().cast(DType::F32)).into_data());
        for (sum, part) in [(None, &g), (None, &short), (Some(&g), &g), (Some(&g), &short)] {
            let want = sum.into_iter().fold(part.clone().cast(DType::F32), |part, sum| part + sum.clone());
            assert_close(fused::accumulate(sum.cloned(), part.clone()), want);
        }
        assert_close(fused::sum_of_squares(g.clone()), g.square().sum().reshape([1, 1]));
    }
}

#[test]
fn a_view_is_read_as_its_own_elements() {
    let rng = &mut Seed::new(0).stream();
    let (x, w) = (random([6, 4], rng), random([4, 3], rng).transpose());
    for rows in [x.clone().narrow(0, 0, 2), x.narrow(0, 3, 2)] {
        assert_close(fused::linear(rows.clone(), w.clone()), stock::linear(rows, w.clone()));
    }
}

#[test]
fn bf16_copies_follow_a_change_far_below_their_spacing() {
    for master in [1.0 + 1e-4, -0.5 - 2e-5] {
        let copies = fused::rounded(host::matrix(vec![master; 10_000], [100, 100]));
        let errors =
            super::fetch(copies.cast(DType::F32)).unwrap().into_iter().map(|copy| copy - master);
        assert!(errors.clone().all(|error| error.abs() < master.abs() / 128.0));
        assert!((errors.sum::<f32>() / 10_000.0).abs() < 2e-6);
    }
}
