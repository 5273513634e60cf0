"""Python's side of bench/workloads/python.mjs. It takes its arguments, and prints its figures, as JSON."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import tensorfeed as feed

STRIDE = 16_381


def cpu_seconds(pids: list[int]) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split() for pid in pids]
    return sum(int(stat[11]) + int(stat[12]) for stat in fields) / os.sysconf("SC_CLK_TCK")


def read(
    module: str, name: str, files: Any, field: str, service: str, warm: int, count: int, servers: list[int]
) -> dict[str, float]:
    elements = iter(feed.from_module(module, service, export=name, args=[files]))

    def take(number: int) -> float:
        return sum(float(next(elements)[field].reshape(-1)[::STRIDE].sum(dtype="float64")) for _ in range(number))

    take(warm)
    # The fetcher counts as part of the trainer.
    own = [os.getpid(), *map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())]
    start, own_before, servers_before = time.perf_counter(), cpu_seconds(own), cpu_seconds(servers)
    checksum = take(count)
    seconds, trainer, others = (
        time.perf_counter() - start,
        cpu_seconds(own) - own_before,
        cpu_seconds(servers) - servers_before,
    )
    return {"rate": count / seconds, "share": 100 * trainer / (trainer + others), "checksum": checksum}


print(json.dumps(read(**json.loads(sys.argv[1]))))
