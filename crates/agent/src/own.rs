//! An episode that the user's own agent plays, through the gateway.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use envs::Instance;
use envs::agent::{Agent, Gateway};
use gateway::{Exchange, Record, Refused, Session};

use crate::{End, Episode, Turn};

struct Access<'a> {
    session: &'a Session,
    is_given_up: &'a AtomicBool,
}

impl Gateway for Access<'_> {
    fn base_url(&self) -> &str {
        &self.session.base_url
    }

    fn api_key(&self) -> &str {
        &self.session.api_key
    }

    fn idle(&self) -> Option<Duration> {
        (!self.is_given_up.load(Relaxed)).then(|| self.session.idle())
    }

    fn is_used(&self) -> bool {
        self.session.is_used()
    }
}

/// Each reply is a turn, and the last has the reward. With no reply, an empty turn has it.
pub(crate) fn play(
    agent: &dyn Agent,
    instance: Instance,
    session: Session,
    is_given_up: &AtomicBool,
) -> Episode {
    let verdict = agent.play(instance, &Access { session: &session, is_given_up });
    let Record { exchanges, refusal } = session.end();
    let mut turns = Vec::from_iter(exchanges.into_iter().map(turn));
    let (end, mut metrics) = match (verdict, refusal) {
        // An agent that caught this refusal has scored its own code, and not the policy.
        (_, Some(Refused::Request(why))) => {
            (End::fault("agent's request refused", why), Vec::new())
        }
        // The policy led it past a limit. To leave such episodes out would excuse that.
        (Err(_), Some(Refused::TooLong)) => (End::TooLong, Vec::new()),
        (Err(_), Some(Refused::TooMany)) => (End::Budget, Vec::new()),
        (Err(error), None) => (error.into(), Vec::new()),
        (Ok(verdict), _) if !(verdict.reward as f32).is_finite() => (
            End::fault("reward not finite", format!("the agent gave {}", verdict.reward)),
            Vec::new(),
        ),
        (Ok(verdict), _) => {
            let last = turns.pop().unwrap_or(Turn { well_formed: true, ..Turn::default() });
            turns.push(Turn { reward: verdict.reward, ..last });
            let is_success = verdict.success.unwrap_or(verdict.reward >= 1.0);
            (if is_success { End::Success } else { End::Failure }, verdict.metrics)
        }
    };
    metrics.retain(|(_, value)| value.is_finite());
    Episode { turns, end, metrics }
}

/// Only the agent knows what form a reply should have, so none is malformed here.
fn turn(Exchange { asked, text, thought, actions, cut_off, sample, start }: Exchange) -> Turn {
    let (well_formed, effective) = (true, true);
    Turn {
        observation: asked,
        reply: text,
        thought,
        actions,
        cut_off,
        sample,
        reply_start: start,
        well_formed,
        effective,
        ..Turn::default()
    }
}
