# `npm run api` writes this file from the TypeScript API.
"""Built-in steps for `map()`. They run in the workers' native core, on whole batches at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from ._steps import Builtin, absolute, camel_keys, options_of, or_undefined

__all__ = [
    "cast",
    "center_crop",
    "color_jitter",
    "cut_mix",
    "decode_image",
    "gaussian_blur",
    "grayscale",
    "lookup",
    "mix_up",
    "normalize",
    "one_hot",
    "pad",
    "parse_example",
    "rand_augment",
    "random_affine",
    "random_crop",
    "random_erasing",
    "random_flip",
    "random_grayscale",
    "random_resized_crop",
    "random_solarize",
    "reshape",
    "resize",
    "scale",
    "stack",
    "tokenize",
    "transpose",
    "trivial_augment",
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
    """Cuts the part of this size at the centre. An odd pixel is left at the bottom or the right."""
    return Builtin("centerCrop", size)


def color_jitter(
    *,
    probability: float | None = None,
    seed: int | None = None,
    brightness: float | Sequence[float] | None = None,
    contrast: float | Sequence[float] | None = None,
    saturation: float | Sequence[float] | None = None,
    hue: float | Sequence[float] | None = None,
) -> Builtin:
    """Changes brightness, contrast, saturation and hue of a uint8 image, by random amounts and in a random order.

    Args:
        probability: How likely an image is to be changed at all.
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
        brightness: A factor's range, or x for 1 - x to 1 + x. Default: no change.
        contrast: As `brightness`.
        saturation: As `brightness`.
        hue: A range of turns of the colour wheel within -0.5 to 0.5, or x for -x to x. Default: no change.
    """
    return Builtin(
        "colorJitter",
        options_of(
            probability=probability, seed=seed, brightness=brightness, contrast=contrast, saturation=saturation, hue=hue
        ),
    )


def cut_mix(
    *,
    image: str | None = None,
    label: str | None = None,
    classes: int | None = None,
    alpha: float | None = None,
    probability: float | None = None,
    seed: int | None = None,
    channels_first: bool | None = None,
) -> Builtin:
    """CutMix, after `batch()`: pastes a box from the image before into each, and blends their labels by its area.

    Args:
        image: The field of the images. Default: 'image'.
        label: The field of the labels: a class for each image, or a row of probabilities. Default: 'label'.
        classes: How many classes there are. Labels that are rows need none.
        alpha: An image's own share is drawn from Beta(alpha, alpha), once for each batch. Default: 1.
        probability: How likely a batch is to be mixed. The others get the same dtypes and shapes. Default:
            1.
        seed: Default: the pipeline's.
        channels_first: Whether an image is [channels, height, width]. Default: True if its first axis is at
            most 4 long, and its last is longer.
    """
    return Builtin(
        "cutMix",
        options_of(
            image=image,
            label=label,
            classes=classes,
            alpha=alpha,
            probability=probability,
            seed=seed,
            channelsFirst=channels_first,
        ),
    )


def decode_image(
    *,
    channels: int | None = None,
    dtype: Literal["uint8", "uint16"] | None = None,
    auto_orient: bool | None = None,
    max_pixels: int | None = None,
    palette: Literal["colors", "indices"] | None = None,
) -> Builtin:
    """Decodes a JPEG, PNG, WebP, GIF or BMP, whatever the file was named, to [height, width, channels].

    Args:
        channels: 1 is grey, 2 grey and alpha, 3 RGB, 4 RGBA, and 0 what the file has. Default: 3.
        dtype: 'uint16' keeps all of a 16-bit PNG, and stretches other images to its range. Default: 'uint8'.
        auto_orient: Turns the picture as its EXIF data says. Default: True.
        max_pixels: A larger image is refused before memory is taken for it. Default: 2^27.
        palette: 'indices' is for masks: one channel of a palette's indices, or of a grey image's values,
            unscaled. Default: 'colors'.
    """
    return Builtin(
        "decodeImage",
        options_of(channels=channels, dtype=dtype, autoOrient=auto_orient, maxPixels=max_pixels, palette=palette),
    )


def gaussian_blur(
    kernel_size: int | Sequence[int],
    *,
    probability: float | None = None,
    seed: int | None = None,
    sigma: float | Sequence[float] | None = None,
) -> Builtin:
    """Blurs a uint8 or float32 image with a kernel of an odd size.

    Args:
        probability: How likely an image is to be changed at all.
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
        sigma: The standard deviation, or its range. Default: [0.1, 2].
    """
    return Builtin("gaussianBlur", kernel_size, options_of(probability=probability, seed=seed, sigma=sigma))


def grayscale(channels: int | None = None) -> Builtin:
    """Makes a uint8 image grey, with 1 or 3 `channels`. The default is 1."""
    return Builtin("grayscale", or_undefined(channels))


def lookup(vocabulary: Sequence[str | float | int | bool], *, unknown: int | None = None) -> Builtin:
    """Each value's place in `vocabulary`, as int32. Any other value, or None, gives `unknown`, or else an error."""
    return Builtin("lookup", vocabulary, options_of(unknown=unknown))


