"""Execution providers: the interface, what devices share, and each device."""
