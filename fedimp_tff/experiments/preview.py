"""What can be known before training: the clients' weights, and how long it takes."""

import time

import numpy as np
import pandas as pd

from fedimp_tff import data, names
from fedimp_tff.experiments import machine, scenarios
from fedimp_tff.experiments.settings import Settings


def describe_clients(
    settings: Settings, dataset: data.Dataset
) -> tuple[pd.DataFrame, np.ndarray]:
    """Each client's size, impurity and weights in a full cohort; and its histogram."""
    settings = scenarios.fit_to_data(settings, dataset)
    partition = scenarios.make_partition(settings, dataset)
    counts = data.partitioners.histograms(
        dataset.train.y, partition, dataset.num_classes
    )
    machine.start_tensorflow(settings)
    import tensorflow as tf

    from fedimp_tff import aggregators

    reference = names.IMPURITIES.resolve(settings.impurity or "entropy")
    factory = aggregators.EntropySoftmaxFactory(
        settings.temperature or aggregators.EntropySoftmaxFactory.temperature,
        impurity=names.load(reference),
    )

    def describe(histogram: tf.Tensor) -> tf.Tensor:
        impurity = aggregators.impurity.of_histogram(histogram, factory.impurity)
        return tf.stack([impurity, factory.weight_of(histogram)])

    with names.blaming(reference):
        for_each = tf.function(lambda rows: tf.map_fn(describe, rows), autograph=False)
        impurities, weights = (
            for_each(counts.astype(np.float32)).numpy().T.astype(float)
        )
    sizes = counts.sum(axis=1)
    named = settings.scenario == "real" and settings.train_on == "all"
    table = {
        "client": dataset.site_names if named else list(map(str, range(len(sizes)))),
        "examples": sizes,
        settings.impurity or "entropy": impurities,
        "FedAvg": sizes / sizes.sum(),
        "FedImp": weights / weights.sum(),
    }
    return pd.DataFrame(table), counts


def seconds_per_round(settings: Settings) -> float:
    """The time of a round on this machine, from one that is thrown away."""
    device = machine.start_tensorflow(settings)
    from fedimp_tff.experiments import run, trainer

    dataset = scenarios.load_dataset(settings)
    settings, partition = run.resolve(settings, dataset)
    with machine.execution_context(settings):
        probe = trainer.Trainer(settings, dataset, partition, device)
        snapshot = probe.start()
        for _ in range(2):  # The first round compiles.
            started = time.perf_counter()
            probe.evaluate(probe.train(snapshot)[0])
    return time.perf_counter() - started
