from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

from .._arena import Landing
from .._credentials import Target
from .._frames import encode
from .call import Call, Lost
from .proxy import NOTICE_SECONDS
from .rows import rows_of
from .trainer import Closed, Trainer

# A block is known by its delivery and its number in that.
Key = tuple[int, int]


class Inboxes:
    """Takes in what the workers send for one proxy, and keeps it until that says where it belongs."""

    def __init__(
        self, trainer: Trainer, target: Target, landing: Landing, proxy: Call, on_failure: Callable[[Exception], None]
    ) -> None:
        """`on_failure` hears of what trying again will not mend."""
        self._trainer, self._target, self._landing = trainer, target, landing
        self._proxy, self._on_failure = proxy, on_failure
        self._changed = threading.Condition()
        self._blocks: dict[Key, list[Any]] = {}
        # What is no longer wanted, and has yet to come.
        self._unwanted: set[Key] = set()
        self._abandoned: dict[int, int] = {}
        self._addresses: dict[str, str] = {}
        self._endings: dict[str, Exception] = {}
        self._calls: set[Call] = set()
        self._closed = False

    def open(self, inbox: str, address: str) -> None:
        self._addresses[inbox] = address
        self._trainer.start(self._follow, inbox, address)

    def rows(self, inbox: str, key: Key) -> list[Any]:
        """Waits for a block. Raises Lost if it can no longer come."""
        since = time.monotonic()
        while True:
            with self._changed:
                if self._changed.wait_for(lambda: key in self._blocks or inbox in self._endings, NOTICE_SECONDS):
                    if key in self._blocks:
                        return self._blocks[key]
                    raise self._endings[inbox]
            subject = f"elements that are on their way from the worker at {self._addresses[inbox]}"
            self._trainer.send("notice", f"Waiting for {subject} ({time.monotonic() - since:.0f} s so far)")

    def release(self, key: Key) -> None:
        with self._changed:
            if self._blocks.pop(key, None) is None:
                self._unwanted.add(key)

    def abandon(self, delivery: int, first: int) -> None:
        with self._changed:
            self._abandoned[delivery] = first
            self._blocks = {key: rows for key, rows in self._blocks.items() if self._may_be_named(key)}

    def close(self) -> None:
        with self._changed:
            self._closed, self._blocks = True, {}
            calls = list(self._calls)
        for call in calls:
            call.close()

    def _may_be_named(self, key: Key) -> bool:
        return not self._closed and key[1] < self._abandoned.get(key[0], key[1] + 1)

    def _follow(self, inbox: str, address: str) -> None:
        opened = False
        try:
            [name] = encode({"inbox": inbox})
            call = Call(self._trainer, self._target, address, "Worker/OpenInbox", self._landing, name)
            with contextlib.closing(call):
                with self._changed:
                    self._calls.add(call)
                    if self._closed:
                        raise Closed
                opened = call.receive()["opened"]
                while True:
                    self._keep(**call.receive())
        except Exception as error:
            # Without its frames, which hold the last block.
            ending = error.with_traceback(None)
        with self._changed:
            self._endings[inbox] = ending
            self._changed.notify_all()
        if isinstance(ending, Lost):
            self._proxy.send({"inboxEnded": {"inbox": inbox, "opened": opened, "reason": str(ending)}})
        else:
            self._on_failure(ending)

    def _keep(self, delivery: int, number: int, length: int, content: Any) -> None:
        key, rows = (delivery, number), rows_of(content, length)
        with self._changed:
            if key in self._unwanted:
                self._unwanted.remove(key)
            elif self._may_be_named(key):
                self._blocks[key] = rows
                self._changed.notify_all()
