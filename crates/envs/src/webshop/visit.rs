//! One visit to the shop: its pages, what can be clicked on them, and a shopper who knows the goal.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::seq::IndexedRandom;

use super::Shop;
use super::catalogue::{Product, tidy};
use super::goal::Goal;
use super::reward::reward;
use super::search::words;
use crate::{Env, Error, Seed, Step};

const RESULTS: usize = 50;
const PER_PAGE: usize = 10;
/// The words of the instruction that a random search has.
const RANDOM_WORDS: usize = 3;

const BACK: &str = "back to search";
const PREVIOUS: &str = "< prev";
const NEXT: &str = "next >";
const BUY: &str = "buy now";
const DESCRIPTION: &str = "description";
const FEATURES: &str = "features";
const REVIEWS: &str = "reviews";
pub(super) const BUTTONS: [&str; 7] = [BACK, PREVIOUS, NEXT, BUY, DESCRIPTION, FEATURES, REVIEWS];

/// The numbers are places in the catalogue.
#[derive(Clone, Copy, PartialEq)]
enum Page {
    Search,
    Results,
    Item(usize),
    /// One of an item's texts, by its button.
    Detail(usize, &'static str),
    Receipt {
        success: bool,
    },
}

/// What a click does.
enum Link {
    Open(Page),
    /// Shows the results from this one on.
    Turn(usize),
    Choose {
        option: String,
        value: String,
    },
    Buy(usize),
}

/// A piece of a page: its text, and what clicking it does.
type Piece = (String, Option<Link>);

pub(super) struct Visit {
    shop: Arc<Shop>,
    goal: Goal,
    page: Page,
    results: Vec<usize>,
    first_shown: usize,
    /// Values by option, for the item being viewed.
    chosen: BTreeMap<String, String>,
}

impl Visit {
    pub(super) fn new(shop: Arc<Shop>, goal: Goal) -> Self {
        let (results, chosen) = (Vec::new(), BTreeMap::new());
        Self { shop, goal, page: Page::Search, results, first_shown: 0, chosen }
    }

    fn wanted(&self) -> &Product {
        &self.shop.products[self.goal.product]
    }

    fn pieces(&self) -> Vec<Piece> {
        match self.page {
            Page::Search => vec![text("Search")],
            Page::Results => self.results_page(),
            Page::Item(item) => self.item_page(item),
            Page::Detail(item, button) => {
                let product = &self.shop.products[item];
                let texts = match button {
                    DESCRIPTION => std::slice::from_ref(&product.description),
                    FEATURES => &product.features,
                    _ => &product.reviews,
                };
                navigation(Page::Item(item)).into_iter().chain(texts.iter().map(text)).collect()
            }
            Page::Receipt { .. } => vec![text("Thank you for your order.")],
        }
    }

    fn results_page(&self) -> Vec<Piece> {
        let (first, total) = (self.first_shown, self.results.len());
        let mut pieces = vec![
            link(BACK, Link::Open(Page::Search)),
            text(format!("Page {} (Total results: {total})", first / PER_PAGE + 1)),
        ];
        pieces
            .extend(first.checked_sub(PER_PAGE).map(|earlier| link(PREVIOUS, Link::Turn(earlier))));
        pieces.extend((first + PER_PAGE < total).then(|| link(NEXT, Link::Turn(first + PER_PAGE))));
        for &item in self.results[first..].iter().take(PER_PAGE) {
            let product = &self.shop.products[item];
            pieces.push(link(&product.id, Link::Open(Page::Item(item))));
            pieces.extend([text(&product.title), text(product.price_tag())]);
        }
        pieces
    }

    fn item_page(&self, item: usize) -> Vec<Piece> {
        let product = &self.shop.products[item];
        let mut pieces = Vec::from(navigation(Page::Results));
        for (option, values) in &product.options {
            pieces.push(match self.chosen.get(option) {
                Some(value) => text(format!("{option} (chosen: {value})")),
                None => text(option),
            });
            pieces.extend(values.iter().map(|value| {
                let choose = Link::Choose { option: option.clone(), value: value.clone() };
                link(&product.label(option, value), choose)
            }));
        }
        pieces.extend([text(&product.title), text(format!("Price: {}", product.price_tag()))]);
        let details = [DESCRIPTION, FEATURES, REVIEWS];
        pieces.extend(details.map(|button| link(button, Link::Open(Page::Detail(item, button)))));
        pieces.push(link(BUY, Link::Buy(item)));
        pieces
    }

    fn clicks(&self) -> Vec<String> {
        let links = self.pieces().into_iter().filter(|(_, link)| link.is_some());
        links.map(|(label, _)| click(&label)).collect()
    }

    fn open(&mut self, page: Page) {
        self.page = page;
        if matches!(page, Page::Search | Page::Results) {
            self.chosen.clear();
        }
    }

