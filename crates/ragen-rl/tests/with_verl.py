"""Prints what verl and TRL make of a batch: losses with their gradients, advantages and penalties.

    python with_verl.py BATCH.json

Importing verl would need Ray and much else, so the functions are taken from its installed files.
"""

import ast
import json
import sys
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from trl.rewards import get_soft_overlong_punishment  # type: ignore[attr-defined]


class ActorConfig(dict[str, Any]):
    __getattr__ = dict.__getitem__


def functions(file: str, **names: Any) -> Any:
    """The functions of one of verl's files, without their decorators or the file's imports."""
    tree = ast.parse(Path(str(distribution("verl").locate_file(file))).read_text())
    found = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    for function in found:
        function.decorator_list = []
    lazy_types = ast.parse("from __future__ import annotations").body
    exec(compile(ast.Module([*lazy_types, *found], []), file, "exec"), names)  # noqa: S102
    return SimpleNamespace(**names)


def main(file: str) -> None:
    batch = json.loads(Path(file).read_text())
    tools = functions("verl/utils/torch_functional.py", torch=torch)
    classes = {"ActorConfig": ActorConfig, "AlgoConfig": type(None)}
    verl = functions("verl/trainer/ppo/core_algos.py", torch=torch, verl_F=tools, **classes)
    lengths = torch.tensor(batch["lengths"])
    mask = torch.arange(int(lengths.max())) < lengths[:, None]

    def padded(name: str) -> torch.Tensor:
        numbers = torch.tensor(batch[name], dtype=torch.float64)
        return torch.zeros(mask.shape, dtype=torch.float64).masked_scatter(mask, numbers)

    old, advantages, losses = padded("old"), padded("advantages"), []
    taught = -verl.kl_penalty(old, padded("teacher"), "k1")
    for name, mode, low, high, is_taught in batch["losses"]:
        new = padded("new").requires_grad_()
        config = ActorConfig(clip_ratio=low, clip_ratio_low=low, clip_ratio_high=high)
        config["global_batch_info"] = {}
        loss, _ = getattr(verl, f"compute_policy_loss_{name}")(
            old, new, taught if is_taught else advantages, mask.double(), mode, config
        )
        losses.append([loss.item(), *torch.autograd.grad(loss, new)[0][mask].tolist()])
    reinforce, _ = verl.compute_reinforce_plus_plus_outcome_advantage(
        padded("rewards"), mask.double(), ActorConfig(gamma=0.9)
    )
    overlong: Any = get_soft_overlong_punishment(20, 4)
    penalties = overlong([[0] * length for length in range(25)])
    found = {"losses": losses, "reinforce": reinforce[mask].tolist(), "overlong": penalties}
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
