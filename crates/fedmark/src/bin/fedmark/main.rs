//! The `fedmark` program.

mod amend;
mod audit;
mod bench;
mod keys;
mod operator;
mod output;
mod privacy;
mod remote;
mod roles;
mod run;
mod seller;
mod statement;
mod update;
mod value;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use core_compute::{Device, DeviceChoice};
use files::cli::{self, Common, Failure};
use serde_json::json;

/// Measure what each seller's data adds to a model pipeline, by Shapley value, and pay the sellers
/// from a budget
#[derive(Parser)]
#[command(version)]
#[command(after_help = "Example: value and pay the sellers of a small built-in market\n  \
    fedmark run sample\n\n\
    `run` plays every role on one machine. The commands marked with a role are for rounds in\n\
    which each party holds its own key. `fedmark COMMAND --help` shows a command's options.")]
struct Arguments {
    #[command(subcommand)]
    job: Job,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Job {
    /// Write a sample market to edit
    #[command(after_help = example("init my-market"))]
    Init {
        /// The folder to write it in
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    Run(run::Arguments),
    Explain(seller::Explain),
    Statement(statement::Arguments),
    Verify(verify::Arguments),
    Void(amend::Void),
    /// Record that a seller is owed more for a signed round
    #[command(after_help = example("credit ledger bakery 12.50 --reason 'A file was left out'"))]
    Credit(amend::Adjust),
    /// Record that a seller is owed less for a signed round
    #[command(after_help = example("debit ledger bakery 12.50 --reason 'A file was not theirs'"))]
    Debit(amend::Adjust),
    Value(Box<value::Arguments>),
    Bench(bench::Arguments),
    Keygen(keys::Keygen),
    Rotate(keys::Rotate),
    Open(operator::Open),
    Serve(operator::Serve),
    Close(operator::Close),
    Card(seller::Card),
    Check(seller::Check),
    Submit(seller::Submit),
    Withdraw(seller::Withdraw),
    Update(update::Update),
    Unmask(update::Unmask),
    Certify(privacy::Certify),
    Endpoint(privacy::Endpoint),
    Receipts(seller::Receipts),
    Dispute(seller::Dispute),
    Audit(audit::Arguments),
    Inspect(privacy::Inspect),
    Release(privacy::Release),
    Releases(privacy::Releases),
    /// Print a tab-completion script for a shell
    #[command(after_help = "Example:\n  source <(fedmark completions bash)")]
    Completions {
        /// The shell to print the script for
        shell: cli::Shell,
    },
}

/// What a command ends with. It has printed its own result.
type Done = Result<(), Failure>;

/// The end of a command's help. `URL` stands for a local service.
fn example(arguments: &str) -> String {
    format!("Example:\n  fedmark {}", arguments.replace("URL", "http://127.0.0.1:7878"))
}

fn main() -> ExitCode {
    let Arguments { job, common } = Arguments::parse();
    let program = if matches!(job, Job::Run(_) | Job::Value(_)) { ranks::run } else { cli::run };
    program(|| {
        common.apply_threads()?;
        let choice: DeviceChoice = common.device.parse().map_err(Failure::input)?;
        // Money follows these values, so they are summed in f64 on the CPU unless a GPU is named.
        let device = match choice {
            DeviceChoice::Auto => Device::cpu(),
            named => named.open_for(ranks::place().on_machine).map_err(Failure::input)?,
        };
        let note = |what: &str| cli::note(format_args!("note: {what} on {device}"));
        match (&job, choice) {
            (Job::Value(_), DeviceChoice::Auto) => cli::note(format_args!("device: {device}")),
            (_, DeviceChoice::Auto | DeviceChoice::Cpu) => {}
            (Job::Run(_) | Job::Bench(_), _) => note("only a pipeline's models run"),
            (Job::Close(_), _) => note("settlement runs on the CPU, not"),
            _ => {}
        }
        match job {
            Job::Init { folder } => {
                let file = fedmark::write_sample(&folder)?.display().to_string();
                let text = format!("Wrote a sample market. Edit it, then: fedmark run {file}");
                output::show(&common, &json!({ "market": file }), || text)
            }
            Job::Run(arguments) => run::run(&arguments, &common, &device),
            Job::Value(arguments) => value::run(&arguments, &common, device),
            Job::Bench(arguments) => bench::run(&arguments, &common, &device),
            Job::Explain(job) => job.run(&common),
            Job::Statement(job) => job.run(&common),
            Job::Verify(job) => job.run(&common, &device),
            Job::Void(job) => job.run(&common),
            Job::Credit(job) => job.run("", &common),
            Job::Debit(job) => job.run("-", &common),
            Job::Keygen(job) => job.run(&common),
            Job::Rotate(job) => job.run(&common),
            Job::Open(job) => job.run(&common),
            Job::Serve(job) => job.run(&common),
            Job::Close(job) => job.run(&common),
            Job::Card(job) => job.run(&common),
            Job::Check(job) => job.run(&common),
            Job::Submit(job) => job.run(&common),
            Job::Withdraw(job) => job.run(&common),
            Job::Update(job) => job.run(&common),
            Job::Unmask(job) => job.run(),
            Job::Certify(job) => job.run(&common),
            Job::Endpoint(job) => job.run(&common),
            Job::Receipts(job) => job.run(&common),
            Job::Dispute(job) => job.run(&common),
            Job::Audit(job) => job.run(&common, &device),
            Job::Inspect(job) => job.run(&common),
            Job::Release(job) => job.run(&common),
            Job::Releases(job) => job.run(&common),
            Job::Completions { shell } => {
                let script = cli::completions::<Arguments>(shell);
                output::show(&common, &json!({ "script": script }), || script)
            }
        }
    })
}
