"""A file for each family of ops. Each generator in one yields cases: see oracle.calls."""
