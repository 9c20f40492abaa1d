"""Ops that read or write files. The loader requires trust for every kernel in this folder."""
