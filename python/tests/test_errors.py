import inspect
import json
import re
import socket

import numpy as np
import pytest

import tensorfeed as feed
from support import PIPELINES, ROOT, function, refused
from tensorfeed import Dataset, _frames, ops


@pytest.mark.parametrize("method", ["map", "filter", "flat_map"])
def test_a_python_function_is_refused_with_the_alternatives(method):
    alternatives = rf"{method}\(\) cannot take a Python function.*ops.*module_function.*from_module.*after distribute"
    with refused("INVALID_ARGUMENT", alternatives):
        getattr(Dataset.range(3), method)(lambda x: x)


@pytest.mark.parametrize(
    ("build", "code", "message"),
    [
        (lambda: Dataset.range(3).map(x=lambda x: x), "INVALID_ARGUMENT", "Python function"),
        (lambda: Dataset.range(3).batch(0), "INVALID_ARGUMENT", r"batch\(\).*0"),
        (lambda: Dataset.range(3).map(ops.cast("int7")), "INVALID_ARGUMENT", "int7"),
        (lambda: Dataset.csv("/no/such.csv"), "NOT_FOUND", "/no/such.csv"),
        (lambda: Dataset.from_tensors({1: 2}), "INVALID_ARGUMENT", "strings for keys"),
        (lambda: Dataset.from_tensors(np.zeros(1, np.complex128)), "INVALID_ARGUMENT", "complex128.*astype"),
        (lambda: Dataset.zip(Dataset.range(3).distribute("a:1")), "INVALID_ARGUMENT", r"distribute\(\) last"),
        (lambda: Dataset.range(3).distribute("head"), "INVALID_ARGUMENT", "host:port"),
        (lambda: feed.from_module("/no/such.mjs"), "FAILED_PRECONDITION", "Could not import /no/such.mjs"),
        (lambda: feed.from_module(PIPELINES, export="other"), "INVALID_ARGUMENT", 'export "other"'),
        (lambda: feed.from_module(PIPELINES, export="distributed"), "INVALID_ARGUMENT", r"without distribute\(\)"),
    ],
)
def test_bad_input(service, build, code, message):
    with refused(code, message):
        list(build().distribute(service))


def test_a_misspelled_option():
    with pytest.raises(TypeError, match="jobname"):
        Dataset.range(3).distribute("local", jobname="a")


def test_an_error_comes_in_its_place_with_its_stack(service):
    iterator = iter(Dataset.range(10).map(function("failAt", 4)).distribute(service))
    assert [next(iterator) for _ in range(4)] == [0, 1, 2, 3]
    with refused("UNKNOWN", r"(?s)position 4.*no 4 here.*on worker.*RangeError.*functions\.mjs"):
        next(iterator)
    assert (list(iterator), iterator.state()["delivered"]) == ([], 4)


def test_ignored_errors_are_logged_and_counted(service, caplog):
    iterator = iter(Dataset.range(10).map(function("failAt", 4)).ignore_errors().distribute(service))
    assert len(list(iterator)) == 9
    assert [(record.name, "no 4 here" in record.message) for record in caplog.records] == [("tensorfeed", True)]
    assert (iterator.stats()["ignored_errors"], iterator.stats()["elements"]) == (1, 9)


def test_states_that_do_not_fit(service):
    dataset = Dataset.range(10).distribute(service)
    state = dataset.iterator().state()
    with refused("FAILED_PRECONDITION", "another pipeline"):
        next(Dataset.range(11).distribute(service).iterator(resume=state))
    with refused("DATA_LOSS", "changed or damaged"):
        next(dataset.iterator(resume={**state, "delivered": 3}))
    with refused("INVALID_ARGUMENT", "parse the JSON"):
        dataset.iterator(resume=json.dumps(state))
    with refused("INVALID_ARGUMENT", "of epoch 0"):
        dataset.iterator(resume=state, epoch=1)


def test_parts_of_a_reshuffled_dataset_may_not_overlap(service):
    shuffled = Dataset.range(10).shuffle()
    assert len(list(shuffled.take(8).distribute(service))) == 8
    with refused("FAILED_PRECONDITION", "validation rows would be trained on"):
        list(shuffled.skip(8).distribute(service))
    knowingly = Dataset.range(10).shuffle(reshuffle_each_iteration=True)
    assert len(list(knowingly.take(8).concatenate(knowingly.skip(8)).distribute(service))) == 10


def test_an_absent_dispatcher_is_never_awaited_in_silence(caplog):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with refused("UNAVAILABLE", f"Gave up after 3200 ms .* the dispatcher at {address}"):
            list(Dataset.range(3).distribute(address, connect_timeout_ms=3200))
    assert f"Waiting for the dispatcher at {address}" in caplog.text


def test_wrong_servers(cluster, start_cluster):
    with refused("UNIMPLEMENTED", "address of a dispatcher"):
        list(Dataset.range(3).distribute(cluster.workers[0].address))
    with refused("UNAVAILABLE", "has no workers"):
        list(Dataset.range(3).distribute(start_cluster(0).target, connect_timeout_ms=100))


def test_a_damaged_frame():
    [chunk] = _frames.encode({"x": np.arange(100)})
    assert _frames.decode(iter([chunk]))["x"].tolist() == list(range(100))
    with refused("DATA_LOSS", "checksum"):
        _frames.decode(iter([chunk[:-1] + b"\x01"]))


def test_the_versions_and_the_handwritten_methods_follow_typescript():
    version = json.loads((ROOT / "package.json").read_text())["version"]
    assert f'version = "{version}"' in (ROOT / "python/pyproject.toml").read_text()
    listed = re.search(r"HANDWRITTEN = (.*);", (ROOT / "scripts/python/signatures.mjs").read_text())[1]
    own = [name for name, _ in inspect.getmembers(Dataset, callable) if name in vars(Dataset) and name[0] != "_"]
    assert sorted(re.findall(r"\w+", listed)) == own
