from __future__ import annotations

import queue
import re
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

from .. import _frames
from .._arena import Landing
from .._credentials import Target
from ..errors import FeedError
from .peers import checked_address, why_refused
from .trainer import Closed, Trainer

PROTOCOL = "1"
# With these the connection has failed or the server has gone, so trying again may work.
TRANSIENT = ("UNAVAILABLE", "CANCELLED", "UNKNOWN", "INTERNAL")
NOT_CONNECTED = re.compile(r"failed to connect to all addresses; last error: (\w+: )?(ipv\d:\S+ )?")


class Lost(Exception):
    """A server did not answer, or stopped."""


def _channel_to(target: Target, address: str) -> Any:
    liveness_ms = int(min(target.liveness_timeout_ms, 2**30))
    options: dict[str, int | str] = {
        "grpc.keepalive_time_ms": liveness_ms // 3 + 1,
        "grpc.keepalive_timeout_ms": liveness_ms * 2 // 3 + 1,
        "grpc.http2.ping_timeout_ms": liveness_ms * 2 // 3 + 1,
        "grpc.http2.max_pings_without_data": 0,
        # This is how long connecting may take.
        "grpc.min_reconnect_backoff_ms": max(100, liveness_ms),
        "grpc.use_local_subchannel_pool": 1,
        "grpc.enable_http_proxy": 0,
        "grpc.enable_retries": 0,
        "grpc.service_config_disable_resolution": 1,
    }
    if not (tls := target.tls):
        return grpc.insecure_channel(address, list(options.items()))
    if tls.server_name:
        options["grpc.ssl_target_name_override"] = tls.server_name
    system = ssl.get_default_verify_paths().cafile
    trusted = tls.ca or (Path(system).read_bytes() if system else None)
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(trusted, tls.key, tls.cert), list(options.items()))


class Call:
    """Frames both ways, on a connection of its own. With `only`, that is the one message that this side sends."""

    def __init__(
        self,
        trainer: Trainer,
        target: Target,
        address: str,
        method: str,
        landing: Landing | None = None,
        only: bytes | None = None,
    ) -> None:
        self.address = address
        self._trainer, self._target, self._landing = trainer, target, landing
        checked = address if target.may_call_others else checked_address(address)
        if not checked:
            raise Lost("Connection refused")
        metadata = [("tensorfeed-protocol", PROTOCOL)]
        if target.token:
            metadata.append(("authorization", f"Bearer {target.token}"))
        self._offer = landing.offer() if landing else None
        if self._offer:
            metadata.append(("tensorfeed-arena-1", self._offer[1]))
        self._outgoing: queue.SimpleQueue[Iterator[bytes] | None] = queue.SimpleQueue()
        chunks = (chunk for frame in iter(self._outgoing.get, None) for chunk in frame)
        self._channel = _channel_to(target, checked)
        path = f"/tensorfeed.v1.{method}"
        if only is None:
            self._incoming = self._channel.stream_stream(path)(chunks, metadata=metadata)
        else:
            self._incoming = self._channel.unary_stream(path)(only, metadata=metadata)
        trainer.adopt(self)

    def send(self, value: Any) -> None:
        self._outgoing.put(_frames.encode(value))

    def receive(self) -> Any:
        try:
            return _frames.decode(self._incoming, self._landing)
        except (grpc.RpcError, EOFError) as error:
            failure = self._explained(error)
        if self._landing and self._offer:
            self._landing.end_call(self._offer[0])
        raise failure

    def close(self) -> None:
        self._trainer.disown(self)
        self._incoming.cancel()
        self._outgoing.put(None)
        self._channel.close()

    def _explained(self, error: Any) -> Exception:
        if self._trainer.gone.is_set():
            return Closed()
        if isinstance(error, EOFError):
            return Lost("it ended the call early")
        code, message = error.code().name, error.details() or ""
        if NOT_CONNECTED.match(message) and (cause := why_refused(self.address, self._target.tls, message)):
            return FeedError("UNAUTHENTICATED", cause)
        if code in TRANSIENT:
            return Lost(NOT_CONNECTED.sub("", message))
        if code == "UNIMPLEMENTED":
            fix = "Give the address of a dispatcher, and run one version of tensorfeed everywhere"
            return FeedError(
                code, f"The server at {self.address} cannot serve Python. {fix}. It says: {message or code}"
            )
        return FeedError(code, f"The server at {self.address} refused the call. {message}")
