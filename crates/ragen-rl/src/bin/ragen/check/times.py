"""PyTorch's side of `times.rs`. It prints its version, and the median seconds of each kernel."""

import json
import statistics
import sys
import time
from collections.abc import Callable

import torch

DEVICE, SIZES = torch.device(sys.argv[1]), json.loads(sys.argv[2])


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device=DEVICE, dtype=torch.bfloat16 if SIZES["bf16"] else None)


def median(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        work()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize(DEVICE)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def main() -> None:
    logits, spare = (random(SIZES["rows"], SIZES["vocabulary"]) for _ in range(2))
    square = random(SIZES["side"], SIZES["side"])
    q, k, v, dy = (random(SIZES["texts"], heads, SIZES["tokens"], 64) for heads in (14, 2, 2, 14))

    def log_prob() -> object:
        leaf = logits.detach().requires_grad_()
        log_p = torch.log_softmax(leaf, dim=1, dtype=torch.float32)
        return torch.autograd.grad(log_p[:, 1].sum() - (log_p.exp() * log_p).sum(), leaf)

    def attention() -> object:
        a, b, c = (x.detach().requires_grad_() for x in (q, k, v))
        attend = torch.nn.functional.scaled_dot_product_attention
        return torch.autograd.grad(attend(a, b, c, is_causal=True, enable_gqa=True), (a, b, c), dy)

    seconds = {
        "copy": median(lambda: spare.copy_(logits)),
        "product": median(lambda: square @ square.T),
        "log-prob": median(log_prob),
        "attention": median(attention),
    }
    print(json.dumps([torch.__version__, seconds]))


if __name__ == "__main__":
    main()
