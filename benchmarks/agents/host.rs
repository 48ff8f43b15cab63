//! `ragen host` beside llama.cpp's server, with the same clients.
//!
//! Both servers must give the same greedy reply, and count the same tokens. `llama-server` is
//! compiled for the processor, and has 16 slots and the fastest of four forms of attention and cache.

use std::process::Command;
use std::thread;
use std::time::Instant;

use lm::Seed;
use serde_json::{Value, json};
use test_support::{Api, Listening, gguf};

use crate::{MODEL, Result, ragen, ratios, spread};

const CLIENTS: u64 = 16;
/// Each client sends these, one after another. Their lengths differ, so that they do not stay in step.
const REQUESTS: u64 = 2;
const WORDS: [&str; 8] =
    [" river", " market", " green", " under", " music", " paper", " seven", " walk"];

fn chat(server: &Listening, text: &str, mut options: Value) -> Value {
    options["messages"] = json!([{"role": "system", "content": "You tell stories."}, {"role": "user", "content": text}]);
    Api::new(&format!("{}/v1", server.url()), "none").chat(&options)
}

/// The seconds that all the clients take, and the tokens of their prompts and of their replies.
fn load(server: &Listening, round: u64) -> (f64, [u64; 2]) {
    let request = |seed: Seed| {
        let text: String = (0..64 + seed.bits() % 128)
            .map(|word| WORDS[seed.at(word).bits() as usize % WORDS.len()])
            .collect();
        // These cuts are llama.cpp's defaults. The bias keeps a reply from ending early.
        let options = json!({
            "max_tokens": 32 + seed.named("reply").bits() % 64, "temperature": 0.8, "top_k": 40, "top_p": 0.95,
            "min_p": 0.05, "logit_bias": {"0": -100, "2": -100},
        });
        let usage = chat(server, &text, options)["usage"].take();
        ["prompt_tokens", "completion_tokens"].map(|name| usage[name].as_u64().unwrap_or_default())
    };
    let client = |client| {
        Vec::from_iter((0..REQUESTS).map(|index| request(Seed::new(round).at(client).at(index))))
    };
    let began = Instant::now();
    let used: Vec<_> = thread::scope(|scope| {
        let clients = Vec::from_iter((0..CLIENTS).map(|index| scope.spawn(move || client(index))));
        clients
            .into_iter()
            .flat_map(|client| client.join().expect("every request is answered"))
            .collect()
    });
    (began.elapsed().as_secs_f64(), [0, 1].map(|part| used.iter().map(|used| used[part]).sum()))
}

/// In the fastest of its forms of attention and of the cache, on this machine.
fn llama_server(precision: &str) -> Result<(String, Listening)> {
    let program = std::env::var("STARMARK_NATIVE_LLAMA_SERVER")
        .map_err(|_| "set STARMARK_NATIVE_LLAMA_SERVER, as benchmarks/run does")?;
    let start = |form: &str| {
        let sizes = format!(
            "--threads {} --parallel {CLIENTS} --ctx-size {}",
            rayon::current_num_threads(),
            512 * CLIENTS
        );
        let rest = "--chat-template chatml --override-kv tokenizer.ggml.eos_token_id=int:2 --offline --host 127.0.0.1 --port";
        Listening::start(
            Command::new(&program)
                .arg("--model")
                .arg(gguf(precision))
                .args([&sizes, form, rest].join(" ").split(' ')),
        )
    };
    let forms = ["on", "off"].map(|flash| {
        ["--kv-unified", "--no-kv-unified"].map(|cache| format!("--flash-attn {flash} {cache}"))
    });
    let timed = forms.as_flattened().iter().map(|form| (load(&start(form), u64::MAX).0, form));
    let (_, form) = timed.min_by(|a, b| a.0.total_cmp(&b.0)).ok_or("there is no form")?;
    Ok((form.clone(), start(form)))
}

pub(crate) fn table(rounds: u64) -> Result<()> {
    println!(
        "| Precision | `ragen host`, reply tokens/s | `llama-server` | Ratio | Its fastest form |\n|---|---|---|---|---|"
    );
    for precision in ["f32", "bf16"] {
        let (form, theirs) = llama_server(precision)?;
        let ours = Listening::start(ragen()?.args([
            "host",
            MODEL,
            "--device",
            "cpu",
            "--context",
            "512",
            "--precision",
            precision,
            "--port",
        ]));
        let greedy = |server| {
            chat(server, "The capital of France?", json!({"temperature": 0, "max_tokens": 6}))["choices"][0]["message"]["content"].take()
        };
        if greedy(&ours) != greedy(&theirs) {
            return Err(
                format!("the servers disagree: {} and {}", greedy(&ours), greedy(&theirs)).into()
            );
        }
        let mut rates = [Vec::new(), Vec::new()];
        // The first round warms both up.
        for round in 0..=rounds {
            let loads = [&ours, &theirs].map(|server| load(server, round));
            if loads[0].1 != loads[1].1 {
                return Err(
                    format!("the servers computed different numbers of tokens: {loads:?}").into()
                );
            }
            for (rates, (seconds, [_, replies])) in
                rates.iter_mut().zip(loads).filter(|_| round > 0)
            {
                rates.push(replies as f64 / seconds);
            }
        }
        let [ours, theirs] = &rates;
        println!(
            "| {precision} | {} | {} | {} | `{form}` |",
            spread(ours, 0),
            spread(theirs, 0),
            ratios(ours, theirs)
        );
    }
    Ok(())
}
