"""Sparse tensors, which travel as three tensors: indices, values and a shape."""
