//! The loop that plays episodes: show, reply, act. No episode waits for another's turn.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use envs::agent::Agent;
use gateway::{Gateway, Order, Session, Terms};
use lm::{Error, Message, Tokenizer, Watch};
use rayon::prelude::*;

use crate::game::Game;
use crate::policy::{Author, Kind};
use crate::spread::MOST_THREADS;
use crate::{Answer, Ask, Episode, Generator, Policy, Rules, Script, Start, own, prompt};

/// How often the watch is called while every episode waits on its environment.
const IDLE: Duration = Duration::from_millis(50);

/// A burst of requests has ended once none has come for this long.
const LULL: Duration = Duration::from_millis(2);

/// How the episodes of one call share the model, and who follows them.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Batching<'a> {
    /// The most episodes that are open at once, and whose contexts are cached. As one ends, the next begins.
    pub batch: usize,
    /// So many calls like this one may run at once, and share their tasks' concurrency.
    pub calls: usize,
    /// Hears of each of a local model's passes, and is called now and then in between.
    pub watch: &'a Watch<'a>,
    /// Hears of each episode as it ends. An error ends them all.
    pub on_end: &'a dyn Fn(&Episode) -> Result<(), Error>,
}

impl Default for Batching<'_> {
    fn default() -> Self {
        Self { batch: usize::MAX, calls: 1, watch: &|_| Ok(()), on_end: &|_| Ok(()) }
    }
}

/// Plays one episode for each start. A model answers them as one running batch, with one cache. As many
/// are open at once as their tasks' [`concurrency`](envs::Task::concurrency) allows.
///
/// A failure of one environment or request ends that episode with an [`End::Fault`](crate::End::Fault). Only a failure
/// of the model itself is an error. On the CPU, how long an environment takes changes no result.
pub fn play(policy: &Policy, rules: &Rules, starts: &[Start]) -> Result<Vec<Episode>, Error> {
    play_batched(policy, rules, starts, &Batching::default())
}

/// [`play`], with a bounded batch or under a watch.
pub fn play_batched(
    policy: &Policy,
    rules: &Rules,
    starts: &[Start],
    batching: &Batching,
) -> Result<Vec<Episode>, Error> {
    let script = if let Kind::Script { script, .. } = policy.0 { Some(script) } else { None };
    let author = policy.author(&rules.prompt, (batching.batch, starts.iter().any(Start::waits)))?;
    Rollout { rules, starts, batching, script }.play(author)
}

/// [`play`], with replies from a generator of your own.
pub fn play_with(
    generator: &mut dyn Generator,
    rules: &Rules,
    starts: &[Start],
) -> Result<Vec<Episode>, Error> {
    Rollout { rules, starts, batching: &Batching::default(), script: None }
        .play(Author::Other(Box::new(generator)))
}

struct Rollout<'a> {
    rules: &'a Rules,
    starts: &'a [Start<'a>],
    batching: &'a Batching<'a>,
    script: Option<&'a Script<'a>>,
}

