"""PyTorch's side of `against-pytorch`, which starts it and documents the protocol."""

import sys
import time
from pathlib import Path

import numpy as np
import torch


def step(logits: torch.Tensor, tokens: torch.Tensor) -> list[torch.Tensor]:
    """Log-probability, entropy and the gradient of a loss on both, from one log-softmax."""
    log_p = torch.log_softmax(logits, dim=1)
    log_prob = log_p.gather(1, tokens[:, None])[:, 0]
    entropy = -(log_p.exp() * log_p).sum(dim=1)
    (grad,) = torch.autograd.grad(log_prob.sum() + 0.5 * entropy.sum(), logits)
    return [log_prob.detach(), entropy.detach(), grad]


def main() -> None:
    folder = Path(sys.argv[1])
    tokens = torch.tensor(np.fromfile(folder / "tokens", np.uint32).astype(np.int64))
    values = np.fromfile(folder / "logits", np.float32).reshape(len(tokens), -1)
    logits = torch.tensor(values, requires_grad=True)
    results = torch.cat([x.flatten() for x in step(logits, tokens)])
    results.numpy().tofile(folder / "peer")
    print(f"PyTorch {torch.__version__} eager", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        step(logits, tokens)
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
