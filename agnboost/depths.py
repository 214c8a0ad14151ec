"""Survey depths, as users state them."""

from collections.abc import Mapping, Sequence

from agnboost.errors import AGNBoostError
from agnboost.features import AB_OF_ONE_MJY
from cigale_mocks.bands import canonical_name

DEPTH_SIGMA = 5
SHALLOWEST, DEEPEST = 3.0, 40.0


def noise_at(depth: float) -> float:
    """The 1 sigma noise in mJy at a 5 sigma AB depth."""
    if not SHALLOWEST <= depth <= DEEPEST:
        raise AGNBoostError(
            f"a depth is a {DEPTH_SIGMA} sigma AB magnitude from {SHALLOWEST:g} to {DEEPEST:g}, not {depth:g}"
        )
    return 10 ** (0.4 * (AB_OF_ONE_MJY - depth)) / DEPTH_SIGMA


def stated_noise(depths: Mapping[str, float], bands: Sequence[str]) -> dict[str, float]:
    """`noise_at` each depth, under the name that its band has among `bands`."""
    found = {}
    for name, depth in depths.items():
        band = name if name in bands else canonical_name(name) or name
        if band not in bands:
            raise AGNBoostError(f"a depth is given for {name}, which the model lacks: it has {', '.join(bands)}")
        found[band] = noise_at(depth)
    return found
