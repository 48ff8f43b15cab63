//! The turn loop, with scripts and with small random models.

mod forms;
mod own;
mod timing;

use core_compute::{Device, Seed};
use envs::{Env, Instance, Spec, Step, Task};
use lm::{Message, Model, Passes, Precision, Source};

use crate::prompt::Briefing;
use crate::*;

/// Counts `Up`s. `Win` ends well, `Break` fails, `Void` pays NaN and `Grow` floods the screen.
#[derive(Clone, Default)]
struct Counter(usize, bool);

impl Task for Counter {
    fn start(&self, _: Instance, _: Seed) -> Result<Box<dyn Env>, envs::Error> {
        Ok(Box::new(self.clone()))
    }
}

impl Env for Counter {
    fn instructions(&self) -> String {
        "Count.".into()
    }

    fn observation(&self) -> String {
        format!("at {}", self.0).repeat(if self.1 { 2000 } else { 1 })
    }

    fn actions(&self) -> Option<Vec<String>> {
        Some(["Up", "Win", "Break", "Void", "Grow"].map(String::from).into())
    }

    fn step(&mut self, action: &str) -> Result<Step, envs::Error> {
        (self.0, self.1) = (self.0 + 1, action == "Grow");
        match action {
            "Win" => Ok(Step::ended(0.5, true)),
            "Break" => Err(envs::Error::new("broke")),
            "Void" => Ok(Step::running(f64::NAN, true)),
            _ => Ok(Step::running(1.0, true)),
        }
    }
}

fn model(name: &str) -> Model {
    let folder = format!("{}/../lm/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    Model::load(&Source::open(&folder, |_| ()).unwrap(), &Device::cpu(), Precision::F32).unwrap()
}

fn starts(task: &dyn Task, count: u64) -> Vec<Start<'_>> {
    (0..count).map(|i| Start::new(task, Instance::Validation(0), Seed::new(i))).collect()
}

fn scripted(rules: &Rules, answers: &[&[&str]]) -> Vec<Episode> {
    let script = |episode: usize, turn: usize, _: &dyn Env| {
        let answer = answers[episode][turn].to_owned();
        write_reply(rules.prompt.think.then_some("hm"), &[answer])
    };
    let (model, task) = (model("qwen2"), Counter::default());
    let policy = Policy::script(model.source().tokenizer(), &script);
    play(&policy, rules, &starts(&task, answers.len() as u64)).unwrap()
}

#[test]
fn actions_follow_the_budget_and_unknown_ones_are_skipped() {
    let rules = Rules { actions_per_turn: 3, actions_per_episode: 5, ..Rules::default() };
    let episode = &scripted(&rules, &[&["uP || Fly || Up", "", "Up||Up||Up||Fly", "Win"]])[0];
    let turns: Vec<_> =
        episode.turns.iter().map(|t| (t.actions.len(), t.well_formed, t.reward)).collect();
    assert_eq!(turns, [(2, false, 2.0), (0, false, 0.0), (3, true, 3.0)]);
    assert_eq!(episode.end, End::Budget);
}

#[test]
fn one_episode_s_trouble_ends_only_that_episode() {
    let episodes = scripted(
        &Rules::default(),
        &[&["Break"], &["Void"], &["Grow", "Up"], &["Up", "Win || Up"]],
    );
    let ends: Vec<_> = episodes.iter().map(|episode| episode.end.reason()).collect();
    assert_eq!(ends, ["environment failed", "reward not finite", "prompt too long", "success"]);
    assert_eq!(episodes.iter().map(Episode::reward).collect::<Vec<_>>(), [0.0, 0.0, 1.0, 1.5]);
}

#[test]
fn a_context_window_cuts_the_prompt_and_not_the_record() {
    let model = model("qwen2");
    for (context, shown) in [
        (
            Context::Full,
            "Count. at 0|<answer>Up</answer>|at 1|<answer>Up</answer>|at 2|<answer>Win</answer>",
        ),
        (Context::LimitedMultiTurn, "Count. at 1|<answer>Up</answer>|at 2|<answer>Win</answer>"),
        (Context::SingleTurn, "Count. at 1\n<answer>Up</answer>\nat 2|<answer>Win</answer>"),
    ] {
        let (style, system) = (Style::Plain, String::new());
        let prompt = Prompting {
            style,
            system,
            context,
            context_turns: 2,
            think: false,
            ..Default::default()
        };
        let episode = &scripted(&Rules { prompt, ..Rules::default() }, &[&["Up", "Up", "Win"]])[0];
        let text = model.source().tokenizer().decode(&episode.turns[2].sample.tokens).unwrap();
        let messages =
            text.split("<|im_end|>").filter_map(|part| Some(part.trim_start().split_once('\n')?.1));
        assert_eq!(messages.collect::<Vec<_>>().join("|"), shown);
        assert_eq!(episode.reward(), 2.5);
    }
}

