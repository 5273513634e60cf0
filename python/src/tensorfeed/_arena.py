"""Shared memory for large arrays, in the layout of native/arena.

The trainer makes an arena, a worker or the fetcher fills its slots, and the trainer's arrays lie in them. Python has no
atomic exchange, so this side writes a slot's holder only while no one else may: after a call has handed it over.
"""

from __future__ import annotations

import ctypes
import fcntl
import itertools
import math
import mmap
import os
import struct
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _frames
from .errors import FeedError

SLOTS = 1024
SLOT_STRIDE = 1 << 36
FREE, READER, FIRST_CALL = range(3)
MIN_PLACED_BYTES = 64 << 10
# Free slots keep their pages up to here, as fresh ones cost several times a copy.
MAX_IDLE_BYTES = 256 << 20
# A worker places nothing while this much waits to be taken.
WINDOW_BYTES = 256 << 20

# Linux's numbers. Builds of Python for an older C library lack the names.
MFD_CLOEXEC, MFD_ALLOW_SEALING, F_ADD_SEALS, F_SEAL_SHRINK, F_OFD_GETLK = 1, 2, 1033, 2, 36
MAP_POPULATE, MADV_REMOVE = 0x8000, 9
FLOCK = struct.Struct("hhqqi4x")

# Python's own mmap would keep a descriptor open for each array.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class _Mapping:
    address = -1
    # The process that is to free the pages when it lets go. Its forked children are not.
    freed_by: int | None = None

    def __init__(self, descriptor: int, offset: int, size: int, flags: int = MAP_POPULATE) -> None:
        self.size = size
        protection = mmap.PROT_READ | mmap.PROT_WRITE
        self.address = _libc.mmap(None, size, protection, mmap.MAP_SHARED | flags, descriptor, offset)
        if self.address == -1:
            raise FeedError("RESOURCE_EXHAUSTED", f"Could not map {size} bytes: {os.strerror(ctypes.get_errno())}")
        self.__array_interface__ = {"data": (self.address, False), "shape": (size,), "typestr": "|u1", "version": 3}

    # A module's globals may be gone when the last arrays are freed, hence the defaults.
    def __del__(self, libc: Any = _libc, advice: int = MADV_REMOVE, process: Callable[[], int] = os.getpid) -> None:
        if self.address != -1:
            if self.freed_by == process():
                libc.madvise(self.address, self.size, advice)
            libc.munmap(self.address, self.size)


class _Loan:
    """The base of an array in a slot, which lasts as long as any view of that."""

    def __init__(self, mapping: _Mapping, size: int) -> None:
        self._mapping = mapping
        self.__array_interface__ = {**mapping.__array_interface__, "shape": (size,)}


_open_arenas: weakref.WeakValueDictionary[str, Arena] = weakref.WeakValueDictionary()


class Arena:
    """One process's view of an arena. It owns the descriptor."""

    def __init__(self, descriptor: int, secret: str) -> None:
        self.descriptor, self.secret = descriptor, secret
        table = np.asarray(_Mapping(descriptor, 0, 16 * SLOTS)).view(np.uint64)
        self.holders, self.capacities = table[0::2], table[1::2]
        self._lent: dict[weakref.ref[_Loan], int] = {}
        self._returned: list[weakref.ref[_Loan]] = []
        self._mappings: dict[int, _Mapping] = {}
        _open_arenas[secret] = self

    @staticmethod
    def create() -> Arena | None:
        """None where the system cannot make one."""
        if not hasattr(_libc, "memfd_create"):
            return None
        secret = os.urandom(16).hex()
        descriptor = _libc.memfd_create(f"tensorfeed-{secret}".encode(), MFD_CLOEXEC | MFD_ALLOW_SEALING)
        if descriptor < 0:
            return None
        try:
            os.ftruncate(descriptor, (SLOTS + 1) * SLOT_STRIDE)
            fcntl.fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK)
        except OSError:
            os.close(descriptor)
            return None
        return Arena(descriptor, secret)

    def mapping(self, slot: int) -> _Mapping:
        capacity = int(self.capacities[slot])
        if slot not in self._mappings or self._mappings[slot].size != capacity:
            self._mappings[slot] = _Mapping(self.descriptor, (slot + 1) * SLOT_STRIDE, capacity)
        return self._mappings[slot]

    def lend(self, slot: int, size: int) -> _Loan:
        loan = _Loan(self.mapping(slot), size)
        # A callback in Python would swallow a Ctrl-C that fell into it.
        self._lent[weakref.ref(loan, self._returned.append)] = slot
        return loan

    def take_back(self) -> None:
        """Frees the slots whose arrays have gone."""
        while self._returned:
            slot = self._lent.pop(self._returned.pop())
            if self.capacities[self.holders == FREE].sum() > max(MAX_IDLE_BYTES, 4 * int(self.capacities[slot])):
                self._mappings.pop(slot).freed_by = os.getpid()
                self.capacities[slot] = 0
            self.holders[slot] = FREE

    def close(self) -> None:
        """For the trainer. Arrays that it keeps then hold their own pages, and no others."""
        if self.descriptor < 0:
            return
        for slot in self.capacities.nonzero()[0].tolist():
            size = int(self.capacities[slot])
            mapping = self._mappings.get(slot) or _Mapping(self.descriptor, (slot + 1) * SLOT_STRIDE, size or 1, 0)
            mapping.freed_by = os.getpid()
        self.__del__()

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        descriptor, self.descriptor, self._mappings = self.descriptor, -1, {}
        if descriptor >= 0:
            close(descriptor)


