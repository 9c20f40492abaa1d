"""Random numbers. Those that are native repeat TensorFlow's own for the same seeds."""
