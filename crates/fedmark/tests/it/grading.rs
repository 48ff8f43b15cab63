//! Answers from a paid API: their grades, their cost, and their replay.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use test_support::{LlamaServer, Thought};

use crate::bazaar::{CLOSE, OPEN, SERVE, Service};
use crate::oracle::Oracle;
use crate::{Desk, assert_close, column, values};

/// `near` outranks `right` on the ferry with half its answer. Only `bread` reaches the other query.
fn graded(oracle: &Oracle) -> Desk {
    let desk = Desk::new();
    let reader = format!("reader = {{ url = '{}', model = 'm' }}", oracle.url);
    let task = "task = { candidates = 'c.csv', queries = 'q.jsonl', top_k = 1 }";
    desk.write("market.toml", format!("budget = 100\n{task}\n[answers]\n{reader}\ndepth = 2\n"));
    desk.write(
        "c.csv",
        "query,client,document,text,score\nFerry time?,near,a,Ferry late,2\n\
         Ferry time?,right,b,Ferry nine,1\nBread day?,bread,c,Bread Monday,1\n",
    );
    let [ferry, bread] = [
        json!({"query": "Ferry time?", "answer": ["The ferry: nine.", "noon"]}),
        json!({"query": "Bread day?", "label": "bread monday"}),
    ];
    desk.write("q.jsonl", format!("{ferry}\n{bread}\n"));
    desk
}

/// Twelve queries with eight sellers each, too many to enumerate, and no references.
fn crowded(oracle: &Oracle) -> Desk {
    let desk = graded(oracle);
    let words = ["alpha", "bravo", "delta", "gamma"];
    let row = |n: usize| {
        let (query, rank) = (n / 8, n % 8);
        let text = words[..(n * 7 + query) % 5].join(" ");
        format!(
            "{} topic{query},s{},d{n},item{n} {text},{}\n",
            words.join(" "),
            (query + rank) % 10,
            9 - rank
        )
    };
    desk.write(
        "c.csv",
        format!("query,client,document,text,score\n{}", (0..96).map(row).collect::<String>()),
    );
    desk.edit("market.toml", "queries = 'q.jsonl', top_k = 1", "top_k = 2");
    desk.edit(
        "market.toml",
        "depth = 2",
        "depth = 8\ngrade = 'judge'\n[payment]\nmode = 'royalty'",
    );
    desk
}

fn requests(result: &Value) -> u64 {
    result["api"]["requests"].as_u64().unwrap()
}

#[test]
fn each_grade_gives_the_values_worked_by_hand_from_one_set_of_answers() {
    let (oracle, by_f1) = (Oracle::start(), [0.0, 0.25, 0.5]);
    let desk = graded(&oracle);
    assert_eq!(desk.json("run . --dry-run")["api"]["requests"], 5 + 2);
    assert!(!desk.path("answers.sqlite").exists());
    let result = desk.json("run . --out l");
    assert_close(&values(&result["clients"]), &by_f1, 1e-12);
    assert_eq!([&result["quality"]["all"], &result["quality"]["selected"]], [0.75, 1.0]);
    assert_eq!([&result["calls"], &result["quality"]["queries"]["shallow"]], [6, 1]);
    assert_close(
        &values(&desk.json("run . answers.grade=exact")["clients"]),
        &[-0.25, 0.25, 0.5],
        1e-12,
    );
    #[cfg(unix)]
    {
        let script = "while read -r it; do case $it in *late*) s=0.5;; *Unknown*) s=0;; *) s=1;; esac; \
                      echo \"{\\\"score\\\": $s}\"; done";
        desk.write("grade.sh", script);
        desk.write("graded.toml", desk.read("market.toml") + "command = 'sh grade.sh'");
        assert_close(&values(&desk.json("run graded.toml")["clients"]), &by_f1, 1e-12);
        desk.edit("grade.sh", "s=1", "s=7");
        desk.fails("run graded.toml", 1, "from 0 to 1");
    }
    assert_eq!([requests(&result), oracle.books().requests], [5, 5]);
    assert_close(&values(&desk.json("run . answers.grade=judge")["clients"]), &by_f1, 1e-12);

    oracle.books().verdict = Some("Between 3 and 4.");
    desk.fails("run . answers.grade=judge answers.rubric=Be_strict --out none", 1, "gave no grade");
    assert!(!desk.path("none/payments.csv").exists());
    oracle.assert_nothing_paid_twice();
}

