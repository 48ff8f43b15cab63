//! The messages that a policy is shown.

use envs::Env;
use lm::Message;

use crate::reply::{SEPARATOR, write_reply};
use crate::{Context, Rules, Style, Turn};

/// What is said once, before the first observation shown.
pub(crate) fn introduction(env: &dyn Env, rules: &Rules) -> String {
    let claims = env.claim_forms().filter(|_| rules.prompt.think && rules.prompt.claims);
    let said = [Some(env.instructions()), claims].into_iter().flatten().collect::<Vec<_>>();
    match rules.prompt.style {
        Style::Bare => String::new(),
        Style::Plain => said.join(" ") + " ",
        Style::Paper => {
            let names = env.actions().map(|names| format!("Your actions: {}.\n", names.join(", ")));
            let pace = match rules.actions_per_turn {
                1 => "one a turn".to_owned(),
                most => format!("up to {most} a turn, separated by \"{SEPARATOR}\""),
            };
            let (said, names, budget) =
                (said.join("\n"), names.unwrap_or_default(), rules.actions_per_episode);
            format!("{said}\n{names}You can take {budget} in all, {pace}.\n\n")
        }
    }
}

/// What is said after `earlier`, to show `observation`.
pub(crate) fn request(earlier: &[Turn], observation: &str, rules: &Rules) -> String {
    if rules.prompt.style != Style::Paper {
        return observation.into();
    }
    // Sums such as 10.900000000000002 would cost tokens and say nothing.
    let rounded = |turn: &Turn| (turn.reward * 1e6).round() / 1e6 + 0.0;
    let reward = earlier.last().map(|turn| format!("Reward:\n{}\n\n", rounded(turn)));
    let form = write_reply(rules.prompt.think.then_some("your thoughts"), &["your answer".into()]);
    format!(
        "{}Turn {}:\nState:\n{observation}\nActions left: {}. Reply with {form} and nothing else, \
         in at most 100 words.",
        reward.unwrap_or_default(),
        earlier.len() + 1,
        actions_left(earlier, rules),
    )
}

pub(crate) fn actions_left(turns: &[Turn], rules: &Rules) -> usize {
    rules.actions_per_episode.saturating_sub(turns.iter().map(|turn| turn.actions.len()).sum())
}

/// The chat that asks for the reply after `earlier`. Only the prompt is cut to the context's
/// turns: the record keeps them all.
pub(crate) fn messages(
    introduction: &str,
    earlier: &[Turn],
    observation: &str,
    rules: &Rules,
) -> Vec<Message> {
    let prompt = &rules.prompt;
    let shown =
        if prompt.context == Context::Full { usize::MAX } else { prompt.context_turns.max(1) };
    let system = (!prompt.system.is_empty()).then(|| Message::new("system", &prompt.system));
    let (mut messages, mut user) = (Vec::from_iter(system), introduction.to_owned());
    for (index, turn) in earlier.iter().enumerate().skip(earlier.len().saturating_sub(shown - 1)) {
        user += &request(&earlier[..index], &turn.observation, rules);
        if prompt.context == Context::SingleTurn {
            user += &format!("\n{}\n", turn.reply);
        } else {
            messages.push(Message::new("user", std::mem::take(&mut user)));
            messages.push(Message::new("assistant", &turn.reply));
        }
    }
    messages.push(Message::new("user", user + &request(earlier, observation, rules)));
    messages
}
