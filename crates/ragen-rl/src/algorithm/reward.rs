//! What each turn earns.

use std::collections::HashSet;

use agent::{End, Episode};
use envs::Claims;

use crate::settings::Config;

/// A thought needs this many claims for the whole reasoning reward. More earn nothing further.
const ENOUGH_CLAIMS: usize = 3;

/// Each turn's reward: the environment's, less the penalties for format and length, plus the reasoning reward, with
/// the judge's `verdict` (0 to 1) on the last turn; all times `scale`.
pub(crate) fn turn_rewards(episode: &Episode, verdict: f64, config: &Config) -> Vec<f64> {
    let (settings, most) = (&config.reward, config.prompt.reply_tokens);
    let (mut thoughts, mut states) = (HashSet::new(), HashSet::new());
    let turns = episode.turns.iter().enumerate().map(|(index, turn)| {
        // Staying put and saying the same in other words is a repeat too.
        let is_new =
            thoughts.insert(turn.thought.as_deref().map(words)) & states.insert(&turn.observation);
        let reasoning = turn.claims.filter(|_| is_new).map_or(0.0, reasoning);
        let verdict = if index + 1 == episode.turns.len() { verdict } else { 0.0 };
        let penalty = if turn.well_formed { 0.0 } else { settings.format_penalty };
        let length = turn.sample.tokens.len() - turn.reply_start;
        let penalty = penalty + settings.overlong * overlong(length, most, settings.overlong_share);
        settings.scale
            * (turn.reward - penalty + settings.reasoning * reasoning + settings.judge * verdict)
    });
    turns.collect()
}

/// A reward function is not asked about a reply that has no answer. Where it gives penalties, the 0
/// of such an episode would be the best reward, and the model would learn silence. So an episode
/// with no action earns the lowest reward among these, if that is below 0. So does an agent's episode
/// that a limit ended before its verdict.
pub(crate) fn charge_silence<'a>(episodes: impl Iterator<Item = &'a mut Episode>, is_agent: bool) {
    let scored = Vec::from_iter(episodes.filter(|episode| !episode.end.is_fault()));
    let lowest = scored.iter().map(|episode| episode.reward()).fold(0.0, f64::min);
    let silent = scored.into_iter().filter(|episode| match is_agent {
        true => matches!(episode.end, End::Budget | End::TooLong),
        false => episode.turns.iter().all(|turn| turn.actions.is_empty()),
    });
    silent.filter_map(|episode| episode.turns.last_mut()).for_each(|turn| turn.reward = lowest);
}

/// DAPO's soft penalty for a long reply (Yu et al., 2025, arXiv 2503.14476). It rises from 0 to 1 over
/// the last `share` of the `most` tokens that a reply may have.
pub(crate) fn overlong(tokens: usize, most: usize, share: f64) -> f64 {
    (1.0 - most.saturating_sub(tokens) as f64 / (share * most as f64)).max(0.0)
}

/// From 0 to 1. A false claim cancels a true one, so guessing widely earns nothing; the floor of 0
/// keeps silence from being safer than trying.
fn reasoning(Claims { right, wrong, .. }: Claims) -> f64 {
    right.saturating_sub(wrong) as f64 / (right + wrong).max(ENOUGH_CLAIMS) as f64
}

/// A thought is a repeat if only its case, spacing or punctuation is new.
fn words(thought: &str) -> String {
    thought.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_more_true_than_false_claims_earn() {
        let earned = [(0, 0), (1, 0), (3, 0), (9, 0), (3, 1), (2, 2), (1, 5)];
        let earned = earned.map(|(right, wrong)| reasoning(Claims::new(right, wrong)));
        assert_eq!(earned, [0.0, 1.0 / 3.0, 1.0, 1.0, 0.5, 0.0, 0.0]);
    }
}
