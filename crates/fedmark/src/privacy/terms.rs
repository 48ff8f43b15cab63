//! `[privacy]`, as it is written, and as a card has it.

use std::collections::BTreeMap;
use std::fmt;

use derive_more::Display;
use files::{Decimal, Settings};
use serde::{Deserialize, Serialize};

use super::{EPSILONS, Mechanism, PER_EPSILON, real};
use crate::types::{Check, Digest, client_name, require};

/// δ is 10 to the power of minus one of these, so that its logarithm needs no floating point.
const DELTA_DIGITS: std::ops::RangeInclusive<u32> = 1..=15;

/// A card's terms of privacy. The default allows no private corpus and no release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PrivacyTerms {
    /// Whether every seller may keep its corpus, and not only those with an endpoint.
    pub(crate) certificates: bool,
    /// The only addresses that the operator calls, by seller.
    pub(crate) endpoints: BTreeMap<String, String>,
    /// How long after the reveal certificates are taken.
    pub(crate) answer_seconds: u32,
    /// The hash of the one inquiry that private corpora will answer.
    pub(crate) inquiry: Option<Digest>,
    pub(crate) release: ReleasePolicy,
}

/// A mean over the statements of a round's sellers, as they were settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[display(rename_all = "snake_case")]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum), value(rename_all = "snake_case"))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Function {
    /// The mean of the sellers' declared costs.
    MeanCost,
    /// The mean payment to a seller.
    MeanPayment,
    /// The mean of the sellers' values.
    MeanValue,
    /// The share of sellers that were paid.
    SharePaid,
    /// The share of sellers that were flagged.
    ShareFlagged,
}

impl Function {
    const ALL: [Self; 5] =
        [Self::MeanCost, Self::MeanPayment, Self::MeanValue, Self::SharePaid, Self::ShareFlagged];
}

/// What may be published about a round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReleasePolicy {
    pub(crate) functions: Vec<Function>,
    pub(crate) mechanism: Mechanism,
    /// Of all the round's releases together, in millionths.
    pub(crate) max_epsilon: u64,
    /// 6 for a δ of 10⁻⁶.
    pub(crate) delta_digits: u32,
    /// Whether a release may have no noise.
    pub(crate) exact: bool,
}

/// Two lines of a card's summary.
impl fmt::Display for PrivacyTerms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = match (self.certificates, self.endpoints.len()) {
            (true, _) => "any seller may keep its corpus",
            (false, 0) => "no seller may keep its corpus",
            (false, _) => "only sellers with a listed endpoint may keep theirs",
        };
        let what = match &self.release {
            policy if policy.functions.is_empty() => "none".into(),
            policy if policy.exact => "means, which may have no noise".into(),
            policy => format!("means, within ε = {} in all", real(policy.max_epsilon)),
        };
        write!(f, "private   {who}\nreleases  {what}")
    }
}

impl ReleasePolicy {
    /// A card comes from a stranger, who need not have checked its settings.
    pub(crate) fn allow(&self, function: Function) -> Check {
        let Self { functions, max_epsilon, delta_digits, .. } = self;
        let is_listed = functions.contains(&function);
        require!(is_listed, Invalid, "the round's card does not allow `{function}` to be released");
        let is_sound = EPSILONS.contains(max_epsilon) && DELTA_DIGITS.contains(delta_digits);
        require!(is_sound, Card, "the card's ε or δ is out of range");
        Ok(())
    }
}

/// `[privacy]` as written.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WrittenPrivacy {
    /// Lets every seller submit with `--private`.
    certificates: bool,
    /// A URL for each named seller that may submit privately. `close` calls only these, and follows
    /// no redirect.
    endpoints: BTreeMap<String, String>,
    /// How long certificates are accepted after the first `close`, by default a day. A private
    /// artifact without one is rejected.
    answer_seconds: Option<std::num::NonZeroU32>,
    /// The statistics that may be published with differential privacy.
    release: WrittenPolicy,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct WrittenPolicy {
    /// The statistics that `fedmark release` may publish. By default all five.
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    functions: Option<Vec<Function>>,
    /// The noise: `"laplace"`, or `"gaussian"`, which is noisier for one release but spends less ε
    /// on many.
    #[cfg_attr(test, schemars(with = "String"))]
    mechanism: Mechanism,
    /// The total ε for a round's releases: 0.001 to 1,000, by default 2.
    max_epsilon: Option<Decimal>,
    /// The δ of `"gaussian"`: a power of ten from 1e-15 to 0.1, by default 1e-6.
    delta: Option<Decimal>,
    /// Allows `--exact`, which adds no noise and makes the round's `total` spend `null`.
    exact: bool,
}

impl WrittenPrivacy {
    /// Fills in the defaults. `settings` places each error.
    pub(crate) fn check(self, settings: &Settings) -> files::Result<PrivacyTerms> {
        let Self { certificates, endpoints, answer_seconds, release } = self;
        let endpoint = |(client, url): (String, String)| {
            let key = &format!("privacy.endpoints.{client}");
            let address = url.strip_prefix("https://").or(url.strip_prefix("http://"));
            let is_plain = |c: char| c.is_ascii_graphic() && !"@?#".contains(c);
            let is_sound =
                address.is_some_and(|rest| !rest.is_empty() && rest.chars().all(is_plain));
            let message = "write an address such as \"https://seller.example:7879\", with no password \
                           or query, since the card is public";
            settings.require(is_sound, key, message)?;
            let client = client_name(&client).map_err(|message| settings.error(key, message))?;
            Ok((client, url.trim_end_matches('/').to_owned()))
        };

        let WrittenPolicy { functions, mechanism, max_epsilon, delta, exact } = release;
        let error = |key, message| settings.error(&format!("privacy.release.{key}"), message);
        let max_epsilon = max_epsilon.map_or(Some(2 * PER_EPSILON), spendable);
        let range = "choose from 0.001 to 1000, to six decimals";
        let max_epsilon = max_epsilon.ok_or_else(|| error("max_epsilon", range))?;
        let digits = |delta: Decimal| DELTA_DIGITS.clone().find(|&n| delta.scaled(n) == Some(1));
        let range = "choose a power of ten from 1e-15 to 0.1";
        let delta_digits = delta.map_or(Some(6), digits).ok_or_else(|| error("delta", range))?;
        let functions = functions.unwrap_or(Function::ALL.to_vec());
        Ok(PrivacyTerms {
            certificates,
            endpoints: endpoints.into_iter().map(endpoint).collect::<files::Result<_>>()?,
            answer_seconds: answer_seconds.map_or(24 * 3600, u32::from),
            inquiry: None,
            release: ReleasePolicy { functions, mechanism, max_epsilon, delta_digits, exact },
        })
    }
}

/// An ε in millionths, if it is in range.
pub(crate) fn spendable(written: Decimal) -> Option<u64> {
    written.scaled(6)?.try_into().ok().filter(|epsilon| EPSILONS.contains(epsilon))
}
