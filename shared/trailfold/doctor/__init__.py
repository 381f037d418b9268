"""Checks the settings against the real bucket, cluster and warehouse, and changes no row."""
