"""Trains the small runs on which the collapse monitor is measured, and records their metrics.

    python3 benchmarks/collapse/record.py target/release/ragen runs/collapse

Each task gets two starting models, a weak and a strong one, which stand in for pretraining. Each
run then draws its start, estimator, filter, batch shape and learning rate from its own seed, so no
run was picked for its outcome. Finished runs are not repeated. The result is `runs.csv.gz` beside
this file, which the monitor's tests replay and `signs.py` reads.
"""

import argparse
import csv
import gzip
import json
import math
import random
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

THOUGHT = ["I am at (", ", ", "). The box is at (", "). The target is at (", "). Moving "]
THOUGHT += ["up", "down", "left", "right", " is blocked.", " is free.", " pushes the box."]
THOUGHT += [" pushes the box onto the target."]
MOVES = [" || Up", " || Down", " || Left", " || Right"]


@dataclass(frozen=True)
class Task:
    """`fit` says whether the monitor's rule may be chosen on it. The others are held out."""

    name: str
    fit: bool
    runs: int
    preset: str
    settings: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    # Without a solver to imitate, the starting models learn by reinforcement.
    has_solver: bool = True


FREE_TEXT = ("prompt.constrained=false", "prompt.reply_tokens=32", "rollout.turns=5")
FREE_TEXT_MOVES = (*FREE_TEXT, "rollout.actions_per_turn=5")
THINKING = ("prompt.think=true", "prompt.reply_tokens=24")
TASKS = [
    Task("sokoban", True, 40, "sokoban-tiny"),
    Task("sokoban-text", True, 30, "sokoban-tiny", FREE_TEXT_MOVES, tuple(MOVES)),
    Task("sokoban-thinking", True, 12, "sokoban-tiny", THINKING, tuple(THOUGHT)),
    Task("two-boxes", True, 20, "sokoban-tiny", ("env.sokoban.boxes=2",)),
    Task("frozenlake", False, 40, "frozenlake-tiny", ("env.frozenlake.grip=0.8",)),
    Task("cube", False, 40, "cube-tiny"),
    Task("game2048", False, 16, "game2048-tiny", has_solver=False),
]
EPISODES = 256
STARTS = {"weak": 150, "strong": 400}
ESTIMATORS = ["grpo", "dr_grpo", "gigpo", "reinforce_plus_plus", "gae"]
RATES = [1e-4, 3e-4, 6e-4, 1e-3, 2e-3, 3e-3]
# With no warm-up, a rate that is too high wrecks the model within five steps.
WARM_UPS = [0, 20, 60, 120]
COMMON = [
    "steps=120",
    "validation.every=5",
    f"validation.episodes={EPISODES}",
    "checkpoint.every=0",
]
COMMON += ["optimiser.schedule=constant", "loss.entropy=0.001"]
COMMON += ["optimiser.minibatch=32"]


def train(ragen: str, task: Task, settings: list[str], out: Path) -> None:
    command = [ragen, "train", task.preset, *task.settings, *settings, "--out", str(out)]
    subprocess.run([*command, "--resume", "--threads=1"], check=True, capture_output=True)


def prepare(ragen: str, task: Task, start: str, folder: Path) -> None:
    run, model, steps = folder / f"{start}-run", folder / start, STARTS[start]
    if model.exists():
        return
    warm = [f"warm_start.steps={steps}", "warm_start.learning_rate=3e-3", "steps=1"]
    warm += ["warm_start.episodes=2000", f"scratch.words={json.dumps(task.words)}"]
    settings = warm if task.has_solver else [f"steps={steps}"]
    train(ragen, task, [*settings, "validation.episodes=64"], run)
    export = [ragen, "export", str(run), "--to", str(model)]
    subprocess.run(export + ["--step=0"] * task.has_solver, check=True, capture_output=True)


def drawn(task: Task, seed: int, folder: Path) -> list[str]:
    """The settings of one run."""
    draw = random.Random(f"{task.name} {seed}").choice
    estimator = draw(ESTIMATORS)
    groups, size = draw([(8, 16), (8, 8), (16, 4)])
    return [
        f"model={folder / draw(list(STARTS))}",
        f"seed={seed}",
        f"advantage.estimator={estimator}",
        f"filter.method={draw(['none', 'none', 'std'])}",
        f"rollout.groups={groups}",
        f"rollout.group_size={size}",
        f"optimiser.learning_rate={draw(RATES)}",
        f"optimiser.warmup={WARM_UPS[seed % len(WARM_UPS)]}",
        *COMMON,
    ]


def fall(curve: list[tuple[int, float]], kept: float) -> int | None:
    """The first step under this share of the best success, with Wilson's 95% intervals apart."""
    best = at_least = 0.0
    pad = 1.96**2 / EPISODES
    for step, success in curve:
        middle = (success + pad / 2) / (1 + pad)
        half = math.sqrt(pad * success * (1 - success) + pad**2 / 4) / (1 + pad)
        if success < kept * best and middle + half < at_least:
            return step
        best, at_least = max(best, success), max(at_least, middle - half)
    return None


def rows(task: Task, seed: int, run: Path) -> Iterator[dict[str, object]]:
    steps = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    results = [(step["step"], own) for step in steps for own in step.get("validation", {}).values()]
    curve = [(0, results[0][1]["before"])] + [(step, own["success"]) for step, own in results]
    outcome = {"collapsed_at": fall(curve, 0.5), "declined_at": fall(curve, 0.75)}
    for step in steps:
        update, [env] = step.get("update", {}), step["envs"].values()
        validation: dict[str, float] = next(iter(step.get("validation", {}).values()), {})
        row = {"task": task.name, "fit": task.fit, "seed": seed, "episodes": env["episodes"]}
        for key in ["step", "success", "reward", "reward_max", "reward_std", "reward_std_max"]:
            row[key] = step[key]
        row |= {key: step.get(key) for key in ["flat_groups", "groups_kept", "thought_length"]}
        row |= {
            key: update.get(key) for key in ["entropy", "gradient_norm", "drift", "clip_fraction"]
        }
        row |= {key: step.get("information", {}).get(key) for key in ["mutual", "prompts"]}
        row |= {key: validation.get(key) for key in ["before", "optimal"]}
        row["validation"] = validation.get("success")
        row |= {"validation_reward": validation.get("reward"), **outcome}
        yield {key: f"{own:.3g}" if isinstance(own, float) else own for key, own in row.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ragen", help="the program")
    parser.add_argument("out", type=Path, help="a folder for the runs")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    ragen, out = arguments.ragen, arguments.out.resolve()
    runs = [(task, seed) for task in TASKS for seed in range(1, task.runs + 1)]

    def record(task: Task, seed: int) -> list[dict[str, object]]:
        folder = out / task.name
        train(ragen, task, drawn(task, seed, folder), folder / str(seed))
        return list(rows(task, seed, folder / str(seed)))

    with ThreadPoolExecutor(arguments.jobs) as pool:
        starts = [(ragen, task, start, out / task.name) for task in TASKS for start in STARTS]
        list(pool.map(prepare, *zip(*starts, strict=True)))
        table = [row for run in pool.map(record, *zip(*runs, strict=True)) for row in run]
    with gzip.open(Path(__file__).with_name("runs.csv.gz"), "wt", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)


if __name__ == "__main__":
    main()
