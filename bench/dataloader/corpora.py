"""Writes what bench/workloads/dataloader.mjs reads. Usage: corpora.py FOLDER PHOTOS SCALE"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import webdataset
from pyarrow import csv, parquet

PARTS = 8
IMAGES, DOCUMENTS, ROWS = 500, 6000, 50_000  # In each part.


def write_images(folder: Path, part: int, photos: list[Path], count: int) -> None:
    with webdataset.TarWriter(str(folder / f"{part}.tar")) as shard:
        for key in range(part * count, (part + 1) * count):
            photo, label = photos[key % len(photos)], key % 10
            (folder / f"images/{label}").mkdir(parents=True, exist_ok=True)
            shutil.copyfile(photo, folder / f"images/{label}/{key:05}.jpg")
            shard.write({"__key__": f"{key:05}", "jpg": photo.read_bytes(), "cls": label})


def write_tokens(folder: Path, part: int, random: np.random.Generator, count: int) -> None:
    lengths = np.clip(random.lognormal(np.log(200), 0.9, count), 1, 4096).astype(int)
    lists = [random.integers(1, 50_000, length, np.int32) for length in lengths]
    lines = (json.dumps({"tokens": own.tolist()}, separators=(",", ":")) + "\n" for own in lists)
    (folder / f"tokens-{part}.jsonl").write_text("".join(lines))
    parquet.write_table(pa.table({"tokens": lists}), folder / f"tokens-{part}.parquet")


def write_table(folder: Path, part: int, random: np.random.Generator, count: int) -> None:
    numbers = random.normal(0, 10, (20, count)).round(5).astype(np.float32)
    texts = {
        "region": random.choice(["north", "east", "south", "west"], count),
        "customer": [f"customer-{own}" for own in random.integers(0, 10**6, count)],
    }
    table = pa.table({f"x{at}": column for at, column in enumerate(numbers)} | texts)
    csv.write_csv(table, folder / f"table-{part}.csv", csv.WriteOptions(quoting_style="none"))
    parquet.write_table(table, folder / f"table-{part}.parquet")


def write(folder: Path, photos: list[Path], scale: float) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for part in range(PARTS):
        random = np.random.default_rng(part)
        write_images(folder, part, photos, round(IMAGES * scale))
        write_tokens(folder, part, random, round(DOCUMENTS * scale))
        write_table(folder, part, random, round(ROWS * scale))


write(Path(sys.argv[1]), sorted(Path(sys.argv[2]).rglob("*.jpg")), float(sys.argv[3]))
