//! What a valuation will cost, and how its cap is shared among layers.

use serde::Serialize;

use crate::coalition::width;
use crate::methods::{least_calls, proper_coalitions, usable_calls};
use crate::oracle::Layer;
use crate::{Allocation, Error, Intervals, Method, Settings, Stop};

/// The most memory that the record of evaluated coalitions may need.
const MAX_BYTES: usize = u32::MAX as usize;

/// What [`value`](crate::value) will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The method that will run; never [`Method::Auto`].
    pub method: Method,
    /// The most calls that it will make. Exact, S3Val and leave-one-out make just this many, unless
    /// stopped early; the others make fewer when they draw a coalition again.
    pub calls: usize,
}

/// Checks the settings and says what valuing a game of `players` would cost, without calling it.
pub fn plan(players: usize, settings: &Settings) -> Result<Plan, Error> {
    Ok(Budget::new(players, settings)?.plan())
}

/// A method, and the calls that each layer may spend on it.
pub(crate) struct Budget {
    pub(crate) method: Method,
    pub(crate) layers: Vec<Layer>,
    pub(crate) cap: usize,
    /// Calls for the empty coalition and for the end of each layer, which every method makes.
    ends: usize,
}

impl Budget {
    pub(crate) fn new(players: usize, settings: &Settings) -> Result<Self, Error> {
        settings.check(players)?;
        let layers = Layer::all(players, settings.layers.as_deref());
        let ends = layers.len() + usize::from(settings.empty_value.is_none());
        let needs = |method| {
            let within = layers.iter().map(|layer| least_calls(method, layer.members.len()));
            ends as f64 + within.sum::<f64>()
        };
        let enumerable = match settings.method {
            Method::Exact => 1 << 20,
            Method::Auto if needs(Method::Exact) <= f64::from(1 << 15) => 1 << 15,
            _ => 0,
        };
        let most = MAX_BYTES / (8 * width(players) + 40);
        let cap = settings.calls.unwrap_or(enumerable.max(100 * players).min(most));
        let fits = |method: &Method| needs(*method) <= cap as f64;
        let method = match settings.method {
            Method::Auto => {
                [Method::Exact, Method::S3Val].into_iter().find(fits).unwrap_or(Method::Permutation)
            }
            chosen => chosen,
        };
        if !fits(&method) {
            return Err(Error::TooFewCalls { method, players, needed: needs(method), cap });
        }
        check_guarantee(method, settings)?;

        let budget = Self { method, layers, cap: cap.min(2 * most), ends };
        if budget.plan().calls > most {
            let problem = format!("is {cap}; at most {most} fit in 4 GiB with {players} players");
            return Err(Error::setting("calls", problem));
        }
        Ok(budget)
    }

    fn plan(&self) -> Plan {
        let shares = self.layers.iter().zip(self.shares(self.cap));
        let within = shares.map(|(layer, n)| usable_calls(self.method, layer.members.len(), n));
        Plan { method: self.method, calls: within.fold(self.ends, usize::saturating_add) }
    }

    /// Each layer's part of `cap`: the same number a player, except that no layer gets less than
    /// the method needs or more than enumeration takes. No part shrinks as `cap` grows.
    pub(crate) fn shares(&self, cap: usize) -> Vec<usize> {
        let largest = self.layers.iter().map(|layer| layer.members.len()).max().unwrap_or(1);
        let at = |level: usize| {
            self.layers.iter().map(move |layer| {
                let n = layer.members.len();
                let even = (level as f64 * n as f64 / largest as f64).floor();
                even.clamp(least_calls(self.method, n), proper_coalitions(n)) as usize
            })
        };
        let (mut low, mut high) = (0, cap.saturating_mul(largest));
        while low < high {
            let level = high - (high - low) / 2;
            match at(level).fold(self.ends, usize::saturating_add) <= cap {
                true => low = level,
                false => high = level - 1,
            }
        }
        at(low).collect()
    }
}

/// Refuses a kind of interval where its guarantee would not hold.
fn check_guarantee(method: Method, settings: &Settings) -> Result<(), Error> {
    if matches!(settings.intervals, Intervals::Conformal(_)) && settings.stop != Stop::AtCap {
        let problem = "cannot be conformal with early stopping, since the calibration holds only \
                       at the cap; run to the cap, or choose another kind";
        return Err(Error::setting("intervals", problem));
    }
    let obstacle = match (&settings.intervals, method) {
        (Intervals::DistributionFree { .. }, Method::S3Val) => {
            (settings.allocation == Allocation::Adaptive).then_some("adaptive allocation")
        }
        (_, Method::Exact | Method::Permutation | Method::LeaveOneOut) => None,
        (Intervals::DistributionFree { .. }, other) => Some(other.name()),
        _ => None,
    };
    obstacle.map_or(Ok(()), |obstacle| {
        let remedy = "use permutation, or s3val with its default allocation";
        let problem = format!("cannot be distribution-free with {obstacle}; {remedy}");
        Err(Error::setting("intervals", problem))
    })
}
