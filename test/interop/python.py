"""Runs a test's Python, so that TensorFlow is imported once: a JSON request a line in, a JSON reply a line out.

Each request is the body of a function, and runs on a thread of its own. Requests share `kept`.
"""

import collections  # noqa: F401 -- For the requests.
import contextlib
import itertools
import json
import multiprocessing
import os
import sys
import textwrap
import threading
import types

import numpy as np
import tensorflow as tf
from tensorflow.python.data.experimental.ops import testing  # noqa: F401 -- For the requests.

service = tf.data.experimental.service
OFF, DYNAMIC = service.ShardingPolicy.OFF, service.ShardingPolicy.DYNAMIC
kept = types.SimpleNamespace()
writing = threading.Lock()


def plain(element):
    """Each tensor as [dtype, shape, hex of its bytes], with a list of hex for strings."""

    def describe(tensor):
        array = np.asarray(tensor.numpy(), dtype=object if tensor.dtype == tf.string else None)
        values = [item.hex() for item in array.flat] if tensor.dtype == tf.string else array.tobytes().hex()
        return [tensor.dtype.name, tensor.shape.as_list(), values]

    return tf.nest.map_structure(describe, element)


def numbers(elements, count=None):
    return [element.numpy().tolist() for element in itertools.islice(elements, count)]


def serve_one_worker(orders, parent_end):
    parent_end.close()
    with contextlib.suppress(EOFError):  # The parent has ended.
        _worker = service.WorkerServer(service.WorkerConfig(orders.recv(), worker_address="127.0.0.1:%port%"))
        orders.recv()
    os._exit(0)


# A worker that a test can kill. Forking is safe only before TensorFlow has started any thread.
spare_orders, child_end = multiprocessing.Pipe()
spare_worker = multiprocessing.get_context("fork").Process(target=serve_one_worker, args=[child_end, spare_orders])
spare_worker.start()


def answer(request):
    try:
        scope = globals() | request["variables"]
        body = textwrap.indent(textwrap.dedent(request["code"]), "    ")
        exec(f"def body():\n{body}", scope)
        reply = json.dumps({"id": request["id"], "value": scope["body"]()})
    except Exception as error:
        reply = json.dumps({"id": request["id"], "error": f"{type(error).__name__}: {error}"})
    with writing:
        print(reply, flush=True)


for line in sys.stdin:
    threading.Thread(target=answer, args=[json.loads(line)], daemon=True).start()
os._exit(0)
