//! `fedmark init` and `fedmark run`.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Desk, assert_close, assert_sound, cents, client, column, values};

/// A desk with the sample market in `m`.
pub(crate) fn sample() -> Desk {
    let desk = Desk::new();
    desk.json("init m");
    desk
}

/// A desk with a market in `m` whose free sellers, s0, s1 and so on, offer these lines.
pub(crate) fn market(sellers: &[&str], queries: &[(&str, &str)]) -> Desk {
    let desk = Desk::new();
    let mut card = "budget = '100.00'\ntask = { queries = 'q.jsonl', top_k = 1 }\n".to_owned();
    for (i, lines) in sellers.iter().enumerate() {
        card += &format!(
            "[[artifacts]]\nclient = 's{i}'\ntype = 'retrieval'\npath = '{i}.txt'\ncost = 0\n"
        );
        desk.write(&format!("m/{i}.txt"), lines);
    }
    let line = |(query, gold): &(&str, &str)| {
        json!({"query": query, "evidence": [gold]}).to_string() + "\n"
    };
    desk.write("m/q.jsonl", queries.iter().map(line).collect::<String>());
    desk.write("m/market.toml", card);
    desk
}

#[test]
fn the_sample_pays_neither_its_copier_nor_its_useless_seller() {
    let desk = sample();
    let result = desk.json("run m/market.toml --out out");
    assert_sound(&result);
    assert_eq!(column(&result["clients"], "selected"), [true, true, true, true, false, false]);
    assert_eq!(client(&result, "copycat")["flags"], json!(["duplicate"]));
    assert_eq!(
        client(&result, "copycat")["copies"][0],
        json!({"of": "harbour-office", "passages": 4})
    );
    assert!(client(&result, "horoscopes")["value"].as_f64().unwrap() < 0.0);
    assert!(result["test"]["selected"].as_f64().unwrap() > 0.5);

    let rows = files::read_records::<Value>(desk.path("out/payments.csv")).unwrap();
    let rows = Value::from_iter(rows.into_iter().map(|row| row.value));
    assert_eq!(column(&rows, "client"), column(&result["clients"], "id"));
    assert_eq!(column(&rows, "payment"), column(&result["clients"], "payment"));
    assert_eq!(desk.json("run sample --threads 1")["clients"], result["clients"]);
}

#[test]
fn a_copier_does_not_lower_anyone_s_pay() {
    let desk = sample();
    let runs = || {
        ["passages", "clients"].map(|players| desk.json(&format!("run m value.players={players}")))
    };
    let before = runs();
    desk.edit("m/artifacts.csv", "copycat,retrieval,sellers/copycat.txt,5.00\n", "");
    for (mut before, after) in before.into_iter().zip(runs()) {
        before["clients"].as_array_mut().unwrap().remove(4);
        assert_eq!(before["clients"], after["clients"]);
    }
}

#[test]
fn splitting_into_several_clients_gains_nothing() {
    let desk = sample();
    let whole = client(&desk.json("run m"), "harbour-office")["value"].as_f64().unwrap();
    let mut rows = String::new();
    for (i, line) in desk.read("m/sellers/harbour.txt").lines().enumerate() {
        desk.write(&format!("m/part{i}.txt"), line);
        rows += &format!("part{i},retrieval,part{i}.txt,0\n");
    }
    desk.edit("m/artifacts.csv", "harbour-office,retrieval,sellers/harbour.txt,60.00\n", &rows);
    assert_close(&[values(&desk.json("run m")["clients"])[..8].iter().sum()], &[whole], 1e-15);
}

#[test]
fn retrieval_follows_the_contract() {
    let check = |sellers: &[&str], query, gold, expected: &[f64]| {
        let result = market(sellers, &[(query, gold)]).json("run m");
        assert_sound(&result);
        assert_close(&values(&result["clients"]), expected, 1e-15);
        assert_eq!(result["test"], Value::Null);
    };
    // A tie goes to the earlier passage.
    check(&["red hen", "red fox"], "red", "red fox", &[-0.5, 0.5]);
    check(&["red fox", "red hen"], "red", "red fox", &[1.0, 0.0]);
    // A score of zero is not retrieved.
    check(&["red fox"], "hen", "red fox", &[0.0]);
    // Evidence belongs to the earliest passage that contains it, even if a later one ranks higher.
    check(&["the red fox ran", "red fox"], "fox", "RED  fox", &[0.5, -0.5]);
    // Equal after NFC, lower-casing and collapsing white space.
    check(&["café noir", "CAFE\u{301}\u{a0} noir"], "café", "noir", &[1.0, 0.0]);
}

