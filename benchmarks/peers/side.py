"""The peers' side of `against-peers`. Each imports only what it needs, so that its memory is its own."""

import importlib

from protocol import Order


def main() -> None:
    order = Order.from_arguments()
    modules = {"numpy": "with_numpy", "llama_cpp": "with_llama_cpp", "trl": "with_trl"}
    modules |= {
        "pydvl": "with_pydvl",
        "eager": "with_torch",
        "compiled": "with_torch",
        "transformers": "with_transformers",
    }
    getattr(importlib.import_module(modules[order.program]), order.work["kind"])(order)


if __name__ == "__main__":
    main()
