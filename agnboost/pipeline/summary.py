"""What a run found, added up chunk by chunk, so that a mistake with the whole catalogue shows at once."""

import logging
from collections import Counter

import numpy as np
from astropy.table import Table

from agnboost.model.flags import Flag
from agnboost.photometry import Array

# More than these shares, of at least this many sources, is more likely a mistake than a discovery.
SUSPECT_UNUSUAL, SUSPECT_AGN, FEWEST_SUSPECT = 0.3, 0.5, 20
OFF_GRID = 0.05

log = logging.getLogger("agnboost")


class Summary:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def add(self, table: Table) -> None:
        flags = np.asarray(table["flags"])
        self.counts.update({str(flag.name): int(np.count_nonzero(flags & flag)) for flag in Flag}, rows=len(table))
        if "p_agn" in table.colnames:
            self.counts.update(agn=int(np.count_nonzero(table["p_agn"] > 0.5)))
        if "z_known" in table.colnames:
            self.counts.update(known=int(np.count_nonzero(table["z_known"] > 0)))

    def add_densities(self, densities: Array, edges: Array) -> None:
        self.counts.update(cut=int(np.count_nonzero(densities @ np.diff(edges).astype(np.float32) < 1 - OFF_GRID)))

    def log(self) -> None:
        counts, rows = self.counts, self.counts["rows"]
        found = [f"{counts['agn']:,} of {rows:,} sources have p_agn > 0.5."] * ("agn" in counts)
        flagged = ", ".join(f"{counts[str(flag.name)]:,} {flag.name}" for flag in Flag if counts[str(flag.name)])
        log.info(" ".join([*found, f"Flags: {flagged or 'none'}."]))
        if "known" in counts:
            (log.info if counts["known"] else log.warning)(f"{counts['known']:,} of {rows:,} have a known redshift")
        if counts["cut"]:
            log.warning(
                f"{counts['cut']:,} distributions have over {OFF_GRID:.0%} of their probability outside the bins, "
                "and qp rescales what is left: widen --pdf-grid"
            )
        for name, share, what in (("UNUSUAL", SUSPECT_UNUSUAL, "are unlike any mock"), ("agn", SUSPECT_AGN, "are AGN")):
            if rows >= FEWEST_SUSPECT and counts[name] > share * rows:
                log.warning(
                    f"{counts[name] / rows:.0%} of the sources {what}. Unless you chose them so, check each band's "
                    "unit, whether magnitudes are AB or Vega, and how the tables were matched"
                )
