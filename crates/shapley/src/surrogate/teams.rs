//! Teams: sets of players who matter together.
//!
//! "All of T are present" and "any of T is present" have the same odd part, up to scale:
//! `g_T(S) = [T ⊆ S] − [T misses S]`. So one kind of term serves complements and substitutes.
//!
//! A team is chosen and weighed by its *pure* part: g_T less its mean and its linear projection at
//! each size. The linear model cannot mimic that part, so the two fits barely disturb each other.

use std::collections::BTreeMap;

use super::linear::Linear;
use super::search::Search;
use super::sizes::Sizes;
use super::{Hints, Row};
use crate::algebra::binomial;
use crate::coalition::mask;

/// The most teams kept. Choosing k of them takes about 3k² passes over a column of the rows.
const MAX_TEAMS: usize = 48;

/// The squared t statistic that a team must reach if it was named beforehand.
const BAR: f64 = 6.0;

#[derive(Clone)]
pub(super) struct Team {
    pub(super) members: Vec<usize>,
    words: Vec<u64>,
}

impl Team {
    pub(super) fn new(players: usize, mut members: Vec<usize>) -> Self {
        members.sort_unstable();
        Self { words: mask(players, members.iter().copied()), members }
    }

    /// How many of the team are in the row.
    #[inline]
    pub(super) fn present(&self, row: Row) -> usize {
        if self.members.len() < 3 * self.words.len() {
            return self.members.iter().filter(|&&player| row.members.contains(player)).count();
        }
        let both = self.words.iter().zip(row.members.words());
        both.map(|(team, row)| (team & row).count_ones() as usize).sum()
    }

    /// g_T, given how many are present.
    #[inline]
    fn term(&self, present: usize) -> f64 {
        f64::from(i8::from(present == self.members.len()) - i8::from(present == 0))
    }
}

/// The moments of g_T over the coalitions of one size.
pub(super) struct Moments {
    mean: f64,
    /// With the number of the team present.
    covariance: f64,
    /// Of the regression on that number.
    slope: f64,
    /// The variance of the pure part.
    pub(super) pure: f64,
}

impl Moments {
    /// For a team of `k` of `n` players, at each size from 0 to n/2.
    pub(super) fn by_size(n: usize, k: usize) -> Vec<Self> {
        // The chance that a coalition of each size holds the whole team.
        let mut holds = vec![0.0; n + 1];
        holds[n] = 1.0;
        (k..n).rev().for_each(|s| holds[s] = holds[s + 1] * (s + 1 - k) as f64 / (s + 1) as f64);
        let at = |s: usize| {
            let (all, none, p, k) = (holds[s], holds[n - s], s as f64 / n as f64, k as f64);
            let covariance = all * k * (1.0 - p) + none * k * p;
            let variance = k * p * (1.0 - p) * (n as f64 - k) / (n - 1) as f64;
            let (mean, slope) = (all - none, if s > 0 { covariance / variance } else { 0.0 });
            Self { mean, covariance, slope, pure: all + none - mean * mean - slope * covariance }
        };
        (0..=n / 2).map(at).collect()
    }
}

/// A weighted sum of teams' terms.
pub(super) struct Teams {
    players: usize,
    terms: Vec<(f64, Team)>,
}

impl Teams {
    pub(super) fn none(players: usize) -> Self {
        Self { players, terms: Vec::new() }
    }

    pub(super) fn predict(&self, row: Row) -> f64 {
        self.terms.iter().map(|(weight, team)| weight * team.term(team.present(row))).sum()
    }

    /// The deviance that as many teams would seem to save by chance.
    pub(super) fn cost(&self) -> f64 {
        8.0 * self.terms.len() as f64
    }

    /// What is left of the odd part at each player alone.
    pub(super) fn taken_from(&self, single: &[f64]) -> Vec<f64> {
        let total: f64 = self.terms.iter().map(|(weight, _)| weight).sum();
        let mut rest: Vec<f64> = single.iter().map(|y| y + total).collect();
        for (weight, team) in &self.terms {
            team.members.iter().for_each(|&player| rest[player] -= weight);
        }
        rest
    }

    /// By symmetry, a team's members share its covariance with their number equally, and the
    /// others share the opposite.
    pub(super) fn values(&self, shares: &[f64]) -> Vec<f64> {
        let n = self.players;
        let mut values = vec![0.0; n];
        for (weight, team) in &self.terms {
            let k = team.members.len();
            let moments = Moments::by_size(n, k);
            let part =
                |s: usize| shares[s] * moments[s].covariance * n as f64 / (s * (n - s)) as f64;
            let total = weight * (1..shares.len()).map(part).sum::<f64>();
            let (member, other) = (total / k as f64, -total / (n - k) as f64);
            values.iter_mut().for_each(|value| *value += other);
            team.members.iter().for_each(|&player| values[player] += member - other);
        }
        values
    }

