"""Measures TensorFlow's own tf.data service: one JSON request a line in, one JSON reply a line out.

Every trial gets a fresh dispatcher, worker and reader, each in its own process. The servers
listen on every interface and have no option not to, so start this through bench/main.mjs.
"""

import contextlib
import json
import os
import sys
import time
from pathlib import Path

os.environ.setdefault("NO_GCE_CHECK", "true")  # Never probe for a cloud metadata server.

import numpy as np
import tensorflow as tf
from pipelines import PIPELINES, expect, view
from processes import process

service = tf.data.experimental.service
FIRST_ELEMENTS = 3  # As in bench/lib/timing.mjs.


def dispatcher():
    server = service.DispatchServer()
    yield server.target


def worker(target):
    _server = service.WorkerServer(service.WorkerConfig(target.split("://")[1]))
    yield None


def peak_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def rate(data, check, seconds, stride=1):
    """Elements a second. An untimed half-length pass first drains what was buffered."""
    elements = enumerate(data)
    for duration in [0] * FIRST_ELEMENTS + [seconds / 2, seconds]:
        count, start = 0, time.perf_counter()
        for index, element in elements:
            check(element, index * stride)
            count += stride
            if (elapsed := time.perf_counter() - start) >= duration:
                break
        else:
            raise ValueError("an endless stream ended")
    return count / elapsed


def best_rate(data, check, request, after_first=lambda: None):
    """The better of a Python loop and a loop inside the runtime."""
    if request["prefetch"] is not None:
        data = data.prefetch(request["prefetch"])
    best = rate(data, check, request["seconds"])
    after_first()
    # At a few elements a second, Python's share of the time is nothing.
    if best > 20:
        # shard() reads and skips stride - 1 elements in C++ for each one that Python sees.
        stride = max(2, round(best / 20))
        best = max(best, rate(data.shard(stride, 0), check, request["seconds"], stride))
    return best


def read_rate(request, target, worker_pid):
    pipeline = PIPELINES[request["pipeline"]](request)
    data = pipeline.data.apply(
        service.distribute(
            service.ShardingPolicy.OFF,
            target,
            max_outstanding_requests=request["outstanding"],
            compression=None,
        )
    )
    result = {}

    def note_peaks():
        result.update(readerMb=peak_mb(os.getpid()), workerMb=peak_mb(worker_pid))

    best = best_rate(data, pipeline.check, request, note_peaks)
    pipeline.finish()
    yield result | {"rate": best, "mbPerS": best * request.get("elementMb", 0)}


def read_epochs(request, target, _worker_pid):
    size = request["elements"]
    data = tf.data.Dataset.range(size)
    times = []
    start = time.perf_counter()
    data = data.apply(service.distribute(service.ShardingPolicy.DYNAMIC, target, compression=None))
    for _ in range(2):
        received = [int(element) for element in data]
        times.append((time.perf_counter() - start) * 1000)
        if sorted(received) != list(range(size)):
            raise ValueError(f"wrong data: an epoch held {received}")
        start = time.perf_counter()
    yield {"firstMs": times[0], "laterMs": times[1]}


def read_registered(request, target, worker_pid):
    """As register() in bench/workloads/register.mjs."""
    count = request["quickRows" if request.get("quick") else "rows"]
    rows = np.random.default_rng(42).random((count, request["rowValues"]), np.float32)
    # The first op starts the runtime, which is no part of registering.
    next(iter(tf.data.Dataset.range(1)))
    data = tf.data.Dataset.from_tensor_slices(rows)

    start = time.perf_counter()
    data = data.apply(service.distribute(service.ShardingPolicy.OFF, target, compression=None))
    position = -1
    for position, row in enumerate(data):
        if position == 0:
            first_ms = (time.perf_counter() - start) * 1000
        expect(np.array_equal(view(row), rows[position]), position)
    expect(position == count - 1, position)
    yield {"firstMs": first_ms, "readerMb": peak_mb(os.getpid()), "workerMb": peak_mb(worker_pid)}


READERS = {"rate": read_rate, "epochs": read_epochs, "register": read_registered}


def answer(request):
    if request["kind"] == "version":
        return {"version": tf.__version__}
    with contextlib.ExitStack() as stack:
        target, _ = stack.enter_context(process(dispatcher))
        _, worker_pid = stack.enter_context(process(worker, target))
        return stack.enter_context(process(READERS[request["kind"]], request, target, worker_pid))[0]


if __name__ == "__main__":
    for line in sys.stdin:
        try:
            reply = answer(json.loads(line))
        except ChildProcessError as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)
