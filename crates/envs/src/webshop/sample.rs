//! A made-up catalogue, so that WebShop runs without data: each kind of product from each maker.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::catalogue::Product;
use crate::Seed;

const MAKERS: [&str; 8] =
    ["Alderwick", "Brinmoor", "Calloway", "Dunmere", "Eskdale", "Fernlow", "Garrick", "Hollin"];

/// The department, the product, its attributes, and its options.
const KINDS: [[&str; 4]; 12] = [
    ["Clothing", "rain jacket", "waterproof,hooded,packable,breathable,fleece lined", "color,size"],
    [
        "Clothing",
        "running shirt",
        "quick dry,reflective,long sleeve,breathable,slim fit",
        "color,size",
    ],
    ["Clothing", "hiking sock", "merino wool,cushioned,seamless,quick dry,knee high", "size,pack"],
    ["Home", "desk lamp", "dimmable,cordless,foldable,solid brass,clamp mounted", "color"],
    ["Home", "bath towel", "organic cotton,quick dry,oversized,waffle weave,hooded", "color,pack"],
    ["Home", "water bottle", "insulated,leak proof,dishwasher safe,wide mouth,foldable", "color"],
    [
        "Grocery",
        "herbal tea",
        "caffeine free,organic,loose leaf,fair trade,cold brew",
        "flavor,pack",
    ],
    ["Grocery", "oat bar", "gluten free,high protein,low sugar,vegan,organic", "flavor,pack"],
    ["Beauty", "hand soap", "fragrance free,vegan,refillable,foaming,travel size", "pack"],
    ["Beauty", "hair brush", "bamboo handle,detangling,travel size,anti static,vented", ""],
    ["Electronics", "travel speaker", "waterproof,wireless,solar powered,clip on,stereo", "color"],
    [
        "Electronics",
        "charging cable",
        "braided,fast charging,extra long,magnetic,coiled",
        "color,pack",
    ],
];

const OPTIONS: [(&str, &[&str]); 4] = [
    ("color", &["black", "white", "navy", "olive", "red", "yellow"]),
    ("size", &["small", "medium", "large"]),
    ("pack", &["single", "pair", "half dozen", "twenty"]),
    ("flavor", &["apple", "berry", "cinnamon", "ginger", "vanilla"]),
];

pub(super) fn products() -> Vec<Product> {
    let pairs = KINDS.iter().flat_map(|kind| MAKERS.map(|maker| (kind, maker)));
    pairs.zip(1..).map(|((kind, maker), number)| product(number, maker, kind)).collect()
}

fn product(
    number: u64,
    maker: &str,
    [department, kind, attributes, options]: &[&str; 4],
) -> Product {
    let mut stream = Seed::new(number).named("webshop sample").stream();
    let mut three_of = |all: &[&str]| all.sample(&mut stream, 3).map(|&text| text.into()).collect();
    let attributes: Vec<String> = three_of(&attributes.split(',').collect::<Vec<_>>());
    let offered = OPTIONS.iter().filter(|(name, _)| options.contains(name));
    Product {
        options: offered.map(|&(name, values)| (name.into(), three_of(values))).collect(),
        id: format!("S{number:03}"),
        title: format!("{maker} {} {kind}", attributes[0]),
        price: f64::from(stream.random_range(4..60)) + 0.99,
        description: format!("This {kind} by {maker} is {}.", attributes.join(", ")),
        features: attributes.clone(),
        query: format!("{kind}{}", if kind.ends_with("sh") { "es" } else { "s" }),
        category: format!("{department} › {kind}"),
        attributes,
        ..Product::default()
    }
}
