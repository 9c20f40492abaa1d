"""The op library against TensorFlow itself, which runs in a process and environment of its own."""
