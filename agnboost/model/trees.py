"""A fitted XGBoostLSS model, run in plain xgboost: features in, distributions out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from agnboost.distributions import Components, Distribution
from agnboost.errors import AGNBoostError
from agnboost.model.booster_check import check_booster
from agnboost.parallel import map_blocks
from agnboost.photometry import Array
from agnboost.targets import ZERO_ADJUSTED, Target

if TYPE_CHECKING:
    import xgboost

# A margin is a parameter as the trees give it, before its link function. Beyond this limit a link is flat.
MARGIN_LIMIT = 14.0
# What XGBoostLSS's exponential link adds, to stay above zero.
LINK_FLOOR = 1e-6
# Fading starts as if this many rounds had already run.
FADE_START = 3


class Units(NamedTuple):
    """The trees learn (modelled value - shift) / scale, so that labels of any size suit single precision."""

    shift: float = 0.0
    scale: float = 1.0


def fading(rounds: int, fades: Array | float) -> Array:
    """The factor on the sum of an output's trees after this many rounds: see `Objective.objective_fn`."""
    return np.power(FADE_START / (rounds + FADE_START), fades)


def probability(margin: Array) -> Array:
    return expit(np.clip(margin, -MARGIN_LIMIT, MARGIN_LIMIT))


def positive(margin: Array) -> Array:
    return np.exp(np.clip(margin, -MARGIN_LIMIT, MARGIN_LIMIT)) + LINK_FLOOR


def beta_shapes(margins: Array) -> tuple[Array, Array]:
    """A beta's a and b, from the logit of its mean and the logarithm of its precision, a + b."""
    mean, precision = probability(margins[:, 0]), positive(margins[:, 1])
    return mean * precision, (1 - mean) * precision


def _location_scale(margins: Array, units: Units) -> tuple[Array, Array]:
    return margins[:, 0] * units.scale + units.shift, positive(margins[:, 1]) * units.scale


class Links(NamedTuple):
    """What each output of a booster means, and the family's parameters as a function of them all."""

    names: tuple[str, ...]
    parameters: Callable[[Array, Units], tuple[Array, ...]]


LINKS = {
    "Beta": Links(("logit mean", "log precision"), lambda m, units: beta_shapes(m)),
    "Gamma": Links(("log shape", "log rate"), lambda m, units: (positive(m[:, 0]), positive(m[:, 1]) / units.scale)),
    "LogNormal": Links(("location", "log scale"), lambda m, units: (m[:, 0] + np.log(units.scale), positive(m[:, 1]))),
    "StudentT": Links(
        ("log (df - 2)", "location", "log scale"),
        lambda m, units: (positive(m[:, 0]) + 2, *_location_scale(m[:, 1:], units)),
    ),
    "Weibull": Links(("log scale", "log shape"), lambda m, units: (positive(m[:, 0]) * units.scale, positive(m[:, 1]))),
} | dict.fromkeys(
    ("Cauchy", "Gaussian", "Gumbel", "Laplace", "Logistic"), Links(("location", "log scale"), _location_scale)
)


