//! `fedmark verify` names each fault, whether or not its author had the operator's key.

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::Signer;
use rusqlite::{Connection, params};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::bazaar::{Bazaar, Service, Stranger, canonical};
use crate::{Desk, column};

/// The sample's round in `l`: entry 1 is the card, 2 to 7 the manifests, 8 the reveal, 9 to 14 the
/// statements and 15 the settlement.
fn played() -> Desk {
    let desk = Desk::new();
    desk.json("init m");
    desk.json("keygen operator.key");
    desk.json("run m --out l --key operator.key");
    desk
}

fn database(desk: &Desk, folder: &str) -> Connection {
    Connection::open(desk.path(folder).join("ledger.sqlite")).unwrap()
}

/// RFC 9162's definition.
fn root(leaves: &[String]) -> Vec<u8> {
    Sha256::digest(match leaves {
        [leaf] => [&[0], leaf.as_bytes()].concat(),
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            [vec![1], root(left), root(right)].concat()
        }
    })
    .to_vec()
}

/// Copies `l` to `x`, where the key's owner edits the entries and signs them afresh.
fn rewrite(desk: &Desk, edit: impl FnOnce(&mut Vec<Value>, &Stranger)) {
    desk.copy("l", "x");
    let (sql, owner) = (database(desk, "x"), Stranger::with_key(desk, "operator.key"));
    let mut query = sql.prepare("SELECT body FROM entries ORDER BY position").unwrap();
    let bodies = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    let mut entries: Vec<Value> =
        bodies.map(|b| serde_json::from_str(&b.unwrap()).unwrap()).collect();
    edit(&mut entries, &owner);

    sql.execute_batch("BEGIN; DELETE FROM entries; DELETE FROM checkpoints").unwrap();
    let bodies: Vec<String> = entries.iter().map(canonical).collect();
    for (position, body) in (0..).zip(bodies.chunks(1)) {
        let row = params![position, body[0], hex::encode(root(body))];
        sql.execute("INSERT INTO entries VALUES (?, ?, ?)", row).unwrap();
    }
    let origin = entries[0]["data"]["origin"].as_str().unwrap();
    let text = format!("{origin}\n{}\n{}\n", bodies.len(), BASE64_STANDARD.encode(root(&bodies)));
    let id =
        Sha256::digest([origin.as_bytes(), b"\n\x01", owner.0.verifying_key().as_bytes()].concat());
    let signature = [&id[..4], &owner.0.sign(text.as_bytes()).to_bytes()].concat();
    let note = format!("{text}\n— {origin} {}\n", BASE64_STANDARD.encode(signature));
    sql.execute("INSERT INTO checkpoints VALUES (?, ?)", params![bodies.len() as i64, note])
        .unwrap();
    sql.execute_batch("COMMIT").unwrap();
    desk.write("x/checkpoint.txt", note);
}

#[test]
fn a_run_says_that_it_played_every_role_and_verifies_from_its_folder_alone() {
    let desk = Desk::new();
    let output = desk.command("run sample --out l").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("signs for the sellers"));
    assert!(desk.read("l/report.html").contains("played every role"));
    assert_eq!(desk.json("verify l")["rounds"][0]["replayed"], false);
    let all = "verify l --key l/operator.pub --checkpoint l/checkpoint.txt --market sample";
    assert_eq!(desk.json(all)["rounds"][0]["replayed"], true);
    desk.write("pasted.txt", desk.read("l/checkpoint.txt").replace('\n', " \r\n"));
    desk.json("verify l --checkpoint pasted.txt");
    desk.json("keygen other.key");
    assert_eq!(desk.faults("l --key other.pub"), ["forged"]);
    desk.fails("verify .", 2, "no ledger.sqlite");
    desk.fails("explain l nobody", 2, "has no `nobody`");
}

