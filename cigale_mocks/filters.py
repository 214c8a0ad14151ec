"""Filter curves: by name from astro-sedpy or speclite, or from a user's file."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cigale_mocks.bands import Band, canonical_name, known_bands, name_key, near_names
from cigale_mocks.errors import MockError

PIVOT_RANGE_UM = (0.05, 2000.0)
# A curve that ends below this is in microns: in nm or Angstroms it would lie beyond the Lyman limit.
ONLY_MICRONS_BELOW = 50.0
MAX_FILE_BYTES = 20_000_000
_UNITS = {
    r"[uµμ]m|microns?|micromet(?:er|re)s?": 1.0,
    r"nm|nanomet(?:er|re)s?": 1e-3,
    r"aa|å|ang|angstroms?|ångströms?|(?<=[(\[])a(?=[)\]])": 1e-4,
}


@dataclass(frozen=True)
class Filter:
    """A photon-counting response: the signal for each photon, over rising wavelengths in microns."""

    name: str
    wavelength_um: NDArray[Any]
    transmission: NDArray[Any]

    @property
    def pivot_um(self) -> float:
        wave, response = self.wavelength_um, self.transmission
        return float(np.sqrt(np.trapezoid(response * wave, wave) / np.trapezoid(response / wave, wave)))


def load_filter(name_or_path: str | os.PathLike[str]) -> Filter:
    """A library's filter by any of its names, or the curve in a two-column text file.

    A file's wavelength unit comes from a suffix (`curve.dat:nm`, `:um`, `:angstrom`) or from its header. It is
    named after the file's stem. A header line `# energy`, as in CIGALE's files, marks a response per unit energy.
    """
    text = os.fspath(name_or_path)
    if isinstance(name_or_path, str) and (name := canonical_name(text)) and os.sep not in text:
        band = known_bands()[name]
        return _library_filter(name, band.library, band.library_name)
    if Path(text).is_file():
        return _read_curve(Path(text), None)
    path, _, unit = text.rpartition(":")
    if Path(path).is_file():
        return _read_curve(Path(path), unit)
    near = near_names(text)
    hint = f"near names: {', '.join(near)}" if near else "names look like jwst.nircam.F444W, euclid.VIS or wise.W1"
    raise MockError(f"{text!r} is neither a known filter nor a file; {hint}")


@cache
def _library_filter(name: str, library: str, library_name: str) -> Filter:
    try:
        if library == "sedpy":
            from sedpy.observate import Filter as SedpyFilter

            curve = SedpyFilter(library_name)
            angstroms, response = curve.wavelength, curve.transmission
        else:
            from speclite.filters import load_filter as load_speclite

            curve = load_speclite(library_name)
            angstroms, response = curve.wavelength, curve.response
    except ImportError as error:
        raise MockError(
            f'filter curves need the "mocks" extra ({error.name} is not installed): '
            'in the AGNBoost source folder, run pip install ".[mocks]"'
        ) from error
    wave, response = np.array(angstroms, float) * 1e-4, np.array(response, float)
    wave.flags.writeable = response.flags.writeable = False
    return Filter(name, wave, response)


def _read_curve(path: Path, unit: str | None) -> Filter:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise MockError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB, which is too large for a filter curve")
    if (taken := canonical_name(path.stem)) is not None:
        raise MockError(f"{path} would be confused with the library's {taken}: rename it, say to my_{path.name}")
    lines = [line.strip() for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines()]
    first = next((index for index, line in enumerate(lines) if re.match(r"[-+]?\.?\d\S*[\s,]+[-+]?\.?\d", line)), None)
    try:
        if first is None:
            raise ValueError("it has no row of numbers")
        curve = np.loadtxt([line.replace(",", " ") for line in lines[first:]], ndmin=2)
        if curve.shape[1] != 2 or len(curve) < 2:
            raise ValueError(f"it has {len(curve)} rows of {curve.shape[1]}")
    except ValueError as error:
        raise MockError(f"{path} must hold two columns, wavelength and transmission: {error}") from error
    wave, response = curve[np.argsort(curve[:, 0], kind="stable")].T
    if not np.isfinite(curve).all() or wave[0] <= 0 or np.trapezoid(response, wave) <= 0:
        raise MockError(f"{path} must hold finite numbers, positive wavelengths and some transmission")

    header = [line.lstrip("# ").lower() for line in lines[:first]]
    scale = _microns_per_unit(path, unit, header, wave)
    fine = np.union1d(wave, np.linspace(wave[0], wave[-1], 500))  # a box may be given by its corners alone
    wave, response = fine * scale, np.interp(fine, wave, response)
    result = Filter(path.stem, wave, response.clip(0) / (wave if "energy" in header else 1))
    low, high = PIVOT_RANGE_UM
    if not low <= result.pivot_um <= high:
        raise MockError(
            f"{path} would lie at {result.pivot_um:.3g} um, outside {low:g}-{high:g} um: "
            f"give its wavelength unit as {path}:um, :nm or :angstrom"
        )
    return result


def _microns_per_unit(path: Path, unit: str | None, header: list[str], wave: NDArray[Any]) -> float:
    if unit is not None:
        for pattern, scale in _UNITS.items():
            if re.fullmatch(pattern, unit.lower()):
                return scale
        raise MockError(f"unknown wavelength unit {unit!r} for {path}: use um, nm or angstrom")
    # "The 656 nm filter" describes the filter, and says nothing of the column.
    words = re.sub(r"\d[ -]*[^\W\d_]+", " ", "\n".join(header))
    stated = {scale for pattern, scale in _UNITS.items() if re.search(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", words)}
    if len(stated) == 1:
        return stated.pop()
    if not stated and header[1:2] in (["photon"], ["energy"]):  # CIGALE's format, which is in Angstroms
        return 1e-4
    if not stated and wave[-1] < ONLY_MICRONS_BELOW:
        logging.getLogger("agnboost").info("%s: wavelengths of %g-%g can only be microns", path, wave[0], wave[-1])
        return 1.0
    raise MockError(
        f"{path} does not say whether its wavelengths ({wave[0]:g}-{wave[-1]:g}) are microns, nm or Angstroms: "
        f"give it as {path}:um, {path}:nm or {path}:angstrom"
    )


# The libraries' names as CIGALE-style ones. In the others, underscores become dots.
_RENAMED = {
    r"jwst_(f(?:560|770|\d{4})w)": "jwst.miri.",
    r"jwst_(f\w+)": "jwst.nircam.",
    r"jwst_moda_(\w+)": "jwst.nircam.moda.",
    r"jwst_modb_(\w+)": "jwst.nircam.modb.",
    r"jwst_niriss_(\w+)": "jwst.niriss.",
    r"acs_wfc_(\w+)": "hst.acs.wfc.",
    r"wfc3_ir_(\w+)": "hst.wfc3.ir.",
    r"wfc3_uvis_(\w+)": "hst.wfc3.uvis.",
    r"roman_wfi_(\w+)": "roman.wfi.",
    r"spitzer_irac_ch(\d)": "spitzer.irac.I",
    r"wise_(\w+)": "wise.",
}
_SPELLED = {
    **{f"spitzer_mips_{um}": f"spitzer.mips.{um}mu" for um in (24, 70, 160)},
    **{f"herschel_pacs_{um}": f"herschel.pacs.{name}" for um, name in ((70, "blue"), (100, "green"), (160, "red"))},
    **{f"herschel_spire_{um}": f"herschel.spire.{name}" for um, name in ((250, "PSW"), (350, "PMW"), (500, "PLW"))},
    **{f"twomass_{name}": f"2mass.{name}" for name in ("J", "H", "Ks")},
    **{f"sdss_{name}0": f"sdss.{name}" for name in "ugriz"},
    **{f"lsst_baseline_{name}": f"lsst.{name}" for name in "ugrizy"},
}


def _canonical_for(library_name: str) -> str:
    for pattern, prefix in _RENAMED.items():
        if match := re.fullmatch(pattern, library_name):
            return prefix + match[1].upper()
    instrument, rest = re.sub("[_-]", ".", library_name).split(".", 1)
    return _SPELLED.get(library_name, f"{instrument.lower()}.{rest}")


def measure_libraries() -> Iterator[Band]:
    """The rows of `bands.csv`. Where both libraries use one name, sedpy's curve is taken."""
    import speclite
    from sedpy.observate import Filter as SedpyFilter
    from sedpy.observate import list_available_filters

    names = {name_key(name): ("sedpy", name) for name in sorted(list_available_filters())}
    for file in sorted((Path(speclite.__file__).parent / "data" / "filters").glob("*.ecsv")):
        names.setdefault(name_key(file.stem), ("speclite", file.stem))
    for library, library_name in names.values():
        curve = _library_filter(_canonical_for(library_name), library, library_name)
        offset = -float(SedpyFilter(data=(curve.wavelength_um * 1e4, curve.transmission)).ab_to_vega)
        yield Band(curve.name, library, library_name, curve.pivot_um, offset if np.isfinite(offset) else None)


if __name__ == "__main__":
    print(*Band._fields, sep=",")
    for row in sorted(measure_libraries()):
        print(*row[:3], f"{row.pivot_um:.5g}", "" if row.vega_to_ab is None else f"{row.vega_to_ab:.3f}", sep=",")
