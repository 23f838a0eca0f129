"""How good a model's logits are."""

import numpy as np
from scipy import special
from sklearn import metrics as sklearn_metrics

_RANKING = {
    "auroc": sklearn_metrics.roc_auc_score,
    "average_precision": sklearn_metrics.average_precision_score,
}


def score(
    logits: np.ndarray, labels: np.ndarray, metric: str, positive: int = 1
) -> dict[str, float]:
    """Accuracy, loss, balanced accuracy and macro-F1; and `metric`, if it is another.

    With two classes, average precision is that of the class `positive`.
    """
    examples, predicted, right = class_counts(logits, labels)
    present, seen = examples > 0, examples + predicted > 0
    log_shares = special.log_softmax(logits, axis=1)
    scores = {
        "accuracy": right.sum() / len(labels),
        "loss": -log_shares[np.arange(len(labels)), labels].mean(dtype=float),
        "balanced_accuracy": np.mean(right[present] / examples[present]),
        "macro_f1": np.mean(2 * right[seen] / (examples + predicted)[seen]),
    }
    if metric in _RANKING:
        scores[metric] = _ranking_score(logits, labels, metric, positive)
    return {name: float(value) for name, value in scores.items()}


def class_counts(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each class: its examples, its predictions, and the right ones among those."""
    predictions = logits.argmax(axis=1)
    columns = (labels, predictions, labels[predictions == labels])
    return np.array([np.bincount(c, minlength=logits.shape[1]) for c in columns])


def _ranking_score(
    logits: np.ndarray, labels: np.ndarray, metric: str, positive: int
) -> float:
    """The mean over classes, each against the rest. Undefined for a single class."""
    classes = np.unique(labels)
    if len(classes) < 2 or not np.isfinite(logits).all():
        return np.nan
    if logits.shape[1] == 2:
        classes = np.array([positive])
    # In float64, so that confident predictions don't tie at 1.
    log_shares = special.log_softmax(logits.astype(float), axis=1)
    return float(
        np.mean([_RANKING[metric](labels == c, log_shares[:, c]) for c in classes])
    )
