use ::kernels::twin::advantage as twin;
use core_compute::advantage::Normalisation::{self, *};
use core_compute::advantage::{Episodes, Estimates, bi_level_gae, gae, normalise, whiten};
use core_compute::{Device, Seed, Stream};
use proptest::collection::vec;
use proptest::prelude::*;
use rand::RngExt;

use super::{assert_close, assert_refused, assert_same_on_any_threads, for_all, uniform, widened};

on_every_backend!(
    estimates_match_the_twin,
    rescaling_matches_the_twin,
    more_rows_than_a_grid_axis,
    inserting_masked_tokens_changes_no_advantage,
    worked_example_of_masked_gae,
    worked_example_of_bi_level_gae,
    worked_example_of_grpo,
    equal_returns_give_exact_zeros,
    an_empty_batch_gives_empty_results,
);

const METHODS: [Normalisation; 5] = [Identity, Mean, MeanStd, AsymClip, LeaveOneOut];

/// Undiscounted sums of a thousand rewards pass through 30, where an f32 has steps of 2e-6.
const TOLERANCE: f64 = 5e-5;

/// The worked examples were computed in f64 from the reference's formulas, to four decimals.
const FOUR_DECIMALS: f64 = 5e-5;

struct Batch {
    rewards: Vec<f32>,
    values: Vec<f32>,
    mask: Vec<bool>,
    turn_ends: Vec<bool>,
    offsets: Vec<usize>,
}

impl Batch {
    /// Tokens that are masked out have NaN for a value, which must not be read.
    fn new(rng: &mut Stream, lengths: &[usize], density: f64) -> Self {
        let mut offsets = vec![0];
        lengths.iter().for_each(|len| offsets.push(offsets[offsets.len() - 1] + len));
        let len = lengths.iter().sum();
        let mask: Vec<_> = (0..len).map(|_| rng.random_bool(density)).collect();
        let turn_ends = mask.iter().map(|&on| on && rng.random_bool(0.1)).collect();
        let value = |&on: &bool| if on { rng.random_range(-1.0..1.0) } else { f32::NAN };
        let values = mask.iter().map(value).collect();
        Self { rewards: uniform(rng, len, 1.0), values, mask, turn_ends, offsets }
    }

    fn episodes(&self) -> Episodes<'_> {
        let Self { rewards, values, mask, offsets, .. } = self;
        Episodes { rewards, values, mask, offsets }
    }

    fn estimates(&self, device: &Device, [gamma, lambda, turn_gamma]: [f32; 3]) -> [Estimates; 2] {
        let episodes = &self.episodes();
        [
            gae(device, episodes, gamma, lambda).unwrap(),
            bi_level_gae(device, episodes, &self.turn_ends, gamma, lambda, turn_gamma).unwrap(),
        ]
    }

    fn check_estimates(&self, device: &Device, factors: [f32; 3]) {
        let (episodes, [gamma, lambda, turn_gamma]) = (&self.episodes(), factors.map(f64::from));
        let twins = [
            twin::gae(episodes, gamma, lambda),
            twin::bi_level_gae(episodes, &self.turn_ends, gamma, lambda, turn_gamma),
        ];
        for (found, [advantages, targets]) in self.estimates(device, factors).iter().zip(twins) {
            assert_close("advantages", &found.advantages, &advantages, TOLERANCE);
            assert_close("targets", &found.targets, &targets, TOLERANCE);
        }
    }

    fn check_rescaling(&self, device: &Device, methods: &[Normalisation]) {
        let Self { rewards, values, mask, offsets, .. } = self;
        for &method in methods {
            let found = normalise(device, rewards, offsets, method).unwrap();
            assert_close("scores", &found, &twin::normalise(rewards, offsets, method), 2e-6);
        }
        let found = whiten(device, values, mask).unwrap();
        assert_close("whitened", &found, &twin::whiten(values, mask), 2e-6);
    }

    fn masked_in(&self, all: &[f32]) -> Vec<f32> {
        all.iter().zip(&self.mask).filter_map(|(&x, &on)| on.then_some(x)).collect()
    }
}

