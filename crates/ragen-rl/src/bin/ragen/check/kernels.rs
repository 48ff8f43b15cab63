//! Each kernel against a twin on the CPU, which is composed of burn's own operations or is in f64.

use std::sync::Arc;

use ::kernels::twin;
use core_compute::advantage::{self, Episodes};
use core_compute::layers::{self, AdamStep, Matrix, Plan, Tile, fetch, stock};
use core_compute::log_prob::{self, LogProbs, Targets};
use core_compute::marginals::{self, Orders};
use core_compute::tensor::activation::log_softmax;
use core_compute::tensor::{DType, Int, Tensor, TensorData, bf16};
use core_compute::{Device, Seed};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::{Result, Trial};

/// Numbers from −2 to 2 that bf16 holds exactly, so that all types get the same input.
pub(super) fn random(seed: u64, shape: [usize; 2]) -> TensorData {
    let mut rng = Seed::new(seed).stream();
    let number = |_| bf16::from_f32(rng.random_range(-2.0..2.0)).to_f32();
    TensorData::new((0..shape[0] * shape[1]).map(number).collect(), shape)
}

impl Trial {
    /// The quick cases, and the others too unless this trial is quick.
    fn cases<T: Clone>(&self, quick: &[T], others: &[T]) -> Vec<T> {
        [quick, if self.quick || self.device.is_software() { &[] } else { others }].concat()
    }

    /// Compares a layer's values and gradients with its twin's, in each type that the device has.
    fn layer<const N: usize>(
        &mut self,
        name: &str,
        shapes: [[usize; 2]; N],
        layer: impl Fn([Matrix; N]) -> Matrix,
        twin: impl Fn([Matrix; N]) -> Matrix,
    ) -> Result<()> {
        let inputs: [_; N] = std::array::from_fn(|i| random(i as u64, shapes[i]));
        let results = |layer: &dyn Fn([Matrix; N]) -> Matrix, device: &Device, dtype| {
            let matrix =
                |data, dtype| layers::working(Matrix::from_data(data, &device.tensors()), dtype);
            let leaves = inputs.clone().map(|data| matrix(data, dtype).autodiff().require_grad());
            let y = layer(leaves.clone());
            let found =
                layers::pulled(y.clone(), matrix(random(99, y.dims()), y.dtype())).backward();
            let gradients = leaves.iter().filter_map(|x| x.grad(&found));
            [y].into_iter().chain(gradients).map(fetch).collect::<std::result::Result<Vec<_>, _>>()
        };
        let expected = results(&twin, &Device::cpu(), DType::F32)?;
        // A step of bf16 is 1/256 of a number, and a gradient may round several times.
        let short = self.device.supports_bf16().then_some((DType::BF16, 2e-2));
        for (dtype, share) in [(DType::F32, 1e-4)].into_iter().chain(short) {
            let found = results(&layer, &self.device, dtype)?;
            for (which, expected) in expected.iter().enumerate() {
                let part =
                    if which == 0 { "the result".into() } else { format!("gradient {which}") };
                let what = format!("{part} of {name} on {shapes:?} in {dtype:?}");
                self.compare(
                    &what,
                    found.get(which).map_or(&[][..], Vec::as_slice),
                    expected,
                    share,
                )?;
            }
        }
        Ok(())
    }
}

pub(super) fn products(trial: &mut Trial) -> Result<String> {
    for [rows, inputs, outputs] in trial
        .cases(&[[3, 7, 5], [70, 40, 72]], &[[128, 4864, 896], [4099, 896, 128], [1, 896, 50_257]])
    {
        let (x, w, b) = ([rows, inputs], [outputs, inputs], [1, outputs]);
        trial.layer(
            "a product",
            [x, w],
            |[x, w]| layers::linear(x, w),
            |[x, w]| stock::linear(x, w),
        )?;
        let (ours, twin) = (
            |[x, w, b]: [_; 3]| layers::affine(x, w, b),
            |[x, w, b]: [_; 3]| stock::affine(x, w, b),
        );
        trial.layer("a product with a bias", [x, w, b], ours, twin)?;
    }
    trial.summary()
}

