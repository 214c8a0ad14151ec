"""Catalogues of any size: in chunks on one machine, or on a Dask cluster."""
