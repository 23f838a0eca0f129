"""Gets a caller's `tf.data.Dataset` ready to be one client's among many."""

import contextlib
import weakref
from collections.abc import Callable

import tensorflow as tf

_SHUFFLES = ("ShuffleDatasetV3", "RandomDatasetV2")
_sources: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()


def to_variant(dataset: tf.data.Dataset) -> tf.Tensor:
    """The dataset as a tensor. One whose options set autotuning goes as it is."""
    if dataset not in _sources:
        _sources[dataset] = _source(dataset)
    return _sources[dataset]()


def _source(dataset: tf.data.Dataset) -> Callable[[], tf.Tensor]:
    if dataset.options().autotune.enabled is not None:
        variant = tf.data.experimental.to_variant(dataset)
        return lambda: variant

    # The cores are busy with other clients, so more threads would only wait.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.inject_prefetch = False
    options.experimental_optimization.map_parallelization = False
    variant = tf.data.experimental.to_variant(dataset.with_options(options))
    # TFF's own runtime builds a dataset anew for each call, so a seeded shuffle starts
    # over. Do the same where it matters, and the two agree.
    with contextlib.suppress(tf.errors.OpError):  # Not every dataset can be a graph.
        graph = tf.raw_ops.DatasetToGraphV2(
            input_dataset=variant, external_state_policy=1
        )
        if fresh := _with_fresh_shuffles(graph.numpy()):
            return lambda: tf.raw_ops.DatasetFromGraph(graph_def=fresh)
    return lambda: variant


def _with_fresh_shuffles(serialized: bytes) -> bytes | None:
    """The graph with no ties to its seeded shuffles' progress, if it has any."""
    graph = tf.compat.v1.GraphDef.FromString(serialized)
    nodes = {node.name: node for node in graph.node}
    seeded = [
        node
        for node in graph.node
        if node.op in _SHUFFLES
        and any(
            tf.make_ndarray(nodes[s].attr["value"].tensor) for s in node.input[-3:-1]
        )
    ]
    for node in seeded:
        generator = nodes[node.input[-1]]
        generator.op = "DummySeedGenerator"
        generator.ClearField("attr")
    return graph.SerializeToString() if seeded else None
