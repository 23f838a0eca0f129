"""Runs a lowered program: stage by stage, with clients on a thread pool.

A stage is the server's work, then one pass over the clients. Each client's results are
folded into the stage's aggregations and dropped, unless a later stage needs them. So a
round that only sums needs no more memory for a larger cohort.
"""

import collections
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import tensorflow as tf

from fedimp_tff.runtime import dataflow
from fedimp_tff.runtime.calls import Compiled
from fedimp_tff.runtime.dataflow import Fold, Slot, Step
from fedimp_tff.runtime.lowering import Program

# How much finished work may wait behind a slow client, so that threads stay busy.
_WAITING_BYTES = 64 << 20


class Workers(NamedTuple):
    pool: Executor
    threads: int
    devices: Sequence[str]


class Schedule:
    """A program compiled to at most three TensorFlow functions a stage."""

    def __init__(self, program: Program) -> None:
        self._parameters = tf.nest.flatten(program.parameter)
        self._results = tf.nest.flatten(program.result)

        by_stage = collections.defaultdict(list)
        for operation in _without_dead_code(program.operations, self._results):
            stage = operation.outputs[0].stage - isinstance(operation, Fold)
            by_stage[stage].append(operation)

        self._stages: list[_Stage] = []
        needed = dataflow.unique(self._results)
        for _, operations in sorted(by_stage.items(), reverse=True):
            self._stages.insert(0, _Stage(operations, needed))
            inputs = (slot for operation in operations for slot in operation.inputs)
            needed = dataflow.unique([*needed, *inputs])

    def run(
        self, arguments: list[Any], num_clients: int, workers: Workers
    ) -> list[Any]:
        """Flat results from flat arguments. A per-client slot holds a list."""
        values = dict(zip(self._parameters, arguments, strict=True))
        for stage in self._stages:
            stage.run(values, num_clients, workers)
        return [values[slot] for slot in self._results]


class _Stage:
    def __init__(self, operations: list[Step | Fold], needed_later: list[Slot]) -> None:
        folds = [op for op in operations if isinstance(op, Fold)]
        steps = [op for op in operations if isinstance(op, Step)]
        at_clients = [step for step in steps if step.outputs[0].per_client]
        at_server = [step for step in steps if not step.outputs[0].per_client]

        self._zeros = [slot for fold in folds for slot in fold.zeros]
        self._operands = dataflow.unique(s for fold in folds for s in fold.operands)
        self._totals = [slot for fold in folds for slot in fold.outputs]
        additions = [Step(f.function, f.outputs + f.operands, f.outputs) for f in folds]
        self._fold = Compiled(
            dataflow.fuse(additions, self._totals + self._operands, self._totals)
        )

        wanted = self._operands + needed_later
        self._client = _compile_part(at_clients, wanted)
        self._server = _compile_part(
            at_server, wanted + self._zeros + self._client.inputs
        )
        self._kept = [slot for slot in self._client.outputs if slot in needed_later]
        self._client_bytes = sum(
            (slot.spec.shape.num_elements() or 0) * slot.spec.dtype.size
            for slot in self._client.outputs
            if slot.spec.dtype != tf.variant
        )

    def run(self, values: dict[Slot, Any], num_clients: int, workers: Workers) -> None:
        results = self._server(*(values[s] for s in self._server.inputs))
        values.update(zip(self._server.outputs, results))

        def read(slot: Slot, client: int) -> tf.Tensor:
            return values[slot][client] if slot.per_client else values[slot]

        def arguments(client: int) -> list[tf.Tensor]:
            return [read(slot, client) for slot in self._client.inputs]

        # An op that reads elements has one thread, for which all its callers queue.
        own_copy = (
            self._client.reads_datasets
            and num_clients > 1
            and not _holds_whole_datasets(arguments(0))
        )

        def work(client: int) -> dict[Slot, tf.Tensor]:
            device = workers.devices[client % len(workers.devices)]
            results = self._client(*arguments(client), device=device, own_copy=own_copy)
            return dict(zip(self._client.outputs, results))

        waiting = max(2 * workers.threads, _WAITING_BYTES // (self._client_bytes + 1))
        totals: Sequence[tf.Tensor] = [values[slot] for slot in self._zeros]
        values.update({slot: [] for slot in self._kept})
        # Folding in client order makes results independent of the thread count.
        for client, own in enumerate(_in_order(work, num_clients, workers, waiting)):
            operands = [own[s] if s in own else read(s, client) for s in self._operands]
            totals = self._fold(*totals, *operands)
            for slot in self._kept:
                values[slot].append(own[slot])
        values.update(zip(self._totals, totals))


def _without_dead_code(
    operations: list[Step | Fold], results: list[Slot]
) -> list[Step | Fold]:
    needed, live = set(results), []
    for operation in reversed(operations):
        if not needed.isdisjoint(operation.outputs):
            needed.update(operation.inputs)
            live.append(operation)
    return live[::-1]


def _compile_part(steps: list[Step], wanted: list[Slot]) -> Compiled:
    outputs = [slot for step in steps for slot in step.outputs if slot in wanted]
    return Compiled(dataflow.fuse(steps, dataflow.free_slots(steps), outputs))


def _holds_whole_datasets(tensors: list[tf.Tensor]) -> bool:
    """Whether there are datasets among these, each of a single element."""
    sizes = {
        int(tf.raw_ops.DatasetCardinality(input_dataset=tensor))
        for tensor in tensors
        if tensor.dtype == tf.variant
    }
    return sizes == {1}


def _in_order(
    work: Callable[[int], Any], count: int, workers: Workers, waiting: int
) -> Iterator[Any]:
    """`map(work, range(count))` on the pool, at most `waiting` results ahead."""
    pending: collections.deque[Future] = collections.deque()
    try:
        for index in range(count):
            pending.append(workers.pool.submit(work, index))
            if len(pending) >= waiting:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
