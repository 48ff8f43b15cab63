//! What is compared with what, and the ratios to reach.

use std::fmt;

use core_compute::Device;
use lm::Precision::{self, Bf16, F32};
use serde::{Deserialize, Serialize};

/// One piece of work, as both sides read it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Work {
    LogProb { rows: usize, vocabulary: usize },
    FromHidden { rows: usize, vocabulary: usize, width: usize },
    Gae { rows: usize, len: usize },
    Marginals { rows: usize, players: usize },
    Knn { rows: usize, valid: usize, width: usize },
    Decode { batch: usize, prompt: usize, tokens: usize },
    SingleTurn { groups: usize, group_size: usize, prompt: usize, tokens: usize },
    Sokoban { groups: usize, group_size: usize, turns: usize, tokens: usize, critic: bool },
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::LogProb { rows, vocabulary } => write!(f, "Log-prob, {rows} × {vocabulary}"),
            Self::FromHidden { rows, .. } => write!(f, "From hidden states, {rows} tokens"),
            Self::Gae { rows, len } => write!(f, "GAE, {rows} × {len}"),
            Self::Marginals { rows, players } => write!(f, "Marginals, {rows} × {players}"),
            Self::Knn { rows, valid, .. } => write!(f, "KNN-Shapley, {rows} × {valid}"),
            Self::Decode { batch, .. } => write!(f, "Decoding, batch {batch}"),
            Self::SingleTurn { .. } => write!(f, "Single-turn GRPO step"),
            Self::Sokoban { groups, group_size, critic, .. } => {
                let estimator = if critic { "PPO" } else { "GRPO" };
                write!(f, "Sokoban {estimator} step, {groups} × {group_size}")
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Program {
    Ours,
    /// Ours, with prefix sharing switched off.
    Unshared,
    Eager,
    Compiled,
    Numpy,
    Pydvl,
    Transformers,
    Trl,
    LlamaCpp,
}

/// A program in a precision. It is compared with each of the other camp in the same precision.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Side {
    pub program: Program,
    pub precision: Precision,
    /// The least ratio of a peer's time to ours. One on our side overrides the peer's.
    pub target: Option<f64>,
}

impl Side {
    pub(crate) fn is_ours(&self) -> bool {
        matches!(self.program, Program::Ours | Program::Unshared)
    }
}

pub(crate) struct Row {
    pub name: String,
    pub work: Work,
    /// The first is ours, and the others' results are checked against its own.
    pub sides: Vec<Side>,
}

impl Row {
    /// Steps take minutes and most of the memory, so their sides run one after another. The rest
    /// warm up and then take turns.
    pub(crate) fn is_step(&self) -> bool {
        matches!(self.work, Work::SingleTurn { .. } | Work::Sokoban { .. })
    }

    pub(crate) fn rounds(&self) -> usize {
        match self.work {
            _ if self.is_step() => 3,
            Work::Knn { .. } => 3,
            Work::Decode { .. } | Work::FromHidden { .. } => 5,
            _ => 21,
        }
    }
}

/// Whose sizes to use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scale {
    /// SmolLM2-135M-Instruct.
    Cpu,
    /// Random weights in the shape of Qwen2.5-0.5B.
    Gpu,
    /// A few random weights and tokens. It checks that the sides run and agree.
    Smoke,
}

fn row(name: &str, work: Work, precisions: &[Precision], others: &[(Program, f64)]) -> Row {
    let in_precision = |(index, &precision): (usize, &Precision)| {
        // Targets are set, and sharing is switched off, in the first precision only.
        let side = move |&(program, target): &(Program, f64)| Side {
            program,
            precision,
            target: (index == 0).then_some(target),
        };
        let ours = Side { program: Program::Ours, precision, target: None };
        let others = others.iter().filter(move |other| index == 0 || other.0 != Program::Unshared);
        [ours].into_iter().chain(others.map(side))
    };
    Row {
        name: name.into(),
        work,
        sides: precisions.iter().enumerate().flat_map(in_precision).collect(),
    }
}

pub(crate) fn rows(scale: Scale) -> Vec<Row> {
    if scale == Scale::Gpu { gpu_rows() } else { cpu_rows(scale == Scale::Smoke) }
}

fn cpu_rows(smoke: bool) -> Vec<Row> {
    use Program::*;

    let size = |full: usize, small: usize| if smoke { small } else { full };
    let (both, vocabulary) = (&[F32, Bf16][..size(2, 1)], size(49_152, 300));
    // Our default, and the peer's faster precision too.
    let fastest = if !smoke && Device::cpu().is_cpu_with_bf16() { Bf16 } else { F32 };
    let sokoban = |critic| Work::Sokoban {
        groups: size(4, 2),
        group_size: size(8, 2),
        turns: size(5, 2),
        tokens: size(32, 4),
        critic,
    };
    let single = Work::SingleTurn {
        groups: size(8, 2),
        group_size: size(16, 2),
        prompt: size(256, 48),
        tokens: size(16, 4),
    };
    let mut rows = vec![
        row("single-turn", single, both, &[(Trl, 8.0)]),
        row("sokoban-grpo", sokoban(false), &[fastest], &[(Unshared, 1.0), (Transformers, 3.0)]),
        row("sokoban-ppo", sokoban(true), &[fastest], &[(Unshared, 1.0), (Transformers, 2.0)]),
    ];
    for &batch in if smoke { &[2][..] } else { &[1, 16, 128] } {
        let work = Work::Decode { batch, prompt: 16, tokens: size(32, 4) };
        let peers = [(Transformers, 2.0), (LlamaCpp, 0.8)];
        rows.push(row(&format!("decode-{batch}"), work, both, &peers));
    }
    let log_prob = Work::LogProb { rows: size(512, 8), vocabulary };
    let hidden = Work::FromHidden { rows: size(4096, 8), vocabulary, width: size(576, 16) };
    let marginals = Work::Marginals { rows: size(16_384, 8), players: 200 };
    let knn = Work::Knn { rows: size(100_000, 200), valid: size(1000, 20), width: 32 };
    rows.extend([
        row("knn", knn, &[F32], &[(Pydvl, 10.0)]),
        row("log-prob", log_prob, &[F32], &[(Eager, 10.0), (Compiled, 1.5)]),
        row("from-hidden", hidden, both, &[(Eager, 1.0)]),
        row(
            "gae",
            Work::Gae { rows: size(1024, 8), len: size(4096, 256) },
            &[F32],
            &[(Eager, 10.0)],
        ),
        row("marginals", marginals, &[F32], &[(Numpy, 5.0)]),
    ]);
    rows
}

fn gpu_rows() -> Vec<Row> {
    use Program::*;

    let sokoban = Work::Sokoban { groups: 8, group_size: 16, turns: 5, tokens: 100, critic: false };
    let decode = Work::Decode { batch: 128, prompt: 16, tokens: 32 };
    let log_prob = Work::LogProb { rows: 4096, vocabulary: 151_936 };
    vec![
        row("sokoban-grpo", sokoban, &[Bf16], &[(Transformers, 3.0)]),
        row("decode-128", decode, &[Bf16], &[(Transformers, 5.0)]),
        row("log-prob", log_prob, &[Bf16], &[(Compiled, 1.0)]),
        row("gae", Work::Gae { rows: 1024, len: 4096 }, &[F32], &[(Eager, 3.0)]),
        row("marginals", Work::Marginals { rows: 16_384, players: 200 }, &[F32], &[(Eager, 3.0)]),
    ]
}
