//! A greedy search of the residuals for sets of players that may be teams.

use super::Row;
use super::sizes::Sizes;
use super::teams::{Moments, Team};

/// Past this many players, the table of pairs would cost more than it finds.
const MAX_PAIRED_PLAYERS: usize = 1024;

/// With fewer rows a player than this, a search finds mostly noise.
const LEAST_ROWS: usize = 8;

/// How many pairs are grown into teams in one search.
const SEEDS: usize = 16;

/// The most members that a pair is grown to.
const MAX_GROWN: usize = 32;

pub(super) struct Search<'a> {
    sizes: &'a Sizes,
    rows: &'a [Row<'a>],
    /// Each row's residual over its noise.
    scores: Vec<f64>,
    /// By number of members: the variance of a team's score if it is no team.
    chance: Vec<f64>,
}

impl<'a> Search<'a> {
    pub(super) fn new(sizes: &'a Sizes, rows: &'a [Row], residuals: &[f64], noise: &[f64]) -> Self {
        let scores = rows.iter().zip(residuals).map(|(row, r)| r / noise[row.size]).collect();
        let mut precision = vec![0.0; sizes.len()];
        rows.iter().for_each(|row| precision[row.size] += 1.0 / noise[row.size]);
        let chance = (0..sizes.players.min(MAX_GROWN + 1)).map(|k| {
            let moments = Moments::by_size(sizes.players, k.max(1));
            moments
                .iter()
                .zip(&precision)
                .map(|(moments, precision)| moments.pure * precision)
                .sum()
        });
        Self { sizes, rows, scores, chance: chance.collect() }
    }

    /// Teams grown from the pairs that interact most.
    pub(super) fn fresh(&self) -> Vec<Vec<usize>> {
        let n = self.sizes.players;
        if n > MAX_PAIRED_PLAYERS || self.rows.len() < LEAST_ROWS * n {
            return Vec::new();
        }
        let mut pairs = self.interactions();
        let by_strength = |a: &(f64, _), b: &(f64, _)| b.0.abs().total_cmp(&a.0.abs());
        if pairs.len() > 16 * SEEDS {
            pairs.select_nth_unstable_by(16 * SEEDS, by_strength);
            pairs.truncate(16 * SEEDS);
        }
        pairs.sort_by(by_strength);

        let mut teams: Vec<Vec<usize>> = Vec::new();
        for (strength, pair) in pairs {
            if teams.len() < SEEDS
                && !teams.iter().any(|team| pair.iter().all(|i| team.contains(i)))
            {
                teams.push(self.grow(pair, -strength.signum()));
            }
        }
        teams
    }

    /// For each pair, the scores' product with `(1 − 2p)(x_i − p)(x_j − p)`, where p = s/n. That is
    /// how a team of positive weight shows in its pairs, with the sign turned.
    fn interactions(&self) -> Vec<(f64, [usize; 2])> {
        let n = self.sizes.players;
        let (mut both, mut one, mut neither) = (vec![0.0; n * n], vec![0.0; n], 0.0);
        // A row costs the square of its size and large ones tell little, so the work is bounded.
        let mut allowance = 32 * self.rows.iter().map(|row| row.size).sum::<usize>();
        let mut members = Vec::new();
        for (row, score) in self.rows.iter().zip(&self.scores) {
            let Some(left) = allowance.checked_sub(row.size * row.size) else { break };
            allowance = left;
            let p = self.sizes.density(row.size);
            let weight = (1.0 - 2.0 * p) * score;
            neither += weight * p * p;
            row.add_to(&mut one, weight * p);
            members.clear();
            row.members.members().for_each(|i| {
                members.iter().for_each(|j| both[i * n + j] += weight);
                members.push(i);
            });
        }
        let pairs = (0..n).flat_map(|i| (0..i).map(move |j| [i, j]));
        pairs.map(|[i, j]| (both[i * n + j] - one[i] - one[j] + neither, [i, j])).collect()
    }

    /// Adds the player that best raises `sign` times the score, for as long as that seems to help,
    /// and gives the most significant team on the way.
    fn grow(&self, pair: [usize; 2], sign: f64) -> Vec<usize> {
        let mut members = pair.to_vec();
        let mut reach = Reach::new(self, &Team::new(self.sizes.players, members.clone()));
        let mut best = (0.0, 3);
        while members.len() + 1 < self.chance.len() {
            let Some((score, player)) = reach.best(&members, |score| sign * score) else { break };
            members.push(player);
            let significance = score / self.chance[members.len()].sqrt();
            if significance > best.0 {
                best = (significance, members.len());
            } else if significance < 0.9 * best.0 || members.len() > best.1 + 2 {
                break;
            }
            reach.narrow(self, player);
        }
        members.truncate(best.1);
        members
    }

    /// The team with the one player more, and the one fewer, that would explain most.
    pub(super) fn neighbours(&self, team: &Team) -> [Vec<usize>; 2] {
        let (mut more, mut fewer) = (team.members.clone(), team.members.clone());
        more.extend(Reach::new(self, team).best(&team.members, f64::abs).map(|(_, player)| player));

        // Without a member, the term changes on the rows where that member alone was in the way.
        let mut change = vec![0.0_f64; team.members.len()];
        for (&row, score) in self.rows.iter().zip(&self.scores) {
            let odd_one =
                |inside| team.members.iter().position(|&i| row.members.contains(i) == inside);
            match team.present(row) {
                1 => odd_one(true).into_iter().for_each(|at| change[at] -= score),
                k if k + 1 == change.len() => {
                    odd_one(false).into_iter().for_each(|at| change[at] += score)
                }
                _ => {}
            }
        }
        let most = (0..change.len()).max_by(|&a, &b| change[a].abs().total_cmp(&change[b].abs()));
        fewer.swap_remove(most.unwrap_or(0));
        [more, fewer]
    }
}

/// The rows on which a team's term is not 0, and its score with each player more.
struct Reach {
    /// Each row's number, and whether it holds the whole team or none of it.
    rows: Vec<(usize, bool)>,
    /// For each player, the scores of the rows that hold it.
    held: Vec<f64>,
    /// The scores of the rows that hold none of the team.
    missed: f64,
}

impl Reach {
    fn new(search: &Search, team: &Team) -> Self {
        let mut reach =
            Self { rows: Vec::new(), held: vec![0.0; search.sizes.players], missed: 0.0 };
        for (at, (&row, &score)) in search.rows.iter().zip(&search.scores).enumerate() {
            let present = team.present(row);
            if present == 0 || present == team.members.len() {
                reach.rows.push((at, present > 0));
                row.add_to(&mut reach.held, score);
                reach.missed += if present == 0 { score } else { 0.0 };
            }
        }
        reach
    }

    /// The player outside `members` whose score is greatest by `measure`.
    fn best(&self, members: &[usize], measure: impl Fn(f64) -> f64) -> Option<(f64, usize)> {
        let mut best: Option<(f64, usize)> = None;
        for (player, held) in self.held.iter().enumerate() {
            let score = measure(held - self.missed);
            if best.is_none_or(|(top, _)| score > top) && !members.contains(&player) {
                best = Some((score, player));
            }
        }
        best
    }

    /// Lets `player` join the team.
    fn narrow(&mut self, search: &Search, player: usize) {
        self.rows.retain(|&(at, whole)| {
            let (row, score) = (search.rows[at], search.scores[at]);
            let stays = row.members.contains(player) == whole;
            if !stays {
                row.add_to(&mut self.held, -score);
                self.missed -= if whole { 0.0 } else { score };
            }
            stays
        });
    }
}
