"""TensorFlow's ops that write or sum slices by index: scatters, segments and partitions."""