def _borrow(secret: str, slot: int, kind: int, shape: tuple[int, ...]) -> NDArray[Any]:
    dtype = _frames.DTYPES[kind]
    return np.asarray(_open_arenas[secret].lend(slot, math.prod(shape) * dtype.itemsize)).view(dtype).reshape(shape)


class Placed:
    """An array in a slot, as the fetcher holds it. Pickling hands it to the trainer, who unpickles the array."""

    def __init__(self, arena: Arena, slot: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self._arena, self._slot, self._dtype, self._shape = arena, slot, dtype, shape
        self._owns = True
        arena.holders[slot] = READER

    def view(self) -> NDArray[Any]:
        """Valid while this object is."""
        size = math.prod(self._shape) * self._dtype.itemsize
        return np.asarray(self._arena.mapping(self._slot))[:size].view(self._dtype).reshape(self._shape)

    def __reduce__(self) -> tuple[Any, ...]:
        self._owns = False
        return _borrow, (self._arena.secret, self._slot, _frames.DTYPES.index(self._dtype), self._shape)

    def __del__(self) -> None:
        if self._owns:
            self._arena.holders[self._slot] = FREE


class Landing:
    """Where the fetcher's frames land: workers write into `offered`, and it writes what comes over gRPC into `own`."""

    def __init__(self, own: Arena | None, offered: Arena | None) -> None:
        self._own, self._offered = own, offered
        self._calls = itertools.count(FIRST_CALL)
        self._ended_calls: list[int] = []
        self._claiming = threading.Lock()

    def offer(self) -> tuple[int, str] | None:
        """A number for a new call, and the header that lets its server write."""
        if not (arena := self._offered):
            return None
        with self._claiming:
            self._ended_calls = [call for call in self._ended_calls if not _free_abandoned(arena, call)]
        call = next(self._calls)
        return call, f"{arena.secret} {os.getpid()} {arena.descriptor} {call} {WINDOW_BYTES}"

    def end_call(self, call: int) -> None:
        with self._claiming:
            self._ended_calls.append(call)

    def placed(self, slot: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Placed:
        arena, size = self._offered, math.prod(shape) * dtype.itemsize
        if not arena or slot >= SLOTS or arena.holders[slot] < FIRST_CALL or arena.capacities[slot] < size:
            raise FeedError("DATA_LOSS", "Damaged frame: it names shared memory that holds nothing of its call")
        return Placed(arena, slot, dtype, shape)

    def allocate(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[Any, NDArray[np.uint8]]:
        size = math.prod(shape) * dtype.itemsize
        if self._own and MIN_PLACED_BYTES <= size <= SLOT_STRIDE:
            with self._claiming:
                slot = _claim(self._own, size)
                placed = None if slot is None else Placed(self._own, slot, dtype, shape)
            if placed:
                return placed, placed.view().reshape(-1).view(np.uint8)
        return _frames.allocate(dtype, shape)


def _claim(arena: Arena, size: int) -> int | None:
    """The first free slot that fits, or else the first that can be made to."""
    free = (arena.holders == FREE) & (arena.capacities <= 2 * size)
    fitting = free & (arena.capacities >= size)
    slot = int((fitting if fitting.any() else free).argmax())
    if not free[slot]:
        return None
    if arena.capacities[slot] < size:
        try:
            # This reports a lack of memory, where a write to the mapping would raise a signal.
            os.posix_fallocate(arena.descriptor, (slot + 1) * SLOT_STRIDE, size)
        except OSError:
            return None
        arena.capacities[slot] = size
    return slot


def _free_abandoned(arena: Arena, call: int) -> bool:
    """Frees the slots whose frames never came, once their writer has let go of its lock."""
    lock = fcntl.fcntl(arena.descriptor, F_OFD_GETLK, FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, call, 1, 0))
    if FLOCK.unpack(lock)[0] != fcntl.F_UNLCK:
        return False
    arena.holders[arena.holders == call] = FREE
    return True
