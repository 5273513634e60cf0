from __future__ import annotations

import contextlib
import gc
import os
import socket
import threading
import traceback
from multiprocessing.connection import Connection

from .._arena import Arena, Landing
from .._requests import Request
from ..errors import FeedError
from .iteration import Iteration
from .proxy import answer
from .trainer import Closed, Trainer

MOST_DESCRIPTORS = 3


def _take_request(trainer: Trainer, descriptors: list[int]) -> tuple[Request, list[Arena]]:
    try:
        trainer.send("greeting", None)
        request, secrets = trainer.receive()
    except Closed:
        for descriptor in descriptors:
            os.close(descriptor)
        raise
    return request, list(map(Arena, descriptors, secrets))


def _serve(descriptors: list[int]) -> None:
    trainer = Trainer(Connection(descriptors[0]))
    try:
        request, arenas = _take_request(trainer, descriptors[1:])
        own, offered, *_ = [*arenas, None, None]
        if request.message["ask"] == "iterate":
            Iteration(trainer, request, Landing(own, offered)).run()
        else:
            trainer.listen()
            trainer.send("answer", answer(trainer, request))
    except Closed:
        pass
    except Exception as error:
        unforeseen = FeedError("INTERNAL", f"The fetcher has failed: {traceback.format_exc()}")
        with contextlib.suppress(Closed):
            trainer.send("error", error if isinstance(error, FeedError) else unforeseen)
    finally:
        trainer.close()


def _serve_and_collect(descriptors: list[int]) -> None:
    _serve(descriptors)
    # A call that has failed is its own exception, in a cycle that holds its connection and the arenas.
    gc.collect()


def main() -> None:
    """Each message on standard input brings the socket of one request, and its arenas."""
    gc.freeze()
    control = socket.socket(fileno=0)
    with contextlib.suppress(ConnectionError):
        while descriptors := socket.recv_fds(control, 1, MOST_DESCRIPTORS)[1]:
            threading.Thread(target=_serve_and_collect, args=[descriptors], daemon=True).start()
    os._exit(0)
