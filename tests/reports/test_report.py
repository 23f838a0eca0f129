import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedimp_tff.errors import InputError
from fedimp_tff.reports import markup
from fedimp_tff.reports.report import Report
from fedimp_tff.reports.runs import Run, find_runs, to_archive


def made_up(algorithm, seed, arrives, length=100, validation=None, **config):
    """A run that first reaches 80% in round `arrives`."""

    def curve(when):
        return np.minimum(0.8 * (np.arange(1, length + 1) + 0.5) / when, 0.9)

    metrics = {"test_accuracy": curve(arrives)}
    if validation:
        metrics["validation_accuracy"] = curve(validation)
    record = {"cohort": 10, "client_bytes": {"down": 1e6, "up": 2e6}}
    record |= {"user_code": {}, "test_examples": 7, "train_examples": 70}
    config = {
        **{
            "format_version": 1,
            "dataset": "/a/b.npz",
            "model": "mlp",
            "scenario": "5+5",
        },
        **{"metric": "accuracy", "train_on": "all", "target_accuracy": 0.8},
        **{"algorithm": algorithm, "seed": seed, "record": record, **config},
    }
    return Run(config, pd.DataFrame(metrics), ["a", "b"])


def table(report, name):
    [cells] = [t.cells for t in report.tables if t.name == name]
    return cells


RUNS = [
    made_up(algorithm, seed, rounds + seed, length)
    for algorithm, rounds, length in (
        ("fedimp", 18, 40),
        ("fedavg", 38, 100),
        ("fedprox", 500, 100),
    )
    for seed in range(5)
]


def test_the_tables_of_known_curves():
    report = Report(RUNS)
    rounds = table(report, "rounds")
    assert rounds.Algorithm.tolist() == ["FedAvg", "FedProx", "FedImp"]
    assert rounds.Rounds.tolist() == ["40 [38, 42]", "> 100", "20 [18, 22]"]
    # All at round 40, where the shortest run ends.
    assert (rounds.Best[0], rounds["By round"][0]) == ("81.00%", "40")
    assert table(report, "savings").Saving.tolist() == [
        "50% [48%, 53%]",
        "≥ 80% [78%, 100%]",
    ]
    assert table(report, "traffic")["Both, to target"].tolist() == [
        "1,200",
        "≥ 3,030",
        "600",
    ]
    assert report.verdicts == [
        "5+5, to 80% accuracy: FedImp is faster than FedAvg and FedProx."
    ]
    assert table(Report(RUNS, target=0.4), "rounds").Rounds[2] == "10 [9, 11]"


def test_settings_are_chosen_on_validation_and_never_on_the_test_set():
    runs = [made_up("fedavg", 0, 50, validation=50)]
    runs.append(made_up("fedimp", 0, 10, validation=40, temperature=0.2))
    runs.append(made_up("fedimp", 0, 25, validation=30, temperature=0.7))
    savings = table(Report(runs), "savings")
    assert savings[["Algorithm", "Saving"]].values.tolist() == [
        ["FedImp, temperature=0.7", "50%"]
    ]


def test_the_paper_stands_beside_its_own_target_with_a_note_on_stand_in_data():
    runs = [made_up("fedavg", 0, 50, reproduces="table1", target_accuracy=0.83)]
    assert table(Report(runs), "rounds").Paper.tolist() == ["132"]
    assert "Paper" not in table(Report(runs, target=0.5), "rounds")
    assert any(
        "EMNIST stand-in, with 70 training" in note for note in Report(runs).notes
    )


def test_an_archive_rebuilds_the_tables(tmp_path):
    (tmp_path / "runs.jsonl").write_text(archive := to_archive(RUNS))
    assert "/a/" not in archive
    assert str(Report(find_runs(tmp_path / "runs.jsonl"))) == str(Report(RUNS))
    (tmp_path / "runs.jsonl").write_text(json.dumps([1]))
    with pytest.raises(InputError, match="not the runs"):
        find_runs(tmp_path / "runs.jsonl")


def test_someone_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="other files"):
        Report(RUNS).write(tmp_path)


def test_text_stays_text():
    cells = pd.DataFrame({"=a": ["=1+1", "@x", "-5", "-x", "ok"]})
    assert markup.to_csv(cells).split() == ["'=a", "'=1+1", "'@x", "-5", "'-x", "ok"]
    assert markup.to_terminal(pd.DataFrame({"a": ["\x1b[2J"]})) == "a\n\\x1b[2J"
    report = Report([made_up("<b>$a_b$|%.py:f", 0, 5)])
    assert r"\<b>\$a\_b\$\|%" in markup.to_markdown([], report.tables, [])
    assert r"$<$b$>$\$a\_b\$$|$\%" in markup.to_latex(report.tables[0], [])


ARCHIVES = sorted((Path(__file__).parents[2] / "results").glob("*.jsonl"))


@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.stem)
def test_the_published_results_open(path):
    assert len(table(Report(find_runs(path)), "rounds"))
