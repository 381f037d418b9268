"""Fills new indexes beside those in use, and swaps them in."""
