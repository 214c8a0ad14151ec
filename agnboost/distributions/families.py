"""The families of components, each as a shape on the real line.

On the line (see `transforms.Axis`) Logistic, LogLogistic and LogitLogistic are one shape, as are Gaussian and
LogNormal. Shapes hold no state. Their methods take `p`, the stacked result of `prepare`: p[0] is a centre and p[1] a
scale on the line, and the rest is the shape's own. Callers silence floating-point warnings.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from agnboost.distributions.transforms import softplus
from agnboost.photometry import Array

LOG_SQRT_2PI = float(np.log(2 * np.pi) / 2)
LOGISTIC_STD = float(np.pi / np.sqrt(3))


class Shape(ABC):
    """A density on the real line."""

    std = 1.0  # a typical width, in units of the scale

    @abstractmethod
    def prepare(self, *params: Array) -> tuple[Array, ...]:
        """The centre, the scale and whatever else the other methods need."""

    @abstractmethod
    def widen(self, factor: Array, *params: Array) -> tuple[Array, ...]:
        """The parameters of a density `factor` times as wide."""

    @abstractmethod
    def cdf(self, t: Array, p: Array) -> Array: ...

    @abstractmethod
    def logpdf(self, t: Array, p: Array) -> Array: ...

    @abstractmethod
    def score(self, t: Array, p: Array) -> Array:
        """The derivative of `logpdf`."""

    @abstractmethod
    def bracket(self, q: Array, p: Array) -> tuple[Array, Array]:
        """Bounds on the quantile, whose midpoint is a first guess at it."""

    def terms(self, t: Array, p: Array) -> tuple[Array, Array, Array]:
        """The cdf and its first two derivatives."""
        pdf = np.exp(self.logpdf(t, p))
        return self.cdf(t, p), pdf, np.where(pdf > 0, pdf * self.score(t, p), 0)

    def rough(self, t: Array, p: Array) -> tuple[Array, Array]:
        """The cdf and the pdf, or something cheaper that is near them."""
        return self.cdf(t, p), np.exp(self.logpdf(t, p))

    def detail(self, p: Array) -> Array:
        """A distance over which the density is smooth."""
        return p[1]

    def moments(self, p: Array) -> tuple[Array, Array]:
        """The mean and variance on the line."""
        raise NotImplementedError

    def log_mgf(self, k: float, p: Array) -> Array:
        """log E[exp(k t)], for k > 0."""
        raise NotImplementedError


class LocationScale(Shape):
    """A shape whose parameters are its centre and its scale."""

    mean = 0.0

    def prepare(self, *params: Array) -> tuple[Array, ...]:
        return params

    def widen(self, factor: Array, *params: Array) -> tuple[Array, ...]:
        return *params[:-1], params[-1] * factor

    @abstractmethod
    def standard_quantile(self, q: Array, p: Array) -> Array: ...

    def bracket(self, q: Array, p: Array) -> tuple[Array, Array]:
        t = p[0] + p[1] * self.standard_quantile(q, p)
        return t, t

    def moments(self, p: Array) -> tuple[Array, Array]:
        return p[0] + self.mean * p[1], (self.std * p[1]) ** 2


def _standard(t: Array, p: Array) -> Array:
    return (t - p[0]) / p[1]


class Logistic(LocationScale):
    std = LOGISTIC_STD

    def cdf(self, t: Array, p: Array) -> Array:
        work = p[0] - t
        work /= p[1]
        np.exp(work, out=work)
        work += 1
        return np.divide(1, work, out=work)

    def logpdf(self, t: Array, p: Array) -> Array:
        x = np.abs(_standard(t, p))
        return -x - np.log((1 + np.exp(-x)) ** 2 * p[1])

    def score(self, t: Array, p: Array) -> Array:
        return (1 - 2 * self.cdf(t, p)) / p[1]

    def rough(self, t: Array, p: Array) -> tuple[Array, Array]:
        cdf = self.cdf(t, p)
        pdf = 1 - cdf
        pdf *= cdf
        pdf /= p[1]
        return cdf, pdf

    def terms(self, t: Array, p: Array) -> tuple[Array, Array, Array]:
        cdf, pdf = self.rough(t, p)
        slope = -2 * cdf
        slope += 1
        slope *= pdf
        slope /= p[1]
        return cdf, pdf, slope

    def standard_quantile(self, q: Array, p: Array) -> Array:
        return np.log(q / (1 - q))

    def log_mgf(self, k: float, p: Array) -> Array:
        return np.where(k * p[1] >= 1, np.inf, k * p[0] - np.log(np.sinc(k * p[1])))


class Gaussian(LocationScale):
    def cdf(self, t: Array, p: Array) -> Array:
        return special.ndtr(_standard(t, p))

    def logpdf(self, t: Array, p: Array) -> Array:
        return -(_standard(t, p) ** 2) / 2 - (np.log(p[1]) + LOG_SQRT_2PI)

    def score(self, t: Array, p: Array) -> Array:
        return -_standard(t, p) / p[1]

    def standard_quantile(self, q: Array, p: Array) -> Array:
        return special.ndtri(q)

    def log_mgf(self, k: float, p: Array) -> Array:
        return k * p[0] + (k * p[1]) ** 2 / 2


class Laplace(LocationScale):
    std = float(np.sqrt(2))

    def cdf(self, t: Array, p: Array) -> Array:
        tail = np.exp(-np.abs(_standard(t, p))) / 2
        return np.where(t < p[0], tail, 1 - tail)

    def logpdf(self, t: Array, p: Array) -> Array:
        return -np.abs(_standard(t, p)) - np.log(2 * p[1])

    def score(self, t: Array, p: Array) -> Array:
        return np.sign(p[0] - t) / p[1]

    def detail(self, p: Array) -> Array:
        return p[1] / 100  # it has a cusp

    def standard_quantile(self, q: Array, p: Array) -> Array:
        return np.where(q < 0.5, np.log(2 * q), -np.log(2 - 2 * q))

    def log_mgf(self, k: float, p: Array) -> Array:
        return np.where(k * p[1] >= 1, np.inf, k * p[0] - np.log1p(-((k * p[1]) ** 2)))


class Gumbel(LocationScale):
    mean, std = float(np.euler_gamma), float(np.pi / np.sqrt(6))

    def cdf(self, t: Array, p: Array) -> Array:
        return np.exp(-np.exp(-_standard(t, p)))

    def logpdf(self, t: Array, p: Array) -> Array:
        x = _standard(t, p)
        return -x - np.exp(-x) - np.log(p[1])

    def score(self, t: Array, p: Array) -> Array:
        return np.expm1(-_standard(t, p)) / p[1]

    def standard_quantile(self, q: Array, p: Array) -> Array:
        return -np.log(-np.log(q))

    def log_mgf(self, k: float, p: Array) -> Array:
        return np.where(k * p[1] >= 1, np.inf, k * p[0] + special.gammaln(1 - k * p[1]))


class LogWeibull(LocationScale):
    """The logarithm of a Weibull(scale, concentration) variable: a mirrored Gumbel."""

    std = Gumbel.std
    mean = -Gumbel.mean

    def prepare(self, *params: Array) -> tuple[Array, ...]:
        return np.log(params[0]), 1 / params[1]

    def widen(self, factor: Array, *params: Array) -> tuple[Array, ...]:
        return params[0], params[1] / factor

    def cdf(self, t: Array, p: Array) -> Array:
        return -np.expm1(-np.exp(_standard(t, p)))

    def logpdf(self, t: Array, p: Array) -> Array:
        x = _standard(t, p)
        return x - np.exp(x) - np.log(p[1])

    def score(self, t: Array, p: Array) -> Array:
        return -np.expm1(_standard(t, p)) / p[1]

    def standard_quantile(self, q: Array, p: Array) -> Array:
        return np.log(-np.log1p(-q))

    def log_mgf(self, k: float, p: Array) -> Array:
        return k * p[0] + special.gammaln(1 + k * p[1])


class StudentT(LocationScale):
    """p[2] is the degrees of freedom, and p[3] the logarithm of the normalisation."""

    def prepare(self, *params: Array) -> tuple[Array, ...]:
        df, loc, scale = params
        return loc, scale, df, special.betaln(df / 2, 0.5) + np.log(scale * np.sqrt(df))

    def cdf(self, t: Array, p: Array) -> Array:
        return special.stdtr(p[2], _standard(t, p))

    def logpdf(self, t: Array, p: Array) -> Array:
        return -(p[2] + 1) / 2 * np.log1p(_standard(t, p) ** 2 / p[2]) - p[3]

    def score(self, t: Array, p: Array) -> Array:
        x = _standard(t, p)
        return -(p[2] + 1) * x / (p[2] + x**2) / p[1]

    def standard_quantile(self, q: Array, p: Array) -> Array:
        return special.stdtrit(p[2], q)

    def moments(self, p: Array) -> tuple[Array, Array]:
        return np.where(p[2] > 1, p[0], np.nan), np.where(p[2] > 2, p[1] ** 2 * p[2] / (p[2] - 2), np.inf)

    def log_mgf(self, k: float, p: Array) -> Array:
        return np.full_like(p[0], np.inf)


class Cauchy(StudentT):
    def prepare(self, *params: Array) -> tuple[Array, ...]:
        return super().prepare(np.ones_like(params[0]), *params)


class LogConcave(Shape):
    """A log-concave shape without a cheap quantile: p[0] is its mean, and p[1] just above its standard deviation."""

    def widen(self, factor: Array, *params: Array) -> tuple[Array, ...]:
        return tuple(param / factor**2 for param in params)

    def bracket(self, q: Array, p: Array) -> tuple[Array, Array]:
        # Any log-concave density has at most exp(1 - x) of its mass beyond x standard deviations from its mean.
        return p[0] - p[1] * (1 - np.log(q)), p[0] + p[1] * (1 - np.log(1 - q))

    def detail(self, p: Array) -> Array:
        return np.minimum(p[1], 1)  # however long one tail is, the other edge is this sharp


def _trigamma_bound(a: Array) -> Array:
    return 1 / a**2 + 1 / (a + 0.5)


class LogitBeta(LogConcave):
    """The logit of a Beta(a, b) variable: p[2:] are a, b and log B(a, b)."""

    def prepare(self, *params: Array) -> tuple[Array, ...]:
        a, b = params
        std = np.sqrt(_trigamma_bound(a) + _trigamma_bound(b))
        return special.digamma(a) - special.digamma(b), std, a, b, special.betaln(a, b)

    def cdf(self, t: Array, p: Array) -> Array:
        mirrored = t > 10  # where 1 - x would lose its digits
        if not mirrored.any():
            return special.betainc(p[2], p[3], special.expit(t))
        a, b = np.where(mirrored, p[3], p[2]), np.where(mirrored, p[2], p[3])
        tail = special.betainc(a, b, special.expit(np.where(mirrored, -t, t)))
        return np.where(mirrored, 1 - tail, tail)

    def logpdf(self, t: Array, p: Array) -> Array:
        return p[2] * t - (p[2] + p[3]) * softplus(t) - p[4]

    def score(self, t: Array, p: Array) -> Array:
        return p[2] - (p[2] + p[3]) / (1 + np.exp(-t))

    def rough(self, t: Array, p: Array) -> tuple[Array, Array]:
        """Paulson's approximation: the cube roots of the two gamma variables in the odds are nearly Gaussian."""
        u, v = 1 / (9 * p[2]), 1 / (9 * p[3])
        root = np.exp((t + np.log(u / v)) / 3)
        variance = u + v * root**2
        std = np.sqrt(variance)
        x = ((1 - v) * root - (1 - u)) / std
        slope = root * (u * (1 - v) + v * (1 - u) * root) / (3 * variance * std)
        return special.ndtr(x), np.exp(-(x**2) / 2 - LOG_SQRT_2PI) * slope


