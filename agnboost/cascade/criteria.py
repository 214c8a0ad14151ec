"""The five colour criteria for AGN that Carvajal et al. (2023) compare, as they state them, in Vega magnitudes."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from agnboost.cascade.columns import find_bands, known_band, read_inputs
from agnboost.errors import AGNBoostError
from agnboost.photometry import Array
from agnboost.tables import read_table
from cigale_mocks.bands import pivot_um, vega_to_ab

# "native" is how the surveys publish: SDSS and Pan-STARRS in AB, 2MASS and WISE in Vega.
SYSTEMS = ("native", "ab", "vega")
W1, W2, W3, G, R = "wise.W1", "wise.W2", "wise.W3", "panstarrs.g", "panstarrs.r"


class Criterion(NamedTuple):
    """`rule` takes the colours in this order, each a pair of bands."""

    colours: tuple[tuple[str, str], ...]
    rule: Callable[..., Array]


CRITERIA = {
    "Stern 2012": Criterion(((W1, W2),), lambda y: y >= 0.8),
    "Mateos 2012": Criterion(
        ((W1, W2), (W2, W3)),
        lambda y, x: (y < 0.315 * x + 0.791) & (y > 0.315 * x - 0.222) & (y > -3.172 * x + 7.624),
    ),
    "Mingo 2016": Criterion(((W1, W2), (W2, W3)), lambda y, x: (y >= 0.5) & (x < 4.4)),
    "Blecha 2018": Criterion(((W1, W2), (W2, W3)), lambda y, x: (y > 0.5) & (x > 2.2) & (y > 2 * x - 8.9)),
    "Carvajal 2023": Criterion(((W1, W2), (G, R)), lambda y, x: (x > -0.76) & (x < 1.8) & (y > 0.227 * x + 0.43)),
}


def colour_criteria(source: Any, *, system: str | Mapping[str, str]) -> dict[str, Array]:
    """Which sources each criterion selects, for the criteria whose bands the table has. A gap is not selected.

    `system` is "native", "ab" or "vega", for the whole table or for each column.
    """
    table = read_table(source)
    for name in [system] if isinstance(system, str) else system.values():
        if name.lower() not in SYSTEMS:
            raise AGNBoostError(f"unknown magnitude system {name!r}: choose from {', '.join(SYSTEMS)}")
    # Of two columns for one band, the later name wins: CatWISE's W1mproPM over AllWISE's W1mag, as in the paper.
    columns = {known_band(column): column for column in find_bands(table)}

    def vega(band: str) -> Array:
        column = columns[band]
        if not isinstance(system, str) and column not in system:
            raise AGNBoostError(f"the colour criteria need the magnitude system of {column}")
        own = (system if isinstance(system, str) else system[column]).lower()
        is_ab = own == "ab" or (own == "native" and (pivot_um(band) or 0) < 1)
        return read_inputs(table, [column])[:, 0].astype(float) - (vega_to_ab(band) or 0) * is_ab

    # Rounding undoes single precision, so that a colour printed as 0.8 is at least 0.8.
    return {
        name: rule(*(np.round(vega(blue) - vega(red), 5) for blue, red in colours))
        for name, (colours, rule) in CRITERIA.items()
        if all(band in columns for colour in colours for band in colour)
    }
