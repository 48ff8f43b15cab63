//! `fedmark serve`: what it takes, what it refuses, and who may read what.

use std::io::Write;
use std::sync::Barrier;

use serde_json::{Value, json};

use crate::bazaar::{Bazaar, CLOSE, OPEN, Stranger, entry};

const PASSAGE: &str = r#"{"text": "The ferry crossing takes fifty minutes in calm weather."}"#;

#[track_caller]
fn assert_refused((found, fault): (u16, Value), status: u16, kind: &str) {
    assert!(found == status && fault["kind"] == kind, "{found} {fault}");
}

#[test]
fn two_hundred_submissions_at_once_all_get_receipts_that_verify() {
    let bazaar = Bazaar::new("", "");
    let (card, start) = (bazaar.service.card(1), Barrier::new(200));
    let submit = |seller: usize| {
        let (name, text) = (format!("s{seller}"), json!({"text": format!("fact {seller}")}));
        let submission = Stranger::named(&name).submission(&card, &name, &text.to_string());
        start.wait();
        let (status, receipt) = bazaar.service.submit(&submission);
        assert_eq!(status, 200, "{receipt}");
        assert_eq!(entry(&receipt)["data"], submission["manifest"]);
        receipt
    };
    let receipts: Vec<Value> = std::thread::scope(|scope| {
        let sellers: Vec<_> = (0..200).map(|seller| scope.spawn(move || submit(seller))).collect();
        sellers.into_iter().map(|seller| seller.join().unwrap()).collect()
    });

    bazaar.json(CLOSE);
    let mut verify = "verify l --key operator.pub".to_owned();
    for (seller, receipt) in receipts.iter().enumerate() {
        std::fs::write(bazaar.path(&format!("{seller}.json")), receipt.to_string()).unwrap();
        verify += &format!(" --checkpoint {seller}.json");
    }
    assert_eq!(bazaar.json(&verify)["rounds"][0]["sellers"], 200);
    bazaar.edit("7.json", "s7", "s8");
    bazaar.fails(&verify, 2, "7.json: the receipt's entry is not in its checkpoint");
}

#[test]
fn forged_replayed_late_and_oversized_submissions_are_refused() {
    let bazaar = Bazaar::new("", "--max-bytes 2000");
    let (service, card) = (&bazaar.service, bazaar.service.card(1));
    let (ann, bob) = (Stranger::named("ann"), Stranger::named("bob"));
    let (first, second) =
        (ann.submission(&card, "ann", PASSAGE), bob.submission(&card, "bob", PASSAGE));
    assert_eq!(service.submit(&first).0, 200);
    let head = service.get("/v1/head");

    for (field, value) in [
        ("/manifest/body/cost", json!(1)),
        ("/manifest/key", json!(ann.key())),
        ("/manifest/signature", first["manifest"]["signature"].clone()),
        ("/manifest", bob.sign("dispute", second["manifest"]["body"].clone())),
        ("/payload/passages", json!("{}")),
    ] {
        let mut forged = second.clone();
        *forged.pointer_mut(field).unwrap() = value;
        assert_refused(service.submit(&forged), 403, "forged");
    }
    for (who, name) in [(&bob, "ann"), (&bob, "ANN"), (&ann, "ann2")] {
        assert_refused(service.submit(&who.submission(&card, name, PASSAGE)), 403, "forged");
    }
    assert_refused(service.submit(&first), 409, "replayed");
    assert_refused(service.submit(&bob.submission(&ann.key(), "bob", PASSAGE)), 400, "card");
    let large = bob.submission(&card, "bob", &PASSAGE.repeat(30));
    assert_refused(service.submit(&large), 413, "too_large");
    assert_refused(service.submit(&bob.submission(&card, "b\u{1b}ob", PASSAGE)), 400, "invalid");
    assert_refused(service.call("/v1/submissions", "", Some("{\"manifest\":")), 400, "invalid");
    assert_eq!(service.get("/v1/head"), head);

    bazaar.json(CLOSE);
    assert_refused(service.submit(&second), 409, "late");
    bazaar.json(OPEN);
    assert_refused(service.submit(&second), 409, "late");
    assert_refused(service.submit(&first), 409, "replayed");
    assert_eq!(service.submit(&bob.submission(&service.card(2), "bob", PASSAGE)).0, 200);
    bazaar.json("verify l");
}

