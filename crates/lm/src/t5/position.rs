//! T5's relative positions: each head learns a bias for each bucket of distances.

use std::sync::Arc;

use super::POSITIONS;

/// The longest distance between two tokens.
pub(super) const REACH: usize = POSITIONS - 1;

#[derive(Clone, Copy)]
pub(super) struct Buckets {
    pub count: usize,
    /// Distances from here on share the last bucket.
    far: usize,
}

impl Buckets {
    pub(super) fn new(count: usize, far: usize) -> Result<Self, String> {
        if count < 4 || far <= count / 2 {
            return Err("relative_attention_num_buckets must be at least 4, and below twice \
                        relative_attention_max_distance"
                .into());
        }
        Ok(Self { count, far })
    }

    /// The bucket of a query that lies `distance` after its key. An encoder gives half of the
    /// buckets to each direction. Half of those hold one distance each, and the rest grow
    /// geometrically.
    fn of(self, distance: isize, both_ways: bool) -> usize {
        let count = if both_ways { self.count / 2 } else { self.count };
        let first = if both_ways && distance < 0 { count } else { 0 };
        let (distance, exact) = (distance.unsigned_abs(), count / 2);
        if distance < exact {
            return first + distance;
        }
        let share = (distance as f64 / exact as f64).log(self.far as f64 / exact as f64);
        // A distance on a boundary, such as 16, must not be rounded into the bucket below.
        first + (exact + (share * (count - exact) as f64 + 1e-9) as usize).min(count - 1)
    }

    /// Spreads `[buckets, heads]` over every distance, as `RelativeBias` wants it.
    pub(super) fn table(self, biases: &[f32], both_ways: bool) -> Arc<[f32]> {
        let (heads, reach) = (biases.len() / self.count, REACH as isize);
        let of_head = |head| (-reach..=reach).map(move |d| self.of(d, both_ways) * heads + head);
        (0..heads).flat_map(of_head).map(|index| biases[index]).collect()
    }
}
