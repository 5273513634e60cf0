"""Writes tables with pyarrow, and says what pyarrow reads in them, in the form of `canonical` in helpers.mjs.

Usage: oracle.py write FOLDER | oracle.py read PATH...
"""

import datetime
import decimal
import json
import math
import os
import random
import sys

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.feather as feather
import pyarrow.parquet as pq

T = pa.types


def dtype_of(kind):
    """That of a list's NDArray, or None for a plain array."""
    if T.is_dictionary(kind):
        return dtype_of(kind.value_type)
    if T.is_boolean(kind):
        return "bool"
    if T.is_integer(kind):
        return str(kind)
    if T.is_floating(kind):
        return f"float{kind.bit_width}"
    if T.is_decimal(kind):
        return "float64" if kind.precision <= 15 else None
    if T.is_temporal(kind):
        return "int32" if T.is_date(kind) or T.is_time32(kind) else "int64"
    return None


def number(value):
    return value if math.isfinite(value) else f"number {value}"


def canonical(scalar):
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if T.is_dictionary(kind) or isinstance(kind, pa.BaseExtensionType):
        return canonical(scalar.value)
    if T.is_struct(kind):
        return {field.name: canonical(scalar[at]) for at, field in enumerate(kind)}
    if T.is_map(kind):
        pairs = [[canonical(pair[0]), canonical(pair[1])] for pair in scalar.values]
        return dict(pairs) if T.is_string(kind.key_type) else pairs
    if T.is_nested(kind):
        items, dtype = [canonical(item) for item in scalar.values], dtype_of(kind.value_type)
        return {dtype: items} if dtype and None not in items else items
    if T.is_date64(kind):
        return scalar.value // 86_400_000
    value = scalar.value if T.is_temporal(kind) else scalar.as_py()
    if T.is_decimal(kind):
        return float(value) if kind.precision <= 15 else f"{value:f}"
    if isinstance(value, bytes):
        return {"uint8": list(value)}
    if dtype_of(kind) in ("int64", "uint64"):
        return f"bigint {value}"
    return number(float(value)) if T.is_floating(kind) else value


def rows_in(path):
    if os.path.isdir(path):
        table = ds.dataset(path, partitioning="hive").to_table()
    elif path.endswith(".parquet"):
        table = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()
    else:
        table = (pa.ipc.open_stream if path.endswith(".arrows") else pa.ipc.open_file)(path).read_all()
    columns = [[canonical(scalar) for scalar in column] for column in table.columns]
    return [dict(zip(table.column_names, row)) for row in zip(*columns)]


def draw(kind, rng, nulls):
    """A value of any type, with nulls at every depth."""
    if T.is_null(kind) or rng.random() < nulls:
        return None
    if T.is_dictionary(kind):
        return rng.choice(["\ufeffnorth", "south", "öst", ""])
    if T.is_struct(kind):
        return {field.name: draw(field.type, rng, nulls) for field in kind}
    if T.is_map(kind):
        keys = ["a", "__proto__", "c d"] if T.is_string(kind.key_type) else [3, 1, 2]
        return [(key, draw(kind.item_type, rng, nulls)) for key in keys[: rng.randrange(4)]]
    if T.is_nested(kind):
        length = kind.list_size if T.is_fixed_size_list(kind) else rng.choice([0, 1, 2, 3, 9])
        return [draw(kind.value_type, rng, nulls) for _ in range(length)]
    if T.is_boolean(kind):
        return rng.random() < 0.5
    if T.is_integer(kind):
        limits = np.iinfo(str(kind))
        return rng.choice([limits.min, limits.max, rng.randint(limits.min, limits.max), 7])
    if T.is_floating(kind):
        return np.dtype(f"float{kind.bit_width}").type(rng.choice([rng.uniform(-9, 9), 0.5, math.nan, -math.inf]))
    if T.is_decimal(kind):
        most = 10 ** rng.randint(1, kind.precision) - 1
        return decimal.Decimal(f"{rng.randint(-most, most)}e-{kind.scale}")
    if T.is_date(kind):
        return datetime.date(1900, 1, 1) + datetime.timedelta(rng.randrange(80_000))
    if T.is_time(kind):
        return rng.randrange(86_400)
    if T.is_temporal(kind):
        return rng.randint(-(10**9), 10**9) * (10**9 + 1 if kind.unit == "ns" else 1)
    if T.is_fixed_size_binary(kind):
        return rng.randbytes(kind.byte_width)
    if "binary" in str(kind):
        return rng.randbytes(rng.randrange(20))
    return "".join(rng.choices("ab é😀\ufeff\ufffd", k=rng.randrange(16)))


