"""One side of a trial whose other side is tensorfeed. It takes a JSON request as its argument, and prints a JSON line.

"read" is a stock client of a tensorfeed service. "serve" is a stock service, which lasts until this process is killed
and listens on every interface, so start this through bench/main.mjs.
"""

import json
import signal
import sys

import numpy as np
from driver import best_rate, dispatcher, service, worker
from pipelines import PIPELINES, SAMPLE_STRIDE, expect, view
from processes import process


def noise_check(request):
    """Against the samples that bench/workloads/interop.mjs took of its arrays."""
    samples = [np.float32(variant) for variant in request["samples"]]

    def check(element, at):
        expect(np.array_equal(view(element)[::SAMPLE_STRIDE], samples[at % len(samples)]), at)

    return check


def images_check(request):
    check = PIPELINES["images"](request).check
    return lambda element, at: check((element["image"], element["label"]), at)


CHECKS = {"noise": noise_check, "images": images_check}


def read(request):
    data = service.from_dataset_id(
        service.ShardingPolicy[request["sharding"]],
        request["target"],
        request["datasetId"],
        max_outstanding_requests=request["outstanding"],
    )
    result = best_rate(data, CHECKS[request["pipeline"]](request), request)
    print(json.dumps({"rate": result}), flush=True)


def registration(request, target):
    data = PIPELINES[request["pipeline"]](request).data
    dataset_id = service.register_dataset(target, data, compression=None).numpy().decode()
    first = data.take(request["variants"]) if "variants" in request else []
    yield {"datasetId": dataset_id, "samples": [view(x)[::SAMPLE_STRIDE].tolist() for x in first]}


def serve(request):
    with process(dispatcher) as (target, _), process(worker, target):
        with process(registration, request, target) as (registered, _):
            pass
        print(json.dumps(registered | {"target": target}), flush=True)
        signal.pause()


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    {"read": read, "serve": serve}[given["kind"]](given)
