use ::kernels::twin::log_prob as twin;
use core_compute::log_prob::{LogProbs, Targets, from_hidden, from_logits};
use core_compute::tensor::{DType, Tensor, TensorData};
use core_compute::{Device, Seed, Stream};
use proptest::prelude::*;
use rand::RngExt;

use super::{assert_close, assert_refused, assert_same_on_any_threads, for_all, uniform, widened};

on_every_backend!(
    logits_match_the_twin,
    hidden_states_match_the_twin,
    a_whole_vocabulary_keeps_its_digits,
    more_rows_than_a_grid_axis,
    views_are_read_as_they_are_laid_out,
    an_untracked_input_gets_no_gradient,
    extreme_logits_stay_exact,
    an_empty_batch_gives_empty_results,
    bad_targets_are_errors,
);

/// Exponents reach 40, where an f32 has steps of 4e-6.
const TOLERANCE: f64 = 2e-5;

/// Targets, and the weights of each row's log-probability and entropy in a loss.
struct Case {
    vocabulary: usize,
    tokens: Vec<u32>,
    allowed: Vec<Option<Vec<u32>>>,
    temperature: f32,
    weights: [Vec<f32>; 2],
}

impl Case {
    /// A share `limited` of the rows gets a set of allowed tokens, unsorted and with repeats.
    fn new(rng: &mut Stream, rows: usize, vocabulary: usize, limited: f64) -> Self {
        let token = |rng: &mut Stream| rng.random_range(0..vocabulary as u32);
        let tokens: Vec<_> = (0..rows).map(|_| token(rng)).collect();
        let set = |&target: &u32| {
            let others = rng.random_range(0..40);
            rng.random_bool(limited)
                .then(|| (0..others).map(|_| token(rng)).chain([target]).collect())
        };
        let allowed = tokens.iter().map(set).collect();
        let weights = [uniform(rng, rows, 1.0), uniform(rng, rows, 1.0)];
        Self { vocabulary, tokens, allowed, temperature: rng.random_range(0.5..2.0), weights }
    }

    fn score(&self, score: impl FnOnce(&Targets) -> LogProbs) -> LogProbs {
        let allowed: Vec<_> = self.allowed.iter().map(Option::as_deref).collect();
        score(&Targets::new(&self.tokens).temperature(self.temperature).allowed(&allowed))
    }

    fn loss(&self, out: &LogProbs) -> Tensor<1> {
        let device = out.entropy.device();
        let [a, b] = self.weights.each_ref().map(|w| Tensor::<1>::from_floats(&w[..], &device));
        (out.log_prob.clone() * a + out.entropy.clone() * b).sum()
    }

    /// Compares the forward pass with the twin's, and returns the twin's gradient of the logits.
    fn compare(&self, out: &LogProbs, logits: &[f64]) -> Vec<f64> {
        let (mut log_prob, mut entropy, mut grad) = (Vec::new(), Vec::new(), Vec::new());
        for (i, logits) in logits.chunks(self.vocabulary).enumerate() {
            let (target, allowed) = (self.tokens[i], self.allowed[i].as_deref());
            let row = twin::Row { logits, target, temperature: self.temperature.into(), allowed };
            let [row_log_prob, row_entropy] = row.forward();
            log_prob.push(row_log_prob);
            entropy.push(row_entropy);
            grad.extend(row.backward(self.weights.each_ref().map(|w| w[i].into())));
        }
        assert_close("log_prob", &read(out.log_prob.clone()), &log_prob, TOLERANCE);
        assert_close("entropy", &read(out.entropy.clone()), &entropy, TOLERANCE);
        grad
    }

    fn check_logits(&self, device: &Device, values: &[f32]) {
        let logits = matrix(device, values, self.vocabulary).require_grad();
        let out = self.score(|targets| from_logits(logits.clone(), targets).unwrap());
        let expected = self.compare(&out, &widened(values));
        let grad = logits.grad(&self.loss(&out).backward()).unwrap();
        assert_close("gradient", &read(grad), &expected, TOLERANCE);
    }

    /// Returns every number that it checked.
    fn check_hidden(&self, device: &Device, rng: &mut Stream, width: usize) -> [Vec<f32>; 4] {
        let factors = [self.tokens.len(), self.vocabulary].map(|n| uniform(rng, n * width, 1.0));
        let [hidden, output] = factors.each_ref().map(|x| matrix(device, x, width).require_grad());
        let out = self.score(|t| from_hidden(hidden.clone(), output.clone(), t).unwrap());
        let [h, w] = factors.each_ref().map(|x| widened(x));
        let of_logits = self.compare(&out, &twin::logits(&h, &w, width));
        let expected = twin::factor_grads(&h, &w, width, &of_logits);

        let grads = self.loss(&out).backward();
        let [of_hidden, of_output] = [hidden, output].map(|x| read(x.grad(&grads).unwrap()));
        assert_close("gradient of hidden", &of_hidden, &expected[0], TOLERANCE);
        // It sums over the rows, so its rounding error grows as their square root.
        let tolerance = TOLERANCE * (1.0 + self.tokens.len() as f64 / 100.0).sqrt();
        assert_close("gradient of output", &of_output, &expected[1], tolerance);
        [read(out.log_prob), read(out.entropy), of_hidden, of_output]
    }
}

