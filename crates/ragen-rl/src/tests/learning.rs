//! What a step trains on, and what it records.

use super::*;

#[test]
fn the_micro_batch_split_leaves_each_aggregation_s_gradient_as_it_is() {
    let mut norms = Vec::new();
    for aggregation in
        ["token_mean", "seq_mean_token_mean", "seq_mean_token_sum", "seq_mean_token_sum_norm"]
    {
        let config = |tokens: usize| {
            let split =
                format!("loss.aggregation={aggregation} memory.micro_batch_tokens={tokens}");
            tiny(&format!("{TALKING} {split} advantage.critic=separate rollout.temperature=0.6")).0
        };
        let (whole, tasks) = (config(100_000), Tasks::build(&job(), &config(1)).unwrap());
        let learner = learner(&whole, &tasks);
        let (policy, critic) = (&learner.policy.model, &learner.critic.as_ref().unwrap().model);
        let rollouts = Rollouts::collect(&job(), &whole, &tasks, None, (policy, 0)).unwrap();
        let kept = rollouts.kept();
        assert!(kept.iter().any(|rollout| rollout.tokens() != kept[0].tokens()));
        let tokens = crate::train::tokens(&job(), &whole, &learner, &kept, 0.0).unwrap();
        let gradients = |config: &Config| {
            let job = job();
            let (batch, tally) =
                (MiniBatch::new(&job, config, &kept, &tokens), &mut Tally::default());
            [
                batch.policy_gradients((policy, true), 0.0, tally),
                batch.critic_gradients(critic, tally),
            ]
            .map(Result::unwrap)
        };
        let want = gradients(&whole);
        for got in [gradients(&config(1)), gradients(&config(250))] {
            for (got, want) in got.iter().zip(&want) {
                assert!(got.tokens() > want.tokens());
                assert!((got.norm().unwrap() / want.norm().unwrap() - 1.0).abs() < 1e-5);
            }
        }
        norms.push(want[0].norm().unwrap());
    }
    assert!(norms.windows(2).all(|pair| (pair[0] / pair[1] - 1.0).abs() > 1e-3));
}

#[test]
fn transcripts_mark_only_sampled_tokens_as_trained() {
    let out = trained(&tiny("steps=1 prompt.context=full"));
    let transcripts: Vec<TranscriptRecord> =
        log::read(&out.path().join("transcripts.jsonl")).unwrap();
    assert_eq!(transcripts.len(), 4);
    for turn in transcripts.iter().flat_map(|transcript| &transcript.turns) {
        let [shown, chosen, closing] = &turn.spans[..] else { panic!("{turn:?}") };
        assert!(!shown.trained && shown.text.ends_with("######<answer>") && !closing.trained);
        assert!(chosen.trained && chosen.text == turn.actions[0]);
    }
}

#[test]
fn environments_share_a_batch_and_others_are_only_validated() {
    let out = trained(&tiny(
        "steps=1 env.arms.kind=bandit validation.env.big.kind=sokoban validation.env.big.boxes=2",
    ));
    let record = &records(out.path())[0];
    assert_eq!(
        Vec::from_iter(record.envs.iter().map(|(name, env)| (&**name, env.episodes))),
        [("arms", 8), ("sokoban", 8)]
    );
    assert_eq!(Vec::from_iter(record.validation.keys()), ["arms", "big", "sokoban"]);
}

