"""What a kernel is, and the adapters for kernels that are Python or nnfw-style functions."""
