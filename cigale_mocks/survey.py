"""The `survey` population: the galaxies and AGN of a deep field. Its numbers are in survey.toml."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from cigale_mocks import grid
from cigale_mocks.agn import Nuclei
from cigale_mocks.errors import MockError
from cigale_mocks.grid import Array
from cigale_mocks.host import Hosts, star_formation_rate, stellar_mass
from cigale_mocks.priors import AGN_KINDS, Priors, Sampler
from cigale_mocks.spectra import MAX_REDSHIFT, Galaxies, comoving_distance, universe_age
from cigale_mocks.templates import load_templates

WINDOW = (3.0, 30.0)
_LIVING_SHARE = 0.62
_GROWTHS = np.linspace(-15.05, 60.05, 301)


class _Sky:
    """The joint distribution of redshift and stellar mass, on a grid."""

    def __init__(self, priors: Priors) -> None:
        sky = priors["sky"]
        low, high = sky["redshift_range"]
        if not 0 < low < high <= MAX_REDSHIFT:
            raise MockError(f"sky.redshift_range must rise within 0-{MAX_REDSHIFT:g}, and start above 0")
        self.log_z_edges = np.linspace(np.log1p(low), np.log1p(high), 561)
        lightest, heaviest = sky["log_mass_range"]
        self.mass_edges = np.linspace(lightest, heaviest, 121)
        z = np.expm1(self.log_z_edges[1:] + np.diff(self.log_z_edges) / -2)[:, None]
        log_mass = self.mass_edges[1:] + np.diff(self.mass_edges) / -2

        at = {name: np.interp(z, sky["redshifts"], values) for name, values in priors["mass_function"].items()}
        x = 10 ** (log_mass - at["log_knee"])
        density = (10 ** at["log_density"] * x ** (at["slope"] + 1) + 10 ** at["log_second_density"] * x**0.5) / np.exp(
            x.clip(max=100)
        )
        volume = np.diff(comoving_distance(np.expm1(self.log_z_edges)) ** 3)[:, None]
        # Stars were younger, and so brighter for their mass, at high redshift and in dwarfs.
        distance_term = 5 * np.log10(comoving_distance(z)) - 0.7 * np.log10(1 + z)
        magnitude = 26.3 + distance_term - 2.25 * log_mass
        bright, faint = sky["magnitude_range"]
        inside = 1 / (1 + np.exp(3 * (bright - magnitude))) / (1 + np.exp(3 * (magnitude - faint)))
        # Thinning stops at 19, or the sample would fill with nearby giants.
        counts = density * volume * inside * 10 ** (-sky["thinning"] * (magnitude.clip(19) - 25))
        self.cumulative = np.cumsum(counts) / counts.sum()

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        cells = np.searchsorted(self.cumulative[:-1], rng.random(count))
        i, j = np.divmod(cells, len(self.mass_edges) - 1)
        log_z = rng.uniform(self.log_z_edges[i], self.log_z_edges[i + 1])
        return np.expm1(log_z), rng.uniform(self.mass_edges[j], self.mass_edges[j + 1])


@cache
def _correlation_root(size: int, length: float) -> Array:
    index = np.arange(size)
    return np.linalg.cholesky(np.exp(-np.abs(index - index[:, None]) / length)).T


def _wander(count: int, size: int, length: float, rng: np.random.Generator) -> Array:
    """Unit normal draws that stay alike over `length` neighbours."""
    return rng.standard_normal((count, size)) @ _correlation_root(size, length)


def _ripples(priors: Priors, name: str, count: int, rng: np.random.Generator) -> Array:
    section = priors["ripple"]
    size = 10 ** rng.normal(0, section["size_scatter"], (count, 1))
    return section[f"{name}_mean"] + section[f"{name}_scatter"] * size * _wander(count, len(grid.RIPPLE_UM), 3.0, rng)


def _formed_by(time: Array | float, growth: Array) -> Array:
    """The integral of t exp(growth t) from 0 to `time`."""
    return ((growth * time - 1) * np.exp(growth * time) + 1) / growth**2


def _histories(age: Array, history: Mapping[str, Array], rng: np.random.Generator) -> tuple[Array, Array]:
    """The share of the mass formed in each age bin, and who is passive.

    The rate goes as t exp(growth t), with the growth that puts the galaxy on the main sequence today.
    """
    count, duration = len(age), (age * history["duration"])[:, None]
    birthrate = 10 ** (history["main_sequence"] + history["offset"])[:, None] * _LIVING_SHARE * duration
    growth = np.interp(birthrate, np.exp(_GROWTHS) / _formed_by(1.0, _GROWTHS), _GROWTHS)
    growth = np.where(np.abs(growth) < 0.01, 0.01, growth)
    formed = -np.diff(_formed_by((1 - grid.AGE_EDGES_GYR / duration).clip(0), growth)).clip(max=0)

    wander = history["burstiness"][:, None] / (1 + grid.AGES_GYR) * np.log(10)
    formed *= np.exp(wander * _wander(count, len(grid.AGES_GYR), 8.0, rng) - wander**2 / 4)

    passive = rng.random(count) < history["passive_chance"]
    since = (history["quenched_since"][:, None] - grid.AGES_GYR / duration).clip(0)
    left = np.maximum(np.exp(-since / history["quenching_time"][:, None]), history["residual_rate"][:, None])
    formed[passive] *= left[passive]
    formed /= formed.sum(axis=1, keepdims=True)

    bursting = ~passive & (rng.random(count) < history["burst_chance"])
    burst = np.diff((grid.AGE_EDGES_GYR / np.minimum(history["burst_gyr"][:, None], duration)).clip(max=1))
    share = (bursting * history["burst_mass_share"])[:, None]
    return formed * (1 - share) + burst * share, passive


def _nuclei(priors: Priors, sampler: Sampler, kind: Array) -> tuple[Array, Nuclei]:
    """fracAGN for every galaxy, and a nucleus for each where it is above zero."""
    values = {name: np.zeros(len(kind)) for name in priors["nucleus"]}
    for name in AGN_KINDS:
        rows = np.flatnonzero(kind == name)
        for field, drawn in sampler.subset(rows).draw(priors["nucleus"] | priors[name]).items():
            values[field][rows] = drawn
    fracagn = values.pop("fracagn").clip(0, 0.999)
    fields: dict[str, Any] = {name: drawn[fracagn > 0] for name, drawn in values.items()}
    return fracagn, Nuclei(**fields, ripple=_ripples(priors, "agn", int(np.count_nonzero(fracagn)), sampler.rng))


class Survey:
    def __init__(self, priors: Priors) -> None:
        try:
            self.priors, self.sky = priors, _Sky(priors)
            if not priors["sky"]["mass_scatter"] >= 0:
                raise ValueError("mass_scatter is negative")
            for name in ("star", "dust", "agn"):
                _ripples(priors, name, 1, np.random.default_rng(0))
        except (TypeError, ValueError) as error:
            raise MockError(f"the priors in [sky], [mass_function] or [ripple] cannot be used: {error}") from error

    def draw(self, count: int, rng: np.random.Generator) -> Galaxies:
        priors, templates = self.priors, load_templates()
        redshift, log_mass = self.sky.draw(count, rng)
        felt_mass = log_mass + rng.normal(0, priors["sky"]["mass_scatter"], count)
        mature = rng.random(count) < priors["sky"]["mature_share"]
        felt_redshift = redshift * np.where(mature, rng.random(count) ** 2, 1)
        sampler = Sampler(priors["sky"], {"redshift": felt_redshift, "log_mass": felt_mass, "mature": mature}, rng)

        history = sampler.draw(priors["history"])
        formed, passive = _histories(universe_age(redshift), history, rng)
        specific_rate = 1e9 * star_formation_rate(formed) / _LIVING_SHARE
        sampler.known["activity"] = (np.log10(specific_rate + 1e-9) - history["main_sequence"]).clip(-2, 1)

        host = sampler.draw(priors["host"])
        formed *= (10**log_mass / stellar_mass(formed, host["metallicity"], templates))[:, None]
        hosts = Hosts(
            formed=formed,
            extra_dust=np.column_stack([host.pop("hot_dust"), host.pop("warm_dust")]),
            star_ripple=_ripples(priors, "star", count, rng),
            dust_ripple=_ripples(priors, "dust", count, rng),
            **host,
        )

        agn = sampler.draw(priors["agn"])
        active, red_dot, view = (
            rng.random(count) < agn["chance"],
            rng.random(count) < agn["red_dot_chance"],
            rng.random(count),
        )
        kind = np.select(
            [red_dot, active & (view < agn["type1_share"]), active & (view > 1 - agn["buried_share"]), active, passive],
            ["red_dot", "type1", "buried", "type2", "passive"],
            "star_forming",
        )
        fracagn, nuclei = _nuclei(priors, sampler, kind)
        return Galaxies(redshift, hosts, fracagn, WINDOW, nuclei, kind)
