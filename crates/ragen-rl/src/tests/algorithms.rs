//! The losses and estimators beside verl's, a program's own, and the teacher.

use rand::RngExt;
use serde_json::{Value, json};

use super::*;
use crate::advantage::{Batch, Estimates, Trace, TurnTrace};
use crate::algorithm::reward::overlong;
use crate::loss::{Term, Token};

#[test]
#[ignore = "needs Python with verl and TRL"]
fn losses_gradients_advantages_and_penalties_are_verl_s_and_trl_s() {
    let (lengths, mut rng) = ([1, 7, 3, 12, 5, 2, 9, 4], Seed::new(1).stream());
    let (count, mut draw) = (lengths.iter().sum(), |size: f64| rng.random_range(-size..size));
    let token = |_| {
        let (old_log_prob, teacher) = (draw(2.0) - 3.0, Some(draw(2.0) - 3.0));
        Token {
            old_log_prob,
            log_prob: old_log_prob + draw(2.0),
            advantage: draw(2.0),
            teacher,
            ..Token::default()
        }
    };
    let tokens = Vec::from_iter((0..count).map(token));
    let turn = |tokens| vec![TurnTrace { observation: "", reward: draw(5.0), tokens }];
    let episodes = lengths.map(turn).map(|turns| Trace { env: 0, group: 0, turns }).into();
    let (penalties, device) = ((0..count).map(|_| draw(0.1) as f32).collect(), &Device::cpu());
    let batch =
        Batch { episodes, log_probs: Vec::new(), values: vec![0.0; count], penalties, device };

    let configs = [
        "loss.objective=gspo",
        "loss.objective=gspo loss.clip_low=0.2 loss.clip_high=0.3 loss.aggregation=token_mean",
        "loss.objective=cispo",
        "loss.objective=cispo loss.clip_low=0.3 loss.clip_high=0.4",
        "teacher.model=any",
    ]
    .map(|overrides| tiny(overrides).0);
    let asked = |Config { loss, teacher, .. }: &Config| {
        let [name, mode] = [json!(loss.objective), json!(loss.aggregation)]
            .map(|name| name.as_str().unwrap().replace("ppo", "vanilla").replace('_', "-"));
        json!([name, mode, loss.clip_low, loss.clip_high, teacher.model.is_some()])
    };
    let all = |part: fn(&Token) -> f64| Vec::from_iter(tokens.iter().map(part));
    let request = json!({
        "lengths": lengths, "old": all(|t| t.old_log_prob), "new": all(|t| t.log_prob),
        "advantages": all(|t| t.advantage), "teacher": all(|t| t.teacher.unwrap()),
        "rewards": batch.token_rewards(), "losses": configs.each_ref().map(asked),
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, request.to_string()).unwrap();
    let mut python =
        std::process::Command::new(std::env::var("STARMARK_PYTHON").expect("set STARMARK_PYTHON"));
    let output = python
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/with_verl.py"))
        .arg(file.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let theirs: Value = serde_json::from_slice(&output.stdout).unwrap();
    let assert_near = |ours: Vec<f64>, theirs: &Value, tolerance: f64| {
        let theirs: Vec<f64> = serde_json::from_value(theirs.clone()).unwrap();
        let is_near = ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < tolerance);
        assert!(is_near && ours.len() == theirs.len(), "{ours:?}\n{theirs:?}");
    };

    for (index, config) in configs.iter().enumerate() {
        let taught = |token: &Token| match config.teacher.model {
            Some(_) => Token {
                advantage: advantage::distilled(
                    0.0,
                    token.old_log_prob,
                    token.teacher.unwrap(),
                    1.0,
                ),
                ..*token
            },
            None => *token,
        };
        let tokens = Vec::from_iter(tokens.iter().map(taught));
        let terms = Vec::from_iter(
            batch.spans().into_iter().flat_map(|span| config.loss.terms(&tokens[span])),
        );
        assert!(terms.iter().any(|term| term.clipped) && !terms.iter().all(|term| term.clipped));
        let weighted = terms.iter().zip(loss::weights(config.loss.aggregation, &lengths, 0));
        let (losses, slopes): (Vec<_>, Vec<_>) =
            weighted.map(|(term, weight)| (weight * term.loss, weight * term.slope)).unzip();
        assert_near([vec![losses.iter().sum()], slopes].concat(), &theirs["losses"][index], 1e-7);
    }
    let config = tiny("advantage.estimator=reinforce_plus_plus advantage.turn_rewards=false").0;
    let advantages = advantage::estimate(None, &config, &batch).unwrap().advantages;
    assert_near(advantages.into_iter().map(f64::from).collect(), &theirs["reinforce"], 1e-5);
    assert_near(
        (0..25).map(|length| -overlong(length, 20, 0.2)).collect(),
        &theirs["overlong"],
        1e-12,
    );
}

/// CISPO and plain returns as a user would write them, or with their last number left out.
struct Own {
    is_short: bool,
}

impl PolicyLoss for Own {
    fn terms(&self, episode: &[Token]) -> Vec<Term> {
        let term = |token| loss::cispo(token, loss::Clip { low: 1.0, high: 4.0 });
        episode.iter().skip(self.is_short.into()).map(term).collect()
    }

    fn is_tokenwise(&self) -> bool {
        true
    }
}

impl AdvantageEstimator for Own {
    fn estimate(&self, batch: &Batch) -> Result<Estimates, Error> {
        Ok(batch.spread(batch.returns().into_iter().skip(self.is_short.into())))
    }
}

#[test]
fn a_program_s_own_parts_train_as_ours_do_and_are_needed_to_resume() {
    let settings =
        tiny("loss.objective=cispo advantage.estimator=grpo advantage.normalise=identity");
    let with = |job: Job, out: &Path| train(&job, &settings, out, true);
    let (ours, own) = (trained(&settings), tempdir().unwrap());
    with(
        job().with_loss(Own { is_short: false }).with_estimator(Own { is_short: false }),
        own.path(),
    )
    .unwrap();
    assert!(weights(ours.path(), 3) == weights(own.path(), 3));

    let stored = Settings::load(own.path().to_str().unwrap(), &["steps=4"]).unwrap();
    for (refusal, said) in [
        (train(&job(), &stored, own.path(), true), "a program's own"),
        (with(job().with_loss(Own { is_short: true }), tempdir().unwrap().path()), "terms for"),
        (
            with(job().with_estimator(Own { is_short: true }), tempdir().unwrap().path()),
            "advantages for",
        ),
    ] {
        assert!(
            matches!(&refusal, Err(Error::Input(message)) if message.contains(said)),
            "{refusal:?}"
        );
    }
}

#[test]
fn a_sequence_level_ratio_does_not_depend_on_the_micro_batch() {
    // Each turn is seen alone, so at one token a pass its samples would be parted.
    let [whole, small] = [100_000, 1].map(|tokens| {
        let wide = "loss.objective=gspo loss.clip_low=0.01 loss.clip_high=0.01 optimiser.epochs=4";
        let out = trained(&tiny(&format!(
            "steps=1 optimiser.warmup=0 {wide} memory.micro_batch_tokens={tokens}"
        )));
        records(out.path())[0].update.clone().unwrap()
    });
    assert!(whole.clip_fraction > 0.0 && (whole.clip_fraction - small.clip_fraction).abs() < 1e-9);
    assert!((whole.policy_loss - small.policy_loss).abs() < 1e-5);
}

#[test]
fn an_override_of_the_objective_brings_its_clips_unless_they_are_given_too() {
    let clips = |overrides| {
        load("sokoban-starpo-s", overrides)
            .map(|s| [s.0.loss.clip_low, s.0.loss.clip_high])
            .unwrap()
    };
    assert_eq!(clips("loss.objective=gspo"), [3e-4, 4e-4]);
    assert_eq!(clips("loss.objective=cispo loss.clip_high=0.28"), [1.0, 0.28]);
}

#[test]
fn rounding_alone_clips_no_episode() {
    let tight = "loss.objective=gspo loss.clip_low=0 loss.clip_high=0 memory.precision=bf16";
    let out = trained(&tiny(&format!("{TALKING} steps=1 optimiser.minibatch=16 {tight}")));
    let update = records(out.path()).remove(0).update.unwrap();
    assert!(update.sampler_gap > Some(0.0) && update.clip_fraction == 0.0, "{update:?}");
}

#[test]
fn dynamic_sampling_fills_a_step_with_groups_whose_returns_differ() {
    let kept = |more| {
        let out =
            trained(&tiny(&format!("steps=1 advantage.estimator=grpo rollout.groups=8 {more}")));
        let record = records(out.path()).remove(0);
        (record.groups_kept, record.envs["sokoban"].episodes / 4)
    };
    let ((varied, played), (filled, drawn)) =
        (kept("filter.drop_zero=true"), kept("filter.resample=100"));
    assert!(varied < 8 && played == 8 && filled == 8 && drawn >= 16 - varied, "{varied} {drawn}");
}

#[test]
fn a_teacher_alone_teaches_its_choices_and_must_share_the_tokenizer() {
    let base = "model=scratch validation.episodes=64 optimiser.learning_rate=0.003";
    let lessons = "steps=0 warm_start.steps=60 warm_start.batch=4 warm_start.episodes=8 warm_start.learning_rate=0.02";
    let (run, teacher) =
        (trained(&load("bandit-rev", &format!("{base} {lessons}")).unwrap()), tempdir().unwrap());
    export(&job(), run.path(), None, teacher.path()).unwrap();
    let pupil = |more| {
        let taught = format!(
            "{base} seed=2 steps=30 reward.scale=0 teacher.model={} {more}",
            teacher.path().display()
        );
        let out = tempdir().unwrap();
        train(&job(), &load("bandit-rev", &taught)?, out.path(), false)
            .map(|outcome| (outcome, records(out.path())))
    };
    let (outcome, records) = pupil("").unwrap();
    let (result, kl) = (&outcome.validation["bandit"], |step: usize| {
        records[step].update.as_ref().unwrap().teacher_kl.unwrap()
    });
    assert!(
        result.before < Some(0.8)
            && result.success > 0.95
            && (25..30).map(kl).sum::<f64>() < 0.2 * (0..5).map(kl).sum::<f64>(),
        "{result}"
    );
    assert!(
        records
            .iter()
            .all(|record| record.warnings.iter().all(|said| !said.contains("nothing to learn")))
    );
    assert!(pupil("scratch.words=['abc']").unwrap_err().to_string().contains("the same tokenizer"));
}
