//! An episode in progress: what to ask next, and what a reply does.

use std::borrow::Cow;

use envs::{Env, Tool};

use crate::prompt::{self, Briefing};
use crate::{Ask, Context, End, Episode, Form, Reply, Rules, Start, Turn, calls, reply};

/// What a tool call that was not carried out is answered with.
const UNKNOWN_CALL: &str = "Error: this is not a valid call of one of your tools.";
const SURPLUS_CALL: &str = "Error: not run, since there are too many calls.";

pub(crate) struct Game<'r> {
    rules: Cow<'r, Rules>,
    pub env: Box<dyn Env>,
    pub observation: String,
    pub end: Option<End>,
    briefing: Briefing,
    tools: Vec<Tool>,
    /// The actions on offer, if the environment lists them.
    names: Option<Vec<String>>,
    /// What the answer is limited to, if it is constrained.
    choices: Option<Vec<String>>,
    pub turns: Vec<Turn>,
}

impl<'r> Game<'r> {
    pub(crate) fn new(start: &Start, rules: &'r Rules) -> Result<Self, End> {
        let (env, rules) = (start.env()?, rules.for_task(start.task));
        let (briefing, tools) = (Briefing::new(&*env, &rules), env.tools());
        let (observation, names, choices, turns, end) = Default::default();
        let mut game =
            Self { rules, env, observation, end, briefing, tools, names, choices, turns };
        game.look();
        Ok(game)
    }

    /// Whether another reply is due.
    pub(crate) fn is_live(&self) -> bool {
        self.end.is_none() && self.turns.len() < self.rules.turns
    }

    fn look(&mut self) {
        (self.observation, self.names) = (self.env.observation(), self.env.actions());
        let constrained = self.rules.prompt.constrained && self.rules.prompt.reply == Form::Tags;
        let choices = if constrained { self.env.choices() } else { None };
        self.choices = choices.filter(|choices| !choices.is_empty());
    }

    pub(crate) fn ask(&self, start: &Start) -> Ask<'_> {
        let rules = &*self.rules;
        let extended = self.turns.last().filter(|_| rules.prompt.context == Context::Full);
        let most = rules.per_turn().min(prompt::actions_left(&self.turns, rules));
        Ask {
            chat: self.briefing.chat(&self.turns, &self.observation, rules),
            earlier: extended.map(|turn| turn.sample.tokens.as_slice()),
            names: self.choices.as_deref().map(|names| (names, most)),
            seed: start.choices.at(self.turns.len() as u64),
            scripted: String::new(),
        }
    }

    /// Records the turn and carries out its actions. The error is how the episode ended.
    pub(crate) fn act(&mut self, reply: Reply) -> Result<(), End> {
        let rules = &*self.rules;
        let (thought, written) = reply::read(&reply.text, &rules.prompt);
        let form = rules.prompt.reply;
        let taken = written.iter().take(rules.per_turn());
        let known: Vec<_> = taken.map(|action| self.known(action, form)).collect();
        self.env.hear(&reply.text);
        let mut turn = Turn {
            observation: std::mem::take(&mut self.observation),
            reply: reply.text,
            cut_off: reply.cut_off,
            claims: thought.as_ref().and_then(|thought| self.env.check(thought)),
            thought,
            well_formed: !known.is_empty() && known.iter().all(Option::is_some),
            sample: reply.sample,
            reply_start: reply.start,
            ..Turn::default()
        };
        let left = prompt::actions_left(&self.turns, rules);
        let outcome = known.into_iter().try_for_each(|action| {
            let is_known = action.is_some();
            let outcome = action.map_or(Ok(()), |action| self.step(action, &mut turn));
            if form == Form::Tools {
                turn.results.push(if is_known {
                    self.env.observation()
                } else {
                    UNKNOWN_CALL.into()
                });
            }
            outcome?;
            if turn.actions.len() < left { Ok(()) } else { Err(End::Budget) }
        });
        if form == Form::Tools && outcome.is_ok() {
            turn.results.resize(written.len(), SURPLUS_CALL.into());
        }
        self.turns.push(turn);
        outcome.map(|()| self.look())
    }

    fn step(&mut self, action: String, turn: &mut Turn) -> Result<(), End> {
        let step = self.env.step(&action)?;
        if !(step.reward as f32).is_finite() {
            let detail = format!("`{action}` was paid {}", step.reward);
            return Err(End::fault("reward not finite", detail));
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
    fn known(&self, written: &str, form: Form) -> Option<String> {
        let action =
            if form == Form::Tools { calls::action(written, &self.tools)? } else { written.into() };
        let is_call = form == Form::Tools && !self.tools.is_empty();
        let Some(names) = self.names.as_ref().filter(|_| !is_call) else { return Some(action) };
        names.iter().find(|name| name.to_lowercase() == action.to_lowercase()).cloned()
    }

    pub(crate) fn finish(self) -> Episode {
        let mut metrics = self.env.metrics();
        metrics.retain(|(_, value)| value.is_finite());
        Episode { turns: self.turns, end: self.end.unwrap_or(End::Budget), metrics }
    }
}
