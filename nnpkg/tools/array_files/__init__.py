"""The files that hold a run's inputs and outputs."""
