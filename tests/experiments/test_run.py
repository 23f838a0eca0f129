import errno
import os
import signal
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from fedimp_tff import data
from fedimp_tff.errors import InputError, RunFailed
from fedimp_tff.experiments import prediction, run
from fedimp_tff.experiments.run_folder import RunFolder
from fedimp_tff.experiments.settings import Settings
from tests import processes, toys

pytestmark = pytest.mark.usefixtures("workspace")
BASE = Settings(
    algorithm="fedadp", batch_size=20, clients_per_round=6, seed=1, rounds=4
)
FLAGS = "--algorithm=fedadp --batch_size=20 --clients_per_round=6 --seed=1"


def train(folder, settings=BASE, listener=None, **changes):
    return run.run(settings.replace(output_dir=folder, **changes), listener)


def results(folder):
    metrics = pd.read_csv(f"{folder}/metrics.csv", dtype=str).drop(columns="seconds")
    weights = toys.flat(
        tf.keras.models.load_model(f"{folder}/model.keras").get_weights()
    )
    return metrics.to_csv(), Path(folder, "clients.csv").read_text(), weights.tobytes()


def test_the_folder_describes_the_run_and_its_model_opens_in_plain_keras():
    metrics = train("a", algorithm="fedimp", scenario="unequal")
    assert metrics["round"].tolist() == [1, 2, 3, 4]
    clients = pd.read_csv("a/clients.csv")
    np.testing.assert_allclose(clients.groupby("round").weight.sum(), 1, rtol=1e-6)
    assert clients.groupby("round").client.apply(frozenset).nunique() == 4
    assert (
        clients.examples == np.load("a/partition.npz")["sizes"][clients.client]
    ).all()

    assert zipfile.is_zipfile("a/model.keras")
    test = data.load("digits").test
    logits = tf.keras.models.load_model("a/model.keras")(test.x / 127.5 - 1)
    assert np.mean(np.argmax(logits, 1) == test.y) == metrics.test_accuracy.iloc[-1]


def test_algorithms_share_the_partition_first_weights_cohorts_and_batches():
    train("a", algorithm="fedavg")
    train("b", algorithm="fedprox", proximal_strength=0.0)
    train("c", algorithm="fedavg", seed=2)
    assert results("a") == results("b") != results("c")


def test_a_killed_run_and_ctrl_c_end_as_an_undisturbed_one_on_any_threads():
    rounds = 150
    for stop, threads, code in ((signal.SIGINT, 1, 130), (signal.SIGKILL, 5, -9)):
        logged = processes.lines_in("b/metrics.csv")
        process = processes.start(
            f"run {FLAGS} --rounds=9999 --threads={threads} --output_dir=b"
        )
        processes.wait_until(
            lambda n=logged: processes.lines_in("b/metrics.csv") > n + 3
        )
        process.send_signal(signal.SIGSTOP)
        assert not processes.children_of(process.pid)
        with pytest.raises(InputError, match="Another process"):
            train("b")
        process.send_signal(stop)
        process.send_signal(signal.SIGCONT)
        _, errors = process.communicate(timeout=60)
        assert process.returncode == code and "Traceback" not in errors, errors
        rounds = processes.lines_in("b/metrics.csv") + 2
    train("a", rounds=rounds)
    train("b", rounds=rounds)
    assert results("a") == results("b")


def test_a_full_disk_at_any_write_loses_nothing(monkeypatch):
    train("a")
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    for failing in range(0, 14, 2):
        calls = iter(range(1000))

        def flush(descriptor, failing=failing, calls=calls):
            if next(calls) >= failing:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(os, "fsync", flush)
            train(f"b{failing}")
        train(f"b{failing}")
        assert results(f"b{failing}") == results("a")


@pytest.mark.parametrize("name", ["checkpoint.npz", "metrics.csv"])
def test_a_truncated_file_is_done_again(name):
    train("a")
    train("b", rounds=1)
    train("b", rounds=3)
    os.truncate(f"b/{name}", os.path.getsize(f"b/{name}") - 20)
    notes = []
    train("b", listener=run.Listener(on_note=notes.append))
    assert "damaged" in notes[0] and "after round 1" in notes[1]
    assert results("a") == results("b")


MODEL = """
import tensorflow as tf
def build(shape, classes):
    layers = tf.keras.layers
    return tf.keras.Sequential([
        tf.keras.Input(shape), layers.Flatten(), layers.Dense(32),
        layers.BatchNormalization(), layers.Dropout(0.2),
        layers.Dense(classes, activation="softmax")])
"""


