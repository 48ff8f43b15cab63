//! The trainer as a whole, on small models and scripted environments.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use agent::{Policy, write_reply};
use core_compute::Seed;
use envs::{Env, Instance, Step, Task};
use tempfile::{TempDir, tempdir};

use crate::algorithm::reward::turn_rewards;
use crate::learner::{self, Learner};
use crate::records::{StepRecord, TranscriptRecord};
use crate::rollouts::{Rollout, Rollouts};
use crate::run::folder::Run;
use crate::run::log;
use crate::settings::Config;
use crate::tasks::Tasks;
use crate::update::{self, MiniBatch, Tally};
use crate::*;

const FIXTURE: &str = concat!("model=", env!("CARGO_MANIFEST_DIR"), "/../lm/tests/fixtures/qwen2");
const SMALL: &str = "steps=3 rollout.groups=4 rollout.group_size=4 optimiser.minibatch=8 \
    validation.episodes=4 scratch.width=16 scratch.heads=2 scratch.mlp=16";
/// Short free thoughts and replies over several turns, so that episodes are ragged.
const TALKING: &str = "prompt.think=true prompt.reply_tokens=4 prompt.context=full rollout.turns=2 \
    rollout.actions_per_turn=3 rollout.actions_per_episode=3";

fn job() -> Job<'static> {
    Job::new(Device::cpu())
}

fn load(preset: &str, overrides: &str) -> Result<Settings, Error> {
    let overrides = format!("{SMALL} {overrides}");
    let overrides = overrides.split_whitespace().map(|s| if s == "FIXTURE" { FIXTURE } else { s });
    Settings::load(preset, &overrides.collect::<Vec<_>>())
}

fn tiny(overrides: &str) -> Settings {
    load("sokoban-tiny", overrides).unwrap()
}

fn trained(settings: &Settings) -> TempDir {
    let out = tempdir().unwrap();
    train(&job(), settings, out.path(), false).unwrap();
    out
}

fn records(run: &Path) -> Vec<StepRecord> {
    log::read(&run.join("metrics.jsonl")).unwrap()
}

fn weights(run: &Path, step: usize) -> Vec<u8> {
    std::fs::read(run.join(format!("checkpoints/step-{step:06}/policy.safetensors"))).unwrap()
}

fn untimed(run: &Path) -> Vec<StepRecord> {
    let untimed =
        |record| StepRecord { seconds: 0.0, phases: [].into(), validation: [].into(), ..record };
    records(run).into_iter().map(untimed).collect()
}

fn learner(config: &Config, tasks: &Tasks) -> Learner {
    let source = learner::source(&job(), config, || Ok(tasks.words())).unwrap();
    Learner::new(learner::initial_policy(&job(), config, &source).unwrap(), config)
}

