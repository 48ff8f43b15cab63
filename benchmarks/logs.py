"""Crediting logged answers with no reader: how well it finds their sources, and what a long log takes.

DATA holds SciFact's corpus.jsonl.gz and claims_dev.jsonl.
"""

import argparse
import gzip
import json
import os
import random
import re
import sqlite3
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

from market_scale import measure

SHOWN, PUBLISHERS = 5, 1000
TERMS = 'budget = "100000.00"\npayment.mode = "royalty"\ntask.candidates = "log.jsonl"\n'


def accuracy(program: str, folder: Path, claims: list[Any], texts: dict[int, str]) -> None:
    """Each claim that an abstract supports is an answer, shown with it and its nearest four rivals."""
    search = sqlite3.connect(":memory:")
    search.execute("CREATE VIRTUAL TABLE abstracts USING fts5(text, tokenize=porter)")
    search.executemany("INSERT INTO abstracts(rowid, text) VALUES (?, ?)", texts.items())
    rows, firsts = [], 0
    for claim in claims:
        labels = {int(key): own[0]["label"] for key, own in claim["evidence"].items()}
        if list(labels.values()) != ["SUPPORT"]:
            continue
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", claim["claim"]))
        order = "SELECT rowid FROM abstracts WHERE abstracts MATCH ? ORDER BY rank LIMIT ?"
        found = [key for (key,) in search.execute(order, (words, SHOWN))]
        firsts += found[0] in labels
        shown = [*labels, *(key for key in found if key not in labels)][:SHOWN]
        contexts = [
            {"client": "source" if key in labels else "rival", "text": texts[key]} for key in shown
        ]
        rows.append({"query": "What is known?", "response": claim["claim"], "contexts": contexts})
    # The two clients hold the same abstracts for different claims, so each claim is settled alone.
    shares = []
    for row in rows:
        (folder / "log.jsonl").write_text(json.dumps(row))
        command = [program, "run", str(folder), "--preview", "--json", "--out", str(folder / "p")]
        result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        values = {own["id"]: own["value"] for own in result["clients"]}
        shares.append((values["source"], sum(values.values())))
    mine, supported = map(sum, zip(*shares, strict=True))
    print(
        f"{len(rows)} answers, {supported / len(rows):.0%} supported. The source gets "
        f"{mine / supported:.0%} of the credit, and BM25 ranks it first for {firsts / len(rows):.0%}."
    )


def write_log(path: Path, sentences: list[str], queries: int, is_distinct: bool) -> None:
    luck = random.Random(1)
    with path.open("w") as log:
        for number in range(queries):
            shown = [luck.randrange(len(sentences)) for _ in range(SHOWN)]
            tail = f" ({number})" if is_distinct else ""
            row = {
                "user_input": f"Question {number}?",
                "response": sentences[shown[0]],
                "retrieved_contexts": [sentences[at] + tail for at in shown],
                "retrieved_context_ids": [
                    f"https://p{at % PUBLISHERS}.example/{at}" for at in shown
                ],
            }
            log.write(json.dumps(row) + "\n")


def scale(program: str, folder: Path, sentences: list[str], queries: int) -> None:
    """The log goes through a pipe, so that it takes no room on disk."""
    rows = "".join(f"p{number}.example,p{number}\n" for number in range(PUBLISHERS))
    (folder / "sources.csv").write_text("prefix,client\n" + rows)
    (folder / "log.jsonl").unlink()
    os.mkfifo(folder / "log.jsonl")
    print("| Passages | CPU seconds | Peak MiB |\n|---|---|---|")
    for is_distinct in (False, True):
        arguments = (folder / "log.jsonl", sentences, queries, is_distinct)
        threading.Thread(target=write_log, args=arguments, daemon=True).start()
        sources, out = f"log.sources={folder / 'sources.csv'}", folder / f"round-{is_distinct}"
        cost = measure(program, "run", folder, sources, "--out", out)
        passages = SHOWN * queries if is_distinct else len(sentences)
        print(f"| {passages:,} | {cost.cpu_seconds:.0f} | {cost.peak_mib:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fedmark", default="target/release/fedmark")
    parser.add_argument("--queries", type=int, default=10_000_000)
    options = parser.parse_args()
    with gzip.open(options.data / "corpus.jsonl.gz", "rt") as lines:
        abstracts = {row["doc_id"]: row["abstract"] for row in map(json.loads, lines)}
    claims = list(map(json.loads, (options.data / "claims_dev.jsonl").read_text().splitlines()))
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "market.toml").write_text(TERMS)
        texts = {key: " ".join(own) for key, own in abstracts.items()}
        accuracy(options.fedmark, Path(scratch), claims, texts)
        sentences = [sentence for own in abstracts.values() for sentence in own]
        scale(options.fedmark, Path(scratch), sentences, options.queries)


if __name__ == "__main__":
    main()
