//! The counting behind [`TopK::values`](super::TopK::values).
//!
//! Keep each player's best gold passage, and call those players g₁, g₂, … best first. A query is
//! won *through* gⱼ when gⱼ is present, g₁ … gⱼ₋₁ are absent, and at most K passages of other
//! present players lie above its gold, where K is k − 1 less gⱼ's own passages above it. These
//! cases are disjoint, so their Shapley values add.
//!
//! In one case, a *blocker* is any other player with c ≥ 1 passages above the gold, and M counts
//! the players that matter: the blockers and g₁ … gⱼ. N(r, t) counts the sets of r blockers that
//! hold t such passages, and w(r) = 1 / (M·C(M − 1, r)) is the Shapley weight of r predecessors.
//!
//! | Player | Gets |
//! |---|---|
//! | gⱼ | + Σ w(r)·N(r, t) over t ≤ K |
//! | each earlier g | − Σ w(r + 1)·N(r, t) over t ≤ K |
//! | a blocker | − Σ w(r + 1)·N′(r, t) over K − c < t ≤ K, where N′ omits that blocker |
//!
//! With layers, the passages of earlier layers are always present, and lower K. A gold one among
//! them makes a last case with no gⱼ, in which w(r) takes the place of w(r + 1).
//!
//! N is stored divided by Mʳ and w multiplied by it, which keeps both in range for any M. Every
//! sum has terms of one sign, so nothing cancels.

use std::cmp::Ordering;

use super::Ranking;

/// Hands `credit` the parts of each player's value in one query, for the players whose `place` is
/// `Equal`. Those at `Less` are always present, and those at `Greater` never.
///
/// `above` counts each player's passages above the current rank. It is all zero between calls.
pub(super) fn credit_layer(
    ranking: &Ranking,
    k: usize,
    above: &mut [usize],
    place: impl Fn(usize) -> Ordering,
    credit: &mut impl FnMut(usize, f64),
) {
    let (mut earlier, mut blockers) = (Vec::new(), Vec::new());
    let mut golds = ranking.golds.iter().peekable();
    let mut free = k;
    for (rank, owner) in ranking.owners.iter().map(|&owner| owner as usize).enumerate() {
        let (place, is_gold) = (place(owner), golds.next_if_eq(&&rank).is_some());
        let is_case = is_gold && place.is_le() && !earlier.contains(&owner);
        if is_case {
            blockers.retain(|&blocker| blocker != owner);
            if let Some(room) = (free - 1).checked_sub(above[owner]) {
                let class = |blocker: usize| above[blocker].min(room + 1);
                let classes = blockers.iter().map(|&blocker| class(blocker));
                let shares = Shares::of(room, place.is_eq(), earlier.len(), classes);
                if place.is_eq() {
                    credit(owner, shares.winner);
                }
                earlier.iter().for_each(|&player| credit(player, -shares.earlier));
                blockers.iter().for_each(|&player| credit(player, -shares.blocker[class(player)]));
            }
        }
        match place {
            Ordering::Less if is_gold || free == 1 => break,
            Ordering::Less => free -= 1,
            Ordering::Equal => {
                if is_case {
                    earlier.push(owner);
                } else if above[owner] == 0 {
                    blockers.push(owner);
                }
                above[owner] += 1;
            }
            Ordering::Greater => {}
        }
    }
    earlier.iter().chain(&blockers).for_each(|&player| above[player] = 0);
}

/// The three rows of the table above, without their signs.
struct Shares {
    winner: f64,
    earlier: f64,
    /// By the blocker's class c, its passage count capped at K + 1.
    blocker: Vec<f64>,
}

impl Shares {
    fn of(
        room: usize,
        has_winner: bool,
        earlier: usize,
        blocker_classes: impl Iterator<Item = usize>,
    ) -> Self {
        let mut class_sizes = vec![0; room + 2];
        blocker_classes.for_each(|class| class_sizes[class] += 1);
        let classes: Vec<usize> = (1..=room + 1).filter(|&class| class_sizes[class] > 0).collect();
        let players =
            (usize::from(has_winner) + earlier + class_sizes.iter().sum::<usize>()).max(1);
        let scale = 1.0 / players as f64;
        let w = scaled_weights(players, room + 2);
        let (loss_scale, loss_w) = if has_winner { (scale, &w[1..]) } else { (1.0, &w[..]) };

        // One blocker of each class is held back, so that each N′ is a product and not a quotient.
        let held_back = (classes.iter())
            .fold(Counts::one(room, scale), |counts, &c| counts.with(c, class_sizes[c] - 1));
        let mut blocker = vec![0.0; room + 2];
        held_back.for_each_omitted(&classes, &mut |class, counts| {
            blocker[class] = loss_scale * counts.weighted_sum(loss_w, room + 1 - class);
        });
        let all = held_back.with_one_of_each(&classes);
        Self {
            winner: all.weighted_sum(&w, 0),
            earlier: loss_scale * all.weighted_sum(loss_w, 0),
            blocker,
        }
    }
}

/// w(r)·Mʳ for r below `count`, which is 0 from r = M on.
fn scaled_weights(players: usize, count: usize) -> Vec<f64> {
    let m = players as f64;
    let mut weights = vec![0.0; count];
    weights[0] = 1.0 / m;
    for r in 1..count.min(players) {
        weights[r] = weights[r - 1] * m * r as f64 / (m - r as f64);
    }
    weights
}

/// N(r, t)/Mʳ for r ≤ t ≤ K: the coefficients of Π (1 + x·yᶜ/M) over a set of blockers.
#[derive(Clone)]
struct Counts {
    room: usize,
    scale: f64,
    /// Row t, column r.
    cells: Vec<f64>,
}

impl Counts {
    fn one(room: usize, scale: f64) -> Self {
        let mut cells = vec![0.0; (room + 1) * (room + 1)];
        cells[0] = 1.0;
        Self { room, scale, cells }
    }

    /// After adding `members` blockers of one `class`, by the binomial theorem.
    fn with(mut self, class: usize, members: usize) -> Self {
        let width = self.room + 1;
        // Rows are read from the last to the first, so none is read after it was added to.
        for t in (0..width).rev() {
            for r in 0..=t {
                let mut term = self.cells[t * width + r];
                if term == 0.0 {
                    continue;
                }
                for taken in 1..=members.min((self.room - t) / class) {
                    term *= self.scale * (members - taken + 1) as f64 / taken as f64;
                    self.cells[(t + taken * class) * width + r + taken] += term;
                }
            }
        }
        self
    }

    fn with_one_of_each(&self, classes: &[usize]) -> Self {
        classes.iter().fold(self.clone(), |counts, &class| counts.with(class, 1))
    }

    /// Visits each class with one blocker of every other class added, by divide and conquer.
    fn for_each_omitted(&self, classes: &[usize], visit: &mut impl FnMut(usize, &Self)) {
        match classes {
            [] => {}
            [class] => visit(*class, self),
            _ => {
                let (left, right) = classes.split_at(classes.len() / 2);
                self.with_one_of_each(right).for_each_omitted(left, visit);
                self.with_one_of_each(left).for_each_omitted(right, visit);
            }
        }
    }

    /// Σ weights(r)·N(r, t) over t ≥ `least`.
    fn weighted_sum(&self, weights: &[f64], least: usize) -> f64 {
        let rows = self.cells.chunks(self.room + 1).skip(least);
        rows.flat_map(|row| row.iter().zip(weights).map(|(count, weight)| count * weight)).sum()
    }
}
