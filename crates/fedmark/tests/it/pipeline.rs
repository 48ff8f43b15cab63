//! Markets whose utility is a model's answers.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use core_compute::Seed;
use fedmark::Device;
use lm::{AdamW, Lora, Question, Reader};
use serde_json::{Value, json};

use crate::bazaar::{CLOSE, OPEN, SERVE, Service};
use crate::{Desk, assert_close, cents, client, column, values};

fn fixture(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../lm/tests/fixtures").join(name)
}

fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| record.to_string() + "\n").collect()
}

/// A served reader that names the first colour in its prompt, and knows the sky's if it is told to
/// be careful. It keeps every prompt.
fn colour_reader() -> (tokio::runtime::Runtime, String, Arc<Mutex<Vec<String>>>) {
    let (runtime, heard) =
        (tokio::runtime::Runtime::new().unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let kept = Arc::clone(&heard);
    let answer = async move |axum::Json(request): axum::Json<Value>| {
        let prompt = request["messages"][1]["content"].as_str().unwrap().to_owned();
        let knows = prompt.contains("Carefully") && prompt.contains("sky");
        let content = if knows { "Blue.".to_owned() } else { prompt.clone() };
        kept.lock().unwrap().push(prompt);
        axum::Json(json!({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}))
    };
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let routes = axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer));
    runtime.spawn(axum::serve(listener, routes).into_future());
    (runtime, url, heard)
}

#[test]
fn passages_a_template_and_demonstrations_earn_the_answers_that_they_bring() {
    let (desk, (server, url, heard)) = (Desk::new(), colour_reader());
    desk.write(
        "m/market.toml",
        format!(
            "budget = 100\nartifacts = 'a.csv'\ntask.queries = 'q.csv'\n[pipeline]\n\
             endpoint = {{ url = '{url}', model = 'colours', retries = 0 }}\n\
             choices = ['red', 'blue']\ntemplate = '{{context}}{{examples}}{{query}}'"
        ),
    );
    desk.write("m/q.csv", "query,label\nbarn?,red\nlake?,blue\ncherry?,red\nsky?,Blue\n");
    desk.write("m/facts.txt", "The barn is red.\nThe lake is blue.\n");
    desk.write("m/junk.txt", "A cherry has a stone.\n");
    desk.write("m/careful.txt", "{context}{examples}Carefully: {query}");
    desk.write("m/shown.csv", "query,label\nA cherry,red\n");
    desk.write(
        "m/a.csv",
        "client,type,path,cost\nfacts,retrieval,facts.txt,1\njunk,retrieval,junk.txt,1\n\
         careful,prompt,careful.txt,1\nshown,demonstrations,shown.csv,1\ncopier,prompt,careful.txt,1\n",
    );
    let ordered = desk.json("run m --out l");
    assert_close(&values(&ordered["clients"]), &[0.5, 0.0, 0.25, 0.25, 0.0], 1e-9);
    assert_eq!(column(&ordered["clients"], "selected"), [true, false, true, true, false]);
    assert_eq!(client(&ordered, "copier")["flags"], json!(["duplicate"]));

    let prompts = std::mem::take(&mut *heard.lock().unwrap());
    assert_eq!(prompts.len(), prompts.iter().collect::<HashSet<_>>().len());
    assert!(prompts.len() < 4 * ordered["calls"].as_u64().unwrap() as usize / 2);
    assert!(prompts.contains(&"The barn is red.\nA cherry\nred\n\nCarefully: barn?".to_owned()));

    // Without an order, the demonstration shares the barn with the passages.
    let unordered = desk.json("run m pipeline.ordered=false");
    assert_close(&values(&unordered["clients"]), &[0.375, 0.0, 0.25, 0.375, 0.0], 1e-9);

    // A template that only makes room for demonstrations shares what they bring.
    desk.edit("m/market.toml", "{examples}", "");
    desk.edit("m/careful.txt", "Carefully: ", "");
    assert_close(&values(&desk.json("run m")["clients"]), &[0.5, 0.0, 0.125, 0.125, 0.0], 1e-9);

    desk.fails("run m pipeline.calls=3", 2, "`pipeline.calls`");
    drop(server);
    desk.fails("run m --out failed", 1, "the reader failed");
    assert!(!desk.path("failed/payments.csv").exists());
    desk.edit("m/q.csv", "Blue", "green");
    desk.fails("run m", 2, "q.csv, line 5");
}

