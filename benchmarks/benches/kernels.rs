//! The three kernels on each backend present, through the calls that programs make.
//!
//! Times include argument checks and, for the kernels on slices, the copies to and from a GPU.
//! A software adapter gets an eighth of every size.
//!
//! Run it with `cargo bench -p starmark-benchmarks --bench kernels`. `--features cuda,wgpu` adds
//! each GPU present, and `-- advantage` picks kernels by name. Criterion takes ten samples of each.

use std::time::Duration;

use benchmarks::{leaf, log_prob_step, loss, tokens, uniform};
use core_compute::advantage::{Episodes, Normalisation, bi_level_gae, gae, normalise, whiten};
use core_compute::log_prob::{Targets, from_hidden, from_logits};
use core_compute::marginals::{BestScore, Masks, Orders, Weights, from_masks, from_orders};
use core_compute::{Device, Seed};
use criterion::{Criterion, SamplingMode, Throughput};
use rand::seq::SliceRandom;

/// The allocator of our programs. It keeps freed pages, so a step does not fault them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    for device in Device::present() {
        let mut bench = Bench { criterion: &mut criterion, device: &device };
        bench.log_prob();
        bench.advantage();
        bench.marginals();
    }
    criterion.final_summary();
}

struct Bench<'a> {
    criterion: &'a mut Criterion,
    device: &'a Device,
}

impl Bench<'_> {
    fn sizes<const N: usize>(&self, full: [usize; N]) -> [usize; N] {
        full.map(|size| if self.device.is_software() { size.div_ceil(8) } else { size })
    }

    /// Reports the product of `shape` as elements. A GPU finishes its queue within the time.
    fn time<T>(&mut self, name: &str, shape: &[usize], mut work: impl FnMut() -> T) {
        let device = self.device.tensors();
        let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
        self.criterion
            .benchmark_group(self.device.to_string())
            .sampling_mode(SamplingMode::Flat)
            .throughput(Throughput::Elements(shape.iter().product::<usize>() as u64))
            .bench_function(format!("{name}/{}", sizes.join("x")), |bencher| {
                bencher.iter(|| (work(), device.sync().expect("the device works")));
            });
    }

    fn log_prob(&mut self) {
        for shape @ [rows, vocabulary] in [self.sizes([512, 49_152]), [200, 4]] {
            let logits = leaf(self.device, uniform("logits", rows * vocabulary, 8.0), shape);
            let (plain, tokens) = (logits.clone().inner(), tokens(rows, vocabulary));
            let targets = Targets::new(&tokens);
            self.time("log_prob/forward", &shape, || from_logits(plain.clone(), &targets).unwrap());
            self.time("log_prob/with_backward", &shape, || log_prob_step(&logits, &tokens));
        }

        let shape @ [rows, vocabulary, width] = self.sizes([256, 49_152, 576]);
        let hidden = leaf(self.device, uniform("hidden", rows * width, 1.0), [rows, width]);
        let output = uniform("output", vocabulary * width, 0.3);
        let output = leaf(self.device, output, [vocabulary, width]);
        let tokens = tokens(rows, vocabulary);
        self.time("log_prob/from_hidden_with_backward", &shape, || {
            let out = from_hidden(hidden.clone(), output.clone(), &Targets::new(&tokens));
            loss(&out.unwrap()).backward()
        });
    }

    fn advantage(&mut self) {
        let (device, shape @ [rows, len]) = (self.device, self.sizes([1024, 4096]));
        let [rewards, values] = ["rewards", "values"].map(|name| uniform(name, rows * len, 1.0));
        // Turns of 128 tokens: an observation, then a reply as long.
        let mask: Vec<_> = (0..rows * len).map(|t| t % 128 >= 64).collect();
        let ends: Vec<_> = (0..rows * len).map(|t| t % 128 == 127).collect();
        let offsets: Vec<_> = (0..=rows).map(|row| row * len).collect();
        let episodes =
            &Episodes { rewards: &rewards, values: &values, mask: &mask, offsets: &offsets };
        self.time("advantage/gae", &shape, || gae(device, episodes, 0.99, 0.95).unwrap());
        self.time("advantage/bi_level_gae", &shape, || {
            bi_level_gae(device, episodes, &ends, 0.99, 0.95, 0.95).unwrap()
        });
        self.time("advantage/whiten", &shape, || whiten(device, &values, &mask).unwrap());
        let groups: Vec<_> = (0..=rows).map(|group| group * 16).collect();
        self.time("advantage/normalise", &[rows, 16], || {
            normalise(device, &rewards[..rows * 16], &groups, Normalisation::MeanStd).unwrap()
        });
    }

    fn marginals(&mut self) {
        let (device, [rows, players, queries]) = (self.device, self.sizes([16_384, 200, 2000]));
        let numbers =
            |name, len| uniform(name, len, 1.0).into_iter().map(f64::from).collect::<Vec<_>>();
        let (mut rng, width) = (Seed::new(0).stream(), players.div_ceil(64));
        let mut orders: Vec<_> = (0..rows).flat_map(|_| 0..players as u32).collect();
        let mut words = vec![0_u64; rows * width];
        for (order, words) in orders.chunks_mut(players).zip(words.chunks_mut(width)) {
            order.shuffle(&mut rng);
            order[..players / 2].iter().for_each(|&p| words[p as usize / 64] |= 1 << (p % 64));
        }

        let prefixes = numbers("prefixes", rows * (players + 1));
        self.time("marginals/from_orders", &[rows, players], || {
            from_orders(device, &Orders { players, orders: &orders }, &prefixes).unwrap()
        });
        let [utilities, members, others] =
            ["utilities", "in", "out"].map(|name| numbers(name, rows));
        let weights = Weights { members: &members, others: &others };
        self.time("marginals/from_masks", &[rows, players], || {
            from_masks(device, &Masks { players, words: &words }, &utilities, &weights).unwrap()
        });

        let [scores, payoffs] = ["scores", "payoffs"].map(|name| numbers(name, players * queries));
        let (game, rows) = (BestScore::new(queries, &scores, &payoffs).unwrap(), rows / 64);
        let masks = Masks { players, words: &words[..rows * width] };
        let orders = Orders { players, orders: &orders[..rows * players] };
        let shape = [rows, players, queries];
        self.time("marginals/coalition_utilities", &shape, || {
            game.utilities(device, &masks).unwrap()
        });
        self.time("marginals/prefix_utilities", &shape, || {
            game.prefix_utilities(device, &orders).unwrap()
        });
    }
}
