"""The peers of bench/workloads/recipes.mjs, on one thread. It prints CPU milliseconds for each element, as JSON."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from torchvision.io import ImageReadMode, decode_image, read_file
from torchvision.transforms import InterpolationMode, v2

BATCH = 64
KERNELS: dict[str, Any] = {
    "colorJitter": v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
    "grayscale": v2.Grayscale(),
    "randomGrayscale": v2.RandomGrayscale(1),
    "gaussianBlur": v2.GaussianBlur(23),
    "randomSolarize": v2.RandomSolarize(128, 1),
    "randomAffine": v2.RandomAffine(15, (0.1, 0.1), (0.9, 1.1)),
    "randomAffine, bilinear": v2.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), interpolation=InterpolationMode.BILINEAR),
    "randomErasing": v2.RandomErasing(1),
    "randAugment": v2.RandAugment(),
    "trivialAugment": v2.TrivialAugmentWide(),
    "pad": v2.Pad(4),
}
MIXES: dict[str, Any] = {"mixUp": v2.MixUp(num_classes=1000), "cutMix": v2.CutMix(num_classes=1000)}


def cpu_ms(work: Callable[[int], object], count: int, each: int = 1) -> float:
    for at in range(count // 4):
        work(at)
    start = time.process_time()
    for at in range(count):
        work(at)
    return 1000 * (time.process_time() - start) / count / each


def files_in(photos: str) -> list[str]:
    return sorted(map(str, Path(photos).rglob("*.jpg")))


def kernels(photos: str, count: int) -> dict[str, float]:
    images = [v2.CenterCrop(224)(decode_image(file, ImageReadMode.RGB)) for file in files_in(photos)[:BATCH]]
    batch, labels = torch.stack(images).float(), torch.arange(BATCH)
    # Decoding leaves the channels last in memory, and some kernels are faster with them first.
    layouts = [
        [image.permute(1, 2, 0).contiguous().permute(2, 0, 1) for image in images],
        [image.contiguous() for image in images],
    ]
    times = {
        name: min(cpu_ms(lambda at, f=kernel, own=own: f(own[at % BATCH]), count) for own in layouts)
        for name, kernel in KERNELS.items()
    }
    return times | {name: cpu_ms(lambda _, f=mix: f(batch, labels), count // 64, BATCH) for name, mix in MIXES.items()}


def recipe(photos: str, count: int) -> dict[str, float]:
    files, labels = files_in(photos), torch.arange(BATCH)
    steps = [v2.RandomResizedCrop(224, antialias=True), v2.RandomHorizontalFlip(), v2.RandAugment()]
    widening = [
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=True),
    ]
    augment = v2.Compose([*steps, *widening, v2.RandomErasing(inplace=True)])

    def batch(number: int) -> object:
        chosen = (files[(number * BATCH + at) % len(files)] for at in range(BATCH))
        return MIXES["mixUp"](
            torch.stack([augment(decode_image(read_file(file), ImageReadMode.RGB)) for file in chosen]), labels
        )

    return {"ms": cpu_ms(batch, count, BATCH)}


def texts_in(documents: str) -> list[str]:
    return [json.loads(line)["text"] for line in Path(documents).read_text().splitlines()]


def train(documents: str, tokenizer: str) -> dict[str, float]:
    own = Tokenizer(models.BPE())
    own.pre_tokenizer = pre_tokenizers.ByteLevel()
    own.train_from_iterator(texts_in(documents), trainers.BpeTrainer(vocab_size=16_000, show_progress=False))
    own.save(tokenizer)
    return {}


def tokenize(documents: str, tokenizer: str) -> dict[str, float]:
    own = Tokenizer.from_file(tokenizer)
    for _ in range(2):
        start, tokens, rest, texts = time.process_time(), 0, np.empty(0, np.int32), texts_in(documents)
        for first in range(0, len(texts), 1000):
            encodings = own.encode_batch_fast(texts[first : first + 1000])
            ids = np.concatenate([rest, *(np.array(encoding.ids, np.int32) for encoding in encodings)])
            rows = ids[: len(ids) - len(ids) % 2048].reshape(-1, 2048)
            tokens, rest = tokens + rows.size, ids[rows.size :]
    return {"ms": 1000 * (time.process_time() - start) / len(texts), "tokens": tokens}


torch.set_num_threads(1)
name, arguments = sys.argv[1:]
print(
    json.dumps(
        {"kernels": kernels, "recipe": recipe, "train": train, "tokenize": tokenize}[name](**json.loads(arguments))
    )
)
