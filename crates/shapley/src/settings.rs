//! What a caller may choose, and the checks on it.

use std::fmt;
use std::str::FromStr;

use core_compute::Device;
use serde::{Deserialize, Serialize};

use crate::{Calibration, Error};

/// The most players in one game.
pub const MAX_PLAYERS: usize = 100_000;

/// The largest magnitude of a utility. Fourth powers of it must stay finite.
pub(crate) const MAX_UTILITY: f64 = 1e60;

/// How to value a game. Start from [`Settings::default`] and set the fields that matter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The estimator. Default: [`Method::Auto`].
    pub method: Method,
    /// The hard cap on distinct coalitions evaluated, the empty and the full one included.
    ///
    /// By default it is 100 a player, raised to cover enumeration when that takes at most 2^15
    /// calls under [`Method::Auto`] or 2^20 under [`Method::Exact`], and lowered to what fits in 4 GiB.
    pub calls: Option<usize>,
    /// Results depend on this alone, never on threads or batch sizes. Default: 0.
    pub seed: u64,
    /// The two-sided miss rate of each interval. Default: 0.05.
    pub alpha: f64,
    /// Each player's place in a pipeline, lowest first. A player is valued within its layer, with
    /// all earlier layers present and all later ones absent. Default: one layer.
    pub layers: Option<Vec<usize>>,
    /// The utility of the empty coalition, if known. It is then not asked for, and costs no call.
    pub empty_value: Option<f64>,
    /// The most coalitions handed to the game at once. Default: 256.
    pub batch: usize,
    /// How intervals are made. Default: [`Intervals::Sampled`].
    pub intervals: Intervals,
    /// When to stop before the cap. Default: [`Stop::AtCap`].
    pub stop: Stop,
    /// How S3Val spreads calls over coalition sizes. Default: [`Allocation::Pilot`].
    pub allocation: Allocation,
    /// Each player's type: a grouping, as in `groups`, that also picks the player's residuals in a
    /// conformal [`Calibration`]. Default: all of type 0.
    pub types: Option<Vec<usize>>,
    /// Groupings of the players, such as domain, redundancy cluster or risk: each holds a label
    /// per player. They are hints to S3Val's surrogate, and wrong ones cause no bias.
    pub groups: Vec<Vec<usize>>,
    /// Numeric hints of the same kind, such as volume or one coordinate of a centroid: each holds
    /// a number per player.
    pub sketches: Vec<Vec<f64>>,
    /// Payment is taken to follow `value − caution × std_error`, by [`Stop::StableTop`] and
    /// [`Allocation::Adaptive`]. Default: 0.75.
    pub caution: f64,
    /// The α and β of [`Method::BetaShapley`]. A larger α favours small coalitions, and (1, 1) gives
    /// the Shapley value. Default: (16, 1).
    pub beta: (f64, f64),
    /// Where marginals are summed. Default: the CPU, which alone works in f64, as money needs.
    pub device: Device,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            calls: None,
            seed: 0,
            alpha: 0.05,
            layers: None,
            empty_value: None,
            batch: 256,
            intervals: Intervals::Sampled,
            stop: Stop::AtCap,
            allocation: Allocation::Pilot,
            types: None,
            groups: Vec::new(),
            sketches: Vec::new(),
            caution: 0.75,
            beta: (16.0, 1.0),
            device: Device::cpu(),
        }
    }
}

/// An estimator. Each enumerates, and so is exact, when the cap covers every coalition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "&'static str", try_from = "String")]
#[non_exhaustive]
pub enum Method {
    /// `auto`: exact if the cap allows, else S3Val, else (below about 3n calls) permutation.
    #[default]
    Auto,
    /// `exact`: enumeration of all 2^n coalitions.
    Exact,
    /// `s3val`: paired sampling by size, with a cross-fitted surrogate as control variate.
    S3Val,
    /// `permutation`: the mean marginal over random orders, also called FL-Shapley.
    Permutation,
    /// `leave-one-out`: each player's marginal to all the others. Not a Shapley value.
    LeaveOneOut,
    /// `shapley-ucb`: marginals sampled for the players with the highest upper bounds. Biased.
    ShapleyUcb,
    /// `kernel-shap`: constrained least squares on paired coalitions from the Shapley kernel.
    KernelShap,
    /// `banzhaf`: the mean marginal over all coalitions, equally weighted. Not a Shapley value.
    Banzhaf,
    /// `beta-shapley`: marginals weighted by coalition size, as [`Settings::beta`] says. Not a Shapley value.
    BetaShapley,
}

impl Method {
    /// Every method.
    pub const ALL: &[Self] = &[
        Self::Auto,
        Self::Exact,
        Self::S3Val,
        Self::Permutation,
        Self::LeaveOneOut,
        Self::ShapleyUcb,
        Self::KernelShap,
        Self::Banzhaf,
        Self::BetaShapley,
    ];

    /// The name that [`FromStr`] reads.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Exact => "exact",
            Self::S3Val => "s3val",
            Self::Permutation => "permutation",
            Self::LeaveOneOut => "leave-one-out",
            Self::ShapleyUcb => "shapley-ucb",
            Self::KernelShap => "kernel-shap",
            Self::Banzhaf => "banzhaf",
            Self::BetaShapley => "beta-shapley",
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|method| method.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|method| method.name()).collect();
            Error::setting("method", format!("is {name:?}; choose one of {}", names.join(", ")))
        })
    }
}