#[test]
fn every_preset_runs_a_step_with_a_small_model() {
    for (name, _) in PRESETS {
        let model = if name.contains("tiny") || name.contains("small") { "" } else { "FIXTURE" };
        let settings =
            load(name, &format!("{model} steps=1 prompt.reply_tokens=4 rollout.turns=2")).unwrap();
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
fn a_resumed_run_equals_an_unbroken_one_whatever_it_carries() {
    for overrides in [
        "",
        "advantage.critic=separate advantage.estimator=bi_level_gae kl.coefficient=0.1 kl.target=1e-9",
        "advantage.estimator=gigpo kl.coefficient=0.1 kl.place=loss warm_start.steps=2 warm_start.episodes=8",
        "FIXTURE lora.rank=2 rollout.reuse=3 checkpoint.every=3 memory.recompute=true rollout.turns=2",
    ] {
        let settings =
            |steps| tiny(&format!("optimiser.schedule=constant {overrides} steps={steps}"));
        let (unbroken, broken) = (trained(&settings(6)), trained(&settings(3)));
        train(&job(), &settings(6), broken.path(), true).unwrap();
        assert!(weights(broken.path(), 6) == weights(unbroken.path(), 6), "{overrides}");
        assert!(weights(broken.path(), 6) != weights(broken.path(), 3));
        assert_eq!(untimed(broken.path()), untimed(unbroken.path()));
    }
}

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
        let (whole, tasks) = (config(100_000), Tasks::build(&config(1)).unwrap());
        let learner = learner(&whole, &tasks);
        let (policy, critic) = (&learner.policy.model, &learner.critic.as_ref().unwrap().model);
        let rollouts = Rollouts::collect(&job(), &whole, &tasks, None, (policy, 0)).unwrap();
        let kept = rollouts.kept();
        assert!(kept.iter().any(|rollout| rollout.tokens() != kept[0].tokens()));
        let tokens = update::prepare(&Device::cpu(), &whole, &learner, &kept, 0.0).unwrap();
        let gradients = |config: &Config| {
            let (batch, tally) = (MiniBatch::new(config, &kept, &tokens), &mut Tally::default());
            [batch.policy_gradients(policy, 0.0, tally), batch.critic_gradients(critic, tally)]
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
        let result = outcome.unwrap().validation["bandit"];
        assert!(
            result.success == success && (0.2..0.8).contains(&result.before.unwrap()),
            "{result}"
        );
    }
    std::fs::write(&file, format!("{}\n{{\"messages\": []}}\n", chat(""))).unwrap();
    let error =
        train(&job(), &load("bandit-rev", &from_file).unwrap(), &folder.path().join("run"), false);
    assert!(error.unwrap_err().to_string().contains("chats.jsonl, line 2"));
    assert!(!folder.path().join("run").exists());
}

#[test]
fn empty_and_repeated_thoughts_earn_nothing_and_show_in_the_metrics() {
    let config = tiny("prompt.think=true rollout.turns=3 reward.scale=1 reward.reasoning=1").0;
    let tasks = Tasks::build(&config).unwrap();
    let model = learner(&config, &tasks).policy.model;
    let play = |thought: &(dyn Fn(&dyn Env) -> String + Sync)| {
        // No action, so the state stays and the same thought stays true.
        let script = |_, _, env: &dyn Env| write_reply(Some(&thought(env)), &[]);
        let mut rules = config.rules();
        rules.prompt.constrained = false;
        let policy = Policy::script(model.source().tokenizer(), &script);
        let episode =
            agent::play(&policy, &rules, &tasks.training(&config, 0)[..1]).unwrap().remove(0);
        let rewards = turn_rewards(&episode, 0.0, &config.reward);
        let all = vec![Rollout { env: 0, group: 0, episode, rewards: rewards.clone() }];
        let record =
            metrics::of_rollouts(&Rollouts { all, stds: vec![0.0], kept_groups: vec![] }, &tasks);
        (rewards, record.thought_length.unwrap(), record.true_claims)
    };
    assert_eq!(play(&|_| " ".into()), (vec![-0.1; 3], 0.0, None));
    let (rewards, length, share) = play(&|env| env.describe().unwrap());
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

/// One choice between `Left` and `Right`, paid by a function of the episode's number and the choice.
struct Scripted {
    started: AtomicUsize,
    pay: fn(usize, bool) -> f64,
    flood_every: usize,
}

struct Choice(usize, fn(usize, bool) -> f64, bool);

impl Task for Scripted {
    fn start(&self, instance: Instance, _: Seed) -> Result<Box<dyn Env>, envs::Error> {
        let Instance::Train(_) = instance else {
            return Ok(Box::new(Choice(0, |_, _| 1.0, false)));
        };
        let number = self.started.fetch_add(1, Ordering::Relaxed) + 1;
        Ok(Box::new(Choice(number, self.pay, number.is_multiple_of(self.flood_every))))
    }
}

impl Env for Choice {
    fn instructions(&self) -> String {
        String::new()
    }

    fn observation(&self) -> String {
        "?".repeat(if self.2 { 5000 } else { 1 })
    }

    fn actions(&self) -> Option<Vec<String>> {
        Some(vec!["Left".into(), "Right".into()])
    }

    fn step(&mut self, action: &str) -> Result<Step, envs::Error> {
        let reward = self.1(self.0, action == "Left");
        Ok(Step::ended(reward, reward >= 1.0))
    }
}

fn train_scripted(
    overrides: &str,
    pay: fn(usize, bool) -> f64,
    flood_every: usize,
) -> (Result<Outcome, Error>, TempDir) {
    let task: Box<dyn Task> = Box::new(Scripted { started: 0.into(), pay, flood_every });
    let (tasks, out) =
        (Tasks { all: vec![("script".into(), task)], trained: 1 }, tempdir().unwrap());
    (trainer::train_on(&job(), &tiny(overrides).0, &tasks, out.path(), false), out)
}

#[test]
fn a_nan_reward_or_a_flood_of_text_is_counted_and_the_step_completes() {
    let pay = |number: usize, left: bool| if number % 8 == 1 { f64::NAN } else { left.into() };
    let (outcome, out) = train_scripted("advantage.estimator=grpo", pay, 16);
    outcome.unwrap();
    for record in records(out.path()) {
        assert_eq!(
            record.faults,
            [("prompt too long".into(), 1), ("reward not finite".into(), 2)].into()
        );
        assert!(
            record.update.unwrap().gradient_norm.unwrap() > 0.0
                && record.envs["script"].episodes == 14
        );
    }
    let error = train_scripted("", |_, _| f64::NAN, usize::MAX).0.unwrap_err().to_string();
    assert!(error.contains("16 of 16 episodes failed") && error.contains("NaN"), "{error}");
}

#[test]
fn a_constant_reward_gets_a_plain_warning() {
    let (_, out) = train_scripted("steps=12 advantage.estimator=grpo", |_, _| 0.2, usize::MAX);
    let warnings: Vec<_> =
        records(out.path()).into_iter().flat_map(|record| record.warnings).collect();
    assert!(
        warnings.iter().any(|warning| warning.contains("nothing to learn from")),
        "{warnings:?}"
    );
}

/// For twenty steps `Left` pays, and then nothing does.
#[test]
fn a_collapse_stops_the_run_or_returns_it_to_good_weights() {
    let pay = |number, left| f64::from(number <= 20 * 16 && left);
    let settings = |action| {
        format!(
            "steps=45 checkpoint.every=5 checkpoint.keep=99 optimiser.schedule=constant optimiser.learning_rate=1e-5 monitor.on_collapse={action}"
        )
    };
    assert_eq!(train_scripted(&settings("warn"), pay, usize::MAX).0.unwrap().collapsed_at, None);
    let step = train_scripted(&settings("stop"), pay, usize::MAX).0.unwrap().collapsed_at.unwrap();
    assert!((21..=35).contains(&step));

    // Ends at the very step of the return, so that the last checkpoint holds the restored weights.
    let (outcome, out) =
        train_scripted(&format!("{} steps={step}", settings("rollback")), pay, usize::MAX);
    assert_eq!(outcome.unwrap().collapsed_at, None);
    let restored = weights(out.path(), step);
    let good = (0..step).step_by(5).find(|&earlier| weights(out.path(), earlier) == restored);
    assert!(good.is_some_and(|good| (20..step).contains(&good)), "{good:?}");
    let (_, out) = train_scripted(&settings("rollback"), pay, usize::MAX);
    assert_eq!(records(out.path())[step].update.as_ref().unwrap().learning_rate, 5e-6);
}

/// An OpenAI-compatible server on loopback. `answer` gets each request's number and gives a status
/// and the assistant's text.
fn serve(answer: fn(usize) -> (u16, &'static str)) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for (number, stream) in listener.incoming().flatten().enumerate() {
            let mut reader = BufReader::new(&stream);
            let head =
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let length = head
                .filter_map(|line| {
                    line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()
                })
                .last();
            reader.read_exact(&mut vec![0; length.unwrap()]).unwrap();
            let (status, text) = answer(number);
            let body = serde_json::json!({"choices": [{"message": {"content": text}}]}).to_string();
            let head = format!(
                "HTTP/1.1 {status} -\r\nConnection: close\r\nRetry-After: 0\r\nContent-Length: {}",
                body.len()
            );
            _ = write!(&stream, "{head}\r\n\r\n{body}");
        }
    });
    format!("http://{address}/v1")
}

