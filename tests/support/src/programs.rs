//! Ways to start the programs, and checks that hold for both.

use std::process::{Child, Command};

/// For `mpirun`: so many ranks of this machine, whoever runs them and however few cores it has. A
/// job that hangs is ended.
pub fn mpirun_flags(count: usize) -> Vec<String> {
    let flags = format!(
        "-n {count} --allow-run-as-root --oversubscribe --bind-to none --timeout 600 \
         --mca btl self,vader --mca mpi_yield_when_idle 1"
    );
    flags.split(' ').map(String::from).collect()
}

/// Sends a signal such as `INT`. It uses the shell's `kill`, since a bare machine has no such program.
#[track_caller]
pub fn signal(child: &Child, name: &str) {
    let line = format!("kill -s {name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
}

/// Checks that `command` refuses its input and says `cause`, within 512 MiB of memory.
#[track_caller]
pub fn assert_refuses_in_little_memory(command: &Command, cause: &str) {
    let mut capped = Command::new("sh");
    capped.args(["-c", r#"ulimit -v 524288 && exec "$@" --threads 1"#, "sh"]);
    capped.arg(command.get_program()).args(command.get_args());
    let output = capped.current_dir(command.get_current_dir().unwrap()).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(2) && errors.contains(cause),
        "{command:?}: {errors:.600}"
    );
}

/// Checks that the help of `program` and of each of its commands has an example, and that each
/// command is completed.
pub fn assert_helpful(program: &str, name: &str) {
    let printed = |words: &[&str]| {
        let output = Command::new(program).args(words).output().unwrap();
        assert!(output.status.success(), "{words:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let (help, script) = (printed(&["--help"]), printed(&["completions", "fish"]));
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|it| !it.is_empty());
    let commands = Vec::from_iter(listed.filter_map(|line| line.split_whitespace().next()));
    assert!(commands.len() > 5 && help.contains("Example"));
    for command in commands.into_iter().filter(|&command| command != "help") {
        let help = printed(&[command, "--help"]);
        let examples = help.split_once("Example").unwrap_or_default().1;
        assert!(examples.contains(&format!("{name} {command}")), "{help}");
        assert!(script.contains(&format!("-a \"{command}\"")), "{command}");
    }
}