/// What an episode does between the model's replies.
#[allow(clippy::large_enum_variant, reason = "most are the largest")]
enum Move<'a> {
    Begin,
    Act(Game<'a>, Answer),
    /// An agent's whole episode. Its requests reach the model as orders.
    Play(&'a dyn Agent, Session),
}

#[allow(clippy::large_enum_variant, reason = "most are the largest")]
enum Moved<'a> {
    Asks(Game<'a>),
    Ended(Episode),
}

enum Event {
    /// This episode's thread is done.
    Moved(usize),
    Orders(Vec<Order>),
}

/// Acts when it is dropped, so also after an error or a panic.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl<'a> Move<'a> {
    fn make(self, start: &Start, rules: &'a Rules, is_given_up: &AtomicBool) -> Moved<'a> {
        let game = match self {
            Self::Play(agent, session) => {
                return Moved::Ended(own::play(agent, start.instance, session, is_given_up));
            }
            Self::Begin => Game::new(start, rules),
            Self::Act(mut game, answer) => {
                game.end = answer.and_then(|reply| game.act(reply)).err();
                Ok(game)
            }
        };
        match game {
            Ok(game) if game.is_live() => Moved::Asks(game),
            game => Moved::Ended(game.map_or_else(Episode::unplayed, Game::finish)),
        }
    }
}

impl<'a> Rollout<'a> {
    /// Episodes that only compute make their moves on the cores, between the model's passes. Those
    /// that wait make each on a thread of its own, while the model goes on.
    fn play(&self, author: Author) -> Result<Vec<Episode>, Error> {
        let (&Self { rules, starts, batching, .. }, (sender, events)) = (self, mpsc::channel());
        let (gateway, is_given_up) = (self.gateway(&author, &sender)?, &AtomicBool::new(false));
        let (mut episodes, most) = (vec![None; starts.len()], self.most_open());
        thread::scope(|scope| {
            // These are dropped before the threads are joined, which frees any agent that waits.
            let (mut author, events, _give_up) =
                (author, events, Finally(|| is_given_up.store(true, Relaxed)));
            let (mut moves, mut threads, mut games) = (Vec::new(), HashMap::new(), HashMap::new());
            let (mut begun, mut ended, mut held) = (0, 0_usize, 0);
            while ended < starts.len() {
                while begun < starts.len() && begun - ended + held < most {
                    moves.push((begun, self.first_move(&starts[begun], gateway.as_ref())?));
                    begun += 1;
                }
                let make = move |(index, next): (usize, Move<'a>)| {
                    (index, next.make(&starts[index], rules, is_given_up))
                };
                let (mut moved, mut put_off) = (Vec::new(), Vec::new());
                for next @ (index, _) in moves.extract_if(.., |(index, _)| starts[*index].waits()) {
                    let (sender, (hand, handed)) = (sender.clone(), mpsc::channel());
                    let work = move || {
                        let _tell = Finally(|| _ = sender.send(Event::Moved(index)));
                        handed.recv().ok().map(make)
                    };
                    match thread::Builder::new().spawn_scoped(scope, work) {
                        Ok(thread) => _ = (threads.insert(index, thread), hand.send(next)),
                        // If the system refuses a thread, the move waits until another has ended.
                        Err(_) if !threads.is_empty() => put_off.push(next),
                        Err(error) => {
                            return Err(Error::Serve(format!("no thread can be started: {error}")));
                        }
                    }
                }
                moved.par_extend(std::mem::replace(&mut moves, put_off).into_par_iter().map(make));

                (batching.watch)(0)?;
                let is_busy = !moved.is_empty()
                    || matches!(&author, Author::Model(_, local) if !local.is_idle());
                let awaited = (!is_busy).then(|| events.recv_timeout(IDLE).ok()).flatten();
                // Agents' requests come in bursts, and a pass costs little more for all than for the first.
                let (is_burst, since) = (matches!(awaited, Some(Event::Orders(_))), Instant::now());
                let further = std::iter::from_fn(|| match is_burst && since.elapsed() < IDLE {
                    true => events.recv_timeout(LULL).ok(),
                    false => events.try_recv().ok(),
                });
                for event in awaited.into_iter().chain(further) {
                    match (event, &mut author) {
                        (Event::Moved(index), _) => {
                            let result = threads.remove(&index).map(|thread| thread.join());
                            moved.extend(result.and_then(|result| {
                                result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                            }));
                        }
                        (Event::Orders(orders), Author::Model(_, local)) => {
                            local.scheduler.push(orders)
                        }
                        (Event::Orders(_), Author::Other(_)) => {}
                    }
                }
                let mut asking = Vec::new();
                for (index, moved) in moved {
                    match moved {
                        Moved::Asks(game) => _ = (asking.push(index), games.insert(index, game)),
                        Moved::Ended(episode) => {
                            // A place in which an episode could not begin stays empty for a round. Otherwise a
                            // full server would refuse all the rest, one after another.
                            held += usize::from(episode.end.is_fault() && episode.turns.is_empty());
                            ended += 1;
                            held = if ended.is_multiple_of(most) { 0 } else { held };
                            (batching.on_end)(episodes[index].insert(episode))?;
                        }
                    }
                }
                let answers = self.answers(&mut author, &asking, &games)?.into_iter();
                moves.extend(answers.filter_map(|(index, answer)| {
                    Some((index, Move::Act(games.remove(&index)?, answer)))
                }));
            }
            Ok(episodes.into_iter().flatten().collect())
        })
    }

    fn most_open(&self) -> usize {
        let limit = |start: &Start| {
            (start.task.concurrency().unwrap_or(usize::MAX) / self.batching.calls.max(1))
                .min(MOST_THREADS)
        };
        self.starts
            .iter()
            .filter(|start| start.waits())
            .map(limit)
            .fold(self.batching.batch, usize::min)
            .max(1)
    }

    /// There is one if any episode has an agent of its own.
    fn gateway(&self, author: &Author, events: &Sender<Event>) -> Result<Option<Gateway>, Error> {
        if self.starts.iter().all(|start| start.task.agent().is_none()) {
            return Ok(None);
        }
        let Author::Model(model, _) = author else {
            return Err(Error::Request(envs::agent::no_env().to_string()));
        };
        let (prompt, mut settings, events) =
            (&self.rules.prompt, gateway::Settings::default(), events.clone());
        (settings.context_tokens, settings.reply_tokens) =
            (prompt.context_tokens, prompt.reply_tokens);
        // Each episode's replies are bounded already.
        (settings.template, settings.queue) = (prompt.template.clone(), usize::MAX);
        Gateway::private(model.source(), &settings, move |orders| {
            _ = events.send(Event::Orders(orders))
        })
        .map(Some)
    }

    fn first_move(&self, start: &Start<'a>, gateway: Option<&Gateway>) -> Result<Move<'a>, Error> {
        let Some((agent, gateway)) = start.task.agent().zip(gateway) else {
            return Ok(Move::Begin);
        };
        let (replies, ignored) = (self.rules.for_task(start.task).turns, agent.ignored().to_vec());
        Ok(Move::Play(agent, gateway.open(Terms { seed: start.choices, replies, ignored })?))
    }

    /// Asks for these episodes' replies, and returns whichever answers are ready.
    fn answers(
        &self,
        author: &mut Author,
        asking: &[usize],
        games: &HashMap<usize, Game>,
    ) -> Result<Vec<(usize, Answer)>, Error> {
        let asks = Vec::from_iter(asking.iter().map(|&index| {
            let game = &games[&index];
            let scripted = self.script.map(|script| script(index, game.turns.len(), &*game.env));
            Ask { scripted: scripted.unwrap_or_default(), ..game.ask(&self.starts[index]) }
        }));
        let answers = match author {
            Author::Model(_, local) => return local.step(asking, &asks, self.batching.watch),
            Author::Other(_) if asks.is_empty() => Vec::new(),
            Author::Other(generator) => generator.reply(&asks, self.batching.watch)?,
        };
        if answers.len() != asks.len() {
            let (given, asked) = (answers.len(), asks.len());
            return Err(Error::Request(format!(
                "a generator gave {given} answers to {asked} requests"
            )));
        }
        Ok(asking.iter().copied().zip(answers).collect())
    }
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
