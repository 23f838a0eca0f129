"""Times FedAvg here, in Flower, in pfl-research and in TFF, on the same work."""

import os
import socket
import statistics
import sys
from pathlib import Path

import numpy as np
import timing
from absl import app, flags
from timing import Simulator

from fedimp_tff.environment import available_cores
from fedimp_tff.experiments import scenarios
from fedimp_tff.experiments.settings import Settings

_EMNIST = flags.DEFINE_string("emnist", "emnist", "A --dataset for EMNIST.")
_CIFAR = flags.DEFINE_string("cifar10", "cifar10", "A --dataset for CIFAR-10.")
_ONLY = flags.DEFINE_list("only", [], "Cases or peers to time; by default all.")
_PROGRAMS = timing.HERE.parents[1] / ".venv-peers" / "bin"
# glibc would hand PyTorch's buffers back after each step, and take a third longer.
_TUNED = {
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "GLOO_SOCKET_IFNAME": "lo",
}
_TFF = (sys.executable, timing.HERE / "with_tff.py")
_ONEDNN = {"TF_ENABLE_ONEDNN_OPTS": "1"}
_TORCHRUN = (
    *(_PROGRAMS / "torchrun", f"--nproc-per-node={available_cores()}"),
    "--master-addr=127.0.0.1",
)
_PEERS = {
    "flower": Simulator((_PROGRAMS / "python", timing.HERE / "with_flower.py"), _TUNED),
    "pfl": Simulator((*_TORCHRUN, timing.HERE / "with_pfl.py"), _TUNED),
    "tff": Simulator(_TFF, _ONEDNN),
}
_TFF_IN_PROCESS = Simulator(
    (*_TFF, "in_process"), _ONEDNN | {"TF_NUM_INTRAOP_THREADS": "1"}
)


def cases() -> dict[str, Settings]:
    emnist = Settings(
        dataset=_EMNIST.value, algorithm="fedavg", augment=False, rounds=6
    )
    cifar = emnist.replace(dataset=_CIFAR.value, augment=True)
    crowd = {"scenario": "500+500", "clients_per_round": 50, "batch_size": 10}
    return {
        # TFF's own runtime gains speed over its first dozen rounds.
        "emnist-mlp": emnist.replace(rounds=51),
        "emnist-cnn2": emnist.replace(model="cnn2"),
        "cifar-cnn2": cifar.replace(model="cnn2"),
        "cifar-cnn4": cifar.replace(model="cnn4"),
        "1000-clients": emnist.replace(rounds=100, **crowd),
    }


def write_arrays(settings: Settings, folder: Path) -> None:
    dataset = scenarios.load_dataset(settings)
    settings = scenarios.fit_to_data(settings, dataset)
    rows = np.array(scenarios.make_partition(settings, dataset))
    sizes, rounds = np.array([*map(len, rows)]), range(1, settings.rounds + 1)
    arrays = {
        "x": dataset.train.x,
        "y": dataset.train.y,
        "x_test": dataset.test.x,
        "y_test": dataset.test.y,
        "rows": rows,
        "cohorts": [scenarios.choose_cohort(settings, sizes, r) for r in rounds],
    }
    for name, values in arrays.items():
        np.save(folder / name, values)


def chosen(names: dict) -> list[str]:
    return [name for name in names if name in _ONLY.value] or list(names)


def speed_up(case: str, peer: str, folder: Path) -> float:
    """The median, over rounds that ran side by side, of the peer's time to ours."""
    simulators = {peer: _PEERS[peer], "ours": timing.OURS}
    if peer == "tff":
        simulators["tff-in-process"] = _TFF_IN_PROCESS
    results = timing.measure([*simulators.values()], folder, cases()[case].rounds)
    ratios = [float(np.median(results[0].seconds / r.seconds)) for r in results]
    for name, result, ratio in zip(simulators, results, ratios):
        print(f"{case:13}{name:15}{result}, {ratio:.2f}× {peer}'s speed", flush=True)
    return ratios[1]


def main(_: list[str]) -> None:
    if len(socket.if_nameindex()) > 1 and "BENCHMARK_ISOLATED" not in os.environ:
        for settings in cases().values():  # Any download comes first.
            scenarios.load_dataset(settings)
        # Ray and TFF's worker listen on every interface, so leave them only loopback.
        script = 'ip link set lo up && BENCHMARK_ISOLATED=1 exec "$@"'
        words = ["unshare", "-rn", "sh", "-c", script, "sh", sys.executable, *sys.argv]
        os.execvp(words[0], words)

    speed_ups = {}
    for case in chosen(cases()):
        # TFF's own FedAvg is far behind, and would take minutes on the rest.
        peers = [p for p in chosen(_PEERS) if p != "tff" or case == "emnist-mlp"]
        with timing.work_folder(cases()[case]) as folder:
            write_arrays(cases()[case], folder)
            if ratios := [speed_up(case, peer, folder) for peer in peers]:
                speed_ups[case] = min(ratios)
                print(f"{case:13}{min(ratios):.2f}× the fastest peer", flush=True)
    speed_ups.pop("1000-clients", None)
    if len(speed_ups) == 4:
        print(f"Geometric mean: {statistics.geometric_mean(speed_ups.values()):.2f}×")


if __name__ == "__main__":
    app.run(main)
