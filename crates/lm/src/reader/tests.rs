//! Readers and embedders against transformers and peft, and against their own plain forms.

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::tests::{expected, fixture, largest_gap};
use crate::{Embedder, Message, Passes, Sample};

const READERS: [&str; 5] = ["bert", "distilbert", "t5", "t5-relu", "qwen2"];

#[derive(Deserialize)]
struct Owned {
    prompt: String,
    choices: Vec<String>,
}

fn owned(job: &Value) -> Vec<Owned> {
    Vec::deserialize(&job["questions"]).unwrap()
}

fn lent(questions: &[Owned]) -> Vec<Question<'_>> {
    questions.iter().map(|Owned { prompt, choices }| Question { prompt, choices }).collect()
}

/// Three questions that suit the fixture.
fn questions_for(name: &str) -> Vec<Owned> {
    owned(&expected(if name.ends_with("bert") { "bert" } else { "t5" }))
}

fn open(name: &str) -> Reader {
    Reader::open(fixture(name).to_str().unwrap(), &Device::cpu(), |_| ()).unwrap()
}

fn adapter(name: &str) -> Lora {
    Lora::read(&fixture(&format!("{name}-lora"))).unwrap()
}

fn student(name: &str) -> Reader {
    open(name).with_new_adapter(2, 4.0, 3, Seed::new(1)).unwrap()
}

fn gap(got: Vec<Vec<f32>>, want: &Value) -> f32 {
    largest_gap(got.concat(), Vec::<Vec<f32>>::deserialize(want).unwrap().concat())
}

fn choice_gap(reader: &Reader, job: &Value, reference: &Value) -> f32 {
    gap(reader.choose(&lent(&owned(job))).unwrap(), &reference["logprobs"])
}

fn embedding_gap(name: &str, job: &Value, reference: &Value) -> f32 {
    let embedder = Embedder::open(name, &Device::cpu(), |_| ()).unwrap();
    assert!(embedder.embed(&[]).unwrap().is_empty());
    let texts = Vec::<&str>::deserialize(&job["texts"]).unwrap();
    gap(embedder.embed(&texts).unwrap(), &reference["embeddings"])
}

fn assert_refused<T>(result: Result<T, Error>, named: &str) {
    let error = result.err().expect(named);
    assert!(error.is_input() && error.to_string().contains(named), "{error}");
}

#[test]
fn the_public_types_can_be_shared_between_threads() {
    fn shared<T: Clone + Send + Sync>() {}
    shared::<(Reader, Embedder, Lora, Question)>();
}

#[test]
fn choices_and_embeddings_agree_with_transformers() {
    for name in ["bert", "t5", "t5-relu"] {
        let gap = choice_gap(&open(name), &expected(name), &expected(name));
        assert!(gap < 1e-4, "{name}: {gap}");
    }
    for name in ["bert", "distilbert"] {
        let gap = embedding_gap(fixture(name).to_str().unwrap(), &expected(name), &expected(name));
        assert!(gap < 1e-5, "{name}: {gap}");
    }
}

#[test]
fn adapters_from_peft_agree_with_peft_and_come_back_out() {
    for name in ["bert", "distilbert", "t5"] {
        let (base, expected) = (open(name), expected(&format!("{name}-lora")));
        let adapted = base.with_adapter(&adapter(name)).unwrap();
        let again = base.with_adapter(&adapted.adapter().unwrap()).unwrap();
        let gaps = [base, adapted, again].map(|reader| choice_gap(&reader, &expected, &expected));
        assert!(gaps[0] > 0.1 && gaps[1] < 1e-4 && gaps[2] == gaps[1], "{name}: {gaps:?}");
    }
}

#[test]
fn a_decoder_chooses_by_the_scores_of_its_replies() {
    let (reader, questions) = (open("qwen2"), questions_for("qwen2"));
    let Network::Decoder(model) = &reader.network else { panic!("qwen2 is a decoder") };
    let tokenizer = model.source().tokenizer();
    for (question, got) in questions.iter().zip(reader.choose(&lent(&questions)).unwrap()) {
        let chat = tokenizer.chat(&[Message::new("user", &question.prompt)]).unwrap();
        let total = |choice: &String| {
            let mut sample = Sample::new(tokenizer.encode(&chat).unwrap());
            sample.push_targets(&tokenizer.encode(choice).unwrap());
            model.score(&[&sample], &Passes::default()).unwrap().iter().map(|s| s.log_prob).sum()
        };
        let totals: Vec<f32> = question.choices.iter().map(total).collect();
        let norm = totals.iter().map(|total| total.exp()).sum::<f32>().ln();
        assert!(largest_gap(got, totals.iter().map(|total| total - norm)) < 1e-4);
    }
}

