"""Every dtype arrives, in memory that is the trainer's own."""

import gc
import math
import os
from itertools import islice

import ml_dtypes
import numpy as np
import pytest

import tensorfeed as feed
from support import PIPELINES, arena_files, connections_of, described, fetcher_pid, function, in_typescript, until
from tensorfeed import Dataset

MEGABYTE = 250_000


@pytest.fixture(params=["shared memory", "gRPC"])
def transport(request, monkeypatch):
    monkeypatch.setenv("TENSORFEED_SHARED_MEMORY", "0" if request.param == "gRPC" else "1")
    gc.collect()
    return request.param


def arrays(count, length=MEGABYTE):
    return Dataset.range(count).map(function("filled", length))


@pytest.mark.parametrize("length", [3, 70_000])
def test_every_dtype(service, length):
    [expected] = in_typescript({"dataset": f"pipelines.everyDType({length})"})
    dataset = feed.from_module(PIPELINES, export="everyDType", args=[length])
    for compression in ["auto", "lz4", "zstd", "snappy"]:
        elements = list(dataset.distribute(service, compression=compression))
        assert described(elements) == expected["elements"]
        assert all(array.flags.writeable and array.flags.aligned for element in elements for array in element.values())
    assert elements[1]["bfloat16"].dtype == ml_dtypes.bfloat16
    assert elements[1]["bfloat16"][:3].tolist() == [1, 2, 3]
    # And the other way.
    assert described(list(Dataset.from_tensor_slices(elements).distribute(service))) == expected["elements"]


def test_primitives(service):
    expected = [
        [1, -2, 0.5, -0.0, 2.0**53, math.nan, math.inf],
        [2**63 - 1, -(2**63), True, False, None, None],
        ["", "é😀", "\ud800"],
        {"nested": {"list": [[], {}]}},
    ]
    assert repr(list(feed.from_module(PIPELINES, service, export="primitives"))) == repr(expected)
    for column in [expected[0], [0, 1, 2], [2**60, -(2**60)], [True, False]]:
        assert repr(list(Dataset.from_tensor_slices(column).distribute(service))) == repr(column)


def test_arguments_are_copied_in_any_layout(service):
    given = np.arange(12, dtype=">i4").reshape(3, 4).T
    dataset = Dataset.from_tensor_slices({"x": given, "name": np.array(["a", "b", "c", "dd"])})
    expected = given.tolist()
    given[:] = 0
    rows = list(dataset.distribute(service))
    assert ([row["x"].tolist() for row in rows], rows[3]["name"]) == (expected, "dd")


def test_arrays_last_while_any_view_does(service, transport):
    # More than an arena has slots for.
    kept = [array[1:] for array in arrays(2500, 20_000).distribute(service)]
    list(arrays(100).distribute(service))
    for at, array in enumerate(kept):
        array += 1
        assert (array == at + 1).all()
    assert arena_files() == []


def test_slots_are_used_again_and_given_back(service, transport):
    iterator = iter(arrays(1000).distribute(service, max_buffered_bytes=8 << 20))
    for at, array in enumerate(islice(iterator, 500)):
        assert array[0] == array[-1] == at
    files = [os.open(file, os.O_RDONLY) for file in arena_files()]
    assert 0 < sum(os.fstat(file).st_blocks * 512 for file in files) < 100e6
    iterator.close()
    until(lambda: arena_files(fetcher_pid()) == connections_of(fetcher_pid()) == [], "the fetcher to let go")
    assert array[-1] == 499
    for file in files:
        os.close(file)


def test_elements_that_are_dropped_are_freed(service):
    iterator = iter(arrays(600).distribute(service, max_buffered_bytes=8 << 20).skip(500))
    assert next(iterator)[0] == 500
    assert sum(file.stat().st_blocks * 512 for file in arena_files()) < 100e6


def test_elements_cross_the_network_at_most_once(start_cluster, transport):
    cluster = start_cluster(3)
    iterator = iter(arrays(100).repeat().distribute(cluster.target, compression="none", max_buffered_bytes=4 << 20))
    assert [array[-1] for array in islice(iterator, 100)] == list(range(100))
    received = dict.fromkeys([worker.address.rpartition(":")[2] for worker in cluster.workers], 0)
    for port, count in connections_of(fetcher_pid()):
        received[port] = received.get(port, 0) + count
    between = sum(count for worker in cluster.workers for _, count in connections_of(worker.process.pid))
    assert between < 2e6
    if transport == "gRPC":
        assert 100e6 < sum(received.values()) < 150e6
        assert sum(count > 1e6 for count in received.values()) > 1
    else:
        assert sum(received.values()) < 2e6


def test_an_element_of_many_chunks(service, transport):
    [array] = arrays(1, 60 * MEGABYTE).map(feed.ops.scale(1, 7)).distribute(service)
    assert array.shape == (60 * MEGABYTE,) and (array == 7).all()