#[test]
fn an_edit_of_the_file_is_named() {
    let desk = played();
    let swap = "UPDATE entries SET position = -position WHERE position IN (3, 4);
                UPDATE entries SET position = 7 + position WHERE position < 0";
    let replace = |position: usize, old: &str, new: &str| {
        format!(
            "UPDATE entries SET body = replace(body, '{old}', '{new}') WHERE position = {position}"
        )
    };
    let raise = replace(13, r#""payment":"0.00""#, r#""payment":"9.00""#);
    for (edit, kinds) in [
        (raise, &["changed", "payment"][..]),
        (replace(1, r#""budget":"100000""#, r#""budget":"900000""#), &["changed", "card"]),
        (replace(2, r#""cost":6000"#, r#""cost":1"#), &["changed", "forged"]),
        ("DELETE FROM entries WHERE position = 0".into(), &["removed"]),
        ("DELETE FROM entries WHERE position = 10".into(), &["removed"]),
        (swap.into(), &["reordered"]),
        ("DELETE FROM entries WHERE position = 15".into(), &["cut_off"]),
        ("DELETE FROM entries WHERE position > 8; DELETE FROM checkpoints".into(), &["cut_off"]),
        ("DELETE FROM entries; DELETE FROM checkpoints".into(), &["cut_off"]),
        ("UPDATE entries SET body = x'ff' WHERE position = 5".into(), &["changed", "invalid"]),
    ] {
        desk.copy("l", "x");
        database(&desk, "x").execute_batch(&edit).unwrap();
        assert_eq!(desk.faults("x --key operator.pub"), kinds, "{edit}");
        desk.fails("explain x bakery", 1, "is damaged");
    }
    database(&desk, "x").execute_batch("PRAGMA user_version = 2").unwrap();
    desk.fails("verify x", 2, "upgrade fedmark");
    desk.write("x/ledger.sqlite", &std::fs::read(desk.path("l/ledger.sqlite")).unwrap()[..9000]);
    desk.fails("verify x", 2, "restore it from a copy");
}

#[test]
fn a_list_of_payments_must_pay_what_the_ledger_does() {
    let desk = played();
    let list = desk.read("l/payments.csv");
    let mut rows: Vec<&str> = list.lines().collect();
    for changed in [
        list.replace("copycat,0.00", "copycat,0.01"),
        list.replace("bakery,", "butcher,"),
        list.replace("EUR", "USD"),
        rows[..6].join("\n"),
        format!("{list}{}", rows[1]),
    ] {
        desk.write("l/payments.csv", changed);
        assert_eq!(desk.faults("l"), ["payment"]);
    }
    rows[1..].sort_unstable();
    desk.write("l/payments.csv", rows.join("\r\n").replace(",0.00,", ",0,").replace(',', ";"));
    desk.json("verify l");
}

#[test]
fn a_list_in_the_place_of_no_settled_round_is_named() {
    let (bazaar, _) = Bazaar::settled("");
    let list = bazaar.read("l/round-1/payments.csv");
    for (path, kind) in [
        ("payments.csv", "payment"),
        ("corrections-3.csv", "payment"),
        ("round-2/payments.csv", "cut_off"),
        ("round-7/payments.csv", "payment"),
        ("round-01/settlement.json", "payment"),
    ] {
        bazaar.copy("l", "x");
        bazaar.write(&format!("x/{path}"), &list);
        assert_eq!(bazaar.faults("x"), [kind], "{path}");
    }
}

#[test]
fn the_key_s_owner_cannot_change_a_payment_or_a_value() {
    let desk = played();
    rewrite(&desk, |entries, _| entries[13]["data"]["statement"]["payment"] = json!("9.00"));
    assert_eq!(desk.faults("x"), ["payment"]);

    // These pay the same, but contradict a manifest or the seller's record.
    for (term, value, cause) in [
        ("privacy", json!("1"), "its ε is not that of its manifests"),
        ("manipulation", json!(-1), "its risk is less than"),
    ] {
        rewrite(&desk, |entries, _| entries[13]["data"]["statement"]["terms"][term] = value);
        let output = desk.command("verify x").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{term}");
    }

    // Other terms that pay the same are caught by a replay alone.
    rewrite(&desk, |entries, _| entries[13]["data"]["statement"]["terms"]["owner"] = json!(4));
    std::fs::remove_file(desk.path("x/settlement.json")).unwrap();
    desk.json("verify x");
    assert_eq!(desk.faults("x --market m"), ["utility"]);

    desk.edit("m/sellers/harbour.txt", "fifty", "sixty");
    assert_eq!(desk.faults("l --market m"), ["changed"]);
}

#[test]
fn the_key_s_owner_cannot_swap_a_card_or_rewrite_what_sellers_have_seen() {
    let (bazaar, _) = Bazaar::settled("");
    let receipt = bazaar.json(&bazaar.by("bakery", "receipts"))["receipts"][1].clone();
    let kept = format!("x --key operator.pub --checkpoint {}", receipt.as_str().unwrap());
    rewrite(&bazaar, |_, _| {});
    bazaar.json(&format!("verify {kept}"));

    rewrite(&bazaar, |entries, owner| {
        let mut card = entries[1]["data"]["body"].take();
        card["dispute_seconds"] = json!(0);
        entries[1]["data"] = owner.sign("card", card);
    });
    assert_eq!(bazaar.faults("x"), ["card"]);
    rewrite(&bazaar, |entries, _| entries[5]["data"]["seed"] = json!("2"));
    assert_eq!(bazaar.faults("x"), ["card"]);

    // Each of these is a sound ledger in itself.
    for (kind, edit) in [
        ("cut_off", (|entries| entries.truncate(4)) as fn(&mut Vec<Value>)),
        ("rewritten", |entries| entries[0]["time"] = json!(0)),
    ] {
        rewrite(&bazaar, |entries, _| edit(entries));
        if kind == "cut_off" {
            assert_eq!(bazaar.faults("x"), [kind]);
            std::fs::remove_dir_all(bazaar.path("x/round-1")).unwrap();
        }
        bazaar.json("verify x --key operator.pub");
        assert_eq!(bazaar.faults(&kept), [kind]);
    }
}

#[test]
fn the_auditor_s_replay_overrules_made_up_terms_and_does_not_hide_them() {
    let (mut bazaar, _) = Bazaar::settled("");
    rewrite(&bazaar, |entries, _| entries[8]["data"]["statement"]["terms"]["owner"] = json!(2));
    std::fs::remove_file(bazaar.path("x/round-1/settlement.json")).unwrap();
    assert_eq!(bazaar.faults("x"), ["utility"]);

    bazaar.service = Service::start(bazaar.command("serve x --key operator.key")).unwrap();
    let dispute = &bazaar.json(&bazaar.by("bakery", "dispute --reason alone"))["dispute"];
    let audit = format!("audit {dispute} --task x/private/round-1/task.json");
    assert_eq!(bazaar.json(&bazaar.by("auditor", &audit))["ruling"], "revalued");
    assert_eq!(bazaar.faults("x"), ["utility"]);
    let message = bazaar.command("verify x").output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&message).contains("the settlement overpays nobody: `bakery`"));
}

/// The ledger has every kind of entry. Neither it nor this test may ever be edited to pass.
#[test]
fn a_ledger_of_format_1_verifies_for_good() {
    let desk = Desk::new();
    desk.copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/format-1"), "l");
    database(&desk, "l").execute_batch(&desk.read("l/ledger.sql")).unwrap();
    assert_eq!(column(&desk.json("verify l")["rounds"], "disputes"), [1, 0]);
    assert_eq!(desk.json("explain l copycat --round 1")["corrections"][0]["total"], "0.00");
}

#[test]
fn a_round_under_earlier_rules_is_not_replayed_or_called_changed_and_can_be_amended() {
    let desk = Desk::new();
    desk.copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/format-1-run"), "l");
    database(&desk, "l").execute_batch(&desk.read("l/ledger.sql")).unwrap();
    let round = &desk.json("verify l --market sample")["rounds"][0];
    assert_eq!([&round["replayed"], &round["other_rules"]], [false, true]);
    desk.fails("run sample --out l", 2, "valued under earlier rules");
    desk.json("verify l/round-1-bakery.html");
    desk.json("credit l bakery 1 --reason late --key l/test-only.key");
    desk.json("run sample --out l --round 2 --key l/test-only.key");
    assert_eq!(column(&desk.json("verify l --market sample")["rounds"], "replayed"), [false, true]);
}
