"""Saves the same rows into a folder, in each way that pandas and pyarrow do."""

import json
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

TEXTS = ["4", "it's", 'a "b"', "' and \"", "a\\b\n\tc", "Zoë\xa0\u200b😀", "], [", "long " * 30]
ROWS = [
    {
        "evidence": texts,
        "messages": [{"role": "user", "content": text, "name": None} for text in texts],
    }
    for texts in (TEXTS, TEXTS[:1], []) * 50
]


def thrift(size: int) -> bytes:
    """A size of 1 to 127 MiB, as a Parquet footer holds it."""
    return bytes((2 * size >> 7 * i & 127) | (128 if i < 3 else 0) for i in range(4))


def write_liar(path: Path, codec: str) -> None:
    """A small file that holds more than 1 GiB, and claims an eighth of that."""
    part = pa.table({"evidence": ["a" * (8 << 20)]})
    with pq.ParquetWriter(path, part.schema, compression=codec, compression_level=1) as writer:
        for _ in range(129):
            writer.write_table(part)
    size = pq.read_metadata(path).row_group(0).total_byte_size
    path.write_bytes(path.read_bytes().replace(thrift(size), thrift(1 << 20)))
    assert pq.read_metadata(path).row_group(0).total_byte_size == 1 << 20


def main(folder: Path) -> None:
    (folder / "clean.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    frame = pd.DataFrame(ROWS)
    frame.to_csv(folder / "lists.csv")
    frame.map(str).to_parquet(folder / "strings.parquet")
    for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]:
        for version in ["1.0", "2.0"]:
            path, table = folder / f"{codec}-{version}.parquet", pa.Table.from_pylist(ROWS)
            pq.write_table(table, path, compression=codec, data_page_version=version)
    # A list comes back from Parquet as a numpy array, which prints without commas.
    arrays = pd.read_parquet(folder / "none-1.0.parquet")
    arrays.to_csv(folder / "arrays.csv", index=False)
    arrays.to_csv(folder / "arrays.tsv", index=False, sep="\t")

    noon = pd.Series(pd.to_datetime(["2026-10-01 12:00"]))
    times = {unit: noon.dt.as_unit(unit) for unit in ["ms", "us", "ns"]}
    pd.DataFrame(times | {"utc": times["us"].dt.tz_localize("UTC")}).to_parquet(
        folder / "times.parquet"
    )

    for codec in ["gzip", "brotli", "zstd"]:
        write_liar(folder / f"liar-{codec}.parquet", codec)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
