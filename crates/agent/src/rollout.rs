//! The turn loop: show, reply, act.

use envs::Env;
use lm::{Error, Tokenizer};
use rayon::prelude::*;

use crate::policy::{Ask, Kind, Player, Reply};
use crate::{Context, End, Episode, Policy, Rules, Start, Turn, prompt, reply};

/// Plays one episode for each start, in step, so that a model answers them as a batch and keeps
/// one cache for them all. Environments act in parallel.
///
/// A failure of one environment or request ends that episode with an [`End::Fault`]. Only a failure
/// of the model itself is an error.
pub fn play(policy: &Policy, rules: &Rules, starts: &[Start]) -> Result<Vec<Episode>, Error> {
    let mut player = Player::new(policy, &rules.prompt)?;
    let mut games: Vec<_> = starts.par_iter().map(|start| Game::new(start, rules)).collect();
    for turn in 0..rules.turns {
        let live =
            games.iter_mut().enumerate().filter_map(|(i, game)| Some((i, game.as_mut().ok()?)));
        let live: Vec<_> = live.filter(|(_, game)| game.end.is_none()).collect();
        if live.is_empty() {
            break;
        }
        let ask = |(index, game): &(usize, &mut Game)| match policy.0 {
            Kind::Script { script, .. } => script(*index, turn, &*game.env),
            _ => String::new(),
        };
        let asks = live
            .iter()
            .map(|entry| Ask { scripted: ask(entry), ..entry.1.ask(&starts[entry.0], rules) });
        let replies = player.reply(&asks.collect::<Vec<_>>(), &rules.prompt)?;
        live.into_par_iter().zip(replies).for_each(|((_, game), reply)| {
            game.end = reply.and_then(|reply| game.act(reply, rules)).err();
        });
    }
    let episode = |game| match game {
        Ok(Game { turns, end, .. }) => Episode { turns, end: end.unwrap_or(End::Budget) },
        Err(end) => Episode { turns: Vec::new(), end },
    };
    Ok(games.into_iter().map(episode).collect())
}

/// The tokens that a model would be shown first, and how many the current turn's message takes by
/// itself; `None` if the episode cannot start. For sizing a run before it begins.
pub fn opening_tokens(
    tokenizer: &Tokenizer,
    rules: &Rules,
    start: &Start,
) -> Result<Option<[usize; 2]>, Error> {
    let Ok(game) = Game::new(start, rules) else { return Ok(None) };
    let mut ask = game.ask(start, rules);
    let whole = ask.tokens(tokenizer, rules.prompt.think)?.len();
    ask.messages = vec![lm::Message::new("user", prompt::request(&[], &game.observation, rules))];
    ask.earlier = Some(&[]);
    Ok(Some([whole, ask.tokens(tokenizer, rules.prompt.think)?.len()]))
}

/// An episode in progress.
struct Game {
    env: Box<dyn Env>,
    introduction: String,
    observation: String,
    /// The actions on offer, if the environment lists them.
    names: Option<Vec<String>>,
    /// What the answer is limited to, if it is constrained.
    choices: Option<Vec<String>>,
    turns: Vec<Turn>,
    end: Option<End>,
}

impl Game {
    fn new(start: &Start, rules: &Rules) -> Result<Self, End> {
        let env = start.env()?;
        let introduction = prompt::introduction(&*env, rules);
        let (observation, names) = (env.observation(), env.actions());
        let choices = choices(&*env, rules);
        Ok(Self { env, introduction, observation, names, choices, turns: Vec::new(), end: None })
    }

    fn ask(&self, start: &Start, rules: &Rules) -> Ask<'_> {
        let extended = self.turns.last().filter(|_| rules.prompt.context == Context::Full);
        let most = rules.actions_per_turn.min(prompt::actions_left(&self.turns, rules));
        Ask {
            messages: prompt::messages(&self.introduction, &self.turns, &self.observation, rules),
            earlier: extended.map(|turn| turn.sample.tokens.as_slice()),
            names: self.choices.as_deref().map(|names| (names, most)),
            seed: start.choices.at(self.turns.len() as u64),
            scripted: String::new(),
        }
    }

    /// Records the turn and carries out its actions. The error is how the episode ended.
    fn act(&mut self, reply: Reply, rules: &Rules) -> Result<(), End> {
        let mut parsed = reply::parse(&reply.text, rules.prompt.think);
        parsed.actions.truncate(rules.actions_per_turn);
        let known: Vec<_> = parsed.actions.iter().filter_map(|action| self.named(action)).collect();
        let thought = rules.prompt.think.then_some(parsed.thought);
        let mut turn = Turn {
            observation: std::mem::take(&mut self.observation),
            reply: reply.text,
            claims: thought.as_ref().and_then(|thought| self.env.check(thought)),
            thought,
            well_formed: !known.is_empty() && known.len() == parsed.actions.len(),
            sample: reply.sample,
            reply_start: reply.start,
            ..Turn::default()
        };
        let left = prompt::actions_left(&self.turns, rules);
        let outcome =
            known.into_iter().take(left).try_for_each(|action| self.step(action, &mut turn));
        let spent = turn.actions.len() == left;
        self.turns.push(turn);
        outcome?;
        (self.observation, self.names) = (self.env.observation(), self.env.actions());
        self.choices = choices(&*self.env, rules);
        if spent { Err(End::Budget) } else { Ok(()) }
    }

    fn step(&mut self, action: String, turn: &mut Turn) -> Result<(), End> {
        let step = self.env.step(&action)?;
        if !(step.reward as f32).is_finite() {
            let detail = format!("`{action}` was paid {}", step.reward);
            return Err(End::Fault { reason: "reward not finite", detail });
        }
        turn.actions.push(action);
        turn.reward += step.reward;
        turn.effective = step.effective;
        match (step.done, step.success) {
            (false, _) => Ok(()),
            (true, true) => Err(End::Success),
            (true, false) => Err(End::Failure),
        }
    }

    /// The environment's own spelling of a listed action. A text environment takes any.
    fn named(&self, action: &str) -> Option<String> {
        let Some(names) = &self.names else { return Some(action.into()) };
        names.iter().find(|name| name.to_lowercase() == action.to_lowercase()).cloned()
    }
}

fn choices(env: &dyn Env, rules: &Rules) -> Option<Vec<String>> {
    rules.prompt.constrained.then(|| env.choices())?.filter(|choices| !choices.is_empty())
}
