//! The turn loop: show, reply, act.

use lm::{Error, Message, Tokenizer, Watch};

use crate::game::Game;
use crate::policy::Kind;
use crate::spread::Spread;
use crate::{Ask, End, Episode, Generator, Policy, Rules, Script, Start, prompt};

/// Plays one episode for each start, in step, so that a model answers them as a batch and keeps
/// one cache for them all. Environments act in parallel, and are all open at once: give no more
/// starts than their tasks' [`concurrency`](envs::Task::concurrency).
///
/// A failure of one environment or request ends that episode with an [`End::Fault`]. Only a failure
/// of the model itself is an error.
pub fn play(policy: &Policy, rules: &Rules, starts: &[Start]) -> Result<Vec<Episode>, Error> {
    play_watched(policy, rules, starts, &|_| Ok(()))
}

/// [`play`], under a `watch` that hears of each turn and of each of a local model's passes.
pub fn play_watched(
    policy: &Policy,
    rules: &Rules,
    starts: &[Start],
    watch: &Watch,
) -> Result<Vec<Episode>, Error> {
    let script = if let Kind::Script { script, .. } = policy.0 { Some(script) } else { None };
    play_turns((&mut *policy.generator(&rules.prompt)?, script), rules, starts, watch)
}

/// [`play`], with replies from a generator of your own.
pub fn play_with(
    generator: &mut dyn Generator,
    rules: &Rules,
    starts: &[Start],
) -> Result<Vec<Episode>, Error> {
    play_turns((generator, None), rules, starts, &|_| Ok(()))
}

fn play_turns(
    (generator, script): (&mut dyn Generator, Option<&Script>),
    rules: &Rules,
    starts: &[Start],
    watch: &Watch,
) -> Result<Vec<Episode>, Error> {
    let spread = Spread::of(starts);
    let mut games = spread.map(starts.iter().collect(), |start| Game::new(start, rules));
    for turn in 0.. {
        let live =
            games.iter_mut().enumerate().filter_map(|(i, game)| Some((i, game.as_mut().ok()?)));
        let live: Vec<_> = live.filter(|(_, game)| game.is_live()).collect();
        if live.is_empty() {
            break;
        }
        let asks = live.iter().map(|(index, game)| Ask {
            scripted: script.map(|script| script(*index, turn, &*game.env)).unwrap_or_default(),
            ..game.ask(&starts[*index])
        });
        watch(0)?;
        let replies = generator.reply(&asks.collect::<Vec<_>>(), watch)?;
        if replies.len() != live.len() {
            let (given, asked) = (replies.len(), live.len());
            return Err(Error::Request(format!(
                "a generator gave {given} answers to {asked} asks"
            )));
        }
        spread.map(live.into_iter().zip(replies).collect(), |((_, game), reply)| {
            game.end = reply.and_then(|reply| game.act(reply)).err();
        });
    }
    let unplayed = |end: End| Episode { turns: Vec::new(), end, metrics: Vec::new() };
    Ok(spread.map(games, |game| game.map_or_else(unplayed, Game::finish)))
}

/// The tokens that a model would be shown first, and how many the current turn's message takes by
/// itself; `None` if the episode cannot start. For sizing a run before it begins.
pub fn opening_tokens(
    tokenizer: &Tokenizer,
    rules: &Rules,
    start: &Start,
) -> Result<Option<[usize; 2]>, Error> {
    let Ok(game) = Game::new(start, rules) else { return Ok(None) };
    let (mut ask, opening) = (game.ask(start), rules.prompt.opening());
    let whole = ask.prompt(tokenizer, opening)?.tokens.len();
    ask.chat.messages = vec![Message::new("user", prompt::request(&[], &game.observation, rules))];
    ask.earlier = Some(&[]);
    Ok(Some([whole, ask.prompt(tokenizer, opening)?.tokens.len()]))
}
