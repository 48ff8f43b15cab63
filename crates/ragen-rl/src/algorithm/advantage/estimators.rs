//! The estimators that the settings can name.

use std::collections::BTreeMap;

use core_compute::Device;
use core_compute::advantage::{self as kernel, Episodes, Normalisation};

use super::{AdvantageEstimator, Batch, Estimates, TurnTrace, offsets};
use crate::Error;
use crate::settings::{Config, Estimator, Peers};

/// By the job's `own` estimator, or else by the one in the settings.
pub(crate) fn estimate(
    own: Option<&dyn AdvantageEstimator>,
    config: &Config,
    batch: &Batch,
) -> Result<Estimates, Error> {
    let named: &dyn AdvantageEstimator = match config.advantage.estimator {
        Estimator::Gae | Estimator::BiLevelGae => &Gae(config),
        Estimator::ReinforcePlusPlus => &ReinforcePlusPlus(config),
        Estimator::Gigpo => &Gigpo(config),
        _ => &Grpo(config),
    };
    let (estimator, tokens) = (own.unwrap_or(named), batch.penalties.len());
    let mut estimates = estimator.estimate(batch)?;
    let targets = estimator.has_critic().then_some(("targets", &estimates.targets));
    for (name, numbers) in [("advantages", &estimates.advantages)].into_iter().chain(targets) {
        if numbers.len() != tokens {
            let given = numbers.len();
            return Err(Error::Input(format!(
                "the estimator gave {given} {name} for {tokens} trained tokens; give one for each"
            )));
        }
    }
    if config.advantage.divide_by_length {
        let mean_length = tokens as f32 / batch.episodes.len() as f32;
        for span in batch.spans() {
            let relative = (span.len() as f32 + 1e-6) / mean_length;
            estimates.advantages[span].iter_mut().for_each(|a| *a /= relative);
        }
    }
    Ok(estimates)
}

/// On-policy distillation (Agarwal et al., 2024, arXiv 2306.13649), as a policy gradient. A token's
/// advantage gains `log π_teacher − log π`, whose mean is minus the reverse KL divergence there.
pub(crate) fn distilled(advantage: f64, log_prob: f64, teacher: f64, weight: f64) -> f64 {
    advantage + weight * (teacher - log_prob)
}

/// PPO: masked or bi-level GAE, whitened. Value targets are taken before the whitening.
struct Gae<'a>(&'a Config);

impl AdvantageEstimator for Gae<'_> {
    fn estimate(&self, batch: &Batch) -> Result<Estimates, Error> {
        whitened_gae(self.0, batch, &batch.values, self.0.advantage.lambda)
    }

    fn has_critic(&self) -> bool {
        true
    }
}

/// REINFORCE++ (Hu et al., 2025, arXiv 2501.03262): each token's discounted return, whitened over the
/// whole batch. That is GAE with values of 0 and λ = 1.
struct ReinforcePlusPlus<'a>(&'a Config);

impl AdvantageEstimator for ReinforcePlusPlus<'_> {
    fn estimate(&self, batch: &Batch) -> Result<Estimates, Error> {
        let zeros = vec![0.0; batch.penalties.len()];
        Ok(Estimates::new(whitened_gae(self.0, batch, &zeros, 1.0)?.advantages))
    }
}

/// GRPO, Dr. GRPO and RLOO give every token its episode's normalised return.
struct Grpo<'a>(&'a Config);

impl AdvantageEstimator for Grpo<'_> {
    fn estimate(&self, batch: &Batch) -> Result<Estimates, Error> {
        Ok(batch.spread(scores(self.0, batch, batch.returns())?.into_iter().map(f64::from)))
    }
}

/// GiGPO (Feng et al., 2025) adds to that each turn's discounted return, normalised among the turns of
/// its group that answered the same observation. A turn with no such peer scores 0.
struct Gigpo<'a>(&'a Config);

