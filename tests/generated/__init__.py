"""Seeded random graphs, run by nnpkg and compared with an independent answer."""
