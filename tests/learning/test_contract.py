"""What every named algorithm must do. A new name in the table is tested here."""

import numpy as np
import pandas as pd
import pytest

from fedimp_tff import learning, names
from fedimp_tff.experiments import assembly, run
from fedimp_tff.experiments.settings import Settings
from tests import toys
from tests.learning import oracle

ALGORITHMS = [*names.ALGORITHMS.names, "fedimp+fedprox"]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_matches_its_formula_under_sampling(name):
    clients, cohorts = toys.make_clients(), [[0, 1, 2], [3, 1], [2, 3, 0]]
    facts = {"num_clients": 4, "mean_examples": np.mean([len(y) for _, y in clients])}
    algorithm = assembly.build_algorithm(Settings(algorithm=name), facts)
    process = learning.build_process(
        algorithm, toys.linear_model, epochs=2, batch_size=5, shuffle=False
    )
    state, _ = toys.train(process, cohorts)

    start = toys.flat(toys.first_weights())
    expected = oracle.run(
        name, start, clients, cohorts, epochs=2, batch_size=5, rate=0.1
    )
    assert np.abs(expected - start).max() > 0.01
    np.testing.assert_allclose(toys.flat(state.model), expected, atol=1e-5)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_learns_repeats_and_resumes(name, workspace):
    def train(folder, rounds):
        settings = Settings(algorithm=name, batch_size=20, clients_per_round=6, seed=1)
        metrics = run.run(settings.replace(output_dir=folder, rounds=rounds))
        return metrics.drop(columns="seconds")

    whole = train("whole", 12)
    train("pieces", 2)
    pd.testing.assert_frame_equal(train("pieces", 12), whole, check_exact=True)
    assert whole.test_accuracy.max() > 0.6
    with np.load("whole/checkpoint.npz") as a, np.load("pieces/checkpoint.npz") as b:
        for key in (key for key in a if not key.startswith("log_")):
            np.testing.assert_array_equal(a[key], b[key])
