//! WebShop (arXiv 2207.01206) as text: search a catalogue, read its pages, choose options and buy.
//!
//! Scores differ a little from the paper's. Titles are compared by all their words and not by their
//! nouns, the stemmer is Snowball's and not Porter's, and the shuffle of goals and the price caps
//! are our own. One goal in eight validates, in place of 500 test and 1,000 validation goals. Hints
//! on strategy are given once, not on every page. Human-written instructions, ratings and reviews
//! in WebShop's files are not read.

mod catalogue;
mod fuzzy;
mod goal;
mod reward;
mod sample;
pub(crate) mod search;
mod visit;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::catalogue::Product;
use self::goal::{Goal, GoalId};
use self::search::Index;
use self::visit::Visit;
use crate::split::{Split, joined};
use crate::{Env, Error, Instance, Problems, Seed, Task};

const SAMPLE_NOTE: &str = "the catalogue is a small made-up sample; for WebShop's own, from \
    github.com/princeton-nlp/WebShop, set `data` and `goals`";

/// Settings of WebShop.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WebShopSettings {
    /// The catalogue: WebShop's, or your own records. Without it, 96 made-up products.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<PathBuf>,
    /// The products' attributes and instructions, as in WebShop's `items_ins_v2_1000.json`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goals: Option<PathBuf>,
    /// What is held out for validation.
    pub hold_out: HoldOut,
    /// Pays 1 for a perfect purchase and nothing for any other, as RAGEN-2 does.
    pub all_or_nothing: bool,
}

/// What WebShop's validation does not share with training.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HoldOut {
    /// Every goal for one product in eight.
    #[default]
    Products,
    /// One goal in eight. As in the paper, training may ask for the same product with other options.
    Goals,
}

struct Shop {
    products: Vec<Product>,
    index: Index,
    all_or_nothing: bool,
}

pub(crate) struct WebShop {
    shop: Arc<Shop>,
    split: Split<GoalId>,
    /// What is not as the user may think.
    note: Option<String>,
}

impl WebShop {
    pub(crate) fn new(settings: &WebShopSettings) -> Result<Self, Error> {
        let mut products = match (&settings.data, &settings.goals) {
            (Some(data), goals) => catalogue::read(data, goals.as_deref())?,
            (None, None) => sample::products(),
            (None, Some(_)) => {
                return Err(Error::setting("goals", "needs its catalogue; set `data`"));
            }
        };
        let made_up = goal::complete(&mut products);
        let note = if settings.data.is_some() { made_up } else { Some(SAMPLE_NOTE.into()) };
        let split = Split::listed(goal::all(&products, settings.hold_out)?, None);
        let index = Index::new(products.iter().map(Product::searched_text));
        let shop = Shop { products, index, all_or_nothing: settings.all_or_nothing };
        Ok(Self { shop: Arc::new(shop), split, note })
    }

    fn shared_products(&self, episodes: usize) -> Option<String> {
        let trained: HashSet<_> =
            self.split.listed_training().iter().map(|id| id.product).collect();
        let played = (0..episodes).filter_map(|i| self.split.problem(Instance::Validation(i)).ok());
        let shared = played.filter(|id| trained.contains(&id.product)).count();
        (shared > 0).then(|| {
            format!(
                "{shared} of {episodes} validation goals are for products that training asks for"
            )
        })
    }
}

impl Task for WebShop {
    fn start(&self, instance: Instance, _luck: Seed) -> Result<Box<dyn Env>, Error> {
        let goal = Goal::new(&self.shop.products, &self.split.problem(instance)?);
        Ok(Box::new(Visit::new(Arc::clone(&self.shop), goal)))
    }

    fn problems(&self) -> Option<&dyn Problems> {
        Some(&self.split)
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        let split = self.split.caveat(validation_episodes);
        joined([self.note.clone(), split, self.shared_products(validation_episodes)])
    }
}
