"""Decoding in llama.cpp. Its own benchmark is timed, which does not even sample."""

import json
import re
import resource
import socket
import subprocess
import time
import urllib.error
import urllib.request
from typing import Any

import numpy as np
from protocol import CHECKED, Order, rounds, send


def likeliest(port: int, prompt: list[int]) -> float:
    """The log-probability of the likeliest next token, once the server has loaded its model."""
    body = json.dumps({"prompt": prompt, "n_predict": 1, "n_probs": 1}).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(300):
        try:
            with direct.open(f"http://127.0.0.1:{port}/completion", body, timeout=60) as reply:
                (token,) = json.load(reply)["completion_probabilities"]
                return float(token["top_logprobs"][0]["logprob"])
        except urllib.error.URLError:
            time.sleep(0.1)
    raise TimeoutError("llama-server did not answer")


def check(order: Order, common: list[str]) -> list[float]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-c", "256", "--log-disable"]
    command = ["llama-server", *common, *exact, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as server:
        try:
            tokens = order.read("tokens", np.uint32).tolist()
            return [likeliest(port, tokens[: length + 1]) for length in range(CHECKED)]
        finally:
            server.kill()


def decode(order: Order) -> None:
    work = order.work
    common = ["-m", str(order.model / f"{order.precision}.gguf"), "-t", str(order.threads)]
    common += ["--device", "none"]
    # The last prompt token's logits give the first token, as on the other sides.
    sizes = {"-npp": work["prompt"], "-ntg": work["tokens"], "-npl": work["batch"]}
    sizes["-c"] = work["batch"] * 256
    command = ["llama-batched-bench", *common, "--output-format", "jsonl"]
    command += [str(part) for pair in sizes.items() for part in pair]

    def seconds(attention: str) -> float:
        out = subprocess.run([*command, "-fa", attention], capture_output=True, check=True)
        result: Any = json.loads(out.stdout[out.stdout.index(b'{"') :].splitlines()[0])
        return float(result["t_tg"])

    version = subprocess.run(
        ["llama-server", "--version"], capture_output=True, text=True, check=True
    )
    (build,) = re.findall(r"version: (\d+)", version.stdout + version.stderr)
    attention = None
    for _ in rounds(f"llama.cpp b{build}", check(order, common)):
        if attention is None:
            # The warm-up finds the faster form of attention.
            taken, attention = min((seconds(form), form) for form in ("on", "off"))
        else:
            taken = seconds(attention)
        send(
            seconds=taken, peak_bytes=resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        )