class LogGamma(LogConcave):
    """The logarithm of a Gamma(concentration, rate) variable: p[2:] are the concentration and log(rate)."""

    def prepare(self, *params: Array) -> tuple[Array, ...]:
        a, log_rate = params[0], np.log(params[1])
        return special.digamma(a) - log_rate, np.sqrt(_trigamma_bound(a)), a, log_rate

    def cdf(self, t: Array, p: Array) -> Array:
        return special.gammainc(p[2], np.exp(t + p[3]))

    def logpdf(self, t: Array, p: Array) -> Array:
        return p[2] * (t + p[3]) - np.exp(t + p[3]) - special.gammaln(p[2])

    def score(self, t: Array, p: Array) -> Array:
        return p[2] - np.exp(t + p[3])

    def log_mgf(self, k: float, p: Array) -> Array:
        return np.log(special.poch(p[2], k)) - k * p[3]


class Family(NamedTuple):
    """A shape on the line, the support of the modelled value, and the parameters, all positive but "loc"."""

    shape: Shape
    support: str
    parameters: tuple[str, ...] = ("loc", "scale")


FAMILIES = {
    "Beta": Family(LogitBeta(), "unit", ("concentration1", "concentration0")),
    "LogitLogistic": Family(Logistic(), "unit"),
    "Gamma": Family(LogGamma(), "positive", ("concentration", "rate")),
    "LogLogistic": Family(Logistic(), "positive"),
    "LogNormal": Family(Gaussian(), "positive"),
    "Weibull": Family(LogWeibull(), "positive", ("scale", "concentration")),
    "Cauchy": Family(Cauchy(), "real"),
    "Gaussian": Family(Gaussian(), "real"),
    "Gumbel": Family(Gumbel(), "real"),
    "Laplace": Family(Laplace(), "real"),
    "Logistic": Family(Logistic(), "real"),
    "StudentT": Family(StudentT(), "real", ("df", "loc", "scale")),
}
