//! The flags that choose an estimator, its intervals and when it stops.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use core_compute::Device;
use files::cli::Failure;
use serde::Deserialize;
use shapley::{Allocation, Calibration, Intervals, Method, Settings, Stop};

/// A share of the money counts as stable when it moves by less than this part of itself,
const STABLE_TOLERANCE: f64 = 0.05;
/// at this many checks in a row.
const STABLE_CHECKS: usize = 2;

#[derive(clap::Args)]
#[command(next_help_heading = "Estimator")]
pub(super) struct Estimator {
    /// The estimator. `auto` is exact if --calls allows, else S3Val, else permutation sampling
    #[arg(long, default_value = "auto")]
    #[arg(value_parser = PossibleValuesParser::new(Method::ALL.iter().map(|method| method.name()))
        .try_map(|name| name.parse::<Method>()))]
    method: Method,
    /// The most distinct coalitions to evaluate; by default all of them for up to 15 players, else
    /// 100 per player
    #[arg(long, value_name = "N")]
    calls: Option<usize>,
    /// The seed for sampling coalitions
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Each player's stage in a pipeline. A player is valued with earlier stages present and later
    /// ones absent
    #[arg(long, value_name = "1,1,2", value_delimiter = ',')]
    layers: Option<Vec<usize>>,
    /// The utility of the empty coalition, so that it need not be evaluated
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    empty_value: Option<f64>,
    /// A label for each player, such as its domain, as a hint to S3Val; may be repeated
    #[arg(long, value_name = "A,A,B")]
    groups: Vec<String>,
    /// A number for each player, such as its size, as a hint to S3Val; may be repeated
    #[arg(long, value_name = "X,Y,Z", value_parser = numbers, allow_hyphen_values = true)]
    sketch: Vec<Numbers>,
    /// Each player's type. This acts like --groups, and also gives each type its own width of
    /// conformal interval
    #[arg(long, value_name = "0,0,1", value_delimiter = ',')]
    types: Option<Vec<usize>>,
    /// The parameters of `beta-shapley`; by default 16,1, which favours small coalitions
    #[arg(long, value_name = "ALPHA,BETA", value_parser = numbers)]
    beta: Option<Numbers>,
    /// How S3Val spreads calls over coalition sizes
    #[arg(long)]
    allocation: Option<Spread>,

    /// The probability that an interval misses the true value; 0.05 gives two-sided 95% intervals
    #[arg(long, value_name = "A", default_value_t = 0.05, help_heading = "Intervals")]
    alpha: f64,
    /// Give distribution-free intervals, for a game whose utilities all lie in this range
    #[arg(long, value_name = "LOW,HIGH", value_parser = numbers, allow_hyphen_values = true)]
    #[arg(help_heading = "Intervals", conflicts_with = "conformal")]
    distribution_free: Option<Numbers>,
    /// Give conformal intervals, calibrated on records of `estimate`, `exact` and optionally `type`
    /// from similar games
    #[arg(long, value_name = "FILE", help_heading = "Intervals")]
    conformal: Option<PathBuf>,
    /// Stop early once no interval is wider than this
    #[arg(long, value_name = "WIDTH", help_heading = "Intervals", conflicts_with = "until_stable")]
    until_width: Option<f64>,
    /// Stop early once the K best-paid players and their shares are stable
    #[arg(long, value_name = "K", help_heading = "Intervals")]
    until_stable: Option<usize>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Spread {
    /// By a rule that ignores the utilities
    Fixed,
    /// More calls where the first utilities were hardest to predict
    Pilot,
    /// More calls where intervals are wide or near the payment boundary; not exactly unbiased
    Adaptive,
}

#[derive(Clone)]
struct Numbers(Vec<f64>);

fn numbers(list: &str) -> Result<Numbers, std::num::ParseFloatError> {
    list.split(',').map(|number| number.trim().parse()).collect::<Result<_, _>>().map(Numbers)
}

impl Estimator {
    pub(super) fn settings(&self, device: Device) -> Result<Settings, Failure> {
        let mut settings = Settings::default();
        (settings.method, settings.calls, settings.seed) = (self.method, self.calls, self.seed);
        (settings.alpha, settings.device) = (self.alpha, device);
        settings.layers = self.layers.clone();
        settings.empty_value = self.empty_value;
        settings.types = self.types.clone();
        settings.groups = self.groups.iter().map(|labels| numbered(labels)).collect();
        settings.sketches = self.sketch.iter().map(|Numbers(sketch)| sketch.clone()).collect();
        settings.beta = match self.beta.as_ref().map(|Numbers(both)| both.as_slice()) {
            None => settings.beta,
            Some(&[alpha, beta]) if self.method == Method::BetaShapley => (alpha, beta),
            Some(_) => {
                return Err(Failure::input(
                    "--beta takes two numbers, as in 16,1, and goes with --method beta-shapley",
                ));
            }
        };
        settings.allocation = match self.allocation {
            Some(Spread::Fixed) => Allocation::Fixed,
            Some(Spread::Pilot) => Allocation::Pilot,
            Some(Spread::Adaptive) => Allocation::Adaptive,
            None => settings.allocation,
        };
        let stable = |k| Stop::StableTop { k, tolerance: STABLE_TOLERANCE, checks: STABLE_CHECKS };
        let stop = self.until_width.map(Stop::Width).or(self.until_stable.map(stable));
        settings.stop = stop.unwrap_or(Stop::AtCap);
        let range = self.distribution_free.as_ref().map(|Numbers(range)| range.as_slice());
        settings.intervals = match (range, &self.conformal) {
            (Some(&[low, high]), _) => Intervals::DistributionFree { low, high },
            (Some(_), _) => {
                return Err(Failure::input("--distribution-free takes two numbers, as in 0,1"));
            }
            (_, Some(path)) => Intervals::Conformal(calibration(path, self.types.is_some())?),
            _ => Intervals::Sampled,
        };
        Ok(settings)
    }
}

/// Labels as numbers, in the order in which they first come.
fn numbered(labels: &str) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let number = |label| {
        let next = numbers.len();
        *numbers.entry(label).or_insert(next)
    };
    labels.split(',').map(str::trim).map(number).collect()
}

fn calibration(path: &Path, per_type: bool) -> files::Result<Calibration> {
    #[derive(Deserialize)]
    struct Solved {
        estimate: f64,
        exact: f64,
        #[serde(rename = "type")]
        kind: Option<usize>,
    }

    let rows = files::read_records::<Solved>(path)?;
    let per_type = per_type && rows.iter().any(|row| row.value.kind.is_some());
    if per_type && let Some(row) = rows.iter().find(|row| row.value.kind.is_none()) {
        let message = "this record has no `type`, and others do; give one to all or to none";
        return Err(files::Error::at(path, Some(row.line), message));
    }
    let mut calibration = if per_type { Calibration::per_type() } else { Calibration::overall() };
    for Solved { estimate, exact, kind } in rows.into_iter().map(|row| row.value) {
        calibration.add(kind.unwrap_or(0), estimate, exact);
    }
    Ok(calibration)
}