    fn follow(&mut self, link: Link) -> Step {
        match link {
            Link::Open(page) => self.open(page),
            Link::Turn(first) => self.first_shown = first,
            Link::Choose { option, value } => {
                let before = self.chosen.insert(option, value.clone());
                return Step::running(0.0, before != Some(value));
            }
            Link::Buy(item) => {
                let chosen: Vec<_> = self.chosen.values().map(String::as_str).collect();
                let score = reward(&self.goal, self.wanted(), &self.shop.products[item], &chosen);
                let success = score == 1.0;
                self.page = Page::Receipt { success };
                let paid = if self.shop.all_or_nothing { success.into() } else { score };
                return Step::ended(paid, success);
            }
        }
        Step::running(0.0, true)
    }

    /// A search that finds the goal's product: its title, or failing that the instruction.
    fn best_search(&self) -> Option<String> {
        let queries = [&self.wanted().title, &self.goal.text].map(|text| words(text).join(" "));
        let finds =
            |query: &String| self.shop.index.search(query, RESULTS).contains(&self.goal.product);
        queries.into_iter().find(finds).map(|query| format!("search[{query}]"))
    }
}

impl Env for Visit {
    fn instructions(&self) -> String {
        "You are shopping in an online store. Buy a product that has everything that the \
         instruction asks for. An action is search[words], or click[label] for something on the \
         page. Search with a few telling words, open a product, click each option that is asked \
         for, and then click[buy now]. Buy before your actions run out: a near match earns more \
         than nothing."
            .into()
    }

    fn observation(&self) -> String {
        let shown = self.pieces().into_iter().map(|(text, _)| text).filter(|text| !text.is_empty());
        let page = shown.collect::<Vec<_>>().join(" [SEP] ");
        let actions = match self.page {
            Page::Search => "search[words]".into(),
            Page::Receipt { .. } => "none".into(),
            _ => self.clicks().join(", "),
        };
        format!("Instruction: [SEP] {} [SEP] {page}\nActions: {actions}", self.goal.text)
    }

    fn step(&mut self, action: &str) -> Result<Step, Error> {
        if let Page::Receipt { success } = self.page {
            return Ok(Step::too_late(success));
        }
        let action = tidy(action);
        let parts = action.strip_suffix(']').and_then(|rest| rest.split_once('['));
        let step = match parts.map(|(verb, argument)| (verb.trim(), argument.trim())) {
            Some(("search", query)) if !query.is_empty() => {
                let results = self.shop.index.search(query, RESULTS);
                let is_same =
                    self.page == Page::Results && self.first_shown == 0 && results == self.results;
                (self.results, self.first_shown) = (results, 0);
                self.open(Page::Results);
                Some(Step::running(0.0, !is_same))
            }
            Some(("click", label)) => {
                let mut pieces = self.pieces().into_iter();
                let link = pieces.find_map(|(text, link)| link.filter(|_| tidy(&text) == label));
                link.map(|link| self.follow(link))
            }
            _ => None,
        };
        Ok(step.unwrap_or(Step::running(0.0, false)))
    }

    fn choices(&self) -> Option<Vec<String>> {
        Some(self.clicks()).filter(|clicks| !clicks.is_empty())
    }

    fn random_action(&self, seed: Seed) -> Option<String> {
        let mut stream = seed.stream();
        if self.page != Page::Search {
            return self.clicks().choose(&mut stream).cloned();
        }
        let query: Vec<_> =
            words(&self.goal.text).sample(&mut stream, RANDOM_WORDS).cloned().collect();
        Some(format!("search[{}]", query.join(" ")))
    }

    fn best_action(&self) -> Option<String> {
        let (wanted, product) = (self.goal.product, self.wanted());
        let rank = self.results.iter().position(|&item| item == wanted);
        let label = match (self.page, rank) {
            (Page::Receipt { .. }, _) => return None,
            (Page::Item(item), _) if item == wanted => {
                let mut options = self.goal.options.iter();
                let missing =
                    options.find(|(option, value)| self.chosen.get(option) != Some(value));
                missing.map_or(BUY.into(), |(option, value)| product.label(option, value))
            }
            (Page::Detail(item, _), _) if item == wanted => PREVIOUS.into(),
            (Page::Results, Some(rank)) if rank < self.first_shown => PREVIOUS.into(),
            (Page::Results, Some(rank)) if rank >= self.first_shown + PER_PAGE => NEXT.into(),
            (Page::Results, Some(_)) => product.id.clone(),
            _ => return self.best_search(),
        };
        Some(click(&label))
    }

    fn has_solver(&self) -> bool {
        true
    }
}

fn text(text: impl AsRef<str>) -> Piece {
    (text.as_ref().trim().into(), None)
}

fn link(label: &str, link: Link) -> Piece {
    (label.into(), Some(link))
}

fn navigation(previous: Page) -> [Piece; 2] {
    [link(BACK, Link::Open(Page::Search)), link(PREVIOUS, Link::Open(previous))]
}

fn click(label: &str) -> String {
    format!("click[{}]", tidy(label))
}
