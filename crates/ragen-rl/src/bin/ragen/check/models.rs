//! Whole models against the same on the CPU in f32, where no prefix is shared.

use std::path::Path;

use core_compute::{Device, Seed};
use lm::{
    AdamW, Gradients, Model, Passes, Precision, Request, Sample, Sampler, Score, Scratch, Source,
};
use ragen_rl::{Job, Settings};
use serde_json::{Value, json};

use super::{Result, Trial};

/// A model of this family with random weights and no end token.
pub(super) fn source(
    family: &str,
    [layers, width, heads, kv_heads, head, mlp, vocabulary]: [usize; 7],
) -> Result<Source> {
    let keys = json!({
        "model_type": family, "num_hidden_layers": layers, "hidden_size": width,
        "num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": head,
        "intermediate_size": mlp, "vocab_size": vocabulary, "rope_theta": 1e4,
    });
    Ok(Source::random(&Scratch::default(), &[], Seed::new(0), &keys)?)
}

/// A model on the device, and its twin.
struct Pair {
    name: String,
    model: Model,
    twin: Model,
    /// Spreads the logits as a trained model's are.
    temperature: f32,
    /// The error allowed, as a share of the largest entry.
    share: f64,
}

/// Calls `check` on models with the heads of Qwen2.5-0.5B and 7B, the second with Qwen3's norms, in
/// each precision, with and without an adapter.
fn each_pair(trial: &mut Trial, check: fn(&mut Trial, &Pair) -> Result<()>) -> Result<String> {
    let shapes = match trial.quick || trial.device.is_software() {
        true => [[2, 32, 14, 2, 64, 48, 264], [1, 32, 7, 1, 128, 48, 264]],
        false => [[2, 896, 14, 2, 64, 4864, 16_384], [1, 3584, 28, 4, 128, 1024, 4096]],
    };
    let folder = tempfile::tempdir()?;
    for (family, shape) in ["qwen2", "qwen3"].into_iter().zip(shapes) {
        let (source, temperature) = (source(family, shape)?, 0.01 * (shape[1] as f32).sqrt());
        for rank in [0, 8] {
            let load = |device: &Device, precision| {
                let mut model = Model::load(&source, device, precision)?;
                if rank > 0 {
                    model.add_adapter(rank, 16.0, Seed::new(1))?;
                }
                model.add_value_head(Seed::new(2));
                Result::Ok(model)
            };
            // One update moves norms off 1 and an adapter off 0.
            let (mut twin, file) =
                (load(&Device::cpu(), Precision::F32)?, folder.path().join("weights"));
            let (_, gradients) = learn(&twin, &texts(4), Passes::default())?;
            AdamW::default().step(
                &mut twin,
                gradients,
                0.02 / shape[1] as f64 * if rank > 0 { 30.0 } else { 1.0 },
            )?;
            twin.save_trained(&file)?;
            let short = trial.device.supports_bf16().then_some((Precision::Bf16, 6e-2));
            for (precision, share) in [(Precision::F32, 2e-4)].into_iter().chain(short) {
                let mut model = load(&trial.device, precision)?;
                model.load_trained(&file)?;
                let name = format!("{family} in {precision:?} with LoRA rank {rank}");
                check(trial, &Pair { name, model, twin: twin.clone(), temperature, share })?;
            }
        }
    }
    trial.summary()
}

/// Three texts that share their first half. All but the first token are targets.
fn texts(half: u32) -> Vec<Sample> {
    let text = |index: u32| {
        let mut sample = Sample::default();
        let token = |at: u32| (at * at + if at < half { 0 } else { index }) % 256;
        sample.push_targets(&Vec::from_iter((0..2 * half).map(token)));
        sample
    };
    (0..3).map(text).collect()
}

/// Every score, and the gradient of a loss on all their parts.
fn learn(model: &Model, samples: &[Sample], passes: Passes) -> Result<(Vec<Score>, Gradients)> {
    let mut scores = Vec::new();
    let gradients = model.gradients(&Vec::from_iter(samples), &passes, |index, score| {
        scores.push(score);
        let mut slope = Score::default();
        (slope.log_prob, slope.entropy, slope.value) = (1.0 + (index % 3) as f32, 0.5, 1.0);
        slope
    })?;
    Ok((scores, gradients))
}

impl Pair {
    fn passes(&self, is_twin: bool) -> Passes {
        let mut passes = Passes::default();
        (passes.temperature, passes.share_prefixes) = (self.temperature, !is_twin);
        passes
    }
}

