"""XGBoostLSS distributions whose derivatives are quick to compute and safe to boost on.

Each class extends the library's class for its family, and replaces the objective and the metric that
`XGBoostLSS.train` hands to xgboost. Beta, ZABeta and Gaussian are in closed form; the others use its autograd.
"""

import warnings
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import torch
import xgboost
from scipy.special import digamma, gammaln, logit
from xgboostlss import distributions as stock
from xgboostlss.distributions.distribution_utils import DistributionClass
from xgboostlss.utils import exp_fn

from agnboost.model.trees import LINK_FLOOR, MARGIN_LIMIT, beta_shapes, fading, positive, probability
from agnboost.photometry import Array
from agnboost.targets import ZERO_ADJUSTED

GOLDEN_RATIO = (1 + 5**0.5) / 2
# A label further than this many sigma from its mean pulls on the mean no harder.
PULL_LIMIT = 4.0
# The learning rate of a spread, whatever that of the centre.
SPREAD_RATE = 0.25


@dataclass(frozen=True, kw_only=True)
class Guards:
    """What steadies the boosting: see `Objective.objective_fn`, `Objective.separate` and `ClosedForm.steps`."""

    fade: float
    tempering: float
    held_out: float
    spread_pace: float
    eta: float
    min_child_weight: float


def trigamma(x: Array) -> Array:
    """The second derivative of log gamma, to 1e-4: two steps of its recurrence, then its asymptotic series.

    `scipy.special.polygamma` would take longer than the trees do.
    """
    inverse = 1 / (x + 2)
    square = inverse * inverse
    series = inverse + square * (1 / 2 + inverse * (1 / 6 - square * (1 / 30 - square / 42)))
    return 1 / (x * x) + 1 / ((x + 1) * (x + 1)) + series


@lru_cache(maxsize=2)
def _held_rows(rows: int, share: float) -> Array:
    """A mask that is spread evenly, however the rows are sorted."""
    return np.arange(rows) * GOLDEN_RATIO % 1 < share


class Objective(DistributionClass):
    """The negative log-likelihood of one family, on margins shaped (rows, parameters). One instance serves one fit."""

    def __init__(self, guards: Guards) -> None:
        super().__init__()
        self.guards = guards
        self._rounds = self._spread_steps = self._boosted = 0
        self._origin: Array | float = 0.0

    @property
    def centre(self) -> int | None:
        """Which margin places the distribution. A gamma has no such margin: its mean needs both."""
        names = self.distribution_arg_names
        return next((names.index(name) for name in ("mean", "loc", "scale") if name in names), None)

    @property
    def fades(self) -> Array:
        """Each margin's power in `fading`. Spreads take few steps, and keep them."""
        names, centre = self.distribution_arg_names, self.centre
        return self.guards.fade * np.array(
            [centre in (index, None) or name == "gate" for index, name in enumerate(names)]
        )

    def begin(self, labels: Array) -> Array:
        """Fix the start values of this fit."""
        self._origin = self.start(labels)
        return self._origin

    def rate(self, done: int) -> float:
        """The learning rate that xgboost needs after `done` rounds, for a step of `eta` once the sum has faded."""
        return float(self.guards.eta / fading(done + 1, self.guards.fade))

    def start(self, labels: Array) -> Array:
        """The margins before the first tree. Zero suits labels that are standardised."""
        return np.zeros(self.n_dist_param)

    def losses(self, margins: Array, labels: Array) -> Array:
        """The loss of each row."""
        raise NotImplementedError

    def steps(self, margins: Array, labels: Array) -> tuple[Array, Array]:
        """The gradients and the Hessians to which the next round's trees are fitted."""
        raise NotImplementedError

    def separate(self, gradient: Array, hessian: Array, centre: int) -> tuple[Array, Array]:
        """Steps from derivatives shaped (parameters, rows). Every parameter but number `centre` is a spread.

        Training residuals shrink faster than those of new rows, so a spread that learns from them collapses, and the
        validation loss diverges. So spreads learn from a share of the rows, `held_out`, from which the centre does not.
        """
        held = _held_rows(gradient.shape[1], self.guards.held_out)
        # A spread is noisy and varies smoothly, so it gets large leaves: about this many.
        rows = np.count_nonzero(held)
        leaves = max(1.5, np.sqrt(rows) / 4, rows / 300)
        # It takes long steps, often while the residuals fall quickly and seldom later, when it would only learn noise.
        # The trees between are single leaves, which cost little to grow and to run.
        self._rounds += 1
        due = self._spread_steps < self.guards.spread_pace * np.log1p(self._rounds * self.guards.eta)
        self._spread_steps += int(due)
        for index in range(len(gradient)):
            if index == centre:
                # On this scale, min_child_weight counts typical rows.
                weight = ~held * (np.count_nonzero(~held) / (hessian[index] @ ~held))
            else:
                weight = held * (max(self.guards.min_child_weight, 1) * leaves / (hessian[index] @ held))
                gradient[index] *= due * SPREAD_RATE / self.guards.eta
            gradient[index] *= weight
            hessian[index] *= weight
        return gradient.T, hessian.T

    def objective_fn(self, predt: Array, data: xgboost.DMatrix) -> tuple[Array, Array]:
        """Steps under which the earlier trees fade.

        In plain boosting the first few trees are the largest, and their jagged edges stay in every prediction for a
        new row. Here each round shrinks the sum of the trees by about 1 / rounds, and the new tree is asked to make
        that good as well as to take its own step. The result is an average of many trees, and much smoother.
        """
        margins, fades = self._margins(predt), self.fades
        gradient, hessian = self.steps(margins, data.get_label().astype(float))
        before, after = fading(self._boosted, fades), fading(self._boosted + 1, fades)
        lost = (margins - self._origin) * (1 - after / before)
        # `rate` rises for every margin alike, so this holds back those that do not fade.
        restraint = self.guards.eta / (self.rate(self._boosted) * after)
        self._boosted += 1
        return (gradient - hessian * lost / self.guards.eta) * restraint, hessian

    def _margins(self, predt: Array) -> Array:
        return (predt.astype(float) - self._origin) * fading(self._boosted, self.fades) + self._origin

    def metric_fn(self, predt: Array, data: xgboost.DMatrix) -> tuple[str, float]:
        # The library sums with nansum, under which a model that breaks down on some rows looks better.
        loss = self.losses(self._margins(predt), data.get_label().astype(float)).mean()
        return self.loss_fn, float(np.nan_to_num(loss, nan=1e30, posinf=1e30))


