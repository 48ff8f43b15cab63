//! `fedmark value` on tables.

use serde_json::{Value, json};

use crate::{Desk, assert_close, column, values};

/// The paper's example: two corpora and an adapter that is worth nothing alone.
const PIPELINE: &str = "mask,value\n0,0\n1,2\n2,2\n3,3\n4,0\n5,5\n6,5\n7,6\n";

fn with_table(table: &str) -> Desk {
    let desk = Desk::new();
    desk.write("game.csv", table);
    desk
}

/// Ten players, of whom the best present decides. Player i alone is worth (i + 1)/10.
fn best_of_ten() -> Desk {
    let row =
        |mask: u32| format!("{mask},{}\n", f64::from(u32::BITS - mask.leading_zeros()) / 10.0);
    with_table(&format!("mask,value\n{}", (0..1024).map(row).collect::<String>()))
}

#[test]
fn the_paper_s_example_has_its_plain_and_its_ordered_values() {
    let desk = with_table(PIPELINE);
    let plain = desk.json("value --table game.csv");
    assert_close(&values(&plain["players"]), &[2.0, 2.0, 2.0], 1e-12);
    assert_eq!(
        json!([plain["method"], plain["calls"], plain["intervals"]["kind"]]),
        json!(["exact", 8, "exact"])
    );
    assert_eq!(column(&plain["players"], "lower"), column(&plain["players"], "value"));

    desk.write("names.txt", "\u{feff}wiki\r\n news \r\n\r\nlora\r\n");
    let ordered = desk.json("value --table game.csv --layers 1,1,2 --names names.txt");
    assert_close(&values(&ordered["players"]), &[1.5, 1.5, 3.0], 1e-12);
    assert_eq!(column(&ordered["players"], "id"), ["wiki", "news", "lora"]);
    desk.write("names.txt", "\r\n");
    desk.fails("value --table game.csv --names names.txt", 2, "names.txt: there is no name");
}

#[test]
fn the_council_of_1958_has_its_known_power_indices() {
    let desk = with_table(include_str!("../../../../examples/council/motions.csv"));
    let expected = [14.0, 14.0, 14.0, 9.0, 9.0, 0.0].map(|share| share / 60.0);
    assert_close(&values(&desk.json("value --table game.csv")["players"]), &expected, 1e-12);
}

#[test]
fn the_empty_coalition_may_be_given_and_then_costs_no_call() {
    let desk = with_table(&PIPELINE.replace("\n0,0", ""));
    desk.fails("value --table game.csv", 2, "--empty-value");
    let result = desk.json("value --table game.csv --empty-value -3");
    assert_close(&values(&result["players"]), &[3.0, 3.0, 3.0], 1e-12);
    assert_eq!(result["calls"], 7);
}

#[test]
fn every_method_keeps_to_the_cap_and_follows_its_seed() {
    let desk = best_of_ten();
    for method in shapley::Method::ALL.iter().filter(|&&method| method != shapley::Method::Exact) {
        let run = |more: &str| {
            desk.json(&format!("value --table game.csv --calls 100 --method {method} {more}"))
        };
        let result = run("--seed 1");
        assert!(result["calls"].as_u64().unwrap() <= 100);
        assert_eq!(result, run("--seed 1 --threads 1"));
        assert_eq!(result == run("--seed 2"), *method == shapley::Method::LeaveOneOut, "{method}");
    }
    desk.fails("value --table game.csv --calls 100 --method exact", 2, "1024 calls");
}

#[test]
fn the_output_names_the_interval_in_force() {
    let desk = best_of_ten();
    let run = |flags: &str| desk.json(&format!("value --table game.csv --calls 300 {flags}"));
    let width = |result: &Value| {
        let end = |name: &str| result["players"][9][name].as_f64().unwrap_or(f64::NAN);
        end("upper") - end("lower")
    };
    let errors: String = (1..=19).map(|i| format!("{i}e-3,0\n")).collect();
    desk.write("solved.csv", format!("estimate,exact\n{errors}"));
    let results = ["", "--distribution-free 0,1", "--conformal solved.csv"].map(run);
    let kinds = results.each_ref().map(|result| &result["intervals"]["kind"]);
    assert_eq!(kinds, ["sampled", "distribution-free", "conformal"]);
    assert!(
        width(&run("--alpha 0.5")) < width(&results[0]) && width(&results[0]) < width(&results[1])
    );
    assert_close(&[width(&results[2])], &[2.0 * 0.019], 1e-12);
    // Nineteen errors cannot support a miss rate of 1%.
    assert_eq!(run("--conformal solved.csv --alpha 0.01")["players"][0]["upper"], Value::Null);

    let early = run("--until-width 10 --groups a,a,a,a,a,b,b,b,b,b --sketch 1,2,3,4,5,6,7,8,9,10");
    assert!(early["stopped_early"] == true && early["calls"].as_u64().unwrap() < 300);
}

#[test]
fn a_faulty_table_is_named() {
    for (old, new, cause) in [
        ("5,5\n", "", "no row for mask 5, the coalition [0, 2]"),
        ("5,5\n", "5,NaN\n", "line 7: `value`: `NaN` is not a number"),
        ("5,5\n", "5,5\n5,4\n", "line 8: mask 5 had the value 5"),
        ("5,5\n", "-5,5\n", "line 7: `mask`"),
        ("5,5\n", "5,1e70\n", "line 7: `value` is 1e70"),
        (PIPELINE, "mask,value\n", "for 1 to 64 players"),
    ] {
        with_table(&PIPELINE.replace(old, new)).fails("value --table game.csv", 2, cause);
    }
    let desk = with_table(PIPELINE);
    desk.fails("value --table game.csv --players 2", 2, "line 6: mask 4 needs 3 players");
    desk.fails("value --table game.csv --layers 1,2", 2, "2 entries for 3 players");
    desk.fails("value --table game.csv --store s", 2, "cannot be used with");
    desk.fails("value --table game.csv --distribution-free 0,4", 2, "line 7: `value` is 5.0");
    desk.write("solved.csv", "estimate,exact,type\n1,2,0\n1,2,\n");
    desk.fails("value --table game.csv --types 0,0,1 --conformal solved.csv", 2, "line 3");
}

#[test]
fn the_device_that_auto_chose_is_named() {
    let output = with_table(PIPELINE).command("value --table game.csv").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).starts_with("device: cpu"));
}

#[test]
fn names_stay_text_on_the_page() {
    let desk = with_table(PIPELINE);
    desk.write("names.csv", "name\n<script>\nb\nc\n");
    desk.json("value --table game.csv --names names.csv --plot values.html");
    let page = desk.read("values.html");
    assert!(page.contains("<svg") && page.contains("&lt;script&gt;") && !page.contains("<script"));
}

#[cfg(target_os = "linux")]
#[test]
fn no_child_of_a_command_outlives_a_job_that_is_ended() {
    let desk = Desk::new();
    desk.write("stall.sh", "sleep 600 & echo $! > id; wait");
    let mut job = desk.command("value --players 3 --command").arg("sh stall.sh").spawn().unwrap();
    let id = || std::fs::read_to_string(desk.path("id")).unwrap_or_default();
    test_support::wait_until("the command started", 60, || id().ends_with('\n'));
    test_support::signal(&job, "TERM");
    job.wait().unwrap();
    test_support::wait_until_ended(&id(), 60);
}
