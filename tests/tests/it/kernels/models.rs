//! Whole models on a GPU against the same on the CPU, where they are held to transformers' figures.

use core_compute::{Device, Seed};
use lm::{
    AdamW, Bits, Model, Passes, Precision, Question, Reader, Request, Sampler, Score, Source,
};

use super::{assert_close, widened};

on_every_gpu!(decoders_sample_and_learn_as_on_the_cpu, readers_learn_as_on_the_cpu);

fn fixture(name: &str) -> String {
    format!("{}/../crates/lm/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn decoders_sample_and_learn_as_on_the_cpu(device: &Device) {
    let short = device.supports_bf16().then_some((Precision::Bf16, 5e-2));
    for (precision, tolerance) in [(Precision::F32, 1e-4)].into_iter().chain(short) {
        let plain = ["qwen2", "qwen3", "llama3"].map(|name| (name, None));
        // These random weights magnify rounding: in bf16, transformers' own Gemma is off by 0.8, and a
        // token may go to another expert.
        let others = ["gemma3_text", "smollm3", "qwen3_moe"].map(|name| (name, None));
        let others = others.into_iter().filter(|_| precision == Precision::F32);
        let quantised = [Bits::Four, Bits::Eight].map(|bits| ("qwen2", Some(bits)));
        for (name, bits) in plain.into_iter().chain(others).chain(quantised) {
            let source = Source::open(&fixture(name), |_| ()).unwrap();
            let (mut model, mut twin) = (
                Model::load(&source, device, precision).unwrap(),
                Model::load(&source, &Device::cpu(), Precision::F32).unwrap(),
            );
            if let Some(bits) = bits {
                let folder = tempfile::tempdir().unwrap();
                model = Model::load_quantised(&source, device, precision, bits).unwrap();
                let rounded = Model::load_quantised(&source, &Device::cpu(), Precision::F32, bits);
                rounded.unwrap().export(folder.path()).unwrap();
                let rounded = Source::open(folder.path().to_str().unwrap(), |_| ()).unwrap();
                twin = Model::load(&rounded, &Device::cpu(), Precision::F32).unwrap();
                for model in [&mut model, &mut twin] {
                    model.load_adapter(fixture("qwen2-lora").as_ref()).unwrap();
                }
            }

            let request = |seed| Request::new((1..50).collect(), 8, Seed::new(seed));
            let requests = Vec::from_iter((0..5).map(request));
            let samples = Sampler::new(&model, 1.0, 2048).unwrap().generate(&requests).unwrap();
            let samples = Vec::from_iter(&samples);
            let learn = |model: &Model| {
                let mut log_probs = Vec::new();
                let slope = |_, score: Score| {
                    log_probs.push(f64::from(score.log_prob));
                    let mut slope = Score::default();
                    (slope.log_prob, slope.entropy) = (1.0, 0.5);
                    slope
                };
                let gradients = model.gradients(&samples, &Passes::default(), slope).unwrap();
                (log_probs, gradients.entries(model).unwrap())
            };
            let (found, expected) = (learn(&model), learn(&twin));

            let targets = samples.iter().flat_map(|sample| &sample.targets);
            let sampled = Vec::from_iter(targets.map(|target| target.log_prob.unwrap()));
            assert_close(&format!("{name}'s draws"), &sampled, &expected.0, tolerance);
            assert_close(&format!("{name}'s scores"), &found.0, &expected.0, tolerance);
            assert_eq!(found.1.len(), expected.1.len());
            for ((weight, found), (_, expected)) in found.1.iter().zip(&expected.1) {
                let largest = expected.iter().fold(0.0, |most, x| x.abs().max(most));
                let [found, expected] =
                    [found, expected].map(|all| Vec::from_iter(all.iter().map(|x| x / largest)));
                assert_close(
                    &format!("{name}'s {weight}"),
                    &found,
                    &widened(&expected),
                    2.0 * tolerance,
                );
            }
        }
    }
}

fn readers_learn_as_on_the_cpu(device: &Device) {
    let choices = ["yes", "no", "perhaps not"].map(String::from);
    let questions =
        ["Is the sky blue?", "No."].map(|prompt| Question { prompt, choices: &choices });
    for name in ["bert", "t5"] {
        let taught = |device: &Device| {
            let reader = Reader::open(&fixture(name), device, |_| ()).unwrap();
            let mut reader = reader.with_new_adapter(2, 4.0, 3, Seed::new(1)).unwrap();
            reader.learn(&mut AdamW::default(), &questions, &[0, 2], 0.01).unwrap();
            reader.choose(&questions).unwrap().concat()
        };
        assert_close(name, &taught(device), &widened(&taught(&Device::cpu())), 1e-3);
    }
}
