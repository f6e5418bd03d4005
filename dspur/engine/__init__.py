"""Dask graphs over a design, the clusters that run them, and the store of their results."""
