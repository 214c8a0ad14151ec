"""Shapley values of any function of a set of players: exact for a few, and sampled for more."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from agnboost.photometry import Array

EXACT_PLAYERS = 12
ORDERS = 512


class Shapley(NamedTuple):
    """For T outputs and P players: `start + values.sum(axis=0)` is the worth of all players together."""

    start: Array  # (T,), the worth of no player
    values: Array  # (P, T)
    errors: Array  # (P, T), the 1 sigma sampling error; 0 if exact


def shapley_values(worth: Callable[[Array], Array], players: int, *, seed: int = 0) -> Shapley:
    """`worth` maps (C, P) masks of who is present to (C, T) outputs. It is called once; each lone player is in it."""
    return _exact(worth, players) if players <= EXACT_PLAYERS else _sampled(worth, players, seed)


def _exact(worth: Callable[[Array], Array], players: int) -> Shapley:
    sets, bits = np.arange(1 << players), 1 << np.arange(players)
    masks = (sets[:, None] & bits) > 0
    outputs = worth(masks)
    others = np.array([sets[~present] for present in masks.T])
    weights = 1 / (players * comb(players - 1, masks.sum(axis=1)[others]))
    values = np.einsum("pc,pct->pt", weights, outputs[others | bits[:, None]] - outputs[others])
    return Shapley(outputs[0], values, np.zeros_like(values))


def _sampled(worth: Callable[[Array], Array], players: int, seed: int) -> Shapley:
    """The mean gain on joining, over random orders. Each order's gains add up, so their mean does too.

    Orders come in Latin squares, which put every player in every place once, since the first places matter most.
    """
    rounds = -(-ORDERS // players)
    first, shuffle = np.random.default_rng(seed).random((2, rounds, 1, players)).argsort(axis=-1)
    rotations = (first + np.arange(players)[:, None]) % players
    places = np.take_along_axis(shuffle, rotations, axis=2)  # (round, order, player)
    masks = places[:, :, None] < np.arange(players + 1)[:, None]
    distinct, index = np.unique(masks.reshape(-1, players), axis=0, return_inverse=True)
    outputs = worth(distinct)[index.reshape(masks.shape[:-1])]
    gains = np.take_along_axis(np.diff(outputs, axis=2), places[..., None], axis=2).mean(axis=1)
    return Shapley(outputs[0, 0, 0], gains.mean(axis=0), gains.std(axis=0, ddof=1) / np.sqrt(rounds))
