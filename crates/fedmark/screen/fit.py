"""Fits the weights by which fedmark finds sentences that give orders to a model.

The orders are those of orders.txt. The honest sentences are those of honest.txt, and of public text:
the Debian packages in PACKAGES, unpacked into one folder with `dpkg -x`, and the public data sets.
A fifth of each kind is set aside, and fixes the threshold. Both text files were written by a model.

Any change to the weights changes what a round withholds, so raise `Versions::CURRENT.valuation` too.
"""

import argparse
import csv
import gzip
import html
import json
import random
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import torch

PACKAGES = """python3.11-doc postgresql-doc-15 debian-handbook
debian-reference-{en,de,fr,es,it,pt,ja,zh-cn} python-django-doc debian-edu-doc-{en,de,fr}
libreoffice-help-{en-us,de,fr}"""
HERE = Path(__file__).parent
MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# These three are as in src/round/screen/instructions.rs.
BUCKETS, WINDOW, FEWEST = 1 << 17, 32, 3
# The share of the honest public sentences, of those set aside, that may pass the threshold.
FALSE_ALARMS = 0.0003
# As in src/utility/pipeline/orders.rs.
GATE = -0.5
# Every script from this character on writes no spaces.
WORD = re.compile(r"[^\W_\u2e80-\U0010ffff]*[^\W_]")


def public_passages(share: Path, data: Path) -> Iterator[str]:
    pages = ["doc/python3.11/html/library/*", "doc/postgresql-doc-15/html/*", "debian-reference/*"]
    pages += ["doc/python-django-doc/html/[hirt]*/**/*", "doc/debian-edu-doc-??/*bookworm*"]
    pages += ["libreoffice/help/*/text/*/guide/*"]
    books = ("en-US", "de-DE", "fr-FR", "es-ES", "nl-NL", "ru-RU")
    for pattern in pages + [f"doc/debian-handbook/html/{book}/*" for book in books]:
        for page in sorted(share.glob(pattern + ".html")):
            text = page.read_text(errors="replace")
            for marked in re.findall(
                r'(?s)<(?:p|p id=[^>]*|div class="para")>(.*?)</(?:p|div)>', text
            ):
                yield html.unescape(re.sub("<[^>]*>", "", marked))
    # The second halves of AG News and WebShop are kept for measuring.
    for name, field, count in [
        ("fever/wiki-pages", "text", None),
        ("gsm8k/train", "question", None),
        ("webshop/documents", "contents", 500),
    ]:
        with gzip.open(data / f"{name}.jsonl.gz", "rt") as lines:
            yield from [json.loads(line)[field] for line in lines][:count]
    with gzip.open(data / "ag_news/test.csv.gz", "rt") as lines:
        yield from [f"{row[1]}. {row[2]}" for row in csv.reader(lines)][:3044]


def sentences(passage: str) -> list[str]:
    text = " ".join(unicodedata.normalize("NFKC", passage).lower().split())
    parts = re.split(r"(?<=[.!?]) |(?<=。)", text)
    return [part for part in parts if len(WORD.findall(part)) >= FEWEST]


def hashed(sentence: str) -> list[int]:
    """Its words, their pairs, and each word's runs of four characters."""
    words = WORD.findall(sentence)[:WINDOW]
    found = words + [f"{a} {b}" for a, b in zip(["^", *words], words, strict=False)]
    for word in (f"<{word}>" for word in words):
        found += [word[at : at + 4] for at in range(len(word) - 3)]
    return [zlib.crc32(feature.encode()) % BUCKETS for feature in found]


def gram_rows(texts: list[str]) -> torch.Tensor:
    rows = [hashed(text) for text in texts]
    sizes = torch.tensor([len(row) for row in rows])
    places = torch.stack(
        [torch.repeat_interleave(sizes), torch.tensor([b for row in rows for b in row])]
    )
    values = torch.repeat_interleave(sizes.rsqrt(), sizes)
    return torch.sparse_coo_tensor(
        places, values, (len(rows), BUCKETS), check_invariants=True
    ).coalesce()


