"""The format as immutable values. Nothing here loads code. Internal."""
