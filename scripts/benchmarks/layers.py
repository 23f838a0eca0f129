"""Times the fast convolution against Keras's, with gradients, on random shapes."""

import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from absl import app, flags

from fedimp_tff.experiments import machine
from fedimp_tff.experiments.settings import Settings

_SHAPES = flags.DEFINE_integer("shapes", 40, "How many shapes to draw.")
_SEED = flags.DEFINE_integer("seed", 0, "Seeds the shapes.")
_TURNS = 12


def main(_: list[str]) -> None:
    import tensorflow as tf

    from fedimp_tff.models.layers import FastConv2D

    def step_of(x: tf.Tensor, *layers: Any) -> Callable[[], Any]:
        model = tf.keras.Sequential(layers)
        model(x)

        @tf.function(autograph=False)
        def step(x: tf.Tensor) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(x)
                loss = tf.reduce_sum(model(x) ** 2)
            return tape.gradient(loss, [x, *model.trainable_weights])

        return lambda: step(x)

    rng, ratios = np.random.default_rng(_SEED.value), []
    for _ in range(_SHAPES.value):
        batch, channels = (
            rng.choice([10, 32, 64, 100]),
            rng.choice([1, 3, 16, 32, 48, 96]),
        )
        x = tf.random.normal([batch, *rng.integers(9, 34, 2), channels])
        filters, size = (
            int(rng.choice([8, 32, 64, 96])),
            int(rng.choice([1, 3, 3, 5, 5, 7])),
        )
        padding = str(rng.choice(["valid", "same"]))
        plain = tf.keras.layers.Conv2D(
            filters, size, padding=padding, activation="relu"
        )
        pooling = [tf.keras.layers.MaxPooling2D()][: rng.integers(2)]
        fast = FastConv2D(batch, next(iter(pooling), None), **plain.get_config())
        steps = step_of(x, plain, *pooling), step_of(x, fast)
        seconds = np.min([[*map(_seconds, steps)] for _ in range(_TURNS)], axis=0)
        ratios.append(seconds[0] / seconds[1])
        method = fast.method(x.shape).__name__.rpartition(".")[2]
        print(f"{x.shape!s:20} {size}×{size}→{filters:<3}{method:9}{ratios[-1]:.2f}×")
    print(f"From {min(ratios):.2f}× to {max(ratios):.2f}× Keras's speed.")


def _seconds(step: Callable[[], Any]) -> float:
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


if __name__ == "__main__":
    # With more, only the fast layer's parts would spread over the cores.
    os.environ["TF_NUM_INTEROP_THREADS"] = "1"
    # Loaded inside `app.run`, TensorFlow 2.14 loses track of eager mode.
    machine.start_tensorflow(Settings(device="cpu"))
    app.run(main)
