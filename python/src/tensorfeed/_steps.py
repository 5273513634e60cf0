"""A pipeline as data: calls of the TypeScript API, which a worker replays. So each operator has one implementation."""

from __future__ import annotations

import copy
import datetime
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from ._frames import DTYPES, MAX_SAFE_INTEGER, Undefined
from .errors import FeedError

URL = re.compile(r"[a-zA-Z][\w+.-]+://|file:")
TAKING_DATA = ("fromTensors", "fromTensorSlices", "fromModule")


@dataclass(frozen=True)
class Graph:
    """A pipeline that has been built: its files are listed, and its functions captured."""

    manifest: str
    blobs: dict[str, Any]
    sharded: bool


class Step:
    """One call: of a method of an earlier step's dataset, or of a function of "Dataset", "ops" or "tensorfeed"."""

    def __init__(self, on: Step | str, call: str, *args: Any) -> None:
        self.on, self.call = on, call
        self.links: list[tuple[list[str | int], Step]] = []
        self.args = [self._plain(value, [at]) for at, value in enumerate(args)]
        # What is known once it has been built.
        self.graph: Graph | None = None
        self.class_names: list[str] | None = None
        self.parts_read: list[Step] = []

    @property
    def inputs(self) -> list[Step]:
        return [*([self.on] if isinstance(self.on, Step) else []), *(step for _, step in self.links)]

    def after(self, other: Step) -> Step:
        """The same call on another dataset."""
        step = copy.copy(self)
        step.on = other
        return step

    def _plain(self, value: Any, path: list[str | int]) -> Any:
        """A copy that a frame can hold, with None for each other step."""
        if value is None or value is Undefined or type(value) in (bool, int, float, str):
            return value
        if isinstance(step := getattr(value, "_as_step", None), Step):
            self.links.append((path, step))
            return None
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return {key: self._plain(item, [*path, key]) for key, item in value.items()}
        if isinstance(value, list | tuple | range | set | frozenset):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            return [self._plain(item, [*path, at]) for at, item in enumerate(items)]
        if isinstance(value, bytes | bytearray):
            return np.frombuffer(bytes(value), np.uint8)
        if isinstance(value, np.number | np.bool_ | np.str_) and not isinstance(value, np.complexfloating):
            return value.item()
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, int | float | str):
            return value
        if isinstance(value, datetime.date | np.datetime64) and self.call not in TAKING_DATA:
            self.links.append((path, Step("tensorfeed", "date", _milliseconds_of(value))))
            return None
        if name := _name_of_dtype(value):
            return name
        if hasattr(value, "__array__"):
            # Only data stays an array. An option takes a list.
            return self._array(_copy_of(value)) if self.call in TAKING_DATA else _copy_of(value).tolist()
        if callable(value) and not isinstance(value, type):
            raise refusal_of_function(self.call)
        expected = "numbers, strings, arrays, lists, or dicts with strings for keys"
        raise FeedError(
            "INVALID_ARGUMENT", f"Expected {expected} for {snake_case(self.call)}(), received {value!r:.80}"
        )

    def _array(self, array: Any) -> Any:
        native = array.astype(array.dtype.newbyteorder("="), copy=False) if array.dtype.byteorder == ">" else array
        if native.dtype in DTYPES or any(all(isinstance(item, kind) for item in array.flat) for kind in (str, bytes)):
            return native
        raise FeedError(
            "INVALID_ARGUMENT",
            f"{snake_case(self.call)}() cannot take an array of {array.dtype}. Convert it with astype() first",
        )


def _milliseconds_of(time: Any) -> float:
    """Since 1970. A time with no zone is in UTC, as it is in Parquet."""
    if getattr(time, "tzinfo", None):
        time = time.astimezone(datetime.UTC).replace(tzinfo=None)
    return float((np.datetime64(time) - np.datetime64(0, "ms")) / np.timedelta64(1, "ms"))


def _name_of_dtype(value: Any) -> str | None:
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    return str(value).removeprefix("torch.") if repr(type(value)) == "<class 'torch.dtype'>" else None


def _copy_of(array: Any) -> Any:
    if str(getattr(array, "dtype", "")) == "torch.bfloat16":
        return np.asarray(array.float()).astype(ml_dtypes.bfloat16)
    return np.array(np.asarray(array))


class Builtin:
    """A step for `map()`, from `ops`."""

    def __init__(self, name: str, *args: Any) -> None:
        self._as_step = Step("ops", name, *args)

    def __repr__(self) -> str:
        return f"ops.{snake_case(self._as_step.call)}(...)"


class ModuleFunction:
    """A JavaScript function that workers import, from `module_function()`."""

    def __init__(self, specifier: str, export: str, *args: Any) -> None:
        self._as_step = Step("tensorfeed", "fromModule", specifier, export, *args)


def refusal_of_function(call: str) -> FeedError:
    return FeedError(
        "INVALID_ARGUMENT",
        f"Workers run no Python, so {snake_case(call)}() cannot take a Python function here. Use the built-ins of "
        "tensorfeed.ops or a source's `where`; or write the function in JavaScript, for module_function() or "
        "from_module(); or give map() a function of the whole element after distribute(), to run in the trainer",
    )


def step_of(graph: Graph, to_build_on: bool) -> Step:
    step = Step("tensorfeed", "graph", graph.manifest, to_build_on)
    step.graph = graph
    return step


def ancestry(*lasts: Step) -> list[Step]:
    """Every step once, each after those that it needs."""
    ordered: dict[Step, None] = {}
    pending = list(reversed(lasts))
    while pending:
        if missing := [step for step in pending[-1].inputs if step not in ordered]:
            pending += reversed(missing)
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def listing_of(steps: list[Step]) -> list[dict[str, Any]]:
    places = {step: place for place, step in enumerate(steps)}
    # A source's files are listed once, for all that is made from it.
    listed = [
        step_of(step.graph, to_build_on=True) if step.on == "Dataset" and step.graph and not step.links else step
        for step in steps
    ]
    return [
        {
            "on": places[step.on] if isinstance(step.on, Step) else step.on,
            "call": step.call,
            "args": step.args,
            "links": [{"path": path, "step": places[other]} for path, other in step.links],
        }
        for step in listed
    ]


def options_of(**options: Any) -> dict[str, Any]:
    # PyTorch's seeds have 64 bits, and a JavaScript number holds 53.
    if isinstance(seed := options.get("seed"), int) and seed > MAX_SAFE_INTEGER:
        options["seed"] = seed & MAX_SAFE_INTEGER
    return {name: value for name, value in options.items() if value is not None}


def or_undefined(value: Any) -> Any:
    return Undefined if value is None else value


def absolute(paths: Any) -> Any:
    """Paths as a worker needs them, whose own folder is another."""
    if isinstance(paths, str | os.PathLike):
        path = os.fsdecode(paths)
        return path if not path or URL.match(path) else os.path.join(os.getcwd(), path)
    return [absolute(path) for path in paths] if isinstance(paths, Iterable) else paths


def camel_case(word: Any) -> Any:
    return re.sub(r"_(\w)", lambda match: match[1].upper(), word) if isinstance(word, str) else word


def snake_case(word: str) -> str:
    return re.sub(r"[A-Z]", lambda match: f"_{match[0].lower()}", word)


def camel_options(options: Any) -> Any:
    return {camel_case(name): value for name, value in options.items()} if isinstance(options, Mapping) else options


def camel_keys(fields: Any) -> Any:
    """For options by field. The fields' own names are the user's."""
    return {name: camel_options(options) for name, options in fields.items()} if isinstance(fields, Mapping) else fields
