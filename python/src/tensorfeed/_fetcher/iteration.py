from __future__ import annotations

import contextlib
import queue
import threading
from typing import Any

from .._arena import Landing
from .._requests import Request
from ..errors import FeedError, error_of
from .call import Call, Lost
from .inboxes import Inboxes
from .proxy import Proxies
from .rows import rows_of
from .trainer import Closed, Trainer

DEMAND_POLL_SECONDS = 0.01
Messages = queue.SimpleQueue[dict[str, Any] | Exception]


class Iteration:
    """Hands one epoch to the trainer, in a proxy's order. After any loss, another proxy goes on from the state."""

    def __init__(self, trainer: Trainer, request: Request, landing: Landing) -> None:
        self._trainer, self._target, self._landing = trainer, request.target, landing
        self._proxies = Proxies(trainer, request, landing)
        self._started = False
        # After all that has gone to the trainer.
        self._state: str | None = None
        self._lock = threading.Lock()
        self._call: Call | None = None
        # The receipts that the trainer owes: to lost proxies, and to this one.
        self._earlier = self._unfinished = 0

    def run(self) -> None:
        self._trainer.listen(self._pass_receipt)
        while True:
            self._await_demand()
            with contextlib.closing(self._proxies.open(**{"resume": self._state} if self._state else {})) as call:
                with self._lock:
                    self._call, self._earlier, self._unfinished = call, self._earlier + self._unfinished, 0
                try:
                    if self._follow(call):
                        return
                except Lost as failure:
                    if self._started and not self._state:
                        raise FeedError(
                            "ABORTED",
                            f"The worker at {call.address}, which read this job for the trainer, was lost ({failure}). "
                            "The job has no fixed order, so no other can go on from there. To outlast any worker, "
                            "read in order, with no job_name, under distributed_epoch",
                        ) from None
                    self._proxies.note_loss(call.address, failure)

    def _await_demand(self) -> None:
        """A new proxy takes an element at once, which a shared job would lose if the trainer wanted no more."""
        while not self._state and self._unfinished > 0:
            if self._trainer.gone.wait(DEMAND_POLL_SECONDS):
                raise Closed

    def _pass_receipt(self, waited_ms: float) -> None:
        with self._lock:
            if self._earlier > 0:
                self._earlier -= 1
            elif self._call:
                self._unfinished -= 1
                self._call.send({"receipt": {"waitedMs": waited_ms}})

    def _follow(self, call: Call) -> bool:
        """Gives whether the epoch has ended. If not, the proxy's worker is leaving."""
        messages = Messages()
        with contextlib.closing(Inboxes(self._trainer, self._target, self._landing, call, messages.put)) as inboxes:
            self._trainer.start(self._listen, call, inboxes, messages)
            while True:
                message = messages.get()
                if isinstance(message, Exception):
                    raise message
                self._obey(message, inboxes)
                if "ended" in message or "moved" in message:
                    return "ended" in message

    def _listen(self, call: Call, inboxes: Inboxes, messages: Messages) -> None:
        """Workers wait for their inboxes, so those are opened even while the trainer takes nothing."""
        try:
            while True:
                message = self._proxies.receive(call)
                if opening := message.get("open"):
                    inboxes.open(**opening)
                else:
                    messages.put(message)
        except Exception as error:
            messages.put(error)

    def _obey(self, message: dict[str, Any], inboxes: Inboxes) -> None:
        if "error" in message:
            raise error_of(message["error"])
        if (started := message.get("started")) and not self._started:
            self._started, self._state = True, started["state"]
            self._trainer.send("started", started)
        if elements := message.get("elements"):
            self._hand_over(elements, message.get("stats"), inboxes)
        for key in message.get("released", ()):
            inboxes.release(tuple(key))
        if abandoned := message.get("abandoned"):
            inboxes.abandon(*abandoned)
        if "ended" in message:
            self._trainer.send("ended", (message["ended"]["state"], message["stats"]))

    def _hand_over(self, elements: dict[str, Any], stats: Any, inboxes: Inboxes) -> None:
        rows = [] if "runs" in elements else rows_of(elements["content"], elements["length"])
        for inbox, delivery, number, first, length in elements.get("runs", ()):
            rows += inboxes.rows(inbox, (delivery, number))[first : first + length]
        with self._lock:
            self._unfinished += elements["wantsReceipt"]
        states = elements["states"]
        self._trainer.send("elements", (rows, states, stats, elements["wantsReceipt"]))
        self._state = states and states["last"]
        self._proxies.note_progress()