def mix_up(
    *,
    image: str | None = None,
    label: str | None = None,
    classes: int | None = None,
    alpha: float | None = None,
    probability: float | None = None,
    seed: int | None = None,
) -> Builtin:
    """MixUp, after `batch()`: blends each image with the one before it, as float32, and their labels alike.

    Args:
        image: The field of the images. Default: 'image'.
        label: The field of the labels: a class for each image, or a row of probabilities. Default: 'label'.
        classes: How many classes there are. Labels that are rows need none.
        alpha: An image's own share is drawn from Beta(alpha, alpha), once for each batch. Default: 1.
        probability: How likely a batch is to be mixed. The others get the same dtypes and shapes. Default:
            1.
        seed: Default: the pipeline's.
    """
    return Builtin(
        "mixUp", options_of(image=image, label=label, classes=classes, alpha=alpha, probability=probability, seed=seed)
    )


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


def pad(
    padding: int | Sequence[int],
    *,
    fill: float | Sequence[float] | None = None,
    padding_mode: Literal["constant", "edge", "reflect", "symmetric"] | None = None,
) -> Builtin:
    """Adds pixels around an image: one number for all sides, [left and right, top and bottom], or [left, top,
    right, bottom].

    Args:
        fill: For 'constant': one value, or one for each channel. Default: 0.
        padding_mode: 'reflect' mirrors the image about its last pixel, and 'symmetric' repeats that.
            Default: 'constant'.
    """
    return Builtin("pad", padding, options_of(fill=fill, paddingMode=padding_mode))


def parse_example(features: Mapping[str, Any] | None = None) -> Builtin:
    """Parses a tf.train.Example or SequenceExample. Without `features` it gives all of them, as they are stored."""
    return Builtin("parseExample", or_undefined(camel_keys(features)))


def rand_augment(
    *,
    num_magnitude_bins: int | None = None,
    geometry_only: bool | None = None,
    method: Literal["bilinear", "nearest"] | None = None,
    fill: float | Sequence[float] | None = None,
    probability: float | None = None,
    seed: int | None = None,
    num_ops: int | None = None,
    magnitude: int | None = None,
) -> Builtin:
    """RandAugment: some of 14 changes of a uint8 image, drawn at random, all of one magnitude.

    Args:
        num_magnitude_bins: How many magnitudes there are, from none to the largest. Default: 31.
        geometry_only: For a mask, with its image's `seed`: leaves out the changes of colour. Default: False.
        method: 'nearest' takes any dtype, as a mask of labels needs. Default: 'nearest'.
        fill: What shows where the image has moved away: one value, or one for each channel. Default: 0.
        probability: How likely an image is to be changed at all.
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
        num_ops: Default: 2.
        magnitude: A bin, from 0. Default: 9.
    """
    return Builtin(
        "randAugment",
        options_of(
            numMagnitudeBins=num_magnitude_bins,
            geometryOnly=geometry_only,
            method=method,
            fill=fill,
            probability=probability,
            seed=seed,
            numOps=num_ops,
            magnitude=magnitude,
        ),
    )


