//! One side of a comparison, as a child process.
//!
//! A side gets its [`Order`] as JSON in its only argument, and answers in lines of JSON. It first
//! sends a [`Greeting`], and then a [`Round`] for each line that it reads, until its input ends.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, thread, time};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::rows::{Program, Scale, Side, Work};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Order {
    pub work: Work,
    #[serde(flatten)]
    pub side: Side,
    pub scale: Scale,
    pub device: String,
    pub threads: usize,
    /// How many rounds of a step are taken from one run of `ragen`.
    pub steps: usize,
    /// Holds the inputs.
    pub folder: PathBuf,
    pub model: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Greeting {
    /// With its version.
    pub name: String,
    /// Results that every side must agree on.
    pub check: Vec<f64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Round {
    pub seconds: f64,
    /// The process's most resident memory so far.
    pub peak_bytes: Option<f64>,
    /// Of a step: the tokens of all its episodes, shared or not.
    pub tokens: usize,
    /// Ours only: the arithmetic of the matrix products, and the least bytes to read and write.
    pub operations: f64,
    pub bytes: f64,
    /// Where a step's seconds went.
    pub phases: Vec<(String, f64)>,
}

pub(crate) struct Process {
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
    who: String,
}

impl Process {
    pub(crate) fn start(order: &Order) -> Result<(Self, Greeting)> {
        let mut command = if order.side.is_ours() {
            let mut ours = Command::new(env::current_exe()?);
            ours.arg("--side");
            ours
        } else {
            python(order.side.program, "side.py")
        };
        command.arg(serde_json::to_string(order)?).env("GLIBC_TUNABLES", allocator(order.work));
        for variable in ["RAYON_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"] {
            command.env(variable, order.threads.to_string());
        }
        let who = format!("{:?}", order.side.program);
        let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn())
            .map_err(|error| format!("cannot start {who}: {error}; use benchmarks/run"))?;
        let replies = BufReader::new(child.stdout.take().expect("piped")).lines();
        let mut process = Self { child, replies, who };
        let greeting = process.reply()?;
        Ok((process, greeting))
    }

    pub(crate) fn round(&mut self) -> Result<Round> {
        // Lets the other sides' idle threads stop spinning.
        thread::sleep(time::Duration::from_millis(50));
        writeln!(self.child.stdin.as_mut().expect("piped"))?;
        self.reply()
    }

    fn reply<T: DeserializeOwned>(&mut self) -> Result<T> {
        let line = self.replies.next().ok_or_else(|| format!("{} stopped; see above", self.who))?;
        Ok(serde_json::from_str(&line?)?)
    }
}

impl Drop for Process {
    /// Waiting closes the child's input, which ends it.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

/// Runs a script of `benchmarks/peers`.
pub(crate) fn python(program: Program, script: &str) -> Command {
    // pyDVL needs NumPy 1, so it has an environment of its own.
    let variable =
        if program == Program::Pydvl { "STARMARK_PYDVL_PYTHON" } else { "STARMARK_PYTHON" };
    let mut command = Command::new(env::var_os(variable).unwrap_or("python3".into()));
    command.arg(format!("{}/peers/{script}", env!("CARGO_MANIFEST_DIR")));
    command
}

/// By default glibc returns each large block to the system, and a round pays for its pages again.
/// Both sides get huge pages, which make that cheap. They also keep freed pages, except where the
/// peak is compared. Other C libraries ignore this.
fn allocator(work: Work) -> &'static str {
    match work {
        Work::FromHidden { .. } | Work::SingleTurn { .. } => "glibc.malloc.hugetlb=1",
        _ => {
            "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=68719476736"
        }
    }
}
