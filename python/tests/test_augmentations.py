"""The augmentations against torchvision's. docs/reference/builtins.md states these tolerances."""

from collections import Counter

import numpy as np
import pytest
import torch
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

from tensorfeed import Dataset, ops


def picture(height, width, channels):
    """Smooth in one half and noisy in the other, with greys, and short of both black and white."""
    y, x, channel = np.mgrid[:height, :width, :channels]
    values = 130 + 100 * np.sin(x / 5 + 2 * channel) * np.cos(y / 7)
    values[height // 2 :] = np.random.default_rng(1).integers(10, 240, values[height // 2 :].shape)
    values[-3:] = values[-3:, :, :1]
    return values.astype(np.uint8)


RGB, GREY = picture(45, 62, 3), picture(33, 21, 1)
FLOATS = RGB.astype(np.float32) / 255
MASK = GREY.astype(np.int64) * 2**33
BILINEAR = InterpolationMode.BILINEAR


def theirs(image, transform):
    return transform(torch.from_numpy(image).permute(2, 0, 1)).permute(1, 2, 0).numpy()


def ours(service, element, steps, count=1):
    return list(Dataset.from_tensors(element).repeat(count).map(steps).with_options(seed=1).distribute(service))


def is_close(got, expected, most, strays=0.0):
    """All but a share of `strays` of the values are within `most`."""
    alike = (got.dtype, got.shape) == (expected.dtype, expected.shape)
    return alike and (np.abs(got.astype(np.float64) - expected) > most).mean() <= strays


def fixed(value):
    return [value, value]


def affine(angle, scale=1, shear=(0, 0), method="nearest", **options):
    shears = [*fixed(shear[0]), *fixed(shear[1])]
    step = ops.random_affine(fixed(angle), scale=fixed(scale), shear=shears, method=method, **options)
    return step, lambda x: F.affine(x, angle, [0, 0], scale, list(shear), InterpolationMode(method), **options)


def jitter(name, value):
    return ops.color_jitter(**{name: fixed(value)}), lambda x: getattr(F, f"adjust_{name}")(x, value)


def blur(height, width, sigma):
    return ops.gaussian_blur([height, width], sigma=sigma), lambda x: F.gaussian_blur(x, [width, height], sigma)


def pad(padding, **options):
    return ops.pad(padding, **options), lambda x: F.pad(x, padding, **options)


JITTERS = [(name, value) for name in ["brightness", "contrast", "saturation"] for value in [0, 0.63, 1.71]]
JITTERS += [("hue", value) for value in [-0.5, -0.21, 0.03, 0.37]]
# The images, the step with torchvision's function, and the tolerance.
CASES = [
    *(([RGB, GREY], jitter(*one), (1,)) for one in JITTERS),
    *(([RGB, GREY], (ops.grayscale(n), v2.Grayscale(n)), (1,)) for n in [1, 3]),
    ([RGB, GREY], (ops.random_grayscale(probability=1), v2.RandomGrayscale(1)), (1,)),
    *(([RGB], (ops.random_solarize(n, probability=1), v2.RandomSolarize(n, 1)), (0,)) for n in [0, 128, 255]),
    *(([RGB, GREY], blur(*one), (1,)) for one in [(3, 3, 0.1), (23, 23, 2.0), (5, 9, 1.3)]),
    ([FLOATS], blur(7, 7, 1.5), (1e-5,)),
    ([RGB, GREY, FLOATS], affine(17.3, 1.21, (11.0, -7.0)), (0, 0.002)),
    ([RGB], affine(-100.1, 0.7, fill=[1, 2, 3], center=[5, 9]), (0, 0.002)),
    ([RGB, GREY], affine(17.3, 1.21, (11.0, -7.0), "bilinear"), (1,)),
    ([FLOATS], affine(-40.0, 0.8, method="bilinear"), (1e-4,)),
    *(([RGB, FLOATS], pad([1, 2, 3, 4], padding_mode=mode), (0,)) for mode in ["edge", "reflect", "symmetric"]),
    ([RGB], pad([2, 5], fill=[7, 8, 9]), (0,)),
    ([RGB, MASK], pad(3, fill=255), (0,)),
    *(
        ([RGB], (ops.resize(size, antialias=True, dtype="uint8"), v2.Resize(size)), (1,))
        for size in [[20, 31], [90, 70]]
    ),
]


def test_fixed_parameters(service):
    cases = [(image, *pair, tolerance) for images, pair, tolerance in CASES for image in images]
    element = {str(at): image for at, (image, *_) in enumerate(cases)}
    [results] = ours(service, element, {str(at): step for at, (_, step, *_) in enumerate(cases)})
    for at, (image, step, transform, tolerance) in enumerate(cases):
        assert is_close(results[str(at)], theirs(image, transform), *tolerance), (at, step)


def choices_of(policy, image, bins, method):
    """All that torchvision's policy can make of an image in one step, with the probability of each."""
    for name, (magnitudes_of, signed) in policy._AUGMENTATION_SPACE.items():
        magnitudes = magnitudes_of(policy.num_magnitude_bins, *image.shape[:2])
        values = [0.0] if magnitudes is None else [float(magnitudes[at]) for at in bins]
        values += [-value for value in values if signed]
        for value in values:
            arguments = (name, value, InterpolationMode(method), policy._fill)
            result = theirs(image, lambda x, arguments=arguments: policy._apply_image_or_video_transform(x, *arguments))
            yield result, 1 / 14 / len(values)


@pytest.mark.parametrize(
    ("step", "policy", "bins", "image", "method"),
    [
        (ops.rand_augment(num_ops=1), v2.RandAugment(), [9], RGB, "nearest"),
        (ops.rand_augment(num_ops=1, magnitude=29, method="bilinear"), v2.RandAugment(), [29], GREY, "bilinear"),
        (
            ops.trivial_augment(num_magnitude_bins=5, method="bilinear"),
            v2.TrivialAugmentWide(5),
            range(5),
            GREY,
            "bilinear",
        ),
    ],
)
def test_a_policy_makes_what_torchvision_can_and_as_often(service, step, policy, bins, image, method):
    count, choices = 4000, list(choices_of(policy, image, bins, method))
    tolerance = (1, 0.02 if method == "nearest" else 0)
    # Some choices are within the tolerance of each other.
    groups = Counter()
    for data, times in Counter(result.tobytes() for result in ours(service, image, step, count)).items():
        result = np.frombuffer(data, np.uint8).reshape(image.shape)
        groups[tuple(at for at, (choice, _) in enumerate(choices) if is_close(result, choice, *tolerance))] += times
    for matches, times in groups.items():
        expected = count * sum(choices[at][1] for at in matches)
        assert matches and abs(times - expected) < 5 * expected**0.5
    assert len({at for matches in groups for at in matches}) == len(choices)


def assert_same_distribution(first, second):
    """By Kolmogorov and Smirnov, column by column, at a level of 1 in 10,000."""
    for a, b in zip(np.array(first, float).T, np.array(second, float).T, strict=True):
        points = np.concatenate([a, b])
        shares = [np.searchsorted(np.sort(side), points, "right") / len(side) for side in (a, b)]
        assert np.abs(shares[0] - shares[1]).max() < 2.23 * (1 / len(a) + 1 / len(b)) ** 0.5


def box_of(image):
    rows, columns = np.nonzero(image[..., 0] != 1)
    return [rows.min(), rows.max(), columns.min(), columns.max(), len(rows)] if len(rows) else [-1] * 5


def dots(image):
    return [*image[0, 0], *image[8, 8], *image[-1, -1]]


def moments_of(image):
    rows, columns = np.nonzero(image[..., 0])
    return [rows.mean(), columns.mean(), rows.std(), columns.std(), np.cov(rows, columns)[0, 1]]


BAR = np.pad(np.ones((6, 16, 1), np.uint8), [(17, 17), (16, 16), (0, 0)])
SMALL = RGB[15:31, :16].copy()
MOVES = {"translate": [0.2, 0.1], "scale": [0.8, 1.3], "shear": [-20, 5, 0, 15]}
JITTER = {"brightness": 0.4, "contrast": 0.8, "saturation": [0.2, 1], "hue": 0.1}


@pytest.mark.parametrize(
    ("step", "transform", "image", "measure"),
    [
        (ops.random_erasing(), v2.RandomErasing(), np.ones((24, 40, 1), np.float32), box_of),
        (ops.random_erasing(value="random"), v2.RandomErasing(value="random"), np.ones((17, 17, 3), np.float32), dots),
        (ops.random_affine([-10, 40], **MOVES), v2.RandomAffine([-10, 40], **MOVES), BAR, moments_of),
        (ops.color_jitter(**JITTER), v2.ColorJitter(**JITTER), SMALL, dots),
        (ops.gaussian_blur(5), v2.GaussianBlur(5), SMALL, dots),
        (ops.random_grayscale(), v2.RandomGrayscale(), SMALL, dots),
        (ops.random_solarize(9), v2.RandomSolarize(9), SMALL, dots),
    ],
)
def test_draws(service, step, transform, image, measure):
    torch.manual_seed(1)
    expected = [measure(theirs(image, transform)) for _ in range(1500)]
    assert_same_distribution([measure(result) for result in ours(service, image, step, 1500)], expected)


@pytest.mark.parametrize(("name", "alpha"), [("MixUp", 0.2), ("MixUp", 3.0), ("CutMix", 1.0)])
@pytest.mark.parametrize("channels_first", [False, True])
def test_mixes(service, name, alpha, channels_first):
    images, labels = torch.rand(3, 2, 10, 14, generator=torch.manual_seed(1)), torch.tensor([2, 0, 3])
    transform = getattr(v2, name)(alpha=alpha, num_classes=4)
    step = {"MixUp": ops.mix_up, "CutMix": ops.cut_mix}[name](image="x", label="y", classes=4, alpha=alpha)
    results = ours(service, {"x": images if channels_first else images.permute(0, 2, 3, 1), "y": labels}, step, 1000)
    for result in results[:30]:
        got = torch.from_numpy(result["x"]) if channels_first else torch.from_numpy(result["x"]).permute(0, 3, 1, 2)
        share = float(result["y"][0, 2])
        top, bottom, left, right, _ = box_of((got == images)[0].permute(1, 2, 0).numpy())
        box = (left, top, right + 1, bottom + 1) if top >= 0 else (0, 0, 0, 0)
        area = (box[2] - box[0]) * (box[3] - box[1])
        parameters = {"labels": labels, "batch_size": 3, "lam": share, "box": box, "lam_adjusted": 1 - area / 140}
        assert is_close(got.numpy(), transform.transform(images, parameters).numpy(), 1e-6)
        assert is_close(result["y"], transform.transform(labels, parameters).numpy(), 1e-6)
    expected = [[round(float(transform(images, labels)[1][0, 2]), 4)] for _ in range(1000)]
    assert_same_distribution([[round(float(result["y"][0, 2]), 4)] for result in results], expected)
