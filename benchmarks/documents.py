"""A market of real documentation, from its files as they are and as LangChain's splitter cuts them.

It needs peers/rag-requirements.txt. The sellers are the folders in DOCS, which `.ci/run` fills with
Debian's packages, and the Markdown files of the twelve crates in Cargo.lock that have the most.

Other libraries than ours extract the text that the queries and the baseline come from. A query's
evidence is a random sentence. Its words are three of that sentence's, and three from the rest of its
paragraph, so that it neither quotes its answer nor knows of headings.
"""

import argparse
import gzip
import io
import json
import logging
import random
import re
import shutil
import statistics
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from bs4 import BeautifulSoup
from langchain_text_splitters import RecursiveCharacterTextSplitter
from pypdf import PdfReader

Run = tuple[float, int, int, int]
CRATES, QUERIES_EACH = 12, 20
SKIPPED = re.compile(r"(^|/)\.|CHANGE", re.IGNORECASE)  # Hidden files, and lists of changes.
WORD = re.compile(r"\w+")
SENTENCE = re.compile(r"(?<=[.!?] )[A-Z][a-z]*(?:,? [A-Za-z]+){7,30}\.(?= |$)")


def load(path: Path) -> tuple[str, list[str]]:
    """A file's text as LangChain's loaders give it, and its paragraphs."""
    data, kind = path.read_bytes(), Path(path.name.removesuffix(".gz")).suffix
    data = gzip.decompress(data) if path.suffix == ".gz" else data
    if kind == ".html":
        page = BeautifulSoup(data, "html.parser")
        return page.get_text(), [p.get_text() for p in page.find_all("p") if not p.find("p")]
    if kind == ".pdf":
        pages = [page.extract_text() for page in PdfReader(io.BytesIO(data)).pages]
        return "\n\n".join(pages), [part for page in pages for part in re.split(r"(?<=\.)\n", page)]
    text = data.decode(errors="replace") if kind in (".md", ".txt", ".rst") else ""
    return text, text.split("\n\n")


def query(paragraph: str, counts: Counter[str], luck: random.Random) -> dict[str, object] | None:
    text = ". " + " ".join(paragraph.split())
    if not (sentences := SENTENCE.findall(text)):
        return None
    evidence = luck.choice(sentences)
    sides = [re.findall(r"\b[a-z]{4,}\b", side) for side in (evidence, text.replace(evidence, ""))]
    # pypdf sometimes runs words together, which gives words that occur once.
    if min(map(len, sides)) < 3 or min(counts[word] for word in WORD.findall(evidence)) < 2:
        return None
    words = [word for side in sides for word in luck.sample(side, 3)]
    return {"query": " ".join(words), "evidence": [evidence]}


def gather(docs: Path, sellers: Path) -> None:
    shutil.copytree(docs, sellers, symlinks=True)
    listing = subprocess.check_output(["cargo", "metadata", "--locked", "--format-version", "1"])
    crates = {
        own["name"]: Path(own["manifest_path"]).parent
        for own in json.loads(listing)["packages"]
        if own["source"]
    }
    pages = {
        name: [
            path for path in root.rglob("*.md") if not SKIPPED.search(str(path.relative_to(root)))
        ]
        for name, root in crates.items()
    }
    for name in sorted(pages, key=lambda n: -sum(p.stat().st_size for p in pages[n]))[:CRATES]:
        for page in pages[name]:
            copy = sellers / name / page.relative_to(crates[name])
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(page, copy)


def settle(program: Path, market: Path, suffix: str, *settings: str) -> Run:
    """The share of queries answered, the passages, and the evidence that is unmatched or withheld."""
    names = sorted(own.name for own in (market / "sellers").iterdir() if own.is_dir())
    rows = "".join(f"{name},sellers/{name}{suffix},0\n" for name in names)
    (market / "artifacts.csv").write_text("client,path,cost\n" + rows)
    with tempfile.TemporaryDirectory() as out:
        command = [str(program), "run", str(market), *settings, "--json", "--out", f"{out}/round"]
        result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    passages = sum(client["passages"] for client in result["clients"])
    withheld = sum(own.startswith("only a withheld passage") for own in result["warnings"])
    unmatched = sum(own.startswith("no passage holds") for own in result["warnings"])
    return 100 * result["quality"]["all"], passages, unmatched, withheld


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("docs", type=Path)
    parser.add_argument("market", type=Path, help="a new folder, in which the market is made")
    parser.add_argument("--program", type=Path, default=Path("target/release/fedmark"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()
    market, sellers = arguments.market, arguments.market / "sellers"
    logging.disable(logging.WARNING)
    gather(arguments.docs, sellers)
    terms = 'budget = "10000.00"\nartifacts = "artifacts.csv"\ntask.queries = "queries.jsonl"\n'
    (market / "market.toml").write_text(terms)

    paragraphs: dict[str, list[str]] = {}
    for seller in sorted(sellers.iterdir()):
        paths = [own for own in sorted(seller.rglob("*")) if own.is_file() and not own.is_symlink()]
        loaded = [load(path) for path in paths]
        paragraphs[seller.name] = [part for _, parts in loaded for part in parts]
        for size in (1000, 4000):
            splitter = RecursiveCharacterTextSplitter(chunk_size=size, chunk_overlap=200)
            chunks = [chunk for text, _ in loaded for chunk in splitter.split_text(text)]
            lines = "".join(json.dumps({"text": chunk}) + "\n" for chunk in chunks)
            (sellers / f"{seller.name}.{size}.jsonl").write_text(lines)

    sides = {
        "Ours, as the files are": ("",),
        "LangChain, 1,000 characters": (".1000.jsonl",),
        "Ours, 4,000 characters": ("", "task.passage_size=4000"),
        "LangChain, 4,000 characters": (".4000.jsonl",),
    }
    runs: dict[str, list[Run]] = {name: [] for name in sides}
    for seed in arguments.seeds:
        luck, queries = random.Random(seed), []
        for parts in paragraphs.values():
            counts = Counter(word for part in parts for word in WORD.findall(part))
            found = [own for part in parts if (own := query(part, counts, luck))]
            queries += luck.sample(found, min(len(found), QUERIES_EACH))
        (market / "queries.jsonl").write_text("".join(json.dumps(own) + "\n" for own in queries))
        for name, side in sides.items():
            runs[name].append(settle(arguments.program, market, *side))

    print(f"{len(paragraphs)} sellers, and {len(queries)} queries a seed.\n")
    print(
        "| Cut | Passages | Answered, mean (range) | Unmatched | Withheld |\n|---|---|---|---|---|"
    )
    for name, found_runs in runs.items():
        shares, passages, unmatched, withheld = zip(*found_runs, strict=True)
        answered = f"{statistics.mean(shares):.1f}% ({min(shares):.1f} to {max(shares):.1f})"
        print(f"| {name} | {passages[0]:,} | {answered} | {sum(unmatched)} | {sum(withheld)} |")


if __name__ == "__main__":
    main()
