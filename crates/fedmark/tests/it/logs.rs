//! Royalties from the logs that RAG systems write.

use serde_json::{Value, json};

use crate::oracle::Oracle;
use crate::{Desk, assert_close, client, column};

const PASSAGES: [(&str, &str); 3] = [
    ("https://harbour.example/ferry", "The ferry leaves pier seven at dawn."),
    ("https://www.bakery.example/rye", "Rye bread comes fresh every Friday."),
    ("https://wiki.example/lamp", "The lamp burns whale oil."),
];
/// Each query's day in October, and the passage that is its answer.
const ASKED: [(&str, u8, usize); 5] = [
    ("When ferry?", 1, 0),
    ("When ferry?", 2, 0),
    ("Which pier?", 3, 0),
    ("What bread?", 30, 1),
    ("Which oil?", 31, 2),
];

fn market() -> Desk {
    let desk = Desk::new();
    desk.write("market.toml", "budget = 100\npayment.mode = 'royalty'\nlog.sources = 'sources.csv'\nround.payer = 'Acme'\nround.contact = 'pay@acme.example'");
    desk.write("sources.csv", "prefix,client\nharbour.example,harbour\nhttps://bakery.example/,bakery\nidle.example,idle\n");
    desk
}

/// The rows that `write` makes of each query, its time and its answer.
fn log(write: impl Fn(&str, String, &str) -> Vec<Value>) -> String {
    let rows = ASKED.iter().flat_map(|&(query, day, answer)| {
        write(query, format!("2026-10-{day:02}T23:30:00Z"), PASSAGES[answer].1)
    });
    itertools::join(rows, "\n")
}

fn ragas() -> String {
    let [sources, texts] = [PASSAGES.map(|own| own.0), PASSAGES.map(|own| own.1)];
    log(|query, time, answer| {
        vec![
            json!({"user_input": query, "retrieved_contexts": texts, "retrieved_context_ids": sources, "response": answer, "timestamp": time}),
        ]
    })
}

/// A retriever within a retriever, and one beside it; a reranker that drops what `idle` has; a draft; and the answer.
fn spans(query: &str, time: String, answer: &str) -> Vec<Value> {
    let documents = |list: &str, count| {
        let all = PASSAGES
            .into_iter()
            .chain([("https://idle.example/1", answer.trim_end_matches('.'))])
            .take(count)
            .zip(0..);
        let parts = all.flat_map(|((url, text), at)| {
            [("content", text.to_owned()), ("metadata", json!({"url": url}).to_string())]
                .map(|(key, own)| (format!("{list}.{at}.document.{key}"), own))
        });
        let mut attributes = Value::from_iter(parts);
        attributes["input.value"] = query.into();
        attributes
    };
    let span = |id: u8, parent: Option<&str>, kind: &str, mut attributes: Value| {
        attributes["openinference.span.kind"] = kind.into();
        let start = time.replace("00Z", &format!("0{id}Z"));
        json!({"context": {"trace_id": time, "span_id": id.to_string()}, "parent_id": parent, "start_time": start, "attributes": attributes})
    };
    let reply = |text| json!({"llm.output_messages.0.message.content": text});
    vec![
        span(6, Some("1"), "RETRIEVER", documents("retrieval.documents", 4)),
        span(1, Some("0"), "RETRIEVER", documents("retrieval.documents", 4)),
        span(
            2,
            Some("0"),
            "RETRIEVER",
            json!({"input.value": "Other words", "retrieval.documents": [{"document.content": answer.to_uppercase(), "document.id": "idle.example/2"}]}),
        ),
        span(3, Some("0"), "RERANKER", documents("reranker.output_documents", 3)),
        span(5, Some("0"), "LLM", reply(answer)),
        span(4, Some("0"), "LLM", reply("Rye bread comes fresh.")),
        span(
            0,
            None,
            "CHAIN",
            json!({"output.value": "{}", "output.mime_type": "application/json"}),
        ),
    ]
}

fn paid(result: &Value) -> [Value; 3] {
    ["harbour", "bakery", "idle"].map(|id| client(result, id)["payment"].clone())
}