POINT = pa.struct({"x": pa.float32(), "tag": pa.string()})
TYPES = {
    **{
        name: getattr(pa, name)()
        for name in ["null", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
    },
    **{
        name: getattr(pa, name)()
        for name in ["float16", "float32", "float64", "string", "large_string", "binary", "date32", "date64"]
    },
    "bool": pa.bool_(),
    "string_view": pa.string_view(),
    "fixed": pa.binary(3),
    "price": pa.decimal128(9, 2),
    "wide price": pa.decimal128(38, 10),
    "count": pa.decimal128(18, 0),
    **{f"at {unit}": pa.timestamp(unit, "UTC") for unit in ["s", "ms", "us", "ns"]},
    "clock": pa.time32("ms"),
    "fine clock": pa.time64("us"),
    "took": pa.duration("us"),
    "region": pa.dictionary(pa.int8(), pa.string()),
    **{
        f"{name}s": pa.list_(getattr(pa, name)())
        for name in ["uint8", "int16", "int32", "int64", "uint32", "float16", "float32", "string", "binary"]
    },
    "bools": pa.large_list(pa.bool_()),
    "prices": pa.list_(pa.decimal128(5, 1)),
    "matrix": pa.list_(pa.list_(pa.float64())),
    "point": POINT,
    "points": pa.list_(POINT),
    "image": pa.struct({"bytes": pa.binary(), "path": pa.string()}),
    "deep": pa.struct({"inner": pa.struct({"ids": pa.list_(pa.int32()), "at": POINT})}),
    "by name": pa.map_(pa.string(), pa.list_(pa.int32())),
    "by number": pa.map_(pa.int32(), POINT),
    "__proto__": pa.int32(),
}
ROWS = 120


def table_of(seed, nulls):
    rng = random.Random(seed)
    types = TYPES if nulls else {**TYPES, "embedding": pa.list_(pa.float32(), 4)}
    return pa.table(
        {name: pa.array([draw(kind, rng, nulls) for _ in range(ROWS)], kind) for name, kind in types.items()}
    )


def write_arrow(path, table, compression=None, **options):
    new = pa.ipc.new_stream if path.endswith(".arrows") else pa.ipc.new_file
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression, **options)) as writer:
        writer.write_table(table, max_chunksize=50)


def write_kinds(folder):
    sparse, dense = table_of(1, 0.2), table_of(2, 0)
    small_pages = {"data_page_size": 64, "write_batch_size": 7, "row_group_size": 70}
    for at, codec in enumerate(["none", "snappy", "gzip", "brotli", "zstd", "lz4"]):
        for version in ["1.0", "2.0"]:
            options = {"compression": codec, "data_page_version": version, "write_page_checksum": at % 2 == 0}
            table = sparse if (at % 2 == 0) == (version == "1.0") else dense
            pq.write_table(
                table, f"{folder}/{codec}-{version}.parquet", use_dictionary=at % 3 > 0, **options, **small_pages
            )
    pq.write_table(dense, f"{folder}/defaults.parquet")
    pq.write_table(sparse, f"{folder}/dictionary-outgrown.parquet", dictionary_pagesize_limit=40, **small_pages)
    pq.write_table(sparse, f"{folder}/older.parquet", store_decimal_as_integer=True, use_compliant_nested_type=False)
    pq.write_table(sparse.select(["at ms", "at us"]), f"{folder}/int96.parquet", use_deprecated_int96_timestamps=True)
    required = dense.select(["int32", "string", "int32s", "point"])
    pq.write_table(
        required.cast(pa.schema([field.with_nullable(False) for field in required.schema])),
        f"{folder}/required.parquet",
    )
    encodings = {
        **dict.fromkeys(["int32", "int64", "uint32", "uint64", "int32s.list.element"], "DELTA_BINARY_PACKED"),
        **dict.fromkeys(["float16", "float32", "float64", "int16", "price", "at us"], "BYTE_STREAM_SPLIT"),
        **dict.fromkeys(["string", "fixed"], "DELTA_BYTE_ARRAY"),
        **dict.fromkeys(["binary", "large_string"], "DELTA_LENGTH_BYTE_ARRAY"),
        "bool": "RLE",
    }
    pq.write_table(
        sparse, f"{folder}/encodings.parquet", use_dictionary=False, column_encoding=encodings, **small_pages
    )
    pq.write_table(dense.slice(0, 0), f"{folder}/empty.parquet")
    for name, table in [("sparse", sparse), ("dense", dense)]:
        write_arrow(f"{folder}/{name}.arrow", table)
        write_arrow(f"{folder}/{name}.arrows", table.slice(3))
    write_arrow(f"{folder}/zstd.arrows", sparse, "zstd")
    feather.write_feather(dense, f"{folder}/lz4.feather")
    write_arrow(f"{folder}/empty.arrows", dense.slice(0, 0))
    for name, words in [("replaced", ["ab", "ca", "d"]), ("grown", ["ab", "abc", "abcd"])]:
        # Each batch is large enough to be a split of its own.
        pad = pa.array([bytes(1_500_000)] * 2)
        batches = [
            pa.table({"word": pa.DictionaryArray.from_arrays([len(own) - 1, 0], list(own)), "pad": pad})
            for own in words
        ]
        write_arrow(f"{folder}/../{name}.arrows", pa.concat_tables(batches), emit_dictionary_deltas=True)


