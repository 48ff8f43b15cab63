//! Looking before a round is signed, and mending it afterwards.

use serde_json::{Value, json};

use crate::bazaar::{Bazaar, CLOSE, OPEN};
use crate::run::sample;
use crate::{Desk, cents, client, column};

const PAGES: [&str; 3] =
    ["The ferry leaves at nine", "Bread is baked on Mondays", "Puffins nest in May"];

/// Royalties on a log, whose rows are a query, a client and a text. Each query's answer is its last word.
fn log(rows: &[(&str, &str, &str)]) -> Desk {
    let desk = Desk::new();
    desk.write("market.toml", "budget = 120\npayment.mode = 'royalty'\ntask = { candidates = 'c.csv', queries = 'q.csv' }");
    desk.write("q.csv", "query,evidence\nferry,nine\nbread,mondays\npuffins,may\n");
    let rows = rows.iter().map(|(query, client, text)| format!("{query},{client},page,{text},1\n"));
    desk.write("c.csv", format!("query,client,document,text,score\n{}", String::from_iter(rows)));
    desk
}

fn pages_of(client: &str) -> Vec<(&str, &str, &str)> {
    ["ferry", "bread", "puffins"]
        .into_iter()
        .zip(PAGES)
        .map(|(query, text)| (query, client, text))
        .collect()
}

fn paid(result: &Value, id: &str) -> i64 {
    cents(&client(result, id)["payment"])
}

#[test]
fn a_preview_writes_what_the_round_will_and_signs_nothing() {
    let desk = sample();
    desk.json("run m budget=5 --preview --out l");
    let preview = desk.json("run m --preview --out l");
    assert!(!desk.path("l/ledger.sqlite").exists() && !desk.path("l-operator.key").exists());
    assert!(desk.read("l/report.html").contains("Nothing is signed"));
    let files = || ["l/payments.csv", "l/served.jsonl"].map(|name| desk.read(name));
    let previewed = files();

    assert!(desk.notes("run m --out l").contains("l-operator.key"));
    assert_eq!((files(), &desk.json("run m --out l")["clients"]), (previewed, &preview["clients"]));
    assert!(!desk.read("l/report.html").contains("Nothing is signed"));
    assert_eq!(desk.json("run m budget=500 --preview --out l")["round"], 2);
    assert_eq!(desk.json("verify l")["rounds"].as_array().unwrap().len(), 1);
    assert_eq!(desk.json("run m budget=500 --out l --round 2")["budget"], "500.00");
    assert!(!desk.path("l/preview/payments.csv").exists());
}

#[test]
fn a_log_counts_each_asking_and_each_wording_in_any_order_and_is_paid_once() {
    let [a, b] = [("ferry", "a", PAGES[0]), ("ferry", "b", "At nine it sails")];
    let bread = ("bread", "c", PAGES[1]);
    for rows in [[a, b, bread, a, b, a, b], [b, a, b, a, b, a, bread]] {
        let desk = log(&rows);
        let result = desk.json("run . --out l");
        assert_eq!(["a", "b", "c"].map(|id| paid(&result, id)), [4500, 4500, 3000]);
        desk.fails("run . budget=130 --out l --round 2", 2, "round 1 paid for this very log");
        desk.json("void l --reason budget");
        desk.json("run . budget=130 --out l --round 2");
    }
    let notes = log(&[a, ("bread", "A", PAGES[1]), ("puffins", "A", PAGES[2])]).notes("run .");
    assert_eq!(notes.matches("`A` is taken to be `a`").count(), 1);
}

#[test]
fn a_total_or_a_pool_that_nobody_earned_is_not_signed() {
    let desk = log(&pages_of("a"));
    desk.write("a.csv", "client,minimum\nGrand total,25\na,10\n");
    desk.fails("run . artifacts=a.csv", 2, "a.csv, line 2: `client`: this row looks like a total");
    let desk = log(&[("ferry", "a", "No idea"), ("bread", "b", "Ask later")]);
    desk.fails("run . --out l", 2, "no seller adds anything");
    let preview = desk.json("run . --preview");
    assert!(preview["paid"] == "0.00" && preview["stops"].is_string());
}

#[test]
fn wholesale_copies_stop_royalties_until_the_operator_says_whose_they_are() {
    let desk = log(&["x", "press", "y", "z"].map(pages_of).concat());
    desk.fails("run . --out l", 2, "`risk.originals`");
    assert_eq!(paid(&desk.json("run . risk.originals=['press']"), "press"), 12000);
    assert_eq!(paid(&desk.json("run . risk.syndicated=['x']"), "press"), 3000);
}

