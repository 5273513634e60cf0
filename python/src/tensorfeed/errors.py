from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class FeedError(Exception):
    """Every failure of a pipeline or a service. `code` is a gRPC status name, such as "NOT_FOUND"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def error_of(data: Mapping[str, Any]) -> FeedError:
    """The error that a server has described. If a JavaScript function threw it, a note has that one's stack."""
    error = FeedError(data["code"], data["message"])
    if stack := (data.get("cause") or {}).get("stack"):
        error.add_note(stack)
    return error
