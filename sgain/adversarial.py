"""The game between generator and discriminator, for many independent pairs at once."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from sgain.cells import LOGISTIC_SIGMA, Array
from sgain.ensemble import generate, layers
from sgain.examples import Examples

WEIGHT_DECAY = 0.1
# The weights that are scored and kept are a running mean over about this many steps.
AVERAGED_STEPS = 50
# The share of bounds taken to be mistakes, such as a bright source that failed to match.
WRONG_BOUNDS = 0.03


class Players(NamedTuple):
    """The weights of T generators and T discriminators, each tensor with T as its first axis."""

    generator: list[Tensor]
    discriminator: list[Tensor]

    @classmethod
    def new(cls, count: int, columns: int, width: int, rng: np.random.Generator) -> Self:
        """Players whose last layers are zero, so that each generator starts from the first guess."""

        def network(*sizes: int) -> list[Tensor]:
            weights = []
            for inputs, outputs in pairwise(sizes):
                weights += [rng.normal(0, inputs**-0.5, (count, inputs, outputs)), np.zeros((count, 1, outputs))]
            weights[-2][:] = 0
            return [torch.from_numpy(weight.astype("f4")) for weight in weights]

        return cls(network(2 * columns, width, width, 2 * columns), network(columns, columns, columns))

    def take(self, which: Array) -> Self:
        """Copies of these pairs."""
        return type(self)(*([weight.detach()[torch.from_numpy(which)] for weight in player] for player in self))


class Deck:
    """Examples, and which of them each fold's players may learn from."""

    def __init__(self, examples: Examples, fold: Array, folds: int) -> None:
        self.table = torch.from_numpy(np.concatenate(examples, axis=1))
        self.widths = [part.shape[1] for part in examples]
        self.order = np.argsort(fold, kind="stable")
        self.sizes = np.bincount(fold, minlength=folds)
        self.starts = np.cumsum(self.sizes) - self.sizes

    def deal(self, folds: Array, count: int, rng: np.random.Generator, *, held_out: bool = False) -> list[Tensor]:
        """The fields of `Examples`, (T, count, ...): from outside each player's fold, or else from inside it."""
        start, size = self.starts[folds, None], self.sizes[folds, None]
        if held_out:
            places = start + np.arange(count) % np.maximum(size, 1)
        else:
            places = start + size + (rng.random((len(folds), count)) * (len(self.order) - size)).astype(int)
        rows = torch.from_numpy(self.order[places.ravel() % len(self.order)])
        return list(self.table.index_select(0, rows).view(len(folds), count, -1).split(self.widths, dim=-1))


def misfit(shift: Tensor, log_spread: Tensor, target: Tensor, measured: Tensor, bounded: Tensor) -> Tensor:
    """Each generator's error on the hidden cells: the negative log likelihood of a logistic distribution.

    It is a squared error near the truth, as in SGAIN, but it also scores the spread, forgives outliers, and can
    learn from a cell that is only known to lie below a bound.
    """
    z = (target - shift) * torch.exp(-log_spread) * LOGISTIC_SIGMA
    of_value = z + 2 * softplus(-z) + log_spread
    of_bound = -torch.log(WRONG_BOUNDS + (1 - WRONG_BOUNDS) * torch.sigmoid(z))
    return (measured * of_value + bounded * of_bound).sum((1, 2)) / (measured + bounded).sum((1, 2)).clamp(min=1e-6)


def contest(discriminator: list[Tensor], completed: Tensor, generated: Tensor) -> Tensor:
    """Each discriminator's loss: its mean score on generated cells, less that on observed ones.

    The gradient that reaches `completed` is reversed, so one backward pass trains both players against each other.
    """
    score = torch.tanh(layers(discriminator, 2 * completed.detach() - completed))
    fake = generated.to(score.dtype)
    real = 1 - fake
    share = fake / fake.sum((1, 2), keepdim=True).clamp(min=1) - real / real.sum((1, 2), keepdim=True).clamp(min=1)
    return (score * share).sum((1, 2))


class Game:
    """Training in progress. Pair t never sees the rows of `folds[t]`, and weighs its misfit by `alpha[t]`."""

    def __init__(self, players: Players, deck: Deck, folds: Array, alpha: Array, *, batch_size: int, rate: float):
        everyone = np.arange(len(folds))
        self.players, self.averaged = players.take(everyone), players.take(everyone)
        self.deck, self.folds, self.batch_size = deck, folds, batch_size
        self.alpha = torch.tensor(alpha, dtype=torch.float32)
        self.weights = [weight.requires_grad_() for player in self.players for weight in player]
        self.optimiser = torch.optim.AdamW(self.weights, rate, (0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True)

    @torch.enable_grad()
    def play(self, steps: int, rng: np.random.Generator) -> None:
        averages = [weight for player in self.averaged for weight in player]
        for _ in range(steps):
            features, target, measured, bounded, guess, spread = self.deck.deal(self.folds, self.batch_size, rng)
            shift, log_spread = generate(self.players.generator, features, torch)
            noise = torch.from_numpy(rng.standard_normal(shift.shape[1:], dtype=np.float32))
            completed = guess + spread * (shift + noise * log_spread.detach().exp())
            loss = self.alpha * misfit(shift, log_spread, target, measured, bounded)
            loss = loss + contest(self.players.discriminator, completed, spread > 0)
            self.optimiser.zero_grad()
            loss.sum().backward()
            self.optimiser.step()
            with torch.no_grad():
                for average, weight in zip(averages, self.weights, strict=True):
                    average.lerp_(weight, 1 / AVERAGED_STEPS)

    def held_out_misfit(self, rng: np.random.Generator) -> Array:
        features, target, measured, bounded, *_ = self.deck.deal(self.folds, 2048, rng, held_out=True)
        return misfit(*generate(self.averaged.generator, features, torch), target, measured, bounded).numpy()
