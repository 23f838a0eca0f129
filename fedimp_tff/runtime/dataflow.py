"""A federated computation as flat steps over tensors, with no structs or lambdas."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf


@dataclasses.dataclass(eq=False)
class Slot:
    """A place for one tensor, or for one tensor a client.

    Attributes:
      spec: The tensor's shape and dtype. A dataset is a variant scalar.
      per_client: Whether clients may hold different values.
      stage: How many aggregations must finish before the value can be known.
    """

    spec: tf.TensorSpec
    per_client: bool = False
    stage: int = 0


class Step(NamedTuple):
    """TensorFlow code that fills `outputs` from `inputs`."""

    function: Callable[..., Sequence[tf.Tensor]]
    inputs: list[Slot]
    outputs: list[Slot]


class Fold(NamedTuple):
    """An aggregation: `function(*totals, *inputs)` for each client, from `zeros`."""

    function: Callable[..., Sequence[tf.Tensor]]
    zeros: list[Slot]
    operands: list[Slot]
    outputs: list[Slot]

    @property
    def inputs(self) -> list[Slot]:
        return self.zeros + self.operands


def unique(slots: Iterable[Slot]) -> list[Slot]:
    return list(dict.fromkeys(slots))


def free_slots(steps: Sequence[Step], results: Iterable[Slot] = ()) -> list[Slot]:
    """The slots that `steps` and `results` need and no step fills."""
    filled = {slot for step in steps for slot in step.outputs}
    needed = [*(slot for step in steps for slot in step.inputs), *results]
    return unique(slot for slot in needed if slot not in filled)


def fuse(steps: Sequence[Step], inputs: list[Slot], outputs: list[Slot]) -> Step:
    """One step that does all of `steps`."""

    def function(*tensors: Any) -> list[tf.Tensor]:
        values = dict(zip(inputs, tensors, strict=True))
        for step in steps:
            results = step.function(*(values[slot] for slot in step.inputs))
            values.update(zip(step.outputs, results, strict=True))
        return [values[slot] for slot in outputs]

    return Step(function, inputs, outputs)
