//! Ends a command and all that it started, however this process ends.
//!
//! No handler runs when a process is killed, but its pipes close. So a shell waits on a pipe from
//! us, and then does the killing. It leads the command's process group, which also keeps Ctrl-C
//! from the command while we finish a step. A process that leaves the group, as `timeout` and
//! `setsid` do, still inherits a variable, by which Linux can find it. A search misses a process
//! that is just being started, so the shell searches again each second until it finds none.

use std::io;
use std::process::{Child, Command};

/// Does its work when it is dropped. Outside Unix it does nothing.
pub(crate) struct Guard(Option<Child>);

impl Guard {
    #[cfg(unix)]
    pub(crate) fn over(command: &mut Command) -> io::Result<Self> {
        use std::os::unix::process::CommandExt;
        use std::process::Stdio;

        const WATCH: &str = r#"trap '' HUP INT TERM; read -r line
            marked() { grep -lsxz STARMARK_GUARD_$$=1 /proc/[0-9]*/environ | cut -d / -f 3; }
            kill -s KILL $(marked); kill -s TERM 0
            while sleep 1; left=$(marked); [ -n "$left" ]; do kill -s KILL $left; done
            kill -s KILL 0"#;
        let shell = Command::new("/bin/sh")
            .args(["-c", WATCH])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        command.process_group(shell.id() as i32).env(format!("STARMARK_GUARD_{}", shell.id()), "1");
        Ok(Self(Some(shell)))
    }

    #[cfg(not(unix))]
    pub(crate) fn over(_: &mut Command) -> io::Result<Self> {
        Ok(Self(None))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes the pipe first, and then takes a second or more.
        if let Some(mut shell) = self.0.take() {
            _ = std::thread::Builder::new().spawn(move || shell.wait());
        }
    }
}
