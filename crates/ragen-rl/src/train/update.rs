//! From advantages to new weights, a mini-batch at a time.

use super::learner::Learner;
use super::mini_batch::{MiniBatch, Tally};
use crate::algorithm::mean;
use crate::loss::Token;
use crate::settings::Config;
use crate::{Error, Job, Rollout, UpdateRecord};

/// The weights of one step's loss and update that change during a run.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// Multiplies the learning rates.
    pub rate: f64,
    pub kl_coefficient: f64,
}

/// Trains the critic and the policy on each mini-batch. `fresh` says that the weights are still the
/// ones that sampled these tokens.
pub(crate) fn update(
    job: &Job,
    config: &Config,
    learner: &mut Learner,
    (kept, tokens): (&[&Rollout], &[Token]),
    pace: Pace,
    fresh: bool,
) -> Result<UpdateRecord, Error> {
    let settings = &config.optimiser;
    job.begin("update");
    let mut record =
        UpdateRecord { learning_rate: settings.learning_rate * pace.rate, ..Default::default() };
    let (mut tallies, mut norms) = (Vec::new(), Vec::new());
    for _ in 0..settings.epochs {
        let mut rest = tokens;
        for episodes in kept.chunks(settings.minibatch) {
            let (tokens, later) = rest.split_at(episodes.iter().map(|r| r.tokens()).sum());
            rest = later;
            let (batch, mut tally) =
                (MiniBatch::new(job, config, episodes, tokens), Tally::default());
            if let Some(critic) = &mut learner.critic {
                let gradients = batch.critic_gradients(&critic.model, &mut tally)?;
                job.must_go_on.set(true);
                let rate = settings.critic_learning_rate * pace.rate;
                record.skipped += usize::from(
                    critic.optimiser.step(&mut critic.model, gradients, rate)?.is_none(),
                );
            }
            let policy = &mut learner.policy;
            let gradients = batch.policy_gradients(
                (&policy.model, fresh && tallies.is_empty()),
                pace.kl_coefficient,
                &mut tally,
            )?;
            job.must_go_on.set(true);
            tally.distinct_tokens = gradients.tokens();
            let tally = ranks::gather(tally)?.into_iter().fold(Tally::default(), Tally::merged);
            record.distinct_tokens += tally.distinct_tokens;
            record.tokens += episodes.iter().map(|rollout| unshared_tokens(rollout)).sum::<usize>();
            let norm = policy.optimiser.step(&mut policy.model, gradients, record.learning_rate)?;
            record.skipped += usize::from(norm.is_none());
            norms.extend(norm);
            tallies.push(tally);
        }
    }
    let average = |part: fn(&Tally) -> f64| mean(tallies.iter().map(part)).unwrap_or(f64::NAN);
    Ok(UpdateRecord {
        entropy: average(|tally| tally.entropy),
        gradient_norm: mean(norms),
        policy_loss: average(|tally| tally.policy_loss),
        value_loss: config.critic().map(|_| average(|tally| tally.value_loss)),
        kl: learner.reference.as_ref().map(|_| average(|tally| tally.kl)),
        teacher_kl: mean(
            tokens.iter().filter_map(|token| Some(token.old_log_prob - token.teacher?)),
        ),
        clip_fraction: average(|tally| tally.clipped),
        drift: average(|tally| tally.drift),
        sampler_gap: tallies.first().filter(|_| fresh).map(|tally| tally.largest_drift),
        ..record
    })
}

/// What a trainer that pads nothing and shares nothing would compute: a row for each context that
/// the next turn does not extend, up to its last trained token.
fn unshared_tokens(rollout: &Rollout) -> usize {
    let samples: Vec<_> = rollout.samples().collect();
    let extended = |i: usize| {
        samples.get(i + 1).is_some_and(|next| next.tokens.starts_with(&samples[i].tokens))
    };
    let rows = (0..samples.len()).filter(|&i| !extended(i));
    rows.filter_map(|i| Some(samples[i].targets.last()?.position)).sum()
}
