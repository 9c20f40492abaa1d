"""Planning, loading and running. Internal: the public names are in `nnpkg`."""
