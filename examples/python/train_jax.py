"""Trains a linear model on Fashion-MNIST with JAX. Usage: python train_jax.py [FOLDER]"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp

from tensorfeed import Dataset, ops

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")


def batches_of(part: str) -> Dataset:
    images, labels = (Dataset.idx(folder / f"{part}-{kind}-ubyte*") for kind in ["images-idx3", "labels-idx1"])
    return (
        Dataset.zip({"x": images, "y": labels})
        .shuffle(seed=1)
        .map(x=[ops.reshape([-1]), ops.scale(1 / 255)], y=ops.one_hot(10))
        .batch(100)
        .distribute("local")
    )


def loss(weights: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    return -(y * jax.nn.log_softmax(x @ weights)).sum(1).mean()


@jax.jit
def step(weights: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    gradient: jax.Array = jax.grad(loss)(weights, x, y)
    return weights - 0.1 * gradient


weights = jnp.zeros((28 * 28, 10))
for batch in batches_of("train").repeat(2):
    weights = step(weights, **batch)

right = [((batch["x"] @ weights).argmax(1) == batch["y"].argmax(1)).mean() for batch in batches_of("t10k")]
print(f"Test accuracy: {sum(right) / len(right):.1%}")