    /// Chooses teams afresh, from these, the suspects and what a search of the residuals finds.
    /// Gives `None` if they explain no more than these.
    pub(super) fn improved(&self, hints: &Hints, rows: &[Row], linear: &Linear) -> Option<Self> {
        let (n, most) = (self.players, MAX_TEAMS.min(rows.len() / 6));
        if most == 0 || !linear.has_noise() {
            return None;
        }
        // Columns and target are both near 1 whatever the utility's unit, so that f32 holds them.
        let unit = linear.noise[2].sqrt();
        let scale: Vec<f64> = linear.noise.iter().map(|noise| unit / noise.sqrt()).collect();
        let residuals =
            rows.iter().zip(&linear.residuals).map(|(row, r)| r / unit * scale[row.size]);
        let mut target: Vec<f32> = residuals.map(|r| r as f32).collect();
        let before = dot(&target, &target);

        // A team that a search found must stand out from all those that it might have found.
        let among = |rivals: f64| BAR + 1.25 * rivals.ln();
        let search = Search::new(hints.sizes(), rows, &linear.residuals, &linear.noise);
        let mut bars = BTreeMap::new();
        let near = self.terms.iter().flat_map(|(_, team)| search.neighbours(team));
        let fresh = search.fresh().into_iter().map(|members| (binomial(n, members.len()), members));
        let searched = fresh.chain(near.map(|members| ((4 * n) as f64, members)));
        let searched = searched.map(|(rivals, members)| (members, among(rivals)));
        let kept = self.terms.iter().map(|(_, team)| &team.members);
        let trusted = kept.chain(&hints.suspects).map(|members| (members.clone(), BAR));
        for (members, bar) in searched.chain(trusted).filter(|(m, _)| (3..n).contains(&m.len())) {
            bars.insert(Team::new(n, members).members, bar);
        }
        let candidate = |(members, bar)| {
            Candidate::new(Team::new(n, members), bar, hints.sizes(), rows, &scale)
        };
        let pool: Vec<Candidate> = bars.into_iter().map(candidate).collect();
        for (weight, team) in &self.terms {
            let same = pool.iter().filter(|candidate| candidate.team.members == team.members);
            same.for_each(|candidate| {
                add_scaled(&mut target, (weight / unit) as f32, &candidate.column)
            });
        }

        let mut terms = select(pool, &mut target, most);
        terms.iter_mut().for_each(|(weight, _)| *weight *= unit);
        let left = dot(&target, &target) / before;
        (left < 0.97 && !terms.is_empty()).then_some(Self { players: n, terms })
    }
}

struct Candidate {
    team: Team,
    /// The squared t statistic that it must reach.
    bar: f32,
    /// The pure part on each row, over that row's noise.
    column: Vec<f32>,
    /// Its overlap with each chosen direction.
    overlaps: Vec<f32>,
    /// Its squared length, and its product with the target, apart from those directions.
    length: f32,
    product: f32,
}

impl Candidate {
    fn new(team: Team, bar: f64, sizes: &Sizes, rows: &[Row], scale: &[f64]) -> Self {
        let k = team.members.len();
        let moments = Moments::by_size(sizes.players, k);
        let mut column = Vec::with_capacity(rows.len());
        for same in rows.chunk_by(|a, b| a.size == b.size) {
            let (s, Moments { mean, slope, .. }) = (same[0].size, &moments[same[0].size]);
            let offset = mean - slope * k as f64 * sizes.density(s);
            let pure = |present| (team.term(present) - offset - slope * present as f64) * scale[s];
            column.extend(same.iter().map(|&row| pure(team.present(row)) as f32));
        }
        let length = dot(&column, &column);
        Self { team, bar: bar as f32, column, overlaps: Vec::new(), length, product: 0.0 }
    }

    fn gain(&self) -> f32 {
        self.product * self.product / self.length
    }
}

/// Forward selection by orthogonal least squares. `target` is left holding the residuals.
fn select(mut pool: Vec<Candidate>, target: &mut [f32], most: usize) -> Vec<(f64, Team)> {
    pool.iter_mut().for_each(|candidate| candidate.product = dot(&candidate.column, target));
    let mut chosen: Vec<Candidate> = Vec::new();
    while chosen.len() < most {
        let independent =
            |c: &Candidate| c.length > 1e-4 * (c.length + dot(&c.overlaps, &c.overlaps));
        pool.retain(independent);
        let noise = dot(target, target) / target.len() as f32;
        let hopeful = (0..pool.len()).filter(|&at| pool[at].gain() > pool[at].bar * noise);
        let Some(best) = hopeful.max_by(|&a, &b| pool[a].gain().total_cmp(&pool[b].gain())) else {
            break;
        };
        let mut pick = pool.swap_remove(best);
        for (earlier, overlap) in chosen.iter().zip(&pick.overlaps) {
            add_scaled(&mut pick.column, -overlap, &earlier.column);
        }
        // With the sandwich variance, a term that rests on a few outlying rows is not significant.
        let sandwich: f32 = pick.column.iter().zip(&*target).map(|(x, r)| (x * r).powi(2)).sum();
        if pick.product.powi(2) < 0.5 * pick.bar * sandwich {
            continue;
        }
        let norm = pick.length.sqrt();
        pick.column.iter_mut().for_each(|x| *x /= norm);
        pick.product /= norm;
        add_scaled(target, -pick.product, &pick.column);
        for other in &mut pool {
            let overlap = dot(&other.column, &pick.column);
            other.overlaps.push(overlap);
            other.length -= overlap * overlap;
            other.product -= overlap * pick.product;
        }
        chosen.push(pick);
    }

    // Back-substitution turns the directions' weights into the teams'.
    let mut terms = Vec::new();
    while let Some(last) = chosen.pop() {
        let weight = last.product / last.length.sqrt();
        chosen
            .iter_mut()
            .zip(&last.overlaps)
            .for_each(|(c, overlap)| c.product -= weight * overlap);
        terms.push((f64::from(weight), last.team));
    }
    terms
}

/// Selection is bound by memory traffic, and the next search corrects rounding, so it is in f32.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        (0..16).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

fn add_scaled(total: &mut [f32], scale: f32, part: &[f32]) {
    total.iter_mut().zip(part).for_each(|(total, part)| *total += scale * part);
}