#[test]
fn a_judge_s_failures_are_counted_and_never_scored() {
    let url = serve(|number| match number {
        0 => (429, ""),
        1 | 2 => (200, "I liked it."),
        _ => (200, "Score: 5"),
    });
    let config = tiny(&format!("rollout.turns=1 reward.scale=1 reward.judge=2 judge.url={url} judge.model=m judge.retries=0")).0;
    let (tasks, judge) = (
        Tasks::build(&config).unwrap(),
        judge::Judge::new(config.judge.as_ref().unwrap()).unwrap(),
    );
    let at = (&learner(&config, &tasks).policy.model, 0);
    let rollouts = Rollouts::collect(&job(), &config, &tasks, Some(&judge), at).unwrap();
    let faults = metrics::of_rollouts(&rollouts, &tasks).faults;
    assert_eq!(
        (faults["judge gave no score"], faults.values().sum::<usize>(), rollouts.kept().len()),
        (2, 3, 13)
    );
    assert!(
        rollouts.kept().iter().all(|rollout| rollout.rewards == [rollout.episode.reward() + 1.0])
    );
}

#[test]
fn a_served_model_is_evaluated_without_its_failed_requests() {
    let url =
        serve(|number| if number == 0 { (429, "") } else { (200, "<answer>phoenix</answer>") });
    let settings =
        load("bandit-rev", &format!("endpoint.url={url} endpoint.model=m endpoint.retries=0 validation.env.usual.kind=bandit"))
            .unwrap();
    let results = evaluate(&job(), &settings, Player::Model).unwrap();
    assert_eq!((results["bandit"].episodes, results["bandit"].success), (3, 1.0));
    assert_eq!((results["usual"].episodes, results["usual"].success), (4, 0.0));
}

#[test]
fn a_stop_request_saves_the_step_that_was_reached() {
    let (stop, out, notes) = (AtomicBool::new(false), tempdir().unwrap(), RefCell::new(Vec::new()));
    let listener = |event: Event| match event {
        Event::Progress { done, .. } => stop.store(done == 2, Ordering::Relaxed),
        Event::Note(note) => notes.borrow_mut().push(note.to_owned()),
    };
    let job = Job { listener: &listener, stop: &stop, ..job() };
    assert!(matches!(train(&job, &tiny(""), out.path(), false), Err(Error::Interrupted)));
    assert_eq!(Run::open(out.path()).unwrap().checkpoints.steps().unwrap(), [2]);
    assert!(notes.borrow()[0].starts_with("step 0: sokoban"));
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
        ("advantage.estimator=grpo rollout.group_size=1", "nothing to be compared with"),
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
fn every_setting_is_in_the_manual_with_its_default() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md"))
            .unwrap();
    for (key, value) in settings::leaves(&toml::Table::try_from(Config::default()).unwrap()) {
        let shown = |row: &str| {
            format!("v = {}", row.split('`').nth(3).unwrap()).parse::<toml::Table>().unwrap()["v"]
                .clone()
        };
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{key}` |")));
        assert!(
            key.starts_with("env.") || row.map(shown) == Some(value.clone()),
            "{key} = {value}"
        );
    }
}