impl TryFrom<String> for Method {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

impl From<Method> for &'static str {
    fn from(method: Method) -> Self {
        method.name()
    }
}

/// How to put an interval round each estimate.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Intervals {
    /// From the spread of the sample.
    Sampled,
    /// Split-conformal: the estimate ± a quantile of the errors on exactly solved markets.
    /// The errors are those at the cap, so it needs [`Stop::AtCap`].
    Conformal(Calibration),
    /// A bound that holds for every game whose utilities lie in this range, under any [`Stop`].
    /// A utility outside it is an error. For S3Val and permutation sampling.
    DistributionFree {
        /// The least possible utility.
        low: f64,
        /// The greatest possible utility.
        high: f64,
    },
}

/// When to stop. The rule is checked at 10 calls a player, and then each time calls grow by half.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Stop {
    /// Spend the whole cap. Only then are estimates exactly unbiased.
    AtCap,
    /// Stop once `upper − lower` is at most this for every player.
    Width(f64),
    /// Stop once the `k` best-paid players are the same, and none of their shares of the money has
    /// moved by more than `tolerance` of itself, at `checks` checks in a row.
    StableTop {
        /// How many players to watch.
        k: usize,
        /// The relative change in a share that still counts as stable, such as 0.05.
        tolerance: f64,
        /// How many stable checks in a row end the run.
        checks: usize,
    },
}

/// How S3Val spreads its calls over coalition sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Allocation {
    /// By a rule that ignores the utilities. Unbiased.
    Fixed,
    /// From about 20 calls a player, towards the sizes where the first sixteenth of the calls were
    /// hardest to predict. Those calls then stand for themselves alone, so it stays unbiased.
    Pilot,
    /// In batches, towards the sizes that most widen the intervals that are wide or near the
    /// payment boundary. Every call both steers and counts, so it is not exactly unbiased.
    Adaptive,
}

impl Settings {
    /// The least and the greatest utility allowed. A game that stores its answers can check them
    /// against these first.
    pub fn utility_range(&self) -> (f64, f64) {
        match self.intervals {
            Intervals::DistributionFree { low, high } => (low, high),
            _ => (-MAX_UTILITY, MAX_UTILITY),
        }
    }

    pub(crate) fn check(&self, players: usize) -> Result<(), Error> {
        fn expect(ok: bool, name: &'static str, is: impl fmt::Debug, rule: &str) -> Checked {
            ok.then_some(()).ok_or_else(|| Error::setting(name, format!("is {is:?}; {rule}")))
        }
        type Checked = Result<(), Error>;

        let rule = format!("it must be from 1 to {MAX_PLAYERS}");
        expect((1..=MAX_PLAYERS).contains(&players), "players", players, &rule)?;
        let rule = "it must be at least 1e-12 and below 1, such as 0.05";
        expect((1e-12..1.0).contains(&self.alpha), "alpha", self.alpha, rule)?;
        expect(self.batch > 0, "batch", self.batch, "it must be at least 1")?;
        let ok = (0.0..f64::INFINITY).contains(&self.caution);
        expect(ok, "caution", self.caution, "it must be 0 or more")?;

        let ok = [self.beta.0, self.beta.1].iter().all(|own| (1e-3..=1e6).contains(own));
        expect(ok, "beta", self.beta, "both must be from 0.001 to a million, such as (16, 1)")?;

        let (low, high) = self.utility_range();
        let ok = -MAX_UTILITY <= low && low < high && high <= MAX_UTILITY;
        expect(ok, "intervals", low..=high, "the utility range must be finite, low to high")?;
        if let Some(empty) = self.empty_value {
            let rule = format!("it must be a number from {low:?} to {high:?}");
            expect((low..=high).contains(&empty), "empty_value", empty, &rule)?;
        }
        match self.stop {
            Stop::AtCap => {}
            Stop::Width(width) => expect(width > 0.0, "stop", self.stop, "it must be above 0")?,
            Stop::StableTop { k, tolerance, checks } => {
                let rule = "k and checks must be at least 1, and tolerance 0 or more";
                expect(k > 0 && checks > 0 && tolerance >= 0.0, "stop", self.stop, rule)?;
            }
        }

        let mut lists = (self.layers.iter().map(|list| ("layers", list.len())))
            .chain(self.types.iter().map(|list| ("types", list.len())))
            .chain(self.groups.iter().map(|list| ("groups", list.len())))
            .chain(self.sketches.iter().map(|list| ("sketches", list.len())));
        if let Some((name, len)) = lists.find(|&(_, len)| len != players) {
            let problem = format!("has {len} entries for {players} players; give one for each");
            return Err(Error::setting(name, problem));
        }
        match self.sketches.iter().flatten().find(|x| x.is_nan() || x.abs() > MAX_UTILITY) {
            Some(x) => Err(Error::setting("sketches", format!("holds {x:?}; give finite numbers"))),
            None => Ok(()),
        }
    }
}
