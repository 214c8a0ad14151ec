"""A model on fresh `survey` mocks: accuracy, honesty, flags and stability.

python benchmarks/fresh_mocks.py [--model MODEL]
"""

import argparse
from dataclasses import replace
from itertools import pairwise

import numpy as np
from costs import print_row

import agnboost
from agnboost import metrics
from agnboost.model.flags import Flag, detected, fracagn_flags, redshift_flags
from agnboost.model.result import AGN_THRESHOLD
from agnboost.targets import TARGETS
from agnboost.training.observe import Observer, band_mask
from agnboost.training.surveys import BAND_SETS
from cigale_mocks import simulate

SURVEYS = ("MEGA", "SMILES", "COSMOS-Web", "NIRCam alone")
SIGNAL_EDGES = (10, 50)
REDSHIFT_EDGES = (0, 1, 2, 3, 5, 8, 15)


class Sky:
    """Fresh galaxies as one survey sees them, down to 3 sigma in F444W."""

    def __init__(self, model, mocks, survey):
        flux = np.column_stack([mocks[band] for band in model.bands])
        seen = np.broadcast_to(band_mask(model.bands, BAND_SETS[survey][0]), flux.shape)
        photometry = Observer(model.bands, model.pivots, model.depths).observe(flux, np.random.default_rng(0), seen)
        band = model.bands.index("jwst.nircam.F444W")
        rows = np.flatnonzero(detected(photometry)[:, band])
        # Against the band's depth, since the reported error of a bright source is mostly its floor.
        self.photometry, self.signal = photometry[rows], photometry.flux[rows, band] / model.depths[band]
        self.true = {name: target.values(mocks)[rows] for name, target in TARGETS.items()}
        self.found, self.flags = model.infer(self.photometry)
        self.z_phot = self.found["z"].least_risk()
        self.p_agn = 1 - self.found["fracagn"].cdf_at(AGN_THRESHOLD)


def calibration_error(probability, happened):
    """The mean gap between stated probability and real frequency, over ten bins of probability."""
    return np.abs(np.bincount((probability * 10).astype(int), probability - happened)).sum() / len(happened)


def scores(sky, rows):
    z, fracagn, is_agn = sky.true["z"][rows], sky.true["fracagn"][rows], sky.true["fracagn"][rows] > AGN_THRESHOLD
    return (
        f"{rows.sum():,}",
        f"{metrics.sigma_nmad(sky.z_phot[rows], z):.3f}",
        f"{metrics.outlier_fraction(sky.z_phot[rows], z):.1%}",
        f"{metrics.pit_distance(metrics.pit(sky.found['z'][rows], z)):.3f}",
        f"{metrics.rmse(sky.found['fracagn'][rows].mean(), fracagn):.3f}",
        f"{metrics.pit_distance(metrics.pit(sky.found['fracagn'][rows], fracagn)):.3f}",
        f"{calibration_error(sky.p_agn[rows], is_agn):.3f}",
        f"{np.mean(sky.p_agn[rows][fracagn == 0] > 0.5):.1%}",
    )


def accuracy(skies):
    columns = "Sources", "sigma_NMAD", "Outliers", "z PIT", "fracAGN RMSE", "fracAGN PIT", "p_agn error", "False AGN"
    print_row("Bands", "F444W S/N", *columns, header=True)
    for name, sky in skies.items():
        bins = np.digitize(sky.signal, SIGNAL_EDGES)
        for index, label in enumerate(("under 10", "10-50", "over 50")):
            print_row(name, label, *scores(sky, bins == index))
    print()
    print_row("Estimated redshift", *columns, header=True)
    sky = skies["MEGA"]
    for low, high in pairwise(REDSHIFT_EDGES):
        print_row(f"{low}-{high}", *scores(sky, (sky.signal > 10) & (sky.z_phot >= low) & (sky.z_phot < high)))


def halves(model, sky):
    print_row("Half", "sigma_NMAD", "Outliers", "fracAGN RMSE", header=True)
    rows, rng = sky.signal > 50, np.random.default_rng(1)
    photometry = sky.photometry[rows]
    jittered = replace(photometry, error=photometry.error * rng.lognormal(0, 0.2, photometry.error.shape))
    cases = {"trees": (photometry, "trees"), "network": (photometry, "network"), "pooled": (photometry, None)}
    for name, (given, only) in (cases | {"pooled, errors jittered by 20%": (jittered, None)}).items():
        found = model.distributions(given, only=only, targets=["z", "fracagn"])
        z, true = found["z"].least_risk(), sky.true["z"][rows]
        rmse = metrics.rmse(found["fracagn"].mean(), sky.true["fracagn"][rows])
        print_row(name, f"{metrics.sigma_nmad(z, true):.4f}", f"{metrics.outlier_fraction(z, true):.1%}", f"{rmse:.3f}")
    print(f"\nThe trees' shares: {model.tree_shares}")
    for name in ("logmass", "logsfr", "loglagn"):
        (low, middle, high), true = sky.found[name][rows].quantile([0.16, 0.5, 0.84]).T, sky.true[name][rows]
        scatter, inside = metrics.sigma_nmad(middle, true, relative=False), metrics.coverage(low, high, true)
        print(f"{name}: scatter {scatter:.2f} dex, {inside:.0%} in the 68% interval")


def flags(model, sky):
    interval = sky.found["fracagn"].quantile([0.16, 0.84]).T
    bits = sky.flags | redshift_flags(sky.found["z"], sky.z_phot)
    bits |= fracagn_flags(sky.photometry, model.pivots, sky.z_phot, *interval)
    wrong_z = np.abs(metrics.residuals(sky.z_phot, sky.true["z"])) > metrics.OUTLIER
    is_agn = sky.true["fracagn"] > AGN_THRESHOLD
    print_row("Flag", "Failure", "Flagged", "Fail if flagged", "Fail if not", header=True)
    for flag in (Flag.FEW_BANDS, Flag.UNUSUAL, Flag.TWO_REDSHIFTS, Flag.AGN_UNCONSTRAINED):
        on = bits & flag > 0
        what, failed, among = ("redshift outlier", wrong_z, True)
        if flag == Flag.AGN_UNCONSTRAINED:
            what, failed, among = "AGN missed", sky.p_agn < 0.5, is_agn
        print_row(flag.name, what, *(f"{each.mean():.0%}" for each in (on, failed[on & among], failed[~on & among])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("-n", type=int, default=60_000)
    options = parser.parse_args()
    model = agnboost.load_model(options.model)
    mocks = simulate(options.n, model.bands, seed=99)
    skies = {survey: Sky(model, mocks, survey) for survey in SURVEYS}
    accuracy(skies)
    print()
    flags(model, skies["MEGA"])
    print()
    halves(model, skies["MEGA"])
