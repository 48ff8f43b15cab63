//! Adapters' files, and their algebra against the full matrices.

use core_compute::Seed;
use rand::RngExt;
use safetensors::tensor::{Dtype, TensorView};
use serde_json::{Value, json};

use super::*;
use crate::tests::{fixture, largest_gap};

const MODULES: [(&str, [usize; 2]); 3] = [("q", [5, 7]), ("k", [3, 7]), ("v", [5, 2])];

fn random(modules: &[(&str, [usize; 2])], settings: Settings, seed: u64) -> Lora {
    let (mut rng, rank) = (Seed::new(seed).stream(), settings.r);
    let factors = modules.iter().flat_map(|&(module, [outputs, inputs])| {
        factor_names(module).into_iter().zip([[rank, inputs], [outputs, rank]])
    });
    let shapes = factors.chain(head_names("classifier").into_iter().zip([[2, 3], [1, 2]]));
    let tensors = shapes.map(|(name, shape)| {
        let elements = (0..shape[0] * shape[1]).map(|_| rng.random_range(-1.0..1.0)).collect();
        (name, Dense { shape, elements })
    });
    Lora::assemble(settings, tensors.collect()).unwrap()
}

fn unlike_pair() -> [Lora; 2] {
    let rank_stabilised = Settings { use_rslora: true, ..Settings::plain(3, -5.0) };
    [random(&MODULES[..2], Settings::plain(2, 3.0), 1), random(&MODULES[1..], rank_stabilised, 2)]
}

/// Every element of every `scale · B A`.
fn changes(adapter: &Lora) -> Vec<f32> {
    let Parts { settings, factors, .. } = &*adapter.0;
    let of_module = |(module, [outputs, inputs]): (&str, [usize; 2])| {
        let element = |at: usize| {
            let Some([a, b]) = factors.get(module) else { return 0.0 };
            let term =
                |k| b.elements[at / inputs * settings.r + k] * a.elements[k * inputs + at % inputs];
            settings.scale() * (0..settings.r).map(term).sum::<f32>()
        };
        Vec::from_iter((0..outputs * inputs).map(element))
    };
    MODULES.into_iter().flat_map(of_module).collect()
}

fn head(adapter: &Lora) -> Vec<f32> {
    adapter.head("classifier").unwrap().iter().flat_map(|part| part.elements.clone()).collect()
}

#[test]
fn a_merge_is_the_weighted_sum_of_the_changes_and_of_the_heads() {
    let [first, second] = unlike_pair();
    let (config, weights) = Lora::merge(&[(0.7, &first), (-1.5, &second)]).unwrap().files();
    let merged = Lora::parse(&config, &weights).unwrap();
    for part in [changes, head] {
        let sum = part(&first).into_iter().zip(part(&second)).map(|(x, y)| 0.7 * x - 1.5 * y);
        assert!(largest_gap(part(&merged), sum) < 1e-5);
    }
}

#[test]
fn the_cosine_is_that_of_the_changes() {
    let [first, second] = unlike_pair();
    let dot = |x, y| changes(x).iter().zip(changes(y)).map(|(x, y)| f64::from(x * y)).sum::<f64>();
    let want = dot(&first, &second) / (dot(&first, &first) * dot(&second, &second)).sqrt();
    let got = first.cosine(&second);
    assert!(want.abs() > 1e-3 && (got - want).abs() < 1e-6, "{got} against {want}");
    let times = |weight| Lora::merge(&[(weight, &first)]).unwrap();
    assert!((first.cosine(&times(-3.0)) + 1.0).abs() < 1e-6);
    assert_eq!(first.cosine(&times(0.0)), 0.0);
}

#[test]
fn adapters_that_do_not_fit_together_are_not_merged() {
    let ([first, _], other) = (unlike_pair(), random(&[("k", [7, 3])], Settings::plain(2, 2.0), 3));
    assert_eq!(first.cosine(&other), 0.0);
    for (parts, named) in [
        (vec![(1.0, &first), (1.0, &other)], "`k`"),
        (vec![(f32::NAN, &first)], "not finite"),
        (vec![(1.0, &first); MOST_RANK], "ranks"),
        (vec![], "none"),
    ] {
        let error = Lora::merge(&parts).unwrap_err();
        assert!(error.is_input() && error.to_string().contains(named), "{error}");
    }
}