class ClosedForm(Objective):
    """A family whose first margin is its centre and whose second is its spread."""

    variance_power: float  # the slope of the log variance in the second margin

    def derivatives(self, margins: Array, labels: Array) -> tuple[Array, Array]:
        """The exact gradient of `losses`, and the diagonal of the Fisher information, both (parameters, rows)."""
        raise NotImplementedError

    def steps(self, margins: Array, labels: Array) -> tuple[Array, Array]:
        """Fisher scoring, with guards.

        Unguarded, rows that are already fitted well get nearly all the weight, and the centre stops improving
        elsewhere. So each row's weight is divided by its information to the power `tempering`.
        """
        gradient, hessian = self.derivatives(margins, labels)
        limit, weight = PULL_LIMIT * np.sqrt(hessian[0]), hessian[0] ** -self.guards.tempering
        gradient[0] = np.clip(gradient[0], -limit, limit) * weight
        hessian[0] *= weight
        # With the mean of the expected and observed curvatures, a leaf's step in log variance is 2 (R - 1) / (R + 1),
        # for a mean squared residual of R variances. That is near the exact log R, and under 2 whatever the outliers.
        hessian[1] = np.maximum(hessian[1] - gradient[1] * self.variance_power / 2, hessian[1] / 2)
        # No step goes outwards where the link is already flat.
        gradient[1] *= (np.abs(margins[:, 1]) < MARGIN_LIMIT) | (gradient[1] * margins[:, 1] > 0)
        return self.separate(gradient, hessian, centre=0)


class Beta(ClosedForm, stock.Beta.Beta):
    """A beta by its mean and precision, which are nearly independent, where a and b are nearly redundant."""

    variance_power = -1

    def __init__(self, guards: Guards) -> None:
        super().__init__(guards)
        self.param_dict = {"mean": torch.sigmoid, "precision": exp_fn}
        self.distribution_arg_names = list(self.param_dict)
        self.distribution = lambda mean, precision: torch.distributions.Beta(mean * precision, (1 - mean) * precision)

    def start(self, labels: Array) -> Array:
        mean = labels.mean()
        return np.array([logit(mean), np.log(mean * (1 - mean) / labels.var() - 1)])

    def losses(self, margins: Array, labels: Array) -> Array:
        a, b = beta_shapes(margins)
        return gammaln(a) + gammaln(b) - gammaln(a + b) - (a - 1) * np.log(labels) - (b - 1) * np.log1p(-labels)

    def derivatives(self, margins: Array, labels: Array) -> tuple[Array, Array]:
        a, b = beta_shapes(margins)
        precision = a + b
        slope = a * b / precision  # of a, and of -b, in the logit of the mean
        pull_a, pull_b = digamma(a) - np.log(labels), digamma(b) - np.log1p(-labels)
        curve_a, curve_b = trigamma(a), trigamma(b)
        gradient = slope * (pull_a - pull_b), a * pull_a + b * pull_b - precision * digamma(precision)
        fisher = slope**2 * (curve_a + curve_b), a * a * curve_a + b * b * curve_b - precision**2 * trigamma(precision)
        return np.stack(gradient), np.stack(fisher)


