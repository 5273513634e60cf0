"""A service's address and credentials, from options and the environment, by the rules of docs/reference/security.md."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .errors import FeedError

ADDRESS = re.compile(r"(?:(grpcs?)://)?(\[[\da-fA-F:.]+\]|[\w.-]+):(\d{1,5})/?")
PEM_START = b"-----BEGIN "
TLS_OPTIONS = ("ca", "cert", "key", "client_ca", "server_name")


@dataclass(frozen=True)
class Tls:
    ca: bytes | None
    cert: bytes | None
    key: bytes | None = field(repr=False)
    server_name: str | None


@dataclass(frozen=True)
class Target:
    """How to reach a service."""

    address: str
    token: str | None = field(repr=False)
    tls: Tls | None
    # Whether a server on this machine may be another user's.
    may_call_others: bool
    connect_timeout_ms: float = 120_000
    liveness_timeout_ms: float = 6000


def _refusal(message: str) -> FeedError:
    return FeedError("INVALID_ARGUMENT", message)


def _checked_token(token: object, subject: str) -> str:
    if isinstance(token, str) and re.fullmatch(r"[!-~]{1,4096}", token):
        return token
    raise _refusal(f"Expected 1 to 4096 ASCII characters, with no spaces, for {subject}")


def _token_in_environment() -> str | None:
    if file := os.environ.get("TENSORFEED_TOKEN_FILE"):
        try:
            text = Path(file).read_text("utf-8-sig", "replace")
        except OSError as error:
            # The path is left out, in case it is the token itself.
            raise _refusal(f"Could not read the file that TENSORFEED_TOKEN_FILE names ({error.strerror})") from None
        return _checked_token(text.strip(), "the token in the file that TENSORFEED_TOKEN_FILE names")
    token = os.environ.get("TENSORFEED_TOKEN")
    return _checked_token(token.strip(), "TENSORFEED_TOKEN") if token else None


def _pem(given: Mapping[str, Any], name: str) -> bytes | None:
    value, subject = given.get(name), f'{name} of the option "tls"'
    if not value:
        return None
    pem = value if isinstance(value, bytes) else os.fsencode(value)
    if not isinstance(value, bytes) and PEM_START not in pem:
        try:
            pem = Path(value).read_bytes()
        except OSError as error:
            # No error shows a value that may be a key.
            file = value if re.search(r"\.\w{2,4}$", str(value)) else "the file"
            raise _refusal(f"Could not read {file} for {subject} ({error.strerror})") from None
    if name == "key" and (b"PRIVATE KEY-----" not in pem or b"ENCRYPTED" in pem):
        raise _refusal(f"Expected a private key in PEM, with no passphrase, for {subject}")
    if name != "key" and PEM_START + b"CERTIFICATE" not in pem:
        raise _refusal(f"Expected certificates in PEM for {subject}, and found none")
    return pem


def _tls_of(given: object) -> Tls:
    if given is True:
        given = {name: os.environ.get(f"TENSORFEED_TLS_{name.upper()}") for name in TLS_OPTIONS}
    if not isinstance(given, Mapping) or not set(given) <= set(TLS_OPTIONS):
        raise _refusal(f'Expected True, or a dict with some of {", ".join(TLS_OPTIONS)}, for the option "tls"')
    ca = _pem(given, "ca") or _pem(given, "client_ca")
    tls = Tls(ca, _pem(given, "cert"), _pem(given, "key"), given.get("server_name") or None)
    if (tls.cert is None) != (tls.key is None):
        raise _refusal('Expected both a cert and its key for the option "tls", or neither')
    return tls


def timeouts_of(options: Mapping[str, Any]) -> dict[str, float]:
    timeouts = {name: options[name] for name in ("connect_timeout_ms", "liveness_timeout_ms") if name in options}
    for name, value in timeouts.items():
        if not isinstance(value, int | float) or not value > 0:
            raise _refusal(f'Expected a positive number of milliseconds for the option "{name}", received {value!r}')
    return timeouts


def target_of(service: object, options: Mapping[str, Any]) -> Target:
    match = ADDRESS.fullmatch(service) if isinstance(service, str) else None
    if not match or not 0 < int(match[3]) < 65536:
        raise _refusal(f"Expected host:port, grpc://host:port or 'local' for the service, received {service!r}")
    token = _checked_token(options["token"], 'the option "token"') if "token" in options else _token_in_environment()
    given = options.get("tls", False)
    if given is False and match[1] == "grpcs":
        given = True
    tls = None if given is False else _tls_of(given)
    insecure = os.environ.get("TENSORFEED_INSECURE", "").lower() in ("true", "yes", "on", "1")
    return Target(f"{match[2]}:{match[3]}", token, tls, bool(token or tls or insecure), **timeouts_of(options))
