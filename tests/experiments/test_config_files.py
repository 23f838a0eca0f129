import pytest

from fedimp_tff.errors import InputError
from fedimp_tff.experiments import grid
from fedimp_tff.experiments.config_files import PRESETS, read_config


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "c.yaml").write_text(text)
        return read_config(str(tmp_path / "c.yaml"))

    return read_text


def test_yaml_as_people_type_it(read):
    text = "\ufefflearning_rate: 1e-2\r\nAlgorithm: FedImp\nscenario: 5 + 5\n"
    text += "target-accuracy: 83%\nlabel_column: no\n"
    assert read(text) == {
        "learning_rate": 0.01,
        "algorithm": "fedimp",
        "scenario": "5+5",
        "target_accuracy": 0.83,
        "label_column": "no",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rounds: 1\nseed: 2\nrounds: 3", "line 3: rounds is set on line 1 too"),
        ("seed: 1\nround: 3", "line 2: Unknown setting 'round'. Did you mean rounds?"),
        ("rounds: 2.5", "line 1: rounds must be a whole number"),
        ("target_accuracy: 83", "above 0 to 1"),
        ("rounds:", "no value"),
        ("rounds:5", "expected lines like"),
        ("seeds: [1, 2", "not valid YAML"),
        ("a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]", "aliases"),
        ("seeds: " + "[" * 5000, "nested more than"),
        ("#" * 200_000, "larger than"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_config_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_the_presets_hold_the_papers_64_runs():
    runs = {
        (run.dataset, run.model, run.scenario, run.algorithm, run.target_accuracy)
        for table in ("table1", "table2", "table3", "table4")
        for run, _ in grid.expand(*grid.combine(read_config(table), {}))
    }
    assert len(runs) == 64
    assert ("cifar10", "cnn2", "5+5", "fedadp", 0.79) in runs
    assert all(grid.expand(*grid.combine(read_config(name), {})) for name in PRESETS)


def test_a_flag_wins_over_lists_sweeps_and_scenarios():
    flags = {"temperature": 3.0, "target_accuracy": 0.5, "seed": 7}
    [(run, _)] = grid.expand(*grid.combine(read_config("figure8"), flags))
    assert (run.temperature, run.target_accuracy, run.seed) == (3, 0.5, 7)
