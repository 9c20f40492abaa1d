"""TensorFlow's ops that shape, cut, join, sort and search tensors."""
