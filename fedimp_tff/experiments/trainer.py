"""One run in memory: its clients, its state, and a round at a time."""

import collections
import re
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from fedimp_tff import data, environment, learning
from fedimp_tff.data import pipelines
from fedimp_tff.data.partitioners import Partition
from fedimp_tff.errors import RunFailed
from fedimp_tff.experiments import assembly, scenarios, scores
from fedimp_tff.experiments.settings import PrivacySettings, Settings, TrainingSettings
from fedimp_tff.learning.rounds import weights_of
from fedimp_tff.learning.traffic import count_traffic
from fedimp_tff.models.predictor import Predictor

# Keras's seeds, layer names and base classes are global.
_KERAS = threading.Lock()
# Runs that differ only in seed or scenario share a process, which is slow to compile.
_PROCESSES: collections.OrderedDict[str, Any] = collections.OrderedDict()
_MAX_PROCESSES = 12


class Snapshot(NamedTuple):
    """All that changes from round to round. `memories` is by client."""

    state: learning.ServerState
    memories: dict[int, Any]


class Trainer:
    """Trains and evaluates as `settings` say. Use it inside an execution context."""

    def __init__(
        self,
        settings: Settings,
        dataset: data.Dataset,
        partition: Partition,
        device: str,
    ) -> None:
        self._settings, self._dataset, self._partition = settings, dataset, partition
        self._sizes = np.array([len(rows) for rows in partition])
        self._client_datasets: dict[int, tf.data.Dataset] = {}
        arguments = assembly.algorithm_arguments(settings, dataset, self._sizes)
        with _KERAS:
            self._algorithm = assembly.build_algorithm(settings, arguments)
            self._model = assembly.build_model(settings, dataset)
            self._process = self._shared_process(arguments, device)
            threads = settings.threads or environment.available_cores()
            self._predict = Predictor(
                self._model, dataset.test.x, pipelines.Preprocessing(), threads
            )
        self._initial_memory = getattr(self._process, "initial_memory", None)
        self.traffic = count_traffic(self._process.next)
        self.cohort_size = settings.clients_per_round or len(partition)

    def start(self) -> Snapshot:
        weights = weights_of(self._model)
        state = self._process.initialize()
        return Snapshot(
            state._replace(model=weights, seed=np.int64(self._settings.seed)), {}
        )

    def train(self, snapshot: Snapshot) -> tuple[Snapshot, dict[str, Any]]:
        """The snapshot after one more round, and that round's metrics."""
        state, memories = snapshot
        number = int(state.round_number) + 1
        cohort = scenarios.choose_cohort(self._settings, self._sizes, number).tolist()
        arguments = [state, list(map(self._client_dataset, cohort))]
        if self._initial_memory is not None:
            arguments.append([memories.get(c, self._initial_memory) for c in cohort])
        try:
            output = self._process.next(*arguments)
        except Exception as error:  # Each runtime has its own type for a failed check.
            if check := re.search(r"assertion failed: \[(.*?)\]", str(error)):
                raise RunFailed(check[1]) from error
            if isinstance(error, tf.errors.ResourceExhaustedError):
                raise RunFailed(
                    "Out of memory. Try a smaller batch or model."
                ) from error
            raise
        if self._initial_memory is not None:
            memories = memories | dict(zip(cohort, output.memories))
        return Snapshot(output.state, memories), output.metrics

    def evaluate(self, snapshot: Snapshot) -> dict[str, float]:
        """The scores on the test set, and on any validation set."""
        parts = {"test": self._dataset.test, "validation": self._dataset.validation}
        return {
            f"{part}_{name}": value
            for part, examples in parts.items()
            if examples
            for name, value in self._score(
                self._logits(snapshot, examples), examples.y
            ).items()
        }

    def breakdown(self, snapshot: Snapshot) -> dict[str, list[dict[str, Any]]]:
        """Test results by class and, for real clients that aren't hidden, by site."""
        test = self._dataset.test
        logits = self._logits(snapshot, test)
        counts = scores.class_counts(logits, test.y).T
        tables = {
            "classes": [
                {
                    "class": label,
                    "examples": examples,
                    "predicted": predicted,
                    "right": right,
                }
                for label, (examples, predicted, right) in enumerate(counts)
            ]
        }
        if test.site is not None and not self._settings.hides_clients:
            sites = data.partitioners.by_owner(test.site, len(self._dataset.site_names))
            tables["sites"] = [
                {"site": site, "examples": len(rows), "classes": len(set(test.y[rows]))}
                | self._score(logits[rows], test.y[rows])
                for site, rows in enumerate(sites)
                if len(rows)
            ]
        return tables

    def epsilon(self, rounds: int) -> float:
        return self._algorithm.weighting.inner_factory.epsilon(
            rounds=rounds,
            cohort=self.cohort_size,
            population=len(self._partition),
            delta=self._settings.delta,
        )

    def save_model(self, snapshot: Snapshot, path: Path) -> None:
        with _KERAS:
            snapshot.state.model.assign_weights_to(self._model)
            # Left to guess, Keras writes HDF5 from any thread but the main one.
            self._model.save(path, save_format="keras_v3")

    def to_arrays(self, snapshot: Snapshot) -> dict[str, np.ndarray]:
        clients = sorted(snapshot.memories)
        memories = [tf.nest.flatten(snapshot.memories[client]) for client in clients]
        return {
            "clients": np.array(clients, np.int64),
            **{f"state_{i}": x for i, x in enumerate(tf.nest.flatten(snapshot.state))},
            **{f"memory_{i}": np.stack(x) for i, x in enumerate(zip(*memories))},
        }

    def from_arrays(self, arrays: dict[str, np.ndarray]) -> Snapshot:
        def pack(structure: Any, prefix: str, row: Any) -> Any:
            count = len(tf.nest.flatten(structure))
            leaves = [arrays[f"{prefix}_{i}"][row] for i in range(count)]
            return tf.nest.pack_sequence_as(structure, leaves)

        memories = {
            client: pack(self._initial_memory, "memory", row)
            for row, client in enumerate(arrays["clients"].tolist())
        }
        return Snapshot(pack(self.start().state, "state", ()), memories)

    def _logits(self, snapshot: Snapshot, examples: data.Examples) -> np.ndarray:
        return self._predict(snapshot.state.model, examples.x)

    def _score(self, logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
        assert self._settings.metric
        rarer = int(self._dataset.test.y.mean() <= 0.5)
        return scores.score(logits, labels, self._settings.metric, positive=rarer)

    def _client_dataset(self, client: int) -> tf.data.Dataset:
        if client not in self._client_datasets:
            examples = self._dataset.train.take(self._partition[client])
            self._client_datasets[client] = pipelines.client_dataset(examples, client)
        return self._client_datasets[client]

    def _shared_process(self, arguments: dict[str, Any], device: str) -> Any:
        settings = self._settings
        shared = settings.replace(seed=0, rounds=1, target_accuracy=None)
        key = repr(
            (
                (settings.algorithm, arguments, assembly.user_code(settings)),
                (shared.part(TrainingSettings), shared.part(PrivacySettings)),
                (self._dataset.digest, settings.augment, device),
                settings.seed
                if ":" in settings.model
                else None,  # It may shape the model.
            )
        )
        if key not in _PROCESSES:
            _PROCESSES[key] = assembly.build_process(
                settings,
                self._algorithm,
                self._model,
                self._dataset,
                on_gpu=device == "gpu",
            )
            if len(_PROCESSES) > _MAX_PROCESSES:
                _PROCESSES.popitem(last=False)
        return _PROCESSES[key]
