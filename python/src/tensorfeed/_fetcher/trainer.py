from __future__ import annotations

import contextlib
import pickle
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from .._processes import Closable


class Closed(Exception):
    """The trainer wants no more."""


class Trainer:
    """The trainer's end of one request, and all that must be closed when it leaves."""

    def __init__(self, connection: Connection[Any, Any]) -> None:
        self.gone = threading.Event()
        self._connection = connection
        self._sending, self._closing = threading.Lock(), threading.Lock()
        self._open: set[Closable] = set()
        self._threads: list[threading.Thread] = []

    def receive(self) -> Any:
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            raise Closed from None

    def send(self, kind: str, value: Any) -> None:
        # From protocol 5 on, an array stays writable with no further copy.
        message = pickle.dumps((kind, value), 5)
        try:
            with self._sending:
                self._connection.send_bytes(message)
        except OSError:
            raise Closed from None

    def listen(self, on_message: Callable[[Any], None] = lambda _: None) -> None:
        def follow() -> None:
            with contextlib.suppress(Closed):
                while True:
                    on_message(self.receive())
            self._end_work()

        self.start(follow)

    def start(self, task: Callable[..., None], *args: Any) -> None:
        """Runs it on a thread, which must end when the adopted work is closed."""
        thread = threading.Thread(target=task, args=args, daemon=True)
        with self._closing:
            thread.start()
            self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def adopt(self, work: Closable) -> None:
        with self._closing:
            if not self.gone.is_set():
                self._open.add(work)
                return
        work.close()
        raise Closed

    def disown(self, work: Closable) -> None:
        with self._closing:
            self._open.discard(work)

    def close(self) -> None:
        self._end_work()
        # The trainer closes first: a socket that is closed with unread receipts would be reset.
        for thread in self._threads:
            thread.join()
        with self._sending:
            self._connection.close()

    def _end_work(self) -> None:
        with self._closing:
            self.gone.set()
            works, self._open = self._open, set()
        for work in works:
            work.close()