#[test]
fn queries_without_evidence_are_counted_and_left_out() {
    let desk = market(&["red fox", ""], &[("fox", "red fox"), ("hen", " "), ("jay", "blue jay")]);
    let result = desk.json("run m");
    let queries = json!({"used": 2, "unsold": 1, "without_evidence": 1});
    assert_eq!(result["quality"], json!({"all": 0.5, "selected": 0.5, "queries": queries}));
    assert_eq!(column(&result["clients"], "payment"), ["100.00", "0.00"]);
    assert_eq!(client(&result, "s1")["flags"], json!(["empty"]));
}

#[test]
fn payments_replay_from_the_recorded_terms() {
    let desk = sample();
    desk.json("run m payment.utility_price=5000 payment.cost_weight=0.5 --out out");
    let record: Value = serde_json::from_str(&desk.read("out/settlement.json")).unwrap();
    let number = |text: &Value| text.as_str().unwrap().parse::<i128>().unwrap();
    let policy = |name: &str| number(&record["contract"]["payment"][name]);
    let score = |terms: &Value| {
        let worth = number(&terms["value"]) * policy("utility_price");
        ((worth + 500_000_000_000) / 1_000_000_000_000 - number(&terms["cost"]) / 2).max(0)
    };
    let scores: Vec<i128> = column(&record["clients"], "terms").iter().map(score).collect();
    let total: i128 = scores.iter().sum();
    assert!(total > policy("budget"));
    for (score, payment) in scores.iter().zip(column(&record["clients"], "payment")) {
        assert_eq!(policy("budget") * score / total, cents(&payment).into());
    }

    let faults = |record| fedmark::Settlement::deserialize(record).unwrap().miscalculations();
    assert_eq!(faults(record.clone()), [""; 0]);
    let mut changed = record;
    changed["clients"][4]["payment"] = json!("0.01");
    assert_eq!(faults(changed), ["copycat: `payment` is 0.01, but the terms give 0.00"]);
}

#[test]
fn nothing_that_exists_is_overwritten() {
    let desk = sample();
    desk.json("run m --out out");
    let payments = desk.read("out/payments.csv");
    desk.json("run m --out out");
    desk.fails("run m budget=5 --out out", 2, "nothing was written");
    assert_eq!(desk.read("out/payments.csv"), payments);

    assert_ne!(desk.json("run m")["out"], desk.json("run m")["out"]);
    desk.edit("m/market.toml", "1000.00", "7.00");
    desk.fails("init m", 2, "nothing was written");
    assert!(desk.read("m/market.toml").contains("7.00"));
}

#[test]
fn a_dry_run_counts_and_writes_nothing() {
    let desk = Desk::new();
    let plan = desk.json("run sample --dry-run --out out");
    assert_eq!(["sellers", "passages", "copies", "calls"].map(|name| &plan[name]), [6, 24, 5, 0]);
    assert_eq!(std::fs::read_dir(desk.path("")).unwrap().count(), 0);
}

#[test]
fn a_registry_from_a_spreadsheet_gives_the_same_round() {
    let desk = sample();
    let clean = desk.json("run m");
    let rows =
        desk.read("m/artifacts.csv").replace(',', ";").replace(".00", ",00").replace('\n', "\r\n");
    let rows = rows.replace("client;type", "Client ;Type").replace("retrieval", "Retrieval");
    desk.write("m/artifacts.csv", format!("\u{feff}Offers;;;\r\n;;;\r\n{rows}"));
    assert_eq!(desk.json("run m")["clients"], clean["clients"]);
}

#[test]
fn a_client_s_name_stays_text_in_a_spreadsheet() {
    let desk = sample();
    desk.edit("m/artifacts.csv", "bakery,retrieval", "=1+1,retrieval");
    desk.json("run m --out out");
    assert!(desk.read("out/payments.csv").contains("\n'=1+1,"));
    assert!(desk.read("out/passages.csv").contains("\n'=1+1,"));
}

