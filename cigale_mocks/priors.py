"""Reading the `survey` population's priors, and drawing from them. survey.toml describes their form."""

import os
import tomllib
from collections.abc import Callable, Mapping
from importlib.resources import files
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, logit

from cigale_mocks.errors import MockError
from cigale_mocks.grid import Array

Priors = dict[str, dict[str, Any]]
PriorSource = str | os.PathLike[str] | Mapping[str, Mapping[str, Any]] | None

AGN_KINDS = ("type1", "type2", "buried", "red_dot")
_TERMS = {"mean", "by_redshift", "by_mass", "per", "scatter", "uniform", "limits", "scale"}
_SCALES = {"linear": np.asarray, "log": lambda x: 10**x, "logit": expit}
_INVERSES: dict[str, Callable[[Array], Array]] = {
    "linear": np.asarray,
    "log": lambda x: np.log10(x.clip(1e-6)),
    "logit": lambda x: logit(x).clip(-14, 14),
}


def default_priors_text() -> str:
    """The documented defaults, as a file to edit."""
    return files("cigale_mocks").joinpath("survey.toml").read_text(encoding="utf-8")


def read_changes(source: PriorSource) -> dict[str, Any]:
    """The sections of a TOML file or a dict."""
    if not isinstance(source, str | os.PathLike):
        return dict(source or {})
    try:
        return tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise MockError(f"{source} is not a TOML file: {error}") from error


def load_priors(changes: PriorSource = None) -> Priors:
    """The defaults, with the keys of a TOML file or a dict replaced. A bare number fixes a prior at that value."""
    priors = tomllib.loads(default_priors_text())
    for section, entries in read_changes(changes).items():
        if section not in priors or not isinstance(entries, Mapping):
            raise MockError(f"the priors have no section [{section}]; they have {', '.join(priors)}")
        defaults = (priors["nucleus"] if section in AGN_KINDS else {}) | priors[section]
        for key, value in entries.items():
            if key not in defaults:
                raise MockError(f"[{section}] has no prior {key!r}; it has {', '.join(defaults)}")
            priors[section][key] = _checked(f"{section}.{key}", value, defaults[key])
    return priors


def _checked(name: str, value: Any, default: Any) -> Any:
    if not isinstance(default, dict):
        items = value if isinstance(value, list | tuple | np.ndarray) else [value]
        if not all(isinstance(item, Real) for item in items) or np.ndim(value) != np.ndim(default):
            raise MockError(f"the prior {name} must be numeric, like its default {default}")
        return value
    value = value if isinstance(value, Mapping) else {"mean": value}
    if unknown := set(value) - _TERMS:
        raise MockError(
            f"the prior {name} has the unknown term {min(unknown)!r}; terms are {', '.join(sorted(_TERMS))}"
        )
    # Later priors follow this quantity on its default's scale, whichever scale it is now drawn on.
    scale = default.get("scale", "linear")
    return value if value.get("scale", "linear") == scale else {**value, "followed_on": scale}


class Sampler:
    """Draws priors for a set of galaxies, and remembers each draw so that later priors can follow it."""

    def __init__(self, sky: Mapping[str, Any], known: dict[str, Array], rng: np.random.Generator) -> None:
        self.sky, self.known, self.rng = sky, known, rng

    def subset(self, rows: Array) -> "Sampler":
        return Sampler(self.sky, {name: values[rows] for name, values in self.known.items()}, self.rng)

    def draw(self, priors: Mapping[str, Any]) -> dict[str, Array]:
        """Every prior of a section, in order."""
        values = {}
        for name, prior in priors.items():
            try:
                self.known[name] = self._sum(prior)
                values[name] = _SCALES[prior.get("scale", "linear")](self.known[name])
                if "followed_on" in prior:
                    self.known[name] = _INVERSES[prior["followed_on"]](values[name])
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise MockError(f"cannot draw {name} from {prior}: {error!r}") from error
        return values

    def _sum(self, prior: Mapping[str, Any]) -> Array:
        count = len(self.known["redshift"])
        total = np.full(count, float(prior.get("mean", 0)))
        if "by_redshift" in prior:
            total += np.interp(self.known["redshift"], self.sky["redshifts"], prior["by_redshift"])
        if "by_mass" in prior:
            total += np.interp(self.known["log_mass"], self.sky["log_masses"], prior["by_mass"])
        for name, coefficient in prior.get("per", {}).items():
            total += coefficient * self.known[name]
        if "scatter" in prior:
            total += self.rng.normal(0, prior["scatter"], count)
        if "uniform" in prior:
            low, high = prior["uniform"]
            total += self.rng.uniform(low, high, count)
        return total.clip(*prior.get("limits", (-np.inf, np.inf)))
