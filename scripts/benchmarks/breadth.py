"""Times each algorithm, and other sizes and shapes than the paper's, on noise."""

import tempfile
import time
from collections.abc import Sequence

import numpy as np
import timing
from absl import app, flags

from fedimp_tff import names
from fedimp_tff.experiments import machine, scenarios
from fedimp_tff.experiments.settings import Settings

_ONLY = flags.DEFINE_list("only", [], "Algorithms or cases to time; by default all.")
_TURNS = 15


def random_images(
    folder: str, count: int, shape: Sequence[int], classes: int = 10
) -> str:
    rng, path = np.random.default_rng(0), f"{folder}/{count}-{shape[0]}.npz"
    arrays = {}
    for part, size in (("train", count), ("test", count // 10)):
        arrays[f"x_{part}"] = rng.integers(256, size=(size, *shape), dtype=np.uint8)
        arrays[f"y_{part}"] = rng.integers(classes, size=size)
    np.savez(path, **arrays)
    return path


def time_algorithms(settings: Settings, algorithms: Sequence[str]) -> None:
    """Rounds take turns in one process, so that drift in the machine hits all alike."""
    device = machine.start_tensorflow(settings)
    from fedimp_tff.experiments import run, trainer

    dataset, trainers = scenarios.load_dataset(settings), {}
    for name in dict.fromkeys(["fedavg", *algorithms]):
        resolved, partition = run.resolve(settings.replace(algorithm=name), dataset)
        trainers[name] = trainer.Trainer(resolved, dataset, partition, device)
    snapshots = {name: own.start() for name, own in trainers.items()}
    seconds: dict[str, list[float]] = {name: [] for name in trainers}
    for _ in range(_TURNS):
        for name, own in trainers.items():
            started = time.perf_counter()
            snapshots[name], _ = own.train(snapshots[name])
            own.evaluate(snapshots[name])
            seconds[name].append(time.perf_counter() - started)
    for name, times in seconds.items():
        ratio = np.median(np.divide(times, seconds["fedavg"])[1:])
        print(f"{name:22}{np.median(times):7.3f} s a round, {ratio:.3f}× FedAvg's")


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        base = Settings(
            dataset=random_images(folder, 100_000, (28, 28, 1), 47), rounds=4
        )
        crowd = base.replace(scenario="500+500")
        cnn = base.replace(model="cnn2")
        cases = {
            "10000-examples": base.replace(
                dataset=random_images(folder, 10_000, (28, 28, 1), 47), rounds=20
            ),
            "100000-examples": base,
            "cohort-10": crowd.replace(clients_per_round=10, rounds=100),
            "cohort-100": crowd.replace(clients_per_round=100, rounds=20),
            "cohort-1000": crowd,
            "unequal-clients": base.replace(scenario="unequal", size_spread=2),
            "two-clients": base.replace(scenario="1+1"),
            "cnn2-48x40x2": cnn.replace(
                dataset=random_images(folder, 3000, (48, 40, 2))
            ),
            "cnn2-96x96x3": cnn.replace(
                dataset=random_images(folder, 1000, (96, 96, 3))
            ),
        }
        wanted = _ONLY.value or [*cases, *names.ALGORITHMS.names]
        for case in filter(cases.__contains__, wanted):
            print(f"{case:22}{timing.measure_ours(cases[case])}", flush=True)
        if algorithms := [name for name in wanted if name not in cases]:
            time_algorithms(base, algorithms)


if __name__ == "__main__":
    # Loaded inside `app.run`, TensorFlow 2.14 loses track of eager mode.
    machine.start_tensorflow(Settings())
    app.run(main)
