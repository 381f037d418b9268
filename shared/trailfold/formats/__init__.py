"""Bytes in, changes out: one module per format."""