pub(super) fn row_layers(trial: &mut Trial) -> Result<String> {
    for [rows, heads, head] in
        trial.cases(&[[70, 2, 48]], &[[1, 3, 6], [5, 1, 3584], [70_000, 1, 64]])
    {
        let x = [rows, heads * head];
        for gain in [1, 64] {
            let ours = |[gate, up]: [Matrix; 2]| layers::swiglu(gate * gain, up);
            trial.layer("SwiGLU", [x, x], ours, |[gate, up]| stock::swiglu(gate * gain, up))?;
        }
        let ours = |[x, w]: [_; 2]| layers::rms_norm(x, w, 0.01);
        trial.layer("RMSNorm", [x, [1, head]], ours, |[x, w]| stock::rms_norm(x, w, 0.01))?;
        let picks = Vec::from_iter((0..90).map(|i| i * i % rows as u32));
        trial.layer(
            "an embedding",
            [x],
            |[x]| layers::rows(x, &picks),
            |[x]| stock::rows(x, &picks),
        )?;
        let turns =
            |x: &Matrix| Matrix::from_data(random(7, [rows, head]), &x.device().without_autodiff());
        trial.layer(
            "RoPE",
            [x],
            |[x]| layers::rope(x.clone(), turns(&x)),
            |[x]| stock::rope(x.clone(), turns(&x)),
        )?;
    }
    trial.summary()
}

pub(super) fn attention(trial: &mut Trial) -> Result<String> {
    let rng = &mut Seed::new(3).stream();
    // Tiles of one query are a decoding step's. The last case of each list has keys that so many
    // queries see that their work is split.
    let quick = [[40, 32, 70, 2, 7, 64], [3, 1, 300, 1, 7, 128], [1100, 32, 3, 1, 1, 8]];
    let others = [
        [99, 1, 1500, 2, 7, 64],
        [70, 1, 101, 1, 40, 64],
        [200, 32, 500, 8, 2, 128],
        [2500, 32, 300, 4, 7, 128],
    ];
    for [queries, size, keys, kv_heads, group, head] in trial.cases(&quick, &others) {
        // Everyone sees the first key, and nobody the last.
        let tiles = Vec::from_iter((0..queries).step_by(size).map(|start| {
            let keys = Vec::from_iter(
                (0..keys as u32 - 1).filter(|&key| key == 0 || rng.random_bool(0.9)),
            );
            let seen_by =
                keys.iter().map(|&key| if key == 0 { !0 } else { rng.random() }).collect();
            Tile { queries: start..queries.min(start + size), keys, seen_by }
        }));
        let (q, kv) = ([queries, kv_heads * group * head], [keys, kv_heads * head]);
        let plan = || Arc::new(Plan::new(tiles.clone()));
        let ours = |[q, k, v]: [_; 3]| layers::attention(q, k, v, head, &plan());
        trial.layer("attention", [q, kv, kv], ours, |[q, k, v]| {
            stock::attention(q, k, v, head, &plan())
        })?;
    }
    trial.summary()
}

pub(super) fn log_probs(trial: &mut Trial) -> Result<String> {
    const TEMPERATURE: f32 = 4.0;

    for [rows, width, vocabulary] in
        trial.cases(&[[5, 16, 2400]], &[[3, 7, 50_257], [900, 16, 151_936]])
    {
        let tokens = Vec::from_iter((0..rows).map(|row| (row * 7919 % vocabulary) as u32));
        let targets = Targets::new(&tokens).temperature(TEMPERATURE);
        let columns = |scores: std::result::Result<LogProbs, _>| {
            let LogProbs { log_prob, entropy, .. } = scores.expect("the targets fit");
            Matrix::cat([log_prob, entropy].map(|x| x.reshape([rows, 1])).into(), 1)
        };
        let twin = |logits: Matrix| {
            let places =
                TensorData::new(tokens.iter().map(|&token| token as i32).collect(), [rows, 1]);
            let places = Tensor::<2, Int>::from_data(places, &logits.device().without_autodiff());
            let all = log_softmax(logits / TEMPERATURE, 1);
            Matrix::cat(
                vec![all.clone().gather(1, places), -(all.clone().exp() * all).sum_dim(1)],
                1,
            )
        };
        if rows < 100 {
            let ours = |[logits]: [_; 1]| columns(log_prob::from_logits(logits, &targets));
            trial.layer("log-prob", [[rows, vocabulary]], ours, |[logits]| twin(logits))?;
        }
        let ours = |[x, w]: [_; 2]| columns(log_prob::from_hidden(x, w, &targets));
        let shapes = [[rows, width], [vocabulary, width]];
        trial.layer("log-prob from hidden states", shapes, ours, |[x, w]| {
            twin(stock::linear(x, w))
        })?;
    }
    trial.summary()
}

