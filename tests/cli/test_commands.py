import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image

from fedimp_tff import data
from tests import processes
from tests.data import samples


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run --round=3", "Did you mean rounds?"),
        ("run --algorithm=fedinp", "Choose from: fedimp, fedimp_plus, fedavg"),
        ("run --dataset=cifar", "Did you mean cifar10?"),
        ("run --config=tabel1", "Did you mean table1?"),
        ("train", "Choose from: run, compare"),
        ("run --seeds=1,2", "flag for run"),
        ("run --temperature=0.001", "from 0.02"),
        ("run --scenario=900+900", "from 1 to 1,438 clients"),
        ("run --clients_per_round=11", "only 10 clients"),
        ("run --model=cnn2", "at least 16×16"),
        ("run --noise_multiplier=1", "--max_examples"),
        ("compare --secure_aggregation", "fedadp compares individual clients"),
        ("compare --sweep=temprature=1,2", "Did you mean temperature?"),
        ("compare --algorithms=fedimp+fedadp", "can't be mixed"),
        ("report .", "no run folder"),
    ],
)
def test_a_mistake_gets_one_message_before_training(fedimp, line, cause):
    result = fedimp(line)
    assert result.returncode == 2
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert not list(Path().rglob("metrics.csv"))


def test_device_gpu_uses_one_or_fails(fedimp):
    result = fedimp("run --device=gpu --rounds=1")
    if tf.config.get_visible_devices("GPU"):
        assert "on the GPU" in result.stdout
    else:
        assert result.returncode == 2 and "finds none" in result.stderr


def modules_after(*lines):
    script = f"""
import sys
from fedimp_tff.cli import main
for line in {lines}:
    main.execute(line.split())
print(*sys.modules)"""
    return set(processes.python(script).splitlines()[-1].split())


def test_help_and_typos_load_no_heavy_library():
    loaded = modules_after(
        "--help", "run --algorithm=x", "compare --dataset=x", "run --x=1"
    )
    assert not {"tensorflow", "pandas", "sklearn", "matplotlib"} & loaded


def test_compare_reuses_runs_and_its_report_needs_no_tensorflow(fedimp):
    process = processes.start(
        "compare --algorithms=fedavg --seeds=0 --rounds=3 --output_dir=o"
    )
    output, errors = process.communicate(timeout=180)
    assert (
        process.returncode == 0
        and "on the CPU" in output
        and "Rounds to the target" in output
    )
    assert not [
        line for line in errors.splitlines() if line.strip() and "round" not in line
    ]

    first = Path("o/5+5/fedavg/seed-0/checkpoint.npz").stat().st_mtime_ns
    grid = "compare --algorithms=fedavg,fedimp --seeds=0 --rounds=3 --output_dir=o"
    grid += " --sweep=temperature=0.2,1"
    assert "1 runs, 1 to do" in fedimp(grid, "--shard=1/2").stdout
    assert "3 runs, 1 to do" in fedimp(grid).stdout
    assert Path("o/5+5/fedavg/seed-0/checkpoint.npz").stat().st_mtime_ns == first

    assert "tensorflow" not in modules_after("report o --target_accuracy=30%")
    assert set(pd.read_csv("o/report/rounds.csv").Target) == {"30%"}
    made = {path.name for path in Path("o/report").iterdir()}
    assert {
        "curves.png",
        "weights.pdf",
        "rounds.tex",
        "tables.md",
        "index.html",
    } <= made
    [log] = Path("o/report/tensorboard").glob("*/FedAvg/*/*")
    logged = [
        e.summary.value[0].simple_value
        for e in tf.compat.v1.train.summary_iterator(str(log))
        if e.step
    ]
    np.testing.assert_allclose(
        logged, pd.read_csv("o/5+5/fedavg/seed-0/metrics.csv").test_accuracy
    )


def test_one_failed_run_does_not_lose_the_others(fedimp):
    result = fedimp(
        "compare --algorithms=fedavg --seeds=0 --rounds=2 --output_dir=o",
        "--sweep=learning_rate=1e30,0.1",
    )
    assert result.returncode == 1 and "1 of 2 runs failed" in result.stderr
    rounds = pd.read_csv("o/report/rounds.csv")
    assert rounds.Rounds.tolist() == ["> 2", "> 0"]


