"""Checks that a user's model can be trained rightly and repeatably."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from fedimp_tff.models.replica import Replica, kept_usable, last_operation

_STATEFUL_RANDOM = ("Random", "Stateful", "Rng", "TruncatedNormal", "Multinomial")


def check_classifier(model: Any, input_shape: Sequence[int], num_classes: int) -> None:
    """Raises `ValueError`, with the cause, unless `model` suits such data."""
    if not isinstance(model, tf.keras.Model):
        raise ValueError(f"the function must return a Keras model, not {model!r}")
    outputs = model(tf.zeros([2, *input_shape]))
    shapes = tf.nest.map_structure(lambda x: x.shape.as_list()[1:], outputs)
    if shapes != [num_classes]:
        raise ValueError(
            f"the data has {num_classes} classes, so the model needs one output of "
            f"shape [{num_classes}], as logits or a softmax; its output is {shapes}"
        )
    if not model.trainable_weights:
        raise ValueError("the model has no trainable weights")

    with kept_usable(model), tf.Graph().as_default() as graph:
        spec = tf.TensorSpec([None, *input_shape])
        replica = Replica(model, None, spec)
        logits = replica.logits(tf.zeros([2, *input_shape]), tf.zeros([2], tf.int64))
    if (last := last_operation(logits).type) in ("Sigmoid", "Relu", "Tanh"):
        raise ValueError(f"the model must end in logits or a softmax, not in {last}")
    definition = graph.as_graph_def()
    nested = (node for f in definition.library.function for node in f.node_def)
    for node in (*definition.node, *nested):
        stateful = node.op.startswith(_STATEFUL_RANDOM) and "Call" not in node.op
        if stateful and "Initializer" not in node.name:
            raise ValueError(
                f"{node.name} draws from hidden state ({node.op}), so a run can't be "
                "repeated or resumed. Of Keras's random layers, Dropout works"
            )
