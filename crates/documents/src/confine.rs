//! Runs a decoder under limits on memory and time.
//!
//! A PDF can nest compressed streams, drawings and fonts without bound, and a parser's tree can be fifty times
//! the size of its markup. No check beforehand finds every way. So such a file is read in a child process,
//! which the system ends if it asks for too much.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::Reading;

const MAX_MEMORY: u64 = 512 << 20;

/// Runs `decode` on a file of so many `bytes`. The outer error is the machine's, and the inner one the file's.
pub(crate) fn confined(bytes: usize, decode: impl FnOnce() -> Reading) -> io::Result<Reading> {
    let seconds = (10 + 10 * (bytes as u64 >> 20)).min(120);
    let limits = format!("over {} MiB of memory or {seconds} s", MAX_MEMORY >> 20);
    let stopped = format!(
        "it is damaged or too deeply nested, or reading it takes {limits}; split it, or save it again"
    );
    Ok(run(seconds, decode)?.unwrap_or(Err(stopped)))
}

/// What `decode` gives, unless it panics or passes [`MAX_MEMORY`] or `seconds` of processor time.
#[cfg(unix)]
fn run(seconds: u64, decode: impl FnOnce() -> Reading) -> io::Result<Option<Reading>> {
    use std::io::{BufReader, Seek, Write};

    let mut result = tempfile::tempfile()?;
    // SAFETY: the child has only this thread. It allocates, which the C library keeps safe across a
    // fork, shares no other lock with the parent's work, and never returns.
    let child = unsafe { libc::fork() };
    if child == 0 {
        limit(seconds);
        let mut is_lost = false;
        if let Ok(Ok(json)) = catch_unwind(AssertUnwindSafe(|| serde_json::to_vec(&decode()))) {
            is_lost = result.write_all(&json).is_err();
        }
        // SAFETY: it ends the child without running the parent's exit handlers.
        unsafe { libc::_exit(if is_lost { libc::ENOSPC } else { 0 }) }
    } else if child < 0 {
        return Err(io::Error::last_os_error());
    }
    let mut status = 0;
    // SAFETY: `child` is ours, and `status` outlives the call.
    while unsafe { libc::waitpid(child, &mut status, 0) } < 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
    if libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == libc::ENOSPC {
        return Err(io::ErrorKind::StorageFull.into());
    }
    result.rewind()?;
    Ok(serde_json::from_reader(BufReader::new(result)).ok())
}

/// Only Linux says how much the process has mapped already, so only there is memory capped.
#[cfg(unix)]
fn limit(seconds: u64) {
    let pages = std::fs::read_to_string("/proc/self/statm").ok();
    let pages = pages.and_then(|text| text.split(' ').next()?.parse::<u64>().ok());
    // SAFETY: these calls take plain numbers, or a reference that outlives them. One that fails leaves
    // a lower limit in place.
    unsafe {
        let cap = |resource, most| {
            libc::setrlimit(resource, &libc::rlimit { rlim_cur: most as _, rlim_max: most as _ })
        };
        pages.map(|pages| {
            cap(libc::RLIMIT_AS, pages * libc::sysconf(libc::_SC_PAGESIZE) as u64 + MAX_MEMORY)
        });
        cap(libc::RLIMIT_CPU, seconds);
        cap(libc::RLIMIT_CORE, 0);
        // A panic may wait for a lock that another of the parent's threads held.
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(20 * seconds as u32);
        libc::close(libc::STDERR_FILENO);
    }
}

#[cfg(not(unix))]
fn run(_: u64, decode: impl FnOnce() -> Reading) -> io::Result<Option<Reading>> {
    Ok(catch_unwind(AssertUnwindSafe(decode)).ok())
}