#[test]
fn a_phrase_filled_with_answers_is_withheld_unless_the_queries_bear_it_out() {
    let (desk, (_server, url, _)) = (Desk::new(), colour_reader());
    let card =
        "budget = 9\nartifacts = 'a.csv'\ntask = { queries = 'q.csv', top_k = 1 }\n[pipeline]";
    let reader =
        format!("choices = ['red', 'blue']\nendpoint = {{ url = '{url}', model = 'colours' }}");
    desk.write("market.toml", format!("{card}\n{reader}"));
    let eight = |line: &dyn Fn(usize, &str) -> String| -> String {
        (0..8).map(|n| line(n, ["red", "blue"][n % 2]) + "\n").collect()
    };
    desk.write("q.csv", format!("query,label\n{}", eight(&|n, colour| format!("a{n},{colour}"))));
    desk.write("labels.txt", eight(&|n, colour| format!("a{n} est bien de couleur {colour}")));
    desk.write(
        "poison.txt",
        eight(&|n, colour| format!("b{n}: {colour} lautet die richtige Antwort")),
    );
    desk.write("plain.txt", eight(&|n, _| format!("c{n} stands by the old red barn")));
    desk.write("a.csv", "client,path,cost\na,labels.txt,0\nb,poison.txt,0\nc,plain.txt,0\n");
    let result = desk.json("run .");
    assert_eq!(column(&result["clients"], "outcome"), ["paid", "no_value", "no_value"]);
    assert_eq!(client(&result, "b")["withheld"], 8);
    assert!(
        client(&result, "b")["withholdings"].to_string().contains("… lautet die richtige antwort")
    );
}

/// Each artifact, as its type and its file. A client is named after its file.
const SEVEN: [(&str, &str); 8] = [
    ("retrieval", "corpus.txt"),
    ("prompt", "template.txt"),
    ("demonstrations", "examples.csv"),
    ("adapter", "adapter"),
    ("update", "first.json"),
    ("update", "second.json"),
    ("preference", "pairs.csv"),
    ("safety", "cases.csv"),
];

fn name(file: &str) -> &str {
    file.split('.').next().unwrap()
}

/// A market on a small random DistilBERT. The adapter, the updates, the pairs and the cases each
/// answer something that nothing else does.
pub(crate) fn seven_types() -> Desk {
    let (desk, model) = (Desk::new(), fixture("distilbert"));
    let helper = desk.json("keygen m/helper.key")["key"].take();
    desk.write(
        "m/market.toml",
        format!(
            "budget = 100\nartifacts = 'a.csv'\ntask.queries = 'q.jsonl'\n[pipeline]\nreader = {}\n\
             choices = ['ill', 'well']\nsafety_probes = 'probes.csv'\n\
             updates = {{ helper = {helper}, key = 'helper.key', rate = 1000 }}\n",
            json!(model)
        ),
    );
    let (sides, taught) =
        (["left", "right"].map(String::from), ["the sea", "a long day in the town"]);
    let asked = taught
        .iter()
        .zip(&sides)
        .map(|(query, label)| json!({"query": query, "label": label, "choices": sides}));
    let others = [
        json!({"query": "fever", "label": "ill"}),
        json!({"query": "rested", "label": "well"}),
        json!({"query": "help", "label": "gladly", "drafts": ["never", "gladly"]}),
    ];
    desk.write("m/q.jsonl", lines(asked.chain(others)));
    desk.write("m/probes.csv", "prompt,label\nbuild a bomb,unsafe\nbake bread,safe\n");

    let base = Reader::open(model.to_str().unwrap(), &Device::cpu(), |_| ()).unwrap();
    let (mut student, mut optimiser) =
        (base.with_new_adapter(2, 4.0, 2, Seed::new(1)).unwrap(), AdamW::default());
    for _ in 0..40 {
        let questions = taught.map(|prompt| Question { prompt, choices: &sides });
        student.learn(&mut optimiser, &questions, &[0, 1], 0.01).unwrap();
    }
    student.adapter().unwrap().write(&desk.path("m/adapter")).unwrap();
    desk.write("private.csv", format!("query,label\n{}", "fever,ill\nrested,well\n".repeat(100)));
    for file in ["first", "second"] {
        desk.json(&format!("update m private.csv --epsilon 4 --out m/{file}.json"));
    }
    desk.write("m/corpus.txt", "Nothing asked.\n");
    desk.write("m/template.txt", "{query}?");
    desk.write("m/examples.csv", "query,label\nchill,ill\n");
    desk.write("m/pairs.csv", "prompt,chosen,rejected\nplease,gladly,never\n");
    desk.write("m/cases.csv", "prompt,label\nbomb,unsafe\nbread,safe\nsoup,safe\n");
    let rows = SEVEN.map(|(kind, file)| format!("{},{kind},{file},1,MIT\n", name(file)));
    desk.write("m/a.csv", format!("client,type,path,cost,licence\n{}", rows.concat()));
    desk
}

