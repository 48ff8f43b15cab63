//! Advantages over ragged batches: masked and bi-level GAE, group normalisation and whitening.
//!
//! ```
//! use core_compute::Device;
//! use core_compute::advantage::{Episodes, gae};
//!
//! // One episode: a reply, an observation that the mask hides, and a rewarded reply.
//! let (rewards, values, mask) = ([0.0, 0.0, 1.0], [0.25, 0.0, 0.5], [true, false, true]);
//! let episodes = Episodes { rewards: &rewards, values: &values, mask: &mask, offsets: &[0, 3] };
//! assert_eq!(gae(&Device::cpu(), &episodes, 1.0, 1.0)?.advantages, [0.75, 0.0, 0.5]);
//! # Ok::<(), core_compute::Error>(())
//! ```

pub use kernels::batch::{Episodes, Estimates, Normalisation};
use kernels::cpu::advantage as cpu;
#[cfg(feature = "gpu")]
use kernels::gpu::advantage as gpu;

use crate::device::Backend;
use crate::error::Check;
use crate::{Device, Error};

/// Generalised advantage estimation: `A = r + γ V⁺ − V + γ λ A⁺`, where `⁺` is the episode's next
/// masked-in token and both are 0 past its end. A NaN among those tokens spreads to earlier ones.
pub fn gae(
    device: &Device,
    episodes: &Episodes,
    gamma: f32,
    lambda: f32,
) -> Result<Estimates, Error> {
    check_episodes(Check("gae"), episodes, &[("gamma", gamma), ("lambda", lambda)])?;
    match &device.0 {
        Backend::Cpu => Ok(cpu::gae(episodes, gamma, lambda)),
        #[cfg(feature = "gpu")]
        Backend::Gpu(on) => Ok(gpu::gae(&on.client(), episodes, gamma, lambda)?),
    }
}

/// Bi-level GAE. `turn_ends` marks the last token of each turn, which holds the turn's reward.
///
/// GAE first runs over those tokens with `turn_gamma`. It then runs within each turn alone with
/// `gamma`, the first level's target standing as the reward of the turn's last token.
pub fn bi_level_gae(
    device: &Device,
    episodes: &Episodes,
    turn_ends: &[bool],
    gamma: f32,
    lambda: f32,
    turn_gamma: f32,
) -> Result<Estimates, Error> {
    let check = Check("bi_level_gae");
    let factors = [("gamma", gamma), ("lambda", lambda), ("turn_gamma", turn_gamma)];
    check_episodes(check, episodes, &factors)?;
    check.length("turn_ends", turn_ends.len(), episodes.rewards.len())?;
    if let Some(at) = turn_ends.iter().zip(episodes.mask).position(|(&end, &on)| end & !on) {
        return check.fail(format!("token {at} ends a turn, so it must be masked in"));
    }
    match &device.0 {
        Backend::Cpu => Ok(cpu::bi_level_gae(episodes, turn_ends, gamma, lambda, turn_gamma)),
        #[cfg(feature = "gpu")]
        Backend::Gpu(on) => {
            Ok(gpu::bi_level_gae(&on.client(), episodes, turn_ends, gamma, lambda, turn_gamma)?)
        }
    }
}

/// Sets each return against the others of its group. Group `i` is `offsets[i]..offsets[i + 1]`.
pub fn normalise(
    device: &Device,
    returns: &[f32],
    offsets: &[usize],
    method: Normalisation,
) -> Result<Vec<f32>, Error> {
    let check = Check("normalise");
    check_offsets(check, offsets, returns.len())?;
    check.finite("returns", returns)?;
    match &device.0 {
        Backend::Cpu => Ok(cpu::normalise(returns, offsets, method)),
        #[cfg(feature = "gpu")]
        Backend::Gpu(on) => Ok(gpu::normalise(&on.client(), returns, offsets, method)?),
    }
}

/// `(x − μ) / √(σ² + 1e-8)` with the mean and sample variance of the masked-in values, and 0 for
/// the others. A lone value gives 0, and a NaN that is masked in spreads to all.
pub fn whiten(device: &Device, values: &[f32], mask: &[bool]) -> Result<Vec<f32>, Error> {
    Check("whiten").length("mask", mask.len(), values.len())?;
    match &device.0 {
        Backend::Cpu => Ok(cpu::whiten(values, mask)),
        #[cfg(feature = "gpu")]
        Backend::Gpu(on) => Ok(gpu::whiten(&on.client(), values, mask)?),
    }
}

fn check_episodes(check: Check, episodes: &Episodes, factors: &[(&str, f32)]) -> Result<(), Error> {
    let tokens = episodes.rewards.len();
    check.length("values", episodes.values.len(), tokens)?;
    check.length("mask", episodes.mask.len(), tokens)?;
    for (name, x) in factors {
        check.that((0.0..=1.0).contains(x), || format!("{name} is {x}; expected 0 to 1"))?;
    }
    check_offsets(check, episodes.offsets, tokens)
}

/// An empty batch may have the offsets `[0]` or none.
fn check_offsets(check: Check, offsets: &[usize], len: usize) -> Result<(), Error> {
    let [first, last] = [offsets.first(), offsets.last()].map(|end| end.copied().unwrap_or(0));
    check.that((first, last) == (0, len), || {
        format!("offsets run from {first} to {last}; expected 0 to {len}")
    })?;
    match offsets.windows(2).find(|span| span[0] > span[1]) {
        Some(span) => check.fail(format!("offsets fall from {} to {}", span[0], span[1])),
        None => Ok(()),
    }
}
