import os
import subprocess
import sys
from pathlib import Path

from tests import processes
from tests.experiments.test_run import results

GRID = "compare --algorithms=fedimp --seeds=0-3 --rounds=40 --batch_size=50"


def test_a_cluster_that_loses_a_worker_gives_the_serial_results(isolated, fedimp):
    if not isolated:
        return
    dask, address = [sys.executable, "-m", "dask"], "tcp://127.0.0.1:8786"
    common = ["--host=127.0.0.1", "--no-dashboard"]
    worker = [*dask, "worker", address, "--nthreads=1", "--no-nanny", *common]
    cluster = [
        subprocess.Popen(c) for c in ([*dask, "scheduler", *common], worker, worker)
    ]
    try:
        sweep = processes.start(f"{GRID} --scheduler={address} --output_dir=far")

        def is_training(pid):
            try:
                files = list(map(os.readlink, Path(f"/proc/{pid}/fd").iterdir()))
            except FileNotFoundError:  # It closed one meanwhile.
                return False
            locks = [Path(name) for name in files if name.endswith("/.lock")]
            return any(
                processes.lines_in(lock.with_name("metrics.csv")) for lock in locks
            )

        processes.wait_until(lambda: any(is_training(p.pid) for p in cluster[1:]))
        next((p for p in cluster[1:] if is_training(p.pid)), cluster[1]).kill()
        _, errors = sweep.communicate(timeout=300)
        assert sweep.returncode == 0, errors
    finally:
        for process in cluster:
            process.kill()
            process.wait()
    assert fedimp(f"{GRID} --output_dir=near").returncode == 0
    for seed in range(4):
        assert results(f"far/5+5/fedimp/seed-{seed}") == results(
            f"near/5+5/fedimp/seed-{seed}"
        )
