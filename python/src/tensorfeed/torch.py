"""Stands where PyTorch's DataLoader stood."""

from __future__ import annotations

import functools
import math
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
import torch.distributed
from torch.utils.data import IterableDataset

from ._processes import logger
from .dataset import Dataset
from .errors import FeedError
from .iterator import DatasetIterator, check_not_in_loader_worker

__all__ = ["Loader", "to_torch"]


def to_torch(element: Any, *, pin_memory: bool = False, device: torch.device | str | int | None = None) -> Any:
    """The element with a tensor for each array, on the same memory. Arrays of strings or bytes become lists."""
    if isinstance(element, dict):
        return {name: to_torch(item, pin_memory=pin_memory, device=device) for name, item in element.items()}
    if isinstance(element, list | tuple):
        items = [to_torch(item, pin_memory=pin_memory, device=device) for item in element]
        return items if isinstance(element, list) else getattr(element, "_make", tuple)(items)
    if isinstance(element, np.ndarray):
        if element.dtype.kind in "OSU":
            return element.tolist()
        is_bfloat16 = element.dtype.kind == "V"
        element = (
            torch.from_numpy(element.view(np.int16)).view(torch.bfloat16) if is_bfloat16 else torch.from_numpy(element)
        )
    if not isinstance(element, torch.Tensor):
        return element
    tensor = element.pin_memory() if pin_memory else element
    return tensor if device is None else tensor.to(device, non_blocking=pin_memory)


def _place_among_trainers(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is not None and world_size is not None:
        if not 0 <= rank < world_size:
            raise FeedError("INVALID_ARGUMENT", f"Expected a rank from 0 to below {world_size}, received {rank}")
        return rank, world_size
    if rank is not None or world_size is not None:
        raise FeedError("INVALID_ARGUMENT", "Loader() needs both rank and world_size, or neither")
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    # A launcher sets these before the group is made, and every trainer would otherwise get all the data.
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class _Pass(Iterator[Any]):
    """Closes its iterator when a loop is left. The Loader keeps that one, for its state."""

    def __init__(self, iterator: DatasetIterator) -> None:
        self._iterator = iterator

    def __next__(self) -> Any:
        return next(self._iterator)

    def close(self) -> None:
        self._iterator.close()

    __del__ = close


class Loader(IterableDataset[Any]):
    """Gives this trainer's batches as tensors. Each pass is the next epoch, and all trainers take equally many steps.

    Args:
        dataset: The whole pipeline, with its `batch()`, and with no `shard()` for the trainers.
        rank: This trainer's, with `world_size`. Default: those of torch.distributed, or of the launcher.
        pad: For evaluation: no batch is dropped, and a trainer that has run out gets a batch of no rows.
        shard: False reads the dataset as it is, for one with its own `shard()` or a `job_name`.
        pin_memory: Copies each tensor into pinned memory, if there is an accelerator.
        device: Moves each tensor there.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        pad: bool = False,
        shard: bool = True,
        pin_memory: bool = False,
        device: torch.device | str | int | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise FeedError("INVALID_ARGUMENT", f"Expected a tensorfeed Dataset for Loader(), received {dataset!r:.80}")
        self.dataset = dataset
        self.rank, self.world_size = _place_among_trainers(rank, world_size)
        if pin_memory and not torch.accelerator.is_available():
            warnings.warn("pin_memory is set, but no accelerator is found, so no memory is pinned", stacklevel=2)
            pin_memory = False
        own = dataset._for_trainer(self.world_size, self.rank, pad) if shard else dataset._distributed()
        self._own = own.map(functools.partial(to_torch, pin_memory=pin_memory, device=device))
        self._next_epoch = 0
        self._is_epoch_set = False
        self._loaded: dict[str, Any] | None = None
        self._current: DatasetIterator | None = None
        self._length: int | float | None = None

    def __iter__(self) -> Iterator[Any]:
        check_not_in_loader_worker()
        iterator = self._current = self._next_iterator()
        self._next_epoch += 1
        self._loaded, self._is_epoch_set = None, False
        return _Pass(iterator)

    def __len__(self) -> int:
        """The steps in a whole epoch. A TypeError if the dataset is endless, or only reading it can tell."""
        length = self._length = self._own.cardinality() if self._length is None else self._length
        if length is None:
            raise TypeError(
                "Only reading this dataset can tell its length. Its count() does, in one pass on the workers"
            )
        if length == math.inf:
            raise TypeError("This dataset is endless, and has no length")
        return int(length)

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_current": None}

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass. A loaded state of that epoch still holds."""
        self._next_epoch, self._is_epoch_set = epoch, True
        if self._current and self._current.closed:
            self._current = None

    def state_dict(self) -> dict[str, Any]:
        """Where all trainers stand after this one's last batch, as plain JSON. It loads on any number of them."""
        return (self._current or self._next_iterator()).state()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass go on from there, or begin the next epoch if that one had ended."""
        # This refuses another pipeline's state now, and not after the model has been set up.
        self._loaded = self._own.iterator(resume=state_dict).state()
        self._own._progress.seed = self._loaded["seed"]
        self._current = None
        if not self._is_epoch_set:
            self._next_epoch = self._loaded["epoch"] + self._loaded["done"]

    def stats(self) -> dict[str, Any]:
        """Those of the current or last pass: see `DatasetIterator.stats()`."""
        return (self._current or self._next_iterator()).stats()

    def _resumes(self) -> bool:
        return self._loaded is not None and self._loaded["epoch"] == self._next_epoch

    def _next_iterator(self) -> DatasetIterator:
        if self._resumes():
            return self._own.iterator(resume=self._loaded)
        if self._loaded and self._loaded["epoch"] > self._next_epoch:
            message = (
                "The loaded state is of epoch %d, but set_epoch(%d) goes back to an earlier one, which starts over"
            )
            logger.warning(message, self._loaded["epoch"], self._next_epoch)
        return self._own.iterator(epoch=self._next_epoch)