def sales(start, stop):
    ids = range(start, stop)
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "price": pa.array(
                [None if id % 50 == 7 else math.nan if id % 50 == 9 else id / 4 for id in ids], pa.float32()
            ),
            "region": [["east", "north", "west"][id // 100 % 3] for id in ids],
            "day": pa.array(
                [datetime.datetime(2026, 1, 1) + datetime.timedelta(id // 10) for id in ids], pa.timestamp("us")
            ),
            "user": [{"age": float(id // 20), "vip": id % 2 == 0} for id in ids],
            "tokens": pa.array([list(range(id % 7)) for id in ids], pa.list_(pa.int32())),
        }
    )


def write(folder):
    os.makedirs(f"{folder}/kinds")
    write_kinds(f"{folder}/kinds")
    pq.write_table(sales(0, 1000), f"{folder}/sales.parquet", row_group_size=100, write_page_checksum=True)
    write_arrow(f"{folder}/sales.arrow", sales(0, 1000))
    more = sales(1000, 1100)
    pq.write_table(more.select(more.column_names[::-1]), f"{folder}/reversed.parquet")
    pq.write_table(more.drop_columns("day"), f"{folder}/fewer.parquet")
    pq.write_table(more.set_column(0, "id", more["id"].cast(pa.string())), f"{folder}/text-ids.parquet")
    parted = pa.table(
        {
            "n": pa.array(range(60), pa.int32()),
            "year": [2024 + n % 2 for n in range(60)],
            "shop": [["a/b", "c d", None][n % 3] for n in range(60)],
        }
    )
    pq.write_to_dataset(parted, f"{folder}/hive", ["year", "shop"])
    os.makedirs(f"{folder}/seed=1/lr=0.1")
    pq.write_table(pa.table({"seed": [1.0, 2.0, 3.0]}), f"{folder}/seed=1/lr=0.1/run.parquet")
    words = pa.array([f"word {n:020}" for n in range(300_000)])
    coded = pa.DictionaryArray.from_arrays(pa.array(np.arange(2_000_000) % len(words), pa.int64()), words)
    feather.write_feather(
        pa.table({"word": coded, "n": np.arange(len(coded)) % 2 == 0}), f"{folder}/words.arrow", "uncompressed"
    )
    pq.write_table(
        pa.table({"n": np.arange(1000.0), "image": [bytes([n % 256]) * 1000 for n in range(1000)]}),
        f"{folder}/images.parquet",
        use_dictionary=False,
    )
    offsets = np.cumsum(np.arange(8001) * 37 % 400)
    lists = pa.ListArray.from_arrays(offsets, np.arange(offsets[-1], dtype=np.int32))
    pq.write_table(pa.table({"tokens": lists}), f"{folder}/long-lists.parquet", data_page_size=300_000)
    ids = np.arange(30_000)
    rows = pa.table(
        {"id": ids * 1.0, "label": ids // 600 * 1.0, "text": [None if id % 7 == 0 else f"w{id % 900}" for id in ids]}
    )
    pq.write_table(rows, f"{folder}/sorted.parquet", row_group_size=300)
    for version in ["1.0", "2.0"]:
        pq.write_table(
            rows,
            f"{folder}/sorted-{version}.parquet",
            row_group_size=20_000,
            data_page_size=3000,
            write_batch_size=100,
            data_page_version=version,
        )
    odd = pa.table(
        {
            "n": [1.0],
            "span": pa.array([(1, 2, 3)], pa.month_day_nano_interval()),
            "either": pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])]),
        }
    )
    write_arrow(f"{folder}/odd.arrow", odd.append_column("last", pa.array(["z"])))
    rng = np.random.default_rng(1)
    wide = pa.table({f"x{at}": rng.random(60_000, np.float32) for at in range(20)})
    pq.write_table(wide, f"{folder}/wide.parquet", row_group_size=20_000)
    feather.write_feather(wide, f"{folder}/wide.arrow", "uncompressed", chunksize=20_000)


if sys.argv[1] == "write":
    write(sys.argv[2])
else:
    json.dump([rows_in(path) for path in sys.argv[2:]], sys.stdout)
