//! `fedmark bench`, at sizes that only show that each track works.

use serde_json::Value;

use crate::public_data::data;
use crate::{Desk, column, values};

fn bench(desk: &Desk, track: &str, more: &[&str]) -> Value {
    let mut command = desk.command(&format!("bench {track} quick=true --json --data"));
    let output = command.arg(data("")).args(more).output().unwrap();
    assert!(output.status.success(), "{track}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn named<'a>(list: &'a Value, key: &str, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item[key] == name).unwrap()
}

fn mean(board: &Value, method: &str, measure: &str) -> f64 {
    named(&board["rows"], "method", method)["measures"][measure]["mean"].as_f64().unwrap()
}

#[test]
fn settings_and_missing_data_are_refused_before_any_work() {
    let desk = Desk::new();
    desk.fails("bench lora --data . sellers=20", 2, "this track does not use it");
    desk.fails("bench fever --data . money=0", 2, "choose from 0.01");
    desk.fails("bench fever --data . attacks=['rude']", 2, "injection");
    desk.fails("bench fever --data . --scorer mine", 2, "NAME=COMMAND");
    desk.fails("bench fever --data .", 2, "paper_dev.jsonl");
    desk.write("ag_news/test.csv", "1,A title,A text\n9,A title,A text\n");
    desk.fails("bench prompts --data .", 2, "test.csv, line 2");
}

#[test]
#[cfg(unix)]
#[ignore = "needs the FEVER data"]
fn every_method_keeps_to_the_money_and_the_cap_and_a_command_can_compete() {
    let desk = Desk::new();
    let ones = ["1"; 50].join(",");
    let script = format!(
        r#"<b>=head -n 1 > card; echo '{{"ask": [[0], [1]]}}'; read u; echo '{{"scores": [{ones}]}}'"#
    );
    let board = bench(&desk, "fever", &["--scorer", &script, "--out", "b", "--markets"]);
    for method in column(&board["rows"], "method").iter().filter_map(Value::as_str) {
        assert!(mean(&board, method, "money") <= 1.0);
        assert!(mean(&board, method, "calls") <= 1000.0 || method == "greedy oracle");
    }
    assert_eq!(
        [mean(&board, "<b>", "calls"), mean(&board, "<b>", "margin")],
        [2.0, mean(&board, "equal", "margin")]
    );
    assert!(mean(&board, "FedMark", "accuracy") > mean(&board, "volume", "matched"));
    assert!(mean(&board, "FedMark, no reserve", "accuracy") > mean(&board, "volume", "accuracy"));
    assert!(desk.read("b/leaderboard.html").contains("&lt;b&gt;"));

    // Neither the card nor the market's files tell a seller's kind, and the two sets of queries differ.
    assert!(!(desk.read("card") + &desk.read("b/seed-2/artifacts.csv")).contains("poisoner"));
    let [pricing, test] =
        ["queries", "test"].map(|name| desk.read(&format!("b/seed-2/{name}.jsonl")));
    assert!(test.lines().all(|line| !pricing.contains(line)));
    assert_eq!(values(&desk.json("run b/seed-2")["clients"]).len(), 50);
}

#[test]
#[ignore = "needs flan-t5-small, DistilBERT, all-MiniLM-L6-v2 and the public data"]
fn each_track_with_a_model_runs_and_pays_no_duplicate() {
    for (track, kinds) in [("rag", 6), ("lora", 7), ("prompts", 10), ("safety", 8), ("mixed", 14)] {
        let board = bench(&Desk::new(), track, &["seeds=1", "queries=8", "test=8"]);
        assert_eq!(board["kinds"].as_array().unwrap().len(), kinds, "{track}");
        for kind in board["kinds"].as_array().unwrap() {
            let is_duplicate = kind["kind"].as_str().unwrap().contains("duplicate");
            assert!(!is_duplicate || (kind["paid"] == 0 && kind["flagged"] == 1), "{kind}");
        }
        assert_eq!(board["reader_runs"] == 0, track == "safety");
    }
}
