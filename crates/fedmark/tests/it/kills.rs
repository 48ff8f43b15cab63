//! A kill at each write, and then the same command again.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use serde_json::Value;

use crate::Desk;
use crate::bazaar::{Bazaar, CLOSE, SERVE, Service};

/// Each group names one call that changes a file, on any architecture. A kill before a sync finds
/// the same files as one before the next of these.
const WRITES: [&str; 5] =
    ["pwrite64", "write", "?unlink,?unlinkat", "?rename,?renameat,?renameat2", "?mkdir,?mkdirat"];

/// Gives `attempt` a `fedmark line` that is killed at its first write of a kind, then at its
/// second, and so on, until `attempt` says that it lived. Gives the number of kills.
fn kill_at_each_write(desk: &Desk, line: &str, mut attempt: impl FnMut(Command) -> bool) -> usize {
    let mut is_killed = |calls: &str, nth: usize| {
        let mut strace = desk.launch("strace");
        // -D keeps the program itself as our child.
        strace.args(["-D", "-f", "-o", "/dev/null", "-e", &format!("trace={calls}"), "-e"]);
        strace.arg(format!("inject={calls}:signal=KILL:when={nth}"));
        strace.arg(env!("CARGO_BIN_EXE_fedmark")).args(line.split(' '));
        attempt(strace)
    };
    let kills = WRITES.map(|calls| (1..).take_while(|&nth| is_killed(calls, nth)).count());
    println!("{line}: {kills:?}");
    kills.iter().sum()
}

fn dies(mut command: Command) -> bool {
    let output = command.output().expect("strace is installed");
    assert!(output.status.success() || output.status.signal() == Some(9), "{output:?}");
    !output.status.success()
}

/// Runs `line` again, and checks that `list` has been paid once. `entries` is the ledger's due size.
fn assert_paid_once(desk: &Desk, line: &str, (list, due): (&str, &str), entries: &Value) {
    let was_listed = desk.path(list).exists();
    let is_new = desk.json(line)["new"] == true;
    assert!(!(was_listed && is_new), "a list of payments came before its entries");
    assert_eq!(desk.read(list), due);
    assert_eq!(desk.json("verify l")["entries"], *entries);
}

#[test]
#[ignore = "needs strace"]
fn a_killed_run_pays_once() {
    let (desk, run) = (Desk::new(), "run m --out l");
    desk.json("init m");
    desk.json(run);
    let (due, whole) = (desk.read("l/payments.csv"), desk.json("verify l"));
    let kills = kill_at_each_write(&desk, run, |command| {
        std::fs::remove_dir_all(desk.path("l")).unwrap();
        let died = dies(command);
        assert_paid_once(&desk, run, ("l/payments.csv", &due), &whole["entries"]);
        died
    });
    assert!(kills > 20, "{kills}");
}

#[test]
#[ignore = "needs strace"]
fn a_killed_close_pays_once() {
    let Bazaar { desk, service } = Bazaar::new("", "");
    desk.json("keygen a.key");
    desk.json(&format!("submit {} m/sellers/harbour.txt --client a --key a.key", service.url));
    drop(service);
    desk.copy("l", "open");
    desk.json(CLOSE);
    let (due, whole) = (desk.read("l/round-1/payments.csv"), desk.json("verify l"));
    let kills = kill_at_each_write(&desk, CLOSE, |command| {
        desk.copy("open", "l");
        let died = dies(command);
        assert_paid_once(&desk, CLOSE, ("l/round-1/payments.csv", &due), &whole["entries"]);
        died
    });
    assert!(kills > 20, "{kills}");
}

/// Kills the service at each write of the request that `line` makes, starts it again and repeats
/// the request. Each time, the ledger must end as it does undisturbed.
fn survive(desk: &Desk, line: &str, mut check: impl FnMut()) {
    let send =
        |service: Service| desk.command(&line.replace("URL", &service.url)).output().unwrap();
    let serve = || Service::start(desk.command(SERVE)).unwrap();
    desk.copy("l", "before");
    assert!(send(serve()).status.success());
    let whole = desk.json("verify l");
    let kills = kill_at_each_write(desk, SERVE, |command| {
        desk.copy("before", "l");
        let is_answered = Service::start(command).is_some_and(|s| send(s).status.success());
        let again = send(serve());
        let is_refused = again.status.code() == Some(2);
        assert!(is_refused || again.status.success() && !is_answered, "{again:?}");
        assert_eq!(desk.json("verify l"), whole);
        check();
        !is_answered
    });
    assert!(kills > 10, "{kills}");
}

#[test]
#[ignore = "needs strace"]
fn a_killed_service_takes_a_submission_once_and_with_its_payload() {
    let desk = Bazaar::new("", "").desk;
    desk.json("keygen a.key");
    survive(&desk, "submit URL m/sellers/harbour.txt --client a --key a.key", || {
        assert_eq!(desk.json(CLOSE)["clients"][0]["passages"], 8);
    });
}

#[test]
#[ignore = "needs strace"]
fn a_killed_service_corrects_once() {
    let (bazaar, _) = Bazaar::settled("");
    let dispute = bazaar.json(&bazaar.by("harbour", "dispute --reason ours"))["dispute"].clone();
    let Bazaar { desk, service } = bazaar;
    drop(service);
    let how = "--task l/private/round-1/task.json --fraud copycat --key auditor.key";
    survive(&desk, &format!("audit URL {dispute} {how}"), || {
        let list = desk.read(&format!("l/round-1/corrections-{dispute}.csv"));
        assert_eq!(list.matches("copycat,-").count(), 1);
    });
}
