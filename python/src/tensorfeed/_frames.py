"""The frame: one nest of lists, dicts, primitives and arrays, cut into checked chunks. native/element defines it."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import cramjam
import ml_dtypes
import numpy as np
import xxhash
from numpy.typing import NDArray

from .errors import FeedError

VERSION = 1
CHUNK_BYTES = 1 << 20
MAX_SAFE_INTEGER = 2**53 - 1

UNDEFINED_TAG, NULL, BOOL, NUMBER, BIGINT, TEXT, LIST, RECORD, ARRAY, PLACED_ARRAY = range(10)
DTYPES: list[np.dtype[Any]] = [
    np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    for name in (
        *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
        *("float16", "bfloat16", "float32", "float64", "complex64"),
    )
]
STRING, BYTES = len(DTYPES), len(DTYPES) + 1

# A protobuf tag and length, the version, the codec, the size before compression, and a checksum.
PREFIX = struct.Struct("<4sBBIQ")
CHECKED_PREFIX_BYTES = 10
PREAMBLE = struct.Struct("<QQ")
DOUBLE = struct.Struct("<d")

DECOMPRESSORS: dict[int, Callable[[memoryview, int], Any]] = {
    1: lambda stored, size: cramjam.lz4.decompress_block(stored, output_len=size),
    2: lambda stored, size: cramjam.zstd.decompress(stored),
    3: lambda stored, size: cramjam.snappy.decompress_raw(stored),
}


class Undefined:
    """JavaScript's `undefined`, for an argument that is left out."""


