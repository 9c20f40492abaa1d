"""Ops on sequences of labels."""
