"""Finds a worker to be the trainer's proxy, and another when that one is lost."""

from __future__ import annotations

import contextlib
import random
import threading
import time
from collections.abc import Iterator
from typing import Any

from .._arena import Landing
from .._credentials import Target
from .._requests import Request
from ..errors import FeedError, error_of
from .call import Call, Lost
from .trainer import Closed, Trainer

FIRST_NOTICE_SECONDS = 2
NOTICE_SECONDS = 30
LONGEST_PAUSE_SECONDS = 1
# So many proxies that are lost at one place cannot be chance.
MOST_LOSSES = 5

# By dispatcher. They serve while it is away.
_known_workers: dict[str, list[str]] = {}


class _Wait:
    """Waits, and never in silence."""

    def __init__(self, trainer: Trainer, target: Target) -> None:
        self._trainer, self._timeout_ms = trainer, target.connect_timeout_ms
        self._since = time.monotonic()
        self._notice_at: float = FIRST_NOTICE_SECONDS

    def pause(self, subject: str) -> None:
        waited = time.monotonic() - self._since
        if 1000 * waited >= self._timeout_ms:
            message = f"Gave up after {self._timeout_ms:.0f} ms (connect_timeout_ms) of waiting for {subject}"
            raise FeedError("UNAVAILABLE", message)
        if waited >= self._notice_at:
            self._notice_at = waited + NOTICE_SECONDS
            self._trainer.send("notice", f"Waiting for {subject} ({waited:.0f} s so far)")
        if self._trainer.gone.wait(min(LONGEST_PAUSE_SECONDS, 0.05 + waited / 4)):
            raise Closed


@contextlib.contextmanager
def noticing(trainer: Trainer, subject: str) -> Iterator[None]:
    """For what is only slow, and has no deadline."""
    over, since = threading.Event(), time.monotonic()

    def remind() -> None:
        with contextlib.suppress(Closed):
            while not over.wait(NOTICE_SECONDS):
                trainer.send("notice", f"Waiting for {subject} ({time.monotonic() - since:.0f} s so far)")

    trainer.start(remind)
    try:
        yield
    finally:
        over.set()


def _find_workers(trainer: Trainer, target: Target) -> tuple[list[str], str]:
    """Their addresses, and what is being waited for if there are none."""
    dispatcher = f"the dispatcher at {target.address}"
    try:
        with contextlib.closing(Call(trainer, target, target.address, "Dispatcher/FindProxies", only=b"")) as call:
            _known_workers[target.address] = call.receive()["addresses"]
        subject = (
            f"a worker: {dispatcher} has no workers. Start one with: tensorfeed worker --dispatcher {target.address}"
        )
    except Lost as failure:
        subject = f"{dispatcher}, which does not answer ({failure}). Is it running there?"
    return list(_known_workers.get(target.address, ())), subject


class Proxies:
    """The workers that answer one request, one after another."""

    def __init__(self, trainer: Trainer, request: Request, landing: Landing | None = None) -> None:
        self._trainer, self._request, self._landing = trainer, request, landing
        self._lost: list[str] = []

    def open(self, **changes: Any) -> Call:
        """A call that a worker has accepted."""
        trainer, target = self._trainer, self._request.target
        wait = _Wait(trainer, target)
        while True:
            addresses, subject = _find_workers(trainer, target)
            # At random, so that trainers spread over the workers.
            for address in sorted(addresses, key=lambda address: (address in self._lost, random.random())):
                try:
                    return self._open_at(address, {**self._request.message, **changes})
                except Lost as failure:
                    subject = f"the worker at {address}, which does not answer ({failure})"
            wait.pause(subject)

    def receive(self, call: Call) -> dict[str, Any]:
        """The next message that is more than a notice or a wish for a constant."""
        while True:
            message: dict[str, Any] = call.receive()
            if wanted := message.get("wanted"):
                call.send({"blob": {"id": wanted, "frame": self._request.blobs[wanted]}})
            elif notice := message.get("notice"):
                self._trainer.send("notice", notice)
            else:
                return message

    def note_progress(self) -> None:
        self._lost.clear()

    def note_loss(self, address: str, failure: Lost) -> None:
        self._lost.append(address)
        if len(self._lost) >= MOST_LOSSES:
            raise FeedError(
                "ABORTED",
                f"{len(self._lost)} workers in a row were lost at one place ({', '.join(self._lost)}; the last: "
                f"{failure}). An element may have crashed them, so look at their logs",
            )

    def _open_at(self, address: str, message: dict[str, Any]) -> Call:
        call = Call(self._trainer, self._request.target, address, "Worker/RunProxy", self._landing)
        try:
            call.send(message)
            call.receive()
        except BaseException:
            call.close()
            raise
        return call


def answer(trainer: Trainer, request: Request) -> dict[str, Any]:
    """For a question. Each can safely be asked again."""
    proxies, question = Proxies(trainer, request), request.message["ask"]
    task = "list the pipeline's files" if question == "build" else f"answer {question}()"
    while True:
        with contextlib.closing(proxies.open()) as call, noticing(trainer, f"the worker at {call.address} to {task}"):
            try:
                reply = proxies.receive(call)
            except Lost as failure:
                proxies.note_loss(call.address, failure)
                continue
        if "error" in reply:
            raise error_of(reply["error"])
        return reply
