"""Resizing, warping, colours, file formats and detection."""
