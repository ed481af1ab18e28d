"""Where passes over the rows run: on this machine, or on Dask."""
