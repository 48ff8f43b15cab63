//! Decoding through `lm`, and whole steps through the `ragen` program.

use std::process::{Command, Stdio};
use std::{env, fs};

use core_compute::{Device, Seed};
use lm::{Model, Passes, Request, Sample, Sampler, Score, Shape, Source};
use serde_json::Value;

use super::{answer, timed};
use crate::Result;
use crate::inputs::{CHECKED, read};
use crate::rows::{Program, Work};
use crate::side::{Order, Round};

fn source(order: &Order) -> Result<Source> {
    Ok(Source::open(&order.model.to_string_lossy(), |_| ())?)
}

/// The weights that every token meets, and those of the output matrix.
fn weights(shape: Shape) -> [f64; 2] {
    [shape.weights() - shape.table_weights(), shape.vocabulary * shape.width]
        .map(|count| count as f64)
}

/// The check is the log-probability of the likeliest token after each of some prefixes.
pub(super) fn decode(order: &Order, device: &Device, prompt: usize, tokens: usize) -> Result<()> {
    let model = Model::load_frozen(&source(order)?, device, order.side.precision)?;
    let (prompts, passes) = (read::<u32>(&order.folder, "tokens")?, Passes::default());
    let (mut greedy, mut check) = (Sampler::new(&model, 1e-6, passes.tokens)?, Vec::new());
    for len in 1..=CHECKED {
        let next = greedy.generate(&[Request::new(prompts[..len].to_vec(), 1, Seed::new(0))])?;
        check.push(model.score(&[&next[0]], &passes)?[0].log_prob.into());
    }

    let all: f64 = weights(model.source().shape()).iter().sum();
    let needs = Round {
        operations: 2.0 * all * (prompts.len() / prompt * tokens) as f64,
        bytes: all * (order.side.precision.bytes(device, model.source().shape()) * tokens) as f64,
        ..Round::default()
    };
    answer(check, || {
        let requests = |contexts: Vec<Vec<u32>>, most| -> Vec<Request> {
            let request = |(context, index)| Request::new(context, most, Seed::new(index));
            contexts.into_iter().zip(0..).map(request).collect()
        };
        let mut sampler = Sampler::new(&model, 1.0, passes.tokens)?;
        let begun =
            sampler.generate(&requests(prompts.chunks(prompt).map(Vec::from).collect(), 1))?;
        let rest = requests(begun.into_iter().map(|sample| sample.tokens).collect(), tokens);
        timed(device, &needs, || Ok(sampler.generate(&rest)?))
    })
}

/// The check is a text's log-probabilities, and the norm of the gradient of their sum.
pub(super) fn step(order: &Order, device: &Device) -> Result<()> {
    let source = source(order)?;
    let (mut text, mut check) = (Sample::default(), Vec::new());
    text.push_targets(&read(&order.folder, "tokens")?);
    let slope = |_, score: Score| {
        check.push(score.log_prob.into());
        let mut slope = Score::default();
        slope.log_prob = 1.0;
        slope
    };
    let model = Model::load(&source, device, order.side.precision)?;
    let norm = model.gradients(&[&text], &Passes::default(), slope)?.norm()?;
    check.push(norm);
    drop(model);
    let mut records = Vec::new();
    answer(check, || {
        if records.is_empty() {
            records = train(order)?;
        }
        round(order, &records.remove(0), source.shape(), device.is_cpu())
    })
}

/// The records of a new run, a step for each round. The peers read
/// the prompts of a Sokoban step from the transcripts that this leaves.
fn train(order: &Order) -> Result<Vec<Value>> {
    let (file, out) = (order.folder.join("step.toml"), order.folder.join("run"));
    fs::write(&file, settings(order))?;
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    let mut ragen = Command::new(env::current_exe()?.with_file_name("ragen"));
    ragen.arg("train").arg(file).arg("--out").arg(&out).args(["--device", &order.device]);
    let ended = ragen.stdin(Stdio::null()).output()?;
    if !ended.status.success() {
        return Err(String::from_utf8_lossy(&ended.stderr).into());
    }
    let lines = fs::read_to_string(out.join("metrics.jsonl"))?;
    lines.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}

fn round(order: &Order, record: &Value, shape: Shape, on_cpu: bool) -> Result<Round> {
    let number = |path: &str| {
        record.pointer(path).and_then(Value::as_f64).ok_or(format!("the step recorded no {path}"))
    };
    // The peers neither validate nor watch for collapse.
    let phase = |name: &str| number(&format!("/phases/{name}")).map(|time| (name.to_owned(), time));
    let phases = vec![phase("rollout")?, phase("advantages")?, phase("update")?];

    // Sampling is one product with each weight, and training three. Attention is not counted.
    let (groups, size, critic) = match order.work {
        Work::Sokoban { groups, group_size, critic, .. } => (groups, group_size, critic),
        Work::SingleTurn { groups, group_size, .. } => (groups, group_size, false),
        _ => unreachable!("only steps are trained"),
    };
    let ([trunk, output], models) = (weights(shape), if critic { 2.0 } else { 1.0 });
    let sampled = (groups * size) as f64 * number("/reply_tokens")?;
    Ok(Round {
        seconds: phases.iter().map(|(_, seconds)| seconds).sum(),
        peak_bytes: on_cpu.then(peak_of_children),
        tokens: number("/update/tokens")? as usize,
        operations: 8.0 * (models * trunk * number("/update/distinct_tokens")? + output * sampled),
        phases,
        ..Round::default()
    })
}

/// One update on all the episodes, with no filter and no reference model. A single turn on the CPU
/// is one wave, with a group in each micro-batch; all else has the default sizes.
fn settings(order: &Order) -> String {
    let (share, steps) = (order.side.program == Program::Ours, order.steps);
    let (task, [groups, size, turns, tokens], estimator) = match order.work {
        Work::Sokoban { groups, group_size, turns, tokens, critic } => (
            "[env.sokoban]\n[prompt]",
            [groups, group_size, turns, tokens],
            if critic { "gae" } else { "grpo" },
        ),
        Work::SingleTurn { groups, group_size, tokens, .. } => {
            (include_str!("single_turn.toml"), [groups, group_size, 1, tokens], "grpo")
        }
        _ => unreachable!("only steps are trained"),
    };
    let (model, precision) =
        (serde_json::json!(order.model), serde_json::json!(order.side.precision));
    let episodes = groups * size;
    let sizes = match (order.device.as_str(), order.work) {
        ("cpu", Work::SingleTurn { prompt, .. }) => {
            format!(
                "wave = {episodes}\nmicro_batch_tokens = {}\nlimit_gib = inf",
                prompt + size * tokens
            )
        }
        _ => String::new(),
    };
    format!(
        "model = {model}
         steps = {steps}
         rollout = {{ groups = {groups}, group_size = {size}, turns = {turns} }}
         filter.method = 'none'
         advantage.estimator = '{estimator}'
         optimiser.minibatch = {episodes}
         validation.episodes = 1
         [memory]
         {sizes}
         share_prefixes = {share}
         precision = {precision}
         {task}
         reply_tokens = {tokens}"
    )
}

fn peak_of_children() -> f64 {
    // SAFETY: all zeros are a valid `rusage`, and the call only writes to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    usage.ru_maxrss as f64 * if cfg!(target_os = "macos") { 1.0 } else { 1024.0 }
}
