"""The commands. Internal: the public names are in `nnpkg`."""