pub(super) fn gradients(trial: &mut Trial) -> Result<String> {
    each_pair(trial, |trial, pair @ Pair { name, model, twin, share, .. }| {
        let texts = texts(if trial.quick { 9 } else { 70 });
        let (found, expected) =
            (learn(model, &texts, pair.passes(false))?, learn(twin, &texts, pair.passes(true))?);
        let parts: [fn(&Score) -> f32; 3] = [|x| x.log_prob, |x| x.entropy, |x| x.value];
        for (part, what) in parts.into_iter().zip(["log-probabilities", "entropies", "values"]) {
            let [found, expected] =
                [&found.0, &expected.0].map(|all| Vec::from_iter(all.iter().map(part)));
            trial.compare(&format!("the {what} of {name}"), &found, &expected, *share / 2.0)?;
        }
        let found = found.1.entries(model)?;
        for (weight, expected) in expected.1.entries(twin)? {
            let found =
                found.iter().find(|(other, _)| *other == weight).map_or(&[][..], |(_, all)| all);
            trial.compare(
                &format!("the gradient of {weight} of {name}"),
                found,
                &expected,
                *share,
            )?;
        }
        Ok(())
    })
}

/// Two turns of replies that end at different times. Two of them are equal, and so share their rows.
pub(super) fn decoding(trial: &mut Trial) -> Result<String> {
    each_pair(trial, |trial, pair @ Pair { name, model, twin, share, .. }| {
        let (mut sampler, most) =
            (Sampler::new(model, pair.temperature, 2048)?, if trial.quick { 2 } else { 40 });
        let mut samples = vec![Sample::new((1..6).collect()); 3];
        for turn in 0..2 {
            let request = |(index, mut sample): (usize, Sample)| {
                let mut request = Request::new(
                    Vec::new(),
                    most + index / 2 * 2,
                    Seed::new(turn + index as u64 / 2 * 2),
                );
                sample.tokens.push(7);
                request.sample = sample;
                request
            };
            samples =
                sampler.generate(&Vec::from_iter(samples.into_iter().enumerate().map(request)))?;
        }
        let scores = twin.score(&Vec::from_iter(&samples), &pair.passes(true))?;
        let targets = || samples.iter().flat_map(|sample| &sample.targets);
        let (found, expected) = (
            targets().filter_map(|target| target.log_prob),
            scores.iter().map(|score| score.log_prob),
        );
        trial.compare(
            &format!("the draws of {name}"),
            &Vec::from_iter(found),
            &Vec::from_iter(expected),
            *share / 2.0,
        )?;
        let (found, expected) =
            (targets().filter_map(|target| target.value), scores.iter().map(|score| score.value));
        trial.compare(
            &format!("the sampled values of {name}"),
            &Vec::from_iter(found),
            &Vec::from_iter(expected),
            *share,
        )
    })
}

/// In f32 a run must follow the CPU's. In bf16 it draws other episodes, so it is held to its own sampler.
pub(super) fn training(trial: &mut Trial) -> Result<String> {
    let small = "rollout.groups=2 rollout.group_size=4 rollout.turns=2 scratch.width=32 scratch.heads=2 scratch.mlp=32";
    let size = if trial.quick || trial.device.is_software() { small } else { "" };
    let run = |device: &Device, settings: &str| {
        let settings =
            format!("steps=3 validation.episodes=2 filter.method=none {size} {settings}");
        let settings =
            Settings::load("sokoban-tiny", &Vec::from_iter(settings.split_whitespace()))?;
        let folder = tempfile::tempdir()?;
        ragen_rl::train(&Job::new(device.clone()), &settings, folder.path(), false)?;
        updates(&folder.path().join("metrics.jsonl"))
    };
    let figures = |updates: &[Value], name: &str| {
        Vec::from_iter(updates.iter().map(|update| update[name].as_f64().unwrap_or(f64::NAN)))
    };
    let expected = run(&Device::cpu(), "memory.precision=f32 memory.share_prefixes=false")?;
    let found = run(&trial.device, "memory.precision=f32")?;
    for name in ["entropy", "gradient_norm", "value_loss"] {
        trial.compare(
            &format!("each step's {name}"),
            &figures(&found, name),
            &figures(&expected, name),
            1e-2,
        )?;
    }
    if trial.device.supports_bf16() {
        let gaps = figures(&run(&trial.device, "memory.precision=bf16")?, "sampler_gap");
        let ratios = Vec::from_iter(gaps.into_iter().map(f64::exp));
        trial.compare(
            "each step's ratio of trained to sampled probability",
            &ratios,
            &[1.0; 3],
            5e-2,
        )?;
    }
    trial.summary()
}

fn updates(metrics: &Path) -> Result<Vec<Value>> {
    let update = |line| Ok(serde_json::from_str::<Value>(line)?["update"].take());
    std::fs::read_to_string(metrics)?.lines().map(update).collect()
}