#[test]
fn sampled_values_sum_to_the_gain_and_lie_near_the_exact_ones() {
    let oracle = Oracle::start();
    let desk = crowded(&oracle);
    let forecast = desk.json("run . --dry-run");
    let sampled = desk.json("run .");
    assert!(requests(&sampled) <= requests(&forecast) && sampled["calls"] == forecast["calls"]);
    assert_eq!(requests(&desk.json("run . --dry-run")), 0);
    let exact = desk.json("run . answers.coalitions=256");
    assert_eq!([&sampled["calls"], &exact["calls"]], [12 * 64, 12 * 256]);

    let total = |side: &str| sampled["utility"][side]["total"].as_f64().unwrap();
    assert_close(
        &[values(&sampled["clients"]).iter().sum()],
        &[total("all") - total("none")],
        1e-9,
    );
    assert_close(&values(&sampled["clients"]), &values(&exact["clients"]), 0.02);
    let [lower, upper] = ["lower", "upper"].map(|end| column(&sampled["clients"], end));
    let ends =
        lower.iter().zip(&upper).map(|(low, high)| low.as_f64().unwrap()..high.as_f64().unwrap());
    assert!(
        ends.zip(values(&exact["clients"])).filter(|(ends, it)| ends.contains(it)).count() >= 9
    );
    assert_eq!(desk.json("run . --threads 1 answers.workers=1")["clients"], sampled["clients"]);
    desk.fails("run . answers.coalitions=9", 2, "raise `answers.coalitions`");
}

#[test]
fn requests_made_are_those_reported_through_429s_caps_and_a_kill() {
    let oracle = Oracle::start();
    let desk = crowded(&oracle);
    desk.fails("run . answers.requests=100 --out l", 2, "raise `answers.requests`");
    assert_eq!(oracle.books().requests, 0);
    desk.fails("run . answers.tokens=2000 --out l", 2, "`answers.tokens`");
    assert!((1..=2000).contains(&oracle.books().tokens));
    assert_eq!(desk.json("run . --dry-run")["api"]["spent"]["tokens"], oracle.books().tokens);

    oracle.books().refuse_every = Some(97);
    oracle.books().hang_after = Some(150);
    let mut doomed = desk.command("run . --out l").spawn().unwrap();
    oracle.wait_for(154);
    desk.fails("run . --out second", 2, "another job is using this store");
    doomed.kill().and_then(|()| doomed.wait()).unwrap();
    oracle.books().hang_after = None;

    let result = desk.json("run . answers.requests=900 --out l");
    assert!(requests(&result) == oracle.books().requests && requests(&result) <= 900);
    assert!(result["api"]["tokens"].as_u64().unwrap() > oracle.books().tokens);
    oracle.assert_nothing_paid_twice();

    // A replay asks nothing, and cannot do without the store.
    assert_eq!(desk.json("verify l --market .")["rounds"][0]["replayed"], true);
    assert_eq!(desk.faults("l --market . answers.store=none.sqlite"), ["changed"]);
    assert_eq!(requests(&result), oracle.books().requests);
}

#[test]
fn retries_count_towards_the_cap_and_the_rate_is_kept() {
    let oracle = Oracle::start();
    let desk = graded(&oracle);
    oracle.books().refuse_every = Some(2);
    let start = Instant::now();
    desk.fails("run . answers.requests=6 answers.per_minute=300", 2, "`answers.requests`");
    assert!(oracle.books().requests == 6 && start.elapsed() >= Duration::from_secs(1));
}

