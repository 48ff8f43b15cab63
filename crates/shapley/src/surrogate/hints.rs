//! What is known of the players before any sampling: their utilities alone and when left out, and
//! the caller's groups and sketches. None of it is random, so every fold may use it.

use super::sizes::Sizes;
use crate::Settings;
use crate::algebra::{add_scaled, centred, dot};
use crate::oracle::{Layer, classes};

/// The most features kept. Each costs about as much as a few more rows.
const MAX_FEATURES: usize = 128;

/// The most tiers of strong players that are tried as teams, for each end.
const MAX_TIERS: usize = 16;

pub(crate) struct Hints {
    sizes: Sizes,
    /// The odd part of the utility at each player alone.
    pub(super) single: Vec<f64>,
    /// Orthonormal vectors over the players, each summing to 0, along which effects may be large.
    /// Those of one family share a prior variance.
    pub(super) families: Vec<Vec<Vec<f64>>>,
    /// Sets of players that may well act as teams.
    pub(super) suspects: Vec<Vec<usize>>,
}

impl Hints {
    /// `ends` holds, for each player, the utility of it alone and of all but it.
    pub(crate) fn new(ends: &[[f64; 2]], layer: &Layer, settings: &Settings) -> Self {
        let n = ends.len();
        let alone = centred(ends.iter().map(|[alone, _]| *alone).collect());
        let missed = centred(ends.iter().map(|[_, without]| -without).collect());
        let mut hints = Self {
            sizes: Sizes::new(n),
            single: ends.iter().map(|[alone, without]| (alone - without) / 2.0).collect(),
            families: Vec::new(),
            suspects: [tiers(&alone), tiers(&missed)].concat(),
        };

        hints.add_family([alone]);
        hints.add_family([missed]);
        hints.add_family(settings.sketches.iter().map(|sketch| layer.select(sketch)));
        for labels in settings.types.iter().chain(&settings.groups) {
            let mut groups = classes(&layer.select(labels));
            groups.retain(|group| (2..n).contains(&group.len()));
            groups.sort_by_key(|group| n - group.len());
            hints.add_family(groups.iter().map(|group| {
                let mut indicator = vec![0.0; n];
                group.iter().for_each(|&player| indicator[player] = 1.0);
                indicator
            }));
            hints.suspects.extend(groups.into_iter().take(MAX_FEATURES));
        }
        hints
    }

    pub(crate) fn players(&self) -> usize {
        self.sizes.players
    }

    pub(crate) fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    /// Adds what is new in `features`, by Gram–Schmidt, and leaves half the dimensions free.
    fn add_family(&mut self, features: impl IntoIterator<Item = Vec<f64>>) {
        let used = self.families.iter().flatten().count();
        let room = MAX_FEATURES.min(self.players() / 2) - used;
        let mut family: Vec<Vec<f64>> = Vec::new();
        for feature in features {
            if family.len() == room {
                break;
            }
            let (before, mut feature) = (dot(&feature, &feature), centred(feature));
            for earlier in self.families.iter().flatten().chain(&family) {
                let overlap = dot(&feature, earlier);
                add_scaled(&mut feature, -overlap, earlier);
            }
            let after = dot(&feature, &feature);
            if after.is_normal() && after > 1e-12 * before {
                family.push(feature.iter().map(|x| x / after.sqrt()).collect());
            }
        }
        if !family.is_empty() {
            self.families.push(family);
        }
    }
}

/// The players above each of the widest gaps in `scores`. Strong players tend to stand in for
/// one another.
fn tiers(scores: &[f64]) -> Vec<Vec<usize>> {
    let mut best: Vec<usize> = (0..scores.len()).collect();
    best.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let gap = |cut: usize| scores[best[cut - 1]] - scores[best[cut]];
    let mut cuts: Vec<usize> = (3..best.len()).filter(|&cut| gap(cut) > 0.0).collect();
    cuts.sort_by(|&a, &b| gap(b).total_cmp(&gap(a)));
    cuts.into_iter().take(MAX_TIERS).map(|cut| best[..cut].to_vec()).collect()
}
