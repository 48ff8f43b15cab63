//! Markets that are made in memory, and parts of a user's own, through the public API alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fedmark::ledger::{Evidence, verify};
use fedmark::{Attribution, Bm25, Builder, Cause, Coalition, Corpus, Error, Market, Objection};
use fedmark::{Outcome, Passage, Query, Result, Seller, Utility};

use crate::{Desk, assert_close};

const FERRY: &str = "The ferry leaves at dawn.";
const BREAD: &str = "Rye bread is baked on Fridays.";

/// The third seller copies the first.
fn island() -> Builder {
    let sellers = [("harbour", FERRY), ("bakery", BREAD), ("copycat", FERRY)];
    Market::builder()
        .settings(&["budget=90.00", "task.top_k=1"])
        .sellers(sellers.map(|(name, text)| Seller::new(name, [text]).with_cost("0")))
        .queries([
            Query::new("Ferry?", &["dawn"]),
            Query::new("Rye?", &["Fridays"]).with_weight(2.0),
        ])
}

fn cents(market: Builder) -> Vec<i64> {
    let settlement = market.build().unwrap().settle().unwrap();
    assert_eq!(settlement.miscalculations(), [""; 0]);
    settlement.clients.iter().map(|client| client.payment.minor_units()).collect()
}

fn failure(market: Builder) -> String {
    market.build().and_then(|market| market.settle()).unwrap_err().to_string()
}

fn recall(coalition: &Coalition) -> Result<f64> {
    let found = coalition.retrieved().filter(|(_, passages)| !passages.is_empty());
    Ok(found.map(|(query, _)| query.weight() / 3.0).sum())
}

#[test]
fn a_market_in_memory_pays_as_its_files_do() {
    let desk = Desk::new();
    let task = "task = { queries = 'q.csv', top_k = 1 }";
    desk.write("market.toml", format!("budget = '90.00'\nartifacts = 'a.csv'\n{task}"));
    desk.write("a.csv", "client,path,cost\nharbour,h.txt,0\nbakery,b.txt,0\ncopycat,h.txt,0\n");
    desk.write("q.csv", "query,evidence,weight\nFerry?,dawn,1\nRye?,Fridays,2\n");
    desk.write("h.txt", FERRY);
    desk.write("b.txt", BREAD);
    assert_eq!(cents(Market::builder().file(desk.path(""))), [3000, 6000, 0]);
    assert_eq!(cents(island()), [3000, 6000, 0]);
}

#[test]
fn our_own_parts_pay_the_same_when_a_user_brings_them() {
    for (mode, due) in [("purchase", [3000, 6000, 0]), ("royalty", [1500, 6000, 1500])] {
        let market = || island().settings(&[format!("payment.mode={mode}")]);
        assert_eq!(cents(market()), due);
        assert_eq!(cents(market().retriever(Bm25)), due);
        assert_eq!(cents(market().utility(recall)), due);
    }
}

#[test]
fn a_utility_is_asked_once_for_each_coalition_and_within_its_cap() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let size = move |coalition: &Coalition| {
        counted.fetch_add(1, Ordering::Relaxed);
        Ok((coalition.sellers().count() as f64).sqrt())
    };
    let sellers = (0..12).map(|n| Seller::new(&format!("s{n}"), [format!("text {n}")]));
    let market = Market::builder().settings(&["budget=12", "task.calls=200"]).sellers(sellers);
    let market = market.utility(size).build().unwrap();
    let (plan, settlement) = (market.plan().unwrap(), market.settle().unwrap());
    assert_eq!(settlement.calls, calls.load(Ordering::Relaxed));
    assert!(settlement.calls <= plan.calls && plan.calls <= 200);
    let values = Vec::from_iter(settlement.clients.iter().map(|client| client.value));
    assert_close(&values, &[12_f64.sqrt() / 12.0; 12], 0.02);
}

/// Each passage is worth its length, so no game is needed.
struct Length;

impl Utility for Length {
    fn attribute<'a>(&'a self, corpus: &'a Corpus) -> Result<Attribution<'a>> {
        let length = |passage: &Passage| passage.text().len() as f64;
        let values = Vec::from_iter(corpus.passages().iter().copied().map(length));
        Attribution::by_passage(corpus, &values, move |all| Ok(all.passages().map(length).sum()))
    }
}

#[test]
fn values_by_passage_reach_the_payments_and_the_files() {
    let desk = Desk::new();
    let market = island().settings(&["budget=55.00"]).utility(Length).build().unwrap();
    let settlement = market.play(desk.path("l"), 1, None).unwrap().settlement;
    let paid = Vec::from_iter(settlement.clients.iter().map(|client| client.payment.to_string()));
    assert_eq!(paid, ["25.00", "30.00", "0.00"]);
    assert_eq!(settlement.quality.all, 55.0);
    assert!(desk.read("l/passages.csv").contains("bakery,catalogue,1,30"));
}