/// The lengths of a ragged batch's rows, and the share of its tokens that is masked in.
fn shapes() -> impl Strategy<Value = (Vec<usize>, f64)> {
    let lengths = vec(prop_oneof![0..3_usize, 0..70_usize, 0..1500_usize], 0..9);
    (lengths, prop_oneof![1 => Just(0.0), 2 => Just(1.0), 5 => 0.0..1.0])
}

fn estimates_match_the_twin(device: &Device) {
    let factor = || prop_oneof![1 => Just(0.0_f32), 3 => Just(1.0_f32), 4 => 0.5..1_f32];
    let cases = (shapes(), [factor(), factor(), factor()]);
    for_all(device, cases, |((lengths, density), factors), rng| {
        Batch::new(rng, &lengths, density).check_estimates(device, factors);
    });
}

fn rescaling_matches_the_twin(device: &Device) {
    let centres = prop_oneof![Just(0.0), Just(1000.0_f32)];
    for_all(device, (shapes(), centres), |((lengths, density), centre), rng| {
        let mut batch = Batch::new(rng, &lengths, density);
        batch.rewards.iter_mut().chain(&mut batch.values).for_each(|x| *x = centre + x.powi(9));
        batch.check_rescaling(device, &METHODS);
    });
}

fn more_rows_than_a_grid_axis(device: &Device) {
    let batch = Batch::new(&mut Seed::new(1).stream(), &vec![3; 65_539], 0.7);
    batch.check_estimates(device, [0.9, 0.8, 0.95]);
    batch.check_rescaling(device, &[MeanStd]);
}

fn inserting_masked_tokens_changes_no_advantage(device: &Device) {
    let factors = [0.5..0.99_f32, 0.5..0.99_f32, 0.5..0.99_f32];
    for_all(device, (1..400_usize, factors), |(len, factors), rng| {
        let padded = Batch::new(rng, &[len], 0.5);
        let kept: Vec<_> = (0..len).filter(|&t| padded.mask[t]).collect();
        let bare = Batch {
            rewards: padded.masked_in(&padded.rewards),
            values: padded.masked_in(&padded.values),
            mask: vec![true; kept.len()],
            turn_ends: kept.iter().map(|&t| padded.turn_ends[t]).collect(),
            offsets: vec![0, kept.len()],
        };
        let pairs =
            padded.estimates(device, factors).into_iter().zip(bare.estimates(device, factors));
        for (with, without) in pairs {
            let found = padded.masked_in(&with.advantages);
            assert_close("advantages", &found, &widened(&without.advantages), 1e-5);
        }
    });
}

/// Two replies of two tokens, with an observation between them.
fn two_turns(first_reward: f32) -> Batch {
    Batch {
        rewards: vec![0.0, first_reward, 0.0, 0.0, 0.0, 1.0],
        values: vec![0.1, 0.2, 7.0, 7.0, 0.3, 0.5],
        mask: vec![true, true, false, false, true, true],
        turn_ends: vec![false, true, false, false, false, true],
        offsets: vec![0, 6],
    }
}

fn check_example(device: &Device, batch: &Batch, found: &Estimates, expected: [[f64; 4]; 3]) {
    let whitened = whiten(device, &found.advantages, &batch.mask).unwrap();
    let found =
        [("advantages", &found.advantages), ("targets", &found.targets), ("whitened", &whitened)];
    for ((what, found), expected) in found.into_iter().zip(expected) {
        assert_close(what, &batch.masked_in(found), &expected, FOUR_DECIMALS);
    }
}

fn worked_example_of_masked_gae(device: &Device) {
    let batch = two_turns(0.0);
    let expected = [
        [0.3948, 0.4372, 0.51, 0.5],
        [0.4948, 0.6372, 0.81, 1.0],
        [-1.2084, -0.4284, 0.9103, 0.7264],
    ];
    check_example(device, &batch, &batch.estimates(device, [0.9, 0.8, 0.95])[0], expected);
}

fn worked_example_of_bi_level_gae(device: &Device) {
    let batch = two_turns(-0.1);
    let expected =
        [[0.4796, 0.555, 0.51, 0.5], [0.5796, 0.755, 0.81, 1.0], [-0.9905, 1.3766, -0.0361, -0.35]];
    check_example(device, &batch, &batch.estimates(device, [0.9, 0.8, 0.95])[1], expected);

    // A turn without a reward is still a turn.
    let [_, found] = two_turns(0.0).estimates(device, [1.0, 1.0, 0.95]);
    assert_close("targets", &batch.masked_in(&found.targets), &[0.95, 0.95, 1.0, 1.0], 1e-6);
}

