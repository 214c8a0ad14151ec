"""Choosing sources by signal-to-noise, as Hamblin et al. chose their MEGA sample."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from agnboost.catalog.layout import Catalog
from agnboost.catalog.read import read_catalog
from agnboost.errors import AGNBoostError
from agnboost.photometry import ABSENT, MEASURED, Array, Photometry
from cigale_mocks.bands import canonical_name, short_name

PAPER_CUT_BANDS = ("jwst.miri.F770W", "jwst.miri.F1500W", "jwst.miri.F2100W")
RULES = ("all", "any", "bluest")


def signal_to_noise(photometry: Photometry) -> Array:
    """Flux over error: 0 for an upper limit, and NaN for a cell that was not observed or has no error."""
    unmeasured = np.where(photometry.state == ABSENT, np.nan, 0.0)
    return np.where(photometry.state == MEASURED, photometry.flux / photometry.error, unmeasured)


def cut_catalog(
    source: Any,
    *,
    min_snr: float | None = 3.0,
    snr_bands: Sequence[str] = PAPER_CUT_BANDS,
    rule: Literal["all", "any", "bluest"] = "all",
    complete: Sequence[str] = (),
    **options: Any,
) -> Catalog:
    """The sources above `min_snr` in all of `snr_bands`, in any of them, or in the bluest that was observed.

    They must also have been measured in every band of `complete`. The defaults are the paper's cut; it also asks for
    `complete=PAPER_BANDS`. The other options are `read_catalog`'s.
    """
    if rule not in RULES:
        raise AGNBoostError(f"the rule must be one of {', '.join(RULES)}, not {rule!r}")
    catalog = read_catalog(source, **options)
    keep = (_bands(catalog, complete).state == MEASURED).all(axis=1)
    if min_snr is not None:
        if not np.isfinite(min_snr) or not snr_bands:
            raise AGNBoostError(f"a cut needs a finite --min-snr and at least one band, not {min_snr} in {snr_bands}")
        photometry = _bands(catalog, snr_bands)
        for band in catalog.layout.columns:
            if band.error is None and band.band in photometry.bands:
                raise AGNBoostError(f"{band.flux} has no error column, so it cannot be cut by signal-to-noise")
        passes = signal_to_noise(photometry) > min_snr
        if rule == "bluest":
            keep &= passes[np.arange(len(catalog)), (photometry.state != ABSENT).argmax(axis=1)]
        else:
            keep &= passes.all(axis=1) if rule == "all" else passes.any(axis=1)
    return catalog[keep]


def _bands(catalog: Catalog, names: Sequence[str]) -> Photometry:
    """These bands, from blue to red."""
    present = catalog.photometry.bands
    wanted = [name if name in present else canonical_name(name) or name for name in names]
    if missing := [short_name(name) for name in wanted if name not in present]:
        raise AGNBoostError(
            f"the cut needs {', '.join(missing)}, and the catalogue has only {', '.join(map(short_name, present))}"
        )
    return catalog.photometry.select([band for band in present if band in wanted])