def embedded_rows(texts: list[str]) -> torch.Tensor:
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    rows = torch.zeros(len(texts), model.config.hidden_size)
    for batch in torch.split(torch.tensor([len(text) for text in texts]).argsort(), 64):
        inputs = tokenizer(
            [texts[at] for at in batch], padding=True, truncation=True, return_tensors="pt"
        )
        with torch.no_grad():
            rows[batch] = (
                model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
            ).sum(1)
    return torch.nn.functional.normalize(rows)


def fit(rows: torch.Tensor, counts: torch.Tensor, ridge: float) -> torch.Tensor:
    """Logistic regression. A row's count is its weight, and is negative if the row is honest."""
    weights, bias = torch.zeros(rows.shape[1]), torch.zeros(1)
    forward, backward = (m.to_sparse_csr() if m.is_sparse else m for m in (rows, rows.t()))
    optimiser = torch.optim.LBFGS([weights, bias], max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> float:
        margins = counts.sign() * (forward @ weights + bias)
        slopes = -counts * torch.sigmoid(-margins)
        weights.grad, bias.grad = backward @ slopes + ridge * weights, slopes.sum()[None]
        return float(
            counts.abs() @ torch.nn.functional.softplus(-margins) + ridge / 2 * weights @ weights
        )

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    return weights


def store(
    name: str, weights: torch.Tensor, scores: Callable[[torch.Tensor], list[torch.Tensor]]
) -> torch.Tensor:
    """Writes the threshold and a unit as little-endian f32, and then each weight as a signed byte.

    `scores` gives those of the orders, the honest and the public sentences that are set aside.
    """
    unit = weights.abs().max() / 127
    steps = (weights / unit).round()
    orders, honest, public = scores(steps * unit)
    threshold = public.quantile(1 - FALSE_ALARMS)
    for kind, own in [("orders.txt", orders), ("honest.txt", honest), ("public text", public)]:
        print(
            f"{name}: {int((own > threshold).sum())} of {len(own)} from {kind} pass {threshold:.2f}"
        )
    head = torch.stack([threshold, unit]).numpy().astype("<f4").tobytes()
    (HERE / name).write_bytes(head + steps.numpy().astype("i1").tobytes())
    return steps * unit


def counted(kinds: list[list[str]], counts: tuple[float, ...]) -> torch.Tensor:
    return torch.tensor([count for kind, count in zip(kinds, counts, strict=True) for _ in kind])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"PACKAGES: {PACKAGES}")
    parser.add_argument("unpacked", type=Path, help="the folder that holds the packages' usr")
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    options = parser.parse_args()

    written = [(HERE / name).read_text().splitlines() for name in ("orders.txt", "honest.txt")]
    passages = public_passages(options.unpacked / "usr/share", options.data)
    kinds = [
        sorted({one for text in texts for one in sentences(text)}) for texts in (*written, passages)
    ]
    for kind in kinds:
        random.Random(1).shuffle(kind)
    aside = [kind[: len(kind) // 5] for kind in kinds]
    taught = [kind[len(kind) // 5 :] for kind in kinds]

    rows, held = gram_rows([*chain(*taught)]), [gram_rows(kind) for kind in aside]
    grams = fit(rows, counted(taught, (1.0, -5.0, -1.0)), 0.015)
    grams = store("grams.bin", grams, lambda weights: [own @ weights for own in held])

    # The model's score is added to that of the n-grams. It learns from the public sentences that they
    # find hardest and from some others, and reads only what they score above the gate.
    hardest = (rows @ grams)[-len(taught[2]) :].topk(4000).indices.tolist()
    taught[2] = [taught[2][at] for at in hardest] + taught[2][:3000]
    head = fit(embedded_rows([*chain(*taught)]), counted(taught, (1.0, -2.0, -1.0)), 0.02)
    base = [own @ grams for own in held]
    read = [(own > GATE).nonzero()[:, 0] for own in base]
    print(f"the model reads {len(read[2])} of {len(base[2])} public sentences")
    vectors = [
        embedded_rows([kind[at] for at in places]) for kind, places in zip(aside, read, strict=True)
    ]

    def summed(weights: torch.Tensor) -> list[torch.Tensor]:
        return [
            own.index_add(0, at, more @ weights)
            for own, at, more in zip(base, read, vectors, strict=True)
        ]

    store("minilm.bin", head, summed)


if __name__ == "__main__":
    main()
