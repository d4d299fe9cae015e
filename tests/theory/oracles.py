"""Slow, obvious answers from every episode of a small chain, in the user's own features."""

import itertools

import numpy as np
from scipy import sparse

from tdray.tasks.base import Episodes
from tdray.tasks.catalogue import CatalogueProcess
from tdray.tasks.chain import Chain, ChainProcess
from tdray.tasks.states import States
from tdray.tasks.user_chain import checked_chain


def chain(transitions, rewards, start=None):
    count = len(rewards)
    start = np.full(count, 1 / count) if start is None else np.array(start, float)
    matrix = sparse.csr_array(np.array(transitions, float))
    return Chain(States.numbered(count), matrix, np.array(rewards, float), start)


def random_chain(seed, count=4):
    rng = np.random.default_rng(seed)
    weights = rng.random((count, count)) * (rng.random((count, count)) < 0.6)
    weights += np.roll(np.eye(count), 1, axis=1)
    transitions = weights / weights.sum(axis=1, keepdims=True)
    return chain(transitions, rng.normal(size=count), rng.dirichlet(np.ones(count)))


def episodic(seed=0, length=3):
    rng = np.random.default_rng(seed)
    arrays = {
        "transitions": random_chain(seed + 1).transitions,
        "rewards": rng.normal(size=(4, 4)),
        "terminal": np.arange(4) == 2,
        "reward_sd": rng.random(4),
    }
    return checked_chain(arrays, "").process(length)


def loop(count, slip=0.1):
    """A one-way loop, whose eigenvalues are complex."""
    transitions = (1 - slip) * np.roll(np.eye(count), 1, axis=1) + slip * np.eye(count)
    return chain(transitions, np.arange(count) == 0)


def every_episode(process):
    """A noisy reward is its mean plus or minus its deviation, which has the right variance."""
    task, steps, count = process.chain, process.episode_length, len(process.states)
    sources, targets, rewards, variances = task.moves()
    signs = (-1, 1) if variances.any() else (0,)
    episodes = [([state], [], chance) for state, chance in enumerate(task.start) if chance]
    for _ in range(steps):
        episodes = [
            (
                [*path, targets[move]],
                [*paid, rewards[move] + sign * variances[move] ** 0.5],
                chance * task.transitions.data[move] / len(signs),
            )
            for path, paid, chance in episodes
            for move, sign in itertools.product(np.flatnonzero(sources == path[-1]), signs)
        ]
    paths, paid, chances = map(np.array, zip(*episodes, strict=True))
    live = task.live[paths]
    return Episodes(np.where(live, paths, count), paid, live[:, :-1]), chances


def listed(count, episodes, chances):
    return CatalogueProcess(States.numbered(count), episodes, chances)