pub(super) fn optimiser(trial: &mut Trial) -> Result<String> {
    let step = AdamStep {
        clip: 0.5,
        betas: [0.9, 0.99],
        shrink: 0.9,
        rate: 0.1,
        unbias: 2.0,
        epsilon: 0.1,
    };
    for shape in trial.cases(&[[3, 72]], &[[1, 5], [4864, 896]]) {
        let inputs = |device: &Device| {
            let [g, w, m, v] =
                [0, 1, 2, 3].map(|seed| Matrix::from_data(random(seed, shape), &device.tensors()));
            (g, [w, m, v.square()])
        };
        let ((gradient, state), (twin_gradient, twin_state)) =
            (inputs(&trial.device), inputs(&Device::cpu()));
        // A clone shares the first weight, which must stay as it is.
        let (kept, twin_kept) = (state[0].clone(), twin_state[0].clone());
        let found = layers::adamw(gradient.clone(), state, step).into_iter().chain([kept]);
        for (found, expected) in
            found.zip(stock::adamw(twin_gradient, twin_state, step).into_iter().chain([twin_kept]))
        {
            trial.compare(
                &format!("AdamW on {shape:?}"),
                &fetch(found)?,
                &fetch(expected)?,
                1e-5,
            )?;
        }
        let squares: f64 = random(0, shape).iter::<f64>().map(|x| x * x).sum();
        let norm = layers::norm(&[gradient.clone(), gradient])?;
        trial.compare("a gradient's norm", &[norm], &[(2.0 * squares).sqrt()], 1e-4)?;
    }
    trial.summary()
}

pub(super) fn estimators(trial: &mut Trial) -> Result<String> {
    for [rows, len] in trial.cases(&[[3, 50]], &[[200, 1500]]) {
        let [rewards, values] =
            [0, 1].map(|seed| Vec::from_iter(random(seed, [rows, len]).iter::<f32>()));
        let mask = Vec::from_iter((0..rows * len).map(|at| at % 7 > 1));
        let offsets = Vec::from_iter((0..=rows).map(|row| row * len));
        let episodes =
            Episodes { rewards: &rewards, values: &values, mask: &mask, offsets: &offsets };
        let found = advantage::gae(&trial.device, &episodes, 0.99, 0.95)?;
        trial.compare(
            "GAE",
            &found.advantages,
            &twin::advantage::gae(&episodes, 0.99, 0.95)[0],
            1e-4,
        )?;
        let found = advantage::whiten(&trial.device, &values, &mask)?;
        trial.compare("whitening", &found, &twin::advantage::whiten(&values, &mask), 1e-4)?;

        let (players, mut rng) = (len.min(100), Seed::new(2).stream());
        let mut orders = Vec::from_iter((0..rows).flat_map(|_| 0..players as u32));
        orders.chunks_mut(players).for_each(|order| order.shuffle(&mut rng));
        let (orders, utilities) =
            (Orders { players, orders: &orders }, random(3, [rows, players + 1]));
        let utilities = Vec::from_iter(utilities.iter::<f64>());
        let found = marginals::from_orders(&trial.device, &orders, &utilities)?;
        trial.compare(
            "Shapley marginals",
            &found.sum,
            &twin::marginals::from_orders(&orders, &utilities).sum,
            1e-4,
        )?;
    }
    trial.summary()
}