@pytest.mark.parametrize("dataset", ["pictures", "a.npz", "a.csv"])
def test_each_kind_of_data_trains_and_predicts(fedimp, dataset):
    images, labels = samples.flags(30)
    names = np.array(["cat", "dog", "eel"])[labels]
    for number, (image, name) in enumerate(zip(images, names)):
        Path("pictures", name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"pictures/{name}/{number}.png")
    np.savez("a.npz", x=images, y=names)
    pd.DataFrame(images[:, 0, 5::10]).assign(label=names).to_csv("a.csv", index=False)

    assert fedimp(f"run --dataset={dataset} --rounds=40 --output_dir=o").returncode == 0
    predictions = pd.read_csv(io.StringIO(fedimp(f"predict o {dataset}").stdout))
    assert predictions.prediction.tolist() == (
        sorted(names) if dataset == "pictures" else [*names]
    )


def test_odd_names_stay_text(fedimp):
    odd = ["<b>x</b>", "=1+1", r"$a_b\oops$"]
    rows = [f"{odd[n % 3]},{n % 7},{odd[n // 20]}" for n in range(60)]
    Path("a.csv").write_text("\n".join(["site,x,label", *rows]))
    data = "--dataset=a.csv --client_column=site"
    result = fedimp(f"compare {data} --algorithms=fedimp --rounds=1 --output_dir=o")
    assert "nearly FedAvg's" in result.stdout
    page = Path("o/report/index.html").read_text()
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "<b>x" not in page
    assert fedimp(f"partition {data} --output_dir=p").returncode == 0
    for name in ("o/report/sites.csv", "p/clients.csv"):
        assert "'=1+1" in Path(name).read_text()
    assert ",=1+1" not in fedimp("predict o/real/fedimp/seed-0 a.csv").stdout


def test_partition_shows_the_weights_that_a_run_uses(fedimp):
    assert "█" in fedimp("partition --scenario=3+7 --output_dir=p").stdout
    fedimp("run --scenario=3+7 --rounds=1 --output_dir=o")
    shown, used = pd.read_csv("p/clients.csv"), pd.read_csv("o/clients.csv")
    np.testing.assert_allclose(
        shown[["entropy", "FedImp"]], used[["impurity", "weight"]], rtol=1e-5
    )


def test_a_model_that_predicts_one_class_is_called_out(fedimp):
    np.savez("a.npz", x=np.ones((100, 2)), y=np.arange(100) < 10)
    output = fedimp("run --dataset=a.npz --scenario=iid --rounds=5").stdout
    assert (
        "predicts a single class, False" in output
        and "balanced_accuracy is 50" in output
    )


def test_a_runs_config_repeats_it(fedimp):
    fedimp("run --algorithm=fedimp_plus --parameters=lag=0 --rounds=2 --output_dir=a")
    assert fedimp("run --config=a/config.yaml --output_dir=b").returncode == 0
    assert Path("a/clients.csv").read_text() == Path("b/clients.csv").read_text()


SUBCLASSED = """
import tensorflow as tf

class Net(tf.keras.Model):
    def __init__(self, classes):
        super().__init__()
        self.classes = classes
        self.hidden = tf.keras.layers.Dense(32, "relu")
        self.norm = tf.keras.layers.BatchNormalization()
        self.drop = tf.keras.layers.Dropout(0.1)
        self.out = tf.keras.layers.Dense(classes)

    def get_config(self):
        return {"classes": self.classes}

    def call(self, x, training=None):
        x = self.norm(self.hidden(tf.reshape(x, [-1, 64])), training=training)
        return self.out(self.drop(x, training=training))

def build(shape, classes):
    return Net(classes)
"""


def test_a_subclassed_model_trains_and_predicts(fedimp):
    Path("net.py").write_text(SUBCLASSED)
    test = data.load("digits").test
    np.savez("new.npz", x=test.x)
    result = fedimp(
        "run --model=net.py:build --algorithm=fedimp_plus --rounds=20 --output_dir=o"
    )
    assert result.returncode == 0, result.stderr
    assert "--model" in processes.start("predict o new.npz").communicate()[1]
    output = fedimp("predict o new.npz --model=net.py:build").stdout
    accuracy = np.mean(pd.read_csv(io.StringIO(output)).prediction == test.y)
    assert accuracy == pytest.approx(
        pd.read_csv("o/metrics.csv").test_accuracy.iloc[-1]
    )
    assert accuracy > 0.9


def test_an_edit_makes_a_users_algorithm_stale(fedimp):
    source = (
        "from fedimp_tff.learning.algorithms import fedimp\nidea = lambda: fedimp()\n"
    )
    Path("my.py").write_text(source)
    grid = "compare --algorithms=my.py:idea+fedprox --seeds=0 --rounds=1"
    assert "my.py:idea + FedProx" in fedimp(grid).stdout
    Path("my.py").write_text(source.replace("fedimp()", "fedimp(temperature=1)"))
    assert "my.py:idea has been edited" in fedimp(grid).stderr
