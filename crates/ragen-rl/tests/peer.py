"""Prints what `ragen score --json` prints, as transformers and peft compute it.

python peer.py TEXTS.jsonl MODEL [ADAPTER]
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers


@torch.no_grad()
def main(texts: str, name: str, adapter: str | None = None) -> None:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    if adapter is not None:
        import peft

        model = peft.PeftModel.from_pretrained(model, adapter)
    rows = []
    for line in Path(texts).read_text(encoding="utf-8").splitlines():
        ids = torch.tensor(tokenizer(json.loads(line)["text"]).input_ids)
        logprobs = model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])
        rows.append({"tokens": ids.tolist(), "logprobs": logprobs[:, 0].tolist()})
    print(json.dumps({"rows": rows}))


if __name__ == "__main__":
    main(*sys.argv[1:])
