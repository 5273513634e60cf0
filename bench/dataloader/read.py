"""Times whole epochs of one of loaders.py. It takes its arguments, and prints its figures, as JSON."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from loaders import LOADERS, Batches


def epoch_of(batches: Batches) -> tuple[int, float]:
    count, checksum = 0, 0.0
    for batch in batches:
        count += len(batch)
        checksum += float(batch.numpy().reshape(len(batch), -1)[:, 0].sum(dtype=np.float64))
    return count, checksum


def pass_over(batches: Batches, seconds: float) -> dict[str, float]:
    start, total = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        count, checksum = epoch_of(batches)
        total += count
    return {"rate": total / (time.perf_counter() - start), "count": count, "checksum": checksum}


def read(name: str, root: str, processes: int, seconds: float) -> dict[str, float]:
    batches = LOADERS[name](Path(root), num_workers=processes, persistent_workers=processes > 0)
    pass_over(batches, seconds)
    return pass_over(batches, seconds)


torch.set_num_threads(1)
print(json.dumps(read(**json.loads(sys.argv[1]))))
