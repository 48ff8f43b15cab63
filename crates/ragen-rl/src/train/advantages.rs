//! From the episodes that are kept to an advantage for each of their trained tokens.

use lm::{Model, Passes, Sample, Score};

use super::learner::Learner;
use super::mini_batch::{critic_passes, samples};
use crate::advantage::{self, Batch, Estimates};
use crate::job::shared;
use crate::loss::{self, Token};
use crate::settings::{Config, KlPlace};
use crate::{Error, Information, Job, Rollout, Rollouts};

/// A step's episodes, ready for [`Trainer::update`](crate::Trainer::update).
pub struct Advantages<'r> {
    pub(super) rollouts: &'r Rollouts,
    /// Every trained token of the episodes that are kept, in order.
    pub(super) tokens: Vec<Token>,
    pub(super) information: Option<Information>,
}

impl Advantages<'_> {
    /// Each episode that is kept, with its trained tokens, whose advantages may be changed. They follow
    /// [`Rollout::samples`].
    pub fn episodes_mut(&mut self) -> impl Iterator<Item = (&Rollout, &mut [Token])> {
        let mut rest = &mut self.tokens[..];
        let kept = self.rollouts.kept().into_iter();
        kept.map_while(move |rollout| Some((rollout, rest.split_off_mut(..rollout.tokens())?)))
    }
}

/// Every trained token of `kept`, in order, with its advantage.
pub(crate) fn tokens(
    job: &Job,
    config: &Config,
    learner: &Learner,
    kept: &[&Rollout],
    kl_coefficient: f64,
) -> Result<Vec<Token>, Error> {
    if kept.iter().any(|rollout| rollout.rewards.len() != rollout.episode.turns.len()) {
        return Err(Error::Input("a rollout needs one reward for each of its turns".into()));
    }
    if kept.is_empty() {
        return Ok(Vec::new());
    }
    let samples = samples(kept);
    let targets = || samples.iter().flat_map(|sample| &sample.targets);
    job.begin("advantages");
    let score = |model: &Model, adjust: fn(Passes) -> Passes, pick: fn(Score) -> f32| {
        let work = |mine: &[&Sample]| {
            let scores = job.score(config, (model, adjust), mine)?;
            Ok(scores.into_iter().map(pick).collect())
        };
        shared::map(&samples, 1, work)
    };
    let log_probs_under = |model| score(model, |passes| passes, |score| score.log_prob);
    let sampled = Vec::from_iter(targets().filter_map(|target| target.log_prob));
    // A greedy sampler is sure of every token, which the policy in the loss is not.
    let is_greedy = config.rollout.temperature == 0.0;
    let is_stale = learner.behaviour.is_some() && !is_greedy;
    let log_probs = if is_greedy || is_stale {
        log_probs_under(&learner.policy.model)?
    } else {
        sampled.clone()
    };
    let values = match &learner.critic {
        Some(critic) => score(&critic.model, critic_passes, |score| score.value)?,
        None => targets().map(|target| target.value.unwrap_or_default()).collect(),
    };
    let reference = learner.reference.as_ref().map(log_probs_under).transpose()?;
    let teacher = learner.teacher.as_ref().map(log_probs_under).transpose()?;
    let at = |all: &Option<Vec<f32>>, index: usize| all.as_ref().map(|all| f64::from(all[index]));
    let penalty = |(index, &old): (usize, &f32)| match at(&reference, index) {
        Some(reference) if config.kl.place == KlPlace::Reward => {
            (kl_coefficient * loss::kl(config.kl_form(), f64::from(old) - reference).loss) as f32
        }
        _ => 0.0,
    };
    let penalties = log_probs.iter().enumerate().map(penalty).collect();
    let episodes = kept.iter().map(|rollout| rollout.trace()).collect();
    let batch = Batch { episodes, log_probs, values, penalties, device: &job.device };
    let Estimates { advantages, targets } =
        shared::agreed(advantage::estimate(job.estimator.as_deref(), config, &batch))?;
    let token = |index: usize| {
        let (log_prob, teacher) = (batch.log_probs[index].into(), at(&teacher, index));
        let taught =
            |own, teacher| advantage::distilled(own, log_prob, teacher, config.teacher.weight);
        let weight =
            if is_stale { loss::importance(log_prob - f64::from(sampled[index])) } else { 1.0 };
        Token {
            log_prob,
            old_log_prob: log_prob,
            advantage: weight * teacher.into_iter().fold(advantages[index].into(), taught),
            reference: at(&reference, index),
            teacher,
            old_value: batch.values[index].into(),
            value_target: targets.get(index).copied().unwrap_or_default().into(),
        }
    };
    Ok((0..advantages.len()).map(token).collect())
}
