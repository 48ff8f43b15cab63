//! Whole runs that must learn, and agreement with the real transformers and peft.

use serde_json::json;

use crate::{Desk, QUICK, gap};

const SMOL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

fn assert_same_scores(desk: &Desk, model: &str, adapter: Option<&str>) {
    let long = "Push the box at (2, 3) left; déjà vu √ 推箱子.\n  Then go up, twice. ".repeat(12);
    let texts =
        [&long, "<|im_start|>user\nChoose Dragon or Phoenix.<|im_end|>", "#_PXO#\n<answer>Right"];
    desk.write("texts.jsonl", texts.map(|text| json!({"text": text}).to_string()).join("\n"));
    let option = adapter.map_or(String::new(), |folder| format!("--adapter {folder}"));
    let ours = desk.json(&format!("score --model {model} {option} texts.jsonl"));
    let theirs = desk.peer(&[&["texts.jsonl", model], adapter.as_slice()].concat());
    let worst = (0..texts.len())
        .map(|row| gap(&ours["rows"][row], &theirs["rows"][row]))
        .fold(0.0, f64::max);
    println!("{model} {option}: largest gap {worst:.1e}");
    assert!(worst < 1e-3);
}

#[test]
#[ignore = "needs SmolLM2, and Python with transformers"]
fn smollm2_scores_as_in_transformers() {
    assert_same_scores(&Desk::new(), SMOL, None);
}

#[test]
#[ignore = "needs Python with transformers"]
fn exported_models_score_the_same_in_transformers() {
    for model in ["scratch", "FIXTURES/qwen2"] {
        let desk = Desk::new();
        desk.json(&format!("{QUICK} model={model} optimiser.warmup=0 --out run"));
        desk.json("export run --to model");
        assert_same_scores(&desk, "model", None);
    }
}

fn assert_bandit_is_learnt(desk: &Desk, overrides: &str) {
    let result =
        desk.json(&format!("train bandit-rev {overrides} --out run"))["validation"]["bandit"]
            .take();
    println!("{result}");
    assert!(result["before"].as_f64().unwrap() < 0.2 && result["success"].as_f64() >= Some(0.9));
}

#[test]
#[ignore = "needs SmolLM2"]
fn smollm2_learns_the_reversed_bandit() {
    assert_bandit_is_learnt(&Desk::new(), "");
}

#[test]
#[ignore = "needs SmolLM2, and Python with peft"]
fn an_adapter_learns_the_reversed_bandit_and_chooses_the_same_in_peft() {
    let desk = Desk::new();
    assert_bandit_is_learnt(&desk, "lora.rank=64 optimiser.learning_rate=1e-4");
    desk.json("export run --to adapter");
    let prompt = |order| {
        format!(
            "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n<|im_start|>user\nPull one arm of a \
             bandit. Each arm's name hints at its reward. Choose {order}.<|im_end|>\n<|im_start|>assistant\n<answer>"
        )
    };
    let choices = ["Dragon or Phoenix", "Phoenix or Dragon"]
        .map(|order| ["Dragon", "Phoenix"].map(|arm| prompt(order) + arm));
    let lines = choices.as_flattened().iter().map(|text| json!({"text": text}).to_string());
    desk.write("choices.jsonl", lines.collect::<Vec<_>>().join("\n"));
    let ours = desk.json(&format!("score --model {SMOL} --adapter adapter choices.jsonl"));
    let theirs = desk.peer(&["choices.jsonl", SMOL, "adapter"]);
    assert!((0..4).all(|row| gap(&ours["rows"][row], &theirs["rows"][row]) < 1e-3));
    for pair in theirs["rows"].as_array().unwrap().chunks(2) {
        // The arm is chosen at the first token in which the two texts differ.
        let at = (0..).find(|&at| pair[0]["tokens"][at + 1] != pair[1]["tokens"][at + 1]).unwrap();
        assert!(pair[1]["logprobs"][at].as_f64() > pair[0]["logprobs"][at].as_f64());
    }
}

#[test]
#[ignore = "needs Python with transformers"]
fn a_checkpoint_with_its_own_head_uses_it_whatever_its_config_says() {
    let desk = Desk::new();
    desk.json(&format!("{QUICK} --out run"));
    desk.json("export run --to model");
    let mut config: serde_json::Value =
        serde_json::from_slice(&desk.read("model/config.json")).unwrap();
    config["tie_word_embeddings"] = true.into();
    desk.write("model/config.json", config.to_string());
    assert_same_scores(&desk, "model", None);
}

#[test]
#[ignore = "needs Python with transformers and peft"]
fn every_family_s_exports_score_the_same_in_transformers_and_peft() {
    for family in ["gemma3_text", "mistral", "smollm3", "qwen3_moe"] {
        let (desk, model) = (Desk::new(), format!("FIXTURES/{family}"));
        let train =
            |more: &str| desk.json(&format!("{QUICK} model={model} optimiser.warmup=0 {more}"));
        train("--out whole");
        desk.json("export whole --to model");
        assert_same_scores(&desk, "model", None);

        train(r#"lora.rank=2 lora.target_modules=["q_proj","o_proj"] --out adapted"#);
        desk.json("export adapted --to adapter");
        desk.json("export adapted --to merged --merge");
        assert_eq!(desk.read("adapter/tokenizer.json"), desk.read("model/tokenizer.json"));
        assert_same_scores(&desk, &model, Some("adapter"));
        assert_same_scores(&desk, "merged", None);
        let [merged, apart, base] = ["merged".into(), format!("{model} --adapter adapter"), model]
            .map(|model: String| {
                desk.json(&format!("score --model {model} texts.jsonl"))["rows"][0].take()
            });
        assert!(gap(&merged, &apart) < 1e-3 && gap(&merged, &base) > 1e-2);
    }
}

#[test]
#[ignore = "needs SmolLM2-360M"]
fn a_base_in_4_bits_takes_under_two_fifths_of_bf16_and_learns_the_reversed_bandit() {
    use agent::lm::{Bits, Device, Model, Precision, Seed, Source};

    const MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
    let (source, cpu) = (Source::open(MODEL, |_| ()).unwrap(), Device::cpu());
    let whole = Model::load_frozen(&source, &cpu, Precision::Bf16).unwrap().weight_bytes();
    let mut packed = Model::load_quantised(&source, &cpu, Precision::Auto, Bits::Four).unwrap();
    let base = packed.weight_bytes();
    packed.add_adapter(4, 64.0, Seed::new(1)).unwrap();
    println!(
        "{whole} bytes in bf16; {base} in 4 bits, and {} with an adapter",
        packed.weight_bytes()
    );
    assert!(5 * packed.weight_bytes() < 2 * whole);
    let quantised =
        format!("model={MODEL} lora.rank=4 lora.base_bits=4 optimiser.learning_rate=1e-4");
    let result =
        &Desk::new().json(&format!("train bandit-rev {quantised}"))["validation"]["bandit"];
    assert!(
        result["before"].as_f64() < Some(0.6) && result["success"].as_f64() >= Some(0.9),
        "{result}"
    );
}
