"""Writes the benchmark's Parquet files, and times pyarrow on one.

Usage: tables.py write FOLDER ROWS | tables.py read FILE
"""

import json
import os
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

TABLE_BATCH, TOKENS_BATCH = 1024, 32
GROUP_ROWS = 100_000


def table_of(rows: int) -> pa.Table:
    rng = np.random.default_rng(1)
    # Multiples of 2^-20, so that their sum is the same in any order.
    columns = {f"x{at}": rng.integers(1 << 20, size=rows).astype(np.float32) / (1 << 20) for at in range(18)}
    words = {name: pa.array([f"{name} {at}" for at in range(count)]) for name, count in [("region", 8), ("shop", 500)]}
    return pa.table({**columns, **{name: own.take(rng.integers(len(own), size=rows)) for name, own in words.items()}})


def tokens_of(rows: int) -> pa.Table:
    rng = np.random.default_rng(2)
    offsets = np.concatenate([[0], np.cumsum(rng.integers(256, 768, size=rows))]).astype(np.int32)
    return pa.table(
        {"tokens": pa.ListArray.from_arrays(offsets, rng.integers(50_000, size=offsets[-1], dtype=np.int32))}
    )


def read(path: str) -> tuple[int, float]:
    """The number of rows, and the sum of one column or of the first of each list."""
    count, total, is_tokens = 0, 0.0, "tokens" in os.path.basename(path)
    for batch in pq.ParquetFile(path).iter_batches(TOKENS_BATCH if is_tokens else TABLE_BATCH, use_threads=False):
        if is_tokens:
            lists = batch.column(0)
            lengths = np.diff(lists.offsets.to_numpy())
            padded = np.zeros((len(lists), lengths.max()), np.int32)
            padded[np.arange(padded.shape[1]) < lengths[:, None]] = lists.flatten().to_numpy()
            added = padded[:, 0]
        else:
            arrays = [column.to_numpy(zero_copy_only=False) for column in batch.columns]
            added = arrays[3]
        count, total = count + len(added), total + float(added.sum(dtype=np.float64))
    return count, total


def write(folder: str, rows: int) -> None:
    os.makedirs(folder, exist_ok=True)
    table = table_of(rows)
    tenth = table.slice(0, rows // 10)
    files = [
        ("table", table, GROUP_ROWS),
        ("table-tenth", tenth, GROUP_ROWS),
        ("group", table, rows),
        ("group-tenth", tenth, rows),
    ]
    for name, content, group_rows in [*files, ("tokens", tokens_of(rows // 50), 6000)]:
        path = f"{folder}/{name}.parquet"
        pq.write_table(content, path, row_group_size=group_rows)
        footer = pq.read_metadata(path)
        groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
        sizes = {
            column: sum(group.column(at).total_compressed_size for group in groups)
            for at, column in enumerate(content.column_names)
        }
        with open(f"{path}.json", "w") as facts:
            json.dump({"sum": read(path)[1], "bytes": sizes}, facts)


def measure(path: str) -> None:
    pa.set_cpu_count(1)
    read(path)
    wall, cpu = time.perf_counter(), time.process_time()
    count, total = read(path)
    print(json.dumps({"rate": count / max(time.perf_counter() - wall, time.process_time() - cpu), "sum": total}))


if sys.argv[1] == "write":
    write(sys.argv[2], int(sys.argv[3]))
else:
    measure(sys.argv[2])
