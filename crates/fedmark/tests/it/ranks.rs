//! Coalitions shared among the ranks of an MPI job.

use std::process::{Command, Output};

use serde_json::Value;

use crate::Desk;

const VALUE: &str = "value --command .\t./utility.sh --players 12 --calls 300";

fn on_ranks(desk: &Desk, count: usize, line: &str) -> Output {
    let (mut job, one): (Command, _) = (desk.launch("mpirun"), desk.command(line));
    job.args(test_support::mpirun_flags(count)).arg(one.get_program()).args(one.get_args());
    job.arg("--json").output().expect("mpirun is installed")
}

fn json(desk: &Desk, count: usize, line: &str) -> Value {
    let output = on_ranks(desk, count, line);
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn with_utility() -> Desk {
    let desk = Desk::new();
    desk.write("utility.sh", include_str!("utility.sh"));
    desk
}

#[test]
#[ignore = "needs Open MPI"]
fn a_command_s_values_are_those_of_one_process() {
    let desk = with_utility();
    desk.write("hook.sh", "echo $FEDMARK_WORKER$OMPI_COMM_WORLD_RANK >>workers");
    let shared = json(&desk, 2, VALUE);
    let workers = desk.read("workers");
    let calls = ["0", "1"].map(|worker| workers.lines().filter(|it| *it == worker).count());
    assert_eq!(shared["calls"], calls[0] + calls[1]);
    assert!(calls[1] > calls[0] / 2, "{calls:?}");
    assert_eq!(shared, desk.json(VALUE));
}

#[test]
#[ignore = "needs Open MPI"]
fn a_failed_command_or_a_killed_rank_ends_the_job_and_its_store_serves_more_ranks() {
    for (ending, cause) in [("exit", "rank 1: the command ended"), ("kill -9 $PPID", "signal 9")] {
        let (desk, line) = (with_utility(), format!("{VALUE} --store s --recheck 0"));
        desk.write("hook.sh", format!("if [ $FEDMARK_WORKER$n = 150 ]; then {ending}; fi"));
        let output = on_ranks(&desk, 2, &line);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && errors.contains(cause), "{errors}");
        assert!(!String::from_utf8_lossy(&output.stdout).contains("players"));

        desk.write("hook.sh", "");
        let resumed = json(&desk, 3, &line);
        assert!(resumed["reused"].as_u64().unwrap() >= 50, "{resumed}");
        assert_eq!(resumed["players"], desk.json(VALUE)["players"]);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn every_kind_of_market_settles_as_in_one_process() {
    let desk = crate::pipeline::seven_types();
    desk.write("c/market.toml", "budget = 90\nartifacts = 'a.csv'\ntask.command = 'sh game.sh'");
    desk.write("c/a.csv", "client,cost\na,0\nb,0\nc,0\nd,0\n");
    desk.write(
        "c/game.sh",
        r#"while read -r line; do
            echo "$line" | sed 's/.*"coalitions":\[\[//; s/\]\],.*//; s/\],\[/\n/g' | tee -a asked-$$ |
            awk '{ u = u s sqrt(length + 3 * ($0 ~ /2/)); s = "," } END { print "{\"utilities\":[" u "]}" }'
        done"#,
    );
    for market in ["c", "m", "sample"] {
        let shared = json(&desk, 2, &format!("run {market} --out l-{market}"));
        let names = std::fs::read_dir(desk.path("c")).unwrap().map(|it| it.unwrap().file_name());
        let commands = names.filter(|name| name.to_string_lossy().starts_with("asked-")).count();
        assert!(market != "c" || commands == 2, "{commands} commands were asked");

        let alone = desk.json(&format!("run {market}"));
        assert_eq!([&shared["clients"], &shared["calls"]], [&alone["clients"], &alone["calls"]]);
        desk.json(&format!("verify l-{market}"));
    }
}