#[test]
fn a_warm_start_learns_from_a_solver_and_from_transcripts() {
    let base = "model=scratch steps=0 validation.episodes=64 warm_start.steps=60 warm_start.batch=4 warm_start.learning_rate=0.02";
    let folder = tempdir().unwrap();
    let file = folder.path().join("chats.jsonl");
    let chat = |order| {
        let asked = format!(
            "Pull one arm of a bandit. Each arm's name hints at its reward. Choose {order}."
        );
        let messages = [
            ("system", "You are a helpful assistant."),
            ("user", &asked),
            ("assistant", "<answer>Dragon</answer>"),
        ];
        serde_json::json!({"messages": messages.map(|(role, content)| serde_json::json!({"role": role, "content": content}))})
    };
    std::fs::write(
        &file,
        format!("{}\n{}\n", chat("Dragon or Phoenix"), chat("Phoenix or Dragon")),
    )
    .unwrap();
    let from_file = format!("{base} warm_start.transcripts={}", file.display());
    // The solver pulls Phoenix, and the transcripts Dragon.
    for (overrides, success) in [(&format!("{base} warm_start.episodes=8"), 1.0), (&from_file, 0.0)]
    {
        let outcome = train(
            &job(),
            &load("bandit-rev", overrides).unwrap(),
            tempdir().unwrap().path(),
            false,
        );
        let result = &outcome.unwrap().validation["bandit"];
        assert!(
            result.success == success
                && result.warmed == Some(success)
                && (0.2..0.8).contains(&result.before.unwrap()),
            "{result}"
        );
    }
    for messages in ["", r#"{"role": "assistant", "content": "", "tool_calls": [{}]}"#] {
        std::fs::write(&file, format!("{}\n{{\"messages\": [{messages}]}}\n", chat(""))).unwrap();
        let out = folder.path().join("run");
        let error = train(&job(), &load("bandit-rev", &from_file).unwrap(), &out, false);
        assert!(error.unwrap_err().to_string().contains("chats.jsonl, line 2") && !out.exists());
    }
}

#[test]
fn empty_and_repeated_thoughts_earn_nothing_and_show_in_the_metrics() {
    let config = tiny("prompt.think=true rollout.turns=3 reward.scale=1 reward.reasoning=1").0;
    let tasks = Tasks::build(&job(), &config).unwrap();
    let model = learner(&config, &tasks).policy.model;
    let play = |thought: &(dyn Fn(usize, &dyn Env) -> String + Sync)| {
        // No action, so the state stays and the same thought stays true.
        let script = |_, turn, env: &dyn Env| write_reply(Some(&thought(turn, env)), &[]);
        let mut rules = config.rules();
        rules.prompt.constrained = false;
        let policy = Policy::script(model.source().tokenizer(), &script);
        let episode =
            agent::play(&policy, &rules, &tasks.training(&config, &tasks.groups(&config, 0))[..1])
                .unwrap()
                .remove(0);
        let rewards = turn_rewards(&episode, 0.0, &config);
        let all =
            vec![Rollout { env: 0, group: 0, episode, rewards: rewards.clone(), is_sorted: false }];
        let record = metrics::of_rollouts(
            &Rollouts { all, stds: vec![0.0], kept_groups: [].into(), step: 0 },
            &tasks,
        );
        (rewards, record.thought_length.unwrap(), record.true_claims)
    };
    assert_eq!(play(&|_, _| " ".into()), (vec![-0.1; 3], 0.0, None));
    let (rewards, length, share) =
        play(&|turn, env| env.describe().unwrap() + &" Hm.".repeat(turn));
    assert!(rewards[0] > 0.5 && rewards[1..] == [-0.1; 2] && length > 10.0 && share == Some(1.0));
}

#[test]
fn template_collapse_is_measured_on_real_rollouts() {
    let out = trained(&tiny(&format!("{TALKING} steps=2")));
    let records = records(out.path());
    let information = records[0].information.unwrap();
    assert!(
        information.prompts == 4
            && information.mutual <= 4.0_f64.ln()
            && information.conditional_entropy > 1.0
    );
    assert_eq!(records[1].information, None);
}

#[test]
fn a_scratch_model_s_own_words_are_one_token_each() {
    let tokens = |words: &[&str]| {
        let mut config = tiny("").0;
        config.scratch.words = words.iter().map(|&word| word.into()).collect();
        let model = learner(&config, &Tasks::build(&job(), &config).unwrap()).policy.model;
        model.source().tokenizer().encode("Up || Left").unwrap().len()
    };
    assert_eq!((tokens(&[]), tokens(&[" || Left"])), (6, 2));
    let error = load("sokoban-tiny", "scratch.words=[\"é\"]").unwrap_err().to_string();
    assert!(error.contains("scratch.words") && error.contains("ASCII"), "{error}");
}

#[test]
fn a_report_counts_a_reused_rollout_s_episodes_once() {
    let out = trained(&tiny("steps=6 rollout.reuse=3 checkpoint.every=0"));
    let page = std::fs::read_to_string(out.path().join("report.html")).unwrap();
    assert!(page.contains(">32<") && !page.contains(">96<"));
}
