"""Pipelines that were written in TypeScript, or are stored on a service."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Unpack

from . import _node
from ._requests import Service, ask, build, request_for
from ._steps import Graph, ModuleFunction, Step, absolute, step_of
from .dataset import Dataset, Reading
from .options import DistributeOptions, RegisterOptions


def from_module(
    path: str | os.PathLike[str],
    service: str | None = None,
    *,
    export: str = "default",
    args: list[Any] | tuple[Any, ...] = (),
    **options: Unpack[DistributeOptions],
) -> Dataset:
    """The dataset that a TypeScript or JavaScript module exports. Node runs the module here, once.

    Args:
        service: Where to `distribute()` it, with `options`. Leave it out to add operators first.
        export: The export: a dataset, or a function that makes one of `args`.
    """
    if service is None and options:
        raise TypeError(f"from_module() needs a service for {min(options)!r}")
    packed = _node.pack_module(Path(path).absolute(), export, Step("tensorfeed", "fromModule", *args).args)
    dataset = Dataset(step_of(Graph(packed["manifest"], packed["blobs"], packed["sharded"]), to_build_on=True))
    return dataset if service is None else dataset.distribute(service, **options)


def module_function(specifier: str | os.PathLike[str], export: str, *args: Any) -> ModuleFunction:
    """A module's export as the function of an operator, which calls it as `fn(element, context, ...args)`.

    Workers must see the file at the same path, or have the package. It is TypeScript's `fromModule()`.
    """
    name = os.fsdecode(specifier)
    is_file = isinstance(specifier, os.PathLike) or name.startswith(".") or os.path.isfile(name)
    return ModuleFunction(os.path.normpath(absolute(name)) if is_file else name, export, *args)


def from_dataset_id(service: str, dataset_id: str, **options: Unpack[DistributeOptions]) -> Dataset:
    """Reads a dataset that is registered on a service."""
    known = Service(service, options, DistributeOptions.__annotations__, "from_dataset_id")
    waiting = {name: value for name, value in known.options.items() if name.endswith("TimeoutMs")}
    return Dataset(Step("tensorfeed", "registered", {**waiting, "datasetId": dataset_id}), Reading(known))


def register_dataset(service: str, dataset: Dataset, **options: Unpack[RegisterOptions]) -> str:
    """Stores a pipeline on a service, for `from_dataset_id()` in either language, and gives its id."""
    known = Service(service, options, RegisterOptions.__annotations__, "register_dataset")
    step = step_of(build(known, dataset._as_step), to_build_on=False)
    return str(ask(request_for(known, "register", [step], known.options))["answer"])