class Gaussian(ClosedForm, stock.Gaussian.Gaussian):
    variance_power = 2

    def losses(self, margins: Array, labels: Array) -> Array:
        sigma = positive(margins[:, 1])
        return 0.5 * ((labels - margins[:, 0]) / sigma) ** 2 + np.log(sigma * np.sqrt(2 * np.pi))

    def derivatives(self, margins: Array, labels: Array) -> tuple[Array, Array]:
        sigma = positive(margins[:, 1])
        residual = (margins[:, 0] - labels) / sigma
        slope = 1 - LINK_FLOOR / sigma
        return np.stack([residual / sigma, slope * (1 - residual**2)]), np.stack([sigma**-2, 2 * slope**2])


class Autograd(Objective):
    """The library's own derivatives, with a Hessian that is always positive."""

    def losses(self, margins: Array, labels: Array) -> Array:
        links = zip(self.param_dict.items(), torch.from_numpy(margins).T, strict=True)
        distribution = self.distribution(**{name: link(margin) for (name, link), margin in links})
        return -distribution.log_prob(torch.from_numpy(labels)).numpy()

    def steps(self, margins: Array, labels: Array) -> tuple[Array, Array]:
        start = self.start(labels).tolist()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Converting a tensor with requires_grad")  # from the library's links
            tensors, loss = self.get_params_loss(margins, torch.from_numpy(labels[:, None]), start, requires_grad=True)
        derivatives = self.compute_gradients_and_hessians(loss, tensors, np.ones((len(labels), 1)))
        gradient, curvature = (np.clip(np.nan_to_num(values), -1e30, 1e30) for values in derivatives)
        # Laplace's curvature is zero, and a heavy tail's is negative. The squared gradient has the same expectation.
        hessian = (np.abs(curvature) + gradient**2) / 2 + 1e-30
        # A light tail lets one outlier outweigh every other row, so the most extreme rows are scaled down.
        weight = np.minimum(1, np.quantile(hessian, 0.999, axis=0) / hessian)
        gradient, hessian = gradient * weight, hessian * weight
        if self.centre is not None:
            return self.separate(gradient.T, hessian.T, self.centre)
        return gradient / hessian.mean(axis=0), hessian / hessian.mean(axis=0)


class ZeroAdjusted(Objective):
    """A point mass at zero, whose logit is the last margin, and another family for the labels above zero.

    The library adds the density at 1e-7 to the probability of a zero, and so rewards a density that diverges there.
    Here the two parts are separate, as they are in the distribution that is predicted.
    """

    def __init__(self, guards: Guards, rest: Objective) -> None:
        super().__init__(guards)
        self.rest = rest
        self.param_dict = rest.param_dict | {"gate": torch.sigmoid}
        self.distribution_arg_names = list(self.param_dict)

    def start(self, labels: Array) -> Array:
        share = (np.count_nonzero(labels == 0) + 0.5) / (len(labels) + 1)
        return np.append(self.rest.start(labels[labels > 0]), logit(share))

    def losses(self, margins: Array, labels: Array) -> Array:
        rows = np.flatnonzero(labels)
        losses = -np.log(probability(np.where(labels == 0, margins[:, -1], -margins[:, -1])))
        if len(rows):
            losses[rows] += self.rest.losses(margins[rows, :-1], labels[rows])
        return losses

    def steps(self, margins: Array, labels: Array) -> tuple[Array, Array]:
        rows = np.flatnonzero(labels)
        gradient, hessian = np.zeros_like(margins), np.zeros_like(margins)
        gradient[rows, :-1], hessian[rows, :-1] = self.rest.steps(margins[rows, :-1], labels[rows])
        # On this scale, min_child_weight counts rows that are as uncertain as they were at the start.
        gate, share = probability(margins[:, -1]), np.clip(len(rows) / len(labels), 0.05, 0.95)
        weight = 1 / (share * (1 - share))
        gradient[:, -1], hessian[:, -1] = (gate - (labels == 0)) * weight, gate * (1 - gate) * weight
        return gradient, hessian


class ZABeta(ZeroAdjusted, stock.ZABeta.ZABeta):
    def __init__(self, guards: Guards) -> None:
        super().__init__(guards, Beta(guards))
        self.distribution = lambda mean, precision, gate: stock.zero_inflated.ZeroAdjustedBeta(
            mean * precision, (1 - mean) * precision, gate
        )


CLOSED_FORMS = {"Beta": Beta, "Gaussian": Gaussian, "ZABeta": ZABeta}


def make_objective(family: str, guards: Guards) -> Objective:
    """A new objective for the XGBoostLSS distribution of this name."""
    if family in CLOSED_FORMS:
        return CLOSED_FORMS[family](guards)
    if family in ZERO_ADJUSTED:
        return _extend(family, ZeroAdjusted)(guards, make_objective(ZERO_ADJUSTED[family], guards))
    return _extend(family, Autograd)(guards)


@cache
def _extend(family: str, mixin: type) -> type:
    return type(family, (mixin, getattr(getattr(stock, family), family)), {})