@dataclass(frozen=True, eq=False)
class Trees:
    """One target's booster. Safe to call from several threads.

    A row's margins are `start` plus the booster's outputs, which `outputs` names. `history` holds the mean negative
    log-likelihood after each round that was run, under "train" and "valid"; `params` are the settings of the fit.
    `fades` holds each output's power in `fading`, or nothing if none faded. The leaves include the last round's factor.
    """

    target: Target
    booster: "xgboost.Booster"
    start: tuple[float, ...]
    units: Units = field(default_factory=Units)
    history: dict[str, list[float]] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    fades: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if len(self.fades) not in (0, len(self.start)) or not all(0 <= fade <= 1 for fade in self.fades):
            raise ValueError("each output needs one fade, from 0 to 1")
        # Blocks of rows share out the cores, and xgboost's own threads would only contend with them.
        self.booster.set_param({"nthread": 1, "device": "cpu"})
        # The first call also configures the booster, which must not happen in two threads at once.
        outputs = self.booster.inplace_predict(np.zeros((1, self.n_features), np.float32)).size
        if not outputs == len(self.start) == len(self.outputs):
            raise ValueError(f"{self.target.family} has {len(self.outputs)} parameters, and its booster {outputs}")

    @property
    def rounds(self) -> int:
        return self.booster.num_boosted_rounds()

    @property
    def n_features(self) -> int:
        return self.booster.num_features()

    @property
    def outputs(self) -> tuple[str, ...]:
        return LINKS[self._family].names + (("logit zero",) if self.target.zero_inflated else ())

    @property
    def _family(self) -> str:
        return ZERO_ADJUSTED.get(self.target.family, self.target.family)

    def predict(self, features: Array) -> Distribution:
        return self.distribution(self.margins(features))

    def virtual_ensemble(self, features: Array, members: int = 10) -> list[Distribution]:
        """The predictions of the booster cut at `members` evenly spaced rounds of its second half.

        The last member is the whole booster. Each tree runs once, however many members there are.
        """
        if members < 2:
            raise AGNBoostError(f"a virtual ensemble needs 2 or more members, not {members}")
        cuts = np.ceil(np.linspace(self.rounds / 2, self.rounds, members)).astype(int).tolist()
        return [self.distribution(margins) for margins in self.staged_margins(features, cuts)]

    def staged_margins(self, features: Array, cuts: Iterable[int]) -> Iterator[Array]:
        """The margins that the fit would give had it stopped after each of these rising numbers of rounds."""
        total, done, fades = np.zeros((len(features), len(self.start))), 0, np.array(self.fades or 0.0)
        for cut in cuts:
            if cut > done:
                total, done = total + self._sum_of_rounds(features, done, cut), cut
            yield total * (fading(cut, fades) / fading(self.rounds, fades)) + self.start

    def margins(self, features: Array) -> Array:
        """One row for each source, and one column for each of `outputs`."""
        return self._sum_of_rounds(features, 0, self.rounds) + np.array(self.start)

    def distribution(self, margins: Array) -> Distribution:
        """The distributions that these margins stand for."""
        parameters = tuple(values[:, None] for values in LINKS[self._family].parameters(margins, self.units))
        zero = probability(margins[:, -1]) if self.target.zero_inflated else None
        components = Components(self._family, np.ones((len(margins), 1)), parameters)
        return Distribution([components], self.target.transform, zero)

    def _sum_of_rounds(self, features: Array, first: int, stop: int) -> Array:
        if features.ndim != 2 or features.shape[1] != self.n_features:
            raise AGNBoostError(f"these trees read {self.n_features} features a row, but got shape {features.shape}")

        def run(rows: slice) -> Array:
            block = np.ascontiguousarray(features[rows], dtype=np.float32)
            return self.booster.inplace_predict(
                block, iteration_range=(first, stop), predict_type="margin", validate_features=False
            ).reshape(-1, len(self.start))

        return np.concatenate(map_blocks(run, len(features)))

    def to_parts(self) -> tuple[dict[str, Any], bytes]:
        """A description for JSON, and the booster in xgboost's own binary JSON."""
        description = {
            "target": self.target.to_json(),
            "start": list(self.start),
            "units": list(self.units),
            "history": self.history,
            "params": self.params,
            "fades": list(self.fades),
        }
        return description, bytes(self.booster.save_raw("ubj"))

    @classmethod
    def from_parts(cls, description: dict[str, Any], booster: bytes) -> Self:
        import xgboost

        check_booster(booster)
        return cls(
            Target.from_json(description["target"]),
            xgboost.Booster({"nthread": 1}, model_file=bytearray(booster)),
            tuple(map(float, description["start"])),
            Units(*map(float, description["units"])),
            dict(description["history"]),
            dict(description["params"]),
            tuple(map(float, description["fades"])),
        )
