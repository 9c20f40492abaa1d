"""LiteRT and nnpkg's native core, as Python sees them."""