#[test]
fn bad_input_exits_with_2_and_names_its_place() {
    let desk = sample();
    desk.fails("run m task.topk=1", 2, "did you mean `top_k`?");
    desk.fails("run m task.top_k=0", 2, "argument `task.top_k=0`");
    desk.fails("run m risk.cleared=['bakry']", 2, "no client is called `bakry`");
    desk.fails("run m budget=-1", 2, "negative");
    desk.fails("run m value.players=sellers", 2, "passages, clients");
    desk.fails("run m task.queries=queries.jsonl", 2, "check the path");
    desk.fails("run m --device tpu", 2, "cuda");
    desk.write("outside.txt", "not for sale");
    for (old, new, cause) in [
        ("10.00", "1.000", "line 5: `cost`"),
        ("sellers/bakery.csv", "../outside.txt", "is not inside the market's folder"),
        ("sellers/bakery.csv", "../none.csv", "line 5: `path`"),
        ("sellers/bakery.csv", "sellers/bakry.csv", "line 5: `path`"),
        ("csv,10.00", "csv,\t", "line 5: `cost`: it is empty"),
        ("bakery,retrieval", "bakery,adapter", "line 5: `type`"),
        ("bakery,retrieval", "Museum,retrieval", "differ only in letter case"),
    ] {
        desk.edit("m/artifacts.csv", old, new);
        desk.fails("run m", 2, cause);
        desk.edit("m/artifacts.csv", new, old);
    }
    assert!(!desk.path("runs").exists());
}

#[cfg(unix)]
#[test]
fn a_stray_link_rejects_that_artifact_alone() {
    let desk = sample();
    let path = desk.path("m/sellers/bakery.csv");
    std::fs::rename(&path, desk.path("outside.csv")).unwrap();
    for (target, cause) in [
        ("nowhere", "cannot read it"),
        ("bakery.csv", "cannot read it"),
        ("../../outside.csv", "it leads to no plain file"),
    ] {
        let _ = std::fs::remove_file(&path);
        std::os::unix::fs::symlink(target, &path).unwrap();
        let result = desk.json("run m");
        let reason = result["rejected"][0]["reason"].as_str().unwrap();
        assert!(reason.starts_with(&format!("sellers/bakery.csv: {cause}")), "{reason}");
        assert_eq!(column(&result["clients"], "selected"), [true, true, true, false, false, false]);
    }
    desk.write("m/artifacts.csv", "client,path,public\ntown,sellers/none.txt,true\n");
    desk.fails("run m", 2, "line 2: `path`");
}

#[cfg(unix)]
#[test]
fn a_link_in_a_seller_s_folder_is_not_followed() {
    let desk = sample();
    std::os::unix::fs::symlink(desk.path("m/queries.jsonl"), desk.path("m/sellers/museum/a.txt"))
        .unwrap();
    let result = desk.json("run m");
    assert!(result["warnings"].to_string().contains("left out sellers/museum/a.txt: links"));
    assert_eq!(client(&result, "museum")["passages"], 2);
}

#[test]
fn a_market_is_a_game_whose_enumeration_gives_the_values_paid() {
    let market = fedmark::Market::sample(&["value.players=clients"]).unwrap();
    let mut game = market.game().unwrap();
    let enumerated =
        shapley::value(&mut game, market.clients().len(), &Default::default()).unwrap();
    assert_eq!(enumerated.calls, 64);
    let enumerated: Vec<f64> = enumerated.players.iter().map(|player| player.value).collect();
    let paid: Vec<f64> =
        market.settle().unwrap().clients.iter().map(|client| client.value).collect();
    assert_close(&paid, &enumerated, 1e-14);
}

#[cfg(unix)]
#[test]
fn a_linked_artifact_has_the_format_of_its_listed_name() {
    let desk = sample();
    let clean = desk.json("run m");
    std::fs::rename(desk.path("m/sellers/bakery.csv"), desk.path("m/ab12")).unwrap();
    std::os::unix::fs::symlink("../ab12", desk.path("m/sellers/bakery.csv")).unwrap();
    assert_eq!(desk.json("run m")["clients"], clean["clients"]);
}

#[test]
fn a_registry_in_a_sibling_folder_brings_its_root() {
    let desk = sample();
    desk.write(
        "k/market.toml",
        "budget = 5\nartifacts = '../m/artifacts.csv'\ntask.queries = '../m/queries.jsonl'\n",
    );
    let here = desk.json("run m task.top_k=2");
    assert_eq!(values(&desk.json("run k task.top_k=2")["clients"]), values(&here["clients"]));
}

#[test]
fn an_amount_in_an_argument_is_read_as_typed() {
    let desk = market(&["red fox"], &[("fox", "red fox")]);
    for key in ["budget", "payment.utility_price", "artifacts.0.cost"] {
        desk.fails(&format!("run m {key}=10.000"), 2, "thousands separator");
    }
    assert_eq!(desk.json("run m budget=10.000 budget=10.5")["budget"], "10.50");
    desk.edit("m/market.toml", "'100.00'", "10.000");
    assert_eq!(desk.json("run m")["budget"], "10.00");
}
