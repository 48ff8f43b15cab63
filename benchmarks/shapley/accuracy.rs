//! Error, coverage and width at equal calls.

use std::path::Path;

use shapley::{Intervals, Method, Settings};

use crate::games::Known;
use crate::peer::{self, Cell};
use crate::score::{Score, geometric_mean, mean, relative_error, runs};
use crate::{Result, header, published};

pub(crate) const SEEDS: u64 = 20;
pub(crate) const PER_PLAYER: [usize; 2] = [10, 100];

/// Our default on one game at one cap, and the peer's best estimator there.
struct Match {
    name: String,
    per_player: usize,
    ours: Score,
    best: f64,
    best_name: String,
}

impl Match {
    fn play(game: &Known, per_player: usize, cells: &[Cell]) -> Result<Self> {
        let calls = per_player * game.players();
        let rivals =
            cells.iter().filter(|cell| cell.key.game == game.name && cell.key.calls == calls);
        let scored = rivals.map(|Cell { key, runs }| {
            let error =
                mean(runs.iter().map(|run| relative_error(run.values.clone(), &game.values)));
            match runs.len() as u64 {
                SEEDS => (error, key.estimator.clone()),
                fewer => (error, format!("{} ({fewer} seeds)", key.estimator)),
            }
        });
        let best = scored.min_by(|a, b| a.0.total_cmp(&b.0));
        let (best, best_name) =
            best.ok_or_else(|| format!("shapiq 1.8 has not run {}", game.name))?;
        let ours = Score::of(&runs(game, &Settings::default(), calls, SEEDS), &game.values);
        let name = game.name.trim_end_matches(".csv.gz").into();
        let played = Self { name, per_player, ours, best, best_name };
        played.print();
        Ok(played)
    }

    fn ratio(&self) -> f64 {
        self.ours.error.0 / self.best
    }

    fn print(&self) {
        let Self { name, per_player, ours, best, best_name } = self;
        let ((error, spread), coverage) = (ours.error, 100.0 * ours.coverage);
        let width = match error < 1e-9 {
            true => "no error".into(),
            false => format!("{:.2}", ours.width_ratio),
        };
        println!(
            "| {name} | {per_player}n | {error:.2e} ± {spread:.0e} | {best:.2e} {best_name} \
             | {:.2} | {coverage:.1} | {width} |",
            self.ratio()
        );
    }
}

/// Prints a row for each game at each cap.
fn play_all(games: &[Known], cells: &[Cell]) -> Result<Vec<Match>> {
    header(&["Game", "Calls", "Our error", "shapiq's best", "Ratio", "Coverage %", "Width"]);
    let play = |game| PER_PLAYER.map(|per_player| Match::play(game, per_player, cells));
    let matches = games.iter().flat_map(play).collect::<Result<_>>()?;
    println!();
    for Cell { key, runs } in cells.iter().filter(|cell| (cell.runs.len() as u64) < SEEDS) {
        if games.iter().any(|game| game.name == key.game) {
            println!(
                "{} ran {} seeds on {} at {} calls.",
                key.estimator,
                runs.len(),
                key.game,
                key.calls
            );
        }
    }
    Ok(matches)
}

/// The synthetic games, then the airports.
pub(crate) fn on_games(data: &Path) -> Result<()> {
    let (recipes, airports) = (published::synthetic(data)?, published::airports()?);
    let games: Vec<Known> = recipes.iter().chain(&airports).map(|recipe| recipe.game()).collect();
    let matches = play_all(&games, &peer::cells(data, SEEDS)?)?;
    let synthetic = &matches[..PER_PLAYER.len() * recipes.len()];
    println!(
        "Synthetic games: mean ratio {:.2}.",
        geometric_mean(synthetic.iter().map(Match::ratio))
    );

    let listed =
        recipes.iter().flat_map(|r| &r.best_shapiq_error).flat_map(|e| [e.at_10n, e.at_100n]);
    let ratios: Vec<f64> = synthetic.iter().zip(listed).map(|(m, e)| m.ours.error.0 / e).collect();
    println!(
        "Against the errors on file: {:.2}, from {ratios:.2?}.",
        geometric_mean(ratios.clone())
    );
    Ok(())
}

pub(crate) fn on_tables(data: &Path) -> Result<()> {
    let tables = play_all(&published::tables(data)?, &peer::cells(data, SEEDS)?)?;
    header(&[
        "Tables",
        "Mean ratio",
        "Worst ratio",
        "Above 1",
        "Least coverage %",
        "Greatest width",
    ]);
    for per_player in PER_PLAYER {
        let all = || tables.iter().filter(move |m| m.per_player == per_player);
        println!(
            "| {per_player}n | {:.2} | {:.2} | {} of {} | {:.1} | {:.2} |",
            geometric_mean(all().map(Match::ratio)),
            all().map(Match::ratio).fold(0.0, f64::max),
            all().filter(|m| m.ratio() > 1.0).count(),
            all().count(),
            100.0 * all().map(|m| m.ours.coverage).fold(1.0, f64::min),
            all().map(|m| m.ours.width_ratio).fold(0.0, f64::max),
        );
    }
    Ok(())
}

/// Our other estimators of the Shapley value, and the width of the distribution-free bound.
pub(crate) fn baselines(data: &Path) -> Result<()> {
    let methods = [Method::Permutation, Method::KernelShap, Method::ShapleyUcb];
    let games: Vec<Known> = published::synthetic(data)?.iter().map(|r| r.game()).collect();
    println!("Error (coverage %):\n");
    header(&[&["Game", "Calls"][..], &methods.map(Method::name)].concat());
    for (game, per_player) in games.iter().flat_map(|game| PER_PLAYER.map(|per| (game, per))) {
        let cells = methods.map(|method| {
            let mut settings = Settings::default();
            settings.method = method;
            let runs = runs(game, &settings, per_player * game.players(), SEEDS);
            let score = Score::of(&runs, &game.values);
            format!("{:.3} ({:.0})", score.error.0, 100.0 * score.coverage)
        });
        println!("| {} | {per_player}n | {} |", game.name, cells.join(" | "));
    }

    let mut settings = Settings::default();
    settings.intervals = Intervals::DistributionFree { low: 0.0, high: 1.0 };
    let game = &games[0];
    let score = Score::of(&runs(game, &settings, 100 * game.players(), 5), &game.values);
    let typical = mean(game.values.iter().copied());
    println!(
        "\nDistribution-free on {} at 100n: width {:.3}, mean value {typical:.3}, coverage {:.2}.",
        game.name, score.width, score.coverage
    );
    Ok(())
}
