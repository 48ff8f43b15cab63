"""Decoding in llama.cpp, through its C interface. It is not even asked to sample."""

import importlib
import itertools
from typing import Any

import numpy as np
from protocol import CHECKED, Order, clock, report, rounds

llama: Any = importlib.import_module("llama_cpp")
VOCABULARY = 49152


class Context:
    """A cache for `rows` sequences."""

    def __init__(self, model: Any, rows: int, threads: int, **settings: int) -> None:
        chosen = llama.llama_context_default_params()
        sizes = {"n_ctx": 256 * rows, "n_seq_max": rows}
        sizes |= {"n_threads": threads, "n_threads_batch": threads}
        for name, value in (sizes | settings).items():
            setattr(chosen, name, value)
        self.handle = llama.llama_init_from_model(model, chosen)
        self.batch = llama.llama_batch_init(rows, 0, 1)
        self.batch.n_tokens = rows

    def advance(self, tokens: list[int], position: int) -> None:
        """Adds a token to each sequence, and computes the logits that follow."""
        batch = self.batch
        for row, token in enumerate(tokens):
            batch.token[row], batch.pos[row], batch.logits[row] = token, position, 1
            batch.n_seq_id[row], batch.seq_id[row][0] = 1, row
        if llama.llama_decode(self.handle, batch):
            raise RuntimeError("llama.cpp could not decode")

    def likeliest(self) -> float:
        """The log-probability of the first sequence's likeliest next token."""
        logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(self.handle, 0), (VOCABULARY,))
        return float(-np.log(np.exp(logits.astype(np.float64) - logits.max()).sum()))

    def keep(self, length: int) -> None:
        llama.llama_memory_seq_rm(llama.llama_get_memory(self.handle), -1, length, -1)

    def close(self) -> None:
        llama.llama_free(self.handle)


def check(model: Any, order: Order, prompt: list[int]) -> list[float]:
    """With an f32 cache. The timed rounds use llama.cpp's default, which is f16."""
    single = llama.GGML_TYPE_F32
    exact = Context(model, 1, order.threads, type_k=single, type_v=single, flash_attn_type=0)
    found = []
    for position, token in enumerate(prompt[:CHECKED]):
        exact.advance([token], position)
        found.append(exact.likeliest())
    exact.close()
    return found


def decode(order: Order) -> None:
    importlib.import_module("llama_cpp._logger").set_verbose(False)
    llama.llama_backend_init()
    file = bytes(order.model / f"{order.precision}.gguf")
    model = llama.llama_model_load_from_file(file, llama.llama_model_default_params())
    prompts = order.read("tokens", np.uint32).reshape(order.work["batch"], -1)
    rows, length = prompts.shape
    columns: list[list[int]] = prompts.T.tolist()

    def prefilled(flash: int, unified: int) -> Context:
        context = Context(model, rows, order.threads, flash_attn_type=flash, kv_unified=unified)
        for position, tokens in enumerate(columns):
            context.advance(tokens, position)
        return context

    def generate(context: Context, count: int) -> None:
        for step in range(count):
            context.advance(columns[step % length], length + step)
        llama.llama_synchronize(context.handle)

    def seconds(form: tuple[int, int]) -> float:
        context = prefilled(*form)
        start = clock(order)
        generate(context, max(order.work["tokens"] // 8, 1))
        taken = clock(order) - start
        context.close()
        return taken

    # Its fastest form of attention and of the cache, for this batch on this machine.
    forms = list(itertools.product((0, 1), (0, 1)))
    context = prefilled(*min(forms, key=seconds))
    name = f"llama.cpp (llama-cpp-python {llama.__version__})"
    for _ in rounds(name, check(model, order, prompts[0].tolist())):
        context.keep(length)
        start = clock(order)
        generate(context, order.work["tokens"])
        report(order, start)
