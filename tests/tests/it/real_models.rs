//! Published T5, BERT and DistilBERT checkpoints against transformers and peft.

use std::path::Path;
use std::process::Command;

use core_compute::{Device, Seed};
use lm::{AdamW, Embedder, Lora, Question, Reader};
use serde_json::{Value, json};

const REFERENCE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/lm/tests/fixtures/reference.py");

/// What transformers and peft give for each job.
fn reference<const N: usize>(jobs: [Value; N]) -> [Value; N] {
    let python = std::env::var_os("STARMARK_PYTHON").expect("STARMARK_PYTHON is not set");
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &jobs[..]).unwrap();
    let output = Command::new(python).arg(REFERENCE).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Vec<Value>>(&output.stdout).unwrap().try_into().unwrap()
}

fn assert_near(name: &str, ours: Vec<Vec<f32>>, theirs: &Value) {
    let theirs: Vec<Vec<f32>> = serde_json::from_value(theirs.clone()).unwrap();
    let (ours, theirs) = (ours.concat(), theirs.concat());
    assert_eq!(ours.len(), theirs.len(), "{name}");
    let gap = ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
    println!("{name}: {gap:e} from transformers");
    assert!(gap < 1e-3, "{name}: {gap}");
}

/// The last is long enough for every bucket of T5's relative positions.
fn texts() -> [String; 3] {
    let long = "The Nile flows north through Sudan and Egypt, and reaches the sea near Cairo. ";
    [
        "Is the sky blue?".into(),
        " Review:  a naïve, über-dull film.\n\nWas it good? 你好 ".into(),
        long.repeat(8) + "Does it flow south?",
    ]
}

/// Three questions, to which the answers are the three choices in turn.
struct Quiz {
    prompts: [String; 3],
    choices: [String; 3],
}

impl Quiz {
    fn new() -> Self {
        let choices = ["yes", "no", "no, it flows north to the sea"].map(String::from);
        Self { prompts: texts(), choices }
    }

    fn questions(&self) -> [Question<'_>; 3] {
        self.prompts.each_ref().map(|prompt| Question { prompt, choices: &self.choices })
    }

    fn job(&self, model: &str, adapter: Option<&Path>) -> Value {
        let questions =
            self.questions().map(|it| json!({"prompt": it.prompt, "choices": it.choices}));
        json!({"model": model, "adapter": adapter, "questions": questions})
    }

    /// Trains a new adapter for a few steps, and writes it to `folder`.
    fn teach(&self, base: &Reader, folder: &Path) -> Reader {
        let mut reader = base.with_new_adapter(4, 8.0, 3, Seed::new(1)).unwrap();
        let mut optimiser = AdamW::default();
        let learn = |_| reader.learn(&mut optimiser, &self.questions(), &[0, 1, 2], 1e-3).unwrap();
        let losses = Vec::from_iter((0..4).map(learn));
        assert!(losses[3] < losses[0], "{losses:?}");
        reader.adapter().unwrap().write(folder).unwrap();
        reader
    }

    fn assert_agrees(&self, name: &str, reader: &Reader, theirs: &Value) {
        assert_near(name, reader.choose(&self.questions()).unwrap(), &theirs["logprobs"]);
    }
}

fn open(name: &str) -> Reader {
    Reader::open(name, &Device::cpu(), |_| ()).unwrap()
}

#[test]
#[ignore = "needs flan-t5-small, and Python with peft"]
fn flan_t5_agrees_with_transformers_and_an_adapter_that_we_train_with_peft() {
    let (name, quiz, folder) = ("google/flan-t5-small", Quiz::new(), tempfile::tempdir().unwrap());
    let base = open(name);
    let taught = quiz.teach(&base, folder.path());
    let [plain, adapted] = reference([quiz.job(name, None), quiz.job(name, Some(folder.path()))]);
    quiz.assert_agrees("flan-t5", &base, &plain);
    quiz.assert_agrees("flan-t5 with our adapter", &taught, &adapted);
}

#[test]
#[ignore = "needs DistilBERT, BERT and all-MiniLM-L6-v2, and Python with peft"]
fn encoders_agree_with_transformers_and_adapters_pass_both_ways() {
    const DISTILBERT: &str = "distilbert/distilbert-base-uncased";
    const BERT: &str = "google-bert/bert-base-uncased";
    const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";

    let (quiz, root) = (Quiz::new(), tempfile::tempdir().unwrap());
    let [ours, pefts, for_bert] = ["ours", "peft", "bert"].map(|name| root.path().join(name));
    let distilbert = open(DISTILBERT);
    let (taught, bert) = (quiz.teach(&distilbert, &ours), quiz.teach(&open(BERT), &for_bert));
    let embedder = Embedder::open(MINILM, &Device::cpu(), |_| ()).unwrap();
    let [with_ours, with_pefts, of_bert, of_minilm] = reference([
        quiz.job(DISTILBERT, Some(&ours)),
        quiz.job(DISTILBERT, Some(&pefts)),
        quiz.job(BERT, Some(&for_bert)),
        json!({"model": MINILM, "texts": texts()}),
    ]);

    quiz.assert_agrees("DistilBERT with our adapter", &taught, &with_ours);
    let adapted = distilbert.with_adapter(&Lora::read(&pefts).unwrap()).unwrap();
    quiz.assert_agrees("DistilBERT with peft's adapter", &adapted, &with_pefts);
    quiz.assert_agrees("BERT with our adapter", &bert, &of_bert);
    let embeddings = embedder.embed(&texts().each_ref().map(String::as_str)).unwrap();
    assert_near("MiniLM", embeddings, &of_minilm["embeddings"]);
}
