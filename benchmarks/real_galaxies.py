"""A model on real galaxies, beside EAZY on the same rows, and on photometry from other people's spectra and models.

python benchmarks/real_galaxies.py DATA [--model MODEL] [--figure FILE]
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.table import Table
from costs import print_row
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import agnboost
from agnboost import metrics
from agnboost.model.flags import Flag

DOUBTFUL = int(Flag.FEW_BANDS | Flag.UNUSUAL | Flag.TWO_REDSHIFTS)
REDSHIFT_COLUMNS = "Sources", "sigma_NMAD", "Outliers", "In 68% interval", "In 95% interval"


def read(path):
    return Table.read(path).to_pandas()


def predict(model, table, **options):
    return model.predict(table, **options).to_table().to_pandas().set_axis(table.index)


def without(table, pattern):
    return table.drop(columns=table.filter(regex=pattern).columns)


def detections(table, instrument):
    return (table.filter(regex=rf"{instrument}.*_err$") > 0).sum(axis=1)


def redshift_cells(found, true):
    """With bootstrap errors."""
    scatter = metrics.bootstrap(metrics.sigma_nmad, found.z_phot, true)
    outliers = metrics.bootstrap(metrics.outlier_fraction, found.z_phot, true)
    inside = (
        metrics.bootstrap(metrics.coverage, found[a], found[b], true) for a, b in (("z160", "z840"), ("z025", "z975"))
    )
    return (
        f"{len(true):,}",
        f"{scatter.value:.3f} ± {scatter.error:.3f}",
        f"{100 * outliers.value:.1f} ± {outliers.error:.1%}",
        *(f"{100 * each.value:.0f} ± {each.error:.0%}" for each in inside),
    )


def cross_calibrated(model, table):
    """Each half of the rows, by a model calibrated on the other."""
    halves = table.iloc[::2], table.iloc[1::2]
    models = [agnboost.calibrate(half, redshift="redshift", model=model) for half in halves[::-1]]
    return pd.concat(map(predict, models, halves)).loc[table.index]


def ceers(model, data, figure):
    everything = read(data / "ceers.fits")
    spectra = everything[everything.is_spec & (detections(everything, "nircam") >= 5)]
    table, faint = spectra[detections(spectra, "miri") >= 1], spectra[detections(spectra, "miri") == 0]
    jwst, fits = without(table, "(?i)^hst"), pd.read_csv(data / "eazy_on_ceers.csv")

    def eazy(bands, rows):
        return fits[fits.bands == bands].set_index("id").reindex(rows.id).set_axis(rows.index)

    ours = predict(model, jwst)
    cases = {
        ("NIRCam + MIRI", "this model"): ours,
        ("", "calibrated on the other half"): cross_calibrated(model, jwst),
        ("", "its network alone"): predict(model, jwst, only="network"),
        ("", "its trees alone"): predict(model, jwst, only="trees"),
        ("", "EAZY"): eazy("nircam-miri", table),
        ("NIRCam", "this model"): predict(model, without(jwst, "miri")),
        (" ", "EAZY"): eazy("nircam", table),
        ("HST + NIRCam + MIRI", "this model"): predict(model, table),
        ("  ", "calibrated on the other half"): cross_calibrated(model, table),
        ("HST + NIRCam", "this model"): predict(model, without(table, "miri")),
        ("   ", "EAZY"): eazy("hst-nircam", table),
        ("HST + NIRCam, no MIRI detection", "this model"): predict(model, faint),
        ("    ", "EAZY"): eazy("hst-nircam", faint),
    }
    print_row("Bands", "Method", *REDSHIFT_COLUMNS, header=True)
    for (bands, method), found in cases.items():
        print_row(bands.strip(), method, *redshift_cells(found, spectra.redshift[found.index]))

    print()
    print_row("NIRCam + MIRI", *REDSHIFT_COLUMNS, header=True)
    z, magnitude = table.redshift, 16.4 - 2.5 * np.log10(table.filter(regex="F(356|444)W$").max(axis=1))
    subsets = {"z < 1": z < 1, "1 < z < 2": z.between(1, 2), "z > 2": z > 2}
    subsets |= {"brighter than 22.5 AB": magnitude < 22.5, "fainter": magnitude >= 22.5}
    doubtful = ours["flags"] & DOUBTFUL > 0
    for name, rows in (subsets | {"flag 2, 4 or 8": doubtful, "none of those flags": ~doubtful}).items():
        print_row(name, *redshift_cells(ours[rows], z[rows]))

    called, detected = predict(model, everything).p_agn > 0.5, detections(everything, "miri") >= 1
    print(f"\nCalled AGN: {called[detected].mean():.1%} of MIRI detections, {called[~detected].mean():.1%} of the rest")
    for factor in (3, 1 / 3):
        scaled = jwst.assign(
            **{name: each.where(each < 0, each * factor) for name, each in jwst.filter(like="jwst").items()}
        )
        shift = metrics.residuals(predict(model, scaled).z500, ours.z500)
        print(f"{factor:.2f} times as bright: the median |dz| / (1 + z) is {np.median(np.abs(shift)):.3f}")
    if figure:
        draw({"This package": ours, "EAZY": cases["", "EAZY"]}, z).savefig(figure, dpi=110)


def draw(results, true):
    figure = Figure(figsize=(8, 4), layout="constrained")
    for axes, (name, found) in zip(figure.subplots(1, 2, sharey=True), results.items(), strict=True):
        line = np.array([0, 7])
        axes.fill_between(line, line - 0.15 * (1 + line), line + 0.15 * (1 + line), color="0.92")
        axes.plot(true, found.z_phot, ".", markersize=5)
        scatter, outliers = metrics.sigma_nmad(found.z_phot, true), metrics.outlier_fraction(found.z_phot, true)
        title = f"{name}: scatter {scatter:.3f}, {outliers:.1%} outliers"
        axes.set(xlim=line, ylim=line, xlabel="spectroscopic redshift", ylabel="photometric redshift", title=title)
        axes.label_outer()
    return figure


def synthetic(model, data):
    columns = "fracAGN RMSE", "with known z", "In 95% interval", "AGN found", "False AGN", "False AGN without MIRI"
    print_row("Photometry", *REDSHIFT_COLUMNS[:3], *columns, header=True)
    for name, file in (("Observed spectra", "observed_seds.fits"), ("CIGALE models", "cigale_observed.fits")):
        table = read(data / file)
        found, true = predict(model, table), table.true_fracagn
        known, blind = predict(model, table, known_redshift="true_z"), predict(model, without(table, "miri"))
        shares = (found.p_agn[true > 0.3], found.p_agn[true == 0], blind.p_agn[true == 0])
        print_row(
            name,
            *redshift_cells(found, table.true_z)[:3],
            *(f"{metrics.rmse(each.fracagn, true):.3f}" for each in (found, known)),
            f"{metrics.coverage(found.fracagn025, found.fracagn975, true):.0%}",
            *(f"{(each > 0.5).mean():.1%}" for each in shares),
        )


def smiles(model, data):
    table = pd.read_csv(data / "smiles_vega.csv").dropna(subset="is_agn")
    found, is_agn = predict(model, table, unit="vega"), table.is_agn == 1
    colour = (table.F356W_mag - table.F444W_mag).fillna(0)
    for name, score in (("p_agn", found.p_agn), ("F356W - F444W", colour)):
        print("SMILES AUC of {}: {:.2f} ± {:.2f}".format(name, *metrics.bootstrap(roc_auc_score, is_agn, score)))
    groups = {"AGN found": is_agn & (found.p_agn > 0.5), "AGN missed": is_agn & (found.p_agn <= 0.5), "others": ~is_agn}
    for name, rows in groups.items():
        called = (found.p_agn[rows] > 0.5).sum()
        print(f"  {name}: {rows.sum()}, {called} called AGN, median F356W - F444W {colour[rows].median():.2f} Vega")


def red_dots(model, data):
    found = model.predict(data / "formats" / "cosmos_web_red_dots.dat", aperture="plain").to_table().to_pandas()
    near, flagged = found.z_phot < 3, found["flags"] & DOUBTFUL > 0
    print(
        f"Little red dots: {len(found)}, median redshift {found.z_phot.median():.1f}; {near.sum()} lie below 3, "
        f"{(near & ~flagged).sum()} of them without flag 2, 4 or 8"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--figure", help="where to draw the CEERS redshifts")
    options = parser.parse_args()
    logging.getLogger("agnboost").setLevel(logging.ERROR)
    model = agnboost.load_model(options.model)
    ceers(model, options.data, options.figure)
    for case in (synthetic, smiles, red_dots):
        print()
        case(model, options.data)
