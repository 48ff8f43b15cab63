//! `check-device`, and training on a GPU.

use serde_json::Value;

use crate::Desk;

#[cfg(any(feature = "cuda", feature = "wgpu"))]
pub(crate) const SMALL: &str =
    "train sokoban-tiny steps=2 rollout.groups=4 rollout.turns=3 validation.episodes=2";

/// The names of the stages that failed.
pub(crate) fn failed(report: &Value) -> Vec<&str> {
    let stages = report["stages"].as_array().unwrap().iter();
    stages
        .filter(|stage| stage["ok"] != true)
        .map(|stage| stage["name"].as_str().unwrap())
        .collect()
}

fn assert_passes_its_check(device: &str) {
    let report = Desk::new().json(&format!("check-device --quick --device {device}"));
    assert_eq!((failed(&report), report["stages"].as_array().unwrap().len()), (vec![], 10));
}

#[test]
fn the_cpu_passes_its_check() {
    assert_passes_its_check("cpu");
}

#[test]
fn an_absent_device_fails_its_probe() {
    let output = Desk::new().command("check-device --device cuda:999 --json").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), failed(&report)[0]), (Some(1), "probe"));
    assert!(report["stages"][0]["detail"].as_str().unwrap().contains("use device `cpu`"));
}

/// Holds the run `gpu` to the run `cpu`, entry by entry. After one update, Adam's first moments are a
/// tenth of the gradient, and after two they hold both.
#[cfg(any(feature = "cuda", feature = "wgpu"))]
#[track_caller]
pub(crate) fn assert_same_episodes_and_gradients(desk: &Desk, gpu: &str) {
    let played = |run| Vec::from_iter(desk.metrics(run).iter().map(|step| step["envs"].clone()));
    assert_eq!(played(gpu), played("cpu"));
    let files = [gpu, "cpu"].map(|run| {
        desk.read(&format!("{run}/checkpoints/step-000002/policy-optimiser.safetensors"))
    });
    let [found, expected] =
        files.each_ref().map(|file| safetensors::SafeTensors::deserialize(file).unwrap());
    assert!(!expected.is_empty());
    for name in expected.names() {
        let [found, expected] = [&found, &expected].map(|file| {
            Vec::from_iter(
                file.tensor(name)
                    .unwrap()
                    .data()
                    .as_chunks()
                    .0
                    .iter()
                    .copied()
                    .map(f32::from_le_bytes),
            )
        });
        let most = 1e-3 * expected.iter().fold(0.0, |most, x| x.abs().max(most));
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= most), "{name}");
    }
}

#[cfg(any(feature = "cuda", feature = "wgpu"))]
fn assert_trains_as_the_cpu_does(device: &str, settings: &str) {
    let desk = Desk::new();
    let line = |device| {
        format!(
            "{SMALL} optimiser.warmup=0 memory.precision=f32 {settings} --device {device} --out {device}"
        )
    };
    for device in ["cpu", device] {
        desk.json(&line(device));
        desk.json(&format!("export {device} --to {device}-model --device cpu"));
    }
    assert_same_episodes_and_gradients(&desk, device);

    // Each sampled token's log-probability is the update's, and each trained model's is the other's.
    assert!(
        desk.metrics(device)
            .iter()
            .all(|step| step["update"]["sampler_gap"].as_f64().unwrap() < 1e-4)
    );
    desk.write("texts.jsonl", r######"{"text": "#####\n#P_X#\n#_O_#\nLeft Down"}"######);
    let score =
        |device| desk.json(&format!("score --model {device}-model texts.jsonl --device {device}"));
    assert!(crate::gap(&score(device)["rows"][0], &score("cpu")["rows"][0]) < 1e-3);
}

#[cfg(any(feature = "cuda", feature = "wgpu"))]
macro_rules! on_a_gpu {
    ($device:ident, $needs:literal) => {
        mod $device {
            #[test]
            #[ignore = $needs]
            fn passes_its_check() {
                super::assert_passes_its_check(stringify!($device));
            }

            #[test]
            #[ignore = $needs]
            fn trains_as_the_cpu_does() {
                let thinking = "prompt.think=true prompt.reply_tokens=4 prompt.context=full memory.recompute=true";
                for settings in ["", thinking] {
                    super::assert_trains_as_the_cpu_does(stringify!($device), settings);
                }
            }
        }
    };
}

#[cfg(feature = "wgpu")]
on_a_gpu!(wgpu, "needs a wgpu adapter");
#[cfg(feature = "cuda")]
on_a_gpu!(cuda, "needs an NVIDIA GPU, or tests/cuda-stand-in/run");