fn matrix(device: &Device, values: &[f32], width: usize) -> Tensor<2> {
    let data = TensorData::new(values.to_vec(), [values.len() / width, width]);
    Tensor::from_data(data, &device.tensors().autodiff())
}

fn read<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().iter().collect()
}

fn logits_match_the_twin(device: &Device) {
    let widths = prop_oneof![1..40_usize, 500..530_usize, 1..3000_usize];
    let shares = || prop_oneof![Just(0.0), Just(0.5), Just(1.0)];
    let cases = (1..9_usize, widths, shares(), shares());
    for_all(device, cases, |(rows, width, limited, banned), rng| {
        let case = Case::new(rng, rows, width, limited);
        let mut logits = uniform(rng, rows * width, 10.0);
        for (at, logit) in logits.iter_mut().enumerate() {
            if rng.random_bool(banned) && at % width != case.tokens[at / width] as usize {
                *logit = f32::NEG_INFINITY;
            }
        }
        case.check_logits(device, &logits);
    });
}

fn hidden_states_match_the_twin(device: &Device) {
    let check = |(rows, vocabulary, width, limited), rng: &mut Stream| {
        Case::new(rng, rows, vocabulary, limited).check_hidden(device, rng, width);
    };
    // Several chunks of rows on every backend, then several tiles to each of the CPU's stripes.
    for shape in [(4100, 7, 5, 0.3), (3, 17_001, 3, 0.3)] {
        check(shape, &mut Seed::new(1).stream());
    }
    // A GPU compiles its matrix product anew for each class of shapes, which is slow.
    if device.is_cpu() {
        let vocabularies = prop_oneof![1..40_usize, 500..1100_usize];
        let limited = prop_oneof![Just(0.0), Just(0.5), Just(1.0)];
        for_all(device, (1..20_usize, vocabularies, 1..40_usize, limited), check);
    }
}

fn a_whole_vocabulary_keeps_its_digits(device: &Device) {
    let (rng, width) = (&mut Seed::new(2).stream(), 151_936);
    let mut logits = uniform(rng, 2 * width, 2.0);
    // A running f32 sum would lose every term that follows this one.
    logits[0] = 20.0;
    Case { temperature: 1.0, ..Case::new(rng, 2, width, 0.0) }.check_logits(device, &logits);
}

fn more_rows_than_a_grid_axis(device: &Device) {
    let rng = &mut Seed::new(3).stream();
    Case::new(rng, 65_539, 3, 0.01).check_logits(device, &uniform(rng, 65_539 * 3, 5.0));
}

fn views_are_read_as_they_are_laid_out(device: &Device) {
    let rng = &mut Seed::new(4).stream();
    let whole = matrix(device, &uniform(rng, 12 * 16, 5.0), 16).inner();
    let rows = whole.clone().narrow(0, 3, 5);
    for view in
        [whole.clone().transpose(), whole.clone().narrow(1, 0, 8), whole.narrow(1, 3, 6), rows]
    {
        let [rows, width] = view.dims();
        let case = Case::new(rng, rows, width, 0.5);
        let out = case.score(|targets| from_logits(view.clone(), targets).unwrap());
        case.compare(&out, &widened(&read(view)));
    }
}

fn an_untracked_input_gets_no_gradient(device: &Device) {
    let rng = &mut Seed::new(5).stream();
    let case = Case::new(rng, 6, 7, 0.5);
    let factors = [uniform(rng, 6 * 5, 1.0), uniform(rng, 7 * 5, 1.0)];
    let [h, w] = factors.each_ref().map(|x| widened(x));
    for tracked in [0, 1] {
        let inputs = [0, 1].map(|i| matrix(device, &factors[i], 5).set_require_grad(i == tracked));
        let out = case.score(|t| from_hidden(inputs[0].clone(), inputs[1].clone(), t).unwrap());
        let expected = twin::factor_grads(&h, &w, 5, &case.compare(&out, &twin::logits(&h, &w, 5)));
        let grads = case.loss(&out).backward();
        let found = read(inputs[tracked].grad(&grads).unwrap());
        assert_close("gradient", &found, &expected[tracked], TOLERANCE);
        assert!(inputs[1 - tracked].grad(&grads).is_none());
    }
    // A frozen matrix need not be on the autodiff device at all.
    let hidden = matrix(device, &factors[0], 5).require_grad();
    let output = matrix(device, &factors[1], 5).inner();
    let out = case.score(|t| from_hidden(hidden.clone(), output, t).unwrap());
    let [expected, _] =
        twin::factor_grads(&h, &w, 5, &case.compare(&out, &twin::logits(&h, &w, 5)));
    let found = read(hidden.grad(&case.loss(&out).backward()).unwrap());
    assert_close("gradient", &found, &expected, TOLERANCE);
}