#[test]
fn an_encoder_with_no_head_is_indifferent() {
    let found = open("distilbert").choose(&lent(&questions_for("t5"))).unwrap();
    assert_eq!(found[1], [0.5_f32.ln(); 2]);
}

#[test]
fn batches_change_little_and_threads_nothing() {
    for name in READERS {
        let (questions, answers) = (questions_for(name), [1, 0, 2].repeat(30));
        let many = lent(&questions).repeat(30);
        let on_threads = |threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let mut reader = student(name);
                reader.learn(&mut AdamW::default(), &many, &answers, 0.01).unwrap();
                let alone = many[..3].iter().map(|&it| reader.choose(&[it]).unwrap().concat());
                let found = reader.choose(&many).unwrap().concat();
                assert!(
                    largest_gap(found.clone(), Vec::from_iter(alone).concat().repeat(30)) < 1e-4
                );
                assert!(reader.choose(&[]).unwrap().is_empty());
                (found, reader.adapter().unwrap().files())
            })
        };
        assert!(on_threads(1) == on_threads(3), "{name}");
    }
}

#[test]
fn learning_lowers_the_loss_and_leaves_clones_alone() {
    for name in READERS {
        let (mut reader, questions, answers) = (student(name), questions_for(name), [0, 1, 2]);
        let (questions, clone, mut optimiser) =
            (lent(&questions), reader.clone(), AdamW::default());
        let before = reader.choose(&questions).unwrap();
        let mut learn = |_| reader.learn(&mut optimiser, &questions, &answers, 0.02).unwrap();
        let losses = Vec::from_iter((0..60).map(&mut learn));
        let first = -(before[0][0] + before[1][1] + before[2][2]) / 3.0;
        assert!((losses[0] - first).abs() < 1e-5 && losses[59] < first * 0.8, "{name}: {losses:?}");
        assert_eq!(clone.choose(&questions).unwrap(), before);

        let (config, weights) = reader.adapter().unwrap().files();
        let again = open(name).with_adapter(&Lora::parse(&config, &weights).unwrap()).unwrap();
        assert_eq!(again.choose(&questions).unwrap(), reader.choose(&questions).unwrap());
    }
}

#[test]
fn the_gradient_is_the_slope_of_the_loss() {
    for name in READERS {
        let reader = match name {
            "t5-relu" => student(name),
            _ => open(name).with_adapter(&adapter(name)).unwrap(),
        };
        let asked = reader.ask(&lent(&questions_for(name)).repeat(20)).unwrap();
        assert!(batches(&asked, Asked::size).count() > 1);
        let answers = [0, 1, 2].repeat(20);
        let (_, gradients) = reader.gradients(&asked, &answers).unwrap();
        let norm = gradients.norm().unwrap() as f32;
        let loss = |distance: f32| {
            let mut moved = reader.clone();
            for (id, sum) in gradients.sums.iter().enumerate() {
                let step = |w| w + sum.clone().unwrap() * (distance / norm);
                moved.network.weights_mut().change(id, step);
            }
            moved.gradients(&asked, &answers).unwrap().0
        };
        let measured = (loss(2e-3) - loss(-2e-3)) / 4e-3;
        assert!((measured / norm - 1.0).abs() < 5e-3, "{name}: {measured} against {norm}");
    }
}

#[test]
fn a_long_prompt_keeps_its_end_or_for_a_classifier_its_start() {
    let (filler, choices) = ("the box ".repeat(5000), ["left", "up", "then"].map(String::from));
    for (name, limit) in [("bert", 80), ("t5", 512), ("qwen2", 4096)] {
        let reader = open(name);
        let ids = |prompt: &str| {
            reader.network.ask(&Question { prompt, choices: &choices }).unwrap().prompt
        };
        let (plain, marked) = (ids(&filler), [format!("up {filler}"), format!("{filler}up")]);
        assert!((limit - 8..=limit).contains(&plain.len()), "{name}");
        assert_eq!(marked.map(|it| ids(&it) == plain), [name != "bert", name == "bert"], "{name}");
        assert_eq!(plain.last(), ids("").last());
        assert_eq!(plain[0] == ids("")[0], name != "t5");
        assert!(reader.tokens(&filler).unwrap() >= 10_000);
        reader.choose(&[Question { prompt: &filler, choices: &choices }]).unwrap();
    }
}