fn worked_example_of_grpo(device: &Device) {
    let returns = [[10.9, -0.5, -1.0, -1.0], [-1.0; 4], [10.9, 10.7, 10.8, 10.9]];
    let expected =
        [[1.4988, -0.4428, -0.528, -0.528], [0.0; 4], [0.7833, -1.3056, -0.2611, 0.7833]];
    let found = normalise(device, returns.as_flattened(), &[0, 4, 8, 12], MeanStd).unwrap();
    assert_close("scores", &found, expected.as_flattened(), FOUR_DECIMALS);
}

fn equal_returns_give_exact_zeros(device: &Device) {
    for (value, len) in [(0.2, 16), (0.1, 7), (-10.9, 1001), (12_345.678, 13), (3.0, 1)] {
        let (returns, zeros) = (vec![value; len], vec![0.0; len]);
        for &method in &METHODS[1..] {
            assert_eq!(
                normalise(device, &returns, &[0, len], method).unwrap(),
                zeros,
                "{method:?}"
            );
        }
        assert_eq!(whiten(device, &returns, &vec![true; len]).unwrap(), zeros);
    }
}

fn an_empty_batch_gives_empty_results(device: &Device) {
    for offsets in [&[][..], &[0], &[0, 0, 0]] {
        let episodes = &Episodes { rewards: &[], values: &[], mask: &[], offsets };
        assert_eq!(gae(device, episodes, 1.0, 1.0), Ok(Estimates::default()));
        assert_eq!(bi_level_gae(device, episodes, &[], 1.0, 1.0, 1.0), Ok(Estimates::default()));
        assert_eq!(normalise(device, &[], offsets, MeanStd), Ok(vec![]));
    }
    assert_eq!(whiten(device, &[], &[]), Ok(vec![]));
}

#[test]
fn bad_input_is_an_error() {
    let (cpu, batch) = (&Device::cpu(), two_turns(0.0));
    let good = batch.episodes();
    for (episodes, naming) in [
        (Episodes { offsets: &[0, 5], ..good }, "offsets run from 0 to 5; expected 0 to 6"),
        (Episodes { offsets: &[0, 9, 6], ..good }, "offsets fall from 9 to 6"),
        (Episodes { values: &[0.0], ..good }, "values has 1 entries; expected 6"),
        (Episodes { mask: &[], ..good }, "mask has 0 entries"),
    ] {
        assert_refused(gae(cpu, &episodes, 1.0, 1.0), naming);
    }
    assert_refused(gae(cpu, &good, 1.5, 1.0), "gamma is 1.5");
    assert_refused(gae(cpu, &good, 1.0, f32::NAN), "lambda is NaN");
    assert_refused(bi_level_gae(cpu, &good, &[true; 6], 1.0, 1.0, 1.0), "token 2 ends a turn");
    assert_refused(bi_level_gae(cpu, &good, &[], 1.0, 1.0, 1.0), "turn_ends has 0 entries");
    assert_refused(normalise(cpu, &[0.0, f32::NAN], &[0, 2], Mean), "returns[1] is NaN");
    assert_refused(whiten(cpu, &[0.0], &[]), "mask has 0 entries");
}

#[test]
fn methods_have_their_names_in_settings() {
    let names = r#"["identity","mean","mean_std","asym_clip","leave_one_out"]"#;
    assert_eq!(serde_json::from_str::<Vec<Normalisation>>(names).unwrap(), METHODS);
}

#[test]
fn threads_change_no_bit() {
    let (cpu, batch) = (&Device::cpu(), Batch::new(&mut Seed::new(2).stream(), &[999; 300], 0.7));
    assert_same_on_any_threads(|| {
        let scores = normalise(cpu, &batch.rewards, &batch.offsets, MeanStd);
        (batch.estimates(cpu, [0.99, 0.9, 0.95]), scores, whiten(cpu, &batch.values, &batch.mask))
    });
}
