"""All that differs between operating systems. It is for Linux, and imports nothing of nnpkg."""
