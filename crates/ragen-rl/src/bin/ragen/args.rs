//! The command line.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

/// Train and evaluate language-model agents with multi-turn reinforcement learning
#[derive(Parser)]
#[command(name = "ragen", version)]
#[command(after_help = "Example: train a tiny model to play Sokoban, with nothing to download\n  \
    ragen train sokoban-tiny\n\n\
    `ragen COMMAND --help` shows a command's options and an example.")]
pub(crate) struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: files::cli::Common,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Train a model, and save its checkpoints, metrics and report in a run folder
    #[command(
        after_help = "Example:\n  ragen train sokoban-tiny seed=2 --out runs/second\n  ragen train runs/second --resume loss.entropy=0.2 steps=800 --out runs/branch"
    )]
    Train {
        /// A preset (see `ragen presets`) or a TOML file of settings; with --resume, also a run
        /// folder
        #[arg(value_name = "PRESET|FILE")]
        settings: String,
        /// Settings to override, such as steps=100
        #[arg(value_name = "KEY=VALUE")]
        overrides: Vec<String>,
        /// The folder to write the run to [default: runs/NAME]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Continue from the run's latest checkpoint. With a run folder and a different --out,
        /// start a new run that branches from it
        #[arg(long)]
        resume: bool,
        /// The step of the checkpoint to branch from [default: the latest]
        #[arg(long, value_name = "N", requires_all = ["resume", "out"])]
        step: Option<usize>,
    },
    /// Measure success and reward on held-out problems
    #[command(after_help = "Example:\n  ragen eval runs/sokoban-tiny validation.episodes=2000")]
    Eval {
        /// A preset, a TOML file or a run folder
        #[arg(value_name = "PRESET|FILE|RUN")]
        settings: String,
        /// Settings to override, such as validation.episodes=2000
        #[arg(value_name = "KEY=VALUE")]
        overrides: Vec<String>,
        /// What chooses the actions: the model, random play, or the environment's solver
        #[arg(long, default_value = "model")]
        policy: Policy,
        /// The step of the checkpoint to evaluate [default: the latest]
        #[arg(long, value_name = "N")]
        step: Option<usize>,
        /// Write every episode's replies and reward to this JSON Lines file
        #[arg(long, value_name = "FILE")]
        replies: Option<PathBuf>,
    },
    /// Print the log-probability that a model gives each token of some texts
    #[command(
        after_help = "Example:\n  ragen score --model HuggingFaceTB/SmolLM2-135M-Instruct texts.jsonl --json"
    )]
    Score {
        /// The model, as a Hugging Face name or a folder
        #[arg(long)]
        model: String,
        /// A LoRA adapter to apply, as a peft folder
        #[arg(long, value_name = "DIR")]
        adapter: Option<PathBuf>,
        /// A file of records, each with a `text` field
        file: PathBuf,
    },
    /// Export a run's model for transformers, or its adapter for peft
    #[command(after_help = "Example:\n  ragen export runs/bandit-rev --to my-model")]
    Export {
        /// The run folder
        run: PathBuf,
        /// The new folder to write
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
        /// Merge the adapter into the model's weights, and write a whole model
        #[arg(long)]
        merge: bool,
        /// The step of the checkpoint to export [default: the one that validated best]
        #[arg(long, value_name = "N")]
        step: Option<usize>,
    },
    /// Write an HTML report that compares one or more runs
    #[command(after_help = "Example:\n  ragen report runs/first runs/second --out both.html")]
    Report {
        /// The run folders to compare
        #[arg(value_name = "RUN", required = true)]
        runs: Vec<PathBuf>,
        /// The file to write [default: report.html, in the run's folder if there is only one]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Train every combination of some settings with several seeds; run it again to resume
    #[command(after_help = "Example:\n  ragen sweep estimators.toml steps=100")]
    Sweep {
        /// A TOML file with `base`, `seeds`, and [set], [arms.NAME] or [grid] tables
        file: PathBuf,
        /// Settings to override in every run
        #[arg(value_name = "KEY=VALUE")]
        overrides: Vec<String>,
        /// The folder for the runs and their report [default: runs/NAME]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Play an environment yourself, seeing the prompts that a model would see
    #[command(after_help = "Example:\n  ragen play sokoban boxes=2 seed=3")]
    Play {
        #[command(flatten)]
        env: OneEnv,
        /// Show the text that the model's chat template makes; this may download the model
        #[arg(long)]
        template: bool,
    },
    /// Serve an environment to other trainers, as an OpenEnv server
    #[command(after_help = "Example:\n  ragen serve sokoban size=8 --port 8000")]
    Serve {
        #[command(flatten)]
        env: OneEnv,
        /// The port to listen on; 0 picks a free one
        #[arg(long, value_name = "N", default_value_t = 8000)]
        port: u16,
        /// The address to listen on. Anyone who can reach it can play
        #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
        host: IpAddr,
        /// The most episodes that may be open at once
        #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
        connections: u16,
    },
    /// Serve a model or a trained run through an OpenAI-compatible API
    #[command(
        after_help = "Example:\n  ragen host HuggingFaceTB/SmolLM2-135M-Instruct --port 8000\n  RAGEN_API_KEY=secret ragen host runs/mine --host 0.0.0.0"
    )]
    Host(crate::host::Host),
    /// Check that a device gives the same results as the CPU, and time it
    #[command(after_help = "Example:\n  ragen check-device --device cuda")]
    CheckDevice {
        /// Use tiny tensors, and skip the timings
        #[arg(long)]
        quick: bool,
        /// Run only this stage of the check, in this process
        #[arg(long, value_name = "NAME")]
        stage: Option<String>,
    },
    /// List the built-in presets of settings, or print one to edit
    #[command(after_help = "Example:\n  ragen presets sokoban-tiny > mine.toml")]
    Presets {
        /// The preset to print
        name: Option<String>,
    },
    /// Print a tab-completion script for a shell
    #[command(after_help = "Example:\n  source <(ragen completions bash)")]
    Completions {
        /// The shell to print the script for
        shell: files::cli::Shell,
    },
}

#[derive(clap::Args)]
pub(crate) struct OneEnv {
    /// A kind of environment such as sokoban, a preset, a TOML file or a run folder
    #[arg(value_name = "ENV")]
    pub settings: String,
    /// Settings to override, either the environment's (size=8) or the run's (seed=3)
    #[arg(value_name = "KEY=VALUE")]
    pub overrides: Vec<String>,
    /// The environment to use, if the settings have several [default: the first]
    #[arg(long = "env", value_name = "NAME")]
    pub name: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Policy {
    Model,
    Random,
    Optimal,
}
