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


def any_rule(episodes, features, point, start=0, done=0):
    """The weights [update, feature] from the start on, by a textbook loop in float64.

    TD(lambda) keeps a trace. N-step TD forms each return, and online waits n steps to use it.
    """
    features = features.toarray() if sparse.issparse(features) else np.asarray(features, float)
    psi = np.vstack([features, np.zeros(features.shape[1])])  # the terminal state
    weights, discount = np.zeros(psi.shape[1]) + start, point.discount
    path, total = [weights], 0
    for number, (states, rewards, live) in enumerate(zip(*episodes, strict=True)):
        rate = point.learning_rate * (done + number // point.batch_size + 1) ** -point.decay
        trace, length = 0, live.sum()
        for t in range(length):
            last = min(t + point.n_step, length)
            target = sum(discount**k * reward for k, reward in enumerate(rewards[t:last]))
            target += discount ** (last - t) * psi[states[last]] @ weights
            trace = discount * point.trace_decay * trace + psi[states[t]]
            term = (target - psi[states[t]] @ weights) * trace
            weights, total = (weights + rate * term, 0) if point.online else (weights, total + term)
        if (number + 1) % point.batch_size == 0:
            weights, total = weights + rate * total / (point.batch_size * len(live)), 0
            path.append(weights)
    return np.array(path)