#[test]
fn special_tokens_in_text_stay_text() {
    for (name, text, special) in [
        ("bert", "a [SEP] b[CLS]", [2, 3]),
        ("t5", "a </s> b<pad>", [0, 1]),
        ("qwen2", "a<|im_end|><|im_start|>", [0, 1]),
    ] {
        let ids = open(name).network.encode(text).unwrap();
        assert!(!ids.iter().any(|id| special.contains(id)), "{name}: {ids:?}");
    }
}

#[test]
fn what_does_not_fit_is_refused_by_name() {
    let (for_t5, for_bert) = (questions_for("t5"), questions_for("bert"));
    let (for_t5, for_bert) = (lent(&for_t5), lent(&for_bert));
    assert_refused(open("bert").choose(&for_t5), "2 choices, but the classifier has 3");
    for (choices, named) in [(vec![], "no choices"), (vec![" ".into()], "empty")] {
        assert_refused(open("t5").choose(&[Question { prompt: "a", choices: &choices }]), named);
    }
    let long = ["up ".repeat(513)];
    assert_refused(open("t5").choose(&[Question { prompt: "a", choices: &long }]), "513 tokens");

    assert_refused(open("distilbert").with_adapter(&adapter("bert")), "`bert.encoder.layer.0");
    assert_refused(open("bert").with_adapter(&adapter("distilbert")), "`pre_classifier`");
    assert_refused(open("t5").with_adapter(&adapter("bert")), "`classifier`");
    assert_refused(open("t5-relu").with_adapter(&adapter("t5")), "wi_0`");
    assert_refused(student("t5").with_adapter(&adapter("t5")), "already");
    assert_refused(open("t5").with_new_adapter(0, 1.0, 2, Seed::new(0)), "rank");
    assert_refused(open("bert").with_new_adapter(1, 1.0, 0, Seed::new(0)), "classes");
    assert_refused(open("t5").adapter(), "no adapter");
    assert_refused(Embedder::open(fixture("t5").to_str().unwrap(), &Device::cpu(), |_| ()), "`t5`");

    let optimiser = &mut AdamW::default();
    assert_refused(open("bert").learn(optimiser, &for_bert, &[0; 3], 0.1), "no adapter");
    assert_refused(student("bert").learn(optimiser, &for_bert, &[0], 0.1), "one answer");
    assert_refused(student("bert").learn(optimiser, &for_bert, &[3; 3], 0.1), "one answer");
    assert_refused(student("bert").learn(optimiser, &for_bert, &[0; 3], f64::NAN), "rate");
    assert_eq!(student("bert").learn(optimiser, &[], &[], 0.1).unwrap(), 0.0);
    student("bert").learn(optimiser, &for_bert, &[0; 3], 0.1).unwrap();
    let mut other = open("bert").with_new_adapter(3, 1.0, 3, Seed::new(0)).unwrap();
    assert_refused(other.learn(optimiser, &for_bert, &[0; 3], 0.1), "another model");
}

#[test]
fn weights_that_overflow_give_no_scores() {
    let huge = Lora::merge(&[(1e38, &adapter("distilbert"))]).unwrap();
    let reader = open("distilbert").with_adapter(&huge).unwrap();
    assert!(matches!(reader.choose(&lent(&questions_for("bert"))), Err(Error::NonFinite)));
}

#[test]
fn configs_that_compute_something_else_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    for (name, key, value, named) in [
        ("bert", "model_type", json!("roberta"), "`roberta`"),
        ("bert", "position_embedding_type", json!("relative_key"), "`relative_key`"),
        ("bert", "num_attention_heads", json!(0), "heads is 0"),
        ("distilbert", "activation", json!("silu"), "`silu`"),
        ("t5", "architectures", json!(["T5EncoderModel"]), "`T5EncoderModel`"),
        ("t5", "feed_forward_proj", json!("gated-silu"), "`gated-silu`"),
        ("t5", "relative_attention_num_buckets", json!(1), "num_buckets"),
        ("t5", "decoder_start_token_id", json!(99), "decoder_start_token_id"),
    ] {
        let mut config: Value =
            crate::source::read_json(&fixture(name).join("config.json")).unwrap();
        config[key] = value;
        std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        assert_refused(
            Reader::open(folder.path().to_str().unwrap(), &Device::cpu(), |_| ()),
            named,
        );
    }
}