#[test]
fn a_seller_reads_its_own_entries_and_nobody_reads_the_task() {
    let (bazaar, _) = Bazaar::settled("task.probes=m/test.jsonl");
    let service = &bazaar.service;
    let [bakery, auditor] =
        ["bakery.key", "auditor.key"].map(|key| Stranger::with_key(&bazaar, key));

    let (_, receipts) = bakery.read(service, "/v1/rounds/1/receipts");
    let entries: Vec<Value> = receipts.as_array().unwrap().iter().map(entry).collect();
    let kinds = crate::column(&entries.clone().into(), "kind");
    assert_eq!(kinds, ["card", "manifest", "statement", "settlement"]);
    assert!(!receipts.to_string().contains("copycat"));
    bazaar.fails(&bazaar.by("bakery", "explain harbour"), 2, "the entries of `bakery`");
    assert_eq!(
        bazaar.json(&bazaar.by("bakery", "explain bakery")),
        bazaar.json("explain l bakery")
    );

    let commitment = entries[1]["data"]["body"]["commitment"].as_str().unwrap();
    let payload = format!("/v1/rounds/1/payloads/{commitment}");
    for path in ["/v1/rounds/1/receipts", "/v1/log/0", &payload] {
        assert_refused(service.call(path, "", None), 403, "forged");
        assert_refused(Stranger::named("eve").read(service, path), 403, "forged");
    }
    for path in ["/v1/log/0", &payload] {
        assert_refused(bakery.read(service, path), 403, "forged");
        assert_eq!(auditor.read(service, path).0, 200);
    }
    assert_refused(auditor.read(service, "/v1/rounds/1/payloads/task"), 400, "invalid");
    let log = auditor.read(service, "/v1/log/0").1.to_string().to_lowercase();
    for line in bazaar.read("m/test.jsonl").lines().chain(bazaar.read("m/queries.jsonl").lines()) {
        let record: Value = serde_json::from_str(line).unwrap();
        assert!(!log.contains(&record["query"].as_str().unwrap().to_lowercase()));
    }
}

#[test]
fn a_client_refuses_another_operator_and_a_ledger_that_went_back() {
    let bazaar = Bazaar::new("", "");
    let card = format!("card {}", bazaar.service.url);
    assert_eq!(bazaar.json(&card)["hash"], bazaar.service.card(1));
    bazaar.fails(&format!("{card} --operator auditor.pub"), 1, "another operator's key");

    bazaar.copy("l", "fork");
    bazaar.json("close fork --key operator.key");
    let card = format!("{card} --checkpoint fork/checkpoint.txt");
    bazaar.fails(&card, 1, "its ledger is cut off");
    bazaar.service.submit(&Stranger::named("a").submission(&bazaar.service.card(1), "a", PASSAGE));
    bazaar.json(CLOSE);
    bazaar.fails(&card, 1, "its ledger was rewritten");
}

#[test]
fn stalled_uploads_keep_nobody_waiting_and_a_flood_is_refused() {
    let bazaar = Bazaar::new("", "--rate 3");
    let service = &bazaar.service;
    let stall = |_| {
        let mut socket = std::net::TcpStream::connect(&service.url["http://".len()..]).unwrap();
        let head = "POST /v1/submissions HTTP/1.1\r\nhost: a\r\ncontent-length: 16000000\r\n\r\n{";
        socket.write_all(head.as_bytes()).map(|()| socket).unwrap()
    };
    let stalled: Vec<_> = (0..40).map(stall).collect();
    let submission = Stranger::named("a").submission(&service.card(1), "a", PASSAGE);
    assert_eq!(service.submit(&submission).0, 200);
    for socket in stalled {
        socket.set_nonblocking(true).unwrap();
        assert!(socket.peek(&mut [0]).is_err(), "the submission waited for this one to time out");
    }

    let refused = (0..1000).map(|_| service.call("/v1/head", "", None)).find(|a| a.0 != 200);
    assert_refused(refused.unwrap(), 429, "too_fast");
}

#[test]
fn the_openapi_document_is_whole_and_its_routes_answer() {
    let bazaar = Bazaar::new("", "--max-bytes 4321");
    let document = bazaar.service.get("/v1/openapi.json");
    assert!(document["info"]["description"].as_str().unwrap().contains("at most 4321 bytes"));
    let text = document.to_string();
    for reference in text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap())
    {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }

    let paths = document["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 15);
    for (path, methods) in paths {
        let responses = &methods.get("post").unwrap_or(&methods["get"])["responses"];
        assert!(
            ["200", "default"].iter().all(|status| responses[status]["description"].is_string())
        );
        let parts = path.split('/').map(|part| if part.starts_with('{') { "1" } else { part });
        let path = parts.collect::<Vec<_>>().join("/");
        let (status, answer) = bazaar.service.call(&path, "", methods.get("post").map(|_| "{}"));
        assert!([200, 400, 403].contains(&status), "{path}: {answer}");
    }
    assert_refused(bazaar.service.call("/v1/task", "", None), 404, "unknown");
}
