from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar, Unpack

from ._operators import Operators
from ._requests import LOCAL, Request, Service, ask, build, request_for
from ._steps import Builtin, ModuleFunction, Step, ancestry, options_of, snake_case, step_of
from .errors import FeedError
from .iterator import DatasetIterator, Progress
from .options import DistributeOptions, SplitOptions

Result = TypeVar("Result")
Builtins: TypeAlias = "Builtin | Sequence[Builtin] | Mapping[str, Builtins]"

# These give the same elements before a one-to-one function as after it.
PASS_FUNCTIONS = ("take", "skip", "repeat", "prefetch", "withOptions", "shard")


@dataclass(frozen=True)
class Reading:
    """How a pipeline is read from a service, and what follows that."""

    service: Service
    # A Loader's, which the workers run.
    shard: Step | None = None
    later: tuple[Step, ...] = ()
    functions: tuple[Callable[[Any], Any], ...] = ()


def _rows_in(data: Any) -> int:
    """0 for a single value."""
    if isinstance(data, Mapping):
        return _rows_in(next(iter(data.values()), None))
    return len(data) if isinstance(data, list | tuple | range) or getattr(data, "ndim", 0) > 0 else 0


class Dataset(Operators):
    """An immutable, lazy pipeline. Each iteration is the next epoch.

    Workers run it: those of the service that `distribute()` names, or else local ones.
    """

    def __init__(self, step: Step, reading: Reading | None = None) -> None:
        self._step, self._reading = step, reading
        self._progress = Progress()

    @classmethod
    def zip(cls, *datasets: Any) -> Dataset:
        """An element of each dataset, in the shape of the list or dict that holds them. It ends with the shortest."""
        return cls._source("zip", *datasets)

    def map(
        self, how: Builtins | ModuleFunction | Callable[[Any], Any] | None = None, /, **fields: Builtins
    ) -> Dataset:
        """Changes each element with built-ins: one, a list, or some by field, as in `map(label=ops.cast("int64"))`.

        It also takes a `module_function()`. After `distribute()` it takes a Python function, which runs in the trainer.
        """
        if (how is None) == (not fields):
            raise TypeError("map() takes either one argument, or built-ins by field as keywords")
        if callable(how) and self._reading:
            return Dataset(self._step, replace(self._reading, functions=(*self._reading.functions, how)))
        return self._then("map", fields or how)

    def split(self, shares: Mapping[str, float], **options: Unpack[SplitOptions]) -> dict[str, Dataset]:
        """Divides the dataset into parts with no element in common, as in `split({"train": 0.9, "validation": 0.1})`.

        An element is in the same part in every epoch and process, and when files are added.
        """
        parts = Dataset(Step(self._as_step, "split", shares, options_of(**options)))
        return {name: Dataset(Step("tensorfeed", "part", parts, name)) for name in shares}

    def distribute(self, service: str, **options: Unpack[DistributeOptions]) -> Dataset:
        """Runs everything so far on a service: the dispatcher's "host:port", or "local" for one on this machine."""
        return Dataset(
            self._as_step, Reading(Service(service, options, DistributeOptions.__annotations__, "distribute"))
        )

    def apply(self, transform: Callable[[Dataset], Result]) -> Result:
        """`transform(self)`, to keep a chain going."""
        return transform(self)

    @property
    def class_names(self) -> list[str]:
        """The classes of the `image_folder()` that this pipeline reads, in the order of their labels."""
        folders = [step for step in ancestry(self._step) if step.call == "imageFolder"]
        if len(folders) != 1:
            raise AttributeError(f"class_names needs a pipeline with one image_folder(), and this has {len(folders)}")
        if folders[0].class_names is None:
            build(self._service, self._step)
        return list(folders[0].class_names or ())

    def iterator(self, *, epoch: int | None = None, resume: Mapping[str, Any] | None = None) -> DatasetIterator:
        """An iterator that can save its state. It starts nothing before its first element is asked for.

        Args:
            epoch: The epoch to read. Default: the one after the last that this dataset began.
            resume: What `state()` gave, here or in TypeScript: go on from there.
        """
        functions = self._reading.functions if self._reading else ()
        return DatasetIterator(self._request, self._progress, functions, epoch, resume)

    def __iter__(self) -> DatasetIterator:
        return self.iterator()

    def __repr__(self) -> str:
        steps = [step.call for step in ancestry(self._step) if step.on != "ops"]
        later = ["distribute", *(step.call for step in self._later)] if self._reading else []
        return f"<Dataset {', '.join(map(snake_case, steps + later))}>"

    @property
    def _service(self) -> Service:
        return self._reading.service if self._reading else LOCAL

    @property
    def _later(self) -> tuple[Step, ...]:
        return self._reading.later if self._reading else ()

    @property
    def _as_step(self) -> Step:
        if self._reading:
            message = (
                "This dataset is read from a service already. Split and combine datasets first, and distribute() last"
            )
            raise FeedError("INVALID_ARGUMENT", message)
        return self._step

    @classmethod
    def _source(cls, call: str, *args: Any) -> Dataset:
        if call == "fromTensorSlices" and isinstance(args[0], tuple) and all(map(_rows_in, args[0])):
            # As tf.data and TensorDataset take it. A list is a list of elements.
            if len(lengths := {_rows_in(part) for part in args[0]}) > 1:
                message = f"Expected one length for the parts of from_tensor_slices(), received {sorted(lengths)}"
                raise FeedError("INVALID_ARGUMENT", message)
            return cls.zip([cls.from_tensor_slices(part) for part in args[0]])
        return Dataset(Step("Dataset", call, *args))

    def _then(self, call: str, *args: Any) -> Dataset:
        step = Step(self._step, call, *args)
        if not self._reading:
            return Dataset(step)
        if self._reading.functions and call not in PASS_FUNCTIONS:
            message = f"{snake_case(call)}() runs on the service, so it cannot follow a Python function. Put it first"
            raise FeedError("INVALID_ARGUMENT", message)
        return Dataset(self._step, replace(self._reading, later=(*self._later, step)))

    def _ask(self, question: str, *args: Any) -> Any:
        if self._reading and self._reading.functions and question not in ("count", "cardinality", "explain"):
            message = f"{snake_case(question)}() runs on the service, so it cannot follow a Python function"
            raise FeedError("INVALID_ARGUMENT", message)
        reply = ask(self._request(question, *args, seed=self._progress.seed))
        self._progress.seed = reply["seed"]
        return reply["answer"]

    def _request(self, question: str, *args: Any, **details: Any) -> Request:
        service, last = self._service, self._served()
        for step in self._later:
            last = step.after(last)
        return request_for(service, question, ancestry(last), *args, **details)

    def _served(self) -> Step:
        """The step that reads from the service."""
        service, shard = self._service, self._reading and self._reading.shard
        if self._step.call == "registered" and not shard:
            return Step("tensorfeed", "fromDatasetId", {**service.options, **self._step.args[0]})
        step = step_of(build(service, self._step), to_build_on=False)
        return Step("tensorfeed", "distribute", Dataset(shard.after(step) if shard else step), service.options)

    def _distributed(self) -> Dataset:
        return self if self._reading else Dataset(self._step, Reading(LOCAL))

    def _for_trainer(self, count: int, index: int, pad: bool) -> Dataset:
        """One trainer's part of all that this dataset gives. The workers run all of it, and send only that part."""
        reading, whole = self._reading or Reading(LOCAL), self._step
        if "jobName" in reading.service.options:
            message = "The readers of a shared job divide it as they go. For equal steps, leave job_name out"
            raise FeedError("INVALID_ARGUMENT", f"{message}; or else give Loader() shard=False")
        if reading.later and whole.call == "registered":
            whole = step_of(build(reading.service, whole), to_build_on=True)
        for step in reading.later:
            whole = step.after(whole)
        if build(reading.service, whole).sharded:
            message = "This dataset has a shard() already, and Loader() would divide that part again"
            raise FeedError("INVALID_ARGUMENT", f"{message}. Take the shard() out, or pass shard=False")
        shard = Step(whole, "shard", count, index, {"pad": True} if pad else {"dropRemainder": True})
        return Dataset(whole, replace(reading, shard=shard, later=()))
