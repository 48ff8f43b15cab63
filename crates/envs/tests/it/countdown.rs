use std::collections::HashSet;

use envs::{Error, Step, Task};

use crate::{build, data, follow_solver, train, validate, with_file};

fn from_text(name: &str, text: &str, settings: &str) -> Result<Box<dyn Task>, Error> {
    with_file(name, text, |path| build(&format!("kind = 'countdown'\ndata = {path:?}\n{settings}")))
}

#[test]
fn an_answer_is_paid_for_its_numbers_and_its_value_and_is_never_code() {
    let task = from_text("one.csv", "Nums,Target\n\"[3, 5, 2]\",4\n", "").unwrap();
    assert_eq!(train(&*task, 0).observation(), "Target: 4, nums: [3, 5, 2]");
    let cases = [
        ("(3 + 5) / 2", 1.0),
        ("-3+5+2", 1.0),
        ("3 + 5 + 2", 0.1),
        // Each of these three is 4 in Python.
        ("2 ** (5 - 3)", 0.1),
        ("(3 + 5) // 2", 0.1),
        ("abs(3 - 5 - 2)", 0.1),
        ("4", 0.0),
        ("2 + 2", 0.0),
        ("5 + 2 - 3 = 4", 0.0),
    ];
    for (answer, reward) in cases {
        let step = train(&*task, 0).step(answer).unwrap();
        assert_eq!(step, Step::ended(reward, reward == 1.0), "{answer}");
    }
}

#[test]
fn a_solution_may_need_fractions_and_a_puzzle_may_have_none() {
    let task = from_text("a.jsonl", r#"{"nums": [3, 3, 8, 8], "target": 24}"#, "").unwrap();
    assert_eq!(train(&*task, 0).best_action().unwrap(), "8 / (3 - (8 / 3))");
    let task = from_text("a.jsonl", r#"{"nums": [1, 1], "target": 3}"#, "").unwrap();
    assert_eq!(train(&*task, 0).best_action(), None);
}

#[test]
fn generated_puzzles_are_solvable_and_held_out_in_any_order() {
    let content = |observation: String| {
        let mut words: Vec<_> = observation.split(['[', ']', ',', ' ']).map(String::from).collect();
        words[3..].sort();
        words
    };
    for settings in ["", "signs_only = true", "numbers = 2"] {
        let task = build(&format!("kind = 'countdown'\n{settings}")).unwrap();
        let held: HashSet<_> =
            (0..300).map(|i| content(validate(&*task, i).observation())).collect();
        for seed in 0..1000 {
            let mut env = train(&*task, seed);
            assert!(!held.contains(&content(env.observation())));
            let (thought, answer) = (env.describe().unwrap(), env.best_action().unwrap());
            let claims = env.check(&thought).unwrap();
            assert!(claims.right > 0 && claims.wrong == 0, "{thought}");
            assert!(!(settings.contains("signs") && answer.contains(['*', '/'])));
            assert_eq!(follow_solver(&mut *env), Some((1, 1.0)));
        }
    }
}

#[test]
fn puzzles_that_signs_cannot_solve_are_counted() {
    let text = r#"{"nums": [2, 3], "target": 6} {"nums": [2, 3], "target": 5}"#;
    let caveat = |settings| from_text("a.jsonl", text, settings).unwrap().caveat(0);
    assert!(caveat("signs_only = true").unwrap().contains("leaves out 1 of the 2 puzzles"));
    assert!(!caveat("").unwrap_or_default().contains("leaves out"));
}

#[test]
fn a_bad_file_is_named_by_line() {
    let good = "{\"nums\": [2, 3], \"target\": 6}\n";
    let cases = [
        (format!("{good}{{\"nums\": [2], \"target\": 2}}"), "", "line 2: `nums` must be"),
        (format!("{good}{{\"nums\": [2, 3]}}"), "", "line 2: `target` is missing"),
        (format!("{good}{{\"nums\": [2.5, 3], \"target\": 2}}"), "", "line 2: `nums[0]`"),
        (good.into(), "signs_only = true", "no puzzle that `signs_only` allows"),
    ];
    for (text, settings, expected) in cases {
        let error = from_text("a.jsonl", &text, settings).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
#[ignore = "needs the Countdown puzzles"]
fn each_published_puzzle_accepts_a_solution() {
    let lines = std::fs::read_to_string(data("countdown/test.jsonl")).unwrap();
    let shown = |line| {
        let puzzle: serde_json::Value = serde_json::from_str(line).unwrap();
        format!(
            "Target: {}, nums: {}",
            puzzle["target"],
            puzzle["nums"].to_string().replace(',', ", ")
        )
    };
    assert_eq!(lines.lines().count(), 2001);
    for file in ["countdown/test.jsonl", "countdown/test.parquet"] {
        let task =
            build(&format!("kind = 'countdown'\nvalidation_data = {:?}", data(file))).unwrap();
        let solved = |index| {
            let mut env = validate(&*task, index);
            assert_eq!(follow_solver(&mut *env), Some((1, 1.0)), "{}", env.observation());
            env.observation()
        };
        assert_eq!(
            (0..2001).map(solved).collect::<HashSet<_>>(),
            lines.lines().map(shown).collect()
        );
    }
}