impl AdvantageEstimator for Gigpo<'_> {
    fn estimate(&self, batch: &Batch) -> Result<Estimates, Error> {
        let (settings, rewards) = (&self.0.advantage, batch.turn_rewards());
        let turns = batch.episodes.iter().zip(&rewards).flat_map(|(episode, rewards)| {
            let to_go = move |from: usize| {
                rewards[from..].iter().rfold(0.0, |later, r| r + settings.turn_gamma * later)
            };
            episode
                .turns
                .iter()
                .enumerate()
                .map(move |(i, turn)| ((episode.group, turn.observation), to_go(i)))
        });
        let steps = normalise_by_key(batch.device, turns, self.0.normalisation())?;
        let turns = batch.episodes.iter().flat_map(|episode| &episode.turns).zip(steps);
        let steps = turns.flat_map(|(turn, step): (&TurnTrace, _)| vec![step; turn.tokens]);
        let mut estimates = Grpo(self.0).estimate(batch)?;
        estimates
            .advantages
            .iter_mut()
            .zip(steps)
            .for_each(|(a, step)| *a += settings.step_weight as f32 * step);
        Ok(estimates)
    }
}

fn whitened_gae(
    config: &Config,
    batch: &Batch,
    values: &[f32],
    lambda: f64,
) -> Result<Estimates, Error> {
    let (settings, device, offsets) = (&config.advantage, batch.device, &batch.offsets());
    let bi_level = settings.estimator == Estimator::BiLevelGae;
    let rewards = if bi_level || settings.turn_rewards {
        batch.token_rewards()
    } else {
        let mut rewards = Vec::from_iter(batch.penalties.iter().map(|penalty| -penalty));
        let returns =
            batch.episodes.iter().map(|episode| episode.turns.iter().map(|turn| turn.reward).sum());
        scores(config, batch, returns.collect())?
            .into_iter()
            .zip(&offsets[1..])
            .for_each(|(score, end)| rewards[end - 1] += score);
        rewards
    };
    let mask = vec![true; rewards.len()];
    let episodes = Episodes { rewards: &rewards, values, mask: &mask, offsets };
    let (gamma, lambda) = (settings.gamma as f32, lambda as f32);
    let raw = if bi_level {
        let mut ends = vec![false; rewards.len()];
        batch.turn_ends().for_each(|(last, turn)| ends[last] |= turn.tokens > 0);
        kernel::bi_level_gae(device, &episodes, &ends, gamma, lambda, settings.turn_gamma as f32)?
    } else {
        kernel::gae(device, &episodes, gamma, lambda)?
    };
    Ok(Estimates {
        advantages: kernel::whiten(device, &raw.advantages, &mask)?,
        targets: raw.targets,
    })
}

/// Each episode's return, normalised among its peers.
fn scores(config: &Config, batch: &Batch, returns: Vec<f64>) -> Result<Vec<f32>, Error> {
    let keys = batch.episodes.iter().map(|episode| match config.advantage.normalise_over {
        Peers::Group => episode.group,
        Peers::Env => episode.env,
        Peers::Batch => 0,
    });
    normalise_by_key(batch.device, keys.zip(returns), config.normalisation())
}

fn normalise_by_key<K: Ord>(
    device: &Device,
    values: impl Iterator<Item = (K, f64)>,
    method: Normalisation,
) -> Result<Vec<f32>, Error> {
    let mut sets: BTreeMap<K, Vec<(usize, f32)>> = BTreeMap::new();
    for (index, (key, value)) in values.enumerate() {
        sets.entry(key).or_default().push((index, value as f32));
    }
    let (indices, sorted): (Vec<_>, Vec<_>) = sets.values().flatten().copied().unzip();
    let normalised =
        kernel::normalise(device, &sorted, &offsets(sets.values().map(Vec::len)), method)?;
    let mut scores = vec![0.0; sorted.len()];
    indices.into_iter().zip(normalised).for_each(|(index, score)| scores[index] = score);
    Ok(scores)
}
