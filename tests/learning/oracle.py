"""Every algorithm from its formulas, in NumPy, for a softmax regression."""

import numpy as np
from scipy import special, stats

from tests.toys import CLASSES, FEATURES


def gradient(w, x, y, offset):
    logits = x @ w[:-CLASSES].reshape(FEATURES, CLASSES) + w[-CLASSES:] + offset
    errors = (special.softmax(logits, axis=1) - np.eye(CLASSES)[y]) / len(y)
    return np.append(x.T @ errors, errors.sum(0))


def run(name, w, clients, cohorts, *, epochs, batch_size, rate):
    """The global weights after a round on each cohort."""
    everyone = len(clients)
    counts = np.array([np.bincount(y, minlength=CLASSES) for _, y in clients])
    sizes = counts.sum(1)
    shares = counts / sizes[:, None]
    entropies = stats.entropy(shares, base=CLASSES, axis=1)
    own = np.zeros((everyone, len(w)))  # FedDyn's hᵢ, or SCAFFOLD's cᵢ.
    w, average = w.astype(float), w.astype(float)
    velocity, second = 0 * w, np.full(len(w), 1e-6 * (name == "fedyogi"))
    angles, earlier = {}, []

    for t, cohort in enumerate(cohorts, 1):
        eta = rate * 0.995 ** (t - 1)
        totals = counts[earlier].sum(0) / max(t - 1, 1)
        held = np.minimum(counts / np.where(totals, totals, np.inf), 1)
        exclusive = (shares * held).sum(1)
        control, moves = own.mean(0), []
        for i in cohort:
            x, steps, offset = w.copy(), 0, 0
            if name == "fedimp_plus":
                real = (totals + 1e-3) / (totals + 1e-3).sum()
                offset = (1 - exclusive[i] ** 4) * np.log(
                    np.maximum(shares[i] / real, 0.02)
                )
            for first in list(range(0, sizes[i], batch_size)) * epochs:
                g = gradient(
                    x, *(a[first : first + batch_size] for a in clients[i]), offset
                )
                if "fedprox" in name:
                    g += 0.1 * (x - w)
                if name == "scaffold":
                    g += control - own[i]
                if name == "feddyn":
                    g += 0.01 / (sizes[i] / sizes.mean()) * (x - w + own[i])
                    g *= min(1, 10 / np.linalg.norm(g))
                x, steps = x - eta * g, steps + 1
            moves.append(x - w)
            own[i] += x - w if name == "feddyn" else -control - (x - w) / (steps * eta)

        d, p = np.array(moves), sizes[cohort] / sizes[cohort].sum()
        psi = p
        if name in ("fedimp", "fedimp+fedprox"):
            psi = p * np.exp(entropies[cohort] / 0.7)
        if name == "fedimp_plus":
            sharpness = 1 / 0.7
            if earlier:
                sharp = (sizes * np.exp(entropies / 0.1))[earlier]
                best = np.average(entropies[earlier], weights=sharp)
                lacking = np.average(
                    (counts == 0).mean(1)[earlier], weights=sizes[earlier]
                )
                gap = max(0, best - stats.entropy(totals, base=CLASSES))
                sharpness += 40 * lacking * gap
            covered = entropies + (1 - entropies) * exclusive
            psi = p * np.exp(covered[cohort] * min(sharpness, 10))
        if name == "fedadp":
            cosines = d @ (p @ d) / np.linalg.norm(d, axis=1) / np.linalg.norm(p @ d)
            for i, angle in zip(cohort, np.arccos(np.clip(cosines, -1, 1))):
                angles[i] = ((t - 1) * angles.get(i, angle) + angle) / t
            smoothed = np.array([angles[i] for i in cohort])
            psi = p * np.exp(5 * (1 - np.exp(-np.exp(-5 * (smoothed - 1)))))
        if name == "ida":
            psi = 1 / (np.abs(d - d.mean(0)).sum(1) + 1e-8)
        if name == "feddisco":
            kl = stats.entropy(shares[cohort], np.ones((1, CLASSES)), axis=1)
            psi = np.maximum(0, p - 0.5 * kl / kl.sum() + 0.1)
        step = psi @ d / psi.sum()

        if name == "feddyn":
            step = d.mean(0) + own.mean(0)
        if name == "fedimp_plus":
            u, s, v = np.linalg.svd(step[:-CLASSES].reshape(FEATURES, CLASSES), False)
            even = s / (s + 0.1 * np.sqrt(np.mean(s**2)))
            even *= min(2 * np.linalg.norm(s) / np.linalg.norm(even), s[0] / even[0])
            pull = 0.4 * np.linalg.norm(even) / np.linalg.norm(w[:-CLASSES])
            step[:-CLASSES] = (u * even @ v).ravel() - pull * w[:-CLASSES]
        if name in ("fedavgm", "fedimp_plus"):
            beta = 0.8 if name == "fedavgm" else 0.8 * 0.99 ** (t - 1)
            velocity = beta * velocity + step
            step = step + beta * velocity
        if name in ("fedadam", "fedyogi"):
            velocity = 0.9 * velocity + 0.1 * step
            gap = step**2 - second
            second += 0.01 * (gap if name == "fedadam" else np.sign(gap) * step**2)
            unbiased = np.sqrt(1 - 0.99**t) / (1 - 0.9**t)
            step = 0.03 * unbiased * velocity / (np.sqrt(second) + 1e-3)
        w = w + step
        keep = (t - 1) / (t + 7) * (name == "fedimp_plus")
        average = keep * average + (1 - keep) * w
        earlier += cohort
    return average
