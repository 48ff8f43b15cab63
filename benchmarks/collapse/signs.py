"""Compares signs of a coming collapse on the recorded runs: `python3 benchmarks/collapse/signs.py`.

Each sign is a number for every step, and warns when it passes a threshold. On the fitting tasks, each
gets the lowest threshold that warns at most a tenth of the healthy runs. The last table varies the
threshold of the sign that the monitor uses, on the held-out tasks.
"""

import csv
import gzip
import math
from collections.abc import Callable
from itertools import groupby, pairwise
from pathlib import Path
from statistics import fmean

Run = list[dict[str, str]]
Series = list[tuple[int, float]]
Sign = Callable[[Run], Series]
LEAD, WINDOW, EPISODES = 5, 10, 256


def column(run: Run, key: str) -> Series:
    return [(int(row["step"]), float(row[key])) for row in run if row[key]]


def smooth(series: Series, window: int = WINDOW) -> Series:
    """Means of the latest values, from the third on."""
    values = [abs(value) for _, value in series]
    return [(series[i][0], fmean(values[: i + 1][-window:])) for i in range(2, len(series))]


def drop(key: str, window: int = WINDOW) -> Sign:
    """The share of its peak that a metric has lost."""

    def sign(run: Run) -> Series:
        peak, losses = 1e-9, []
        for step, level in smooth(column(run, key), window):
            peak = max(peak, level)
            losses.append((step, 1 - level / peak))
        return losses

    return sign


def validation_drop(run: Run) -> Series:
    """The share of the best success that is lost, where that is two standard errors or more."""
    best, losses = column(run, "before")[0][1], []
    for step, now in column(run, "validation")[1::2]:
        if best - now > 2 * math.sqrt((best * (1 - best) + now * (1 - now)) / EPISODES):
            losses.append((step, 1 - now / best))
        best = max(best, now)
    return losses


def entropy_jitter(run: Run) -> Series:
    return smooth([(step, b - a) for (_, a), (step, b) in pairwise(column(run, "entropy"))])


def gradient_spike(run: Run) -> Series:
    norms = column(run, "gradient_norm")
    usual = [level for _, level in smooth(norms)]
    return [(step, norm / max(1e-9, *usual[: i + 1])) for i, (step, norm) in enumerate(norms[3:])]


SIGNS: dict[str, Sign] = {
    "validation success falls": validation_drop,
    "share of clipped tokens": lambda run: smooth(column(run, "clip_fraction")),
    "approximate KL of an update": lambda run: smooth(column(run, "drift")),
    "training success falls": drop("success"),
    "entropy falls": drop("entropy"),
    "entropy is erratic": entropy_jitter,
    "in-group std falls": drop("reward_std"),
    "share of groups with no variance": lambda run: smooth(column(run, "flat_groups")),
    "gradient norm spikes": gradient_spike,
    "mutual information falls": drop("mutual", 3),
}


def highest(sign: Sign, run: Run) -> float:
    """Up to the last step at which a warning is in time."""
    last = float(run[0]["collapsed_at"] or math.inf) - LEAD
    return max((value for step, value in sign(run) if step <= last), default=0.0)


def outcome(run: Run) -> str:
    return next((word for word in ["collapsed", "declined"] if run[0][f"{word}_at"]), "healthy")


def report(name: str, sign: Sign, threshold: float, runs: list[Run]) -> None:
    cells = []
    for kind in ["collapsed", "declined", "healthy"]:
        warned = [highest(sign, run) > threshold for run in runs if outcome(run) == kind]
        cells.append(f"{kind} {sum(warned)}/{len(warned)}")
    print(f"{name:34} over {threshold:<7.3g}", *cells, sep="  ")


def main() -> None:
    with gzip.open(Path(__file__).with_name("runs.csv.gz"), "rt") as file:
        rows = groupby(csv.DictReader(file), lambda row: (row["task"], row["seed"]))
        runs = [list(run) for _, run in rows]
    fit, held_out = ([run for run in runs if run[0]["fit"] == word] for word in ["True", "False"])
    thresholds: dict[str, float] = {}

    def both(run: Run) -> Series:
        """The first two signs, each as a share of its threshold."""
        pair = list(SIGNS)[:2]
        return [(step, value / thresholds[own]) for own in pair for step, value in SIGNS[own](run)]

    for title, tasks in [("fitting", fit), ("held-out", held_out)]:
        print(f"Runs warned on the {title} tasks")
        for name, sign in SIGNS.items():
            shown = [run for run in tasks if "mutual" not in name or column(run, "mutual")]
            if tasks is fit:
                healthy = sorted(highest(sign, run) for run in shown if outcome(run) == "healthy")
                thresholds[name] = healthy[-1 - len(healthy) // 10]
            report(name, sign, thresholds[name], shown)
        report("either of the first two", both, 1, tasks)
    print("The monitor's sign on the held-out tasks")
    for loss in [0.1, 0.2, 0.25, 0.3, 0.4]:
        report("validation success falls", validation_drop, loss, held_out)


if __name__ == "__main__":
    main()
