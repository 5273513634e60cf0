"""What the trainer asks of a service."""

from __future__ import annotations

import dataclasses
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import _node
from ._credentials import Target, target_of, timeouts_of
from ._processes import Link
from ._steps import Graph, Step, ancestry, camel_options, listing_of
from .errors import FeedError

PROXY_VERSION = 1
CUTS = ("take", "skip")
MOST_PARTS_REMEMBERED = 8


class Service:
    """A service with the options of a read from it."""

    def __init__(self, service: str, options: Mapping[str, Any], known: Mapping[str, Any], owner: str) -> None:
        if unknown := options.keys() - known.keys():
            raise TypeError(f"{owner}() got an unexpected keyword argument {min(unknown)!r}")
        given = {name: value for name, value in options.items() if value is not None}
        self._dashboard_port = given.pop("dashboard_port", None)
        if self._dashboard_port is not None and service != "local":
            fix = "Start this service's dispatcher with --dashboard-port"
            raise FeedError("INVALID_ARGUMENT", f'The option "dashboard_port" is only for the service "local". {fix}')
        self._timeouts = timeouts_of(given)
        self._remote = None if service == "local" else target_of(service, given)
        # The proxy reads with its worker's credentials.
        self.options = camel_options({name: value for name, value in given.items() if name not in ("token", "tls")})

    def target(self) -> Target:
        if self._remote:
            return self._remote
        local = _node.local_target(self._dashboard_port)
        return dataclasses.replace(local, **self._timeouts)  # type: ignore[arg-type]


LOCAL = Service("local", {}, {}, "distribute")


@dataclass
class Request:
    """What the fetcher needs to get an answer from any worker."""

    target: Target
    # As src/worker/proxy/messages.ts describes it.
    message: dict[str, Any]
    blobs: dict[str, Any]


def request_for(service: Service, question: str, steps: list[Step], *args: Any, **details: Any) -> Request:
    message = {
        "version": PROXY_VERSION,
        "ask": question,
        "args": Step("tensorfeed", question, *args).args,
        "steps": listing_of(steps),
        "process": f"{socket.gethostname()}:{os.getpid()}",
        **{name: value for name, value in details.items() if value is not None},
    }
    graphs = [step.graph for step in steps if step.graph]
    return Request(service.target(), message, {key: blob for graph in graphs for key, blob in graph.blobs.items()})


def ask(request: Request) -> Any:
    """Gives the proxy's reply."""
    link = Link(request)
    try:
        while True:
            kind, value = link.receive()
            if kind == "answer":
                return value
    finally:
        link.close()


def build(service: Service, last: Step) -> Graph:
    """Has a worker list a pipeline's files. That is done once, so that every epoch and every worker has the same."""
    if last.graph:
        return last.graph
    # Whether parts of a shuffle overlap shows only where they are built together.
    own = ancestry(last)
    shuffles = [step for step in own if step.call == "shuffle"] if any(step.call in CUTS for step in own) else []
    others = list(dict.fromkeys(part for shuffle in shuffles for part in shuffle.parts_read))
    others = [part for part in others if last not in ancestry(part)]
    steps = ancestry(*others, last)
    answer = ask(request_for(service, "build", steps, readBefore=[steps.index(part) for part in others]))["answer"]
    for source in answer["sources"]:
        steps[source["step"]].graph = Graph(source["manifest"], answer["blobs"], sharded=False)
        steps[source["step"]].class_names = source["classNames"]
    for shuffle in shuffles:
        shuffle.parts_read = [*shuffle.parts_read[-MOST_PARTS_REMEMBERED:], last]
    last.graph = Graph(answer["manifest"], answer["blobs"], answer["sharded"])
    return last.graph
