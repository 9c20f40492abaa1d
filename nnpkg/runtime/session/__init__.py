"""Session: opening a package, checking arguments, running, and closing."""
