"""How the trainer, its fetcher and its local servers live and end together."""

import ctypes
import gc
import os
import shutil
import signal
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import (
    FUNCTIONS,
    arena_files,
    descendants_of,
    function,
    is_running,
    refused,
    run_python,
    start_python,
    until,
)
from tensorfeed import Dataset


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_local_servers_end_with_the_trainer(ending):
    # A forked child, such as another loader's worker, must not keep them alive.
    trainer = start_python(
        "import os, sys\n"
        "iterator = iter(Dataset.range(10).repeat())\n"
        "kept = next(iterator)\n"
        "pid = os.fork()\n"
        "print(pid, flush=True) if pid else __import__('signal').pause()\n"
        "sys.stdin.readline()"
    )
    forked = int(trainer.stdout.readline())
    try:
        others = set(descendants_of(trainer.pid)) - {forked}
        assert len(others) == 4
        trainer.kill() if ending == "kill" else print(file=trainer.stdin, flush=True)
        assert trainer.wait() == (-signal.SIGKILL if ending == "kill" else 0)
        until(lambda: not any(map(is_running, others)), "its processes to end")
    finally:
        os.kill(forked, signal.SIGKILL)
    assert trainer.communicate()[1] == ""


def test_the_local_service_serves_its_status_page():
    trainer = start_python("list(Dataset.range(3).distribute('local', dashboard_port=0))\ninput()")
    url = trainer.stderr.readline().split("The status page is at ")[1].strip()
    with urllib.request.urlopen(url) as page:
        assert b"page.mjs" in page.read()
    trainer.communicate("\n")
    assert trainer.returncode == 0
    with refused("INVALID_ARGUMENT", 'only for the service "local"'):
        Dataset.range(3).distribute("127.0.0.1:1", dashboard_port=0)


def test_ctrl_c_interrupts_a_wait_and_loses_nothing(service, tmp_path):
    code = f"""
import sys
gated = feed.module_function({str(FUNCTIONS)!r}, "gated", 0, sys.argv[2])
iterator = iter(Dataset.range(5).map(gated).distribute(sys.argv[1]))
try:
    print(flush=True)
    next(iterator)
except KeyboardInterrupt:
    print(iterator.state()["delivered"])
open(sys.argv[2], "w").close()
print(list(iterator))
"""
    trainer = start_python(code, service, tmp_path / "gate", start_new_session=True)
    trainer.stdout.readline()
    until(lambda: arena_files(trainer.pid), "it to wait for elements")
    # As a terminal sends it.
    os.killpg(trainer.pid, signal.SIGINT)
    assert trainer.communicate(timeout=60) == ("0\n[0, 1, 2, 3, 4]\n", "")


def test_use_after_fork_is_refused_and_harms_no_array(service):
    code = f"""
import os, sys
dataset = Dataset.range(200).map(feed.module_function({str(FUNCTIONS)!r}, "filled", 100_000)).distribute(sys.argv[1])
iterator = iter(dataset)
first = next(iterator)
if os.fork() == 0:
    for use in [lambda: next(iterator), lambda: list(dataset), dataset.count]:
        try:
            use()
        except feed.FeedError as error:
            print(error.code, "after a fork" in error.message)
    del first, iterator
    sys.exit()
os.wait()
print([array[-1] for array in iterator] == list(range(1, 200)), first.max())
"""
    assert run_python(code, service).splitlines() == [*["FAILED_PRECONDITION True"] * 3, "True 0"]


def test_an_exit_handler_can_read_after_the_fetcher_was_ended(service):
    # Handlers run last first, so this one must be older than the import.
    code = f"""
import atexit
atexit.register(lambda: print(list(dataset)))
from tensorfeed import Dataset
dataset = Dataset.range(3).distribute({service!r})
print(list(dataset))
"""
    assert run_python(code, imports="").splitlines() == ["[0, 1, 2]"] * 2


def test_fetching_goes_on_while_the_gil_is_held(service, tmp_path, monkeypatch):
    # Over gRPC, where the trainer's side has the most to do.
    monkeypatch.setenv("TENSORFEED_SHARED_MEMORY", "0")
    gc.collect()
    gate = tmp_path / "gate"
    dataset = Dataset.range(11).map(function("gated", 1, str(gate))).map(function("filled", 250_000))
    iterator = iter(dataset.distribute(service))
    first = next(iterator)
    [arena] = arena_files(os.getpid())
    # A call through PyDLL keeps the GIL. This one returns once the ten other megabytes have arrived.
    step = f"touch {gate}; until [ $(stat -L -c %b {arena}) -ge {11e6 // 512:.0f} ]; do sleep 0.02; done"
    assert ctypes.PyDLL(None).system(f"timeout 60 sh -c '{step}'".encode()) == 0
    assert [array[-1] for array in [first, *iterator]] == list(range(11))


def test_threads_share_an_iterator_and_close_ends_a_wait(service, tmp_path):
    iterator = iter(Dataset.range(5000).distribute(service))
    waiting = iter(Dataset.range(5).map(function("gated", 0, str(tmp_path / "never"))).distribute(service))
    with ThreadPoolExecutor() as threads:
        assert sorted(x for part in threads.map(list, [iterator] * 3) for x in part) == list(range(5000))
        rest = threads.submit(list, waiting)
        until(arena_files, "it to wait for elements")
        waiting.close()
        assert rest.result(60) == []


ATTEMPT = """
import sys
print(list(Dataset.range(2).distribute(sys.argv[1])), sorted({"torch", "grpc", "tensorflow"} & sys.modules.keys()))
try:
    list(Dataset.range(2).distribute("local"))
except feed.FeedError as error:
    print(error.code, error)
"""


def test_only_local_servers_need_node(service, tmp_path):
    env = {"PATH": str(tmp_path), "TENSORFEED_PACKAGE": ""}
    remote, local = run_python(ATTEMPT, service, env=env, cwd=tmp_path).splitlines()
    assert remote == "[0, 1] []"
    assert local.startswith("FAILED_PRECONDITION") and "https://nodejs.org" in local
    (tmp_path / "node").symlink_to(shutil.which("node"))
    assert "npm package tensorfeed, which was not found" in run_python(ATTEMPT, service, env=env, cwd=tmp_path)
