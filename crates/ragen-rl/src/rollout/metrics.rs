//! What is recorded of a step's episodes.

use std::collections::BTreeMap;

use agent::{End, Turn};
use lm::{Model, Sample, Tokenizer};

use crate::algorithm::mean;
use crate::rollout::tasks::{self, Tasks};
use crate::rollout::{Rollout, Rollouts};
use crate::run::records::{EnvRecord, Information, Span, StepRecord, TranscriptRecord, TurnRecord};
use crate::settings::Config;
use crate::{Error, Job, monitor};

/// Template collapse is measured on this many thoughts, under this many distinct prompts.
const THOUGHTS: usize = 64;
const PROMPTS: usize = 8;
/// Transcripts kept at a time, each from another group.
const TRANSCRIPTS: usize = 4;

/// The record's figures about episodes. There is at least one that has a score.
pub(crate) fn of_rollouts(rollouts: &Rollouts, tasks: &Tasks) -> StepRecord {
    let turns = || rollouts.scored().flat_map(|rollout| &rollout.episode.turns);
    let per_episode =
        |figure: fn(&Rollout) -> f64| mean(rollouts.scored().map(figure)).unwrap_or_default();
    let mut faults = BTreeMap::new();
    for end in rollouts.all.iter().map(|rollout| &rollout.episode.end) {
        if end.is_fault() || *end == End::TooLong {
            *faults.entry(end.reason().to_owned()).or_default() += 1;
        }
    }
    let of_env = |(env, (name, _)): (usize, &(String, _))| {
        Some((
            name.clone(),
            of_env(&rollouts.scored().filter(|r| r.env == env).collect::<Vec<_>>())?,
        ))
    };
    StepRecord {
        success: per_episode(|rollout| rollout.episode.success().into()),
        reward: per_episode(|rollout| rollout.episode.reward()),
        reward_max: rollouts.scored().map(|rollout| rollout.episode.reward()).reduce(f64::max),
        cut_off: cut_off(turns()),
        reward_std: mean(rollouts.stds.iter().copied()).unwrap_or_default(),
        reward_std_max: rollouts.stds.iter().copied().fold(0.0, f64::max),
        flat_groups: mean(rollouts.stds.iter().map(|&std| (std < monitor::NO_SPREAD).into())),
        kept_reward_std: mean(
            rollouts.kept_groups.iter().filter_map(|&group| rollouts.stds.get(group).copied()),
        ),
        groups_kept: rollouts.kept_groups.len(),
        reply_tokens: per_episode(|rollout| rollout.episode.turns.iter().map(reply_tokens).sum()),
        thought_length: thought_length(turns()),
        true_claims: true_claims(turns()),
        envs: tasks.all.iter().enumerate().filter_map(of_env).collect(),
        faults,
        ..StepRecord::default()
    }
}

/// Characters for each turn that had a thought.
pub(crate) fn thought_length<'a>(turns: impl Iterator<Item = &'a Turn>) -> Option<f64> {
    mean(turns.filter_map(|turn| Some(turn.thought.as_ref()?.chars().count() as f64)))
}

/// The share of replies that ran out of tokens.
pub(crate) fn cut_off<'a>(turns: impl Iterator<Item = &'a Turn>) -> Option<f64> {
    mean(turns.map(|turn| turn.cut_off.into()))
}

/// The share of the checked claims that held.
pub(crate) fn true_claims<'a>(turns: impl Iterator<Item = &'a Turn>) -> Option<f64> {
    let claims = turns.filter_map(|turn| turn.claims);
    let (right, made) =
        claims.fold((0, 0), |(right, made), c| (right + c.right, made + c.right + c.wrong));
    (made > 0).then(|| right as f64 / made as f64)
}

fn reply_tokens(turn: &Turn) -> f64 {
    (turn.sample.tokens.len() - turn.reply_start) as f64
}