/// Random replies are rarely split as the tokenizer would split them, and the Qwen3 fixture's
/// template rewrites earlier turns.
#[test]
fn the_trained_context_is_the_sampled_context() {
    let task = Spec::Sokoban(Default::default()).build().unwrap();
    let mut passes = Passes::default();
    passes.temperature = 0.6;
    for (name, constrained) in [("qwen2", false), ("qwen3", true)] {
        let model = model(name);
        let tokenizer = model.source().tokenizer();
        let prompt =
            Prompting { constrained, reply_tokens: 12, style: Style::Bare, ..Default::default() };
        let rules = Rules { turns: 3, actions_per_turn: 2, prompt, ..Rules::default() };
        let episodes = play(&Policy::model(&model, passes), &rules, &starts(&*task, 4)).unwrap();
        let mut resplit = false;
        for episode in &episodes {
            for pair in episode.turns.windows(2) {
                assert!(pair[1].sample.tokens.starts_with(&pair[0].sample.tokens));
            }
            for turn in &episode.turns {
                let tokens = &turn.sample.tokens;
                resplit |= tokenizer.encode(&tokenizer.decode(tokens).unwrap()).unwrap() != *tokens;
                assert!(
                    turn.well_formed == constrained
                        && turn.sample.targets[0].position == turn.reply_start
                );
                let scores = model.score(&[&turn.sample], &passes).unwrap();
                for (score, target) in scores.iter().zip(&turn.sample.targets) {
                    assert!((score.log_prob - target.log_prob.unwrap()).abs() < 1e-3);
                }
            }
        }
        assert!(resplit && episodes.iter().any(|episode| episode.turns.len() == 3));
    }
}

#[test]
fn three_turns_decode_to_the_template_s_own_rendering() {
    let (model, task) = (model("qwen2"), Counter::default());
    let tokenizer = model.source().tokenizer();
    let prompt = Prompting { reply_tokens: 3, ..Default::default() };
    let rules = Rules { turns: 3, prompt, ..Rules::default() };
    let capped =
        play(&Policy::model(&model, Passes::default()), &rules, &starts(&task, 1)).unwrap();
    assert_eq!(capped[0].turns[0].sample.targets.len(), 3);
    for episode in [&capped[0], &scripted(&rules, &[&["Up"; 3]])[0]] {
        let (last, earlier) = episode.turns.split_last().unwrap();
        let chat = Briefing::new(&task, &rules).chat(earlier, &last.observation, &rules).messages;
        let text = tokenizer.decode(&last.sample.tokens[..last.reply_start]).unwrap();
        assert_eq!((earlier.len(), text), (2, tokenizer.chat(&chat).unwrap() + "<think>"));
    }
}

#[test]
fn a_transcript_gives_the_samples_that_playing_it_would() {
    let rules = Rules { turns: 2, ..Rules::default() };
    let turns = &scripted(&rules, &[&["Up", "Win"]])[0].turns;
    let briefing = Briefing::new(&Counter::default(), &rules);
    let mut chat = briefing.chat(&turns[..1], &turns[1].observation, &rules).messages;
    chat.push(Message::new("assistant", &turns[1].reply));
    let samples =
        supervised_samples(model("qwen2").source().tokenizer(), &chat, &Default::default())
            .unwrap();
    assert_eq!(samples, [turns[0].sample.clone(), turns[1].sample.clone()]);
}

#[test]
fn baselines_need_listed_actions_or_a_solver() {
    let (rules, counter) = (Rules::default(), Counter::default());
    assert_eq!(Baseline::Optimal.play(&rules, &starts(&counter, 1)[0]).unwrap(), None);
    let bandit = Spec::Bandit(Default::default()).build().unwrap();
    let wins = |baseline: Baseline| {
        starts(&*bandit, 400)
            .iter()
            .filter(|s| baseline.play(&rules, s).unwrap().unwrap().success)
            .count()
    };
    assert_eq!(wins(Baseline::Optimal), 400);
    assert!((170..230).contains(&wins(Baseline::Random)));
}