def random_affine(
    degrees: float | Sequence[float],
    *,
    method: Literal["bilinear", "nearest"] | None = None,
    fill: float | Sequence[float] | None = None,
    probability: float | None = None,
    seed: int | None = None,
    translate: Sequence[float] | None = None,
    scale: Sequence[float] | None = None,
    shear: float | Sequence[float] | None = None,
    center: Sequence[float] | None = None,
) -> Builtin:
    """Turns, moves, scales and shears an image at random. `degrees` is a range, clockwise, or x for -x to x.

    Args:
        method: 'nearest' takes any dtype, as a mask of labels needs. Default: 'nearest'.
        fill: What shows where the image has moved away: one value, or one for each channel. Default: 0.
        probability: How likely an image is to be changed at all.
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
        translate: The furthest that it moves across and down, as shares of its width and height. Default:
            [0, 0].
        scale: Default: [1, 1].
        shear: Degrees across, as `degrees` is given; or a range across and one down, as four numbers.
            Default: 0.
        center: What it turns about, in pixels from the top left corner. Default: the middle.
    """
    return Builtin(
        "randomAffine",
        degrees,
        options_of(
            method=method,
            fill=fill,
            probability=probability,
            seed=seed,
            translate=translate,
            scale=scale,
            shear=shear,
            center=center,
        ),
    )


def random_crop(size: int | Sequence[int], *, seed: int | None = None, padding: int | None = None) -> Builtin:
    """Cuts a part at a random place, after adding `padding` zeros on every side.

    Args:
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
    """
    return Builtin("randomCrop", size, options_of(seed=seed, padding=padding))


def random_erasing(
    *,
    probability: float | None = None,
    seed: int | None = None,
    scale: Sequence[float] | None = None,
    ratio: Sequence[float] | None = None,
    value: Literal["random"] | float | Sequence[float] | None = None,
) -> Builtin:
    """Overwrites a random rectangle. The default `probability` is 0.5.

    Args:
        probability: How likely an image is to be changed at all.
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
        scale: The rectangle's share of the area. Default: [0.02, 0.33].
        ratio: Its height over its width. Default: [0.3, 3.3].
        value: One value, one for each channel, or 'random': standard normal for float32, and any value for
            uint8. Default: 0.
    """
    return Builtin(
        "randomErasing", options_of(probability=probability, seed=seed, scale=scale, ratio=ratio, value=value)
    )


def random_flip(
    *,
    seed: int | None = None,
    direction: Literal["horizontal", "vertical"] | None = None,
    probability: float | None = None,
) -> Builtin:
    """Mirrors left and right or, with the `direction` 'vertical', top and bottom. The default `probability` is 0.5.

    Args:
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
    """
    return Builtin("randomFlip", options_of(seed=seed, direction=direction, probability=probability))


def random_grayscale(*, probability: float | None = None, seed: int | None = None) -> Builtin:
    """Makes a uint8 image grey, and keeps its channels. The default `probability` is 0.1.

    Args:
        probability: How likely an image is to be changed at all.
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
    """
    return Builtin("randomGrayscale", options_of(probability=probability, seed=seed))


