//! Input past a limit is refused before it takes memory.

use std::fs::File;
use std::io::Write;

use test_support::assert_refuses_in_little_memory;

use crate::Desk;

#[test]
fn a_game_past_a_limit_is_refused() {
    let desk = Desk::new();
    File::create(desk.path("huge.csv")).unwrap().set_len((1 << 30) + 1).unwrap();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(&[b'0'; 1 << 20]).unwrap();
    desk.write("bomb.csv.gz", packed.finish().unwrap().repeat(1025));
    desk.write("tall.csv", format!("mask,value\n{}", "1\n".repeat(20_000_000)));
    desk.write("wide.csv", format!("mask,value\n{}", ",".repeat(60 << 20)));
    desk.write("wide.jsonl", format!("{{\"mask\": [{}", "\"a long item\",".repeat(4 << 20)));
    desk.write("deep.jsonl", format!("{{\"mask\": {}", "[".repeat(1 << 20)));
    for (arguments, cause) in [
        ("--table huge.csv", "limit of 1024 MiB"),
        ("--table bomb.csv.gz", "limit of 1024 MiB"),
        ("--table tall.csv", "20 million"),
        ("--table wide.csv", "line 2: this record passes"),
        ("--table wide.jsonl", "line 1: this record passes"),
        ("--table deep.jsonl", "nested 128 deep"),
        ("--command true --players 4000000000", "100000"),
        ("--command true --players 64 --calls 4000000000", "calls"),
    ] {
        assert_refuses_in_little_memory(&desk.command(&format!("value {arguments}")), cause);
    }
}

#[test]
fn a_market_past_a_limit_is_refused() {
    let desk = Desk::new();
    File::create(desk.path("huge.toml")).unwrap().set_len(1 << 40).unwrap();
    desk.write("deep.toml", format!("budget = {}", "[".repeat(1 << 20)));
    for (arguments, cause) in [
        ("huge.toml", "limit of 16 MiB"),
        ("deep.toml", "deep.toml"),
        ("sample task.top_k=4000000000", "from 1 to 100"),
        ("sample budget=1e30", "budget"),
        ("sample pipeline.depth=4000000000", "pipeline.depth"),
    ] {
        assert_refuses_in_little_memory(&desk.command(&format!("run {arguments}")), cause);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn fourteen_megabytes_of_evidence_settle_in_little_memory() {
    let desk = Desk::new();
    let text = |n: usize| {
        (0..200).map(|at| format!("w{} ", (n * 211 + at * at) % 99_991)).collect::<String>()
    };
    let lines = |line: &dyn Fn(usize) -> String| (0..10_000).map(line).collect::<String>();
    desk.write("a.txt", lines(&|n| text(n) + "\n"));
    desk.write(
        "q.csv",
        "query,evidence\n".to_owned() + &lines(&|n| format!("{},{}\n", &text(n)[..40], text(n))),
    );
    desk.write("a.csv", "client,path,cost\nall,a.txt,0\n");
    desk.write("market.toml", "budget = 100\nartifacts = 'a.csv'\ntask.queries = 'q.csv'");
    let run =
        format!("ulimit -d 400000; exec '{}' run . --threads 2", env!("CARGO_BIN_EXE_fedmark"));
    let mut shell = std::process::Command::new("sh");
    let output = shell.args(["-c", &run]).current_dir(desk.path("")).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("Paid 100.00"), "{output:?}");
}

#[test]
fn ten_thousand_publishers_each_get_a_statement() {
    let desk = Desk::new();
    let rows = |row: fn(usize) -> String| (0..10_000).map(row).collect::<String>();
    desk.write(
        "c.csv",
        "query,client,document,text,score\n".to_owned()
            + &rows(|n| format!("q{n},p{n},d{n},pier w{n},1\n")),
    );
    desk.write("q.csv", "query,evidence\n".to_owned() + &rows(|n| format!("q{n},w{n}\n")));
    desk.write("market.toml", "budget = 10000\npayment.mode = 'royalty'\ntask = { queries = 'q.csv', candidates = 'c.csv' }");
    desk.json("run . --out l");
    desk.json("statement l");
    assert_eq!(desk.path("l/statements").read_dir().unwrap().count(), 10_000);
    assert!(desk.read("l/statements/round-1-p9999.html").contains("1.00 "));
}
