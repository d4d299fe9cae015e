"""Slow and obvious versions of what tdray does fast."""

import numpy as np
from scipy import sparse


def algorithm_1(episodes, features, learning_rate, discount, batch_size, decay=0.0, start=0):
    """The values [update, state] from update 0 on, in float64 and one episode at a time."""
    features = features.toarray() if sparse.issparse(features) else np.asarray(features, float)
    psi = np.vstack([features, np.zeros(features.shape[1])])  # the terminal state
    weights = np.zeros(psi.shape[1]) + start
    values = [features @ weights]
    count, length = episodes.rewards.shape
    for update in range(count // batch_size):
        total = np.zeros_like(weights)
        for episode in range(update * batch_size, (update + 1) * batch_size):
            rows = psi[episodes.states[episode]]
            value = rows @ weights
            errors = episodes.rewards[episode] + discount * value[1:] - value[:-1]
            total += (errors * episodes.live[episode]) @ rows[:-1]
        weights = weights + learning_rate * (update + 1) ** -decay / (batch_size * length) * total
        values.append(features @ weights)
    return np.array(values)
