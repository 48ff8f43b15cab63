"""Writes SmolLM2-135M-Instruct to a path, in a precision, with the benchmarks' converter."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import transformers
from prepare import MODEL, write_gguf


def main() -> None:
    target, precision = Path(sys.argv[1]), sys.argv[2]
    target.parent.mkdir(parents=True, exist_ok=True)
    # The file appears whole or not at all, since another test may be looking for it.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MODEL)
        tokenizer.save_pretrained(folder)
        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
        write_gguf(model, Path(folder), precision)
        Path(folder, f"{precision}.gguf").replace(target)


if __name__ == "__main__":
    main()