def test_another_run_in_the_folder_is_refused_with_the_difference():
    x, y, _ = data.load("digits").train
    np.savez("d.npz", x=x, y=y)
    Path("m.py").write_text(MODEL)
    own = BASE.replace(dataset="d.npz", model="m.py:build")
    train("a", own, rounds=2)
    assert train("a", own).equals(train("a", own))
    train("whole", own)
    assert results("a") == results("whole")

    with pytest.raises(InputError, match="batch_size was 20 and is now 30"):
        train("a", own, batch_size=30)
    np.savez("d.npz", x=x, y=y[::-1])
    Path("m.py").write_text(MODEL.replace("32", "33"))
    with pytest.raises(
        InputError, match=r"d\.npz has changed; m\.py:build has been edited"
    ):
        train("a", own)
    with pytest.raises(InputError, match="not a run folder"):
        train(".", own)
    assert results("a") == results("whole")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Dense(classes", "Dense(3", r"10 classes.*\[3\]"),
        ("Dropout(0.2)", "GaussianNoise(0.2)", "hidden state"),
        ('"softmax"', '"sigmoid"', "not in Sigmoid"),
        ("layers = tf.keras.layers", "layers = nothing", "line 4: NameError"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(old, new, cause):
    Path("m.py").write_text(MODEL.replace(old, new))
    with pytest.raises(InputError, match=cause):
        train("a", model="m.py:build")
    assert not Path("a/metrics.csv").exists()


def test_a_diverging_run_stops_and_keeps_its_last_good_state():
    with pytest.raises(RunFailed, match="keeps the state before it"):
        train(
            "a",
            algorithm="fedavgm",
            server_learning_rate=1e4,
            batch_size=200,
            rounds=50,
        )
    assert np.isfinite(pd.read_csv("a/metrics.csv").test_loss).all()
    assert np.isfinite(np.frombuffer(results("a")[2], np.float32)).all()
    assert "failed" in Path("a/failure.txt").read_text()


def test_a_run_stops_at_its_target():
    accuracy = train(
        "a", rounds=50, target_accuracy=0.7, stop_at_target=True
    ).test_accuracy
    assert accuracy.iloc[-1] >= 0.7 > accuracy.iloc[:-1].max()


def test_private_runs_hide_their_clients_count_every_round_and_do_not_repeat():
    secure = BASE.replace(algorithm="fedimp", secure_aggregation=True)
    assert not train("secure", secure).weights_above_bound.any()
    assert not Path("secure/clients.csv").exists()
    assert "histograms" not in np.load("secure/partition.npz")

    private = secure.replace(noise_multiplier=1.0, max_examples=150, clip_norm=0.01)
    whole = train("whole", private)
    train("a", private, rounds=2)
    resumed = train("a", private)
    assert (
        resumed.epsilon.equals(whole.epsilon)
        and resumed.epsilon.is_monotonic_increasing
    )
    assert not resumed.test_loss.equals(whole.test_loss)
    assert not [name for name in resumed if name.startswith("train")]
    assert not {"clients.csv", "partition.npz"} & {*os.listdir("a")}
    assert "train_examples" not in RunFolder("a").read_config()["record"]

    Path("a/checkpoint.npz").unlink()  # Rounds 3 and 4 were seen, and are done again.
    assert train("a", private).epsilon.iloc[-1] > whole.epsilon.iloc[-1]


def test_memory_is_steady_from_round_20_to_200():
    script = """
import psutil, fedimp_tff
fedimp_tff.configure_tensorflow()
from fedimp_tff.experiments import run, settings
def show(row):
    if row["round"] in (20, 200):
        print(psutil.Process().memory_info().rss)
long = settings.Settings(rounds=200, clients_per_round=4, output_dir="a")
run.run(long, run.Listener(show))
"""
    early, late = map(int, processes.python(script).split())
    assert late < 1.1 * early


def test_fedimp_plus_hears_the_only_holder_of_a_class():
    x, y, _ = data.load("digits").train
    np.savez("d.npz", x=x, y=y, client=np.where(y == 9, 9, np.arange(len(y)) % 9))

    def accuracy_on_nines(algorithm):
        train(
            algorithm,
            Settings(dataset="d.npz", algorithm=algorithm, batch_size=20, rounds=15),
        )
        nines = pd.read_csv(f"{algorithm}/classes.csv").iloc[9]
        return nines.right / nines.examples

    assert accuracy_on_nines("fedimp_plus") > accuracy_on_nines("fedimp") + 0.4


def test_fedimp_plus_saves_a_model_with_the_real_class_frequencies():
    rng, client = np.random.default_rng(0), np.arange(6000) % 6
    y = rng.random(6000) < np.array([0.01, 0.02, 0.03, 0.04, 0.1, 0.4])[client]
    np.savez("d.npz", x=rng.normal(size=(6000, 3)) + y[:, None] / 2, y=y, client=client)
    train("a", Settings(dataset="d.npz", algorithm="fedimp_plus", rounds=25))
    assert prediction.predict("a", "d.npz")["p(True)"].mean() == pytest.approx(
        y.mean(), rel=0.15
    )