class Enumeration:
    def __init__(self, process, features, discount, trace_decay=0, n_step=None):
        markov = isinstance(process, ChainProcess)
        episodes, self.chances = every_episode(process) if markov else process.reference()
        self.features = features.toarray() if sparse.issparse(features) else features
        self.visits, self.true_value = process.visits, process.true_value(discount)
        seen = np.vstack([self.features, np.zeros(self.features.shape[1])])[episodes.states]
        live = episodes.live[..., None]
        self.psi = live * seen[:, :-1]
        lags = np.subtract.outer(*[np.arange(process.episode_length)] * 2)
        reach = (
            discount ** abs(lags) * (lags < n_step)
            if n_step
            else (discount * trace_decay) ** abs(lags)
        )
        self.psi = np.tril(reach) @ self.psi  # the trace
        self.d = live * np.dstack([discount * seen[:, 1:] - seen[:, :-1], episodes.rewards])
        self.updates = np.einsum("eti,eta->eia", self.psi, self.d) / process.episode_length
        self.mean = np.tensordot(self.chances, self.updates, 1)

    def error(self, weights):
        return (weights @ self.features.T - self.true_value) ** 2 @ self.visits

    def histories(self, rate, decay, batch_size, updates):
        """The mean's error and the expected error, over every sequence of batches."""
        batches = np.array(list(itertools.product(range(len(self.chances)), repeat=batch_size)))
        steps, odds = self.updates[batches].mean(axis=1), self.chances[batches].prod(axis=1)
        weights, chances = np.zeros((1, self.features.shape[1])), np.ones(1)
        errors = [[self.error(weights[0])] * 2]
        for update in range(1, updates + 1):
            moved = np.einsum("bia,ha->hbi", steps, np.column_stack([weights, chances * 0 + 1]))
            weights = (weights[:, None] + rate * update**-decay * moved).reshape(-1, moved.shape[2])
            chances = np.outer(chances, odds).ravel()
            errors.append([self.error(chances @ weights), chances @ self.error(weights)])
        return np.array(errors).T

    def noise(self, model):
        """[i, j, a, b]"""
        if model == "exact":
            centred = self.updates - self.mean
            return np.einsum("e,eia,ejb->ijab", self.chances, centred, centred)
        left, right = (np.einsum("e,eti,esj->tsij", self.chances, x, x) for x in (self.psi, self.d))
        return np.einsum("tsij,tsab->ijab", left, right) / self.psi.shape[1] ** 2

    def operator(self, rate, batch_size, noise):
        """One update of the flattened <u u^T>."""
        size = len(self.mean) + 1
        step = np.eye(size) + rate * np.vstack([self.mean, np.zeros(size)])
        padded = np.pad(noise, [(0, 1), (0, 1), (0, 0), (0, 0)]).reshape(size**2, -1)
        return np.kron(step, step) + rate**2 / batch_size * padded

    def expected_error(self, moment):
        residual = np.column_stack([self.features, -self.true_value])
        return ((residual.T * self.visits) @ residual).ravel() @ moment

    def curve(self, rate, decay, batch_size, updates, model="exact"):
        noise, moment = self.noise(model), np.eye((len(self.mean) + 1) ** 2)[-1]
        errors = [self.expected_error(moment)]
        for update in range(1, updates + 1):
            moment = self.operator(rate * update**-decay, batch_size, noise) @ moment
            errors.append(self.expected_error(moment))
        return np.array(errors)

    def after(self, rate, batch_size, updates):
        operator = self.operator(rate, batch_size, self.noise("exact"))
        return self.expected_error(np.linalg.matrix_power(operator, updates)[:, -1])


def awkward_cases():
    """Name -> (process, features): what breaks a naive eigendecomposition or inverse."""
    rng = np.random.default_rng(0)
    plain, cells = random_chain(1).process(3), rng.random((4, 2))
    rng2 = np.random.default_rng(1)
    angles = 2 * np.pi * np.outer(np.arange(4), np.arange(4)) / 4
    islands = [[0.5, 0.3, 0.2, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0.5, 0.5]]
    corridor = chain(np.eye(4)[[1, 2, 3, 3]], [0, 1, 0, 2], [0.7, 0.3, 0, 0])
    ending = Episodes(
        np.array([[0, 0, 0, 1, 3], [0, 1, 3, 3, 3], [1, 1, 2, 3, 3], [2, 2, 2, 2, 0]]),
        np.array([[0, 0, 1, 2], [0, 5, 0, 0], [1, -1, 0, 0], [1, 1, 1, 1.0]]),
        np.array([[1, 1, 1, 1], [1, 1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 1]], bool),
    )
    ended = listed(3, ending, np.array([0.1, 0.2, 0.3, 0.4]))
    return {
        "two cells": (plain, cells),
        "one cell": (plain, cells[:, :1]),
        "a silent cell": (plain, np.column_stack([cells, np.zeros(4)])),
        "twin cells": (plain, cells[:, [0, 1, 0]]),
        "sparse twin cells": (plain, sparse.csr_array(cells[:, [0, 1, 0]])),
        "the full Fourier basis": (plain, np.hstack([np.cos(angles), np.sin(angles)]) / 2),
        "sparse tabular": (plain, sparse.eye_array(4, format="csr")),
        "complex eigenvalues": (loop(4).process(3), np.eye(4)),
        "two closed classes and an unreachable state": (
            chain(islands, [1, 0, 2, 5], [1, 0, 0, 0]).process(3),
            np.eye(4) + 0.2 * rng.random((4, 4)),
        ),
        "a state seen only last": (corridor.process(2), np.eye(4) + 0.1 * rng.random((4, 4))),
        "a defective matrix": (
            chain(np.eye(3)[[1, 2, 2]], [0, 1, 1], [1, 0, 0]).process(3),
            np.eye(3),
        ),
        "one step": (random_chain(2).process(1), np.eye(4)),
        "a terminal state, and noisy rewards on moves": (episodic(), rng2.random((4, 2))),
        "the same as a table": (episodic(), sparse.eye_array(4, format="csr")),
        "listed episodes": (listed(4, *every_episode(plain)), cells),
        "termination and truncation": (ended, rng.random((3, 2))),
        "termination, sparse": (ended, sparse.eye_array(3, format="csr")),
    }


AWKWARD = awkward_cases()
