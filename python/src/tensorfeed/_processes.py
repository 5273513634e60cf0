"""The trainer's child processes. Each ends when its pipe from the trainer closes, however the trainer has ended."""

from __future__ import annotations

import atexit
import contextlib
import json
import logging
import os
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, Protocol

from ._arena import Arena
from .errors import FeedError

EXIT_SECONDS = 2
FETCHER = "import json, sys; sys.path[:] = json.loads(sys.argv[1]); from tensorfeed._fetcher.main import main; main()"
FETCHER_DEFAULTS = {
    # Every failure that matters comes back as an error.
    "GRPC_VERBOSITY": "NONE",
    # gRPC frees its buffers at a high rate, and glibc would return them to the kernel each time.
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}

logger = logging.getLogger("tensorfeed")


class Closable(Protocol):
    def close(self) -> None: ...


lock = threading.RLock()
_children: list[subprocess.Popen[bytes]] = []
_pipes: weakref.WeakSet[Closable] = weakref.WeakSet()
_fetcher: socket.socket | None = None
_was_forked = False


def check_not_forked() -> None:
    if _was_forked:
        raise FeedError(
            "FAILED_PRECONDITION",
            "tensorfeed cannot be used after a fork: its connections belong to the parent process. Read in the parent, "
            'or start this process with multiprocessing\'s "spawn"',
        )


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    """Both ends are closed in a forked child, which would otherwise hide the end of either process from the other."""
    ends = socket.socketpair()
    _pipes.update(ends)
    for end in ends:
        end.settimeout(None)
    return ends


def start_child(command: Sequence[str], **options: Any) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Gives the process, and the other end of its standard input."""
    check_not_forked()
    ours, theirs = _socket_pair()
    with theirs:
        # Ctrl-C reaches a whole process group, and the trainer may want to go on, or to save its state.
        child = subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True, **options)
    _children[:] = [*(other for other in _children if other.poll() is None), child]
    return child, ours


def _after_fork() -> None:
    global _was_forked, lock
    _was_forked, lock = _was_forked or bool(_children), threading.RLock()
    _close_pipes()


def _close_pipes() -> None:
    for pipe in list(_pipes):
        pipe.close()


def _end_children() -> None:
    _close_pipes()
    for child in () if _was_forked else _children:
        try:
            child.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()


os.register_at_fork(after_in_child=_after_fork)
atexit.register(_end_children)


def _hand_over(arenas: Sequence[Arena]) -> tuple[Connection[Any, Any], socket.socket | None]:
    """Gives the fetcher the socket and arenas of one request. If it has ended, so does the connection.

    Also returns the fetcher's standard input, unless it was started for this request.
    """
    global _fetcher
    with lock:
        known = _fetcher if _fetcher and _fetcher.fileno() >= 0 else None
        _fetcher = known or _start_fetcher()
        ours, theirs = _socket_pair()
        connection: Connection[Any, Any] = Connection(ours.detach())
        _pipes.add(connection)
        with theirs, contextlib.suppress(ConnectionError):
            socket.send_fds(_fetcher, [b"."], [theirs.fileno(), *(arena.descriptor for arena in arenas)])
    return connection, known


def _start_fetcher() -> socket.socket:
    # It does no arithmetic.
    env = {**FETCHER_DEFAULTS, **os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    return start_child([sys.executable, "-P", "-c", FETCHER, json.dumps([str(p) for p in sys.path])], env=env)[1]


class Link:
    """One request to the fetcher: the process that talks to the service, so that it needs none of the trainer's GIL."""

    def __init__(self, request: Any, with_memory: bool = False) -> None:
        check_not_forked()
        # The first takes what comes over gRPC, and workers write into the second.
        wanted = 0 if not with_memory else 1 if os.environ.get("TENSORFEED_SHARED_MEMORY") == "0" else 2
        self._arenas = [arena for _ in range(wanted) if (arena := Arena.create())]
        self._request, self._interrupted = request, False
        self._open()

    def _open(self) -> None:
        # A dying process looks alive to poll() after its sockets have closed, so only its greeting counts.
        self._connection, self._yet_to_greet = _hand_over(self._arenas)
        self.send((self._request, [arena.secret for arena in self._arenas]))

    def send(self, message: Any) -> None:
        # If the fetcher has finished or died, what can still be received says so.
        with contextlib.suppress(ConnectionError):
            self._connection.send(message)

    def wait(self) -> None:
        """Returns when a message has come. It may be interrupted, and nothing is lost."""
        for arena in self._arenas:
            arena.take_back()
        self._connection.poll(None)

    def interrupt(self) -> None:
        """Ends another thread's wait."""
        self._interrupted = True
        # In a forked child it is closed already, and so stays open for the parent.
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(self._connection.fileno())) as own:
            own.shutdown(socket.SHUT_RDWR)

    def receive(self) -> tuple[str, Any]:
        """A message's kind and value. Notices are logged as they pass, and errors raised."""
        try:
            kind, value = self._connection.recv()
        except (EOFError, ConnectionError):
            if self._yet_to_greet and not self._interrupted:
                with lock:
                    self._yet_to_greet.close()
                self._open()
                return "replaced", None
            raise FeedError(
                "ABORTED",
                "The process that fetches this trainer's elements has ended. It may have run out of memory, or have "
                "written the cause to standard error. A state from the iterator is still good",
            ) from None
        self._yet_to_greet = None
        if kind == "error":
            raise value
        if kind == "notice":
            logger.warning("%s", value)
        return kind, value

    def close(self) -> None:
        self._connection.close()
        for arena in () if _was_forked else self._arenas:
            arena.close()
        self._arenas = []
