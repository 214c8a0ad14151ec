"""Match the AGN-free rows of real CIGALE output with the `paper` population's hosts.

python benchmarks/cigale_hosts.py DATA

The file records each row's redshift and stellar mass, but not its other parameters. So each row is compared with the
grid's models of that mass, and the nearest is scored. No flux is rescaled.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from astropy.table import Table

from cigale_mocks import load_filter
from cigale_mocks.host import stellar_mass
from cigale_mocks.paper import TABLE_1, table1_galaxies
from cigale_mocks.spectra import filter_matrix, observed_fluxes, rest_spectra, universe_age
from cigale_mocks.templates import load_templates

HOST_PARAMETERS = ("tau_gyr", "age_gyr", "burst_share", "e_bv", "q_pah", "u_min", "gamma")


def host_grid():
    values = np.array(list(product(*(TABLE_1[name] for name in HOST_PARAMETERS)))).T
    row = {name: np.zeros(values.shape[1]) for name in TABLE_1} | dict(zip(HOST_PARAMETERS, values, strict=True))
    return row, table1_galaxies(row, (3, 30))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    table = Table.read(parser.parse_args().data / "reference" / "cigale_sample_from_agnboost.csv")
    table = table[table["agn.fracAGN"] == 0]
    bands = [name for name in table.colnames if name.startswith("jwst")]
    matrix, templates = filter_matrix([load_filter(band) for band in bands]), load_templates()
    row, galaxies = host_grid()
    spectra = rest_spectra(galaxies, templates).total
    masses = stellar_mass(galaxies.hosts.formed, galaxies.hosts.metallicity, templates)

    residuals = []
    for real in table:
        z = real["universe.redshift"]
        alike = (np.abs(np.log10(masses / real["stellar.m_star"])) < 0.02) & (row["age_gyr"] <= universe_age(z))
        difference = np.log10(observed_fluxes(spectra[alike], np.full(alike.sum(), z), matrix) / list(real[bands]))
        residuals.append(difference[(difference**2).sum(axis=1).argmin()])
    rms = np.sqrt(np.mean(np.square(residuals), axis=1))
    print(f"{len(table)} rows in {len(bands)} bands: median |residual| {np.median(np.abs(residuals)):.3f} dex;")
    print(f"RMS of a row: median {np.median(rms):.3f} dex, worst {rms.max():.3f} dex")
