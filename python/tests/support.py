import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tensorfeed as feed

ROOT = Path(__file__).parents[2]
FUNCTIONS = Path(__file__).parent / "fixtures/functions.mjs"
PIPELINES = Path(__file__).parent / "fixtures/pipelines.mjs"
ENVIRONMENT = {"PYTHONPATH": os.pathsep.join([str(ROOT / "python/src"), str(Path(__file__).parent)])}


def function(name, *args):
    return feed.module_function(FUNCTIONS, name, *args)


def until(condition, what):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def refused(code, pattern):
    return pytest.raises(feed.FeedError, match=pattern, check=lambda error: error.code == code)


class Server:
    def __init__(self, *args, **options):
        self.process = subprocess.Popen(
            ["node", ROOT / "dist/cli/main.js", *map(str, args), "--log-level", "error"],
            stdout=subprocess.PIPE,
            text=True,
            **options,
        )

    def wait_until_ready(self):
        with self.process.stdout as lines:
            self.target = lines.readline().split()[-1]
        self.address = self.target.partition("//")[2]
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)


class Cluster:
    """Real servers, each in a process of its own."""

    def __init__(self, workers=2, flags=(), worker_flags=(), **options):
        self.flags, self.worker_flags, self.options = flags, worker_flags, options
        self.workers = []
        self.dispatcher = Server("dispatcher", "--port", 0, *flags, **options).wait_until_ready()
        self.target = self.dispatcher.target
        self.add_workers(workers)

    def add_workers(self, count):
        flags = ["--dispatcher", self.target, "--port", 0, "--threads", 2, *self.flags, *self.worker_flags]
        started = [Server("worker", *flags, **self.options) for _ in range(count)]
        self.workers += started
        return [worker.wait_until_ready() for worker in started]

    def restart_dispatcher(self):
        port = self.target.rpartition(":")[2]
        self.dispatcher = Server("dispatcher", "--port", port, *self.flags, **self.options).wait_until_ready()

    def status(self):
        command = ["node", ROOT / "dist/cli/main.js", "status", "--dispatcher", self.target, "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    def proxy(self):
        """The worker that runs the reader, which alone calls the dispatcher for a job and the other workers."""
        ports = [worker.address.rpartition(":")[2] for worker in self.workers]
        [worker] = [
            worker
            for worker, own in zip(self.workers, ports, strict=True)
            if any(port == own for port, _ in connections_of(worker.process.pid))
        ]
        return worker

    def stop(self):
        for server in [self.dispatcher, *self.workers]:
            server.kill()


def connections_of(pid):
    """For each of a process's TCP connections, the port at the other end and the bytes that it has received."""
    lines = subprocess.run(["ss", "-HOtinp"], capture_output=True, text=True, check=True).stdout.splitlines()
    return [
        (line.split()[4].rpartition(":")[2], sum(map(int, re.findall(r"bytes_received:(\d+)", line))))
        for line in lines
        if f"pid={pid}," in line
    ]


def unless_gone(read, file):
    """Processes, threads and descriptors end while /proc is being read."""
    try:
        return read(Path(file))
    except (FileNotFoundError, ProcessLookupError):
        return ""


def descendants_of(pid):
    files = [f"/proc/{pid}/task/{thread}/children" for thread in unless_gone(os.listdir, f"/proc/{pid}/task")]
    children = [int(child) for file in files for child in unless_gone(Path.read_text, file).split()]
    return [other for child in children for other in [child, *descendants_of(child)]]


def state_of(pid):
    return unless_gone(Path.read_text, f"/proc/{pid}/stat").rpartition(") ")[2][:1]


def is_running(pid):
    return state_of(pid) not in ("", "Z")


def fetcher_pid():
    commands = {pid: unless_gone(Path.read_text, f"/proc/{pid}/cmdline") for pid in descendants_of(os.getpid())}
    [pid] = [pid for pid, command in commands.items() if "_fetcher" in command]
    return pid


def arena_files(pid="self"):
    return [file for file in Path(f"/proc/{pid}/fd").iterdir() if "memfd:tensorfeed" in unless_gone(os.readlink, file)]


def described(element):
    """As fixtures/oracle.mjs describes it."""
    if isinstance(element, dict):
        return [[name, described(item)] for name, item in element.items()]
    if isinstance(element, list):
        return [described(item) for item in element]
    if not isinstance(element, np.ndarray):
        return element
    if element.dtype == object:
        return [list(element.shape), [item if isinstance(item, str) else item.hex() for item in element.flat]]
    return [element.dtype.name, list(element.shape), hashlib.sha1(element.tobytes()).hexdigest()]


def in_typescript(*requests):
    """Reads pipelines in a TypeScript trainer, with no service. See fixtures/oracle.mjs."""
    command = ["node", Path(__file__).parent / "fixtures/oracle.mjs"]
    return json.loads(
        subprocess.run(command, input=json.dumps(requests), stdout=subprocess.PIPE, text=True, check=True).stdout
    )


def start_python(code, *args, env=None, imports="import tensorfeed as feed\nfrom tensorfeed import Dataset", **options):
    return subprocess.Popen(
        [sys.executable, "-c", f"{imports}\n{code}", *map(str, args)],
        env={**os.environ, **ENVIRONMENT, **(env or {})},
        **{"cwd": ROOT, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        text=True,
    )


def run_python(code, *args, **options):
    """What it prints. It must succeed, and say nothing else."""
    process = start_python(code, *args, **options)
    printed, complaints = process.communicate(timeout=120)
    assert (process.returncode, complaints) == (0, "")
    return printed.strip()
