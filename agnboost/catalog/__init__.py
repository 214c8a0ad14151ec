"""A survey's table as photometry: which columns are which bands, in which unit, and what each cell holds."""

from agnboost.catalog.cells import column_values
from agnboost.catalog.layout import BandColumns, Catalog, Layout
from agnboost.catalog.read import catalog_chunks, read_catalog

__all__ = ["BandColumns", "Catalog", "Layout", "catalog_chunks", "column_values", "read_catalog"]
