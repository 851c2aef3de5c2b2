"""Passes over rows as Dask graphs. Dask is optional, so it is imported only when it is used."""
