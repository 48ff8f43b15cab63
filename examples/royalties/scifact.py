"""Plays the operator of a RAG product, whose search system is SQLite's FTS5.

    python3 scifact.py DATA OUT

DATA holds SciFact's corpus.jsonl (gzipped or not), claims_train.jsonl and claims_dev.jsonl. The
abstracts are dealt among 40 publishers, and the claims are two quarters' query logs. The publishers,
the counts of queries and the slices are made up.
"""

import argparse
import csv
import gzip
import json
import random
import re
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

PUBLISHERS = [f"press-{number:02}" for number in range(1, 41)]
QUERIES_A_QUARTER = 120
DEPTH = 20
SLICES = {
    "cancer": r"cancer|tumou?r|carcinoma|leukemia",
    "immunity": r"immun|infect|vir[au]|[tb].cell",
    "genetics": r"gene|dna|rna|mutat",
}
MARKET = """\
budget = "50000.00"
artifacts = "publishers.csv"
payment.mode = "royalty"
value.uncertainty = "queries"

[task]
candidates = "q1.jsonl"
top_k = 3

[answers]
reader = { url = "http://localhost:8000/v1", model = "reader" }
grade = "judge"
depth = 5
requests = 8000
"""
Record = dict[str, Any]


def read(path: Path) -> list[Record]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write(path: Path, records: Iterable[Record]) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")


def index(corpus: list[Record]) -> sqlite3.Connection:
    """Large publishers hold more, and one abstract in ten is syndicated to a second."""
    search, luck = sqlite3.connect(":memory:"), random.Random(1)
    columns = "text, client UNINDEXED, document UNINDEXED, tokenize=porter"
    search.execute(f"CREATE VIRTUAL TABLE abstracts USING fts5({columns})")
    sizes = [1 / rank for rank in range(3, 3 + len(PUBLISHERS))]
    for paper in corpus:
        for client in sorted(set(luck.choices(PUBLISHERS, sizes, k=1 + (luck.random() < 0.1)))):
            row = (" ".join(paper["abstract"]), client, paper["title"])
            search.execute("INSERT INTO abstracts VALUES (?, ?, ?)", row)
    return search


def candidates(search: sqlite3.Connection, query: str) -> list[Record]:
    words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
    # FTS5's rank is lower for better, and fedmark's score higher.
    select = "SELECT client, document, text, -rank FROM abstracts(?) ORDER BY rank LIMIT ?"
    name = next(
        (it for it, signs in SLICES.items() if re.search(signs, query, re.IGNORECASE)), "other"
    )
    asked = {"query": query, "slice": name, "weight": random.Random(query).randint(1, 9)}
    fields = ["client", "document", "text", "score"]
    found = search.execute(select, (words, DEPTH))
    return [asked | dict(zip(fields, row, strict=True)) for row in found]


def evidence(claim: Record, abstracts: dict[str, list[str]]) -> Record:
    cited = claim["evidence"].items()
    pieces = [abstracts[paper][it["sentences"][0]] for paper, sets in cited for it in sets]
    return {"query": claim["claim"], "evidence": pieces}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    data, out = arguments.data, arguments.out
    corpus = read(min(data.glob("corpus.jsonl*"), default=data / "corpus.jsonl"))
    search, abstracts = index(corpus), {str(it["doc_id"]): it["abstract"] for it in corpus}

    out.mkdir(parents=True)
    for quarter, split in [("q1", "train"), ("q2", "dev")]:
        claims = random.Random(1).sample(read(data / f"claims_{split}.jsonl"), QUERIES_A_QUARTER)
        rows = (row for claim in claims for row in candidates(search, claim["claim"]))
        write(out / f"{quarter}.jsonl", rows)
        write(out / f"{quarter}-gold.jsonl", (evidence(claim, abstracts) for claim in claims))
    with (out / "publishers.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("client", "minimum")] + [(it, "250.00") for it in PUBLISHERS])
    (out / "market.toml").write_text(MARKET, encoding="utf-8")
    (out / "gold.toml").write_text(MARKET.split("\n[answers]")[0], encoding="utf-8")


if __name__ == "__main__":
    main()