#[test]
fn an_auditor_decides_a_dispute_from_the_stored_answers_alone() {
    let oracle = Oracle::start();
    let desk = graded(&oracle);
    let market =
        desk.read("market.toml").replace("candidates = 'c.csv', queries = '", "queries = '../");
    desk.write("m/market.toml", market);
    desk.json("keygen operator.key");
    desk.json("keygen auditor.key");
    desk.json(OPEN);
    let service = Service::start(desk.command(SERVE)).unwrap();
    let url = &service.url;
    for (name, text) in [("near", "Ferry late"), ("right", "Ferry nine")] {
        desk.write(&format!("{name}.txt"), text);
        desk.json(&format!("keygen {name}.key"));
        desk.json(&format!("submit {url} {name}.txt --client {name} --key {name}.key"));
    }
    assert_close(&values(&desk.json(CLOSE)["clients"]), &[0.0, 0.25], 1e-12);
    drop(oracle);

    let dispute = &desk.json(&format!("dispute {url} --reason Unfair --key near.key"))["dispute"];
    desk.copy("l/private/round-1", "handed");
    let audit = format!("audit {url} {dispute} --task handed/task.json --key auditor.key");
    assert_eq!(desk.json(&audit)["ruling"], "unchanged");
    assert_eq!(desk.json("verify l")["rounds"][0]["replayed"], true);
}

#[test]
#[ignore = "needs llama-server, SmolLM2 and Python"]
fn readers_behind_llama_server_are_graded_on_whole_answers_and_not_on_thoughts() {
    // Too long for the first cap, and with the wrong choice in it.
    let thought = format!("Red, or the ferry at nine?{}", " 1".repeat(70));
    let thinking = |form| LlamaServer::thinking(form, &thought, "Blue", &[]);
    for server in
        [LlamaServer::saying("Blue", &[]), thinking(Thought::Inline), thinking(Thought::Apart)]
    {
        let (desk, reader) = (Desk::new(), format!("{{ url = '{}', model = 'm' }}", server.url()));
        desk.write("q.csv", "query,label\nsky?,blue\n");
        desk.write("facts.txt", "The sky is blue.\n");
        desk.write("a.csv", "client,path,cost\nfacts,facts.txt,1\n");
        for (table, settings) in [
            ("answers", format!("reader = {reader}")),
            ("pipeline", format!("endpoint = {reader}\nchoices = ['red', 'blue']")),
        ] {
            let market = "budget = 100\nartifacts = 'a.csv'\ntask.queries = 'q.csv'";
            desk.write("market.toml", format!("{market}\n[{table}]\n{settings}"));
            desk.fails(
                &format!("run . {table}.max_tokens=1 --out cut"),
                1,
                &format!("raise `{table}.max_tokens`"),
            );
            assert!(!desk.path("cut/payments.csv").exists());
            // This reader needs no seller, so the round would not be signed.
            assert_eq!(desk.json("run . --preview")["quality"]["all"], 1.0, "{table}");
        }
    }
}

#[test]
fn a_query_that_overflows_is_named_and_left_out_unless_too_many_do() {
    let oracle = Oracle::start();
    let desk = crowded(&oracle);
    oracle.books().too_long = Some("topic1");
    desk.fails("run . --out l", 1, "as 3 of 12 do, which is too many to leave out");
    oracle.books().too_long = Some("topic7");
    let desk = crowded(&oracle);
    let result = desk.json("run . --out l");
    assert!(result["warnings"][0].as_str().unwrap().contains("topic7” overflows"));
    assert_eq!(
        [&result["quality"]["queries"]["used"], &result["paid"]],
        [&json!(11), &json!("100.00")]
    );
    assert_eq!(desk.json("verify l --market .")["rounds"][0]["replayed"], true);
}

#[test]
fn only_a_damaged_reply_is_bought_again_whatever_the_cap() {
    let oracle = Oracle::start();
    let desk = graded(&oracle);
    let first = desk.json("run . answers.max_tokens=50");
    let mut bytes = std::fs::read(desk.path("answers.sqlite")).unwrap();
    let place = bytes.windows(10).position(|own| own == b"Ferry nine").unwrap();
    bytes[place + 7] ^= 1;
    desk.write("answers.sqlite", bytes);
    let second = desk.json("run . answers.max_tokens=500");
    assert_eq!((requests(&second), &second["clients"]), (requests(&first) + 1, &first["clients"]));
}

#[test]
fn a_reader_that_scores_nothing_stops_the_round() {
    let oracle = Oracle::start();
    let desk = crowded(&oracle);
    oracle.books().verdict = Some("0");
    desk.fails("run . --out l", 2, "check the reader and the grading");
    assert!(!desk.path("l").exists());
}
