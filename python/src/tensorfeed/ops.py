# `npm run api` writes this file from the TypeScript API.
"""Built-in steps for `map()`. They run in the workers' native core, on whole batches at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ._steps import Builtin, camel_keys, options_of, or_undefined

__all__ = [
    "cast",
    "center_crop",
    "decode_image",
    "lookup",
    "normalize",
    "one_hot",
    "parse_example",
    "random_crop",
    "random_flip",
    "random_resized_crop",
    "reshape",
    "resize",
    "scale",
    "stack",
    "transpose",
]


def cast(
    dtype: Literal[
        "bool",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
    ],
) -> Builtin:
    """Converts to another real dtype. Floats become integers by truncation, and saturate; integers wrap."""
    return Builtin("cast", dtype)


def center_crop(size: int | Sequence[int]) -> Builtin:
    """Cuts the part of this size at the centre."""
    return Builtin("centerCrop", size)


def decode_image(
    *,
    channels: int | None = None,
    dtype: Literal["uint8", "uint16"] | None = None,
    auto_orient: bool | None = None,
    max_pixels: int | None = None,
) -> Builtin:
    """Decodes a JPEG or a PNG, whatever the file was named, to [height, width, channels].

    Args:
        channels: 1 is grey, 2 grey and alpha, 3 RGB, 4 RGBA, and 0 what the file has. Default: 3.
        dtype: 'uint16' keeps all of a 16-bit PNG, and stretches other images to its range. Default: 'uint8'.
        auto_orient: Turns the picture as its EXIF data says. Default: True.
        max_pixels: A larger image is refused before memory is taken for it. Default: 2^27.
    """
    return Builtin(
        "decodeImage", options_of(channels=channels, dtype=dtype, autoOrient=auto_orient, maxPixels=max_pixels)
    )


def lookup(vocabulary: Sequence[str | float | int | bool], *, unknown: int | None = None) -> Builtin:
    """Each value's place in `vocabulary`, as int32. Any other value, or None, gives `unknown`, or else an error."""
    return Builtin("lookup", vocabulary, options_of(unknown=unknown))


def normalize(mean: float | Sequence[float], std: float | Sequence[float]) -> Builtin:
    """`(x - mean) / std`, as float32 unless the input is float64. A list has a value for each place on the last
    axis.
    """
    return Builtin("normalize", mean, std)


def one_hot(
    depth: int,
    *,
    dtype: Literal[
        "bool",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
    ]
    | None = None,
    on: float | None = None,
    off: float | None = None,
) -> Builtin:
    """Adds a last axis that is `on` (1) at the label and `off` (0) elsewhere, as float32 unless `dtype` says."""
    return Builtin("oneHot", depth, options_of(dtype=dtype, on=on, off=off))


def parse_example(features: Mapping[str, Any] | None = None) -> Builtin:
    """Parses a tf.train.Example or SequenceExample. Without `features` it gives all of them, as they are stored."""
    return Builtin("parseExample", or_undefined(camel_keys(features)))


def random_crop(size: int | Sequence[int], *, seed: int | None = None, padding: int | None = None) -> Builtin:
    """Cuts a part at a random place, after adding `padding` zeros on every side.

    Args:
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
    """
    return Builtin("randomCrop", size, options_of(seed=seed, padding=padding))


def random_flip(
    *,
    seed: int | None = None,
    direction: Literal["horizontal", "vertical"] | None = None,
    probability: float | None = None,
) -> Builtin:
    """Mirrors left and right, or top and bottom. The default `probability` is 0.5.

    Args:
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
    """
    return Builtin("randomFlip", options_of(seed=seed, direction=direction, probability=probability))


def random_resized_crop(
    size: int | Sequence[int],
    *,
    method: Literal["bilinear", "nearest"] | None = None,
    antialias: bool | None = None,
    seed: int | None = None,
    scale: Sequence[float] | None = None,
    ratio: Sequence[float] | None = None,
) -> Builtin:
    """Cuts a part of random area, proportions and place, and resizes it.

    Args:
        method: 'bilinear' gives float32. 'nearest' keeps the dtype, as a mask of labels needs. Default:
            'bilinear'.
        antialias: Averages all pixels when shrinking, and not only the four nearest. Default: False.
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
        scale: The part's share of the area. Default: [0.08, 1].
        ratio: Its width over its height. Default: [3 / 4, 4 / 3].
    """
    return Builtin(
        "randomResizedCrop", size, options_of(method=method, antialias=antialias, seed=seed, scale=scale, ratio=ratio)
    )


def reshape(shape: Sequence[int]) -> Builtin:
    """The same values in another shape. A length of -1 takes what is left."""
    return Builtin("reshape", shape)


def resize(
    size: Sequence[int],
    *,
    method: Literal["bilinear", "nearest"] | None = None,
    antialias: bool | None = None,
    fit: Literal["fill", "inside", "outside"] | None = None,
) -> Builtin:
    """As tf.image.resize. With `fit`, the image keeps its proportions and lies just inside or outside the size.

    Args:
        method: 'bilinear' gives float32. 'nearest' keeps the dtype, as a mask of labels needs. Default:
            'bilinear'.
        antialias: Averages all pixels when shrinking, and not only the four nearest. Default: False.
    """
    return Builtin("resize", size, options_of(method=method, antialias=antialias, fit=fit))


def scale(factor: float, offset: float | None = None) -> Builtin:
    """`x * factor + offset`, as float32 unless the input is float64."""
    return Builtin("scale", factor, or_undefined(offset))


def stack(
    fields: Sequence[str],
    *,
    dtype: Literal[
        "bool",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
    ]
    | None = None,
) -> Builtin:
    """One vector from a row's `fields`, or one matrix from a batch's, as float32 unless `dtype` says. It takes
    their place.
    """
    return Builtin("stack", fields, options_of(dtype=dtype))


def transpose(order: Sequence[int] | None = None) -> Builtin:
    """Axis i of the result is axis `order[i]` of the input. Without an order, the axes are reversed."""
    return Builtin("transpose", or_undefined(order))
