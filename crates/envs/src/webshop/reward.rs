//! WebShop's reward (arXiv 2207.01206).
//!
//! `type × (attributes matched + options matched + [price ≤ cap]) / (attributes + options + 1)`
//!
//! A match is a token-set ratio above 85, so `large` passes for `x-large`.

use std::collections::HashSet;

use super::catalogue::{Product, tidy};
use super::fuzzy::is_match;
use super::goal::Goal;
use super::search::words;

/// WebShop's colour words. The first that occurs anywhere in an option's value stands for it.
const COLOURS: &str = "alabaster apricot aqua ash asphalt azure banana beige black blue blush \
    bordeaux bronze brown burgundy camel camo caramel champagne charcoal cheetah chestnut \
    chocolate christmas coffee cognac copper coral cranberry cream crystal dark denim eggplant \
    elephant espresso fuchsia gold granite grape graphite grass gray green grey heather indigo \
    ivory ivy khaki lavender lemon leopard light lilac lime magenta maroon mauve merlot midnight \
    mint mocha multicolor mushroom mustard natural navy nude olive orange peach pewter pink plum \
    purple rainbow red rose royal rust sand sapphire seashell silver skull slate steel stone \
    stonewash sunflower tan taupe teal tiger turquoise violet walnut wheat white wine yellow";

/// From 0 to 1, for buying `bought` with the option values `chosen` when `goal` asks for `wanted`.
pub(super) fn reward(goal: &Goal, wanted: &Product, bought: &Product, chosen: &[&str]) -> f64 {
    let texts =
        [&bought.title, &bought.features.join(" "), &bought.description].map(|text| tidy(text));
    let has_attribute = |asked: &&String| {
        bought.attributes.iter().any(|attribute| is_match(attribute, asked))
            || texts.iter().any(|text| text.contains(*asked))
    };
    let has_option = |(_, asked): &&(String, String)| {
        chosen.iter().any(|value| is_match(plain_colour(value), plain_colour(asked)))
    };
    let met = wanted.instruction_attributes.iter().filter(has_attribute).count()
        + goal.options.iter().filter(has_option).count()
        + usize::from(goal.price_cap.is_none_or(|cap| bought.price <= cap));
    let asked = wanted.instruction_attributes.len() + goal.options.len() + 1;
    type_match(wanted, bought) * met as f64 / asked as f64
}

fn plain_colour(value: &str) -> &str {
    COLOURS.split(' ').find(|colour| value.contains(colour)).unwrap_or(value)
}

/// How far two products are of one type.
///
/// WebShop compares the titles' nouns, as spaCy tags them. With no tagger, we take every word of
/// two or more letters that is not a stop word.
fn type_match(wanted: &Product, bought: &Product) -> f64 {
    let [asked, found] = [wanted, bought].map(|product| {
        let is_name = |word: &String| word.chars().count() > 1 && !word.contains(char::is_numeric);
        words(&product.title).into_iter().filter(is_name).collect::<HashSet<_>>()
    });
    let share = match asked.len() {
        0 => 0.2,
        all => asked.intersection(&found).count() as f64 / all as f64,
    };
    let [path, other_path] = [wanted, bought]
        .map(|product| product.category.split(['›', '>']).map(str::trim).collect::<HashSet<_>>());
    let is_related = wanted.id == bought.id
        || (!wanted.query.is_empty() && wanted.query == bought.query)
        || path.intersection(&other_path).count() >= 2;
    match share {
        0.0 => 0.0,
        ..0.1 => 0.1,
        _ if share > 0.2 || is_related => 1.0,
        _ => 0.5,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_follows_the_title_then_the_query_and_the_category() {
        let product = |id: &str, title: &str, query: &str, category: &str| {
            let [id, title, query, category] = [id, title, query, category].map(String::from);
            Product { id, title, query, category, ..Product::default() }
        };
        let title = "Oak desk with 2 drawers, shelf, lamp, hook, tray, mat, clock, pen and stand";
        let wanted = product("1", title, "desks", "Home › Office › Desks");
        let cases = [
            ("oak desk, drawers", "", "", 1.0),
            ("oak desk", "", "Home › Garden", 0.5),
            ("oak desk", "desks", "", 1.0),
            ("oak desk", "", "Home > Office > Chairs", 1.0),
            ("desk", "desks", "", 0.1),
            ("table with 2 legs", "desks", "Home › Office › Desks", 0.0),
        ];
        for (title, query, category, expected) in cases {
            assert_eq!(
                type_match(&wanted, &product("2", title, query, category)),
                expected,
                "{title}"
            );
        }
    }
}