#[test]
fn a_dispute_over_royalties_moves_money_and_its_verdict_carries_over() {
    let desk = log(&[&pages_of("press")[..], &pages_of("blog")[..1]].concat());
    assert_eq!(paid(&desk.json("run . --out l"), "press"), 10000);
    let dispute = &desk.json("dispute l --client press --reason ours")["dispute"];
    let verdict = desk.json(&format!("audit l {dispute} --market . --older-than blog"));
    assert_eq!(
        [&verdict["moved"]["corrections"][0]["amount"], &verdict["moved"]["beyond_budget"]],
        ["20.00"; 2]
    );
    let round = &desk.json("verify l --market .")["rounds"][0];
    assert_eq!([&round["replayed"], &round["beyond_budget"]], [&json!(true), &json!("20.00")]);

    desk.write("c.csv", desk.read("c.csv") + "ferry,blog,news,Boats are painted,0\n");
    assert_eq!(paid(&desk.json("run . --out l --round 2"), "press"), 12000);
}

#[test]
fn a_copier_that_lost_a_dispute_does_not_win_by_coming_first_again() {
    for finding in ["--older-than", "--fraud"] {
        let (bazaar, first) = Bazaar::settled("");
        let dispute = &bazaar.json(&bazaar.by("harbour", "dispute --reason ours"))["dispute"];
        bazaar.json(&bazaar.by(
            "auditor",
            &format!("audit {dispute} --task l/private/round-1/task.json {finding} copycat"),
        ));
        bazaar.json(OPEN);
        for who in ["copycat", "harbour"] {
            bazaar.json(&bazaar.by(who, &format!("submit m/sellers/{who}.txt --client {who}")));
        }
        // It keeps the one answer that the harbour never had.
        let second = bazaar.json(CLOSE);
        let answers = |result: &Value| {
            ["copycat", "harbour"]
                .map(|who| (16.0 * crate::client(result, who)["value"].as_f64().unwrap()).round())
        };
        assert_eq!([answers(&first), answers(&second)], [[5.0, 2.0], [1.0, 6.0]]);
        assert_eq!(column(&bazaar.json("verify l")["rounds"], "replayed"), [true; 2]);
    }
}

#[test]
fn credits_debits_and_voiding_are_signed_once_and_shown() {
    let desk = sample();
    let result = desk.json("run m --out l");
    let total = || {
        cents(
            &desk.json("explain l bakery")["corrections"].as_array().unwrap().last().unwrap()["total"],
        )
    };
    let credit = desk.json("credit l Bakery 100.00 --reason left-out");
    assert_eq!(
        cents(&credit["beyond_budget"]),
        cents(&result["paid"]) + 10000 - cents(&result["budget"])
    );
    desk.fails("credit l bakery 100.00 --reason left-out", 2, "amendment already");
    desk.fails("debit l bakery 5000 --reason much", 2, "has only");
    desk.fails("credit l bakery 0.001 --reason little", 2, "decimals");
    desk.json("debit l bakery 0.50 --reason twice");
    assert_eq!(total(), paid(&result, "bakery") + 9950);
    desk.json("keygen other.key");
    desk.fails("void l --reason mine --key other.key", 2, "the operator's key is");

    let void = desk.json("void l --reason <mistake>");
    assert_eq!(total(), 0);
    desk.fails("credit l bakery 1 --reason late", 2, "round 1 is void");
    desk.fails("run m --out l", 2, "round 1 is void");
    let round = &desk.json("verify l --market m")["rounds"][0];
    assert!(round["void"] == true && cents(&round["corrected"]) == -cents(&result["paid"]));
    assert_eq!(column(&round["amendments"], "reason"), ["left-out", "twice", "<mistake>"]);
    desk.json("statement l bakery");
    let page = desk.read("l/statements/round-1-bakery.html");
    assert!(
        page.contains("left-out</span></td><td class=\"r\">100.00")
            && page.contains("Round 1 is void: &lt;mistake&gt;")
    );
    desk.json("verify l/statements/round-1-bakery.html");
    desk.edit(void["file"].as_str().unwrap(), "bakery,-", "bakery,");
    assert_eq!(desk.faults("l"), ["payment"]);
}

#[test]
fn a_damaged_payload_is_named_and_a_round_that_cannot_close_can_be_voided() {
    let bazaar = Bazaar::new("", "");
    bazaar.json("keygen a.key");
    bazaar.json(&bazaar.by("a", "submit m/sellers/harbour.txt --client a"));
    let mut names =
        bazaar.path("l/private/round-1").read_dir().unwrap().map(|own| own.unwrap().file_name());
    let payload =
        format!("private/round-1/{}", names.find(|name| name != "task.json").unwrap().display());
    bazaar.edit(&format!("l/{payload}"), "ferry", "furry");
    bazaar.fails(CLOSE, 2, &format!("the operator's {payload}"));
    bazaar.json("void l --reason damaged --key operator.key");
    bazaar.fails(CLOSE, 2, "round 1 is void");
    bazaar.json(OPEN);
    assert_eq!(column(&bazaar.json("verify l")["rounds"], "void"), [true, false]);
}
