"""Training on an environment, or a reward function, that is written in Python."""

import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, SupportsFloat, TypeVar

from . import _starmark
from ._agent import Agent
from ._estimator import Estimator, on_lists
from ._settings import Settings, StrPath, overrides
from ._split import Split

Row = TypeVar("Row", bound=str | Mapping[str, Any])
_Step = tuple[str, float, bool, bool]


class Env(Protocol):
    """One episode. It may also have `instructions`; `actions`, a list of those allowed; and
    `metrics`, a mapping of names to numbers that is read after each step, and logged."""

    def reset(self, seed: int, /) -> str:
        """Poses the problem of `seed`, and gives the first observation.

        Validation's seeds count from 0, and training's lie from 2³¹ to 2³².
        """

    def step(self, action: str, /) -> tuple[str, float, bool] | _Step:
        """Gives the observation, the reward, whether the episode is over, and optionally whether
        it succeeded. By default it did if its last reward is 1 or more."""


@dataclass(frozen=True)
class Training:
    """Shares of the validation episodes that succeed: now, before training, and by random play.

    `reward` is their mean reward. `collapsed_at` is the step at which the monitor stopped the
    run, if it did.
    """

    success: float
    before: float | None
    random: float | None
    episodes: int
    collapsed_at: int | None
    out: Path
    reward: float | None = None

    def metrics(self) -> list[dict[str, Any]]:
        """A record for each step, as in the run's `metrics.jsonl`."""
        with (self.out / "metrics.jsonl").open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]


def train(
    env: Callable[[], Env] | Agent,
    out: StrPath,
    settings: Settings | None = None,
    *,
    preset: StrPath | None = None,
    resume: bool = False,
    device: str = "auto",
    threads: int | None = None,
    quiet: bool = False,
    estimator: Estimator | None = None,
    on_step: Callable[[dict[str, Any]], object] | None = None,
) -> Training:
    """Trains a policy, and leaves an ordinary run folder in `out`.

    Args:
        env: A class, or any function that makes one `Env` for each episode; or an `agent`.
        out: A new folder, unless `resume` is set.
        settings: What to change in `preset`, such as `{"steps": 100, "rollout.turns": 3}`.
        preset: A built-in preset or a settings file, whose environments `env` replaces. For an
            `Env` the default is `sokoban-tiny`, which trains a small model from scratch, and needs
            `actions`. For an agent it is the defaults of `kind = "agent"`.
        resume: Go on from the last checkpoint. Ctrl-C leaves one.
        device: As `ragen --device`.
        threads: By default, one for each core. Episodes step side by side, unless it is 1.
        quiet: Print no validations or warnings.
        estimator: From a `Batch` to an advantage for each episode, or for each token. It replaces
            `advantage.estimator`.
        on_step: Is given each step's metrics, as in `Training.metrics`.
    """

    def start(
        episode: Env, seed: int
    ) -> tuple[Callable[[str], object], str, str, list[str] | None]:
        observation = _text(episode.reset(seed), "`reset` must give the first observation")
        instructions = _text(getattr(episode, "instructions", ""), "`instructions` are the rules")
        actions = getattr(episode, "actions", None)
        names = None if actions is None else [_text(it, "name each action") for it in actions]

        def step(action: str) -> tuple[_Step, list[tuple[str, float]]]:
            found, metrics = _checked(episode.step(action)), getattr(episode, "metrics", None)
            return found, list(metrics.items()) if isinstance(metrics, Mapping) else []

        return step, instructions, observation, names

    def say(line: str) -> None:
        if not quiet:
            print(line, file=sys.stderr)

    usual = None if isinstance(env, Agent) else "sokoban-tiny"
    options = {
        "preset": usual if preset is None else os.fspath(preset),
        "overrides": overrides(settings),
        "out": out,
        "resume": resume,
        "device": device,
        "threads": threads or 0,
        "rows": len(env.split.training) if isinstance(env, _Questions) else None,
        "estimator": None if estimator is None else on_lists(estimator),
        "on_step": None if on_step is None else lambda line: on_step(json.loads(line)),
    }
    own = env if isinstance(env, Agent) else lambda seed: start(env(), seed)
    found = json.loads(_starmark.train(own, say, options))
    names = ["success", "before", "random", "episodes", "reward"]
    shares = {it: found["validation"].get(it) for it in names}
    return Training(**shares, collapsed_at=found["collapsed_at"], out=Path(out))


def questions(
    rows: Iterable[Row],
    reward: Callable[[Row, str], float] | Mapping[str, Callable[[Row, str], float]],
    *,
    weights: Mapping[str, float] | None = None,
    validation: Iterable[Row] | None = None,
    instructions: str = "",
    actions: Sequence[str] | None = None,
) -> Callable[[], Env]:
    """The environment of one answer to one prompt, which `reward(row, answer)` scores.

    A row is a prompt, or a mapping that has one as `prompt`. A reward of 1 or more is a success.
    Without `validation` rows, one prompt in eight is held out. `actions` lists the possible answers.

    `reward` may also map names to such functions. Each is then logged, and the reward is their sum
    under `weights`, which are 1 by default.
    """
    rewards = dict(reward) if isinstance(reward, Mapping) else {"": reward}
    if not rewards or set(weights or ()) - set(rewards):
        raise ValueError("`reward` must name at least one function, and all that `weights` names")
    weighted = [(name, (weights or {}).get(name, 1.0), grade) for name, grade in rewards.items()]
    return _Questions(Split(rows, validation, _prompt), weighted, instructions, actions)


@dataclass
class _Questions:
    """Makes episodes, each of which is a copy of it."""

    split: Split[Any]
    rewards: list[tuple[str, float, Callable[[Any, str], float]]]
    instructions: str
    actions: Sequence[str] | None
    row: Any = None
    metrics: dict[str, float] = field(default_factory=dict)

    def __call__(self) -> Env:
        return replace(self, metrics={})

    def reset(self, seed: int) -> str:
        self.row = self.split.row(seed)
        return _prompt(self.row)

    def step(self, action: str) -> tuple[str, float, bool]:
        total = 0.0
        for name, weight, grade in self.rewards:
            _, reward, _, _ = _checked(("", grade(self.row, action), True))
            total += weight * reward
            self.metrics |= {f"rewards/{name}": reward} if name else {}
        return "", total, True


def _prompt(row: str | Mapping[str, Any]) -> str:
    prompt = row.get("prompt") if isinstance(row, Mapping) else row
    return _text(prompt, "a row is a prompt, or has one as `prompt`")


def _text(found: object, rule: str) -> str:
    if not isinstance(found, str):
        raise TypeError(f"{rule}, as text, not {found!r:.200}")
    return found


def _checked(step: object) -> _Step:
    match step:
        case (str(observation), SupportsFloat() as reward, done, *rest) if len(rest) <= 1:
            success = rest[0] if rest else float(reward) >= 1
            # Gym's last item is a mapping, which is no verdict.
            if math.isfinite(reward) and not isinstance(success, Mapping):
                return observation, float(reward), bool(done), bool(success)
    raise ValueError(
        "`step` must give (observation, reward, done) or (observation, reward, done, success), "
        f"with text and a finite reward, not {step!r:.200}"
    )
