"""What any long job needs: threads, processes, Dask, spooling and safe outputs."""
