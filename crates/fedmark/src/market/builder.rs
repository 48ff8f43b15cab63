//! The one way in which a market is made: from files, from values in memory, or from both.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use core_compute::Device;
use serde::Serialize;

use super::{
    Admitted, Checked, Market, admit, read_export, read_settings, read_task, with_scratch_folder,
};
use crate::contract::Uncertainty;
use crate::protocol::{Billing, Materials};
use crate::retrieval::{Query, Retriever};
use crate::round::{Detector, Utility};
use crate::types::Result;
use crate::utility::Stack;

/// Gathers a [`Market`]'s settings, sellers, queries and parts. [`build`](Self::build) checks them.
#[derive(Default)]
#[must_use]
pub struct Builder {
    file: Option<PathBuf>,
    is_sample: bool,
    device: Option<Device>,
    pub(super) overrides: Vec<String>,
    pub(super) sellers: Vec<Seller>,
    /// Those that set the prices, the test, and the hidden probes.
    pub(super) queries: [Vec<Query>; 3],
    pub(super) utility: Option<Arc<dyn Utility>>,
    pub(super) retriever: Option<Arc<dyn Retriever>>,
    pub(super) detectors: Vec<Arc<dyn Detector>>,
    pub(super) is_tender: bool,
    /// The pipeline's models, if an earlier market has loaded them.
    pub(crate) stack: Option<Arc<Stack>>,
}

/// A corpus that is offered from memory. Its fields are the columns of a row of `artifacts`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Seller {
    /// Its name.
    pub client: String,
    /// What it sells.
    #[serde(skip)]
    pub passages: Vec<String>,
    /// What it declares that they cost, as money such as `"12.50"`.
    pub cost: Option<String>,
    /// The least that it is paid in royalties, likewise.
    pub minimum: Option<String>,
    /// Sellers with the same owner are one player.
    pub owner: Option<String>,
    /// Whether it is served unpaid, and counts as earlier than every seller.
    pub public: bool,
    /// Its licence, where the settings ask for one.
    pub licence: Option<String>,
}

impl Seller {
    /// One that declares nothing.
    pub fn new(client: &str, passages: impl IntoIterator<Item: Into<String>>) -> Self {
        let passages = passages.into_iter().map(Into::into).collect();
        Self { client: client.into(), passages, ..Self::default() }
    }

    /// Declares its cost.
    pub fn with_cost(self, cost: &str) -> Self {
        Self { cost: Some(cost.into()), ..self }
    }
}

impl Builder {
    /// Starts from a market's TOML file, or the `market.toml` of a folder, and all that it names.
    pub fn file(self, path: impl AsRef<Path>) -> Self {
        Self { file: Some(path.as_ref().into()), is_sample: false, ..self }
    }

    /// Starts from the built-in market.
    pub fn sample(self) -> Self {
        Self { is_sample: true, ..self }
    }

    /// Sets each `key.path=value`, over the file's if there is one. Only `budget` has no default.
    pub fn settings(mut self, settings: &[impl AsRef<str>]) -> Self {
        self.overrides.extend(settings.iter().map(|setting| setting.as_ref().to_owned()));
        self
    }

    /// Puts a pipeline's models on `device`, and not on the CPU.
    pub fn device(self, device: &Device) -> Self {
        Self { device: Some(device.clone()), ..self }
    }

    /// Adds sellers, in the order of commitment, after any that the file lists.
    pub fn sellers(mut self, sellers: impl IntoIterator<Item = Seller>) -> Self {
        self.sellers.extend(sellers);
        self
    }

    /// Adds queries that set the prices, in place of `task.queries`.
    pub fn queries(mut self, queries: impl IntoIterator<Item = Query>) -> Self {
        self.queries[0].extend(queries);
        self
    }

    /// Adds queries that are only reported, in place of `task.test`.
    pub fn test(mut self, queries: impl IntoIterator<Item = Query>) -> Self {
        self.queries[1].extend(queries);
        self
    }

    /// Adds hidden queries that only screen and flag, in place of `task.probes`.
    pub fn probes(mut self, queries: impl IntoIterator<Item = Query>) -> Self {
        self.queries[2].extend(queries);
        self
    }

    /// Pays for this, and not for the share of queries whose evidence is retrieved.
    pub fn utility(self, utility: impl Utility + 'static) -> Self {
        Self { utility: Some(Arc::new(utility)), ..self }
    }

    /// Ranks with this, and not with [`Bm25`](crate::Bm25).
    pub fn retriever(self, retriever: impl Retriever + 'static) -> Self {
        Self { retriever: Some(Arc::new(retriever)), ..self }
    }

    /// Adds a detector after ours, which `risk.instructions=false` turns off.
    pub fn detector(mut self, detector: impl Detector + 'static) -> Self {
        self.detectors.push(Arc::new(detector));
        self
    }

    /// Builds a round whose sellers will submit their own artifacts. Of those listed, if any are, only
    /// the public ones are read.
    #[doc(hidden)]
    pub fn tender(self) -> Result<Market> {
        let market = Self { is_tender: true, ..self }.build()?;
        market.auditor().map(|_| market)
    }

    /// Reads and checks everything, and loads any models.
    pub fn build(self) -> Result<Market> {
        if self.is_sample {
            // An own utility scores no test queries.
            let untested = Vec::from_iter(self.utility.as_ref().map(|_| "task.test="));
            let market = self.settings(&untested);
            return with_scratch_folder(|folder| market.file(super::write_sample(folder)?).build());
        }
        let (settings, mut checked) = read_settings(self.file.as_deref(), &self)?;
        let export = read_export(&checked, &settings, &self)?;
        let times = export.as_ref().and_then(|own| own.times);
        if export.iter().flat_map(|own| &own.summary).any(|own| own.is_sampled) {
            checked.contract.value.uncertainty = Uncertainty::Queries;
        }
        let (mut task, mut warnings) = read_task(&checked, &self, export.as_ref())?;
        checked.setup.stack.clone_from(&self.stack);
        checked.setup.load(&checked.contract, self.device.as_ref().unwrap_or(&Device::cpu()))?;
        let admitted = admit(&checked, &settings, &self, export, &task.kinds(&checked.contract))?;
        let Admitted { offers, owners, minimums, public, warnings: more } = admitted;
        (task.owners, task.minimums) = (owners, minimums);
        warnings.extend(more);

        let Checked { seed, contract, rules, privacy, setup, .. } = checked;
        let mut parts = setup.parts(&task);
        parts.detectors.extend(self.detectors);
        parts.utility = self.utility.unwrap_or(parts.utility);
        parts.retriever = self.retriever.unwrap_or(parts.retriever);
        let materials = Materials { task: task.into(), offers, setup, parts };
        let remedy = "name the `.pub` file of whoever decides disputes";
        let auditor = rules.auditor.clone().ok_or_else(|| settings.error("round.auditor", remedy));
        let billing = Billing {
            payer: rules.payer.clone(),
            contact: rules.contact.clone(),
            period: checked.period,
            times,
        };
        Ok(Market { billing, contract, seed, materials, public, rules, privacy, auditor, warnings })
    }
}
