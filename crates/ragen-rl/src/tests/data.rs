//! How a run goes through its environments and their rows, and what a reply earns.

use std::collections::BTreeSet;

use super::*;

/// Settings for `rows` questions, with one more held out.
fn questions(folder: &Path, rows: usize, more: &str) -> Settings {
    let [data, held] = ["data.csv", "held.csv"].map(|name| folder.join(name));
    std::fs::write(
        &data,
        format!("prompt,answer\n{}", String::from_iter((0..rows).map(|n| format!("{n},a\n")))),
    )
    .unwrap();
    std::fs::write(&held, "prompt,answer\nheld,a\n").unwrap();
    let text =
        format!("model = 'scratch'\n[env.rows]\ndata = {data:?}\nvalidation_data = {held:?}");
    let small = format!("{SMALL} {more}");
    Settings::from_toml(&text, &Vec::from_iter(small.split_whitespace())).unwrap()
}

/// Every group's first episode, step after step.
fn played(settings: &Settings, out: &Path, steps: usize) -> Vec<Rollout> {
    let (job, mut all) = (job(), Vec::new());
    let mut trainer = Trainer::new(&job, settings, out, true).unwrap();
    while !trainer.is_done() && trainer.step() < steps {
        let rollouts = trainer.collect().unwrap();
        let advantages = trainer.advantages(&rollouts).unwrap();
        trainer.update(&advantages).unwrap();
        all.extend(rollouts.all.into_iter().step_by(4));
    }
    trainer.finish().map(|_| all).unwrap()
}

#[test]
fn each_epoch_poses_every_row_once_in_a_new_order_even_when_resumed() {
    let folder = tempdir().unwrap();
    let (settings, out) =
        (questions(folder.path(), 10, "epochs=2 prompt.reply_tokens=1"), folder.path().join("run"));
    let both = [played(&settings, &out, 2), played(&settings, &out, 99)].into_iter().flatten();
    let posed = Vec::from_iter(both.map(|rollout| rollout.episode.turns[0].observation.clone()));
    assert!(posed.len() == 20 && posed[..10] != posed[10..]);
    assert!(posed.chunks(10).all(|epoch| BTreeSet::from_iter(epoch).len() == 10));
    let error = train(&job(), &tiny("epochs=1"), &folder.path().join("other"), false).unwrap_err();
    assert!(error.to_string().contains("`sokoban` has no list of training rows"), "{error}");
}

#[test]
fn each_environment_has_its_own_weight_and_turns() {
    let own = "env.long.kind=sokoban env.long.weight=3 env.long.turns=14 env.long.actions_per_episode=14 env.sokoban.turns=2";
    let (settings, out) = (tiny(own), tempdir().unwrap());
    let all = played(&settings, out.path(), 3);
    let turns =
        |env| Vec::from_iter(all.iter().filter(|r| r.env == env).map(|r| r.episode.turns.len()));
    assert_eq!(
        [0, 1].map(|env| (turns(env).len(), turns(env).into_iter().max().unwrap())),
        [(9, 14), (3, 2)]
    );
    assert_eq!(Settings::load(out.path().to_str().unwrap(), &[""; 0]).unwrap(), settings);
    assert!(
        load("sokoban-tiny", "env.sokoban.weight=0")
            .unwrap_err()
            .to_string()
            .contains("`weight` must be from")
    );
}

#[test]
fn a_stop_string_ends_a_reply_and_a_long_one_is_charged() {
    let folder = tempdir().unwrap();
    let more = "prompt.stop=['e','t','a','o'] prompt.reply_tokens=50 reward.overlong=1 reward.format_penalty=0 steps=8";
    let all = played(&questions(folder.path(), 10, more), &folder.path().join("run"), 8);
    for Rollout { episode, rewards, .. } in &all {
        let (turn, length) = (&episode.turns[0], episode.turns[0].sample.targets.len());
        assert!(!turn.reply.contains(['e', 't', 'a', 'o']) && (length == 50 || !turn.cut_off));
        assert!((rewards[0] + length.saturating_sub(40) as f64 / 10.0).abs() < 1e-9, "{length}");
    }
    let cut_off = all.iter().filter(|rollout| rollout.episode.turns[0].cut_off).count();
    assert!((1..all.len() * 2 / 3).contains(&cut_off), "{cut_off}");
}