#[test]
fn the_files_are_the_same_after_a_round_trip() {
    let (adapter, folder) = (Lora::read(&fixture("distilbert-lora")), tempfile::tempdir().unwrap());
    let (adapter, folder) = (adapter.unwrap(), folder.path().join("new"));
    adapter.write(&folder).unwrap();
    assert_eq!(Lora::read(&folder).unwrap().files(), adapter.files());
    assert_eq!(adapter.base(), Some("distilbert"));
}

#[test]
fn adapters_that_compute_something_else_are_refused_by_name() {
    let (config, weights) = unlike_pair()[0].files();
    for (key, value, named) in [
        ("peft_type", json!("IA3"), "peft_type"),
        ("use_dora", json!(true), "use_dora"),
        ("init_lora_weights", json!("pissa_niter_4"), "init_lora_weights"),
        ("rank_pattern", json!({"q_proj": 2}), "rank_pattern"),
        ("modules_to_save", json!(["lm_head"]), "modules_to_save"),
        ("r", json!(0), "a rank from 1"),
        ("r", json!(3), "gives the rank 3"),
        ("lora_alpha", json!(1e300), "finite alpha"),
    ] {
        let mut config: Value = serde_json::from_str(&config).unwrap();
        config[key] = value;
        let message = Lora::parse(&config.to_string(), &weights).unwrap_err().to_string();
        assert!(message.starts_with("adapter_") && message.contains(named), "{message}");
    }
}

#[test]
fn unsound_tensors_are_refused_by_name() {
    let config = json!({"peft_type": "LORA", "r": 1, "lora_alpha": 1}).to_string();
    let parse = |tensors: &[(&str, &[usize], f32)]| {
        let data = Vec::from_iter(tensors.iter().map(|(_, it, x)| vec![*x; it.iter().product()]));
        let views = tensors.iter().zip(&data).map(|((name, shape, _), data)| {
            let view = TensorView::new(Dtype::F32, shape.to_vec(), bytemuck::cast_slice(data));
            (format!("{PREFIX}{name}"), view.unwrap())
        });
        Lora::parse(&config, &safetensors::serialize(views, None).unwrap())
    };
    let (a, b) = (("q.lora_A.weight", &[1, 4][..], 1.0), ("q.lora_B.weight", &[4, 1][..], 1.0));
    assert!(parse(&[a, b]).is_ok());
    for (tensors, named) in [
        (vec![a, (b.0, b.1, f32::INFINITY)], "q.lora_B.weight` holds NaN or infinity"),
        (vec![a], "without `base_model.model.q.lora_B"),
        (vec![b], "without `base_model.model.q.lora_A"),
        (vec![a, (b.0, &[0, 1], 1.0)], "empty"),
        (vec![a, (b.0, &[4, 1, 1], 1.0)], "axes"),
        (vec![a, b, ("q.weight", &[4, 4], 1.0)], "q.weight` is not LoRA"),
        (vec![a, b, ("classifier.weight", &[2, 4], 1.0), ("classifier.bias", &[3], 1.0)], "bias"),
        (vec![], "no LoRA"),
    ] {
        let message = parse(&tensors).unwrap_err().to_string();
        assert!(message.starts_with(WEIGHTS) && message.contains(named), "{message}");
    }
}

#[test]
fn damaged_files_are_errors() {
    let (config, weights) = unlike_pair()[0].files();
    for at in 0..weights.len() {
        assert!(Lora::parse(&config, &weights[..at]).unwrap_err().is_input());
        for byte in [b'0', b'9', 0xff] {
            let mut changed = weights.clone();
            changed[at] = byte;
            if let Ok(adapter) = Lora::parse(&config, &changed) {
                assert!(adapter.cosine(&adapter).is_finite());
            }
        }
    }
    for config in ["", "[]", "7", &config[..config.len() / 2]] {
        assert!(Lora::parse(config, &weights).unwrap_err().to_string().starts_with(CONFIG));
    }
}
