//! The program on FEVER and on games whose values are known from elsewhere.

use std::path::PathBuf;

use serde_json::Value;

use crate::{Desk, assert_close, assert_sound, cents, column, values};

pub(crate) fn data(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(name)
}

/// A desk that holds a copy of the data file `name`, under its last name.
pub(crate) fn desk_with(name: &str) -> Desk {
    let desk = Desk::new();
    desk.write(name.rsplit('/').next().unwrap(), std::fs::read(data(name)).unwrap());
    desk
}

#[test]
#[ignore = "needs the FEVER data"]
fn two_hundred_sellers_of_fever_evidence_are_settled() {
    let desk = desk_with("fever/claims_with_evidence.jsonl.gz");
    let bench = desk.json("bench roles --data . --out m");
    assert_eq!(column(&bench["roles"], "sellers"), [170, 10, 20]);
    let runs = || {
        ["passages", "clients"]
            .map(|players| desk.json(&format!("run m/market.toml value.players={players}")))
    };
    let results = runs();
    assert_eq!(results[0]["clients"], bench["clients"]);
    assert_eq!(desk.json("run m --threads 1")["clients"], bench["clients"]);

    let registry = desk.read("m/artifacts.csv");
    desk.write("m/artifacts.csv", registry.lines().take(1 + 180).collect::<Vec<_>>().join("\n"));
    for (result, without_copiers) in results.iter().zip(runs()) {
        assert_sound(result);
        assert_eq!(result["quality"]["queries"]["used"], 2000);
        assert!(result["quality"]["selected"].as_f64().unwrap() > 0.8);
        assert!(cents(&result["paid"]) > cents(&result["budget"]) * 9 / 10);

        let (originals, copiers) = result["clients"].as_array().unwrap().split_at(180);
        assert_eq!(copiers.len(), 20);
        assert!(copiers.iter().all(|own| own["payment"] == "0.00" && own["value"] == 0.0));
        // One has too few passages for its copying to be wholesale.
        assert_eq!(copiers.iter().filter(|own| own["flags"][0] == "duplicate").count(), 19);
        for field in ["terms", "payment"] {
            assert_eq!(
                column(&result["clients"], field)[..originals.len()],
                column(&without_copiers["clients"], field)
            );
        }
    }
}

#[test]
#[ignore = "needs the FEVER data"]
fn honest_sellers_who_overlap_by_chance_are_rarely_flagged() {
    let desk = desk_with("fever/claims_with_evidence.jsonl.gz");
    let roles = desk.json("bench roles --data . pages=10 probes=1000")["roles"].take();
    let flagged = |role: usize| roles[role]["flagged"].as_f64().unwrap();
    assert!(flagged(0) == 0.0 && flagged(2) >= 10.0 && roles[2]["selected"] == 0, "{roles}");
}

#[test]
#[ignore = "needs the FEVER data"]
fn strategies_gain_nothing() {
    let desk = desk_with("fever/claims_with_evidence.jsonl.gz");
    let result = desk.json("bench strategies --data . test_claims=0 --trials 1");
    assert_eq!(result["trials"].as_array().unwrap().len(), 24);
    for trial in result["trials"].as_array().unwrap() {
        let is = |words: &str| trial["strategy"].as_str().unwrap().contains(words);
        let most = match () {
            // The published limits.
            _ if is("clients as players") || is("names are free") || is("withhold") => 1.1,
            // Added passages shift BM25's statistics, and with them a few ranks either way.
            _ if is("paraphrase others,") || is("pad with noise,") => 1.01,
            _ => 1.001,
        };
        assert!(trial["ratios"][0].as_f64().unwrap() <= most, "{trial}");
    }
}

fn records(name: &str) -> Vec<Value> {
    files::read_records(data(name)).unwrap().into_iter().map(|record| record.value).collect()
}

/// A list of numbers, each perhaps written as a string or a fraction.
fn numbers(list: &Value) -> Vec<f64> {
    let parse =
        |text: &str| text.split('/').map(|part| part.parse::<f64>().unwrap()).reduce(|a, b| a / b);
    let number = |item: &Value| item.as_f64().or_else(|| parse(item.as_str()?)).unwrap();
    list.as_array().unwrap().iter().map(number).collect()
}

/// The program's values for the game in which the coalition of `members` is worth `utility(members)`.
fn valued(players: usize, utility: impl Fn(usize, &[usize]) -> f64) -> Vec<f64> {
    let row = |mask: usize| {
        let members: Vec<usize> = (0..players).filter(|player| mask >> player & 1 == 1).collect();
        format!("{mask},{}\n", utility(mask, &members))
    };
    let desk = Desk::new();
    desk.write(
        "game.csv",
        format!("mask,value\n{}", (0..1 << players).map(row).collect::<String>()),
    );
    values(&desk.json("value --table game.csv")["players"])
}

#[test]
#[ignore = "needs the games data"]
fn published_values_are_reproduced() {
    let games = records("games/published.jsonl");
    assert_eq!(games.len(), 12);
    for game in games {
        let kind = game["kind"].as_str().unwrap();
        let list = numbers(
            &game[match kind {
                "weighted_voting" => "weights",
                "glove" => "left",
                _ => "values_by_mask",
            }],
        );
        let found = valued(game["n"].as_u64().unwrap() as usize, |mask, members| match kind {
            "weighted_voting" => {
                let votes: f64 = members.iter().map(|&member| list[member]).sum();
                f64::from(votes >= game["quota"].as_f64().unwrap())
            }
            "glove" => {
                let left =
                    members.iter().filter(|&&member| list.contains(&(member as f64))).count();
                left.min(members.len() - left) as f64
            }
            _ => list[mask],
        });
        assert_close(
            &found,
            &numbers(&game["shapley"]),
            game["tolerance"].as_f64().unwrap().max(1e-12),
        );
    }
}

#[test]
#[ignore = "needs the games data"]
fn shapiq_s_tables_and_its_own_values_are_reproduced() {
    let games = records("games/shapiq/index.jsonl");
    assert_eq!(games.len(), 24);
    for game in games {
        let file = game["file"].as_str().unwrap();
        let result =
            desk_with(&format!("games/shapiq/{file}")).json(&format!("value --table {file}"));
        assert_close(&values(&result["players"]), &numbers(&game["computed_shapley"]), 1e-12);
    }

    let load = |name: &str| {
        records(&format!("games/shapiq/california_housing_{name}.json")).remove(0)["data"].take()
    };
    let (dividends, expected) = (load("moebius"), load("shapley"));
    let found = valued(8, |mask, _| {
        let is_inside = |team: &str| {
            team == "Empty" || team.split(',').all(|i| mask >> i.parse::<usize>().unwrap() & 1 == 1)
        };
        let inside = dividends.as_object().unwrap().iter().filter(|(team, _)| is_inside(team));
        inside.map(|(_, dividend)| dividend.as_f64().unwrap()).sum()
    });
    let expected: Vec<f64> =
        (0..8).map(|player| expected[player.to_string()].as_f64().unwrap()).collect();
    assert_close(&found, &expected, 1e-12);
}
