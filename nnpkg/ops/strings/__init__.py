"""TensorFlow's ops on strings."""
