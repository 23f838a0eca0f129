"""TFF's own FedAvg: on its own runtime or, with the argument `in_process`, on ours."""

import sys

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff
import work

from fedimp_tff import models, runtime


def keras_model() -> tf.keras.Model:
    build = getattr(models, work.settings().model)
    return build(work.array("x").shape[1:], int(work.array("y").max()) + 1)


def client_dataset(rows: np.ndarray) -> tf.data.Dataset:
    return (
        tf.data.Dataset.from_tensor_slices(
            (work.array("x")[rows], work.array("y")[rows])
        )
        .shuffle(len(rows))
        .batch(work.settings().batch_size)
        .map(lambda x, y: (tf.cast(x, tf.float32) / 127.5 - 1, y))
    )


def main() -> None:
    if "in_process" in sys.argv:
        runtime.set_in_process_execution_context()
    datasets = list(map(client_dataset, work.array("rows")))
    loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    process = tff.learning.algorithms.build_weighted_fed_avg(
        lambda: tff.learning.models.from_keras_model(
            keras_model(), loss, datasets[0].element_spec
        ),
        tff.learning.optimizers.build_sgdm(work.learning_rate(1)),
    )
    state, model = process.initialize(), keras_model()
    x_test = tf.constant(work.array("x_test") / 127.5 - 1, tf.float32)
    for cohort in work.array("cohorts"):
        state = process.next(state, [datasets[client] for client in cohort]).state
        state.global_model_weights.assign_weights_to(model)
        work.end_round(np.mean(np.argmax(model(x_test), 1) == work.array("y_test")))


if __name__ == "__main__":
    main()
