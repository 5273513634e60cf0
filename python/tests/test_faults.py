"""Each element arrives once, in its order, whatever dies."""

import contextlib
import gc
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from support import arena_files, fetcher_pid, function, refused, state_of, until
from tensorfeed import Dataset

COUNT = 1500
KEPT = [x for x in range(COUNT) if x % 3]
SMALL_BUDGET = {"max_buffered_bytes": 1 << 20, "liveness_timeout_ms": 1500}

PIPELINES = {
    "splits": Dataset.range(COUNT).filter(function("notThirds")).map(function("filled", 20_000)),
    "tickets": Dataset.range(COUNT).filter(function("notThirds")).map(function("filled", 10_000)).batch(2),
}


def ids_of(elements):
    return [int(x) for element in elements for x in element[..., -1].flat]


@pytest.mark.parametrize("kind", PIPELINES)
def test_kills_of_each_server(start_cluster, kind):
    cluster = start_cluster(3)
    iterator = iter(PIPELINES[kind].distribute(cluster.target, **SMALL_BUDGET))
    seen = ids_of(islice(iterator, 50))
    proxy = cluster.proxy()
    other = next(worker for worker in cluster.workers if worker is not proxy)
    # The last proxy starts while the dispatcher, which has no work directory, knows nothing.
    for fault in [other.kill, cluster.dispatcher.kill, cluster.restart_dispatcher, proxy.kill]:
        fault()
        seen += ids_of(islice(iterator, 80))
    assert seen + ids_of(iterator) == KEPT


def test_a_frozen_proxy(start_cluster):
    cluster = start_cluster(2)
    iterator = iter(PIPELINES["splits"].distribute(cluster.target, **SMALL_BUDGET))
    seen = ids_of(islice(iterator, 50))
    cluster.proxy().freeze()
    assert seen + ids_of(iterator) == KEPT


def test_a_state_outlasts_the_fetcher(service):
    dataset = PIPELINES["splits"].distribute(service, **SMALL_BUDGET)
    iterator = iter(dataset)
    seen = ids_of(islice(iterator, 50))
    os.kill(fetcher_pid(), signal.SIGKILL)
    with refused("ABORTED", "process that fetches"):
        for element in iterator:
            seen += ids_of([element])
    assert seen + ids_of(dataset.iterator(resume=iterator.state())) == KEPT


@contextlib.contextmanager
def read_from_frozen_fetcher(dataset, then):
    """Like a fetcher on its way out, it has not ended and it answers nothing. It gets the signal `then` afterwards."""
    assert list(dataset) == [0, 1, 2, 3, 4]
    gc.collect()
    fetcher, iterator = fetcher_pid(), iter(dataset)
    os.kill(fetcher, signal.SIGSTOP)
    threads = ThreadPoolExecutor()
    try:
        until(lambda: state_of(fetcher) == "T", "it to stop")
        elements = threads.submit(list, iterator)
        until(arena_files, "the request")
        yield iterator, elements
    finally:
        os.kill(fetcher, then)
        threads.shutdown(wait=False)


def test_a_fetcher_that_dies_before_it_takes_a_request_is_replaced(service):
    with read_from_frozen_fetcher(Dataset.range(5).distribute(service), signal.SIGKILL) as (_, elements):
        pass
    assert elements.result(60) == [0, 1, 2, 3, 4]


def test_close_ends_the_wait_for_a_slow_fetcher_which_keeps_nothing_and_goes_on(service):
    dataset = Dataset.range(5).distribute(service)
    with ThreadPoolExecutor() as threads, read_from_frozen_fetcher(dataset, signal.SIGCONT) as (iterator, elements):
        fetcher = fetcher_pid()
        threads.submit(iterator.close).result(60)
        assert elements.result(60) == []
    assert list(dataset) == [0, 1, 2, 3, 4]
    assert fetcher_pid() == fetcher
    until(lambda: not arena_files(fetcher), "it to close the arenas")


def test_a_job_with_no_state_says_that_its_proxy_was_lost(start_cluster):
    cluster = start_cluster(1)
    iterator = iter(Dataset.range(10**6).distribute(cluster.target, job_name="shared"))
    next(iterator)
    cluster.workers[0].kill()
    with refused("ABORTED", "no fixed order"):
        list(iterator)


@pytest.mark.parametrize("options", [{}, {"job_name": "shared"}])
def test_a_worker_that_stops_hands_its_trainer_over(start_cluster, options):
    cluster = start_cluster(1)
    iterator = iter(Dataset.range(300).distribute(cluster.target, **options))
    seen = list(islice(iterator, 20))
    cluster.add_workers(1)
    cluster.workers[0].process.terminate()
    assert cluster.workers[0].process.wait() == 0
    assert sorted(seen + list(iterator)) == list(range(300))


def test_status_names_the_trainer_until_it_breaks_off(cluster):
    def trainers():
        return [reader["process"] for job in cluster.status()["jobs"] for reader in job["readers"]]

    for _ in Dataset.range(10).repeat().distribute(cluster.target):
        until(lambda: any(name.endswith(f":{os.getpid()}") for name in trainers()), "its report")
        break
    until(lambda: trainers() == [], "the job to end")


@pytest.mark.long
def test_an_element_that_crashes_every_worker_ends_the_epoch():
    with refused("ABORTED", "An element may have crashed them"):
        list(Dataset.range(100).map(function("crashAt", 50)).distribute("local"))


@pytest.mark.long
@pytest.mark.parametrize("shared_memory", ["0", "1"])
def test_chaos(start_cluster, monkeypatch, shared_memory):
    monkeypatch.setenv("TENSORFEED_SHARED_MEMORY", shared_memory)
    cluster, draw = start_cluster(3), random.Random(shared_memory)
    whole = Dataset.range(3000).shuffle(200).filter(function("notThirds")).map(function("filled", 30_000))
    dataset = whole.batch(4).shard(2, 1).distribute(cluster.target, max_buffered_bytes=4 << 20)
    expected = ids_of(dataset.iterator(epoch=0))
    iterator, seen = dataset.iterator(epoch=0), []
    for _ in range(12):
        seen += ids_of(islice(iterator, 20))
        if draw.random() < 0.25:
            cluster.dispatcher.kill()
            cluster.restart_dispatcher()
        else:
            cluster.workers.pop(draw.randrange(3)).kill()
            cluster.add_workers(1)
    assert seen + ids_of(iterator) == expected
