"""`times`, `series` and `watch` over tables larger than memory, on Dask."""
