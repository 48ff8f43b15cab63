//! Files of questions, as their users save them.

use proptest::prelude::*;
use tempfile::TempDir;

use super::*;

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data");

/// Settings whose `data` is this text.
fn with_data(name: &str, text: &str) -> (Settings, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    (Settings { data: Some(path), ..Settings::default() }, folder)
}

fn first(task: &dyn Task) -> Box<dyn Env> {
    task.start(Instance::Validation(0), Seed::new(0)).unwrap()
}

fn refusal(settings: &Settings) -> String {
    build(settings).err().unwrap().to_string()
}

#[test]
fn each_usual_layout_gives_its_question_and_answer() {
    let verl = r#"{"prompt": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "6 × 7?"}],
        "reward_model": {"style": "rule", "ground_truth": "42"}, "extra_info": {"answer": "no"}}"#;
    for (name, text) in [
        ("gsm8k.jsonl", r#"{"question": "6 × 7?", "answer": "It is <<6*7=42>>42.\n#### 42"}"#),
        (
            "meta.json",
            r#"[{"query": "6 × 7?", "response": "6 sevens.\n#### 42\nThe answer is: 42"}]"#,
        ),
        ("math.jsonl", r#"{"problem": "6 × 7?", "solution": "So $\\boxed{42}$."}"#),
        ("sheet.csv", "Week 1\r\n\r\nQuestion;Answer\r\n6 × 7?;42\r\n"),
        ("verl.jsonl", verl),
    ] {
        let (settings, _folder) = with_data(name, text);
        let mut env = first(&*build_math(&settings).unwrap());
        assert_eq!((&*env.observation(), &*env.best_action().unwrap()), ("6 × 7?", "42"), "{name}");
        assert_eq!(env.preamble().len(), usize::from(text == verl));
        assert_eq!(env.step("42.0").unwrap(), Step::ended(1.0, true));
    }
}

#[test]
fn a_cell_or_a_string_may_hold_a_list_of_answers_or_messages() {
    let messages = r#"[{"role": "system", "content": "Hi."}, {"role": "user", "content": "Who?"}]"#;
    let printed =
        "[{'content': 'Hi.', 'role': 'system'}\n {'content': \"Who's it?\", 'role': 'user'}]";
    let cell = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    let table = |prompt, answer| format!("prompt,answer\n{},{}", cell(prompt), cell(answer));
    for (name, text, seen, right) in [
        ("a.CSV", table(messages, r#"["Ada", "Bo"]"#), "Who?", "Bo"),
        ("a.csv", table(r#"["a"]"#, "[1, 2]"), r#"["a"]"#, "[1, 2]"),
        ("a.csv", table("['a', 'b']", "['4', 'four']"), "['a', 'b']", "four"),
        ("a.csv", table(printed, "['4'\n 'four']"), "Who's it?", "4"),
        (
            "a.csv",
            table("p", "{'ground_truth': ['4']}").replace("answer", "reward_model"),
            "p",
            "4",
        ),
        ("a.jsonl", json!({"prompt": messages, "answer": "['a', 'b']"}).to_string(), "Who?", "b"),
        ("a.jsonl", json!({"prompt": "p", "answer": ["['a']"]}).to_string(), "p", "['a']"),
    ] {
        let (settings, _folder) = with_data(name, &text);
        let mut env = first(&*build(&settings).unwrap());
        assert_eq!(env.observation(), seen);
        assert!(env.step(right).unwrap().success, "{text}");
    }
}

#[test]
fn each_retry_halves_the_reward_until_the_attempts_run_out() {
    let task = build_math(&Settings { attempts: 3, ..Settings::default() }).unwrap();
    assert!(task.caveat(8).unwrap().contains("GSM8K"));
    for (misses, last) in [(0, 1.0), (1, 0.5), (2, 0.25), (3, 0.0)] {
        let mut env = first(&*task);
        let (question, answer) = (env.observation(), env.best_action().unwrap());
        let done: Vec<_> = (0..misses).map(|_| env.step("-1").unwrap().done).collect();
        assert_eq!(done, [false, false, true][..misses]);
        assert_eq!(env.observation().ends_with(&question), misses < 3);
        let step = env.step(&answer).unwrap();
        assert_eq!((step.reward, step.success), (last, misses < 3));
    }
}

#[test]
fn training_never_meets_a_validation_problem_and_overlap_is_reported() {
    let seen = |task: &dyn Task, instance: fn(usize) -> Instance| {
        let answer = |i| task.start(instance(i), Seed::new(0)).unwrap().best_action().unwrap();
        (0..2000).map(answer).collect::<std::collections::HashSet<_>>()
    };
    let sides = |task: &dyn Task| {
        (seen(task, |i| Instance::Train(Seed::new(i as u64))), seen(task, Instance::Validation))
    };
    let rephrased = |i| {
        let problem = i % 40;
        format!(r#"{{"query": "v{i}", "original_question": "q{problem}", "answer": {problem}}}"#)
    };
    let (settings, _folder) = with_data("a.jsonl", &(0..120).map(rephrased).collect::<String>());
    let (train, held) = sides(&*build(&settings).unwrap());
    assert!(train.is_disjoint(&held) && train.len() + held.len() == 40 && held.len() < 12);

    let (mut settings, _folder) =
        with_data("a.csv", "prompt,answer\nOne?,1\nTwo  more?,2\nThree?,3");
    let (other, _other) = with_data("b.csv", "prompt,answer\ntwo more?,2\nFour?,4");
    settings.validation_data = other.data;
    let task = build(&settings).unwrap();
    let (train, held) = sides(&*task);
    assert!(train.is_disjoint(&held) && (train.len(), held.len()) == (2, 2));
    assert!(task.caveat(2).unwrap().starts_with("1 of the 3 rows of `data` recur"));
    assert!(task.caveat(1).unwrap().contains("only the first 1 of the 2 rows"));
    assert!(!task.caveat(2).unwrap().contains("only the first"));
    settings.validation_data = settings.data.clone();
    assert!(build(&settings).unwrap().caveat(3).unwrap().contains("the same rows as training"));
}

#[test]
fn a_bad_row_is_named_by_file_and_line() {
    for (row, said) in [
        (
            r#"{"text": "a", "answer": 1}"#,
            "the row has text, answer; fill it in, or set `prompt_field`",
        ),
        (r#"{"prompt": " ", "answer": 1}"#, "no prompt"),
        (r#"{"prompt": "a", "answer": ""}"#, "set `answer_field`"),
        (r#"{"prompt": "a", "answer": {"target": 1}}"#, "set `answer_field`"),
        (
            r#"{"prompt": [{"role": "assistant", "content": "a"}], "answer": 1}"#,
            "ends with the user's",
        ),
        ("7", "expected a map"),
    ] {
        let text = format!("{{\"prompt\": \"fine\", \"answer\": [1, \"one\"]}}\n{row}");
        let message = refusal(&with_data("rows.jsonl", &text).0);
        assert!(message.contains("rows.jsonl, line 2: ") && message.contains(said), "{message}");
    }
    assert!(refusal(&with_data("rows.jsonl", "\n").0).contains("no rows"));
    assert!(refusal(&Settings::default()).starts_with("`data` is missing"));
}

#[cfg(unix)]
mod commands {
    use super::*;

    fn commanded(script: &str, timeout: f64) -> (Box<dyn Task>, TempDir) {
        let (settings, folder) = with_data("a.jsonl", r#"{"prompt": "Say $(it).", "want": "it"}"#);
        let script = format!("cd '{}'; {script}", folder.path().display());
        let command = ["sh", "-c", &script].map(String::from).into();
        (build(&Settings { command, timeout, attempts: 2, ..settings }).unwrap(), folder)
    }

    #[test]
    fn a_command_reads_the_row_and_the_transcript_and_names_its_metrics() {
        // It leaves after each answer, and is started again.
        let script = r#"read -r line; printf '%s' "$line" > asked
            echo '{"reward": 0.99, "feedback": "Near.", "metrics": {"short": true, "n": 2, "no": null}}'"#;
        let (task, folder) = commanded(script, 60.0);
        let mut env = first(&*task);
        env.hear("<think>hm</think><answer>a</answer>");
        assert_eq!(env.step("a").unwrap(), Step::running(0.99, true));
        assert_eq!(env.step("b").unwrap(), Step::ended(0.99, false));
        assert_eq!(env.metrics(), [("n".into(), 2.0), ("short".into(), 1.0)]);
        let asked = std::fs::read(folder.path().join("asked")).unwrap();
        let expected = json!({
            "row": {"prompt": "Say $(it).", "want": "it"},
            "transcript": [
                {"role": "user", "content": "Say $(it)."},
                {"role": "assistant", "content": "<think>hm</think><answer>a</answer>"},
                {"role": "user", "content": "Near.\n\nSay $(it)."},
                {"role": "assistant", "content": "b"},
            ],
            "answer": "b",
            "attempt": 2,
        });
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&asked).unwrap(), expected);
    }

    #[test]
    fn a_command_that_never_answers_is_not_waited_for_by_every_episode() {
        let (task, folder) = commanded("echo >> started; while read -r line; do :; done", 0.2);
        for _ in 0..20 {
            assert_eq!(first(&*task).step("a").unwrap_err().reason(), "reward command timed out");
        }
        assert!(std::fs::read(folder.path().join("started")).unwrap().len() <= 4);
    }

    #[test]
    fn a_command_s_failure_is_a_named_fault_and_never_a_reward() {
        for (answer, timeout, reason) in [
            ("exit 3", 60.0, "reward command ended"),
            ("read -r more", 0.2, "reward command timed out"),
            ("echo loading", 60.0, "reward command answered nonsense"),
            (r#"echo '{"reward": NaN}'"#, 60.0, "reward command answered nonsense"),
            (r#"echo '{"score": 1}'"#, 60.0, "reward command answered nonsense"),
            (
                r#"echo '{"reward": 1, "metrics": {"a": "b"}}'"#,
                60.0,
                "reward command answered nonsense",
            ),
            ("head -c 3000000 /dev/zero", 60.0, "reward command answered nonsense"),
        ] {
            let (task, _folder) = commanded(&format!("read -r line; {answer}"), timeout);
            // More often than there are workers, so a failure must give its place back.
            for _ in 0..5 {
                assert_eq!(first(&*task).step("a").unwrap_err().reason(), reason, "{answer}");
            }
        }
        let (settings, _folder) = with_data("a.jsonl", r#"{"prompt": "a"}"#);
        let command = vec!["python3 reward.py".into()];
        assert!(refusal(&Settings { command, ..settings }).contains("each argument as one item"));
    }
}

#[test]
#[ignore = "needs GSM8K and Countdown in ../shared/data"]
fn gsm8k_and_verl_s_parquet_load() {
    let path = |name: &str| Some(PathBuf::from(format!("{DATA}/{name}")));
    let (data, validation_data) = (path("gsm8k/train.jsonl.gz"), path("gsm8k/test.jsonl.gz"));
    let task = build_math(&Settings { data, validation_data, ..Settings::default() }).unwrap();
    assert_eq!(task.caveat(1072), None);
    for index in 0..1072 {
        let mut env = task.start(Instance::Validation(index), Seed::new(0)).unwrap();
        let number: i64 = env.best_action().unwrap().replace(',', "").parse().unwrap();
        assert!(env.step(&format!("So it comes to {number}.")).unwrap().success);
    }
    let settings = Settings {
        validation_data: path("countdown/test.parquet"),
        answer_field: Some("reward_model.ground_truth.target".into()),
        ..Settings::default()
    };
    let task = build(&settings).unwrap();
    assert!(task.caveat(2002).unwrap().contains("repeat 2001"));
    let env = first(&*task);
    assert!(env.observation().contains(&format!("equals {}", env.best_action().unwrap())));
}

proptest! {
    #[test]
    fn no_answer_panics_and_a_seed_gives_one_question(
        answer in r"(\\boxed\{|\\frac\{|\}|\{|####|The answer is|İ|é|[0-9,./$* \n-]){0,24}",
        seed: u64,
    ) {
        let task = build_math(&Settings::default()).unwrap();
        let start = || task.start(Instance::Train(Seed::new(seed)), Seed::new(0)).unwrap();
        prop_assert_eq!(start().observation(), start().observation());
        prop_assert!(start().step(&answer).unwrap().done);
    }
}
