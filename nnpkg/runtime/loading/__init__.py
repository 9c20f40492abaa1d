"""From files to kernels: the Registry, trust, linking and the cache."""
