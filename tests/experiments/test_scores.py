import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from fedimp_tff.experiments import scores


def test_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 300, p=[0.8, 0.15, 0.05])
    logits = rng.normal(size=(300, 3)) + np.eye(3)[labels]
    shares, predicted = special.softmax(logits, axis=1), logits.argmax(1)
    ours = scores.score(logits, labels, "auroc") | scores.score(
        logits, labels, "average_precision"
    )
    assert ours == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, predicted),
            "loss": metrics.log_loss(labels, shares),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
            "macro_f1": metrics.f1_score(labels, predicted, average="macro"),
            "auroc": metrics.roc_auc_score(labels, shares, multi_class="ovr"),
            "average_precision": metrics.average_precision_score(
                np.eye(3)[labels], shares
            ),
        }
    )
