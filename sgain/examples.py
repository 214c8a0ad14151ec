"""Exercises for the generators: rows with redrawn values, and with known cells hidden."""

from typing import NamedTuple

import numpy as np

from sgain.cells import Array, Cells
from sgain.ensemble import BLOCK_ROWS, encode
from sgain.linear import Normal


class Examples(NamedTuple):
    """One exercise a row; all float32, so that one gather makes a batch."""

    features: Array  # the generator's input
    target: Array  # a hidden cell's value or bound, less the first guess, over the guess's spread
    measured: Array  # the loss weight of each hidden value
    bounded: Array  # the loss weight of each hidden bound
    guess: Array  # the first guess, in units of the column's spread
    spread: Array  # its spread in those units; zero where the cell is shown


def need(cells: Cells) -> Array:
    """How much each column matters: mostly, its share of gaps."""
    share = 1.05 - cells.seen.mean(axis=0)
    return share / share.mean()


def draw_rows(cells: Cells, count: int, rng: np.random.Generator) -> Array:
    """Rows that can teach, favouring those with the rarer and more needed columns."""
    known = cells.known
    chance = known @ (need(cells) / known.sum(axis=0)) * ((known.sum(axis=1) > 1) & cells.seen.any(axis=1))
    return rng.choice(len(chance), count, p=chance / chance.sum())


def draw_hidden(cells: Cells, rows: Array, rng: np.random.Generator) -> Array:
    """Cells to hide in these rows. Values and bounds have the same chance, or the lesson would be biased."""
    count, columns = len(rows), cells.value.shape[1]
    part = cells.take(rows)
    hidden = rng.random((count, columns)) < 0.6 * rng.random((count, 1)) ** 4
    # The gaps of another row, and runs of neighbouring columns, as when one instrument is absent.
    hidden |= (rng.random((count, 1)) < 0.3) & ~cells.seen[rng.integers(len(cells.value), size=count)]
    start = rng.integers(-columns // 2, columns, (count, 1))
    run = (np.arange(columns) >= start) & (np.arange(columns) < start + rng.integers(1, columns // 2 + 2, (count, 1)))
    hidden |= (rng.random((count, 1)) < 0.15) & run
    every = np.arange(count)
    hidden[every, np.argmax(part.known * need(cells) / rng.exponential(size=hidden.shape), axis=1)] = True
    blind = ~(part.seen & ~hidden).any(axis=1)
    hidden[every[blind], np.argmax(part.seen * rng.random(hidden.shape), axis=1)[blind]] = False
    return hidden


def make_examples(cells: Cells, normal: Normal, rows: Array, rng: np.random.Generator) -> Examples:
    hidden, weight, scale = draw_hidden(cells, rows, rng), need(cells), np.sqrt(np.diag(normal.covariance))

    def block(which: slice) -> Examples:
        whole = cells.take(rows[which])
        shown = whole.hide(hidden[which])
        guess = normal.given(shown.value + shown.error * rng.standard_normal(shown.error.shape), shown.error)
        measured, bounded = hidden[which] & whole.seen, hidden[which] & np.isfinite(whole.upper)
        truth = np.where(measured, whole.value, np.where(bounded, whole.upper, guess.mean))
        return Examples(
            encode(normal, guess.mean, guess.spread, shown.seen),
            ((truth - guess.mean) / guess.spread).clip(-30, 30),
            measured * weight,
            bounded * weight,
            (guess.mean - normal.mean) / scale,
            ~shown.seen * guess.spread / scale,
        )

    blocks = [block(slice(start, start + 4 * BLOCK_ROWS)) for start in range(0, len(rows), 4 * BLOCK_ROWS)]
    return Examples(*(np.concatenate(parts, dtype="f4") for parts in zip(*blocks, strict=True)))
