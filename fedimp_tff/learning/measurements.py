"""What a round tells the server about its clients."""

import collections
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff.aggregators import impurity
from fedimp_tff.learning.local_training import Trained

NO_CLIENT_LEFT = "No client had both examples and a finite update."
NO_WEIGHT = "The weighting rule gave every client the weight 0."


def summarize(trained: tff.Value, weights: tff.Value) -> tff.Value:
    """Sums over `Trained` clients, at `SERVER`. Fails if no client was usable."""

    @tff.tensorflow.computation
    def counts(client: Trained, weight: tf.Tensor) -> dict[str, tf.Tensor]:
        examples = tf.reduce_sum(client.histogram)
        return collections.OrderedDict(
            loss=client.loss * examples,
            examples=examples,
            empty_clients=tf.cast((examples <= 0) & ~client.non_finite, tf.int32),
            non_finite_clients=tf.cast(client.non_finite, tf.int32),
            counted_clients=tf.cast(weight > 0, tf.int32),
        )

    @tff.tensorflow.computation
    def finish(sums: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        sums = collections.OrderedDict(sums, loss=sums["loss"] / sums["examples"])
        cause = tf.where(sums["examples"] > 0, NO_WEIGHT, NO_CLIENT_LEFT)
        check = tf.raw_ops.Assert(
            condition=sums.pop("counted_clients") > 0, data=[cause]
        )
        with tf.control_dependencies([check]):
            return tf.nest.map_structure(tf.identity, sums)

    total = tff.federated_sum(tff.federated_map(counts, (trained, weights)))
    return tff.federated_map(finish, total)


def list_clients(
    trained: tff.Value, weights: tff.Value, measure: impurity.Impurity
) -> tff.Value:
    """A few vectors at `SERVER`, each with one entry for each client."""

    @tff.tensorflow.computation
    def row(client: Trained, weight: tf.Tensor) -> dict[str, tf.Tensor]:
        return collections.OrderedDict(
            client=client.client,
            examples=tf.reduce_sum(client.histogram),
            impurity=impurity.of_histogram(client.histogram, measure),
            weight=weight,
            loss=client.loss,
        )

    @tff.tensorflow.computation
    def normalize(columns: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        shares = columns["weight"] / tf.reduce_sum(columns["weight"])
        return collections.OrderedDict(columns, weight=shares)

    rows = tff.federated_map(row, (trained, weights))
    return tff.federated_map(normalize, _concatenate(rows))


def _concatenate(scalars: tff.Value) -> tff.Value:
    row_type = scalars.type_signature.member
    dtypes = {name: t.dtype for name, t in tff.structure.iter_elements(row_type)}
    table_type = tff.to_type(
        collections.OrderedDict(
            (name, tff.TensorType(dtype, [None])) for name, dtype in dtypes.items()
        )
    )

    @tff.tensorflow.computation(table_type, table_type)
    def merge(first: Any, second: Any) -> Any:
        return tf.nest.map_structure(lambda *x: tf.concat(x, 0), first, second)

    @tff.tensorflow.computation(table_type, row_type)
    def append(table: Any, row: Any) -> Any:
        return tf.nest.map_structure(lambda x, y: tf.concat([x, [y]], 0), table, row)

    empty = collections.OrderedDict((n, np.zeros(0, d)) for n, d in dtypes.items())
    report = tff.federated_computation(lambda table: table, table_type)
    return tff.federated_aggregate(scalars, empty, append, merge, report)
