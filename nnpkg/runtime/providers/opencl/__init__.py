"""The OpenCL provider. pyopencl is imported only when one is made."""
