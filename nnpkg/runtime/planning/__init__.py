"""Which kernel runs each node, and why. Nothing here loads or runs a kernel."""