fn extreme_logits_stay_exact(device: &Device) {
    let never = f32::NEG_INFINITY;
    let rows = [
        [1e30, 1e30, 0.0],
        [-1e30, -1e30, never],
        [0.0, 0.0, f32::MIN],
        [never, 1.0, 1.0],
        [never, never, never],
        [0.0, f32::NAN, 0.0],
    ];
    let out = from_logits(matrix(device, rows.as_flattened(), 3), &Targets::new(&[0; 6])).unwrap();
    let (log_prob, entropy, ln_2) = (read(out.log_prob), read(out.entropy), 2_f64.ln());
    assert_close("log_prob", &log_prob[..4], &[-ln_2, -ln_2, -ln_2, never.into()], 1e-6);
    assert_close("entropy", &entropy[..4], &[ln_2; 4], 1e-6);
    assert!(
        log_prob[4..].iter().chain(&entropy[4..]).all(|x| x.is_nan()),
        "{log_prob:?} {entropy:?}"
    );
}

fn an_empty_batch_gives_empty_results(device: &Device) {
    let (none, output) = (matrix(device, &[], 4).require_grad(), matrix(device, &[0.0; 8], 4));
    let targets = Targets::new(&[]);
    for out in [from_logits(none.clone(), &targets), from_hidden(none.clone(), output, &targets)] {
        let LogProbs { log_prob, entropy, .. } = out.unwrap();
        assert_eq!((log_prob.dims(), entropy.dims()), ([0], [0]));
        let loss = log_prob.sum();
        assert_eq!(read(loss.clone()), [0.0]);
        assert_eq!(none.grad(&loss.backward()).unwrap().dims(), [0, 4]);
    }
}

fn bad_targets_are_errors(device: &Device) {
    let (square, good) = (matrix(device, &[0.0; 4], 2), Targets::new(&[0, 1]));
    for (targets, naming) in [
        (Targets::new(&[0, 2]), "row 1 has token 2, in a vocabulary of 2"),
        (Targets::new(&[0]), "targets has 1 entries; expected 2"),
        (good.allowed(&[None, Some(&[1, 7])]), "row 1 has token 7"),
        (good.allowed(&[None, Some(&[0])]), "row 1 has target 1, which is not among"),
        (good.allowed(&[Some(&[]), None]), "row 0 has target 0, which is not among"),
        (good.allowed(&[None]), "allowed has 1 entries"),
        (good.temperature(0.0), "the temperature is 0"),
        (good.temperature(f32::NAN), "the temperature is NaN"),
    ] {
        assert_refused(from_logits(square.clone(), &targets), naming);
        assert_refused(from_hidden(square.clone(), square.clone(), &targets), naming);
    }
    assert_refused(from_hidden(square, matrix(device, &[0.0; 6], 3), &good), "expected one width");
}

/// Results are f32 and exact for the rounded logits. The gradient is rounded to their type.
fn check_bf16(device: &Device) {
    let rng = &mut Seed::new(6).stream();
    let case = Case::new(rng, 5, 1000, 0.5);
    let logits = matrix(device, &uniform(rng, 5000, 8.0), 1000).cast(DType::BF16).require_grad();
    let out = case.score(|targets| from_logits(logits.clone(), targets).unwrap());
    let expected = case.compare(&out, &widened(&read(logits.clone())));
    let grad = logits.grad(&case.loss(&out).backward()).unwrap();
    assert_eq!((out.log_prob.dtype(), grad.dtype()), (DType::F32, DType::BF16));
    assert_close("gradient", &read(grad), &expected, 1.0 / 256.0);
}

#[test]
fn bf16_logits_on_the_cpu() {
    check_bf16(&Device::cpu());
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn bf16_logits_on_cuda() {
    check_bf16(&core_compute::DeviceChoice::Cuda(0).open().unwrap());
}

#[test]
fn threads_change_no_bit() {
    assert_same_on_any_threads(|| {
        let rng = &mut Seed::new(7).stream();
        Case::new(rng, 400, 1600, 0.1).check_hidden(&Device::cpu(), rng, 8)
    });
}

#[test]
fn the_twin_has_the_gradient_of_its_own_forward_pass() {
    let logits = [0.3, -1.0, 2.0, 0.5];
    let row = twin::Row { logits: &logits, target: 1, temperature: 0.7, allowed: Some(&[0, 1, 2]) };
    let loss = |token: usize, step: f64| {
        let mut logits = logits;
        logits[token] += step;
        let [log_prob, entropy] = twin::Row { logits: &logits, ..row }.forward();
        2.0 * log_prob - 3.0 * entropy
    };
    let slopes: Vec<_> =
        (0..4).map(|token| (loss(token, 1e-5) - loss(token, -1e-5)) / 2e-5).collect();
    assert_close("gradient", &row.backward([2.0, -3.0]), &slopes, 1e-8);
}