#[test]
fn every_layout_of_one_log_pays_the_same() {
    let desk = market();
    let nodes = PASSAGES.map(|(url, text)| json!({"node": {"id_": "7", "text": text, "metadata": {"url": url}}, "score": 0.1}));
    let hits = PASSAGES.map(|(url, text)| json!({"doc": {"body": text, "link": url}}));
    let flat = |query: &str, _, answer: &str| {
        Vec::from(PASSAGES.map(|(url, text)| json!({"query": query, "answer": answer, "url": url, "text": text, "score": 1})))
    };
    let own = "log.fields.query=in.q log.fields.answer=out.0 log.fields.contexts=hits log.fields.text=doc.body log.fields.source=doc.link";
    // All queries as steps of one job, with no span of their own.
    let step = |mut span: Value| {
        let day = span["context"]["trace_id"].take().as_str().unwrap().to_owned();
        span["context"] = json!({"trace_id": "job", "span_id": format!("{day}{}", span["context"]["span_id"].as_str().unwrap())});
        span["parent_id"] = if span["parent_id"] == "1" { day + "1" } else { "job".into() }.into();
        span
    };
    let one_trace =
        log(|query, time, answer| spans(query, time, answer).into_iter().map(step).collect());
    for (log, fields) in [
        (ragas(), ""),
        (
            log(|query, _, answer| {
                vec![json!({"query": query, "response": answer, "source_nodes": nodes})]
            }),
            "",
        ),
        (
            log(|query, _, answer| {
                vec![json!({"in": {"q": query}, "out": [answer], "hits": hits})]
            }),
            own,
        ),
        (log(flat), ""),
        (log(spans), ""),
        (one_trace, ""),
        (itertools::join(log(spans).repeat(2).replace("}{", "}\n{").lines().rev(), "\n"), ""),
    ] {
        desk.write("log.jsonl", &log);
        let result = desk.json(&format!("run . task.candidates=log.jsonl {fields}"));
        assert_eq!(paid(&result), ["75.00", "25.00", "0.00"], "{log}");
        assert_eq!(
            (&client(&result, "harbour")["uses"], &client(&result, "harbour")["value"]),
            (&json!(5), &json!(0.6))
        );
        assert!(
            result["warnings"][0].as_str().unwrap().contains("like `https://wiki.example/lamp`")
        );
    }
}

#[test]
fn a_passage_earns_for_the_copy_that_was_shown_as_often_as_it_was() {
    let desk = market();
    let row = |url, answer| {
        json!({"query": "When?", "answer": answer, "url": url, "text": PASSAGES[0].1, "score": 1})
            .to_string()
            + "\n"
    };
    let rows = row(PASSAGES[0].0, json!("At dawn.")).repeat(4)
        + &row(PASSAGES[1].0, json!("At dawn."))
        + &row(PASSAGES[1].0, json!({}));
    desk.write("log.jsonl", rows);
    let result = desk.json("run . task.candidates=log.jsonl");
    // A row for each result does not tell that the bakery's copy was shown alone.
    assert_eq!(paid(&result), ["87.50", "12.50", "0.00"]);
    assert!(result["warnings"].to_string().contains("line 6: left out for having no answer"));
    assert_eq!(
        paid(&desk.json("run . task.candidates=log.jsonl risk.originals=['harbour']")),
        ["100.00", "0.00", "0.00"]
    );
}

#[test]
fn a_period_is_paid_for_once_and_stands_on_the_statement() {
    let desk = market();
    desk.write("log.jsonl", ragas());
    let run = |days: &str, rest: &str| {
        format!(
            "run . task.candidates=log.jsonl --out l {rest} period.from=2026-10-{}",
            days.replace(' ', " period.to=2026-10-")
        )
    };
    assert_eq!(paid(&desk.json(&run("01 02", ""))), ["100.00", "0.00", "0.00"]);
    desk.fails(&run("02 30", "--round 2"), 2, "round 1 paid for 2026-10-01 to 2026-10-02");
    desk.fails(
        "run . task.candidates=log.jsonl --out l --round 2",
        2,
        "round 1 paid for 2026-10-01",
    );
    desk.fails(&run("10 20", "--round 2"), 2, "it runs from 2026-10-01 to 2026-10-31");
    assert_eq!(paid(&desk.json(&run("03 30", "--round 2"))), ["50.00", "50.00", "0.00"]);

    desk.json("statement l harbour");
    let page = desk.read("l/statements/round-2-harbour.html");
    for words in [
        "<td>Acme",
        "<td>harbour",
        "2026-10-03 to 2026-10-30",
        "<dd>50.00",
        "Uses</dt>\n<dd>2<",
        "-50.00",
        "write to the payer at pay@acme.example before",
    ] {
        assert!(page.contains(words), "{words}");
    }
    assert_eq!(
        desk.json("verify l/statements/round-2-harbour.html --key l/operator.pub")["page_compared"],
        true
    );
    assert_eq!(desk.json("verify l --market . task.candidates=log.jsonl period.from=2026-10-03 period.to=2026-10-30")["rounds"][1]["replayed"], true);
}

