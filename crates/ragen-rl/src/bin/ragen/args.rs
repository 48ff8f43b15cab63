//! The command line.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

/// Trains language-model agents by multi-turn reinforcement learning.
#[derive(Parser)]
#[command(name = "ragen", version, after_help = "Example:\n  ragen train sokoban-tiny")]
pub(crate) struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: files::cli::Common,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Train a model, and write a run folder
    #[command(
        after_help = "Example:\n  ragen train sokoban-tiny seed=2 --out runs/second\n  ragen train runs/second --resume loss.entropy=0.2 steps=800 --out runs/branch"
    )]
    Train {
        /// A preset or a TOML file; with --resume, also a run folder
        #[arg(value_name = "PRESET|FILE")]
        settings: String,
        /// Settings to change
        #[arg(value_name = "KEY=VALUE")]
        overrides: Vec<String>,
        /// The run folder [default: runs/NAME]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Go on from the folder's latest checkpoint. Given a run folder and another --out, branch
        /// from that run
        #[arg(long)]
        resume: bool,
        /// The checkpoint to branch from [default: the latest]
        #[arg(long, value_name = "N", requires_all = ["resume", "out"])]
        step: Option<usize>,
    },
    /// Measure success and reward on held-out instances
    #[command(after_help = "Example:\n  ragen eval runs/sokoban-tiny validation.episodes=2000")]
    Eval {
        /// A preset, a TOML file or a run folder
        #[arg(value_name = "PRESET|FILE|RUN")]
        settings: String,
        /// Settings to change
        #[arg(value_name = "KEY=VALUE")]
        overrides: Vec<String>,
        /// Who plays
        #[arg(long, default_value = "model")]
        policy: Policy,
        /// The run's checkpoint to use [default: the latest]
        #[arg(long, value_name = "N")]
        step: Option<usize>,
        /// Write every episode's replies and reward to this JSON Lines file
        #[arg(long, value_name = "FILE")]
        replies: Option<PathBuf>,
    },
    /// Print the log-probability of each token of some texts
    #[command(
        after_help = "Example:\n  ragen score --model HuggingFaceTB/SmolLM2-135M-Instruct texts.jsonl --json"
    )]
    Score {
        /// A Hugging Face name or a folder
        #[arg(long)]
        model: String,
        /// A peft folder
        #[arg(long, value_name = "DIR")]
        adapter: Option<PathBuf>,
        /// Records with a `text` field
        file: PathBuf,
    },
    /// Write a run's model for transformers, or its adapter for peft
    #[command(after_help = "Example:\n  ragen export runs/bandit-rev --to my-model")]
    Export {
        /// A run folder
        run: PathBuf,
        /// A new folder
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
        /// Add the adapter to its model's weights, and write a whole model
        #[arg(long)]
        merge: bool,
        /// The run's checkpoint to use [default: the one that validated best]
        #[arg(long, value_name = "N")]
        step: Option<usize>,
    },
    /// Write one page for some runs, overlaid
    #[command(after_help = "Example:\n  ragen report runs/first runs/second --out both.html")]
    Report {
        /// Run folders
        #[arg(value_name = "RUN", required = true)]
        runs: Vec<PathBuf>,
        /// The page [default: report.html, in the run's folder if there is only one]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Train a grid of settings over seeds; run it again to resume
    #[command(after_help = "Example:\n  ragen sweep estimators.toml steps=100")]
    Sweep {
        /// A TOML file with `base`, `seeds`, and [set], [arms.NAME] or [grid] tables
        file: PathBuf,
        /// Settings to change in every run
        #[arg(value_name = "KEY=VALUE")]
        overrides: Vec<String>,
        /// The folder for the runs and their report [default: runs/NAME]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Play an environment yourself, and see what the model would
    #[command(after_help = "Example:\n  ragen play sokoban boxes=2 seed=3")]
    Play {
        #[command(flatten)]
        env: OneEnv,
        /// Show the text that the model's chat template makes; this may download the model
        #[arg(long)]
        template: bool,
    },
    /// Offer an environment to other trainers, as an OpenEnv server
    #[command(after_help = "Example:\n  ragen serve sokoban size=8 --port 8000")]
    Serve {
        #[command(flatten)]
        env: OneEnv,
        /// The port; 0 for any free one
        #[arg(long, value_name = "N", default_value_t = 8000)]
        port: u16,
        /// The address to listen on. Whoever reaches it can play
        #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
        host: IpAddr,
        /// Episodes open at once
        #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
        connections: u16,
    },
    /// Serve a model or a trained run through an OpenAI-compatible API
    #[command(
        after_help = "Example:\n  ragen host HuggingFaceTB/SmolLM2-135M-Instruct --port 8000\n  RAGEN_API_KEY=secret ragen host runs/mine --host 0.0.0.0"
    )]
    Host(crate::host::Host),
    /// Check that a device computes what the CPU does, and time it
    #[command(after_help = "Example:\n  ragen check-device --device cuda")]
    CheckDevice {
        /// Use tiny shapes, and leave out the times
        #[arg(long)]
        quick: bool,
        /// Run only this stage, in this process
        #[arg(long, value_name = "NAME")]
        stage: Option<String>,
    },
    /// List the built-in settings, or print one to edit
    #[command(after_help = "Example:\n  ragen presets sokoban-tiny > mine.toml")]
    Presets {
        /// The preset to print
        name: Option<String>,
    },
    /// Print the script that completes these commands in a shell
    #[command(after_help = "Example:\n  source <(ragen completions bash)")]
    Completions {
        /// Which shell
        shell: files::cli::Shell,
    },
}

#[derive(clap::Args)]
pub(crate) struct OneEnv {
    /// A kind of environment, a preset, a TOML file or a run folder
    #[arg(value_name = "ENV")]
    pub settings: String,
    /// Settings to change: the environment's own, or the run's
    #[arg(value_name = "KEY=VALUE")]
    pub overrides: Vec<String>,
    /// Which of the settings' environments [default: the first]
    #[arg(long = "env", value_name = "NAME")]
    pub name: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Policy {
    Model,
    Random,
    Optimal,
}
