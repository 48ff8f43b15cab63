//! S3Val's surrogate: a model of a game's odd part whose Shapley terms are known exactly.
//!
//! It is a sum of
//! - [`teams`]: bonuses for having all, or any, of a set of players;
//! - [`linear`]: an effect for each player that varies smoothly with coalition size;
//! - [`curvature`]: the square of those effects' sum, for returns that diminish or grow;
//!
//! blended with [`threshold`] models where the utility saturates. Each part gives
//! `values(shares)`: the sum over sizes s of `shares[s] × E[a_i(S) × prediction(S)]`, for S uniform
//! of size s. Only that identity keeps S3Val unbiased. Everything else here is a heuristic.
//!
//! Rows always come by rising size. At size n/2 a row stands for its complement too, so there
//! every part must change sign with the complement.

mod curvature;
mod hints;
mod linear;
mod search;
mod sizes;
mod teams;
#[cfg(test)]
mod tests;
mod threshold;

use self::curvature::Curvature;
pub(crate) use self::hints::Hints;
use self::linear::Linear;
use self::teams::Teams;
use self::threshold::Threshold;
use crate::Coalition;
use crate::algebra::add_scaled;

/// The smaller side of a pair of complementary coalitions.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(crate) members: Coalition<'a>,
    pub(crate) size: usize,
}

impl Row<'_> {
    #[inline]
    fn sum(self, weights: &[f64]) -> f64 {
        self.members.members().fold(0.0, |sum, player| sum + weights[player])
    }

    #[inline]
    fn add_to(self, totals: &mut [f64], term: f64) {
        self.members.members().for_each(|player| totals[player] += term);
    }
}

/// How often the search for teams may run.
const SEARCHES: usize = 4;

/// It runs again only if it cut the unexplained variance by about this part.
const WORTHWHILE: f64 = 0.1;

/// It visits the smallest rows, which show interactions best, up to this many members in all. So
/// its cost stops growing with the sample.
const SEARCHED_MEMBERS: usize = 400_000;

/// Teams, and a linear model of what they leave.
struct Joint<'a> {
    teams: Teams,
    linear: Linear<'a>,
}

impl<'a> Joint<'a> {
    fn fit(teams: Teams, hints: &'a Hints, rows: &[Row], odd: &[f64]) -> Self {
        let rest: Vec<f64> = rows.iter().zip(odd).map(|(&row, y)| y - teams.predict(row)).collect();
        Self { linear: Linear::fit(hints, &teams.taken_from(&hints.single), rows, &rest), teams }
    }

    /// Teams change what the linear model has to learn, and not always for the better, so they
    /// are kept only if they lower this.
    fn loss(&self, rows: &[Row]) -> f64 {
        self.linear.deviance(rows) + self.teams.cost()
    }

    fn search(hints: &'a Hints, rows: &[Row], odd: &[f64]) -> Self {
        let mut members = 0;
        let is_within = |row: &&Row| {
            members += row.size;
            members <= SEARCHED_MEMBERS
        };
        let few = &rows[..rows.iter().take_while(is_within).count()];

        let plain = Self::fit(Teams::none(hints.players()), hints, rows, odd);
        let mut found: Option<Self> = None;
        for _ in 0..SEARCHES {
            let best = found.as_ref().unwrap_or(&plain);
            let Some(teams) = best.teams.improved(hints, few, &best.linear) else { break };
            let next = Self::fit(teams, hints, few, odd);
            let gain = best.loss(few) - next.loss(few);
            if gain > 0.0 {
                found = Some(next);
            }
            if gain < WORTHWHILE * few.len() as f64 {
                break;
            }
        }
        if few.len() < rows.len() {
            let refit = found.map(|found| Self::fit(found.teams, hints, rows, odd));
            found = refit.filter(|refit| refit.loss(rows) < plain.loss(rows));
        }
        found.unwrap_or(plain)
    }
}

pub(crate) struct Surrogate<'a> {
    teams: Teams,
    linear: Linear<'a>,
    curvature: Curvature,
    /// Each with its weight in the blend. The parts above share what is left of 1.
    thresholds: Vec<(f64, Threshold)>,
}

impl<'a> Surrogate<'a> {
    pub(crate) fn fit(hints: &'a Hints, rows: &[Row], odd: &[f64]) -> Self {
        let Joint { teams, linear } = Joint::search(hints, rows, odd);
        let curvature = Curvature::fit(&linear, rows);
        let error = |(at, &row): (usize, &Row)| {
            linear.unseen_residual(at, row) - curvature.predict(&linear, row)
        };
        let errors: Vec<f64> = rows.iter().enumerate().map(error).collect();
        let thresholds = threshold::blend(hints.players(), rows, odd, &errors);
        Self { teams, linear, curvature, thresholds }
    }

    pub(crate) fn predict(&self, row: Row) -> f64 {
        let sum = self.teams.predict(row)
            + self.linear.predict(row)
            + self.curvature.predict(&self.linear, row);
        let blended = self.thresholds.iter().map(|(weight, model)| weight * model.predict(row));
        self.weight_left() * sum + blended.sum::<f64>()
    }

    /// `shares` is indexed by size, from 0 to n/2.
    pub(crate) fn values(&self, shares: &[f64]) -> Vec<f64> {
        let mut values = self.linear.values(shares);
        add_scaled(&mut values, 1.0, &self.teams.values(shares));
        add_scaled(&mut values, 1.0, &self.curvature.values(&self.linear, shares));
        values.iter_mut().for_each(|value| *value *= self.weight_left());
        for (weight, model) in &self.thresholds {
            add_scaled(&mut values, *weight, &model.values(shares));
        }
        values
    }

    fn weight_left(&self) -> f64 {
        1.0 - self.thresholds.iter().map(|(weight, _)| weight).sum::<f64>()
    }
}

/// The variance, by size, of what a quick fit leaves unexplained.
pub(crate) fn residual_variance(hints: &Hints, rows: &[Row], odd: &[f64]) -> Vec<f64> {
    Linear::fit(hints, &hints.single, rows, odd).noise
}