#[test]
fn a_log_that_cannot_be_credited_is_refused_with_the_remedy() {
    let desk = market();
    let period = "period.from=2026-10-01 period.to=2026-10-31";
    for (old, new, settings, cause) in [
        ("timestamp", "when", period, "line 1: it has no time"),
        ("2026-10-03T", "03/10/2026 ", period, "line 3: `03/10/2026 23:30:00Z` is not a time"),
        ("response", "reply", "", "log.fields.answer"),
        ("retrieved_contexts", "hits", "", "other names go in `log.fields`"),
        (",\"https://wiki.example/lamp\"", "", "", "it has 3 contexts, and 2 sources"),
        (".example", ".example.org", "", "15 of 15 contexts fit no prefix"),
        (
            "retrieved_context_ids",
            "other",
            "log.sources=",
            "Ragas keeps in `retrieved_context_ids`",
        ),
        ("", "", "log.sample=10", "sent to a reader"),
    ] {
        desk.write("log.jsonl", ragas().replace(old, new));
        desk.fails(&format!("run . task.candidates=log.jsonl {settings}"), 2, cause);
    }
}

#[test]
fn a_long_log_is_sampled_within_the_cap_and_a_short_one_is_not() {
    let (desk, oracle) = (market(), Oracle::start());
    let run = format!(
        "run . task.candidates=log.jsonl answers.reader.url={} answers.reader.model=m answers.grade=judge answers.requests=1000 --preview",
        oracle.url
    );
    desk.write("log.jsonl", (ragas() + "\n").repeat(200));
    let whole = desk.json(&run);
    assert_eq!(whole["quality"]["queries"].get("sampled_from"), None);

    // A number that the reader passes over makes each query a new one.
    let numbered = (ragas() + "\n")
        .repeat(200)
        .lines()
        .zip(0..)
        .map(|(row, at)| row.replace('?', &format!("? {at}")) + "\n")
        .collect::<String>();
    desk.write("log.jsonl", numbered);
    let sampled = desk.json(&run);
    let counts = &sampled["quality"]["queries"];
    assert_eq!(
        (&counts["used"], &counts["sampled_from"], &client(&sampled, "bakery")["uses"]),
        (&json!(56), &json!(1000), &json!(1000))
    );
    for id in ["harbour", "bakery"] {
        let [lower, upper] =
            ["lower", "upper"].map(|end| client(&sampled, id)[end].as_f64().unwrap());
        assert!(
            (lower..upper).contains(&client(&whole, id)["value"].as_f64().unwrap()),
            "{id}: {lower} to {upper}"
        );
    }
    assert!(oracle.books().requests <= 1000);
    oracle.assert_nothing_paid_twice();
}

#[test]
fn a_query_that_was_served_differently_at_two_times_pays_for_both() {
    let (desk, oracle) = (market(), Oracle::start());
    let row = |(url, text): (&str, &str)| json!({"query": "ferry bread", "contexts": [{"url": url, "text": text}]});
    desk.write("log.jsonl", itertools::join([0, 1, 0, 0].map(|own| row(PASSAGES[own])), "\n"));
    let reader =
        format!("answers.reader.url={} answers.reader.model=m answers.grade=judge", oracle.url);
    assert_eq!(
        paid(&desk.json(&format!("run . task.candidates=log.jsonl {reader}"))),
        ["75.00", "25.00", "0.00"]
    );
}

#[test]
#[ignore = "it needs LlamaIndex, OpenInference and Ragas in STARMARK_RAG_PYTHON"]
fn logs_that_the_real_systems_write_settle_as_they_are() {
    let desk = market();
    let python = std::env::var("STARMARK_RAG_PYTHON").expect("STARMARK_RAG_PYTHON is not set");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/write_logs.py");
    assert!(
        desk.launch(&python)
            .args([script, "."])
            .env("RAGAS_DO_NOT_TRACK", "true")
            .status()
            .unwrap()
            .success()
    );
    for log in [
        "console.json",
        "otlp.jsonl",
        "llamaindex.jsonl",
        "ragas.jsonl",
        "ragas.csv",
        "ragas.parquet",
        "ragas.xlsx",
    ] {
        let result = desk.json(&format!("run . task.candidates={log}"));
        let value = |id| client(&result, id)["value"].as_f64().unwrap();
        assert_close(&["harbour", "bakery", "museum"].map(value), &[0.75, 0.0, 0.25], 1e-12);
        assert_eq!(column(&result["clients"], "uses"), [4, 4, 4], "{log}");
    }
}
