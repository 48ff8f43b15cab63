//! Presets, refusals and the manual.

use super::*;

#[test]
fn every_preset_runs_a_step_with_a_small_model() {
    for (name, _) in PRESETS {
        let model = if name.contains("tiny") || name.contains("small") { "" } else { "FIXTURE" };
        let brief = "steps=1 prompt.reply_tokens=4 rollout.turns=2 filter.drop_zero=false";
        let settings = load(name, &format!("{model} {brief}")).unwrap();
        let out = trained(&settings);
        let update = records(out.path())[0].update.clone().unwrap();
        assert!(
            update.gradient_norm.unwrap() > 0.0 && update.sampler_gap.unwrap() < 1e-4,
            "{name}"
        );
        assert!(update.distinct_tokens < update.tokens, "{name}");
        assert_eq!(Settings::load(out.path().to_str().unwrap(), &[""; 0]).unwrap(), settings);
    }
}

#[test]
fn bad_settings_are_refused_with_their_key_and_a_remedy() {
    for (overrides, said) in [
        ("rollout.group_sise=4", "group_size"),
        ("env.sokoban.boxs=2", "boxes"),
        ("env.sokobn.boxes=2", "sokoban"),
        ("rollout.top_p=0.9", "top_p"),
        ("rollout.groups=0", "must be from 1"),
        ("rollout.temperature=nan", "rollout.temperature"),
        ("advantage.estimator=grpo rollout.group_size=1", "no baseline to compare with"),
        ("advantage.normalise=mean", "each turn keeps its own reward"),
        ("reward.reasoning=0.1", "prompt.think=true"),
        ("lora.rank=4", "from scratch"),
        ("rollout.reuse=3", "multiple of rollout.reuse"),
    ] {
        let Err(Error::Input(message)) = load("sokoban-tiny", overrides) else {
            panic!("{overrides}")
        };
        assert!(message.contains(said), "{message}");
    }
}

#[test]
fn a_run_that_cannot_fit_says_what_to_change_and_writes_nothing() {
    let sampling = "rollout.groups=64 rollout.turns=1000";
    let training = "memory.wave=1 memory.micro_batch_tokens=1000000 optimiser.minibatch=10000";
    for (overrides, remedy) in [
        ("scratch.width=2048", "smaller model"),
        (sampling, "memory.wave"),
        (training, "memory.recompute"),
    ] {
        let folder = tempdir().unwrap();
        let out = folder.path().join("run");
        let error = train(&job(), &tiny(&format!("memory.limit_gib=0.1 {overrides}")), &out, false)
            .unwrap_err();
        assert!(error.to_string().contains(remedy) && !out.exists(), "{error}");
    }
}

#[test]
fn the_manual_has_every_setting() {
    use test_support::{assert_manual_has, schema, tables};

    let mut text = tables("", &schema::<Config>());
    for kind in schema::<envs::Spec>()["oneOf"].as_array().unwrap() {
        let name = kind["properties"]["kind"]["const"].as_str().unwrap();
        // `math` has the keys of `questions`.
        text += &if name == "math" { String::new() } else { tables(&format!("env.{name}"), kind) };
    }
    assert_manual_has("reference/settings.md", &text);
}

#[test]
fn sharing_prefixes_changes_no_sampled_reply() {
    let [shared, apart] = [true, false].map(|share| {
        let config = tiny(&format!("{TALKING} memory.share_prefixes={share}")).0;
        assert_eq!(config.passes(1).share_prefixes, share);
        let tasks = Tasks::build(&job(), &config).unwrap();
        let at = (&learner(&config, &tasks).policy.model, 0);
        let rollouts = Rollouts::collect(&job(), &config, &tasks, None, at).unwrap();
        Vec::from_iter(rollouts.all.iter().flat_map(Rollout::samples).map(|it| it.tokens.clone()))
    });
    assert!(shared.len() > 16 && shared == apart);
}

#[test]
fn ragen_s_values_for_no_limit_and_for_greedy_sampling_are_taken() {
    let config = tiny("prompt.context_turns=-1").0;
    assert!(config.prompt.context_turns >= config.rollout.turns);
    let out = trained(&tiny("steps=1 rollout.temperature=0 validation.temperature=0"));
    let record = &records(out.path())[0];
    assert!(
        record.reward_std_max == 0.0 && record.update.as_ref().unwrap().sampler_gap < Some(1e-4)
    );
}

#[test]
fn the_paper_s_presets_keep_the_paper_s_settings() {
    for (name, _) in PRESETS.iter().filter(|(_, text)| text.contains("Qwen")) {
        let Config { optimiser, prompt, rollout, steps, .. } =
            Settings::load(name, &[""; 0]).unwrap().0;
        assert_eq!(
            (optimiser.learning_rate, optimiser.minibatch, rollout.group_size),
            (1e-6, 32, 16),
            "{name}"
        );
        assert!(prompt.thinks() && prompt.style == agent::Style::Paper && steps >= 100, "{name}");
    }
}
