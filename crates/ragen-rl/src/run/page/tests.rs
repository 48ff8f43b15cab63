use core_compute::Seed;
use rand::RngExt;

use super::*;
use crate::run::records::{EnvRecord, Span, TurnRecord, UpdateRecord};

/// A run whose success climbs from 10% to `reached`.
fn run(name: &str, steps: u64, reached: f64) -> Run {
    let mut stream = Seed::new(0).named(name).stream();
    let record = |step: u64| {
        let progress = (step as f64 / steps as f64).sqrt();
        let success = reached - (reached - 0.1) * (1.0 - progress);
        let mut noisy = |value: f64| value * stream.random_range(0.8..1.2);
        let (before, random, optimal) = (Some(0.1), Some(0.14), Some(0.99));
        let validation =
            Validation { episodes: 100, success, before, random, optimal, ..Default::default() };
        let validation = step.is_multiple_of(steps / 10).then(|| ("sokoban".into(), validation));
        let env =
            EnvRecord { episodes: 64, valid: 1.0, effective: noisy(0.7), ..Default::default() };
        StepRecord {
            step,
            success: noisy(success),
            reward: noisy(11.0 * success) - 1.0,
            seconds: noisy(0.2),
            reward_std: noisy(1.5),
            reply_tokens: noisy(8.0),
            update: Some(UpdateRecord {
                entropy: noisy(1.39 - progress),
                gradient_norm: Some(noisy(1.0).powi(5)),
                policy_loss: noisy(0.1) - 0.1,
                ..UpdateRecord::default()
            }),
            envs: [("sokoban".into(), env)].into(),
            validation: validation.into_iter().collect(),
            ..StepRecord::default()
        }
    };
    let transcripts =
        (1..=steps / 10).map(|index| transcript(10 * index, "#####\n#PXO#\n#####\n", "Right"));
    Run {
        name: name.into(),
        settings: "seed = 1\n".into(),
        steps: (1..=steps).map(record).collect(),
        transcripts: transcripts.collect(),
        ..Run::default()
    }
}

fn transcript(step: u64, prompt: &str, reply: &str) -> TranscriptRecord {
    let spans =
        [(prompt, false), (reply, true)].map(|(text, trained)| Span { text: text.into(), trained });
    let turn = TurnRecord { spans: spans.into(), actions: vec![reply.into()], reward: 10.9 };
    let (env, end) = ("sokoban".into(), "done".into());
    TranscriptRecord { step, env, success: true, reward: 10.9, end, turns: vec![turn] }
}

fn sweep(steps: u64) -> Vec<Run> {
    let member = |index: u32| {
        let (group, seed) = (format!("rate={}", index / 3), index % 3);
        let reached = 0.4 + 0.03 * f64::from(index / 3) + 0.1 * f64::from(seed);
        let run = run(&format!("{group}/seed={seed}"), steps, reached);
        Run { group: Some(group), ..run }
    };
    (0..30).map(member).collect()
}

#[test]
fn one_run_shows_its_result_baselines_warnings_and_trained_tokens() {
    let mut run = run("tiny", 100, 0.5);
    run.steps[41].warnings.push("Raise `loss.entropy`.".into());
    let html = render("Tiny", &[run]);
    let expected = [
        "<b>50.0%</b>",
        "40.4 to 59.6%",
        "random play",
        "optimal play",
        "<b>Step 42. </b>Raise <code>loss.entropy</code>.",
        "#PXO#\n#####\n<mark>Right</mark>",
        "Step 10 ",
        "Step 100 ",
        "seed = 1",
    ];
    for text in expected {
        assert!(html.contains(text), "{text}");
    }
    assert!(!html.contains("Value loss"), "a metric that was not measured has no plot");
}

#[test]
fn a_group_shows_each_seed_with_their_mean_and_spread() {
    let html = render("Sweep", &sweep(20)[..3]);
    assert!(html.contains("40.0, 50.0, 60.0") && !html.contains("Warm start"));
    // Student's t for two degrees of freedom is 4.303, and the standard error is 10 / √3.
    assert!(html.contains("<b>50.0%</b><span class=\"muted\"> ± 24.8</span>"));
}

#[test]
fn cells_with_other_budgets_are_each_held_against_their_own_random_play() {
    let mut runs = sweep(20)[..6].to_vec();
    assert!(!render("Sweep", &runs).contains("class=\"tick\""));
    let results = runs[3..].iter_mut().flat_map(|run| &mut run.steps);
    results.flat_map(|it| it.validation.values_mut()).for_each(|it| it.random = Some(0.3));
    let html = render("Sweep", &runs);
    // Two, in each of the plot's two sizes.
    assert_eq!(html.matches("class=\"tick\"").count(), 4);
    assert!(html.contains("14.0%") && html.contains("30.0%") && !html.contains("22.0%"));
}

#[test]
fn falls_are_listed_with_the_monitor_s_lead_and_its_needless_warnings() {
    let mut runs = sweep(100)[..3].to_vec();
    assert!(!render("Sweep", &runs).contains("Steps of warning"));
    runs[0].steps[69].validation.get_mut("sokoban").unwrap().success = 0.05;
    runs[0].steps[52].warnings.push("Early.".into());
    runs[1].steps[10].warnings.push("Needless.".into());
    let cells = render("Sweep", &runs).replace(" class=\"r\"", "");
    assert!(cells.contains("<td>1 of 3</td><td>70</td><td>17</td><td>1 of 2</td>"), "{cells}");
}

#[test]
fn what_a_model_or_a_user_wrote_stays_text() {
    let hostile = "</pre><img src=x onerror=alert(1)>";
    let mut run = Run { settings: hostile.into(), ..run(hostile, 10, 0.5) };
    run.transcripts = vec![transcript(1, hostile, hostile)];
    run.steps[0].warnings.push(hostile.into());
    run.steps[0].faults.insert(hostile.into(), 1);
    run.steps[0].validation.insert(hostile.into(), Validation::default());
    let html = render(hostile, &[run.clone(), run]);
    assert!(!html.contains("<img") && html.contains("<mark>&lt;/pre&gt;&lt;img"));
}

#[test]
fn a_run_that_has_not_begun_has_a_page() {
    for runs in [&[][..], &[Run::default()], &[Run::default(), run("other", 10, 0.5)]] {
        let html = render("Empty", runs);
        assert!(html.contains("Summary") && !html.contains("NaN"));
    }
}

#[test]
fn long_runs_and_large_sweeps_make_pages_of_bounded_size() {
    let mut long = run("long", 30_000, 0.9);
    let mut huge = transcript(1, &"é".repeat(100_000), "Up");
    huge.turns = vec![huge.turns[0].clone(); 30];
    long.transcripts = vec![huge; 12];
    long.steps.iter_mut().for_each(|record| record.warnings.push("Warning.".into()));
    let html = render("Long", &[long]);
    assert!(html.len() < 400_000 && html.contains("<mark>Up</mark>"), "{}", html.len());
    let html = render("Sweep", &sweep(2000));
    assert!(html.len() < 500_000, "{}", html.len());
}
