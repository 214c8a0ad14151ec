"""The `paper` population: Table 1 of Hamblin et al. (2025), as near as our templates allow."""

from collections.abc import Mapping

import numpy as np
from scipy.special import gammainc

from cigale_mocks import grid
from cigale_mocks.agn import Nuclei
from cigale_mocks.grid import Array
from cigale_mocks.host import Hosts
from cigale_mocks.spectra import Galaxies, Window, universe_age

TABLE_1 = {
    "tau_gyr": [0.1, 0.5, 1, 5],
    "age_gyr": [0.5, 1, 3, 5, 7],
    "burst_share": [0, 0.02, 0.1],
    "e_bv": np.linspace(0, 1, 11),
    "q_pah": [1.77, 3.19, 5.26],
    "u_min": [0.1, 1, 10],
    "gamma": [0.01, 0.1, 0.2],
    "fracagn": [*np.arange(10) / 10, 0.99],
    "polar_e_bv": [0.03, 0.1],
    "polar_temperature": [100, 500, 900, 1300],
    "redshift": np.geomspace(1.01, 9, 100) - 1,
}
# CIGALE's default burst: its age and e-folding time.
_BURST_GYR, _BURST_TAU_GYR = 0.02, 0.05
# As in the paper's released mocks, each history would form this mass if it ran for ever.
_FINAL_MASS = 1e10

_FIXED_HOST = {
    **dict.fromkeys(("metallicity", "gas_metallicity", "lyman_alpha_escape"), 1.0),
    **dict.fromkeys(("birth_cloud", "uv_bump", "infrared_tail", "patchiness", "buried_a_v"), 0.0),
    "log_u": -2.0,
    "line_strength": 0.8,
    "slope": -0.027,
}
# Our nucleus, fitted to SKIRTOR's default torus seen from 70 degrees.
_SKIRTOR_70 = {
    **dict.fromkeys(("broad_lines", "narrow_lines", "envelope", "balmer_break"), 0.0),
    "hot_temperature": 746.0,
    "cool_temperature": 121.0,
    "slope": -2.22,
    "hot_excess": 0.883,
    "silicate": 0.451,
    "a_v": 17.1,
    "disc": 0.718,
    "disc_slope": -0.5,
    "scattered": 0.0026,
    # Polar dust faces the disc's bright side and its ionising light, so it takes more than the disc that we see.
    "polar_cover": 7.15,
    "envelope_temperature": 5000.0,
}
# CIGALE's stars, dust and nucleus over ours, in dex at `grid.RIPPLE_UM`, fitted to 1,000 models of this grid.
_STARS, _DUST, _NUCLEUS = 0.01 * np.array(
    [
        [10, -1, 3.1, 1.8, 1.7, 1.4, 2.8, 0, 2.5, 3.3, 2.7, 2.8, 2.3, 1.4, 0, 1, -10, -7, -6, -6, -8, 0],
        [6, 6, 6, 6, 6, 6, 6, 6, 7, 5, -2, -5, -12, 14.2, 18, 13.5, 11.3, 11.2, 7.2, 2.4, 11.1, 9],
        [0, -5, -2, 0, -2, 2, -1, -5, -3, -2, 0, 1.4, 1.9, 0.9, 1.2, 4.3, 4.3, 0.5, 4.5, -0.4, 3.4, -6],
    ]
)
# The 2014 dust models reach radiation fields of 1e7, and our 2007 ones 1e6. That decade shines as hot and warm dust.
_LAST_DECADE = np.array([0.1, 0.98])


def table1_galaxies(row: Mapping[str, Array], window: Window) -> Galaxies:
    """The galaxies with these values of the parameters in `TABLE_1`."""
    count, active = len(row["redshift"]), row["fracagn"] > 0
    since_birth = (row["age_gyr"][:, None] - grid.AGE_EDGES_GYR).clip(0)
    main = -np.diff(gammainc(2, since_birth / row["tau_gyr"][:, None]))
    burst = np.diff(np.exp(grid.AGE_EDGES_GYR.clip(max=_BURST_GYR) / _BURST_TAU_GYR))
    burst_mass = main.sum(axis=1) * row["burst_share"] / (1 - row["burst_share"])
    decade = row["gamma"] * np.log(10) / (1 - row["gamma"] + row["gamma"] * np.log(1e6 / row["u_min"]))
    hosts = Hosts(
        formed=_FINAL_MASS * (main + burst_mass[:, None] * burst / burst.sum()),
        a_v=4.0 * row["e_bv"],
        q_pah=row["q_pah"],
        u_min=row["u_min"],
        gamma=row["gamma"],
        extra_dust=decade[:, None] * _LAST_DECADE,
        star_ripple=np.tile(_STARS, (count, 1)),
        dust_ripple=np.tile(_DUST, (count, 1)),
        **{name: np.full(count, value) for name, value in _FIXED_HOST.items()},
    )
    nuclei = Nuclei(
        polar_a_v=2.9 * row["polar_e_bv"][active],
        polar_temperature=row["polar_temperature"][active],
        ripple=np.tile(_NUCLEUS, (active.sum(), 1)),
        **{name: np.full(active.sum(), value) for name, value in _SKIRTOR_70.items()},
    )
    return Galaxies(row["redshift"], hosts, row["fracagn"], window, nuclei, np.where(active, "type2", "star_forming"))


def draw_paper(count: int, rng: np.random.Generator, window: Window) -> Galaxies:
    """Uniform draws from the grid's models that are younger than the universe, which are 60% of it."""
    row = {name: rng.choice(np.asarray(values, dtype=float), 3 * count + 100) for name, values in TABLE_1.items()}
    kept = np.flatnonzero(row["age_gyr"] <= universe_age(row["redshift"]))[:count]
    return table1_galaxies({name: values[kept] for name, values in row.items()}, window)
