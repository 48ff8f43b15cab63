//! Seed streams: every unit of work derives its own generator, so results depend on the seed alone
//! and never on threads or on the order in which work is done.

use rand::SeedableRng;

/// The generator behind every stream. Its output is the same on every platform and release.
pub type Stream = rand_chacha::ChaCha8Rng;

/// A node in a tree of seeds.
///
/// ```
/// use core_compute::Seed;
///
/// let step = Seed::new(1).named("rollout").at(7);
/// assert_eq!(step.at(0), Seed::new(1).named("rollout").at(7).at(0));
/// assert_ne!(step.at(0), step.at(1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Seed(u64);

impl Seed {
    /// The root for a seed that a user chose.
    pub const fn new(seed: u64) -> Self {
        Self(mix(seed))
    }

    /// The child for the `index`-th unit of work: a step, a group, a batch.
    #[must_use]
    pub const fn at(self, index: u64) -> Self {
        Self(mix(self.0 ^ mix(!index)))
    }

    /// The child for a purpose or a piece of content.
    #[must_use]
    pub fn named(self, name: impl AsRef<[u8]>) -> Self {
        let name = name.as_ref();
        let start = Self(mix(self.0)).at(name.len() as u64);
        name.iter().fold(start, |seed, &byte| seed.at(byte.into()))
    }

    /// This node as 64 well-mixed bits. Not a cryptographic hash.
    pub const fn bits(self) -> u64 {
        self.0
    }

    /// A seed drawn from this one, whose [`bits`](Self::bits) leave `remainder` when divided by
    /// `divisor`. They are below `2³⁰ + divisor`, so that a 31-bit seed can keep that remainder.
    #[must_use]
    pub const fn with_remainder(self, remainder: u64, divisor: u64) -> Self {
        Self((self.0 >> 34) / divisor * divisor + remainder)
    }

    /// The start of this node's stream.
    pub fn stream(self) -> Stream {
        Stream::seed_from_u64(self.0)
    }
}

/// One step of SplitMix64: a bijection in which every input bit moves every output bit.
const fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn mix_is_splitmix64() {
        assert_eq!(mix(0), 0xe220_a839_7b1d_cdaf);
    }

    #[test]
    fn distinct_paths_give_distinct_seeds() {
        let grid = (0..20).flat_map(|a| (0..20).flat_map(move |b| (0..20).map(move |c| (a, b, c))));
        let mut seeds: HashSet<_> = grid.map(|(a, b, c)| Seed::new(a).at(b).at(c)).collect();
        let root = Seed::new(0);
        seeds.extend([root, root.named(""), root.named("ab"), root.named("a").named("b")]);
        assert_eq!(seeds.len(), 8004);
    }
}
