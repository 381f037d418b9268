"""Changes, positions, keys, types and the fold. Pure: no I/O."""
