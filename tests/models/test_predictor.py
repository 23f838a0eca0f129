import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedimp_tff import models
from fedimp_tff.learning.rounds import weights_of
from fedimp_tff.models.predictor import Predictor


@pytest.fixture(scope="module")
def model_and_predictors():
    model, sample = models.cnn2((16, 16, 1), 3), np.zeros((4, 16, 16, 1), "f")
    return model, [Predictor(model, sample, lambda x: x, n) for n in (1, 3)]


@given(count=st.integers(1, 300))
def test_any_number_of_examples_gets_its_logits_on_any_threads(
    model_and_predictors, count
):
    model, predictors = model_and_predictors
    inputs = np.random.default_rng(count).random((count, 16, 16, 1), "f")
    one, three = (predict(weights_of(model), inputs) for predict in predictors)
    np.testing.assert_allclose(one, model(inputs), atol=1e-5)
    np.testing.assert_array_equal(one, three)
