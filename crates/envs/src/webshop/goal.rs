//! What a shopper is asked to buy: a product's attributes, one combination of its options, and a
//! cap on the price.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::HoldOut;
use super::catalogue::{Product, tidy};
use super::search::words;
use crate::split::Problem;
use crate::{Error, Seed};

/// A product with more combinations of options than this gets a random choice of them.
const MAX_VARIANTS: usize = 1_000;
const MAX_GOALS: usize = 10_000_000;
/// The attributes in an instruction that we write.
const ATTRIBUTES_ASKED: usize = 3;

/// A goal in few bytes, since a catalogue has many.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct GoalId {
    pub product: u32,
    variant: u32,
    family: u64,
}

impl Problem for GoalId {
    const KIND: &str = "webshop";
    const NOUN: &str = "goal";

    fn family(&self) -> u64 {
        self.family
    }
}

/// Every goal, in a fixed shuffle.
pub(super) fn all(products: &[Product], hold_out: HoldOut) -> Result<Vec<GoalId>, Error> {
    let asked = || products.iter().zip(0..).filter(|(product, _)| !product.instruction.is_empty());
    let variants = |product| combinations(product).min(MAX_VARIANTS);
    let count: usize = asked().map(|(product, _)| variants(product)).sum();
    if count == 0 {
        let problem = "has no product to ask for; give some a `title`";
        return Err(Error::setting("data", problem));
    }
    if count > MAX_GOALS {
        let problem =
            format!("makes {count} goals; the limit is {MAX_GOALS}, so use fewer products");
        return Err(Error::setting("data", problem));
    }
    let mut goals = Vec::with_capacity(count);
    for (product, index) in asked() {
        // By wording, so that two products with one instruction fall on the same side.
        let wording = Seed::new(0).named(tidy(&product.instruction));
        goals.extend((0..variants(product) as u32).map(|variant| {
            let family = match hold_out {
                HoldOut::Products => wording,
                HoldOut::Goals => options(product, variant)
                    .iter()
                    .fold(wording, |seed, (_, value)| seed.named(value)),
            };
            GoalId { product: index, variant, family: family.bits() }
        }));
    }
    goals.shuffle(&mut Seed::new(0).named("webshop goals").stream());
    Ok(goals)
}

/// Gives the products what their goals need, and says what was made up or cannot be checked.
pub(super) fn complete(products: &mut [Product]) -> Option<String> {
    if products.iter().all(|product| product.instruction.is_empty()) {
        let by_title = products.iter().all(|product| product.attributes.is_empty());
        products.iter_mut().for_each(if by_title { ask_by_title } else { ask_by_attributes });
        let source = if by_title { "titles" } else { "attributes" };
        return Some(format!(
            "the catalogue has no instructions, so they are made from its {source}; for WebShop's \
             own, set `goals`"
        ));
    }
    let mut unchecked = 0;
    for product in products.iter_mut().filter(|product| !product.instruction.is_empty()) {
        if product.instruction_attributes.is_empty() {
            product.instruction_attributes = named_attributes(product);
        }
        unchecked += usize::from(product.instruction_attributes.is_empty());
    }
    (unchecked > 0).then(|| {
        format!(
            "{unchecked} of the instructions name none of their product's attributes, so the \
             reward checks only type, options and price; give `instruction_attributes`"
        )
    })
}

/// Asks for a product by its kind and its first attributes, if it has any.
fn ask_by_attributes(product: &mut Product) {
    let wanted: Vec<_> = product.attributes.iter().take(ATTRIBUTES_ASKED).cloned().collect();
    if !wanted.is_empty() {
        let kind = if product.query.is_empty() { "products" } else { &product.query };
        product.instruction = format!("Find me {} {kind}", wanted.join(", "));
        product.instruction_attributes = wanted;
    }
}

/// The title is then the one attribute, or any product that shares a word of it would do.
fn ask_by_title(product: &mut Product) {
    let title = tidy(&product.title);
    if !title.is_empty() {
        product.instruction = format!("Find me {title}");
        product.instruction_attributes = vec![title];
    }
}

/// The attributes that occur in the instruction, word for word.
fn named_attributes(product: &Product) -> Vec<String> {
    let said = words(&product.instruction);
    let is_named = |attribute: &&String| {
        let wanted = words(attribute);
        !wanted.is_empty() && said.windows(wanted.len()).any(|run| run == wanted)
    };
    product.attributes.iter().filter(is_named).cloned().collect()
}

fn combinations(product: &Product) -> usize {
    product.options.values().fold(1, |count, values| count.saturating_mul(values.len()))
}

fn seed(product: &Product, variant: u32) -> Seed {
    Seed::new(variant.into()).named(&product.id)
}

/// The name and the value of each option in a variant.
fn options(product: &Product, variant: u32) -> Vec<(&String, &String)> {
    let (is_sampled, mut digits) = (combinations(product) > MAX_VARIANTS, u64::from(variant));
    let mut chosen = Vec::new();
    for (name, values) in &product.options {
        let draw = if is_sampled { seed(product, variant).named(name).bits() } else { digits };
        chosen.push((name, &values[(draw % values.len() as u64) as usize]));
        digits /= values.len() as u64;
    }
    chosen
}

pub(super) struct Goal {
    pub product: usize,
    /// Names and values.
    pub options: Vec<(String, String)>,
    pub price_cap: Option<f64>,
    pub text: String,
}

impl Goal {
    pub(super) fn new(products: &[Product], id: &GoalId) -> Self {
        let product = &products[id.product as usize];
        let chosen = options(product, id.variant).into_iter();
        let options: Vec<_> = chosen.map(|(name, value)| (name.clone(), value.clone())).collect();
        let price_cap = price_cap(product.price, seed(product, id.variant));

        let mut text = product.instruction.clone();
        for (index, (name, value)) in options.iter().enumerate() {
            text += &format!("{} {name}: {value}", if index == 0 { " with" } else { ", and" });
        }
        if let Some(cap) = price_cap {
            text += &format!(", and price lower than {cap:.2} dollars");
        }
        Self { product: id.product as usize, options, price_cap, text }
    }
}

/// The larger of two of the next four multiples of 10, among those below 1,000.
fn price_cap(price: f64, seed: Seed) -> Option<f64> {
    let caps: Vec<f64> =
        (1..100).map(|tens| f64::from(10 * tens)).filter(|&cap| cap > price).take(4).collect();
    let (count, mut stream) = (Some(caps.len() as u32).filter(|&count| count >= 2)?, seed.stream());
    let one = stream.random_range(0..count);
    let other = (one + stream.random_range(1..count)) % count;
    Some(caps[one.max(other) as usize])
}