fn of_env(rollouts: &[&Rollout]) -> Option<EnvRecord> {
    let turns = || rollouts.iter().flat_map(|rollout| &rollout.episode.turns);
    let groups = rollouts.chunk_by(|a, b| a.group == b.group);
    Some(EnvRecord {
        episodes: rollouts.len(),
        success: mean(rollouts.iter().map(|rollout| rollout.episode.success().into()))?,
        pass_at_n: mean(groups.map(|group| group.iter().any(|r| r.episode.success()).into()))?,
        actions: turns().map(|turn| turn.actions.len()).sum::<usize>() as f64
            / rollouts.len() as f64,
        valid: mean(turns().map(|turn| turn.well_formed.into()))?,
        effective: mean(turns().map(|turn| turn.effective.into()))?,
        metrics: tasks::metrics(rollouts.iter().map(|rollout| &rollout.episode)),
    })
}

/// Scores first-turn thoughts under each other's prompts. `None` with fewer than two prompts.
pub(crate) fn information(
    job: &Job,
    config: &Config,
    model: &Model,
    rollouts: &Rollouts,
) -> Result<Option<Information>, Error> {
    let (mut prompts, mut thoughts, mut own) = (Vec::<&[u32]>::new(), Vec::new(), Vec::new());
    for turn in rollouts.scored().filter_map(|rollout| rollout.episode.turns.first()) {
        let Some(thought) = turn.thought.as_ref().filter(|thought| !thought.is_empty()) else {
            continue;
        };
        let prompt = &turn.sample.tokens[..turn.reply_start];
        let index = prompts.iter().position(|&known| known == prompt).unwrap_or(prompts.len());
        if index < PROMPTS
            && own.iter().filter(|&&other| other == index).count() < THOUGHTS / PROMPTS
        {
            prompts.extend((index == prompts.len()).then_some(prompt));
            thoughts.push(model.source().tokenizer().encode(thought)?);
            own.push(index);
        }
    }
    if prompts.len() < 2 {
        return Ok(None);
    }
    job.begin("mutual information");
    let mut log_probs = vec![Vec::new(); thoughts.len()];
    for prompt in prompts {
        let mut samples = vec![Sample::new(prompt.to_vec()); thoughts.len()];
        samples
            .iter_mut()
            .zip(&thoughts)
            .for_each(|(sample, thought)| sample.push_targets(thought));
        let samples = Vec::from_iter(&samples);
        let mut scores = job.score(config, (model, |passes| passes), &samples)?.into_iter();
        for (row, thought) in log_probs.iter_mut().zip(&thoughts) {
            row.push(
                scores.by_ref().take(thought.len()).map(|score| f64::from(score.log_prob)).sum(),
            );
        }
    }
    Ok(Some(monitor::information(&log_probs, &own)))
}

/// The first episode of each of the first few groups.
pub(crate) fn transcripts(
    step: u64,
    rollouts: &Rollouts,
    tasks: &Tasks,
    tokenizer: &Tokenizer,
) -> Result<Vec<TranscriptRecord>, Error> {
    let mut transcripts = Vec::new();
    for group in rollouts.all.chunk_by(|a, b| a.group == b.group).take(TRANSCRIPTS) {
        let (episode, mut shown, mut turns) = (&group[0].episode, &[][..], Vec::new());
        for Turn { sample, actions, reward, .. } in &episode.turns {
            let from = if sample.tokens.starts_with(shown) { shown.len() } else { 0 };
            turns.push(TurnRecord {
                spans: spans(sample, from, tokenizer)?,
                actions: actions.clone(),
                reward: *reward,
            });
            shown = &sample.tokens;
        }
        let (env, end) = (tasks.all[group[0].env].0.clone(), episode.end.reason().into());
        transcripts.push(TranscriptRecord {
            step,
            env,
            success: episode.success(),
            reward: episode.reward(),
            end,
            turns,
        });
    }
    Ok(transcripts)
}

fn spans(sample: &Sample, from: usize, tokenizer: &Tokenizer) -> Result<Vec<Span>, Error> {
    let mut marked: Vec<_> = sample.tokens.iter().map(|&token| (token, false)).collect();
    sample.targets.iter().for_each(|target| marked[target.position].1 = true);
    let span = |run: &[(u32, bool)]| {
        let tokens: Vec<_> = run.iter().map(|&(token, _)| token).collect();
        Ok(Span { text: tokenizer.decode(&tokens)?, trained: run[0].1 })
    };
    marked[from..].chunk_by(|a, b| a.1 == b.1).map(span).collect()
}