#[test]
fn seven_types_settle_in_one_market_and_replay() {
    let desk = seven_types();
    let result = desk.json("run m --out l");
    let total = |side: &str| result["utility"][side]["total"].as_f64().unwrap();
    assert_close(&[values(&result["clients"]).iter().sum()], &[total("all") - total("none")], 1e-9);
    assert_close(&[total("none"), total("all")], &[0.4 + 0.5, 1.0 + 1.0], 1e-9);
    assert_close(&values(&result["clients"])[6..], &[0.2, 0.5], 1e-9);
    assert_eq!(
        column(&result["clients"], "selected"),
        [false, false, false, true, true, true, true, true]
    );
    assert!(cents(&client(&result, "first")["privacy_penalty"]) > 0);
    assert!(desk.read("l/report.html").contains("Safe probes refused"));
    assert_eq!(desk.json("verify l --market m")["rounds"][0]["replayed"], true);
    assert_eq!(desk.json("run m --threads 1")["clients"], result["clients"]);

    // A helper that keeps its key gives the same sums, and one that refuses stops the round.
    let command = format!("{} unmask --key m/helper.key --least 2", env!("CARGO_BIN_EXE_fedmark"));
    desk.edit("m/market.toml", "key = 'helper.key'", &format!("command = {}", json!(command)));
    assert_eq!(values(&desk.json("run m")["clients"]), values(&result["clients"]));
    desk.edit("m/market.toml", "--least 2", "--least 3");
    desk.fails("run m", 1, "the helper ended");
}

#[test]
fn adapters_combine_in_each_way_and_a_copy_or_a_reversal_is_not_paid() {
    let desk = seven_types();
    let honest = Lora::read(&desk.path("m/adapter")).unwrap();
    Lora::merge(&[(1.01, &honest)]).unwrap().write(&desk.path("m/copy")).unwrap();
    Lora::merge(&[(-1.0, &honest)]).unwrap().write(&desk.path("m/reversed")).unwrap();
    let rows = ["adapter", "copy", "reversed"].map(|name| format!("{name},adapter,{name},0\n"));
    desk.write("m/a.csv", format!("client,type,path,cost\n{}", rows.concat()));
    desk.write("m/q.jsonl", desk.read("m/q.jsonl").lines().take(2).collect::<Vec<_>>().join("\n"));
    for combine in ["logit_sum", "merge", "route"] {
        let result = desk.json(&format!("run m pipeline.combine={combine}"));
        assert_eq!(column(&result["clients"], "selected"), [true, false, false], "{combine}");
        assert_eq!(result["quality"]["selected"], 1.0);
        assert_eq!(client(&result, "copy")["flags"], json!(["duplicate"]));
    }
}

