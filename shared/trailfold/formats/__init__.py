"""Bytes in, records out: one module per format."""
