//! Time and memory. Time is the process's CPU time on one thread, less that spent in the utility:
//! other work on the machine disturbs it less than it does the clock.
//!
//! S3Val's time can grow faster than its calls between 10n and 100n, because the full search for
//! teams starts at about 20n.

use std::path::Path;

use benchmarks::usage;
use core_compute::Seed;
use shapley::{Method, Settings, batched};

use crate::accuracy::PER_PLAYER;
use crate::games::Known;
use crate::score::{mean, relative_error};
use crate::{Result, design, header, peer, published};

const SEEDS: u64 = 3;

/// One run's seconds, calls and relative error.
fn timed(game: &Known, method: Method, calls: usize, seed: u64) -> Result<[f64; 3]> {
    let mut settings = Settings::default();
    (settings.method, settings.calls, settings.seed) = (method, Some(calls), seed);
    let (start, mut inside) = (usage().0, 0.0);
    let result = {
        let mut utility = batched(|batch| {
            let start = usage().0;
            let answer = batch.iter().map(&game.utility).collect();
            inside += usage().0 - start;
            Ok(answer)
        });
        shapley::value(&mut utility, game.players(), &settings)?
    };
    let error = relative_error(result.players.iter().map(|player| player.value), &game.values);
    Ok([usage().0 - start - inside, result.calls as f64, error])
}

pub(crate) fn at_scale(_: &Path) -> Result<()> {
    let scores = design::nearest(&mut Seed::new(0).named("scale").stream(), 1000, 64);
    let game = Known::facility("", scores);
    header(&["Calls, 1,000 players", "Seconds", "Peak MiB", "Error"]);
    for per_player in PER_PLAYER {
        let [seconds, _, error] = timed(&game, Method::Auto, 1000 * per_player, 0)?;
        println!("| {per_player}n | {seconds:.2} | {:.0} | {error:.3} |", usage().1);
    }
    Ok(())
}

pub(crate) fn against_peer(data: &Path) -> Result<()> {
    let mut games: Vec<Known> = published::synthetic(data)?.iter().map(|r| r.game()).collect();
    games.extend(published::tables(data)?.pop());
    header(&[
        "Game",
        "Calls",
        "Permutation, thousand coalitions/s",
        "Ratio",
        "Default and RegressionMSR, ms",
        "Ratio",
    ]);
    for (game, per_player) in games.iter().flat_map(|game| PER_PLAYER.map(|per| (game, per))) {
        let calls = per_player * game.players();
        let theirs = peer::timed(data, &game.name, calls, SEEDS)?;
        let ours = |method| {
            timed(game, method, 4 * game.players(), SEEDS)?; // Warmed up, as the peer is.
            (0..SEEDS).map(|seed| timed(game, method, calls, seed)).collect::<Result<Vec<_>>>()
        };
        // We count only distinct coalitions, and the peer counts repeats too.
        let rate =
            mean(ours(Method::Permutation)?.iter().map(|[time, calls, _]| calls / time)) / 1e3;
        let peer_rate =
            mean(theirs["permutation"].iter().map(|r| r.calls as f64 / r.seconds)) / 1e3;
        let time = 1e3 * mean(ours(Method::Auto)?.iter().map(|[time, ..]| *time));
        let peer_time = 1e3 * mean(theirs["RegressionMSR"].iter().map(|run| run.seconds));
        println!(
            "| {} | {per_player}n | {rate:.0} and {peer_rate:.0} | {:.0} \
             | {time:.0} and {peer_time:.0} | {:.1} |",
            game.name,
            rate / peer_rate,
            peer_time / time
        );
    }
    Ok(())
}