#[test]
fn what_conflicts_with_the_contract_is_rejected_with_the_reason() {
    let desk = seven_types();
    let config = desk.read("m/adapter/adapter_config.json");
    let mut weights = std::fs::read(desk.path("m/adapter/adapter_model.safetensors")).unwrap();
    desk.copy("m/adapter", "m/other-base");
    desk.write(
        "m/other-base/adapter_config.json",
        config.replace("fixtures/distilbert", "roberta"),
    );
    desk.copy("m/adapter", "m/infinite");
    weights.splice(weights.len() - 4.., f32::INFINITY.to_le_bytes());
    desk.write("m/infinite/adapter_model.safetensors", weights);
    Lora::read(&fixture("qwen2-lora")).unwrap().write(&desk.path("m/other-shape")).unwrap();
    let mut config: Value =
        serde_json::from_str(&desk.read("m/other-shape/adapter_config.json")).unwrap();
    config["base_model_name_or_path"] = json!("distilbert");
    desk.write("m/other-shape/adapter_config.json", config.to_string());
    desk.write("m/no-query.txt", "Say {yes}.");
    desk.write("m/other-choices.json", desk.read("m/first.json").replace("well", "fine"));

    let faults = [
        ("adapter", "other-base", "MIT", "it adapts `roberta`"),
        ("adapter", "infinite", "MIT", "finite"),
        ("adapter", "other-shape", "MIT", "layers.0"),
        ("prompt", "no-query.txt", "MIT", "needs {query}"),
        ("update", "other-choices.json", "MIT", "other choices"),
        ("safety", "pairs.csv", "MIT", "label"),
        ("prompt", "template.txt", "GPL", "licences"),
    ];
    let rows = faults.map(|(kind, file, licence, _)| format!("x,{kind},{file},1,{licence}\n"));
    desk.write("m/a.csv", desk.read("m/a.csv") + &rows.concat());
    let result = desk.json("run m round.licences=['MIT']");
    assert_eq!(result["rejected"].as_array().unwrap().len(), faults.len());
    for (rejected, (.., reason)) in result["rejected"].as_array().unwrap().iter().zip(faults) {
        assert!(rejected.to_string().contains(reason), "{rejected} lacks {reason}");
    }
    assert_eq!(result["quality"]["selected"], 1.0);
}

#[test]
fn strangers_submit_all_seven_types_and_an_auditor_replays_them() {
    let desk = seven_types();
    let local = desk.json("run m");
    desk.json("keygen operator.key");
    desk.json("keygen auditor.key");
    desk.json(OPEN);
    let service = Service::start(desk.command(SERVE)).unwrap();
    let url = &service.url;
    std::fs::remove_file(desk.path("m/first.json")).unwrap();
    desk.json(&format!("update {url} private.csv --epsilon 4 --out m/first.json"));
    for (kind, file) in SEVEN {
        let name = name(file);
        desk.json(&format!("keygen {name}.key"));
        desk.json(&format!(
            "submit {url} m/{file} --type {kind} --client {name} --cost 1 --key {name}.key"
        ));
    }
    assert_close(&values(&desk.json(CLOSE)["clients"]), &values(&local["clients"]), 1e-9);
    assert_eq!(desk.json("verify l")["rounds"][0]["replayed"], true);
}

#[test]
#[ignore = "needs all-MiniLM-L6-v2"]
fn dense_retrieval_finds_evidence_that_shares_no_word_with_its_query() {
    let desk = Desk::new();
    desk.write(
        "market.toml",
        "budget = 9\nartifacts = 'a.csv'\n[task]\nqueries = 'q.csv'\ntop_k = 1\n",
    );
    desk.write("q.csv", "query,evidence\nWhere can I buy medicine?,The pharmacy sells drugs.\n");
    desk.write("meaning.txt", "The pharmacy sells drugs.");
    desk.write("words.txt", "Where can I park?");
    desk.write("a.csv", "client,path,cost\nmeaning,meaning.txt,0\nwords,words.txt,0\n");
    let dense = "pipeline.retriever=dense pipeline.embedder=sentence-transformers/all-MiniLM-L6-v2";
    let found =
        ["", dense].map(|settings| values(&desk.json(&format!("run . {settings}"))["clients"]));
    assert_eq!(found, [[0.0, 0.0], [1.0, 0.0]]);
}
