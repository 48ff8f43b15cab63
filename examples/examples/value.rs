//! Values thirty data sellers and two prompt writers, in pipeline order, with 1,500 calls.

use shapley::{Coalition, Settings};

const SELLERS: usize = 30;

/// Accuracy grows ever more slowly with data, and the best prompt present scales it.
fn accuracy(coalition: Coalition) -> f64 {
    let rows: usize = coalition.members().filter(|&i| i < SELLERS).map(|i| 10 * (i + 1)).sum();
    let prompt = match (coalition.contains(SELLERS), coalition.contains(SELLERS + 1)) {
        (_, true) => 1.0,
        (true, false) => 0.9,
        (false, false) => 0.7,
    };
    prompt * rows as f64 / (rows as f64 + 500.0)
}

fn main() -> Result<(), shapley::Error> {
    let players = SELLERS + 2;
    let mut settings = Settings::default();
    settings.calls = Some(1500);
    settings.layers = Some((0..players).map(|i| if i < SELLERS { 1 } else { 2 }).collect());

    let plan = shapley::plan(players, &settings)?;
    println!("{} with at most {} calls", plan.method, plan.calls);

    let result = shapley::value(&mut shapley::parallel(accuracy), players, &settings)?;
    for (i, player) in result.players.iter().enumerate() {
        println!("{i:>2}  {:.5}  [{:.5}, {:.5}]", player.value, player.lower, player.upper);
    }
    println!("Intervals: {}. {}", result.intervals, result.intervals.assumption());
    Ok(())
}
