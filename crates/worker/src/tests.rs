use serde_json::json;

use super::*;

fn started(script: &str, seconds: f64) -> Worker {
    Worker::start(shell(script), Duration::from_secs_f64(seconds)).unwrap()
}

#[test]
fn silence_an_exit_and_a_line_too_many_are_told_apart() {
    let ask = |script, seconds| started(script, seconds).ask(&json!(1));
    assert_eq!(ask("read -r line; echo; echo $line", 60.0).unwrap(), "1\n");
    assert!(matches!(ask("sleep 60", 0.1), Err(Error::Silent(_))));
    assert!(matches!(ask("exit 3", 60.0), Err(Error::Ended(Some(how))) if how.code() == Some(3)));
    assert!(matches!(ask(r"read -r line; printf '1\n2\n'", 60.0), Err(Error::Stray(_))));
}

#[test]
fn an_answer_left_over_at_the_end_is_stray_and_a_farewell_is_not() {
    for (last, is_stray) in [("7", true), ("bye", false)] {
        let mut worker = started(&format!("cat; echo {last}"), 60.0);
        assert_eq!(worker.ask(&json!(1)).unwrap(), "1\n");
        let ended = Worker::finish(&mut [worker], |line| line.trim().parse::<u8>().is_ok());
        assert_eq!(ended.is_err(), is_stray);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn children_that_are_just_being_started_end_too() {
    let mark = format!("CHILD_OF={}", std::process::id());
    // The loop is outside the group itself, so whatever it starts during a search escapes that search.
    let script = format!(
        "export {mark}; read -r line
        setsid sh -c 'for n in $(seq 200); do sleep 90 & [ $n = 5 ] && echo started; done; wait'"
    );
    for _ in 0..20 {
        assert_eq!(started(&script, 60.0).ask(&json!(1)).unwrap(), "started\n");
    }
    let is_marked = |process: std::fs::DirEntry| {
        let variables = std::fs::read(process.path().join("environ")).unwrap_or_default();
        variables.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes())
    };
    let lives = || std::fs::read_dir("/proc").unwrap().flatten().any(is_marked);
    test_support::wait_until("every child ended", 60, || !lives());
}
