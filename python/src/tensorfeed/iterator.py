from __future__ import annotations

import json
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ._frames import fingerprint
from ._processes import Link, check_not_forked
from ._requests import Request, ask
from ._steps import snake_case
from .errors import FeedError, error_of


@dataclass
class Progress:
    """What a dataset keeps from one iteration to the next."""

    next_epoch: int = 0
    # What stands in for a seed that the user left out.
    seed: int | None = None


def check_not_in_loader_worker() -> None:
    """Each of a DataLoader's workers would read a whole epoch."""
    data = sys.modules.get("torch.utils.data")
    if data and data.get_worker_info():
        raise FeedError(
            "FAILED_PRECONDITION",
            "A DataLoader's worker cannot read from tensorfeed, as each would get the same data. The service has "
            "workers of its own: iterate the Loader itself, or wrap it with num_workers=0 and batch_size=None",
        )


def _state_of(series: Mapping[str, Any], back: int) -> dict[str, Any]:
    """The state `back` elements before the last of a run. src/dataset/iteration/saved-state.ts describes a series."""
    state: dict[str, Any] = json.loads(series["last"])
    if back > 0:
        state["delivered"] -= back
        state["mark"][1] -= back * series["markStep"]
        if "consumed" in state:
            state["consumed"] -= back * series["consumedStep"]
        sealed = series["sealed"]
        for name, count in {**state, "mark": state["mark"][1]}.items():
            sealed = sealed.replace(f'"<{name}>"', str(count))
        state["checksum"] = fingerprint(sealed)[:8]
    return state


class DatasetIterator(Iterator[Any]):
    """One epoch of a dataset. It ends its work when it is closed, or no longer referred to."""

    def __init__(
        self,
        request_for: Callable[..., Request],
        progress: Progress,
        functions: Sequence[Callable[[Any], Any]],
        epoch: int | None,
        resume: Mapping[str, Any] | None,
    ) -> None:
        self._link: Link | None = None
        self._lock = threading.RLock()
        if resume is not None and not isinstance(resume, Mapping):
            hint = ", so parse the JSON first," if isinstance(resume, str) else ""
            raise FeedError(
                "INVALID_ARGUMENT", f'Expected what state() gave{hint} for "resume", received {resume!r:.80}'
            )
        if resume and epoch not in (None, resume.get("epoch")):
            message = (
                f'The state is of epoch {resume.get("epoch")}, but "epoch" of iterator() is {epoch}. Give only one'
            )
            raise FeedError("INVALID_ARGUMENT", message)
        self._request_for, self._progress, self._functions = request_for, progress, functions
        self._epoch, self._resume = epoch, None if resume is None else json.dumps(dict(resume))
        # The elements at hand, last first, and the states after them.
        self._rows: list[Any] = []
        self._series: Mapping[str, Any] | None = None
        self._stateless: Mapping[str, Any] | None = None
        self._unused = 0
        self._closed = self._owes_receipt = False
        self._stats: dict[str, Any] = {}
        self._elements = 0
        self._waited = self._reported_wait = 0.0
        self._started_at: float | None = None
        self._ended_at: float | None = None

    def __next__(self) -> Any:
        check_not_forked()
        with self._lock:
            if not self._rows:
                self._fetch()
            element = self._changed(self._rows[-1]) if self._functions else self._rows[-1]
            # Only now does the state count it. A signal's handler may have closed the iterator meanwhile.
            if not self._rows:
                raise StopIteration
            del self._rows[-1]
            self._elements += 1
            return element

    def state(self) -> dict[str, Any]:
        """The place after the last element that was returned, as plain JSON, for `iterator(resume=...)`."""
        if self._stateless:
            raise error_of(self._stateless)
        if self._series:
            return _state_of(self._series, len(self._rows) + self._unused)
        reply = ask(self._request("state"))
        self._progress.seed = self._progress.seed if self._resume else reply["seed"]
        state: dict[str, Any] = json.loads(reply["answer"])
        return state

    def stats(self) -> dict[str, Any]:
        """Where the time has gone so far, and whether more workers would help."""
        elapsed = 0.0 if self._started_at is None else (self._ended_at or time.monotonic()) - self._started_at
        stats = {snake_case(name): value for name, value in self._stats.items()}
        operators = [{snake_case(name): value for name, value in one.items()} for one in stats.get("operators", [])]
        own = {"elements": self._elements, "waited_ms": 1000 * self._waited, "elapsed_ms": 1000 * elapsed}
        return {**stats, **own, "operators": operators}

    def close(self) -> None:
        """Ends the iteration, and the work on it. `state()` still says where it stood."""
        self._closed, self._ended_at = True, self._ended_at or time.monotonic()
        if link := self._link:
            link.interrupt()
        with self._lock:
            self._unused, self._rows = self._unused + len(self._rows), []
            self._hang_up()

    @property
    def closed(self) -> bool:
        return self._closed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._hang_up()

    def _hang_up(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()

    def _changed(self, element: Any) -> Any:
        try:
            for function in self._functions:
                element = function(element)
        except Exception as error:
            self.close()
            if isinstance(error, StopIteration):
                raise RuntimeError("A function of map() raised StopIteration") from error
            raise
        except BaseException:
            # Ctrl-C may have left the element half changed, so it is fetched again.
            if self._series:
                self._series, self._rows = {"last": json.dumps(self.state())}, []
                self._hang_up()
            raise
        return element

    def _request(self, question: str) -> Request:
        check_not_in_loader_worker()
        resume = self._series["last"] if self._series else self._resume
        epoch = self._progress.next_epoch if self._epoch is None else self._epoch
        return self._request_for(question, epoch=epoch, seed=self._progress.seed, resume=resume)

    def _fetch(self) -> None:
        since = time.monotonic()
        self._started_at = self._started_at or since
        try:
            while not self._rows:
                if self._closed:
                    # A signal's handler may have closed it while its link was being made.
                    self._hang_up()
                    raise StopIteration
                self._receive()
        except FeedError:
            self.close()
            raise
        finally:
            self._waited += 0 if self._closed else time.monotonic() - since

    def _receive(self) -> None:
        if not self._link:
            self._link, self._owes_receipt = Link(self._request("iterate"), with_memory=True), False
        link = self._link
        if self._owes_receipt:
            self._owes_receipt = False
            link.send(1000 * (self._waited - self._reported_wait))
            self._reported_wait = self._waited
        try:
            if not self._closed:
                link.wait()
        except OSError:
            # A signal's handler has closed the link.
            if not self._closed:
                raise
        try:
            if not self._closed:
                self._take(*link.receive())
        except FeedError:
            if not self._closed:
                raise
        except BaseException:
            # Ctrl-C may have cut a message in two. A new link goes on from the state.
            if not self._rows:
                self._hang_up()
                self._closed = self._stateless is not None
            raise

    def _take(self, kind: str, value: Any) -> None:
        if kind == "elements":
            rows, series, stats, wants_receipt = value
            self._stats = stats or self._stats
            if not series and not self._stateless:
                self._stateless = {
                    "code": "FAILED_PRECONDITION",
                    "message": "This iteration has no fixed order, and no state",
                }
            self._rows, self._series, self._owes_receipt = rows[::-1], series, wants_receipt
        elif kind == "started":
            self._progress.next_epoch, self._progress.seed = value["epoch"] + 1, value["seed"]
            self._series, self._stateless = value["state"] and {"last": value["state"]}, value["stateless"]
        elif kind == "ended":
            state, self._stats = value
            self._series = state and {"last": state}
            self.close()