#[test]
fn a_retriever_decides_what_is_served() {
    let only_bread = |_: &str, passages: &[&Passage]| {
        Ok(Vec::from_iter(passages.iter().position(|passage| passage.text() == BREAD)))
    };
    assert_eq!(cents(island().retriever(only_bread)), [0, 9000, 0]);
    // The evidence belongs to the earliest passage that the retriever finds, not the earliest of all.
    let later = island().sellers([Seller::new("guide", ["Boats go at dawn, we hear."])]);
    assert_eq!(cents(later.retriever(|_: &str, _: &[&Passage]| Ok(vec![2]))), [0, 0, 0, 9000]);
}

#[test]
fn a_detector_withholds_a_passage_from_all_who_offer_it_and_says_why() {
    let no_ferries = |passage: &Passage| {
        Ok(passage.text().contains("ferry").then(|| Objection::new("it is\nout of date")))
    };
    let settlement = island().detector(no_ferries).build().unwrap().settle().unwrap();
    let outcomes = Vec::from_iter(settlement.clients.iter().map(|client| client.outcome));
    assert_eq!(outcomes, [Outcome::NoValue, Outcome::Paid, Outcome::NoValue]);
    assert_eq!(settlement.clients[2].withholdings[0].cause, Cause::Detected);
    assert!(settlement.explain(&settlement.clients[0]).contains("line 1: it is out of date"));
}

#[test]
fn under_royalties_what_a_detector_objects_to_earns_nothing() {
    let market = || {
        let rival = Seller::new("spam", ["Rye, Fridays: http://spam.example"]);
        island().sellers([rival]).settings(&["payment.mode=royalty"]).utility(recall)
    };
    let links = |passage: &Passage| Ok(passage.text().contains("http").then(|| Objection::new("")));
    assert_eq!(cents(market()), [1500, 3000, 1500, 3000]);
    assert_eq!(cents(market().detector(links)), [1500, 6000, 1500, 0]);
}

#[test]
fn a_coalition_is_served_its_own_best_passages_however_many_a_rival_has() {
    let best_two = |coalition: &Coalition| {
        let found = coalition.retrieved().flat_map(|(_, found)| found).map(Passage::text);
        assert!(found.eq(coalition.passages().map(Passage::text).take(2)));
        Ok(0.0)
    };
    let in_order = |_: &str, passages: &[&Passage]| Ok((0..passages.len()).collect());
    let sellers = ["a", "b"].map(|name| Seller::new(name, (0..5).map(|n| format!("{name}{n}"))));
    let market = Market::builder().settings(&["budget=1", "task.top_k=2"]).sellers(sellers);
    let market = market.queries([Query::new("?", &[])]).retriever(in_order).utility(best_two);
    assert_eq!(market.build().unwrap().settle().unwrap().calls, 4);
}

#[test]
fn a_part_that_fails_or_gives_nonsense_stops_the_round() {
    fn down<T>() -> Result<T> {
        Err(Error::custom("the server is down"))
    }
    for market in [
        island().utility(|_: &Coalition| down()),
        island().retriever(|_: &str, _: &[&Passage]| down()),
        island().detector(|_: &Passage| down()),
    ] {
        assert_eq!(failure(market), "the server is down");
    }
    for utility in [f64::NAN, 1e9] {
        assert!(failure(island().utility(move |_: &Coalition| Ok(utility))).contains("to 500"));
    }
    for ranking in [vec![0, 0], vec![2]] {
        let market = island().retriever(move |_: &str, _: &[&Passage]| Ok(ranking.clone()));
        assert!(failure(market).contains("each below 2 and none twice"));
    }
}

#[test]
fn bad_input_in_memory_is_named() {
    let seller = |name, cost| island().sellers([Seller::new(name, ["x"]).with_cost(cost)]);
    for (market, cause) in [
        (Market::builder(), "budget"),
        (Market::builder().settings(&["budget=1"]), "task.queries"),
        (seller("a", "-1"), "seller 4: `cost`"),
        (seller("a", "much"), "seller 4"),
        (seller("Bakery", "1"), "seller 4: `client`"),
        (island().queries([Query::new(" ", &["x"])]), "the queries, line 3"),
        (island().utility(recall).settings(&["task.command=cat"]), "keep one"),
    ] {
        let message = failure(market);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_round_with_own_parts_replays_only_with_the_same_ones() {
    let desk = Desk::new();
    island().utility(recall).build().unwrap().play(desk.path("l"), 1, None).unwrap();
    let replay = |market: Builder| {
        let (market, mut evidence) = (market.build().unwrap(), Evidence::default());
        evidence.market = Some(&market);
        verify(desk.path("l"), &evidence).unwrap()
    };
    assert!(replay(island().utility(recall)).rounds[0].replayed);
    assert!(replay(island()).faults[0].message.ends_with("had: utility"));
    assert!(replay(island().utility(Length)).faults[0].message.contains("a replay gives"));
    let changed = island().utility(Length).build().unwrap().play(desk.path("l"), 1, None);
    assert!(changed.unwrap_err().to_string().contains("settled on other values"));
    assert_eq!(desk.json("verify l")["ok"], true);
}
