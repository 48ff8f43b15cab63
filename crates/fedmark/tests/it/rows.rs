//! `fedmark value --rows`.

use crate::{Desk, assert_close, column, values};

const VALUE: &str = "value --label kind --k 1 --owner owner";

/// By hand: from the farthest row in, the values are 1/3, 1/3 − 1/2 and 1/3 − 1/2 + 1.
#[test]
fn rows_have_the_same_values_in_every_format() {
    let desk = Desk::new();
    desk.write("valid.csv", "y,Kind,x\n0,1.0,0\n");
    for (name, rows) in [
        ("a.csv", "x,y,kind,owner\n0.5,0,1,ada\n1.125,0,2,bo\n2,1,1,ada\n"),
        (
            "b.csv",
            "Spring rows\n\n;X;Y;Kind;Owner\n7;0,5;False;1;ada\n8;1,125;False;2;bo\n9;2;True;1;ada\n",
        ),
        (
            "c.jsonl",
            r#"{"x":0.5,"y":0,"kind":1,"owner":"ada"} {"y":0,"x":1.125,"kind":2,"owner":"bo"} {"x":2,"y":1,"kind":"1","owner":"ada"}"#,
        ),
    ] {
        desk.write(name, rows);
        let owners = desk.json(&format!("{VALUE} --rows {name} --valid valid.csv"));
        assert_eq!(column(&owners["players"], "id"), ["ada", "bo"]);
        assert_close(&values(&owners["players"]), &[7.0 / 6.0, -1.0 / 6.0], 1e-12);
    }
    desk.write("y.csv", "Y,y\n5,0\n0,1\n");
    assert_eq!(desk.json("value --rows y.csv --valid y.csv --label y --k 1")["full"], 1.0);
    desk.write("y.csv", "x,x,y\n5,6,0\n");
    desk.fails("value --rows y.csv --valid y.csv --label y", 2, "same name");

    desk.write("e.csv", "vector,kind\n\"[0.5, 0]\",cat\n[1. 0.],dog\n\"[2, 1]\",cat\n");
    desk.write("e.jsonl", r#"{"vector": [0, 0], "kind": "cat"}"#);
    let rows = desk.json("value --rows e.csv --valid e.jsonl --label kind --k 1");
    assert_eq!(column(&rows["players"], "id"), ["0", "1", "2"]);
    assert_close(&values(&rows["players"]), &[5.0 / 6.0, -1.0 / 6.0, 1.0 / 3.0], 1e-12);
}

#[test]
fn rows_that_cannot_be_measured_are_refused_by_line() {
    let desk = Desk::new();
    desk.write("valid.csv", "x,kind\n0,cat\n");
    for (rows, cause) in [
        ("1,cat,a\n,dog,b", "train.csv, line 3: `x` is missing"),
        ("1,cat,a\nNaN,dog,b", "train.csv, line 3: `x`: `NaN` is not a number"),
        ("1,,a", "line 2: `kind` is missing"),
        ("1,Cat,a", "valid.csv: none of its labels"),
        ("", "no row with a feature"),
    ] {
        desk.write("train.csv", format!("x,kind,owner\n{rows}"));
        desk.fails(&format!("{VALUE} --rows train.csv --valid valid.csv"), 2, cause);
    }
    desk.fails(
        &format!("{VALUE} --rows train.csv --valid valid.csv --calls 9"),
        2,
        "cannot be used with",
    );
}