class Memory(Protocol):
    """Where a frame's arrays go."""

    def placed(self, slot: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
        """Stands for an array that the sender has put into shared memory."""

    def allocate(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[Any, NDArray[np.uint8]]:
        """What stands for a new array, and its bytes, to be filled."""


def allocate(dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[Any, NDArray[np.uint8]]:
    array = np.empty(shape, dtype)
    return array, array.reshape(-1).view(np.uint8)


def number_of(value: float) -> int | float:
    """JavaScript has one type of number. A whole one becomes an int, as it does in JSON."""
    is_whole = value.is_integer() and abs(value) <= MAX_SAFE_INTEGER
    return int(value) if is_whole and (value != 0 or math.copysign(1, value) > 0) else value


def _damaged(reason: str) -> FeedError:
    return FeedError("DATA_LOSS", f"Damaged frame: {reason}")


def _checksum(prefix: bytes | memoryview, ordinal: int, stored: bytes | memoryview) -> int:
    hasher = xxhash.xxh3_64(bytes(prefix[:CHECKED_PREFIX_BYTES]) + ordinal.to_bytes(8, "little"))
    hasher.update(stored)
    return hasher.intdigest()


class _Writer:
    def __init__(self, value: Any) -> None:
        self.head = bytearray(PREAMBLE.size)
        self.body: list[memoryview] = []
        self._write(value)
        PREAMBLE.pack_into(self.head, 0, len(self.head) - PREAMBLE.size, sum(map(len, self.body)))

    def _varints(self, *numbers: int) -> None:
        for number in numbers:
            while number >= 0x80:
                self.head.append(number & 0x7F | 0x80)
                number >>= 7
            self.head.append(number)

    def _text(self, text: str) -> None:
        encoded = text.encode()
        self._varints(2 * len(encoded))
        self.head += encoded

    def _write(self, value: Any) -> None:
        if value is None or value is Undefined:
            self._varints(NULL if value is None else UNDEFINED_TAG)
        elif isinstance(value, bool):
            self._varints(BOOL, value)
        elif isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
            words = (abs(value).bit_length() + 63) // 64
            self._varints(BIGINT, 2 * words + (value < 0))
            self.head += abs(value).to_bytes(8 * words, "little")
        elif isinstance(value, int | float):
            self._varints(NUMBER)
            self.head += DOUBLE.pack(value)
        elif isinstance(value, str):
            self._varints(TEXT)
            self._text(value)
        elif isinstance(value, list | tuple):
            self._varints(LIST, len(value))
            for item in value:
                self._write(item)
        elif isinstance(value, Mapping):
            self._varints(RECORD, len(value))
            for key, item in value.items():
                self._text(key)
                self._write(item)
        else:
            self._array(value)

    def _array(self, array: NDArray[Any]) -> None:
        if array.dtype in DTYPES:
            self._varints(ARRAY, DTYPES.index(array.dtype), array.ndim, *array.shape)
            self.body.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            return
        items = array.reshape(-1).tolist()
        is_text = all(isinstance(item, str) for item in items)
        self._varints(ARRAY, STRING if is_text else BYTES, array.ndim, *array.shape)
        for item in items:
            if is_text:
                self._text(item)
            else:
                self._varints(len(item))
                self.body.append(memoryview(item))


def encode(value: Any) -> Iterator[bytes]:
    """The chunks of a frame. Each is a gRPC message."""
    writer = _Writer(value)
    flat = memoryview(b"".join([writer.head, *writer.body]))
    for ordinal, start in enumerate(range(0, len(flat), CHUNK_BYTES)):
        stored = flat[start : start + CHUNK_BYTES]
        length = len(stored) + PREFIX.size - 4
        field = bytes([0x0A, length & 0x7F | 0x80, length >> 7 & 0x7F | 0x80, length >> 14])
        checksum = _checksum(PREFIX.pack(field, VERSION, 0, len(stored), 0), ordinal, stored)
        yield PREFIX.pack(field, VERSION, 0, len(stored), checksum) + stored


def fingerprint(text: str) -> str:
    """The hash that the core gives a string."""
    return xxhash.xxh3_128_hexdigest(bytes(_Writer(text).head))


def chunks_of(frame: bytes) -> Iterator[bytes]:
    """For a frame that lies in one piece."""
    start = 0
    while start < len(frame):
        low, middle, high = frame[start + 1 : start + 4]
        end = start + 4 + (low & 0x7F | (middle & 0x7F) << 7 | high << 14)
        yield frame[start:end]
        start = end


class _Reader:
    def __init__(self, chunks: Iterator[bytes], memory: Memory | None) -> None:
        self._chunks, self._memory = chunks, memory
        self._rest = memoryview(b"")
        self._ordinal = self._at = 0
        self._head = self._bytes(PREAMBLE.unpack(self._bytes(PREAMBLE.size))[0])

    def _next_chunk(self) -> memoryview:
        chunk = next(self._chunks, None)
        if chunk is None:
            raise EOFError
        _, version, codec, size, checksum = PREFIX.unpack_from(chunk)
        if version != VERSION:
            raise _damaged(f"it has format version {version}, and this package reads {VERSION}. Upgrade the package")
        stored = memoryview(chunk)[PREFIX.size :]
        if _checksum(chunk, self._ordinal, stored) != checksum:
            raise _damaged("a chunk fails its checksum")
        self._ordinal += 1
        return memoryview(DECOMPRESSORS[codec](stored, size)) if codec else stored

    def _fill(self, target: memoryview) -> None:
        while target:
            self._rest = self._rest or self._next_chunk()
            size = min(len(target), len(self._rest))
            target[:size] = self._rest[:size]
            target, self._rest = target[size:], self._rest[size:]

    def _bytes(self, size: int) -> bytes:
        buffer = bytearray(size)
        self._fill(memoryview(buffer))
        return bytes(buffer)

    def _varint(self) -> int:
        number = shift = 0
        while True:
            byte = self._head[self._at]
            self._at += 1
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
            shift += 7

    def _take(self, size: int) -> bytes:
        self._at += size
        return self._head[self._at - size : self._at]

    def _text(self) -> str:
        size, is_utf16 = divmod(self._varint(), 2)
        return self._take(size).decode("utf-16-le" if is_utf16 else "utf-8", "surrogatepass")

    def read(self) -> Any:
        tag = self._varint()
        if tag == NUMBER:
            return number_of(DOUBLE.unpack(self._take(8))[0])
        if tag == RECORD:
            return {self._text(): self.read() for _ in range(self._varint())}
        if tag == LIST:
            return [self.read() for _ in range(self._varint())]
        if tag in (ARRAY, PLACED_ARRAY):
            return self._array(tag)
        if tag == TEXT:
            return self._text()
        if tag == BOOL:
            return self._varint() != 0
        if tag == BIGINT:
            words, is_negative = divmod(self._varint(), 2)
            return (-1) ** is_negative * int.from_bytes(self._take(8 * words), "little")
        if tag in (NULL, UNDEFINED_TAG):
            return None
        raise _damaged("it holds a value of an unknown kind")

    def _array(self, tag: int) -> Any:
        kind = self._varint()
        shape = tuple([self._varint() for _ in range(self._varint())])
        if kind in (STRING, BYTES):
            items = np.empty(math.prod(shape), object)
            items[:] = [self._text() if kind == STRING else self._bytes(self._varint()) for _ in items]
            return items.reshape(shape)
        if tag == PLACED_ARRAY and self._memory:
            return self._memory.placed(self._varint(), DTYPES[kind], shape)
        array, target = (self._memory.allocate if self._memory else allocate)(DTYPES[kind], shape)
        self._fill(target.data)
        return array


def decode(chunks: Iterator[bytes], memory: Memory | None = None) -> Any:
    """Reads one frame. Raises EOFError if the chunks end first."""
    return _Reader(chunks, memory).read()
