"""The kernels in PyTorch, eager or compiled."""

from collections.abc import Callable

import numpy as np
import torch
from protocol import Order, serve
from torch import Tensor

PLACES = 4096
"""A long result is checked at about this many evenly spaced places."""


def dtype(order: Order) -> torch.dtype:
    return torch.bfloat16 if order.precision == "bf16" else torch.float32


def matrix(order: Order, name: str, rows: int) -> Tensor:
    values = torch.from_numpy(order.read(name, np.float32)).reshape(rows, -1)
    return values.to(order.device, dtype(order))


def ids(order: Order, name: str) -> Tensor:
    return torch.from_numpy(order.read(name, np.uint32).astype(np.int64)).to(order.device)


def run(order: Order, step: Callable[[], list[Tensor]]) -> None:
    check = [y for x in step() for y in x.flatten()[:: x.numel() // PLACES | 1].tolist()]
    kind = "torch.compile" if order.program == "compiled" else "PyTorch"
    serve(order, f"{kind} {torch.__version__.split('+')[0]}", check, step)


def scores(logits: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Log-probability and entropy from one log-softmax, which is the fastest eager form."""
    log_p = torch.log_softmax(logits, dim=1, dtype=torch.float32)
    return log_p.gather(1, tokens[:, None])[:, 0], -(log_p.exp() * log_p).sum(dim=1)


def with_gradients(found: tuple[Tensor, Tensor], leaves: list[Tensor]) -> list[Tensor]:
    return [*found, *torch.autograd.grad(found[0].sum() + 0.5 * found[1].sum(), leaves)]


def log_prob(order: Order) -> None:
    logits, tokens = matrix(order, "logits", order.work["rows"]), ids(order, "tokens")
    logits.requires_grad_()
    score = torch.compile(scores) if order.program == "compiled" else scores
    run(order, lambda: with_gradients(score(logits, tokens), [logits]))


def from_hidden(order: Order) -> None:
    hidden = matrix(order, "hidden", order.work["rows"]).requires_grad_()
    output = matrix(order, "output", order.work["vocabulary"]).requires_grad_()
    tokens = ids(order, "tokens")
    run(order, lambda: with_gradients(scores(hidden @ output.T, tokens), [hidden, output]))


def masked_gae(rewards: Tensor, values: Tensor, mask: Tensor, gamma: float, lam: float) -> Tensor:
    """A loop over time, on time-major copies so that each step reads whole cache lines."""
    surplus, values, mask = (x.T.contiguous() for x in (rewards - values, values, mask))
    advantages = torch.empty_like(values)
    # γ (V⁺ + λ A⁺) of the next token that is masked in.
    ahead = torch.zeros_like(values[0])
    for t in reversed(range(len(values))):
        advantage = torch.add(surplus[t], ahead, alpha=gamma, out=advantages[t])
        ahead = torch.where(mask[t], torch.add(values[t], advantage, alpha=lam), ahead)
    return (advantages * mask).T


def gae(order: Order) -> None:
    rewards, values = (matrix(order, name, order.work["rows"]) for name in ("rewards", "values"))
    mask = torch.from_numpy(order.read("mask", np.bool_)).reshape(values.shape).to(order.device)

    @torch.inference_mode()
    def step() -> list[Tensor]:
        advantages = masked_gae(rewards, values, mask, 0.99, 0.95)
        return [advantages, (advantages + values) * mask]

    run(order, step)


def marginals(order: Order) -> None:
    utilities, joining = (
        matrix(order, "utilities", order.work["rows"]).double(),
        ids(order, "orders"),
    )

    def step() -> list[Tensor]:
        gains, zeros = utilities.diff().flatten(), utilities.new_zeros(order.work["players"])
        return [zeros.index_add(0, joining, terms) for terms in (gains, gains * gains)]

    run(order, step)