def random_resized_crop(
    size: int | Sequence[int],
    *,
    dtype: Literal["uint8"] | None = None,
    method: Literal["bilinear", "nearest"] | None = None,
    antialias: bool | None = None,
    seed: int | None = None,
    scale: Sequence[float] | None = None,
    ratio: Sequence[float] | None = None,
) -> Builtin:
    """Cuts a part of random area, proportions and place, and resizes it.

    Args:
        dtype: 'uint8' rounds the result to that, which is faster, and which the colour augmentations need.
            Default: what `method` gives.
        method: 'bilinear' gives float32. 'nearest' keeps the dtype, as a mask of labels needs. Default:
            'bilinear'.
        antialias: Averages all pixels when shrinking, and not only the four nearest. Default: False.
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
        scale: The part's share of the area. Default: [0.08, 1].
        ratio: Its width over its height. Default: [3 / 4, 4 / 3].
    """
    return Builtin(
        "randomResizedCrop",
        size,
        options_of(dtype=dtype, method=method, antialias=antialias, seed=seed, scale=scale, ratio=ratio),
    )


def random_solarize(threshold: int, *, probability: float | None = None, seed: int | None = None) -> Builtin:
    """Inverts the values of a uint8 image from `threshold` on. The default `probability` is 0.5.

    Args:
        probability: How likely an image is to be changed at all.
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
    """
    return Builtin("randomSolarize", threshold, options_of(probability=probability, seed=seed))


def reshape(shape: Sequence[int]) -> Builtin:
    """The same values in another shape. A length of -1 takes what is left."""
    return Builtin("reshape", shape)


def resize(
    size: Sequence[int],
    *,
    dtype: Literal["uint8"] | None = None,
    method: Literal["bilinear", "nearest"] | None = None,
    antialias: bool | None = None,
    fit: Literal["fill", "inside", "outside"] | None = None,
) -> Builtin:
    """As tf.image.resize. By default it stretches. With `fit`, the image keeps its proportions and lies just inside
    or outside the size.

    Args:
        dtype: 'uint8' rounds the result to that, which is faster, and which the colour augmentations need.
            Default: what `method` gives.
        method: 'bilinear' gives float32. 'nearest' keeps the dtype, as a mask of labels needs. Default:
            'bilinear'.
        antialias: Averages all pixels when shrinking, and not only the four nearest. Default: False.
    """
    return Builtin("resize", size, options_of(dtype=dtype, method=method, antialias=antialias, fit=fit))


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


def tokenize(
    path: str | PathLike[str], *, add_special_tokens: bool | None = None, max_length: int | None = None
) -> Builtin:
    """A string's int32 ids, by a Hugging Face tokenizer.json. The file is read now, and travels with the pipeline.

    Args:
        add_special_tokens: Adds what the tokenizer puts around a text, such as [CLS] and [SEP]. Default:
            True.
        max_length: Cuts a text to this many tokens, with the special ones. Default: as the file says, which
            is mostly no limit.
    """
    return Builtin("tokenize", absolute(path), options_of(addSpecialTokens=add_special_tokens, maxLength=max_length))


def transpose(order: Sequence[int] | None = None) -> Builtin:
    """Axis i of the result is axis `order[i]` of the input. Without an order, the axes are reversed."""
    return Builtin("transpose", or_undefined(order))


def trivial_augment(
    *,
    num_magnitude_bins: int | None = None,
    geometry_only: bool | None = None,
    method: Literal["bilinear", "nearest"] | None = None,
    fill: float | Sequence[float] | None = None,
    probability: float | None = None,
    seed: int | None = None,
) -> Builtin:
    """TrivialAugment, in its wide form: one of 14 changes of a uint8 image, with a random magnitude.

    Args:
        num_magnitude_bins: How many magnitudes there are, from none to the largest. Default: 31.
        geometry_only: For a mask, with its image's `seed`: leaves out the changes of colour. Default: False.
        method: 'nearest' takes any dtype, as a mask of labels needs. Default: 'nearest'.
        fill: What shows where the image has moved away: one value, or one for each channel. Default: 0.
        probability: How likely an image is to be changed at all.
        seed: Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the
            pipeline's.
    """
    return Builtin(
        "trivialAugment",
        options_of(
            numMagnitudeBins=num_magnitude_bins,
            geometryOnly=geometry_only,
            method=method,
            fill=fill,
            probability=probability,
            seed=seed,
        ),
    )
