"""PyTorch's DataLoader on the inputs of corpora.py. Each loader's batches have a row for each element."""

import json
import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import webdataset
from pyarrow import compute, csv, parquet
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from torchvision.datasets import ImageFolder
from torchvision.io import decode_image
from torchvision.transforms import v2

FEATURES = [f"x{at}" for at in range(20)]
COLUMNS = [*FEATURES, "region"]
AUGMENT = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
MEAN, STD = torch.tensor([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]]).view(2, 3, 1, 1)

Batches = Iterable[torch.Tensor]


class Widened:
    """Normalizes the images, which cross to the trainer as uint8, into one reused buffer. It gives the labels."""

    def __init__(self, loader: Iterable[list[torch.Tensor]]) -> None:
        self.loader, self.buffer = loader, torch.empty(64, 3, 224, 224)

    def __iter__(self) -> Iterator[torch.Tensor]:
        for images, labels in self.loader:
            self.buffer[: len(images)].copy_(images).sub_(MEAN).div_(STD)
            yield labels


class Files(IterableDataset[Any]):
    """Each process of the loader reads its own files."""

    def __init__(self, paths: Iterable[Path], read: Callable[[list[Path]], Iterator[Any]]) -> None:
        self.paths, self.read = sorted(paths), read

    def __iter__(self) -> Iterator[Any]:
        own = get_worker_info()
        return self.read(self.paths if own is None else self.paths[own.id :: own.num_workers])


def folder(root: Path, **options: Any) -> Batches:
    images = ImageFolder(root / "images", AUGMENT, loader=partial(decode_image, mode="RGB"))
    return Widened(DataLoader(images, 64, shuffle=True, **options))


def shards(root: Path, **options: Any) -> Batches:
    def decoded(sample: dict[str, bytes]) -> tuple[torch.Tensor, int]:
        data = torch.frombuffer(bytearray(sample["jpg"]), dtype=torch.uint8)
        return AUGMENT(decode_image(data, "RGB")), int(sample["cls"])

    paths = sorted(map(str, root.glob("*.tar")))
    samples = webdataset.WebDataset(paths, shardshuffle=len(paths), empty_check=False)
    return Widened(DataLoader(samples.shuffle(1000).map(decoded), 64, **options))


def lists_in(path: Path) -> Iterator[np.ndarray]:
    if path.suffix == ".jsonl":
        with path.open("rb") as lines:
            for line in lines:
                yield np.array(json.loads(line)["tokens"], np.int32)
        return
    for batch in parquet.ParquetFile(path).iter_batches(1024, use_threads=False):
        column = batch["tokens"]
        yield from np.split(column.values.to_numpy().copy(), column.offsets.to_numpy()[1:-1])


def shuffled_lists(paths: list[Path]) -> Iterator[torch.Tensor]:
    held: list[np.ndarray] = []
    for tokens in (own for path in paths for own in lists_in(path) if 16 <= len(own) <= 512):
        if len(held) < 10_000:
            held.append(tokens)
            continue
        at = random.randrange(len(held))
        yield torch.from_numpy(held[at])
        held[at] = tokens
    random.shuffle(held)
    yield from map(torch.from_numpy, held)


def tokens(extension: str, root: Path, **options: Any) -> Batches:
    lists = Files(root.glob(f"tokens-*.{extension}"), shuffled_lists)
    return DataLoader(lists, 32, collate_fn=partial(pad_sequence, batch_first=True), **options)


def rows_in(path: Path) -> Iterable[pa.RecordBatch]:
    if path.suffix == ".parquet":
        return parquet.ParquetFile(path).iter_batches(8192, columns=COLUMNS, use_threads=False)
    types = csv.ConvertOptions(column_types=dict.fromkeys(FEATURES, pa.float32()), include_columns=COLUMNS)
    return csv.open_csv(path, csv.ReadOptions(use_threads=False), convert_options=types)


def matrices(paths: list[Path]) -> Iterator[torch.Tensor]:
    left = np.empty((0, len(FEATURES)), np.float32)
    for rows in (own for path in paths for own in rows_in(path)):
        kept = rows.filter(compute.not_equal(rows["region"], "west")).select(FEATURES)
        *whole, left = np.split(joined := np.concatenate([left, kept.to_tensor()]), range(1024, len(joined), 1024))
        # A view would carry its whole block to the trainer.
        yield from (torch.from_numpy(own.copy()) for own in whole)
    if len(left) > 0:
        yield torch.from_numpy(left.copy())


def table(extension: str, root: Path, **options: Any) -> Batches:
    return DataLoader(Files(root.glob(f"table-*.{extension}"), matrices), None, **options)


LOADERS: dict[str, Callable[..., Batches]] = {
    "folder": folder,
    "shards": shards,
    "tokens-json": partial(tokens, "jsonl"),
    "tokens-parquet": partial(tokens, "parquet"),
    "table-csv": partial(table, "csv"),
    "table-parquet": partial(table, "parquet"),
}
