//! Waits for other threads and processes.

use std::time::{Duration, Instant};

/// Returns as soon as `what` holds, and fails the test if that takes more than `seconds`.
#[track_caller]
pub fn wait_until(what: &str, seconds: u64, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while !holds() {
        assert!(Instant::now() < deadline, "this never happened: {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Waits for these processes to end. Their ids are separated by white space, and only Linux can tell.
#[track_caller]
pub fn wait_until_ended(ids: &str, seconds: u64) {
    // One that has ended but is not yet reaped has no command line.
    let lives =
        |id| std::fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty());
    wait_until("every child ended", seconds, || !ids.split_whitespace().any(lives));
}
