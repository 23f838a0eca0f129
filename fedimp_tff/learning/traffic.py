"""Counts what a round sends, from the types of the tensors that it really moves."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow_federated as tff

_UPLOADS = {"aggregate", "sum", "mean", "weighted_mean", "secure_sum_bitwidth"}


class Traffic(NamedTuple):
    """Bytes for one client in one round."""

    down: int
    up: int


def count_traffic(next_fn: tff.Computation) -> Traffic:
    """What `next_fn` broadcasts to each client, and what it aggregates from each."""
    down = up = 0
    pending = [next_fn.to_building_block()]
    while pending:
        block = pending.pop()
        pending.extend(block.children())
        if isinstance(block, tff.framework.Intrinsic):
            name = block.uri.removeprefix("federated_")
            parameter = block.type_signature.parameter
            if name == "broadcast":
                down += _bytes(parameter.member)
            elif name in _UPLOADS:
                arguments = (
                    parameter if isinstance(parameter, tff.StructType) else [parameter]
                )
                up += sum(
                    _bytes(a.member)
                    for a in arguments
                    if isinstance(a, tff.FederatedType)
                )
    return Traffic(down, up)


def _bytes(type_: Any) -> int:
    if isinstance(type_, tff.TensorType):
        return int(np.prod(type_.shape)) * np.dtype(type_.dtype).itemsize
    return sum(map(_bytes, type_))
