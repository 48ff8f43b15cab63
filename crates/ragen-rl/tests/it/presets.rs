//! The built-in tasks, through their presets.

use ragen_rl::PRESETS;

use crate::Desk;

#[test]
fn every_preset_has_both_baselines_without_a_model_or_data() {
    let desk = Desk::new();
    for (name, _) in PRESETS {
        let result = desk.json(&format!("eval {name} validation.episodes=32 --policy random"));
        let envs = result["validation"].as_object().unwrap();
        assert!(!envs.is_empty(), "{name}");
        for (env, shares) in envs {
            let [success, random, optimal] =
                ["success", "random", "optimal"].map(|key| shares[key].as_f64());
            let has_room = random < optimal || env == "game2048" && optimal.is_none();
            assert!(success.is_some() && success == random && has_room, "{name}, {env}: {shares}");
        }
    }
}

#[test]
#[ignore = "trains for a minute or two"]
fn frozenlake_is_learnt_at_least_halfway_from_random_to_optimal_play() {
    let result = Desk::new().json("train frozenlake-tiny")["validation"]["frozenlake"].take();
    println!("{result}");
    let [success, random, optimal] =
        ["success", "random", "optimal"].map(|key| result[key].as_f64().unwrap());
    assert!(success >= (random + optimal) / 2.0);
}

#[test]
#[ignore = "trains for a minute or two each"]
fn the_cube_and_2048_are_played_clearly_better_than_at_random() {
    for env in ["cube", "game2048"] {
        let result = Desk::new().json(&format!("train {env}-tiny"))["validation"][env].take();
        assert!(result["interval"][0].as_f64() > result["random"].as_f64(), "{result}");
    }
}
