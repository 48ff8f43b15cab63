//! Products, from the user's records or from WebShop's files.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use files::Record;
use rand::RngExt;
use serde::Deserialize;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::visit::BUTTONS;
use crate::{Error, Seed};

/// WebShop's price for a product that has none.
const UNKNOWN_PRICE: f64 = 100.0;

/// A product, and the layout of the user's own records.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Product {
    pub id: String,
    pub title: String,
    pub price: f64,
    /// The range that is shown in place of the price.
    #[serde(skip)]
    pub price_range: Option<(f64, f64)>,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub features: Vec<String>,
    #[serde(default)]
    pub reviews: Vec<String>,
    /// The kind of product, in a shopper's words.
    #[serde(default)]
    pub query: String,
    /// A path, separated by `›` or `>`.
    #[serde(default)]
    pub category: String,
    #[serde(default)]
    pub attributes: Vec<String>,
    /// The values of each option, such as colour.
    #[serde(default)]
    pub options: BTreeMap<String, Vec<String>>,
    /// Empty if no goal asks for this product.
    #[serde(default)]
    pub instruction: String,
    /// The attributes that the instruction asks for.
    #[serde(default)]
    pub instruction_attributes: Vec<String>,
}

impl Product {
    /// What WebShop indexes.
    pub(super) fn searched_text(&self) -> String {
        let options =
            self.options.iter().flat_map(|(name, values)| [name].into_iter().chain(values));
        let parts = [&self.title, &self.description].into_iter().chain(self.features.first());
        parts.chain(options).map(String::as_str).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn price_tag(&self) -> String {
        match self.price_range {
            Some((low, high)) => format!("${low:.2} to ${high:.2}"),
            None => format!("${:.2}", self.price),
        }
    }

    /// What is clicked to choose a value: the value, unless something else on the page reads the same.
    pub(super) fn label(&self, option: &str, value: &str) -> String {
        let offers = self.options.values().filter(|values| values.iter().any(|v| v == value));
        let is_ambiguous = offers.count() > 1 || BUTTONS.contains(&value);
        if is_ambiguous { format!("{option}: {value}") } else { value.into() }
    }

    /// Puts in one form whatever is compared or clicked, and refuses what no action could name.
    fn tidied(mut self) -> Result<Self, String> {
        let tidy_all = |texts: &[String]| -> Vec<String> {
            let mut seen = HashSet::from([String::new()]);
            texts.iter().map(|text| tidy(text)).filter(|text| seen.insert(text.clone())).collect()
        };
        self.query = tidy(&self.query);
        self.attributes = tidy_all(&[&self.attributes[..], &self.instruction_attributes].concat());
        self.instruction_attributes = tidy_all(&self.instruction_attributes);
        let options = self.options.iter().map(|(name, values)| (tidy(name), tidy_all(values)));
        self.options = options.filter(|(_, values)| !values.is_empty()).collect();

        if self.id.trim().is_empty() {
            return Err("`id` is empty; give each product its own".into());
        }
        if !(0.0..=1e12).contains(&self.price) {
            return Err(format!("the price is {}; it must be from 0 to 1e12", self.price));
        }
        let clicked = self.options.values().flatten().chain(self.options.keys()).chain([&self.id]);
        if let Some(label) = clicked.into_iter().find(|label| label.contains("||")) {
            return Err(format!(
                "{label:?} has `||`, which separates a reply's actions; reword it"
            ));
        }
        Ok(self)
    }
}

/// Lower case and NFC, with single spaces.
pub(super) fn tidy(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

/// Reads a catalogue, whose first record tells its layout.
pub(super) fn read(path: &Path, goals: Option<&Path>) -> Result<Vec<Product>, Error> {
    #[derive(Deserialize)]
    struct Layout {
        id: Option<Value>,
        asin: Option<Value>,
        product: Option<Value>,
    }
    #[derive(Deserialize)]
    struct Document {
        product: Listing,
    }
    type Converted = Result<Product, String>;
    fn convert<T: serde::de::DeserializeOwned>(
        path: &Path,
        product: fn(T) -> Converted,
    ) -> Result<Vec<(usize, Converted)>, Error> {
        let records = files::read_records::<T>(path)?.into_iter();
        Ok(records.map(|Record { line, value, .. }| (line, product(value))).collect())
    }
    let records = match files::read_records::<Layout>(path)?.first().map(|record| &record.value) {
        Some(Layout { product: Some(Value::Object(_)), .. }) => {
            convert(path, |document: Document| document.product.product())?
        }
        Some(Layout { id: None, asin: Some(_), .. }) => convert(path, Listing::product)?,
        Some(_) => convert(path, Ok)?,
        None => {
            let problem = "there is no product; give records with `id`, `title` and `price`";
            return Err(files::Error::at(path, None, problem).into());
        }
    };

    let mut wishes = goals.map(read_wishes).transpose()?.unwrap_or_default();
    let (mut products, mut ids) =
        (Vec::new(), BUTTONS.map(String::from).into_iter().collect::<HashSet<_>>());
    for (line, product) in records {
        let refuse = |problem: String| files::Error::at(path, Some(line), problem);
        let mut product = product.map_err(refuse)?;
        if let Some(wish) = wishes.remove(&product.id) {
            product.attributes = wish.attributes;
            product.instruction = wish.instruction;
            product.instruction_attributes = wish.instruction_attributes;
        }
        if !ids.insert(tidy(&product.id)) {
            return Err(refuse(format!(
                "the id {:?} is taken; give each product its own",
                product.id
            ))
            .into());
        }
        products.push(product.tidied().map_err(refuse)?);
    }
    if let Some(goals) = goals.filter(|_| products.iter().all(|p| p.instruction.is_empty())) {
        let problem =
            format!("no instruction here is for a product of {}; check both paths", path.display());
        return Err(files::Error::at(goals, None, problem).into());
    }
    Ok(products)
}

/// An entry of `items_ins_v2_1000.json`, which is one object keyed by product.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Wish {
    attributes: Vec<String>,
    instruction: String,
    instruction_attributes: Vec<String>,
}

fn read_wishes(path: &Path) -> Result<BTreeMap<String, Wish>, Error> {
    let records = files::read_records::<BTreeMap<String, Wish>>(path)?;
    Ok(records.into_iter().flat_map(|record| record.value).collect())
}

/// A product as WebShop scraped it (`items_shuffle_1000.json`), or as its loader leaves it.
#[derive(Deserialize)]
struct Listing {
    asin: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    full_description: String,
    /// A list of texts, or one text.
    #[serde(default)]
    small_description: Value,
    /// `[16.99, 26.99]`, or "$16.99$26.99".
    #[serde(default)]
    pricing: Value,
    #[serde(default)]
    query: String,
    #[serde(default)]
    product_category: String,
    #[serde(default)]
    attributes: Vec<String>,
    /// Lists of `{"value": …}` by name, or an empty text.
    #[serde(default)]
    customization_options: Value,
}

impl Listing {
    fn product(self) -> Result<Product, String> {
        let prices: Option<Vec<f64>> = match &self.pricing {
            Value::String(text) => {
                let amounts = text.split(['$', '-']).map(str::trim).filter(|part| !part.is_empty());
                amounts
                    .map(|amount| {
                        amount.replace(',', "").parse().ok().filter(|_| text.contains('$'))
                    })
                    .collect()
            }
            other => items(other).iter().map(Value::as_f64).collect(),
        };
        let (price, price_range) = match prices.as_deref() {
            Some([]) => (UNKNOWN_PRICE, None),
            Some(&[price]) => (price, None),
            Some(&[low, high, ..]) => {
                let share: f64 = Seed::new(0).named(&self.asin).stream().random();
                (low + share * (high - low), Some((low, high)))
            }
            None => return Err("`pricing` is not a price; write \"$12.50\" or [12.5]".into()),
        };
        let values = |choices: &Value| {
            let values = items(choices).iter().filter_map(|choice| choice["value"].as_str());
            values.map(|value| value.replace('/', " | ")).collect()
        };
        let options = self.customization_options.as_object().into_iter().flatten();
        let features = items(&self.small_description).iter().filter_map(Value::as_str);
        Ok(Product {
            options: options.map(|(name, choices)| (name.clone(), values(choices))).collect(),
            features: features.map(String::from).collect(),
            id: self.asin,
            title: self.name,
            price,
            price_range,
            description: self.full_description,
            query: self.query,
            category: self.product_category,
            attributes: self.attributes,
            ..Product::default()
        })
    }
}

/// A list's items, or a lone value as a list.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        lone => std::slice::from_ref(lone),
    }
}
