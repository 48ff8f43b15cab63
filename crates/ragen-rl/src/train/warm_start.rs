//! Supervised training before reinforcement learning, on a solver's play or on given chats.

use std::path::Path;

use agent::{Baseline, Form, Policy, Start};
use core_compute::Seed;
use envs::{Env, Instance};
use lm::{Message, Model, Sample, Score, Tokenizer};
use rand::seq::IndexedRandom;
use serde::Deserialize;

use crate::algorithm::schedule;
use crate::rollout::tasks::{self, Tasks};
use crate::settings::{Config, Schedule};
use crate::train::learner::Trained;
use crate::{Error, Job};

const WARMUP_STEPS: usize = 20;

/// Episodes to imitate, each a sample for every reply. Empty if there is no warm start.
pub(crate) fn lessons(
    job: &Job,
    config: &Config,
    tasks: &Tasks,
    tokenizer: &Tokenizer,
) -> Result<Vec<Vec<Sample>>, Error> {
    match &config.warm_start.transcripts {
        _ if config.warm_start.steps == 0 => Ok(Vec::new()),
        Some(path) => from_file(path, tokenizer, &config.prompt),
        None => from_solver(job, config, tasks, tokenizer),
    }
}

/// Minimises the mean cross-entropy of the replies' tokens.
pub(crate) fn train(
    job: &Job,
    config: &Config,
    model: Model,
    lessons: &[Vec<Sample>],
) -> Result<Model, Error> {
    let (settings, mut student) = (&config.warm_start, Trained::new(model, config));
    let mut rng = Seed::new(config.seed).named("lesson order").stream();
    for step in 0..settings.steps {
        job.begin("warm start");
        let batch: Vec<_> = lessons.sample(&mut rng, settings.batch).collect();
        let targets = batch.iter().copied().flatten().map(|sample| sample.targets.len());
        let share = 1.0 / targets.sum::<usize>() as f32;
        let samples: Vec<_> = batch[ranks::part(batch.len())].iter().copied().flatten().collect();
        let (mut slope, mut loss) = (Score::default(), 0.0);
        slope.log_prob = -share;
        let gradients = job.gradients(config, &student.model, |mut passes, watch| {
            (passes.temperature, loss) = (1.0, 0.0);
            student.model.gradients_watched(&samples, &passes, watch, |_, score| {
                loss -= share * score.log_prob;
                slope
            })
        })?;
        let loss: f32 = ranks::gather(loss)?.iter().sum();
        let rate = settings.learning_rate
            * schedule::share(step, settings.steps, WARMUP_STEPS, Schedule::Linear);
        if student.optimiser.step(&mut student.model, gradients, rate)?.is_none() {
            job.note(
                "warning: a warm-start gradient was not finite; lower warm_start.learning_rate",
            );
        }
        job.progress("warm start", step + 1, settings.steps, &format!("loss {loss:.3}"));
    }
    Ok(student.model)
}

/// The solver plays training instances, and its successes are replayed as replies. A thought is
/// the environment's own true description of the state.
fn from_solver(
    job: &Job,
    config: &Config,
    tasks: &Tasks,
    tokenizer: &Tokenizer,
) -> Result<Vec<Vec<Sample>>, Error> {
    let (rules, seed) = (config.rules(), Seed::new(config.seed).named("lessons"));
    let start = |index: usize| {
        let (task, seed) = (&*tasks.all[index % tasks.trained].1, seed.at(index as u64));
        Start::new(task, Instance::Train(seed.named("instance")), seed)
    };
    let starts: Vec<_> = (0..config.warm_start.episodes).map(start).collect();
    let waves = starts.chunks(tasks::wave(usize::MAX, &starts));
    let outcomes = waves.flat_map(|wave| Baseline::Optimal.play_all(&rules, wave));
    let solved = starts.iter().zip(outcomes).filter_map(|(start, outcome)| {
        outcome.ok()?.filter(|outcome| outcome.success).map(|outcome| (*start, outcome.actions))
    });
    let solved: Vec<_> = solved.collect();
    if solved.is_empty() {
        let problem =
            "no solver wins here within the budget of actions; set warm_start.transcripts";
        return Err(Error::Input(problem.into()));
    }
    let script = |episode: usize, turn: usize, env: &dyn Env| {
        let thought = rules.prompt.thinks().then(|| env.describe().unwrap_or_default());
        let actions = solved[episode].1.chunks(rules.per_turn()).nth(turn).unwrap_or_default();
        match rules.prompt.reply {
            Form::Text => actions.concat(),
            _ => agent::write_reply(thought.as_deref(), actions),
        }
    };
    let starts: Vec<_> = solved.iter().map(|(start, _)| *start).collect();
    let policy = |_| Policy::script(tokenizer, &script);
    let episodes =
        tasks::play(job, config, ("the solver's play", &policy), (&starts, starts.len()))?;
    tasks::check_faults(&episodes)?;
    Ok(episodes
        .into_iter()
        .map(|episode| episode.turns.into_iter().map(|turn| turn.sample).collect())
        .collect())
}

fn from_file(
    path: &Path,
    tokenizer: &Tokenizer,
    prompt: &agent::Prompting,
) -> Result<Vec<Vec<Sample>>, Error> {
    #[derive(Deserialize)]
    struct Chat {
        messages: Vec<Message>,
        tools: Option<Vec<serde_json::Value>>,
    }
    let lesson = |record: files::Record<Chat>| {
        let refuse = |problem: String| files::Error::at(path, Some(record.line), problem);
        let (Chat { messages, tools }, mut variables) = (record.value, prompt.template.clone());
        variables.extend(tools.map(|tools| ("tools".into(), tools.into())));
        let samples = agent::supervised_samples(tokenizer, &messages, &variables);
        let samples = samples.map_err(|error| refuse(error.to_string()))?;
        match samples.last().map(|sample| sample.tokens.len()) {
            None => Err(refuse(
                "no message has the role `assistant` and a weight above 0, so there is nothing to learn".into(),
            )),
            Some(tokens) if tokens > prompt.context_tokens => Err(refuse(format!(
                "{tokens} tokens; shorten the chat or raise prompt.context_tokens"
            ))),
            Some(_) => Ok(samples),
        }
    };
    let lessons: Vec<_> =
        files::read_records(path)?.into_iter().map(lesson).collect::<Result<_, _>>()?;
    if lessons.is_empty() {
        return Err(files::Error::at(path, None, "no chats; give records with `messages`").into());
    }
    Ok(lessons)
}
